"""Finding the rows that are equal, or that differ and yet lie at distance 0."""

from typing import cast

import numpy as np
from scipy.sparse import csr_array, issparse

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.sorting import sort_with_indices
from crestline.neighbors.coordinates import Matrix
from crestline.neighbors.deduplicate import RowGroups, group_equal_rows
from crestline.neighbors.index import Index
from crestline.neighbors.kd_tree.index import KDTreeIndex
from crestline.neighbors.metrics import Metric, get_geometry

_EPSILON = float(np.finfo(np.float64).eps)


def group_rows(X: Matrix) -> RowGroups:
    """`group_equal_rows`, for dense rows or canonical sparse ones."""
    return group_equal_rows(_SparseSortKeys(X) if issparse(X) else X)


class _SparseSortKeys:
    """A virtual table whose rows sort as the dense form of sparse rows would.

    Each stored value gives two keys: its column, and then the value. Of two rows that agree so far,
    the one whose next value is in an earlier column is the greater if that value is positive.
    """

    def __init__(self, X: csr_array) -> None:
        self._matrix = X
        self._counts = np.diff(X.indptr)
        self.shape = X.shape[0], 2 * max(self._counts.max(), 1)

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, selection: tuple[IntArray | slice, int]) -> FloatArray:
        rows, key_column = selection
        position, is_value = divmod(key_column, 2)
        is_stored = self._counts[rows] > position
        entries = self._matrix.indptr[:-1][rows][is_stored] + position
        values = self._matrix.data[entries]
        reversed_columns = self._matrix.shape[1] - self._matrix.indices[entries]
        keys = np.zeros(len(is_stored))
        keys[is_stored] = values if is_value else np.copysign(reversed_columns, values)
        return keys


def find_lowest_duplicates(index: Index, metric: Metric) -> IntArray | None:
    """Return each point's lowest point at distance 0, or None if no two points are so near.

    Where rows are converted to other coordinates, 0 is whatever rounding can explain: three times
    a row, or a longitude plus 360°, is seldom exact.
    """
    column_count = index.points.shape[1]
    if (geometry := get_geometry(metric, column_count)) is None:
        return _discard_identity(_find_lowest_within(index, 0.0))
    norm = geometry.norm(1.0, np.array(geometry.constants))
    direction = np.random.default_rng(0).standard_normal(column_count + 1)
    if metric.is_angular:
        tolerance = (512 + column_count) * _EPSILON
        radius = tolerance**2 / 2
        projections = metric.create_coordinates(index.points).project_onto(direction[1:])
    elif norm.spherical:
        tolerance = 64 * _EPSILON
        radius = tolerance * norm.constants[0] / 2
        projections = np.einsum("id,d->i", cast(KDTreeIndex, index).coordinates, direction)
    elif norm.periods is not None:
        largest = np.abs(index.points[:, np.isfinite(norm.periods)]).max(initial=0)
        radius = 4 * _EPSILON * float(largest) * np.sqrt(column_count)
        # Without their signs, coordinates are continuous across the faces of the box.
        magnitudes = np.abs(cast(KDTreeIndex, index).coordinates)
        projections = np.einsum("id,d->i", magnitudes, direction[1:])
        tolerance = radius + _EPSILON * column_count * magnitudes.max()
    else:
        return None
    max_gap = 2 * tolerance * float(np.linalg.norm(direction))
    return _merge_by_projection(index, projections, max_gap, radius)


def _merge_by_projection(
    index: Index, projections: FloatArray, max_gap: float, radius: float
) -> IntArray | None:
    """Duplicates have projections on a line within `max_gap`, and hardly any other points do."""
    sorted_projections, order = sort_with_indices(projections)
    close = np.flatnonzero(np.diff(sorted_projections) <= max_gap)
    if not len(close):
        return None
    # Merging consecutive points first leaves few to search, however many duplicates a row has.
    starts_run = np.ones(index.size, bool)
    starts_run[close + 1] = index.compute_pair_distances(order[close], order[close + 1]) > radius
    run_minima = np.minimum.reduceat(order, np.flatnonzero(starts_run))
    lowest = np.empty(index.size, np.int32)
    lowest[order] = run_minima[np.cumsum(starts_run) - 1]
    candidates = np.unique(lowest[order[np.union1d(close, close + 1)]])
    merged = np.arange(index.size, dtype=np.int32)
    merged[candidates] = candidates[_find_lowest_within(index.select_points(candidates), radius)]
    return _discard_identity(merged[lowest])


def _discard_identity(mapping: IntArray) -> IntArray | None:
    return None if (mapping == np.arange(len(mapping))).all() else mapping


def _find_lowest_within(index: Index, radius: float) -> IntArray:
    """Return the end of each point's chain of nearest lower points within `radius`."""
    indices = np.arange(index.size, dtype=np.int32)
    distances, nearest = index.find_nearest_higher_rank(indices)
    parents = np.where(distances <= radius, nearest, indices)
    while (parents[parents] != parents).any():
        parents = parents[parents]
    return parents
