"""Ranking a block of points for many queries by estimated distances.

Each query has a list of *keys*: the float32 bits of a squared distance, followed by the point's
index. They are stored as float64, whose order is that of its bits, so that vector minima and maxima
insert a key into a sorted vector without a branch. A longer list is a max-heap of such vectors. An
estimate depends only on its query and block, so the result does not depend on the order of blocks.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.brute_force.heaps import NO_POINT, acquire_lock, release_lock
from crestline.kernels.brute_force.intrinsics import (
    ERROR,
    GROUP_SIZE,
    PANEL_SIZE,
    RADIUS,
    RANK_TO_LANE,
    prefetch_values,
    shift_ranks,
)
from crestline.kernels.brute_force.quantize import (
    PANELS_PER_STRIP,
    Panels,
    Quantizer,
    compute_residual_square,
    prefetch_row,
    quantize_row,
    screen_panel,
)
from crestline.kernels.compiler import compile_inline, compile_kernel
from crestline.kernels.rows import Rows
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    Vector,
    allocate_aligned,
    count_trailing_zeros,
    extract_lane,
    increment_without_unrolling,
    load_vector,
    maximum,
    minimum,
    store_vector,
)

_EMPTY_KEY = np.int64(int(np.float32(np.inf).view(np.int32)) << 32 | NO_POINT).view(np.float64)
_LARGEST_LANE = RANK_TO_LANE[-1]
_MIN_SQUARE = np.finfo(np.float32).tiny  # No key is subnormal, which a processor may read as 0.
# The distance between codes serves as the estimate while its error bound is under this fraction of
# it. Errors are nearly orthogonal to the offset between two rows, so the typical error is smaller
# by the square root of the column count.
_MAX_RELATIVE_ERROR = np.float32(0.125)


class CandidateLists(NamedTuple):
    keys: FloatArray  # (lists, a multiple of VECTOR_WIDTH); a key of 0 is padding.
    locks: NDArray[np.uint8]  # (lists,)
    length: int


def create_candidate_lists(list_count: int, length: int) -> CandidateLists:
    padding = -length % VECTOR_WIDTH
    empty_list = np.full(length + padding, _EMPTY_KEY)
    empty_list[list(RANK_TO_LANE[:padding])] = 0
    keys = allocate_aligned((list_count, len(empty_list)))
    keys[:] = empty_list
    return CandidateLists(keys, np.zeros(list_count, np.uint8), length)


def extract_candidates(lists: CandidateLists, rows: slice | IntArray) -> IntArray:
    """Return the points of `lists[rows]`, nearest first, padded with `NO_POINT`."""
    keys = np.sort(lists.keys[rows], axis=1)[:, -lists.length :]
    return keys.view(np.int64).astype(np.int32)  # The low half of a key is its index.


@compile_inline
def _compute_radius(lists: CandidateLists, row: int) -> float:
    bits = np.float64(lists.keys[np.uintp(row), _LARGEST_LANE]).view(np.int64)
    return math.sqrt(np.int32(bits >> 32).view(np.float32)) * (1 + 1e-6)


@compile_inline
def _collect_keys(
    quantizer: Quantizer, slot: int, panels: Panels, first: int, members: IntArray, lanes: int
) -> np.intp:
    """Write the keys of the marked `lanes` of the strip at panel `first`; return their count."""
    count = np.uintp(0)
    while lanes:
        offset = np.uintp(count_trailing_zeros(lanes))
        lanes &= lanes - 1
        part = offset // np.uintp(PANEL_SIZE)
        lane = offset % np.uintp(PANEL_SIZE)
        position = np.uintp(first * PANEL_SIZE) + offset
        square = quantizer.squares[part, slot, lane]
        error = quantizer.terms[ERROR, slot] + panels.terms[np.uintp(first) + part, ERROR, lane]
        if not error * error < _MAX_RELATIVE_ERROR * _MAX_RELATIVE_ERROR * square:
            square = compute_residual_square(quantizer, slot, panels, position)
            if not square < np.inf:  # A pair that overflows float32 is left out.
                continue
            square = max(square, _MIN_SQUARE)
        bits = np.int64(np.float32(square).view(np.int32)) << 32 | members[position]
        quantizer.keys[count] = np.int64(bits).view(np.float64)
        count += np.uintp(1)
    return np.intp(count)


@compile_inline
def _sift_down(heap: FloatArray, vector: Vector) -> None:
    """Replace the root of a heap of vectors, which are ordered by their largest keys."""
    largest_keys = heap[_LARGEST_LANE:]
    parent = 0
    while True:
        left = 2 * parent + VECTOR_WIDTH
        if left >= len(heap):
            break
        right = min(left + VECTOR_WIDTH, len(heap) - VECTOR_WIDTH)
        child = right if largest_keys[np.uintp(right)] > largest_keys[np.uintp(left)] else left
        if largest_keys[np.uintp(child)] <= extract_lane(vector, _LARGEST_LANE):
            break
        store_vector(heap, parent, load_vector(heap, child))
        parent = child
    store_vector(heap, parent, vector)


@compile_inline
def _insert_key(vector: Vector, key: float) -> Vector:
    """Return the sorted `vector` with `key`, and without the largest of them all."""
    return minimum(maximum(shift_ranks(vector), key), vector)


@compile_inline
def _insert_keys(heap: FloatArray, keys: FloatArray, count: int) -> None:
    if len(heap) > VECTOR_WIDTH:
        for key in keys[:count]:
            if key < heap[_LARGEST_LANE]:
                _sift_down(heap, _insert_key(load_vector(heap, 0), key))
        return
    vector = load_vector(heap, 0)  # A single vector stays in registers.
    position = 0
    while position < count:
        vector = _insert_key(vector, keys[np.uintp(position)])
        position = increment_without_unrolling(position)
    store_vector(heap, 0, vector)


@compile_kernel
def estimate_block(
    quantizer: Quantizer,
    panels: Panels,
    members: IntArray,
    queries: Rows,
    query_indices: IntArray,
    lists: CandidateLists,
    list_indices: IntArray,
) -> None:
    """Offer the points `members`, whose codes are in `panels`, to each query's list."""
    for start in range(0, len(query_indices), GROUP_SIZE):
        rows = list_indices[start : start + GROUP_SIZE]
        for slot in range(len(rows)):
            upcoming = min(start + slot + GROUP_SIZE, len(query_indices) - 1)
            prefetch_row(queries, query_indices[upcoming])
            prefetch_values(lists.keys[list_indices[upcoming]])
            quantize_row(quantizer, queries, query_indices[start + slot], slot)
            quantizer.terms[RADIUS, slot] = _compute_radius(lists, rows[slot])
        for first in range(0, len(panels.codes), PANELS_PER_STRIP):
            part_count = min(PANELS_PER_STRIP, len(panels.codes) - first)
            for part in range(part_count):
                screen_panel(quantizer, panels, first + part, part)
            for slot in range(len(rows)):
                lanes = np.int64(0)
                for part in range(PANELS_PER_STRIP):
                    mask = np.int64(quantizer.masks[part, slot]) * (part < part_count)
                    lanes |= mask << (part * PANEL_SIZE)
                if lanes:
                    count = _collect_keys(quantizer, slot, panels, first, members, lanes)
                    acquire_lock(lists.locks, rows[slot])
                    _insert_keys(lists.keys[rows[slot]], quantizer.keys, count)
                    release_lock(lists.locks, rows[slot])
                    quantizer.terms[RADIUS, slot] = _compute_radius(lists, rows[slot])
