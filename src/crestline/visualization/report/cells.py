"""The cells of the user's table, for the tooltip, the axis menus and the download."""

import json
from collections.abc import Collection

import pyarrow as pa
import pyarrow.compute as pc

from crestline.io.cells import format_as_text
from crestline.preprocessing.column_types import ColumnType
from crestline.visualization.report.encoding import JsonObject, compress_to_base64
from crestline.visualization.table import MAX_FEATURE_COUNT, TableSample, try_parse_numbers

_BLOCK_SIZE = 8192
_MAX_UNRANKED_COLUMNS = 4  # In a wide table: names, dates and texts.
_NUMBER_TYPES = (ColumnType.NUMERIC, ColumnType.LABEL, ColumnType.DATE)


def find_id_column(
    table: pa.Table, sample: TableSample, feature_names: Collection[str]
) -> str | None:
    """Return the first column that is no feature, has no repeats, and holds no fractions."""
    for name, column_type in sample.column_types.items():
        if name in feature_names or column_type is ColumnType.TEXT or name == sample.text_column:
            continue
        head = format_cells(table[name][:_BLOCK_SIZE])
        is_fraction = pc.match_substring_regex(head, r"^[-+]?\d*\.\d+(?i:e[-+]?\d+)?$")
        is_candidate = len(head.unique()) == len(head) and pc.mean(is_fraction).as_py() <= 0.5
        if is_candidate and len(format_cells(table[name]).unique()) == len(table):
            return name
    return None


def format_cells(column: pa.ChunkedArray) -> pa.Array:
    """Return the cells as strings, with "" for a missing one."""
    texts = format_as_text(column.combine_chunks())
    if pa.types.is_timestamp(column.type):
        texts = pc.replace_substring_regex(texts, " 00:00:00$", "")
    return texts.fill_null("")


def encode_cells(
    table: pa.Table,
    sample: TableSample,
    id_column: str | None,
    feature_names: Collection[str],
    byte_limit: float,
) -> JsonObject:
    """Encode the ID column, and the columns that best separate the clusters within `byte_limit`."""
    unranked = [name for name in table.column_names if name not in sample.separations]
    names = [
        *filter(None, [sample.text_column]),
        *unranked[:_MAX_UNRANKED_COLUMNS],
        *sample.separations,
        *unranked,
    ]
    names = [name for name in dict.fromkeys(names) if name != id_column][:MAX_FEATURE_COUNT]
    # Features are dropped first, because the plot and the heatmap already show them.
    names.sort(key=lambda name: name in feature_names)
    encoded = {}
    for name in names if id_column is None else [id_column, *names]:
        column = table[name]
        first_block = _encode_block(column[:_BLOCK_SIZE])
        if name != id_column and len(first_block) * (len(column) // _BLOCK_SIZE) > byte_limit:
            continue
        is_number = name != id_column and sample.column_types[name] in _NUMBER_TYPES
        numbers = try_parse_numbers(column) if is_number else None
        if numbers is not None and column.type in (pa.string(), pa.large_string()):
            # The page parses only plain numbers, not "NA" or "1,234.5".
            column = pa.chunked_array([pa.array(numbers, from_pandas=True)])
        starts = range(0, len(column), _BLOCK_SIZE)
        blocks = [_encode_block(column.slice(start, _BLOCK_SIZE)) for start in starts]
        byte_count = sum(map(len, blocks))
        if name == id_column or byte_count <= byte_limit:
            encoded[name] = {"name": name, "blocks": blocks, "isNumeric": numbers is not None}
            byte_limit -= byte_count
    display_order = sorted(table.column_names, key=lambda name: name != id_column)
    return {
        "columns": [encoded[name] for name in display_order if name in encoded],
        "blockSize": _BLOCK_SIZE,
        "hasId": id_column is not None,
        "omittedColumns": [name for name in display_order if name not in encoded],
    }


def _encode_block(column: pa.ChunkedArray) -> str:
    texts = format_cells(column).to_pylist()
    return compress_to_base64(json.dumps(texts, separators=(",", ":")).encode())
