"""The kd-tree search for the connected components of overlapping balls.

The components are a union-find forest over the tree's slots, which all threads share. A root is
only ever attached to a lower root, atomically, so the result does not depend on thread timing.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.compiler import compile_inline, compile_kernel
from crestline.kernels.kd_tree.build import KDTree
from crestline.kernels.kd_tree.traversal import (
    compute_distance_bounds,
    compute_leaf_distances,
    pop_node,
    push_children,
    push_node,
)
from crestline.kernels.norms import Norm
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    count_trailing_zeros,
    intrinsic,
    load_vector,
    minimum,
    pack_mask,
)


class Balls(NamedTuple):
    radii: FloatArray  # (leaves, 32); -inf where there is no ball
    node_max_radii: FloatArray  # (nodes,)
    parents: IntArray  # (slots,): the union-find forest
    # (nodes,): a slot that all the node's balls are known to be connected to, or -1. A search
    # skips such a node once it is connected to it, which keeps very large balls cheap.
    node_components: IntArray
    is_claimed: BoolArray  # (slots,): whether a search has connected the slot to its own ball


@intrinsic
def _compare_and_swap(typing: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Atomically write `value` if `array[index]` equals `expected`; return whether it did."""

    def lower_swap(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        data = context.make_array(array)(context, builder, values[0]).data
        pairs = zip(values[2:], (expected, value), strict=True)
        old, new = (context.cast(builder, *pair, array.dtype) for pair in pairs)
        swap = builder.cmpxchg(builder.gep(data, [values[1]]), old, new, "seq_cst", "seq_cst")
        return builder.extract_value(swap, 1)

    return types.boolean(array, types.int64, expected, value), lower_swap


@compile_inline
def _find_root(parents: IntArray, slot: int) -> np.int64:
    current = np.uintp(slot)
    while True:
        parent = np.uintp(parents[current])
        grandparent = parents[parent]
        if np.uintp(grandparent) == parent:
            return np.int64(grandparent)
        parents[current] = grandparent
        current = parent


@compile_inline
def _union_slots(parents: IntArray, first: int, second: int) -> int:
    """Merge the components of two slots, and return the root."""
    while True:
        first_root = _find_root(parents, first)
        second_root = _find_root(parents, second)
        low = first_root if first_root < second_root else second_root
        high = second_root if first_root < second_root else first_root
        if low == high or _compare_and_swap(parents, high, high, low):
            return low


@compile_inline
def _find_node_component(balls: Balls, node: int, left: int) -> int:
    """Return `node_components[node]`, after setting it if the children are in one component."""
    component = balls.node_components[node]
    if component < 0 and left >= 0:
        # A child with no ball is represented by its sibling.
        first = balls.node_components[left + (balls.node_max_radii[left] < 0)]
        second = balls.node_components[left + (balls.node_max_radii[left + 1] >= 0)]
        parents = balls.parents
        if (first | second) >= 0 and _find_root(parents, first) == _find_root(parents, second):
            component = balls.node_components[node] = first
    return component


@compile_kernel
def union_overlapping_balls(
    norm: Norm,
    tree: KDTree,
    balls: Balls,
    greedy: bool,
    searches: IntArray,
    stack: IntArray,
    start: int,
    stop: int,
) -> None:
    """Connect balls that overlap. A row of `searches` is a leaf, its active lanes and a node.

    Normally a ball need only find those no larger than itself. With `greedy` a search has one
    lane, which finds them all, unless an earlier search has claimed it.
    """
    parents = balls.parents
    for search in range(start, stop):
        block = searches[search, 0]
        active = searches[search, 1]
        block_offset = block * VECTOR_WIDTH
        if greedy and balls.is_claimed[block_offset + count_trailing_zeros(active)]:
            continue
        radii = load_vector(balls.radii, block_offset)
        max_other_radii = radii + (balls.node_max_radii[0] if greedy else 0.0)
        size = push_node(stack, 0, searches[search, 2], active & pack_mask(radii > -1.0))
        while size:
            size, node, active = pop_node(stack, size)
            leaf = ~tree.child[node]
            component = _find_node_component(balls, node, ~leaf)
            if component >= 0:
                root = _find_root(parents, component)
                active &= pack_mask(load_vector(parents, block_offset) != root)
            if not active:
                continue
            distances = norm.to_distance(compute_distance_bounds(norm, tree, node, tree, block)[0])
            other_radii = minimum(max_other_radii, balls.node_max_radii[node])
            active &= pack_mask(distances <= radii + other_radii)
            if leaf < 0:
                size = push_children(stack, size, ~leaf, active)
                continue
            offset = leaf * VECTOR_WIDTH
            while active:
                lane = count_trailing_zeros(active)
                active &= active - 1
                root = _find_root(parents, block_offset + lane)
                other_radii = load_vector(balls.radii, offset)
                separate = pack_mask((other_radii > -1.0) & (load_vector(parents, offset) != root))
                separate &= tree.occupied[leaf]
                if separate:
                    reduced = compute_leaf_distances(norm, tree, leaf, tree, block, lane)
                    max_distances = other_radii + balls.radii[block, lane]
                    found = separate & pack_mask(norm.to_distance(reduced) <= max_distances)
                    separate ^= found
                    while found:
                        slot = offset + count_trailing_zeros(found)
                        found &= found - 1
                        root = _union_slots(parents, root, slot)
                        balls.is_claimed[slot] = True
                        if root != slot:
                            parents[slot] = root
                if not separate:
                    balls.node_components[node] = root
                    active &= pack_mask(load_vector(parents, block_offset) != root)


@compile_kernel
def label_components(
    parents: IntArray, slot_to_point: IntArray, out: IntArray, start: int, stop: int
) -> None:
    """Label each point with the point at its root. `slot_to_point` is -1 in padding."""
    for slot in range(start, stop):
        if slot_to_point[slot] >= 0:
            out[slot_to_point[slot]] = slot_to_point[_find_root(parents, slot)]
