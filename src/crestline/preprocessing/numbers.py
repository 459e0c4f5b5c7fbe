"""Parsing of columns as numbers. An ambiguous decimal mark is an error, never a guess."""

import re
from collections import Counter
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.io import cells
from crestline.io.messages import quote_text
from crestline.io.table import Column, ReadOptions, SourceTable, TableError
from crestline.preprocessing.column_names import is_latitude_name, is_longitude_name

_SAMPLE_SIZE = 200
_SENTINELS = (-999, -9999, -99999, -999.9, -999.99, -999.25, -9999.9)
_INVALID = "\0"  # The unit of a cell that is not a number.
_DEGREE_UNITS = re.compile(r"(?i)[NSEW°]|deg(?:rees)?")
# Numbers that are valid under one decimal mark only. The syntax suits both Python and Arrow.
_UNAMBIGUOUS = {
    mark: re.compile(
        r"^[^\w.,]*(?:"
        rf"(?:0|\d{{4,}}|\d{{1,3}}(?:[ {'\xa0\u202f\u2009'}{group}'’]\d{{3}})+)?\{mark}\d+"
        rf"|\d+\{mark}(?:\d{{1,2}}|\d{{4,}}|\d+[eE][-+]?\d+)"
        rf"|\d{{1,3}}(?:\{group}\d{{2,3}})+\{group}\d{{3}}(?:\{mark}\d+)?"
        r")(?:[^\d.,]\D{0,10})?$"
    )
    for mark, group in (".,", ",.")
}


class AmbiguousNumberError(TableError):
    """A column of numbers whose values depend on `--decimal`."""


class ParsedNumbers(NamedTuple):
    values: FloatArray  # NaN where a cell is missing or invalid; float32 if the file's is.
    invalid_rows: IntArray = np.empty(0, np.intp)  # Cells that are words, or in another unit.
    unit: str = ""
    decimal: str = "."

    def exclude_invalid_rows(self, is_excluded: BoolArray) -> ParsedNumbers:
        return self._replace(invalid_rows=self.invalid_rows[~is_excluded[self.invalid_rows]])


def sample_cells(values: pa.Array, count: int = _SAMPLE_SIZE) -> list[str]:
    """Return the text of up to `count` non-null cells from all over the column."""
    text = cells.format_as_text(values).drop_null()
    if len(text) > count:
        # A fixed step could coincide with a period in the data.
        offsets = np.arange(count) + np.arange(count) * 0.618034 % 1
        text = text.take((offsets * len(text) / count).astype(np.intp))
    return text.to_pylist()


def parse_numbers(values: pa.Array | pa.ChunkedArray, name: str = "") -> FloatArray:
    """Return one column's numbers, NaN where missing. A word raises `TableError`."""
    source = SourceTable.from_arrow(pa.table([values], [name]))
    parser = NumberParser(source, ReadOptions())
    numbers = parser.parse(source.columns[0])
    parser.validate(source.columns[0], numbers)
    return numbers.values


def _cast_to_floats(text: pa.Array) -> pa.Array | None:
    with suppress(pa.ArrowInvalid):
        text[:16].cast(pa.float64())  # Arrow takes long to fail on many cells.
        return text.cast(pa.float64())
    return None


