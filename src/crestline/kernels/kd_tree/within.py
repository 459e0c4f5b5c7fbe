"""kd-tree searches over all the points within a radius.

Each kernel handles the query leaves from `start` to `stop`. `limit` is a reduced distance,
`weights`, `labels` and `values` have shape (leaves, 32), and `results` is a scratch vector.
"""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel
from crestline.kernels.kd_tree.build import KDTree
from crestline.kernels.kd_tree.traversal import (
    classify_node,
    compute_distance_bounds,
    compute_leaf_distances,
    pop_node,
    push_children,
    push_nearer_first,
    push_node,
    scatter_results,
)
from crestline.kernels.norms import Norm
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    broadcast_scalar,
    count_set_bits,
    count_trailing_zeros,
    exp_nonpositive,
    load_vector,
    maximum,
    pack_mask,
    reduce_max,
    reduce_sum,
    select_lanes,
    store_vector,
    unpack_mask,
)


@compile_kernel
def sum_weights_within(
    norm: Norm,
    tree: KDTree,
    weights: FloatArray,
    node_weights: FloatArray,
    is_unweighted: bool,
    queries: KDTree,
    limit: float,
    out: FloatArray,
    stack: IntArray,
    results: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write each query's total weight of the points at a reduced distance under `limit`."""
    for block in range(start, stop):
        store_vector(results, 0, broadcast_scalar(0.0))
        covered_weights = broadcast_scalar(0.0)
        size = push_node(stack, 0, 0, queries.occupied[block])
        while size:
            size, node, active = pop_node(stack, size)
            covered, active = classify_node(norm, tree, node, queries, block, active, limit)
            if covered:
                node_weight = broadcast_scalar(node_weights[node])
                increment = select_lanes(unpack_mask(covered), node_weight, 0.0)
                covered_weights = covered_weights + increment
            leaf = ~tree.child[node]
            if leaf < 0:
                size = push_children(stack, size, ~leaf, active)
                continue
            occupied = tree.occupied[leaf]
            while active:
                lane = np.uintp(count_trailing_zeros(active))
                active &= active - 1
                reduced = compute_leaf_distances(norm, tree, leaf, queries, block, lane)
                if is_unweighted:
                    results[lane] += count_set_bits(pack_mask(reduced < limit) & occupied)
                else:
                    leaf_weights = load_vector(weights, leaf * VECTOR_WIDTH)
                    results[lane] += reduce_sum(select_lanes(reduced < limit, leaf_weights, 0.0))
        store_vector(results, 0, load_vector(results, 0) + covered_weights)
        scatter_results(queries, block, results, out)


@compile_kernel
def sum_gaussian_weights(
    norm: Norm,
    tree: KDTree,
    weights: FloatArray,
    queries: KDTree,
    blocks: IntArray,
    width: float,
    rate: float,
    limit: float,
    out: FloatArray,
    stack: IntArray,
    results: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the Gaussian sums of the query leaves `blocks`, skipping leaves beyond `limit`.

    A negative `rate` says that the exponent is `rate` times the reduced distance, which saves a
    square root. Otherwise the exponent is -(distance / `width`)².
    """
    inverse_width = 1 / width
    for position in range(start, stop):
        block = blocks[position]
        store_vector(results, 0, broadcast_scalar(0.0))
        size = push_node(stack, 0, 0, queries.occupied[block])
        while size:
            size, node, active = pop_node(stack, size)
            active &= pack_mask(
                compute_distance_bounds(norm, tree, node, queries, block)[0] <= limit
            )
            leaf = ~tree.child[node]
            if leaf < 0:
                size = push_children(stack, size, ~leaf, active)
                continue
            while active:
                lane = count_trailing_zeros(active)
                active &= active - 1
                reduced = compute_leaf_distances(norm, tree, leaf, queries, block, lane)
                if pack_mask(reduced <= limit):
                    if rate < 0:
                        exponent = reduced * rate
                    else:
                        ratio = norm.to_distance(reduced) * inverse_width
                        exponent = 0.0 - ratio * ratio
                    leaf_weights = load_vector(weights, leaf * VECTOR_WIDTH)
                    results[lane] += reduce_sum(exp_nonpositive(exponent) * leaf_weights)
        scatter_results(queries, block, results, out)


@compile_kernel
def find_max_across_labels(
    norm: Norm,
    tree: KDTree,
    labels: FloatArray,
    node_labels: FloatArray,
    values: FloatArray,
    node_maxima: FloatArray,
    limit: float,
    out: FloatArray,
    stack: IntArray,
    results: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write each point's largest value within `limit` that has another label, or -inf.

    `node_labels` has the label that all of a node's points share, and -inf where they differ.
    """
    for block in range(start, stop):
        store_vector(results, 0, broadcast_scalar(-np.inf))
        size = push_node(stack, 0, 0, tree.occupied[block])
        while size:
            size, node, active = pop_node(stack, size)
            active &= pack_mask(load_vector(labels, block * VECTOR_WIDTH) != node_labels[node])
            active &= pack_mask(load_vector(results, 0) < node_maxima[node])
            if active:
                active &= pack_mask(
                    compute_distance_bounds(norm, tree, node, tree, block)[0] < limit
                )
            leaf = ~tree.child[node]
            if active and leaf < 0:
                size = push_nearer_first(stack, size, tree, node, tree, block, active)
                continue
            while active:
                lane = count_trailing_zeros(active)
                active &= active - 1
                offset = leaf * VECTOR_WIDTH
                is_within = compute_leaf_distances(norm, tree, leaf, tree, block, lane) < limit
                is_candidate = is_within & (load_vector(labels, offset) != labels[block, lane])
                candidates = select_lanes(is_candidate, load_vector(values, offset), -np.inf)
                results[lane] = maximum(results[lane], reduce_max(candidates))
        scatter_results(tree, block, results, out)
