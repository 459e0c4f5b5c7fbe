"""Neighbour lists from known distances, which may be fewer than a method needs."""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.sorting import argsort_stable
from crestline.neighbors.coordinates import split_range
from crestline.neighbors.index import Neighbors

_MAX_PIVOT_COUNT = 16  # The known neighbours through which a short list is extended.
_VALUES_PER_CHUNK = 1 << 18


def encode_pairs(first: IntArray, second: IntArray) -> IntArray:
    """Return one int64 for each pair of indices, in the pairs' lexicographic order."""
    return first.astype(np.int64) << 32 | second


class SparseLists:
    """Stored distances, row after row, and within a row by distance and then point index."""

    def __init__(self, row_count: int, rows: IntArray, indices: IntArray, distances: FloatArray):
        """Entries with a negative index or an infinite distance are dropped."""
        order = np.flatnonzero((indices >= 0) & (distances < np.inf))
        for key in indices, distances, rows:
            order = order[argsort_stable(key[order])]
        pairs = encode_pairs(rows[order], indices[order])
        if not np.diff(np.sort(pairs)).all():  # Equal rows are one point, to be listed once.
            order = order[np.sort(np.unique(pairs, return_index=True)[1])]
        self.rows = rows[order]
        self.indices = indices[order].astype(np.int32)
        self.distances = distances[order].astype(np.float64)
        self.counts = np.bincount(self.rows, minlength=row_count)

    def take_nearest(self, k: int) -> Neighbors:
        """Return the first `k` of each list; a shorter one is padded with infinity and -1."""
        entries = (np.cumsum(self.counts) - self.counts)[:, None] + np.arange(k)
        entries[np.arange(k) >= self.counts[:, None]] = -1
        indices = np.append(self.indices, np.int32(-1))[entries]
        return Neighbors(np.append(self.distances, np.inf)[entries], indices)


def complete_point_lists(lists: Neighbors, far_distance: float) -> None:
    """Fill the padding of the points' own lists, each of which starts with its point, in place.

    A short list takes the nearest points along paths of known distances. If its connected
    component is too small for that, it takes the rest from one neighbourhood at `far_distance`, so
    that it does not become a bridge between clusters.
    """
    while _extend_lists(lists, lists):
        pass
    _pad_lists(lists, lists, far_distance)


def complete_query_lists(lists: Neighbors, point_lists: Neighbors, far_distance: float) -> None:
    """Fill the padding of new rows' lists, in place, from the points' complete lists."""
    _extend_lists(lists, point_lists)
    _pad_lists(lists, point_lists, far_distance)


def _extend_lists(lists: Neighbors, point_lists: Neighbors) -> bool:
    """Add neighbours of neighbours to the short lists; return whether any was added."""
    counts = np.count_nonzero(lists.indices >= 0, axis=1)
    k = lists.indices.shape[1]
    short_rows = np.flatnonzero((counts > 0) & (counts < k))
    pivot_count = min(k, _MAX_PIVOT_COUNT)
    # A copy, so that the result does not depend on which rows are extended first.
    sources = Neighbors(point_lists.distances.copy(), point_lists.indices.copy())
    for chunk in split_range(len(short_rows), _VALUES_PER_CHUNK // (k * pivot_count) + 1):
        rows = short_rows[chunk]
        pivots = (
            rows[:, None],
            (np.arange(1, pivot_count + 1) * counts[rows, None] - 1) // pivot_count,
        )
        via = lists.indices[pivots]
        paths = lists.distances[pivots][:, :, None] + sources.distances[via]
        _append_nearest(lists, rows, Neighbors(paths, sources.indices[via]))
    return np.count_nonzero(lists.indices >= 0) > counts.sum()


def _pad_lists(lists: Neighbors, point_lists: Neighbors, far_distance: float) -> None:
    """Fill what is still missing from the most compact list of `point_lists`."""
    rows = np.flatnonzero(lists.indices[:, -1] < 0)
    anchor = point_lists.indices[point_lists.distances[:, -1].argmin()]
    if anchor[-1] < 0:  # Every component is too small.
        anchor = np.arange(len(anchor), dtype=np.int32)
    indices = np.tile(anchor, (len(rows), 1))
    _append_nearest(lists, rows, Neighbors(np.full(indices.shape, far_distance), indices))


def _append_nearest(lists: Neighbors, rows: IntArray, candidates: Neighbors) -> None:
    """Replace the padding of `lists[rows]` by the nearest candidates that are not yet in them."""
    if not len(rows):
        return
    known = lists.distances[rows]
    # What a list does not know is no nearer than what it knows.
    farthest = known.max(axis=1, where=known < np.inf, initial=0, keepdims=True)
    distances = np.hstack(
        [known, np.maximum(candidates.distances.reshape(len(rows), -1), farthest)]
    )
    indices = np.hstack([lists.indices[rows], candidates.indices.reshape(len(rows), -1)])
    order = np.lexsort((distances, indices))
    is_repeat = np.diff(np.take_along_axis(indices, order, 1), prepend=-2) == 0
    sorted_distances = np.where(is_repeat, np.inf, np.take_along_axis(distances, order, 1))
    np.put_along_axis(distances, order, sorted_distances, 1)
    nearest = np.argsort(distances, axis=1, kind="stable")[:, : known.shape[1]]
    lists.distances[rows] = distances = np.take_along_axis(distances, nearest, 1)
    lists.indices[rows] = np.where(distances < np.inf, np.take_along_axis(indices, nearest, 1), -1)
