"""The steps that every kd-tree search is made of.

The 32 queries of one leaf traverse the tree together, one to a lane. A stack entry holds a node
and a bit for each query that still needs it, so each query is pruned as if it were alone.
"""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_inline
from crestline.kernels.kd_tree.build import KDTree
from crestline.kernels.norms import Norm
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    Vector,
    broadcast_scalar,
    increment_without_unrolling,
    load_vector,
    maximum,
    minimum,
    pack_mask,
)

# Reduced distances that round to one distance tie, so a bound must admit all of them.
BOUND_MARGIN = 1 + 1e-12


def allocate_stack(tree: KDTree) -> IntArray:
    return np.empty(2 * tree.depth + 2, np.int64)


@compile_inline
def push_node(stack: IntArray, size: int, node: int, active: int) -> int:
    """Push a node and its `active` lanes, unless there are none. Return the new stack size."""
    stack[np.uintp(size)] = node << VECTOR_WIDTH | active
    return size + (active != 0)


@compile_inline
def pop_node(stack: IntArray, size: int) -> tuple[int, int, int]:
    """Return the new stack size, and the node and active lanes of the top entry."""
    entry = stack[np.uintp(size - 1)]
    return size - 1, entry >> VECTOR_WIDTH, entry & ((1 << VECTOR_WIDTH) - 1)


@compile_inline
def push_children(stack: IntArray, size: int, left: int, active: int) -> int:
    """Push a node's children, so that all queries visit the `left` one first."""
    return push_node(stack, push_node(stack, size, left + 1, active), left, active)


@compile_inline
def push_nearer_first(
    stack: IntArray, size: int, tree: KDTree, node: int, queries: KDTree, block: int, active: int
) -> int:
    """Push a node's children, so that each query of leaf `block` visits its own side first."""
    left = tree.child[node]
    values = load_axis(queries, block, tree.split_axis[node])
    on_left = active & pack_mask(values < tree.split_value[node])
    size = push_node(stack, size, left, active ^ on_left)
    size = push_node(stack, size, left + 1, active)
    return push_node(stack, size, left, on_left)


@compile_inline
def load_axis(tree: KDTree, leaf: int, axis: int) -> Vector:
    """Load one coordinate of the points of a leaf."""
    return load_vector(tree.coordinates, (leaf * tree.low.shape[1] + axis) * VECTOR_WIDTH)


@compile_inline
def compute_interval_differences(values: Vector, low: float, high: float) -> tuple[Vector, Vector]:
    """Return the differences, of either sign, to the nearest and farthest points of an interval."""
    return minimum(maximum(low, values), high) - values, maximum(high - values, values - low)


@compile_inline
def compute_distance_bounds(
    norm: Norm, tree: KDTree, node: int, queries: KDTree, block: int
) -> tuple[Vector, Vector]:
    """Return the least and greatest reduced distances from the queries of `block` to a node's box.

    LLVM omits the bound that a caller does not use. Both at once would not fit in AVX2's registers.
    """
    lower = upper = broadcast_scalar(0.0)
    axis = 0
    while axis < tree.low.shape[1]:
        low = tree.low[np.uintp(node), np.uintp(axis)]
        high = tree.high[np.uintp(node), np.uintp(axis)]
        nearest, farthest = compute_interval_differences(load_axis(queries, block, axis), low, high)
        lower = norm.accumulate_axis(lower, norm.wrap_difference(axis, nearest, farthest))
        upper = norm.accumulate_axis(upper, norm.wrap_difference(axis, farthest, nearest))
        axis = increment_without_unrolling(axis)
    return lower, upper


@compile_inline
def _may_fit_in_ball(norm: Norm, tree: KDTree, node: int, limit: float) -> bool:
    """Return False if no query can have the node's whole box within `limit`."""
    reduced = 0.0
    for axis in range(tree.low.shape[1]):
        extent = tree.high[np.uintp(node), axis] - tree.low[np.uintp(node), axis]
        half = 0.499 * extent  # Under one half, by more than any rounding error.
        reduced = norm.accumulate_axis(reduced, half)
    return reduced < limit


@compile_inline
def classify_node(
    norm: Norm, tree: KDTree, node: int, queries: KDTree, block: int, active: int, limit: float
) -> tuple[int, int]:
    """Return the `active` lanes that have all of a node's box under `limit`, and a part of it."""
    active &= pack_mask(compute_distance_bounds(norm, tree, node, queries, block)[0] < limit)
    covered = 0
    if active and _may_fit_in_ball(norm, tree, node, limit):
        max_distances = compute_distance_bounds(norm, tree, node, queries, block)[1]
        covered = active & pack_mask(max_distances < limit)
    return covered, active ^ covered


@compile_inline
def compute_leaf_distances(
    norm: Norm, tree: KDTree, leaf: int, queries: KDTree, block: int, lane: int
) -> Vector:
    """Return the reduced distance from one query of leaf `block` to each point of `leaf`."""
    # With the leaf as the second operand, x86 subtracts it from memory and needs no register.
    # The first axis is outside the loop and starts from -0.0, an addition that LLVM can omit.
    difference = queries.coordinates[np.uintp(block), 0, np.uintp(lane)] - load_axis(tree, leaf, 0)
    reduced = norm.accumulate_axis(-0.0, norm.wrap_difference(0, difference, difference))
    axis = 1
    while axis < tree.low.shape[1]:
        value = queries.coordinates[np.uintp(block), np.uintp(axis), np.uintp(lane)]
        difference = value - load_axis(tree, leaf, axis)
        reduced = norm.accumulate_axis(reduced, norm.wrap_difference(axis, difference, difference))
        axis = increment_without_unrolling(axis)
    return reduced


@compile_inline
def scatter_results(queries: KDTree, block: int, results: FloatArray, out: FloatArray) -> None:
    """Write the result in each lane of leaf `block` to its query's row of `out`."""
    for lane in range(VECTOR_WIDTH - 1, -1, -1):  # Lane 0 is last, and overwrites its padding.
        out[queries.point_indices[block, lane]] = results[lane]
