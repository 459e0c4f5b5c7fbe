"""The number of points within a radius of each point, from one visit to each pair of leaves."""

import threading
from functools import partial

import numpy as np

from crestline.arrays import FloatArray
from crestline.kernels.kd_tree.build import KDTree, find_leaf_nodes, reduce_leaf_values
from crestline.kernels.kd_tree.pair_counts import (
    PairCounts,
    count_pairs_within,
    scatter_pair_counts,
)
from crestline.kernels.kd_tree.traversal import allocate_stack
from crestline.kernels.norms import Norm
from crestline.kernels.parallel import parallel_for
from crestline.kernels.simd import VECTOR_WIDTH, allocate_aligned


def count_points_within(norm: Norm, tree: KDTree, limit: float) -> FloatArray:
    """Count for each point the points, itself included, at a reduced distance under `limit`."""
    parents = np.append(-1, np.flatnonzero(tree.child >= 0).repeat(2))
    topology = tree, parents, find_leaf_nodes(tree)
    sizes = reduce_leaf_values(tree, np.bitwise_count(tree.occupied), np.add).astype(np.int32)
    thread_counts: dict[int, PairCounts] = {}

    def count_chunk(start: int, stop: int) -> None:
        thread = threading.get_ident()
        if thread not in thread_counts:
            slots = allocate_aligned(tree.point_indices.shape, np.int32)
            thread_counts[thread] = PairCounts(slots, np.zeros_like(sizes))
        scratch = allocate_stack(tree), allocate_aligned((VECTOR_WIDTH,), np.int8)
        count_pairs_within(
            norm, *topology, sizes, limit, thread_counts[thread], *scratch, start, stop
        )

    parallel_for(count_chunk, len(tree.occupied), min_chunk=8, title="Counting neighbours")
    totals = thread_counts.popitem()[1]
    for counts in thread_counts.values():
        totals.slots[:] += counts.slots
        totals.nodes[:] += counts.nodes
    out = np.empty(sizes[0])
    parallel_for(partial(scatter_pair_counts, *topology, totals, out), len(tree.occupied))
    return out
