"""Reading the input file as the options direct."""

import sys
from importlib.abc import MetaPathFinder
from pathlib import Path

import pyarrow as pa

from crestline.cli.options import OutputOptions, ReadingOptions
from crestline.cli.terminal import UsageError, show_progress
from crestline.io.readers import read_table
from crestline.io.table import DELIMITER_NAMES, ReadOptions, SourceTable
from crestline.io.writers import check_output_capacity

_DELIMITERS = {name: character for character, name in DELIMITER_NAMES.items()} | {r"\t": "\t"}
_DECIMAL_MARKS = {None: None, ".": ".", "point": ".", "dot": ".", ",": ",", "comma": ","}
_HEADER_ROWS = {"none": "0", "no": "0", "false": "0", "yes": "1", "true": "1"}


def parse_read_options(reading: ReadingOptions, is_geographic: bool = False) -> ReadOptions:
    """Validate `reading`, and convert it to the readers' options."""
    delimiter = reading.delimiter and _DELIMITERS.get(reading.delimiter.lower(), reading.delimiter)
    if delimiter is not None and (len(delimiter) != 1 or delimiter in '"\r\n'):
        names = ", ".join(DELIMITER_NAMES.values())
        raise UsageError(f"--delimiter takes one character, or {names}.")
    if reading.decimal not in _DECIMAL_MARKS:
        raise UsageError(f"--decimal is point or comma, not {reading.decimal}.")
    quote = {None: '"', "none": ""}.get(reading.quote, reading.quote or "")
    if len(quote) > 1 or quote == delimiter:
        raise UsageError("--quote takes one character other than the delimiter, or none.")
    header = reading.header and _HEADER_ROWS.get(reading.header.lower(), reading.header)
    if header is not None and not header.isdecimal():
        raise UsageError(f"--header takes a row's number from 1, or none; not {reading.header}.")
    try:
        "a".encode(reading.encoding or "utf-8")
    except LookupError:
        raise UsageError(f"There is no encoding {reading.encoding}. Try utf-8 or cp1252.") from None
    return ReadOptions(
        encoding=reading.encoding,
        delimiter=delimiter,
        quote=quote,
        decimal=_DECIMAL_MARKS[reading.decimal],
        header=None if header is None else int(header),
        sheet=reading.sheet,
        use_rep=reading.use_rep,
        missing=tuple(word.strip() for word in reading.missing or ()),
        degrees=is_geographic,
    )


def read_input_table(path: Path, options: ReadOptions, outputs: OutputOptions) -> SourceTable:
    """Read `path`, and check that it suits `options` and fits in the output's format."""
    if "pandas" not in sys.modules and ".h5ad" not in path.suffixes:
        _initialize_arrow_without_pandas()
    with show_progress(f"Reading {path.name}", outputs.shows_progress):
        table = read_table(path, options)
    if options.sheet is not None and table.format != "workbook":
        raise UsageError("--sheet is for workbooks, and this file is not one.")
    if options.use_rep is not None and table.embedding is None:
        raise UsageError("--use-rep is for .h5ad files. Choose columns with --columns.")
    check_output_capacity(table, outputs.rows_path)
    return table


class _PandasBlocker(MetaPathFinder):
    def find_spec(self, name: str, *_: object) -> None:
        if name == "pandas":
            raise ImportError(name)


def _initialize_arrow_without_pandas() -> None:
    """Let PyArrow's one-time probe for pandas fail: the import would add a third to start-up."""
    sys.meta_path.insert(0, _PandasBlocker())
    try:
        pa.array([pa.scalar(0).as_py()])
    finally:
        del sys.meta_path[0]
