"""Restricting a hierarchy to clusters of a minimum size."""

from collections.abc import Callable

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.methods.auto_peaks.hierarchy import Hierarchy
from crestline.methods.auto_peaks.trees import (
    TreeLayout,
    accumulate_over_tree,
    merge_along_edges,
    sum_subtrees,
)


def apply_min_cluster_size(
    hierarchy: Hierarchy,
    weights: FloatArray,
    min_size: float,
    find_nearest: Callable[[BoolArray], IntArray],
) -> Hierarchy:
    """Return a hierarchy whose last merges all join two clusters of at least `min_size`.

    A smaller branch joins the nearest cluster. `find_nearest(mask)` gives each basin outside
    `mask` the nearest one in it, or -1.
    """
    children = hierarchy.children
    count = len(weights)
    # A sum of fractional weights can round to slightly less than its true value.
    is_large = sum_subtrees(children, weights) * (1 + 1e-12) >= min_size
    is_split = is_large[children].all(axis=1)
    has_split = (
        accumulate_over_tree(children, np.pad(is_split, (count, 0)), upward=True, maximum=True) > 0
    )
    is_moved = np.zeros(len(is_large))
    is_moved[children] = has_split[count:, None] & ~is_large[children]
    is_kept = accumulate_over_tree(children, is_moved, upward=False, maximum=True)[:count] == 0

    # Each node is represented by a kept basin, and a moved branch by that of its parent.
    anchors = np.pad((np.arange(count) + 1) * is_kept, (0, count - 1))
    anchors = (
        accumulate_over_tree(children, anchors, upward=True, maximum=True).astype(np.int64) - 1
    )
    nodes = np.arange(len(anchors))
    ancestors = -accumulate_over_tree(
        children, np.where(anchors >= 0, -nodes, -np.inf), upward=False, maximum=True
    )
    fallbacks = anchors[ancestors[:count].astype(np.int64)]
    hosts = find_nearest(is_kept)
    clusters = TreeLayout(children).label_leaves(hierarchy.cluster_count)
    stays_in_cluster = (clusters[hosts] != clusters) & (clusters[fallbacks] == clusters)
    hosts = np.where((hosts < 0) | stays_in_cluster, fallbacks, hosts)
    moved = np.flatnonzero(~is_kept)
    edges = anchors[children]
    is_inner = (edges >= 0).all(axis=1) & ~is_split
    edges = np.vstack([np.column_stack([moved, hosts[moved]]), edges[is_inner], edges[is_split]])
    counts = 1 + np.append(0, np.cumsum(is_split[::-1]))  # What each count becomes.
    return hierarchy._replace(
        children=merge_along_edges(edges, count),
        cluster_count=int(counts[hierarchy.cluster_count - 1]),
        candidate_counts=np.unique(counts[hierarchy.candidate_counts - 1]),
        max_count=int(counts[-1]),
    )
