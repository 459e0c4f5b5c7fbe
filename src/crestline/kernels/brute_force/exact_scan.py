"""Finding the exact nearest points of a block for many queries.

Products of 8-bit codes rule out most pairs, at a quarter of the cost of float32 products. The pairs
that also pass a float32 test are queued, and their float64 distances are computed in batches.
"""

import math
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.brute_force.heaps import NO_POINT, Heaps, contains_point, push_neighbor
from crestline.kernels.brute_force.intrinsics import (
    ERROR,
    GROUP_SIZE,
    PANEL_SIZE,
    RADIUS,
    SQUARED_NORM,
    prefetch_values,
)
from crestline.kernels.brute_force.quantize import (
    Panels,
    Quantizer,
    compute_residual_square,
    prefetch_row,
    quantize_row,
    screen_panel,
)
from crestline.kernels.compiler import compile_inline, compile_kernel
from crestline.kernels.norms import Norm
from crestline.kernels.rows import PAIR_BATCH_SIZE, Rows, compute_euclidean_pairs
from crestline.kernels.selection import CandidateBuffers, select_smallest
from crestline.kernels.simd import count_trailing_zeros

_QUEUE_SIZE = 4 * PAIR_BATCH_SIZE
_PREFETCHED_COLUMNS = 48  # Of a candidate. The processor itself prefetches the rest.


class ExactSearch(NamedTuple):
    """What all blocks of a search share."""

    norm: Norm
    scale: float  # As in `Quantizer`.
    queries: Rows
    points: Rows
    heaps: Heaps
    is_symmetric: bool  # The queries are the points, and a pair is offered to both their heaps.


class PairQueue(NamedTuple):
    """Work space for one thread."""

    group: IntArray  # (GROUP_SIZE,), the queries whose codes are in the quantizer
    queries: IntArray  # (capacity,)
    points: IntArray  # (capacity,)
    positions: IntArray  # (capacity,), of the points in their block
    distances: FloatArray  # (capacity,)
    gaps: FloatArray  # (PAIR_BATCH_SIZE, columns)


def create_queue(column_count: int, min_capacity: int = 0) -> PairQueue:
    capacity = max(_QUEUE_SIZE + GROUP_SIZE * PANEL_SIZE, min_capacity)
    group = np.zeros(GROUP_SIZE, np.int64)
    queries, points, positions = np.zeros((3, capacity), np.int64)
    gaps = np.zeros((PAIR_BATCH_SIZE, column_count))
    return PairQueue(group, queries, points, positions, np.zeros(capacity), gaps)


@compile_inline
def _compute_radius(search: ExactSearch, row: int) -> float:
    """Return the scaled Euclidean distance to the root of heap `row`, rounded up."""
    reduced = search.norm.to_reduced(search.heaps.distances[row, 0])
    return math.sqrt(reduced) * (search.norm.unit * search.scale) * (1 + 1e-6)


@compile_kernel
def _flush_queue(search: ExactSearch, queue: PairQueue, count: int) -> None:
    queries = queue.queries
    points = queue.points
    distances = queue.distances[:count]
    compute_euclidean_pairs(
        search.norm, search.queries, queries, search.points, points, queue.gaps, distances
    )
    for pair in range(count):
        push_neighbor(search.heaps, queries[pair], distances[pair], points[pair], True)
        if search.is_symmetric:
            push_neighbor(search.heaps, points[pair], distances[pair], queries[pair], True)


@compile_kernel
def rank_candidates(
    norm: Norm,
    queries: Rows,
    query_indices: IntArray,
    points: Rows,
    candidates: IntArray,
    queue: PairQueue,
    buffers: CandidateBuffers,
    out: tuple[FloatArray, IntArray],
) -> None:
    """Write the nearest of `candidates[p]` to row `query_indices[p]` of the arrays `out`.

    `out` has the distances and the indices. Lists are padded with infinity and `NO_POINT`.
    """
    k = out[0].shape[1]
    for position in range(len(query_indices)):
        query = query_indices[position]
        count = np.intp(0)
        for upcoming in candidates[min(position + 1, len(candidates) - 1)]:
            start = (upcoming if upcoming != NO_POINT else 0) * points.column_count
            prefetch_values(points.values[start:][: min(points.column_count, _PREFETCHED_COLUMNS)])
        for point in candidates[position]:
            queue.queries[count] = query
            queue.points[count] = point
            buffers.indices[0, count] = point
            count += point != NO_POINT
        distances = buffers.distances[0][:count]
        compute_euclidean_pairs(
            norm, queries, queue.queries, points, queue.points, queue.gaps, distances
        )
        select_smallest(buffers, np.intp(0), count, k)
        for rank in range(k):
            out[0][query, rank] = distances[rank] if rank < count else np.inf
            out[1][query, rank] = buffers.indices[0, rank] if rank < count else NO_POINT


