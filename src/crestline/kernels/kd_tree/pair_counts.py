"""Counting each point's neighbors within a radius, with each pair of leaves visited once.

The queries of a leaf search only the leaves after it, and credit every pair to both of its points.
Counts are integers, so the result does not depend on which thread finds a pair.
"""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_inline, compile_kernel
from crestline.kernels.counters import flush_counters, increment_counters
from crestline.kernels.kd_tree.build import KDTree
from crestline.kernels.kd_tree.traversal import (
    classify_node,
    compute_leaf_distances,
    pop_node,
    push_children,
    push_node,
)
from crestline.kernels.norms import Norm
from crestline.kernels.simd import count_set_bits, count_trailing_zeros, pack_mask


class PairCounts(NamedTuple):
    """One thread's counts. A point's total is that of its slot and of every node above it."""

    slots: IntArray  # (leaves, 32), int32
    nodes: IntArray  # (nodes,), int32


@compile_inline
def _push_later_subtrees(stack: IntArray, parents: IntArray, node: int, active: int) -> int:
    """Start a stack with the right siblings of `node` and of its ancestors. Return its size."""
    size = 0
    while node:
        size = push_node(stack, size, node + 1, active * (node & 1))  # Left children are odd.
        node = parents[node]
    return size


@compile_kernel
def count_pairs_within(
    norm: Norm,
    tree: KDTree,
    parents: IntArray,
    leaf_nodes: IntArray,
    node_sizes: IntArray,
    limit: float,
    counts: PairCounts,
    stack: IntArray,
    column_counts: IntArray,
    start: int,
    stop: int,
) -> None:
    """Add to `counts` the pairs under `limit` whose earlier leaf is from `start` to `stop`.

    `column_counts` is scratch: 32 zeros of type int8, before and after.
    """
    for block in range(start, stop):
        row_counts = counts.slots[block]
        home = leaf_nodes[block]
        size = _push_later_subtrees(stack, parents, home, tree.occupied[block])
        size = push_node(stack, size, home, tree.occupied[block])
        while size:
            size, node, active = pop_node(stack, size)
            covered, active = classify_node(norm, tree, node, tree, block, active, limit)
            if covered:
                increment_counters(row_counts, covered, node_sizes[np.uintp(node)])
                counts.nodes[np.uintp(node)] += count_set_bits(covered) * (node != home)
            leaf = ~tree.child[np.uintp(node)]
            if leaf < 0 or not active:
                size = push_children(stack, size, ~leaf, active)
                continue
            occupied = tree.occupied[np.uintp(leaf)]
            other_slots = occupied * (node != home)  # The home leaf's rows count both ends.
            while active:
                lane = np.uintp(count_trailing_zeros(active))
                active &= active - 1
                reduced = compute_leaf_distances(norm, tree, leaf, tree, block, lane)
                found = pack_mask(reduced < limit) & occupied
                row_counts[lane] += count_set_bits(found)
                increment_counters(column_counts, found & other_slots, 1)
            flush_counters(column_counts, counts.slots[np.uintp(leaf)])


@compile_kernel
def scatter_pair_counts(
    tree: KDTree,
    parents: IntArray,
    leaf_nodes: IntArray,
    counts: PairCounts,
    out: FloatArray,
    start: int,
    stop: int,
) -> None:
    """Write the total count of each point of the leaves from `start` to `stop` to `out`."""
    for leaf in range(start, stop):
        inherited = 0
        node = leaf_nodes[leaf]
        while node:
            inherited += counts.nodes[node]
            node = parents[node]
        for lane in range(count_set_bits(tree.occupied[leaf])):
            out[np.uintp(tree.point_indices[leaf, lane])] = counts.slots[leaf, lane] + inherited
