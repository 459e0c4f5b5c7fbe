"""Reader for JSON Lines, a JSON array of objects, and GeoJSON points.

The standard library parses the text, because Arrow's reader rounds integers past 64 bits and
converts text that resembles a timestamp.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
import pyarrow as pa

from crestline.io import limits
from crestline.io.cells import build_array
from crestline.io.readers.encoding import decode_text
from crestline.io.table import ReadOptions, SourceTable, TableError, make_unique_name

type Record = dict[str, Any]
_NON_SPACE = re.compile(r"\S")


def read_json(file: BinaryIO, size: int, options: ReadOptions) -> SourceTable:
    limits.check_memory(12 * size)
    text = decode_text(file.read(), options.encoding or "utf-8")[0]
    try:
        records = list(_parse_records(text))
        is_collection = len(records) == 1 and records[0].get("type") == "FeatureCollection"
        records = records[0].get("features") or [] if is_collection else records
        if not any(records):
            raise TableError("The file has no rows.")
        is_geojson = is_collection or all(r.keys() >= {"geometry", "properties"} for r in records)
        columns = list(
            _convert_features(records, size) if is_geojson else _pivot_records(records, size)
        )
    except (json.JSONDecodeError, RecursionError, UnicodeEncodeError) as error:
        raise TableError(f"The file cannot be read as JSON: {error}.") from None
    if len(records) == 1 and not is_geojson and _holds_table(records[0]):
        raise TableError(
            "The file is one JSON object, and a table needs one for each row. From pandas, use "
            'to_json(orient="records", lines=True).'
        )
    limits.check_column_count(len(columns))
    data = pa.table([array for _, array in columns], [name for name, _ in columns])
    return SourceTable(data, np.arange(1, len(records) + 1), "geojson" if is_geojson else "json")


def _holds_table(record: Record) -> bool:
    """Return whether the object is like `{"rows": [{...}]}` or `{"x": [...], "y": [...]}`."""
    items = [value[0] if value and isinstance(value, list) else value for value in record.values()]
    are_lists = len(record) > 1 and all(isinstance(value, list) for value in record.values())
    return are_lists or any(isinstance(item, dict) for item in items)


def _parse_records(text: str) -> Iterator[Record]:
    decoder = json.JSONDecoder()
    offset = 0
    while start := _NON_SPACE.search(text, offset):
        value, offset = decoder.raw_decode(text, start.start())
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise json.JSONDecodeError("Expecting an object for each row", text, start.start())
            limits.check_column_count(len(record))
            yield record


def _pivot_records(
    records: list[Record], size: int, prefix: str = ""
) -> Iterator[tuple[str, pa.Array]]:
    """Yield each column's name and values. `{"at": {"x": 1}}` gives the column `at.x`."""
    keys = dict.fromkeys(chain.from_iterable(records))
    limits.check_column_count(len(keys))
    limits.check_sparsity(len(records), len(keys), size)
    for key in keys:
        values = [record.get(key) for record in records]
        if any(values) and all(isinstance(value, dict | None) for value in values):
            yield from _pivot_records([value or {} for value in values], size, f"{prefix}{key}.")
        else:
            yield prefix + key, build_array(values)


def _convert_features(features: list[Record], size: int) -> Iterator[tuple[str, pa.Array]]:
    """Yield the properties of GeoJSON points, and then their latitude and longitude."""
    positions = []
    for number, feature in enumerate(features, 1):
        match feature:
            case {"geometry": {"type": "Point", "coordinates": [longitude, latitude, *_]}}:
                positions.append((latitude, longitude))
            case {"geometry": None}:
                positions.append((None, None))
            case _:
                raise TableError(f"GeoJSON feature {number} is not a Point. Export points only.")
    records = [
        ({"id": f["id"]} if "id" in f else {}) | (f.get("properties") or {}) for f in features
    ]
    used_names = {"latitude", "longitude"}
    for name, values in _pivot_records(records, size):
        yield make_unique_name(name, used_names), values
    yield from zip(
        ("latitude", "longitude"), map(build_array, zip(*positions, strict=True)), strict=True
    )
