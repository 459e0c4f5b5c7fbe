"""The types that columns get in formats whose cells are typed."""

from collections.abc import Mapping
from contextlib import suppress

import pyarrow as pa
import pyarrow.compute as pc

from crestline.io.cells import TEXT, format_as_text
from crestline.io.table import Column, SourceTable


def convert_columns(
    source: SourceTable, parsed: Mapping[Column, pa.Array], decimal: str, allows_mixed_types: bool
) -> list[pa.Array]:
    """Return each column's values: those in `parsed` as they were read, the others unchanged."""
    if decimal == "." and source.dialect and source.dialect.delimiter == ";":
        decimal = ""  # Here 1.234 may be an integer with a thousands separator.
    arrays = []
    for column in source.columns:
        if column in parsed:
            arrays.append(_merge_parsed(column, parsed[column], allows_mixed_types))
        elif source.format == "text":
            arrays.append(_convert_losslessly(column.values, decimal))
        else:
            arrays.append(column.values)
    return arrays if source.format != "parquet" or allows_mixed_types else source.data.columns


def flatten_union(values: pa.Array) -> pa.Array:
    """Return a column of mixed types as text, which is the one type that holds them all."""
    return format_as_text(values) if pa.types.is_union(values.type) else values


def _merge_parsed(column: Column, numbers: pa.Array, allows_mixed_types: bool) -> pa.Array:
    text = format_as_text(column.values)
    is_number = numbers.is_valid()
    with suppress(pa.ArrowInvalid):  # Integers keep their type, and their digits past 2**53.
        numbers = pc.if_else(is_number, text, None).cast(pa.int64())
    if not allows_mixed_types or numbers.null_count == text.null_count:
        return numbers
    # A unit under the header, or "n/a", stays in its cell.
    children = [pc.if_else(is_number, None, text), numbers]
    return pa.UnionArray.from_sparse(is_number.cast(pa.int8()), children)


def _convert_losslessly(text: pa.Array, decimal: str) -> pa.Array:
    """Return `text` as numbers only if every cell can be reproduced: not 007, nor 1.1 and 1.10."""
    cells = text.drop_null()
    if not len(cells) or not _match_all(cells, rf"^-?\d+([{decimal}e][-+e\d]*)?$"):
        return text
    normalized = pc.replace_substring(text, ",", ".")
    scale = len(cells[0].as_py().replace(",", ".").partition(".")[2])
    for data_type in (pa.int64(), pa.float64(), pa.decimal128(38, min(scale, 38))):
        with suppress(pa.ArrowInvalid):
            numbers = normalized.cast(data_type)
            formatted = numbers.cast(TEXT)
            # pandas writes the float 22 as 22.0.
            padded = pc.replace_substring_regex(formatted, r"^-?\d+$", r"\0.0")
            if normalized.equals(formatted) or (scale and normalized.equals(padded)):
                return numbers
    return text


def _match_all(cells: pa.Array, pattern: str) -> bool:
    return pc.all(pc.match_substring_regex(cells, pattern)).as_py()
