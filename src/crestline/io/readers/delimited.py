"""Reader for CSV, TSV and text aligned with spaces."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import islice
from typing import BinaryIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crestline.io import limits
from crestline.io.cells import TEXT
from crestline.io.readers.encoding import decode_text
from crestline.io.readers.layout import Grid, find_layout
from crestline.io.table import Dialect, ReadOptions, SourceTable, TableError

_SAMPLE_LINES = re.compile(r"(?:[^\r\n]*[\r\n]*){,100}")
_SPACED_NUMBER = re.compile(r'(?<!\S)"?[-+.]*\d[-+.,\deEdD]*"?(?!\S)')
# Files in which every comma may be either a delimiter or a decimal mark.
_AMBIGUOUS_COMMAS = re.compile(
    r"(?:[ \t]*-?\d+,\d+(?: +-?\d+,\d+)+\s*\n){2}"  # 6,603 14,561
    r"|(?=[^\W\d])[^,;\t\n]+\n(?:-?\d+,\d+\r?\n){2}"  # One name above 6,603.
    r"|(?:-?\d+,\d+\r?\n){2,}?-?\d+,0\d+\r?\n"  # No integer is written 068.
)


def read_delimited(file: BinaryIO, size: int, options: ReadOptions) -> SourceTable:
    limits.check_memory(3 * size)
    text, encoding = decode_text(_read_bounded_lines(file), options.encoding)
    if text[:1000].count("\0") > len(text[:1000]) // 4:
        raise TableError(
            "The file is not plain text. If it is UTF-16 with no byte-order mark, pass "
            "--encoding utf-16-le."
        )
    declaration = re.match(r'"?sep=(.)"?(?=[\r\n])', text)  # Excel's way to name the delimiter.
    text = text[declaration.end() if declaration else 0 :].removesuffix("\x1a")
    sample = _SAMPLE_LINES.findall(text[: 1 << 17].replace("\0", ""))[0]
    delimiter = options.delimiter or (
        declaration[1] if declaration else _detect_delimiter(sample, options)
    )
    cell_count = sum(map(text.count, {"\n", delimiter} - {" "}))
    limits.check_memory(size + 40 * cell_count)
    if options.quote and options.quote in text:
        grid = Grid(_split_quoted(text, sample, delimiter, options.quote))
    else:
        grid = Grid(_split_unquoted(text, delimiter))
    dialect = Dialect(encoding, delimiter, "\r\n" if re.match(r"[^\n]*\r\n", text) else "\n")
    layout = find_layout(grid, options.header, delimiter)
    limits.check_sparsity(len(layout.rows), len(layout.headers), size)
    arrays = grid.get_columns(len(layout.headers), layout.rows)
    return layout.build_table(arrays, "text", dialect)


def _read_bounded_lines(file: BinaryIO) -> bytes:
    data = file.read()
    if len(data) > limits.MAX_LINE_BYTES:
        codes = np.frombuffer(data, np.uint8)
        line_ends = np.flatnonzero(codes == ord("\n" if b"\n" in data else "\r"))
        if np.diff(line_ends, prepend=0, append=len(data)).max() > limits.MAX_LINE_BYTES:
            raise TableError(
                f"A line is longer than the limit of {limits.format_size(limits.MAX_LINE_BYTES)}. "
                "Put one item on each line, or save the numbers as Parquet or .npy."
            )
    return data


def _detect_delimiter(sample: str, options: ReadOptions) -> str:
    if options.decimal != "," and _AMBIGUOUS_COMMAS.match(sample):
        raise TableError(
            "The commas in this file look like decimal marks. If they are, pass --decimal comma; "
            "if they separate the columns, pass --delimiter comma."
        )
    delimiters = _list_possible_delimiters(sample, options.decimal)
    if len(delimiters) == 1:
        return delimiters[0]
    from clevercsv import Detector  # The import takes longer than clustering a small file.

    dialect = Detector().detect(sample, delimiters)
    if dialect is None:
        raise TableError("Several delimiters fit this file equally well. Pass --delimiter.")
    return dialect.delimiter or (";" if options.decimal == "," else ",")  # "" for one column.


def _list_possible_delimiters(sample: str, decimal: str | None) -> list[str]:
    lines = list(filter(None, sample.splitlines()))
    # A decimal comma can also be the delimiter only where cells are quoted.
    marks = "\t;|" if decimal == "," and '"' not in sample else "\t;,|"
    # Spaces can separate a table of numbers, but not the words of a column of sentences.
    has_spaced_numbers = 2 * len(list(filter(_SPACED_NUMBER.search, lines))) > len(lines)
    # A mark in every line, the header too, outranks one that separates a list within a cell.
    in_every_line = [mark for mark in marks if all(mark in line for line in lines)]
    return in_every_line or list(marks + " " * has_spaced_numbers)


def _split_unquoted(text: str, delimiter: str) -> pa.Array:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    lines = pc.split_pattern(pa.array([text], TEXT), "\n").values
    if delimiter == " ":
        return pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    return pc.split_pattern(lines, delimiter)


def _split_quoted(text: str, sample: str, delimiter: str, quote: str) -> pa.Array:
    if re.search(r'\\"[^"\r\n]*\\"', sample) and '"""' not in sample:
        # R writes a quote within quotes as \". An escapechar would also remove the \ of C:\data.
        text = text.replace('\\"', '""')
    lines: Iterable[str] = io.TextIOWrapper(io.BytesIO(text.encode()), "utf-8", newline="")
    if delimiter == " ":
        lines = (line.strip().replace("\t", " ") for line in lines)
    quoted_cell = rf'(?<![^{re.escape(delimiter)}\r\n])"[^"]*(?:""[^"]*)*"?'
    is_padded = delimiter == " " or f'{delimiter} "' in re.sub(quoted_cell, "", sample)
    csv.field_size_limit(limits.MAX_LINE_BYTES)
    # Unless it is strict, the reader lets an unclosed quote absorb the following rows.
    reader = csv.reader(
        lines, delimiter=delimiter, quotechar=quote, skipinitialspace=is_padded, strict=True
    )
    batches: list[pa.Array] = []
    while True:
        records: list[list[str]] = []
        try:
            records.extend(islice(reader, 500))  # Larger batches trigger garbage collection.
        except csv.Error as error:
            raise TableError(
                "A quotation mark is unclosed or misplaced in row "
                f"{sum(map(len, batches)) + len(records) + 1} ({error}). Fix it, or pass "
                "--quote none if quotes are ordinary text in this file."
            ) from None
        if not records:
            return pa.concat_arrays(batches)
        batches.append(pa.array(records, pa.list_(TEXT)))
