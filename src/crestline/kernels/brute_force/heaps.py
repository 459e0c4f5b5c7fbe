"""Each query's k nearest points so far, as a max-heap that any thread may update.

Entries are ordered by distance and then index, so the final contents do not depend on the order of
the updates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.brute_force.intrinsics import exchange_atomically
from crestline.kernels.compiler import compile_inline, compile_kernel

NO_POINT = np.iinfo(np.int32).max  # As an index, it loses every tie.
_SCREENED_COLUMNS = 64  # One vectorized test rules out this many entries of a tile.


class Heaps(NamedTuple):
    distances: FloatArray  # (queries, k); column 0 is the root, and the farthest.
    indices: NDArray[np.int32]  # (queries, k)
    locks: NDArray[np.uint8]  # (queries,)


def create_heaps(query_count: int, k: int) -> Heaps:
    distances = np.full((query_count, k), np.inf)
    indices = np.full((query_count, k), NO_POINT, np.int32)
    return Heaps(distances, indices, np.zeros(query_count, np.uint8))


@compile_inline
def acquire_lock(locks: NDArray[np.uint8], row: int) -> None:
    while exchange_atomically(locks, row, 1):
        pass


@compile_inline
def release_lock(locks: NDArray[np.uint8], row: int) -> None:
    exchange_atomically(locks, row, 0)


@compile_inline
def _is_farther(distance: float, index: int, other_distance: float, other_index: int) -> bool:
    return (distance > other_distance) | ((distance == other_distance) & (index > other_index))


@compile_inline
def _replace_root(heaps: Heaps, row: int, size: int, distance: float, index: int) -> None:
    distances = heaps.distances[row]
    indices = heaps.indices[row]
    parent = np.uintp(0)
    left = np.uintp(1)
    while left < size:
        right = min(left + np.uintp(1), np.uintp(size - 1))
        use_right = _is_farther(distances[right], indices[right], distances[left], indices[left])
        child = left + np.uintp(use_right)
        if not _is_farther(distances[child], indices[child], distance, index):
            break
        distances[parent] = distances[child]
        indices[parent] = indices[child]
        parent = child
        left = child + child + np.uintp(1)
    distances[parent] = distance
    indices[parent] = index


@compile_inline
def contains_point(heaps: Heaps, row: int, index: int) -> bool:
    indices = heaps.indices[row]
    found = False
    for column in range(np.uintp(len(indices))):
        found |= indices[column] == np.int32(index)
    return found


@compile_inline
def push_neighbor(heaps: Heaps, row: int, distance: float, index: int, may_repeat: bool) -> None:
    """Add a point to heap `row` if it is nearer than the root."""
    if distance > heaps.distances[row, 0]:  # A root only decreases, so this needs no lock.
        return
    acquire_lock(heaps.locks, row)
    is_nearer = _is_farther(heaps.distances[row, 0], heaps.indices[row, 0], distance, index)
    if is_nearer and not (may_repeat and contains_point(heaps, row, index)):
        _replace_root(heaps, row, heaps.indices.shape[1], distance, index)
    release_lock(heaps.locks, row)


@compile_kernel
def push_tile(
    heaps: Heaps, tile: NDArray[np.floating], rows: IntArray, indices: IntArray, limits: IntArray
) -> None:
    """Offer `tile[i, j]`, as point `indices[j]`, to heap `rows[i]` if that is below its limit."""
    for position in range(len(rows)):
        row = rows[position]
        limit = limits[row]
        for start in range(0, len(indices), _SCREENED_COLUMNS):
            distances = tile[position][start : start + _SCREENED_COLUMNS]
            candidates = indices[start : start + _SCREENED_COLUMNS]
            root = heaps.distances[row, 0]
            any_nearer = False
            for column in range(np.uintp(len(candidates))):
                any_nearer |= (distances[column] <= root) & (candidates[column] < limit)
            for column in range(len(candidates) if any_nearer else 0):
                if (distances[column] <= root) & (candidates[column] < limit):
                    push_neighbor(heaps, row, distances[column], candidates[column], False)


@compile_kernel
def sort_heaps(heaps: Heaps, start: int, stop: int) -> None:
    """Turn the heaps `start:stop` into lists, nearest first."""
    for row in range(start, stop):
        for last in range(heaps.indices.shape[1] - 1, 0, -1):
            distance = heaps.distances[row, last]
            index = heaps.indices[row, last]
            heaps.distances[row, last] = heaps.distances[row, 0]
            heaps.indices[row, last] = heaps.indices[row, 0]
            _replace_root(heaps, row, last, distance, index)
