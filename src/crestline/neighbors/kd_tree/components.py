"""Connected components of overlapping balls: from a kd-tree, or from blocks of distances."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.kd_tree.build import (
    KDTree,
    find_leaf_nodes,
    gather_to_slots,
    reduce_over_nodes,
    unpack_occupied,
)
from crestline.kernels.kd_tree.components import Balls, label_components, union_overlapping_balls
from crestline.kernels.kd_tree.traversal import allocate_stack
from crestline.kernels.norms import Norm
from crestline.kernels.parallel import parallel_for
from crestline.kernels.simd import VECTOR_WIDTH
from crestline.kernels.sorting import argsort_stable, gather_rows

type DistanceFunction = Callable[[IntArray, IntArray], FloatArray]

_PAIRS_PER_BLOCK = 1 << 20
_GREEDY_SEARCHES_PER_CALL = 1 << 14  # Ctrl-C takes effect between calls.


def _sort_by_descending_radius(radii: FloatArray) -> IntArray:
    """Return the indices of the points that have a ball, largest ball first."""
    indices = np.flatnonzero(radii >= 0)
    return indices[argsort_stable(-radii[indices])]


class BallConnector:
    """`Index.connect_overlapping_balls` on a kd-tree. It keeps what all calls have in common."""

    def __init__(self, norm: Norm, tree: KDTree) -> None:
        self.norm = norm
        self.tree = tree
        is_occupied = unpack_occupied(tree.occupied)
        self.slot_to_point = np.where(is_occupied, tree.point_indices, -1).ravel()
        self.point_to_slot = np.empty(np.count_nonzero(is_occupied), np.int32)
        self.point_to_slot[tree.point_indices[is_occupied]] = np.flatnonzero(is_occupied)
        leaves = np.arange(len(tree.occupied))
        self.leaf_searches = np.column_stack([leaves, tree.occupied, find_leaf_nodes(tree)])
        self.root_searches = self.leaf_searches * [1, 1, 0]

    def find_components(self, radii: FloatArray, known: IntArray | None, greedy: bool) -> IntArray:
        tree = self.tree
        slot_count = len(self.slot_to_point)
        slot_radii = gather_to_slots(tree, radii)
        if known is None:
            parents = np.arange(slot_count, dtype=np.int32)
        else:
            parents = gather_rows(self.point_to_slot, gather_rows(known, self.slot_to_point))
        balls = Balls(
            radii=slot_radii,
            node_max_radii=reduce_over_nodes(tree, slot_radii, np.maximum),
            parents=parents,
            node_components=np.full(len(tree.child), -1, np.int32),
            is_claimed=np.zeros(slot_count, bool),
        )

        def run_searches(searches: IntArray, start: int, stop: int) -> None:
            stack = allocate_stack(tree)
            union_overlapping_balls(self.norm, tree, balls, greedy, searches, stack, start, stop)

        if greedy:
            slots = self.point_to_slot[_sort_by_descending_radius(radii)].astype(np.int64)
            leaves, lanes = np.divmod(slots, VECTOR_WIDTH)
            searches = np.column_stack([leaves, 1 << lanes, np.zeros_like(leaves)])
            for start in range(0, len(searches), _GREEDY_SEARCHES_PER_CALL):
                run_searches(searches, start, min(start + _GREEDY_SEARCHES_PER_CALL, len(searches)))
        else:
            # Most leaves are one component, and finding that first prunes most of the search.
            leaf_count = len(tree.occupied)
            parallel_for(partial(run_searches, self.leaf_searches), leaf_count, min_chunk=512)
            parallel_for(partial(run_searches, self.root_searches), leaf_count, min_chunk=128)
        components = np.empty(len(radii), np.int32)
        kernel = partial(label_components, parents, self.slot_to_point, components)
        parallel_for(kernel, slot_count, min_chunk=65_536)
        return components


def connect_balls_blockwise(
    compute_distances: DistanceFunction, radii: FloatArray, known: IntArray | None
) -> IntArray:
    """Connect overlapping balls in linear memory, skipping pairs within the largest component."""
    components = np.arange(len(radii)) if known is None else known
    pending = _sort_by_descending_radius(radii)
    block_size = 1  # Blocks start small, since the largest balls often connect nearly all the rest.
    while len(pending):
        largest_component = np.bincount(components[pending]).argmax()
        positions = np.flatnonzero(components[pending] != largest_component)[:block_size]
        if not len(positions):
            break
        block_size = min(4 * block_size, _PAIRS_PER_BLOCK // len(pending) + 1)
        block = pending[positions]
        overlaps = compute_distances(block, pending) <= radii[block, None] + radii[pending]
        rows, columns = np.nonzero(overlaps & (components[block, None] != components[pending]))
        components = merge_components(components, block[rows], pending[columns])
        pending = np.delete(pending, positions)
    return components


def connect_balls_greedily(compute_distances: DistanceFunction, radii: FloatArray) -> IntArray:
    """Compute `Index.connect_overlapping_balls` with `greedy=True`, in linear memory."""
    components = np.arange(len(radii))
    is_claimed = np.zeros(len(radii), bool)
    balls = pending = _sort_by_descending_radius(radii)
    block_size = 1
    while len(pending):
        block = pending[:block_size]
        block_size = min(4 * block_size, _PAIRS_PER_BLOCK // len(balls) + 1)
        overlaps = compute_distances(block, balls) <= radii[block, None] + radii[balls]
        for point, row in zip(block, overlaps, strict=True):  # Each depends on the earlier ones.
            row &= ~is_claimed[point]
            is_claimed[balls[row]] = is_claimed[point] = True
        rows, columns = np.nonzero(overlaps)
        components = merge_components(components, block[rows], balls[columns])
        pending = pending[~is_claimed[pending]]
    return components


def merge_components(components: IntArray, first: IntArray, second: IntArray) -> IntArray:
    """Merge the components of each pair of points. A component's label is one of its points."""
    if not len(first):
        return components
    edges = components[first], components[second]
    graph = coo_array((np.ones(len(first), bool), edges), (len(components),) * 2)
    labels = connected_components(graph, directed=False)[1]
    return np.unique(labels, return_index=True)[1][labels[components]]
