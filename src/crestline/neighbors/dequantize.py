"""Dequantizing coarsely rounded rows, such as ratings or counts, over their grid cells.

Thousands of such rows collapse into a few dozen points. A point's neighbours then lie far across
the data, and do not reflect the density minima that the weights show.
"""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.norms import Norm
from crestline.neighbors.brute_force.norm_index import NormIndex
from crestline.neighbors.coordinates import Matrix, convert_to_dense
from crestline.neighbors.index import Index
from crestline.neighbors.kd_tree.index import Geometry, KDTreeIndex
from crestline.neighbors.metrics import embed_identity

_MAX_POINT_COUNT = 1000  # With more, a point's neighbours are near enough to show the minima.
_MAX_COLUMN_COUNT = 4  # With more, a cluster of any width fills enough cells.
_MIN_MEAN_WEIGHT = 2
_MAX_STEP_COUNT = 2.0**30  # Across the data. A finer grid would be lost in rounding.
_MAX_STEP_RATIO = 4  # Steps over this many times the finest are gaps between levels, not rounding.
_SAMPLE_COUNT = 1500  # And one for each point at least. With more, cell edges look like borders.


class DequantizedPoints(NamedTuple):
    """Samples that represent the rows as they were before rounding."""

    points: Index
    indices: IntArray  # (samples,): the point that each sample rounds to.


def may_be_quantized(point_count: int, total_weight: float) -> bool:
    return 1 < point_count <= _MAX_POINT_COUNT and total_weight >= _MIN_MEAN_WEIGHT * point_count


def dequantize_points(index: Index) -> DequantizedPoints | None:
    """Return None unless the points are a few well-filled, mostly adjacent cells of a grid."""
    weights = index.weights
    if not (
        may_be_quantized(index.size, weights.sum())
        and isinstance(index, KDTreeIndex | NormIndex)
        and index.geometry.embed is embed_identity
        and (points := _select_varying_columns(index.points)) is not None
    ):
        return None
    steps = np.array([np.diff(np.unique(column)).min(initial=np.inf) for column in points.T])
    if points.max() / _MAX_STEP_COUNT > steps.min():
        return None
    steps[steps > _MAX_STEP_RATIO * steps.min()] = steps.min()
    grid = KDTreeIndex(points / steps, weights, Geometry(Norm))
    has_adjacent_cell = grid.find_neighbors(1).distances[:, 0] < 1.5
    if weights @ has_adjacent_cell <= weights.sum() / 2:
        return None
    counts = np.ceil(weights * min(_SAMPLE_COUNT / weights.sum(), 1)).astype(np.int64)
    indices = np.repeat(np.arange(index.size, dtype=np.int32), counts)
    samples = points[indices] + steps * _generate_quasirandom_offsets(len(indices), len(steps))
    geometry = index.geometry._replace(largest=0.0)
    return DequantizedPoints(KDTreeIndex(samples, (weights / counts)[indices], geometry), indices)


def _select_varying_columns(points: Matrix) -> FloatArray | None:
    """Return the non-constant columns, shifted to start at 0, or None if there are too many."""
    low = convert_to_dense(points.min(axis=0)).ravel()
    high = convert_to_dense(points.max(axis=0)).ravel()
    columns = np.flatnonzero(low < high)
    if len(columns) > _MAX_COLUMN_COUNT:
        return None
    return embed_identity(points[:, columns]) - low[columns]


def _generate_quasirandom_offsets(count: int, column_count: int) -> FloatArray:
    """Return points of the unit cube, of which any consecutive run fills it evenly.

    Random points would add gaps and clumps of their own. These are multiples of the inverse powers
    of the root of x^(column_count + 1) = x + 1, which in one column is the golden ratio.
    """
    root = np.roots([1, *[0] * (column_count - 1), -1, -1]).real.max()
    increments = root ** -np.arange(1.0, column_count + 1)
    return np.arange(count, dtype=np.float64)[:, None] * increments % 1
