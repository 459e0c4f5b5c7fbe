"""kd-tree searches for nearest points. A search handles the query leaves `start` to `stop`."""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel
from crestline.kernels.kd_tree.build import KDTree
from crestline.kernels.kd_tree.traversal import (
    BOUND_MARGIN,
    compute_distance_bounds,
    compute_leaf_distances,
    pop_node,
    push_nearer_first,
    push_node,
    scatter_results,
)
from crestline.kernels.norms import Norm
from crestline.kernels.selection import CandidateBuffers, select_smallest
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    broadcast_scalar,
    count_set_bits,
    count_trailing_zeros,
    load_vector,
    minimum,
    pack_mask,
    reduce_min,
    select_lanes,
    store_vector,
)


@compile_kernel
def find_k_nearest(
    norm: Norm,
    tree: KDTree,
    queries: KDTree,
    exclude_self: bool,
    output_rows: IntArray,
    out: tuple[FloatArray, IntArray],
    max_count: int,
    candidates: CandidateBuffers,
    counts: IntArray,
    stack: IntArray,
    scratch: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write each query's k nearest points to row `output_rows[block - start, lane]` of `out`.

    `out` has the distances and the indices, each of shape (rows, k). A query collects the points
    within its bound, and cuts them back to k, which tightens the bound, on reaching `max_count`.
    `candidates` has room for 31 more than that. `counts` has shape (32,), and `scratch` (2, 32).
    """
    k = out[0].shape[1]
    bounds = scratch[0]
    leaf_distances = scratch[1]
    for block in range(start, stop):
        store_vector(bounds, 0, broadcast_scalar(np.inf))
        for lane in range(VECTOR_WIDTH):
            counts[lane] = 0
        size = push_node(stack, 0, 0, queries.occupied[block])
        while size:
            size, node, active = pop_node(stack, size)
            min_distances = compute_distance_bounds(norm, tree, node, queries, block)[0]
            active &= pack_mask(min_distances <= load_vector(bounds, 0))
            leaf = ~tree.child[node]
            if active and leaf < 0:
                size = push_nearer_first(stack, size, tree, node, queries, block, active)
                continue
            while active:
                lane = count_trailing_zeros(active)
                active &= active - 1
                row = np.uintp(lane)
                reduced = compute_leaf_distances(norm, tree, leaf, queries, block, lane)
                if k == 1 and not exclude_self:  # Only the leaf's nearest point can matter.
                    bounds[row] = minimum(bounds[row], reduce_min(reduced) * BOUND_MARGIN)
                found = pack_mask(reduced <= bounds[row]) & tree.occupied[np.uintp(leaf)]
                found &= ~((exclude_self & (leaf == block)) << lane)
                if not found:
                    continue
                store_vector(leaf_distances, 0, reduced)
                count = counts[row]
                while found:
                    slot = np.uintp(count_trailing_zeros(found))
                    found &= found - 1
                    position = np.uintp(count)
                    candidates.distances[row, position] = norm.to_distance(leaf_distances[slot])
                    candidates.indices[row, position] = tree.point_indices[np.uintp(leaf), slot]
                    count += 1
                if count >= (k if counts[row] < k else max_count):
                    select_smallest(candidates, lane, count, k)
                    bounds[row] = norm.to_reduced(candidates.distances[row, k - 1]) * BOUND_MARGIN
                    count = k
                counts[row] = count
        for lane in range(count_set_bits(queries.occupied[block])):
            if counts[lane] > k:
                select_smallest(candidates, lane, counts[lane], k)
            row = np.uintp(output_rows[block - start, lane])
            for rank in range(k):
                out[0][row, rank] = candidates.distances[lane, rank]
                out[1][row, rank] = candidates.indices[lane, rank]


@compile_kernel
def find_nearest_below(
    norm: Norm,
    tree: KDTree,
    keys: FloatArray,
    node_min_keys: FloatArray,
    queries: KDTree,
    limits: FloatArray,
    out: tuple[FloatArray, IntArray],
    stack: IntArray,
    scratch: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write each query's nearest point whose key is under its limit; the lowest key on a tie.

    `keys` and `limits` have shape (leaves, 32), and `scratch` (5, 32). `out` has the distances
    and the indices, which are infinity and -1 where there is no such point.
    """
    bounds = scratch[0]
    best_distances = scratch[1]
    best_keys = scratch[2]
    best_indices = scratch[3]
    leaf_distances = scratch[4]
    for block in range(start, stop):
        for row in range(4):
            store_vector(scratch, row * VECTOR_WIDTH, broadcast_scalar(np.inf if row < 3 else -1.0))
        size = push_node(stack, 0, 0, queries.occupied[block])
        while size:
            size, node, active = pop_node(stack, size)
            min_distances = compute_distance_bounds(norm, tree, node, queries, block)[0]
            has_lower_key = load_vector(limits, block * VECTOR_WIDTH) > node_min_keys[node]
            active &= pack_mask((min_distances <= load_vector(bounds, 0)) & has_lower_key)
            leaf = ~tree.child[node]
            if active and leaf < 0:
                size = push_nearer_first(stack, size, tree, node, queries, block, active)
                continue
            while active:
                lane = np.uintp(count_trailing_zeros(active))
                active &= active - 1
                reduced = compute_leaf_distances(norm, tree, leaf, queries, block, lane)
                is_allowed = load_vector(keys, leaf * VECTOR_WIDTH) < limits[block, lane]
                nearest = reduce_min(select_lanes(is_allowed, reduced, np.inf))
                if nearest > bounds[lane]:
                    continue
                bounds[lane] = minimum(nearest * BOUND_MARGIN, bounds[lane])
                found = pack_mask(is_allowed & (reduced <= bounds[lane]))
                store_vector(leaf_distances, 0, reduced)
                while found:
                    slot = np.uintp(count_trailing_zeros(found))
                    found &= found - 1
                    distance = norm.to_distance(leaf_distances[slot])
                    key = keys[leaf, slot]
                    wins_tie = (distance == best_distances[lane]) & (key < best_keys[lane])
                    if (distance < best_distances[lane]) | wins_tie:
                        best_distances[lane] = distance
                        best_keys[lane] = key
                        best_indices[lane] = tree.point_indices[leaf, slot]
        scatter_results(queries, block, best_distances, out[0])
        scatter_results(queries, block, best_indices, out[1])


@compile_kernel
def compute_pair_distances(
    norm: Norm,
    points: FloatArray,
    first: IntArray,
    second: IntArray,
    all_pairs: bool,
    out: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the distance from each of `first` to its match in `second`, or to all of `second`.

    `out` has shape (len(first), 1 or len(second)). The rounding is that of the searches.
    """
    scale = 1 / norm.unit
    for row in range(start, stop):
        i = np.uintp(first[row])
        for column in range(out.shape[1]):
            j = np.uintp(second[column if all_pairs else row])
            reduced = 0.0
            for axis in range(points.shape[1]):
                difference = points[i, axis] * scale - points[j, axis] * scale
                difference = norm.wrap_difference(axis, difference, difference)
                reduced = norm.accumulate_axis(reduced, difference)
            out[np.uintp(row), column] = norm.to_distance(reduced)
