"""Writer for GeoJSON (RFC 7946)."""

import json
import math
from collections.abc import Iterable, Mapping
from decimal import Decimal
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from crestline.arrays import FloatArray
from crestline.atomic import write_atomically

type Geometry = dict[str, Any]


def make_point(latitude: float, longitude: float) -> Geometry:
    if abs(longitude) > 180:
        longitude = round((longitude + 180) % 360 - 180, 12)
    return {"type": "Point", "coordinates": [float(longitude), float(latitude)]}


def make_polygon(latitudes: FloatArray, longitudes: FloatArray) -> Geometry:
    """Return the geometry inside a ring, counterclockwise and cut at the antimeridian.

    The ring may be open or closed. One with fewer than three vertices gives a point or a line.
    """
    vertices = list(dict.fromkeys(zip(latitudes, longitudes, strict=True)))
    if len(vertices) == 1:
        return make_point(*vertices[0])
    ring = np.array([make_point(*vertex)["coordinates"] for vertex in [*vertices, vertices[0]]])
    ring[:, 0] = np.unwrap(ring[:, 0], period=360)
    if abs(ring[-1, 0] - ring[0, 0]) > 180:  # The ring encloses a pole.
        pole = math.copysign(90, ring[:, 1].mean())
        ring = np.vstack([ring, [ring[-1, 0], pole], [ring[0, 0], pole], ring[0]])
    x, y = (ring - ring[0]).T
    if x[:-1] @ y[1:] < x[1:] @ y[:-1]:
        ring = ring[::-1]
    is_line = len(vertices) == 2
    parts: list[Any] = []
    for shift in (-360, 0, 360):
        part = _clip_ring(_clip_ring((ring + np.array([shift, 0])).tolist(), 180), -180)
        if is_line and len(points := list(dict.fromkeys(map(tuple, part)))) > 1:
            parts.append([list(min(points)), list(max(points))])
        elif any(abs(longitude) < 180 for longitude, _ in part) or (shift == 0 and part):
            parts += [] if is_line else [[part]]
    kind = "LineString" if is_line else "Polygon"
    if len(parts) == 1:
        return {"type": kind, "coordinates": parts[0]}
    return {"type": f"Multi{kind}", "coordinates": parts}


def _clip_ring(ring: list[list[float]], limit: float) -> list[list[float]]:
    """Return the part of a closed ring that is on the prime meridian's side of `limit`."""
    clipped = []
    for (x, y), (next_x, next_y) in pairwise(ring):
        if x / limit <= 1:
            clipped.append([round(x, 12), y])
        if (x - limit) * (next_x - limit) < 0:
            clipped.append([limit, y + (next_y - y) * (limit - x) / (next_x - x)])
    return clipped + clipped[:1]


def write_geojson(
    path: Path, geometries: Iterable[Geometry | None], properties: Iterable[Mapping[str, object]]
) -> None:
    """Write a FeatureCollection with one feature on each line."""
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8") as file,
    ):
        file.write('{"type": "FeatureCollection", "features": [')
        for index, (geometry, values) in enumerate(zip(geometries, properties, strict=True)):
            feature = {"type": "Feature", "geometry": geometry, "properties": _convert_json(values)}
            file.write(",\n" if index else "\n")
            file.write(json.dumps(feature, ensure_ascii=False, allow_nan=False, default=str))
        file.write("\n]}\n")


def write_point_features(
    path: Path, data: pa.Table, latitudes: FloatArray, longitudes: FloatArray
) -> None:
    positions = zip(latitudes.tolist(), longitudes.tolist(), strict=True)
    points = (make_point(*pair) if math.isfinite(sum(pair)) else None for pair in positions)
    rows = (row for batch in data.to_batches(10_000) for row in batch.to_pylist())
    write_geojson(path, points, rows)


def _convert_json(value: object) -> object:
    match value:
        case float():
            return value if math.isfinite(value) else None
        case Decimal() if value.as_tuple().exponent == 0:
            return int(value)
        case Decimal() if Decimal(repr(float(value))) == value:
            return float(value)
        case Mapping():
            return {key: _convert_json(item) for key, item in value.items()}
        case list():
            return list(map(_convert_json, value))
        case np.generic():
            return _convert_json(value.item())
    return value