@compile_inline
def _queue_marked_pairs(
    search: ExactSearch,
    quantizer: Quantizer,
    slot: int,
    panels: Panels,
    panel: int,
    members: IntArray,
    queue: PairQueue,
    count: int,
) -> int:
    """Queue a query's marked pairs that may enter a heap, and return the new size of the queue."""
    terms = panels.terms[panel]
    query = queue.group[slot]
    lanes = np.int64(quantizer.masks[0, slot])
    while lanes:
        lane = count_trailing_zeros(lanes)
        lanes &= lanes - 1
        position = panel * PANEL_SIZE + lane
        point = members[position]
        # A code's error includes a margin that is 18 times the rounding of its residual. The bound
        # is NaN if the pair overflows float32, and then rules nothing out.
        bound = math.sqrt(compute_residual_square(quantizer, slot, panels, position))
        bound *= 1 - quantizer.codes.shape[1] * 2.0**-23
        bound -= (quantizer.terms[ERROR, slot] + terms[ERROR, lane]) / 16
        is_needed = not (
            bound > quantizer.terms[RADIUS, slot] or contains_point(search.heaps, query, point)
        )
        if search.is_symmetric and not (is_needed or bound > terms[RADIUS, lane]):
            is_needed = not contains_point(search.heaps, point, query)
        queue.queries[count] = query
        queue.points[count] = point
        queue.positions[count] = position
        count += is_needed
    return count


@compile_inline
def _scan_group(
    search: ExactSearch,
    quantizer: Quantizer,
    panels: Panels,
    members: IntArray,
    queue: PairQueue,
    group_size: int,
) -> None:
    count = np.intp(0)
    for panel in range(len(panels.codes)):
        if screen_panel(quantizer, panels, panel, np.intp(0)):
            for slot in range(group_size):
                count = _queue_marked_pairs(
                    search, quantizer, slot, panels, panel, members, queue, count
                )
        if count >= _QUEUE_SIZE or (count and panel == len(panels.codes) - 1):
            _flush_queue(search, queue, count)
            for slot in range(group_size):
                quantizer.terms[RADIUS, slot] = _compute_radius(search, queue.group[slot])
            for position in queue.positions[: count * search.is_symmetric]:
                radius = _compute_radius(search, members[position])
                panels.terms[position // PANEL_SIZE, RADIUS, position % PANEL_SIZE] = radius
            count = np.intp(0)


@compile_kernel
def scan_block(
    search: ExactSearch,
    quantizer: Quantizer,
    panels: Panels,
    members: IntArray,
    query_indices: IntArray,
    queue: PairQueue,
) -> None:
    """Offer the points `members`, whose codes are in `panels`, to the heaps `query_indices`."""
    block_radius = 0.0  # The points lie within this distance of the origin,
    block_reach = 0.0  # and anything that their own heaps would accept within this one.
    for position in range(len(members)):
        panel, lane = divmod(position, PANEL_SIZE)
        terms = panels.terms[panel]
        radius = _compute_radius(search, members[position]) if search.is_symmetric else 0.0
        terms[RADIUS, lane] = radius
        extent = math.sqrt(terms[SQUARED_NORM, lane]) * (1 + 1e-5) + terms[ERROR, lane]
        block_radius = max(block_radius, extent)
        block_reach = max(block_reach, extent + radius)

    group_size = np.intp(0)
    for position in range(len(query_indices)):
        prefetch_row(search.queries, query_indices[min(position + 2, len(query_indices) - 1)])
        query = query_indices[position]
        radius = _compute_radius(search, query)
        quantize_row(quantizer, search.queries, query, group_size)
        quantizer.terms[RADIUS, group_size] = radius
        queue.group[group_size] = query
        gap = math.sqrt(quantizer.terms[SQUARED_NORM, group_size])
        gap -= quantizer.terms[ERROR, group_size]
        group_size += gap <= max(block_radius + radius, block_reach)
        if group_size == GROUP_SIZE or (group_size and position == len(query_indices) - 1):
            _scan_group(search, quantizer, panels, members, queue, group_size)
            group_size = np.intp(0)
