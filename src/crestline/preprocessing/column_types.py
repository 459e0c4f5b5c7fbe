"""Inference of what a column holds, from its type, its format or a whole word of its name."""

import re
import unicodedata
from collections.abc import Collection
from enum import StrEnum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crestline.arrays import BoolArray, FloatArray
from crestline.io.cells import format_as_text, is_missing, parse_number_loosely
from crestline.io.messages import quote_text
from crestline.io.table import Column, ReadOptions, SourceTable
from crestline.preprocessing import column_names as names
from crestline.preprocessing.numbers import NumberParser, ParsedNumbers, sample_cells
from crestline.preprocessing.vectors import get_vector_length

_MAX_MIXED_LEVELS = 12
_MONTH = "(?:jan|feb|mar|apr|may|jun|jul|aug|sept?|oct|nov|dec)(?:r?uary|ch|il|e|y|ust|[eo]m?ber)?"
_DATE_TEXT = re.compile(
    rf"(?i)\d{{1,4}}([-/.])\d{{1,2}}\1\d{{1,4}}(?![\d.])|\d{{1,2}}:\d\d|\d{{4}}-[01]\d$"
    rf"|\d{{1,4}}[-/. ]+{_MONTH}\b|{_MONTH}[-/. ]+\d{{1,4}}\b"
)


class ColumnType(StrEnum):
    NUMERIC = auto()
    CATEGORY = auto()
    TEXT = auto()
    ID = auto()
    DATE = auto()
    LABEL = auto()
    VECTOR = auto()
    OTHER = auto()


class UnusedColumn(NamedTuple):
    """Why a column is not a feature. Its type is None unless inference excluded it."""

    reason: str
    type: ColumnType | None = None
    is_numeric: bool = False


ID = UnusedColumn("an ID", ColumnType.ID, True)
ROW_NUMBERS = UnusedColumn("row numbers", ColumnType.ID, True)
LABEL = UnusedColumn("a label", ColumnType.LABEL, True)
DATE = UnusedColumn("a date", ColumnType.DATE, True)


def infer_column_type(name: str, values: pa.Array | pa.ChunkedArray) -> ColumnType:
    """Return the type of one column of a data frame, by the rules that apply to a file's."""
    source = SourceTable.from_arrow(pa.table([values], [name]))
    parser = NumberParser(source, ReadOptions())
    [column] = source.columns
    if get_vector_length(column):
        return ColumnType.VECTOR
    if (fraction := parser.estimate_number_fraction(column)) < 0.5:
        exclusion = classify_text_column(column, fraction)
        return (exclusion and exclusion.type) or ColumnType.CATEGORY
    exclusion = classify_numeric_column(source, column, parser.parse(column), parser.is_data)
    return (exclusion and exclusion.type) or ColumnType.NUMERIC


def parse_categories(values: pa.Array | pa.ChunkedArray, missing: Collection[str] = ()) -> pa.Array:
    """Return the cells as normalized strings, null where they are empty, NA or in `missing`."""

    def normalize_level(cell: str) -> str | None:
        level = " ".join(unicodedata.normalize("NFKC", cell).split())
        if level in missing or (is_missing(level) and level.lower() not in ("none", "nil", "-")):
            return None
        # A boolean is the same level whether the file stores it as text or as a boolean.
        return level.lower() if level.lower() in ("true", "false") else level

    array = values.combine_chunks() if isinstance(values, pa.ChunkedArray) else values
    encoded = format_as_text(array).dictionary_encode()
    levels = pa.array(map(normalize_level, encoded.dictionary.to_pylist()), pa.string())
    return levels.take(encoded.indices)