class NumberParser:
    """Parses the columns of one table, whose other columns can decide what 1,234 means."""

    def __init__(self, source: SourceTable, options: ReadOptions) -> None:
        self.source = source
        self.options = options
        self.is_data = source.get_data_mask()

    def estimate_number_fraction(self, column: Column) -> float:
        """Return the fraction of numbers in a sample of the cells that are not missing."""
        if cells.is_number_type(column.values.type):
            return 1
        head = column.values[: 10 * _SAMPLE_SIZE]
        if head.type == cells.TEXT and len(head) == len(self.source) and _cast_to_floats(head):
            return 1  # A shortcut for tables of many thousand short columns.
        counts = Counter(sample_cells(column.values))
        present = {cell: count for cell, count in counts.items() if not self._is_missing(cell)}
        numbers = [cell for cell in present if cells.parse_number_loosely(cell) is not None]
        return sum(map(present.__getitem__, numbers)) / sum(present.values()) if present else 1

    def parse(self, column: Column) -> ParsedNumbers:
        stored, text = self._split_cells(column)
        numbers = ParsedNumbers(stored) if text is None else self._parse_text(column, text, stored)
        is_missing = np.isinf(numbers.values) | ~self.is_data
        for marker in self.options.missing:
            is_missing |= numbers.values == cells.parse_number_loosely(marker)
        return numbers._replace(values=np.where(is_missing, np.nan, numbers.values))

    def validate(self, column: Column, numbers: ParsedNumbers) -> list[str]:
        """Raise `TableError` for an invalid cell, and return a warning about a value like -999."""
        name = quote_text(column.name)
        if len(numbers.invalid_rows):
            row, *others = numbers.invalid_rows
            cell = column.get_cell(row)
            row_number = self.source.row_numbers[row]
            message = f"Column {name} has the text {quote_text(cell)} in row {row_number}"
            message += f" (and {len(others):,} more cells like it)" if others else ""
            message += f", where the column is in {numbers.unit}" if numbers.unit else ""
            message += ". Fix the cell, or name the column in --ignore or --categorical."
            if not re.search(r"\d", cell):
                message += f" If it marks a missing value, pass --missing {quote_text(cell)}."
                if row < 20 and self.source.format in ("text", "workbook"):
                    message += f" If that row is the header, pass --header {row_number}."
            raise TableError(message)
        values = numbers.values
        low = np.fmin.reduce(values)
        if low not in _SENTINELS or not low / 2 < values[values > low].min(initial=np.inf) < np.inf:
            return []
        return [
            f"Column {name} has {low:g} in row {self.source.row_numbers[np.argmax(values == low)]},"
            f" far below its other values. If that marks a missing value, pass --missing={low:g}."
        ]

    def _is_missing(self, cell: str) -> bool:
        return cells.is_missing(cell) or cell.strip() in self.options.missing

    def _split_cells(self, column: Column) -> tuple[FloatArray, pa.Array | None]:
        """Return the cells that the file stores as numbers, and the text of the others."""
        stored = np.full(len(self.source), np.nan)
        texts = []
        for part in cells.split_union(column.values):
            if part.type == pa.float32():
                stored = part.to_numpy(zero_copy_only=False)
            elif cells.is_number_type(part.type) or column.values.type == pa.bool_():
                # The text of a decimal rounds correctly, and its direct cast does not.
                part = part.cast(cells.TEXT) if pa.types.is_decimal(part.type) else part
                stored = np.fmax(stored, part.cast(pa.float64(), safe=False))
            else:
                texts.append(cells.format_as_text(part))
        if not texts:
            return stored, None
        text = pc.coalesce(*texts)
        return stored, pc.if_else(self.is_data, text, None) if self.source.non_data_rows else text

    def _parse_text(self, column: Column, text: pa.Array, stored: FloatArray) -> ParsedNumbers:
        decimal = self.options.decimal or self._infer_decimal_mark(column, text)
        if decimal == "." and (floats := _cast_to_floats(text)) is not None:
            return ParsedNumbers(np.fmax(stored, floats))
        is_plain = pc.match_substring_regex(text, rf"^ *-?\d+(\{decimal}\d+)? *$")
        plain = pc.replace_substring(pc.if_else(is_plain, text, None), ",", ".")
        values = np.fmax(stored, pc.ascii_trim(plain, " ").cast(pa.float64()))
        rows = np.flatnonzero(~np.asarray(is_plain.fill_null(True)))
        if not len(rows):
            return ParsedNumbers(values, decimal=decimal)
        # Each distinct remaining cell is parsed once, in Python.
        encoded = text.take(rows).dictionary_encode()
        is_angle = is_latitude_name(column.header) or is_longitude_name(column.header)
        parsed = [self._parse_cell(c, decimal, is_angle) for c in encoded.dictionary.to_pylist()]
        values[rows] = np.array([value for value, _ in parsed])[encoded.indices]
        units = np.full(len(values), "", object)
        units[rows] = np.array([unit for _, unit in parsed], object)[encoded.indices]
        has_unit = (units != "") | (np.isfinite(values) & (values != 0))  # Zero needs no unit.
        counts = Counter(units[has_unit & ~np.isnan(values)].tolist())
        unit = max(counts, key=counts.__getitem__, default="")
        invalid_rows = np.flatnonzero(has_unit & (units != np.array(unit, object)))
        values[invalid_rows] = np.nan
        return ParsedNumbers(values, invalid_rows, unit, decimal)

    def _parse_cell(self, cell: str, decimal: str, is_angle: bool) -> tuple[float, str]:
        if self._is_missing(cell):
            return np.nan, ""
        token = cells.tokenize_number(cell)
        if token is None or (value := token.get_value(decimal)) is None:
            return np.nan, _INVALID
        # Anywhere else, 12 S and 12 W are siemens and watts.
        if (is_angle or self.options.degrees) and _DEGREE_UNITS.fullmatch(token.unit):
            return -abs(value) if token.unit.upper() in ("S", "W") else value, ""
        # The O of "12 O" is east in German and west in Spanish.
        return (np.nan, _INVALID) if token.unit and self.options.degrees else (value, token.unit)

    def _infer_decimal_mark(self, column: Column, text: pa.Array) -> str:
        head = text[:_SAMPLE_SIZE].drop_null().to_pylist()
        if "," not in "".join(head) and any(map(_UNAMBIGUOUS["."].match, head)):
            return "."
        marked = text.filter(pc.or_(pc.match_substring(text, "."), pc.match_substring(text, ",")))
        if not len(marked):
            return "."
        counts = {
            mark: pc.match_substring_regex(marked, pattern.pattern).true_count
            for mark, pattern in _UNAMBIGUOUS.items()
        }
        if any(counts.values()):
            return max(counts, key=counts.__getitem__)  # Cells with the other mark are invalid.
        ambiguous = marked.filter(pc.match_substring_regex(marked, r"\d[.,]\d{3}(\D|$)"))
        if not len(ambiguous):
            return "."
        cell = ambiguous[0].as_py()
        mark = "," if "," in cell else "."
        if self.options.degrees:  # No angle is in the thousands.
            return mark
        if len(self._table_marks) == 1:
            return self._table_marks
        if mark == "." and not self._may_group_with_points(text):
            return "."
        raise AmbiguousNumberError(
            f"Column {quote_text(column.name)} has {quote_text(cell)} in row "
            f"{self.source.row_numbers[pc.index(text, cell).as_py()]}, which could be a decimal or "
            "a thousand. Pass --decimal comma if 1,234 is a little over one and 1.234 over a "
            "thousand, or --decimal point for the reverse."
        )

    def _may_group_with_points(self, text: pa.Array) -> bool:
        """Return whether 1.200 is in a semicolon file, or among larger numbers such as 950."""
        if self.source.dialect and self.source.dialect.delimiter == ";":
            return True
        sample = "\n".join(sample_cells(text, 10 * _SAMPLE_SIZE))
        plain = list(map(int, re.findall(r"(?m)^[^\w\n.,]*([1-9]\d{0,2})(?![\d.,])", sample)))
        grouped = list(map(int, re.findall(r"(\d+)\.\d{3}", sample)))
        return bool(plain and (not grouped or np.median(plain) > np.median(grouped)))

    @cached_property
    def _table_marks(self) -> str:
        """The decimal marks that any column of numbers shows unambiguously."""
        columns = self.source.columns[:_SAMPLE_SIZE]
        texts = [
            self._split_cells(c)[1] for c in columns if self.estimate_number_fraction(c) >= 0.5
        ]
        sample = [cell for text in filter(None, texts) for cell in sample_cells(text, 2_000)]
        return "".join(mark for mark in ".," if any(map(_UNAMBIGUOUS[mark].match, sample)))
