"""Writer for CSV and TSV."""

import gzip
import io
import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import pyarrow as pa
import pyarrow.compute as pc

from crestline.atomic import write_atomically
from crestline.io.cells import TEXT, format_as_text, is_number_type
from crestline.io.table import Dialect, SourceTable
from crestline.io.writers.text import concatenate_cells, concatenate_rows, iterate_batches

FORMULA_PATTERN = r"^\s*[=+\-@]|^[\t\r]"
SIGNED_NUMBER_PATTERN = r"^\s*[-+][0-9 .,]*([eE][-+]?[0-9]+)?%?$"


def escape_formulas(cells: pa.Array) -> pa.Array:
    """Put an apostrophe before each string that a spreadsheet would evaluate."""
    text = cells.cast(TEXT)
    is_formula = pc.and_not(
        pc.match_substring_regex(text, FORMULA_PATTERN),
        pc.match_substring_regex(text, SIGNED_NUMBER_PATTERN),
    )
    return pc.if_else(is_formula, concatenate_cells("'", text), text).cast(cells.type)


def write_delimited(
    source: SourceTable,
    headers: list[str],
    added: Mapping[str, pa.Array],
    path: Path | None,
    suffix: str,
    decimal: str,
) -> None:
    """Write to `path`, or to standard output. Cells that came from text are written as typed."""
    header_cells = pa.array([*headers, *added], TEXT)
    if source.format == "text":
        verbatim = [column.values for column in source.columns]
        arrays = [*verbatim, *(_format_column(a, decimal, verbatim) for a in added.values())]
    else:
        header_cells = escape_formulas(header_cells)
        arrays = [*(column.values for column in source.columns), *added.values()]
        verbatim = []
    dialect = _select_dialect(source, suffix, decimal)
    if not dialect.encoding.startswith("utf"):
        new_text = [header_cells, *(_format_column(a, decimal) for a in arrays[len(verbatim) :])]
        try:
            concatenate_rows(pa.concat_arrays(new_text).drop_null()).encode(dialect.encoding)
        except UnicodeEncodeError:
            dialect = replace(dialect, encoding="utf-8-sig")
    if path is None and not _is_standard_output_a_file():
        dialect = Dialect(delimiter=dialect.delimiter)  # Terminals and pipes expect UTF-8 and \n.
    with _open_text(path, dialect.encoding) as file:
        header_texts = _quote_cells(header_cells, dialect.delimiter).to_pylist()
        file.write(dialect.delimiter.join(header_texts) + dialect.line_terminator)
        for _, batch in iterate_batches(arrays):
            if source.format == "workbook":  # Excel's own spelling.
                batch = [_format_booleans(values) for values in batch]
            texts = batch if verbatim else [_format_column(values, decimal) for values in batch]
            content = _join_lines(texts, dialect)
            if _needs_quotes(content, len(texts[0]), len(texts), dialect):
                content = _join_lines([_quote_cells(t, dialect.delimiter) for t in texts], dialect)
            file.write(content)


def _join_lines(columns: list[pa.Array], dialect: Dialect) -> str:
    lines = concatenate_cells(*columns, separator=dialect.delimiter, nulls="replace")
    return concatenate_rows(concatenate_cells(lines, dialect.line_terminator))


def _needs_quotes(content: str, row_count: int, column_count: int, dialect: Dialect) -> bool:
    """Return whether `content` has more special characters than joining its cells inserted."""
    expected_count = row_count * (column_count - 1 + len(dialect.line_terminator))
    return sum(map(content.count, f'"\r\n{dialect.delimiter}')) > expected_count


def _format_booleans(values: pa.Array) -> pa.Array:
    return pc.if_else(values, "TRUE", "FALSE") if pa.types.is_boolean(values.type) else values


def _format_column(
    values: pa.Array, decimal: str, verbatim: list[pa.Array] | None = None
) -> pa.Array:
    text = format_as_text(values)
    if is_number_type(values.type):
        return pc.replace_substring(text, ".", ",") if decimal == "," else text
    escaped = escape_formulas(text)
    # A class name that the CSV itself holds is spelled the same in the new column.
    for cells in verbatim if verbatim and not escaped.equals(text) else ():
        escaped = pc.if_else(pc.is_in(text, cells), text, escaped)
    return escaped


def _quote_cells(text: pa.Array, delimiter: str) -> pa.Array:
    needs_quotes = pc.match_substring_regex(text, rf'["\r\n\x{{{ord(delimiter):x}}}]')
    quoted = concatenate_cells('"', pc.replace_substring(text, '"', '""'), '"')
    return pc.if_else(needs_quotes, quoted, text)


def _select_dialect(source: SourceTable, suffix: str, decimal: str) -> Dialect:
    """Return the input's dialect, as far as the output's suffix allows."""
    dialect = source.dialect or Dialect()
    if suffix in (".tsv", ".tab") or (suffix != ".csv" and dialect.delimiter == " "):
        dialect = replace(dialect, delimiter="\t")
    elif suffix == ".csv" and dialect.delimiter not in ",;":
        dialect = replace(dialect, delimiter=";" if decimal == "," else ",")
    # Excel splits UTF-16 only at tabs, and reads unmarked UTF-8 in the local code page.
    if dialect.encoding.startswith("utf-16"):
        return replace(dialect, encoding="utf-16" if dialect.delimiter == "\t" else "utf-8-sig")
    return replace(dialect, encoding="utf-8-sig") if source.format == "workbook" else dialect


def _is_standard_output_a_file() -> bool:
    with suppress(OSError):
        return stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode)
    return False


@contextmanager
def _open_text(path: Path | None, encoding: str) -> Iterator[TextIO]:
    with ExitStack() as stack:
        if path is None:
            buffer = sys.stdout.buffer
            # Under PYTHONUNBUFFERED the stream is raw, and a partial write would go unnoticed.
            if isinstance(buffer, io.RawIOBase):
                buffer = stack.enter_context(os.fdopen(buffer.fileno(), "wb", closefd=False))
            stream = io.TextIOWrapper(buffer, encoding, newline="")
            stack.callback(stream.detach)  # Flushes, and leaves standard output open.
            yield stream
        else:
            temporary_path = stack.enter_context(write_atomically(path))
            opener = gzip.open if path.suffix.lower() == ".gz" else open
            yield stack.enter_context(opener(temporary_path, "wt", encoding=encoding, newline=""))