def classify_text_column(column: Column, number_fraction: float) -> UnusedColumn | None:
    """Return why a column that is under half numbers is no category, or None if it is one."""
    if pa.types.is_nested(column.values.type) and not pa.types.is_union(column.values.type):
        return UnusedColumn("lists or objects", ColumnType.OTHER)
    sample = [cell.strip() for cell in sample_cells(column.values) if not is_missing(cell)]
    date_count = sum(len(cell) < 40 and bool(_DATE_TEXT.match(cell)) for cell in sample)
    if pa.types.is_temporal(column.values.type) or date_count > 0.8 * len(sample):
        return DATE._replace(is_numeric=False)
    text = format_as_text(column.values)
    level_count = pc.count_distinct(text).as_py()
    is_mostly_distinct = 2 * level_count > len(text) - text.null_count
    word_count = sum(len(cell.split()) + len(re.findall("[぀-鿿]", cell)) // 2 for cell in sample)
    if word_count >= 4 * len(sample) and (is_mostly_distinct or level_count > 50):
        return UnusedColumn("free text", ColumnType.TEXT)
    if number_fraction > 0.1 and level_count > _MAX_MIXED_LEVELS:
        return UnusedColumn("mostly text", ColumnType.OTHER, True)
    return ID._replace(is_numeric=False) if is_mostly_distinct else None


def classify_numeric_column(
    source: SourceTable, column: Column, numbers: ParsedNumbers, is_used: BoolArray
) -> UnusedColumn | None:
    """Return why a column of numbers is no measurement in the rows `is_used`, or None."""
    values = numbers.values[~np.isnan(numbers.values) & is_used]
    invalid_count = len(numbers.invalid_rows)
    if not len(values):
        return UnusedColumn("empty", ColumnType.OTHER)
    if exclusion := _classify_values(source, column, values):
        return exclusion
    if 2 * (len(values) + invalid_count) < is_used.sum():
        return UnusedColumn("mostly empty", ColumnType.NUMERIC, True)
    # Ticket numbers mix integers with many different words, whereas typing errors are few.
    is_mixed = 20 * invalid_count > len(values) and not (values % 1).any()
    if is_mixed and len(column.get_text(numbers.invalid_rows).unique()) >= 10:
        return UnusedColumn("numbers mixed with codes", ColumnType.ID, True)
    return None


def has_mixed_levels(column: Column, numbers: ParsedNumbers) -> bool:
    """Return whether the cells are a few levels like 0, 1, 2 and "3+", not numbers and a typo."""
    has_words = len(numbers.invalid_rows) >= 3 and not numbers.unit
    return has_words and len(column.get_text().unique()) <= _MAX_MIXED_LEVELS


def describe_doubts(arrays: dict[Column, pa.Array], is_selected: bool) -> list[str]:
    """Return warnings about used columns that may be IDs, numbers, or misspelled categories."""
    warnings = []
    for column, array in arrays.items():
        name = quote_text(column.name)
        if pa.types.is_string(array.type):
            levels = array.drop_null().unique()[:1000].to_pylist()
            last_spellings = {level.casefold().rstrip("."): level for level in levels}
            warnings += [
                f"Column {name} has {quote_text(level)} and {quote_text(other)}, which are "
                "separate categories. If they are one, spell them alike."
                for level in levels
                if (other := last_spellings[level.casefold().rstrip(".")]) != level
            ][:1]
            words = [level for level in levels if parse_number_loosely(level) is None]
            if words and 2 * len(words) < len(levels) and not is_selected:
                warnings.append(
                    f"Column {name} is used as categories, because it has {quote_text(words[0])} "
                    "among its numbers. If that marks a missing value, pass it to --missing."
                )
        elif column.index == 0 and not is_selected and not _is_measurement_name(column.name):
            values = array.drop_null().to_numpy()
            if _are_distinct_integers(values) and (values.min() >= 1e6 or all(np.diff(values) > 0)):
                warnings.append(
                    f"Column {name} is used as a measurement, but no value repeats. If it is an "
                    "ID, name it in --id."
                )
    return warnings


def _is_measurement_name(header: str) -> bool:
    return names.is_quantity_name(header) or names.is_axis_name(header)


def _classify_values(
    source: SourceTable, column: Column, values: FloatArray
) -> UnusedColumn | None:
    header = column.header
    if names.is_date_name(header) or _has_event_times(header, values):
        return DATE
    if _is_earlier_output(source, column, values):
        return UnusedColumn("from an earlier run", ColumnType.OTHER, True)
    if values[0] % 1 or (values % 1).any():
        return None
    if names.is_label_name(header):
        return LABEL
    if names.is_id_name(header) or _has_id_format(column, values):
        return ID
    has_blank_header = source.has_header and column.index == 0 and not header.strip()
    if has_blank_header or names.is_row_name_header(header):
        return ROW_NUMBERS
    if names.is_quantity_name(header):
        return None
    # R's read.csv names a column of row numbers X.
    if names.is_axis_name(header) and (header != "X" or "Y" in source.data.column_names):
        is_target = header.lower() == "y" and not source.match_columns("x")  # As in x1, x2, y.
        return LABEL if is_target and are_class_codes(values) else None
    if _are_packed_dates(values):
        return DATE
    if _are_distinct_integers(values):
        if np.ptp(values) + 1 == len(values):
            return ROW_NUMBERS
        return ID if names.is_serial_name(header) else None
    return None


def _are_distinct_integers(values: FloatArray) -> bool:
    is_possible = len(values) >= 5 and np.ptp(values) + 1 >= len(values) and not (values % 1).any()
    return bool(is_possible and len(np.unique(values)) == len(values))


def are_class_codes(values: FloatArray) -> bool:
    """Return whether these are a few integers counted from -1, 0 or 1, each used many times."""
    codes = np.unique(values[~np.isnan(values)])
    is_few = 2 <= len(codes) <= min(len(values) // 4, 100)
    return bool(
        is_few and codes[0] in (-1, 0, 1) and np.ptp(codes) <= len(codes) and not any(codes % 1)
    )


def _has_event_times(header: str, values: FloatArray) -> bool:
    """Return whether the name denotes a time, and the values do not contradict it."""
    if names.get_last_word(header) in ("year", "jahr", "yr") and "per" not in header.lower():
        return bool(np.isin(values, range(1500, 2201)).all())
    if names.is_event_name(header):
        return bool(values.min() >= 10_000)  # At least a spreadsheet's day number for 1927.
    is_unix_name = names.split_words(header) in (("time",), ("ts",), ("epoch",), ("unix", "time"))
    return is_unix_name and bool(values.min() > 1e8)


def _is_earlier_output(source: SourceTable, column: Column, values: FloatArray) -> bool:
    if not names.is_output_name(column.header):
        return False
    if "suggested" in column.header:
        return not (values % 1).any() and len(np.unique(values)) == len(values)
    following = source.columns[column.index + 1 : column.index + 3]
    is_score = (
        re.search("confidence|score", column.header) and 0 <= values.min() <= values.max() <= 1
    )
    return bool(is_score) and any("cluster" in other.header for other in following)


def _has_id_format(column: Column, values: FloatArray) -> bool:
    """Return whether the integers are padded like 00417, or have more digits than a float."""
    text = "\n".join(format_as_text(column.values[:500]).drop_null().to_pylist())
    pattern = r"\d{16,}" if values.min() > 2**53 else r"0\d{2,}"  # 07 is as often a quantity.
    return re.search(rf"(?m)^ *{pattern} *$", text) is not None


def _are_packed_dates(values: FloatArray) -> bool:
    """Return whether every value has the format 20240131 or 20240131235959."""
    digit_count = len(str(int(values[0])))
    dates = values * 100 + 1 if digit_count == 6 else values // 10.0 ** (digit_count - 8)
    return digit_count in (6, 8, 12, 14) and bool(
        np.isin(dates // 10_000, range(1900, 2101)).all()
        and np.isin(dates // 100 % 100, range(1, 13)).all()
        and np.isin(dates % 100, range(1, 32)).all()
    )
