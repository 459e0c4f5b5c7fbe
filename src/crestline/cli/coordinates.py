"""Validation of latitude and longitude columns, and the position and radius of a map cluster."""

from collections.abc import Iterable

import numpy as np

from crestline.arrays import FloatArray
from crestline.cli.terminal import UsageError
from crestline.io.messages import format_count, quote_text
from crestline.io.table import Column, SourceTable, TableError
from crestline.preprocessing.column_names import is_latitude_name, is_longitude_name, split_words
from crestline.preprocessing.features import Features

_RADIUS_QUANTILE = 0.9  # A cluster's farthest row says little about its extent.
_MEDIAN_ITERATIONS = 16


def find_coordinate_columns(columns: Iterable[Column]) -> str | None:
    """Return the value for --geo that the column names suggest, if they suggest one."""
    names = [column.name for column in columns]
    latitudes = [name for name in names if is_latitude_name(name)]
    longitudes = [name for name in names if is_longitude_name(name) and name not in latitudes]
    return f"{latitudes[0]},{longitudes[0]}" if latitudes and longitudes else None


def validate_coordinates(table: SourceTable, features: Features) -> list[str]:
    """Check that the features are a latitude and a longitude in degrees, and return warnings."""
    if len(features.columns) != 2:
        found = format_count(len(features.columns), "column")
        raise UsageError(f"Map points need two columns, not {found}. Pass --geo LAT,LON.")
    first, second = features.columns
    swapped = f"The columns may be swapped: the order is --geo {second.name},{first.name}."
    # A name such as "long_lat_1" says nothing about the order.
    sides = [is_longitude_name(c.header) - is_latitude_name(c.header) for c in (first, second)]
    if sides[0] > sides[1] or first.get_cell(features.rows[0]).strip().upper().endswith(("E", "W")):
        raise UsageError(f"The latitude comes first. {swapped}")
    magnitudes = np.abs(features.get_matrix())
    for axis, (name, limit) in enumerate([("latitude", 90), ("longitude", 360)]):
        is_invalid = magnitudes[:, axis] > limit
        if not is_invalid.any():
            continue
        remedy = "Fix the cell."
        if axis == 0 and (magnitudes.max(axis=0) <= (360, 90)).all():
            remedy = swapped
        elif is_invalid.mean() > 0.5:
            remedy = "For a map projection's metres, use --columns in place of --geo."
        row = features.rows[is_invalid.argmax()]
        column = features.columns[axis]
        raise TableError(
            f"Column {quote_text(column.name)} has {column.get_cell(row)} in row "
            f"{table.row_numbers[row]}, which is no {name} in degrees. {remedy}"
        )
    warnings = []
    if "x" in split_words(first.header) and "y" in split_words(second.header):
        warnings.append(
            f"{quote_text(first.name)} was taken as the latitude, but on most maps x is the "
            f"longitude. If so, pass --geo {second.name},{first.name}."
        )
    if origin_count := int((magnitudes.sum(axis=1) == 0).sum()):
        warnings.append(
            f"{format_count(origin_count, 'row')} at latitude 0 and longitude 0, which is at sea "
            "and often stands for an unknown position. If so, pass --missing 0."
        )
    return warnings


def locate_cluster(degrees: FloatArray, weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the geometric median of `degrees`, of shape (n_rows, 2), and two radii in meters.

    The first radius holds `_RADIUS_QUANTILE` of the weight, and the second holds every row. The
    median minimizes the distance to the rows; a density peak or a mean can be far from most.
    """
    from crestline.neighbors.metrics import EARTH_RADIUS  # This imports Numba.

    latitude, longitude = np.radians(degrees.T, dtype=np.float64)
    ring = np.cos(latitude)
    vectors = np.array([ring * np.cos(longitude), ring * np.sin(longitude), np.sin(latitude)])
    chords = np.ones(len(degrees))
    for _ in range(_MEDIAN_ITERATIONS + 1):  # Weiszfeld's algorithm, starting from the mean.
        center = vectors @ (weights / np.maximum(chords, 1e-9))
        center /= np.linalg.norm(center) or 1.0
        offsets = vectors - center[:, None]
        chords = np.sqrt(np.einsum("ij,ij->j", offsets, offsets))
    meters = 2 * EARTH_RADIUS * np.arcsin(np.minimum(chords / 2, 1))
    radius = np.quantile(meters, _RADIUS_QUANTILE, weights=weights, method="inverted_cdf")
    position = np.degrees([np.arcsin(center[2]), np.arctan2(center[1], center[0])])
    return position.round(7), np.round([radius, meters.max()], 1)
