"""Binary trees in which merge `t` joins the nodes `children[t]` into node `n_leaves + t`."""

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.graph.agglomeration import convert_edges_to_merges, merge_nodes
from crestline.kernels.graph.tree_passes import accumulate_values
from crestline.kernels.kmeans import merge_centroids


def agglomerate_graph(
    pairs: IntArray, weights: FloatArray, volumes: FloatArray, is_modularity: bool = False
) -> IntArray:
    """Return the merges of `merge_nodes`. There is one tree for each connected component."""
    leaf_count = len(volumes)
    children = np.empty((leaf_count, 2), np.int32)
    merge_count = merge_nodes(
        pairs.astype(np.int32).ravel(),
        weights.astype(np.float64),
        np.append(volumes, np.zeros(leaf_count)),
        is_modularity,
        np.full((4, 2 * leaf_count), -1, np.int32),
        np.empty(pairs.size, np.int32),
        np.full(leaf_count, np.inf),
        np.arange(leaf_count, dtype=np.int32),
        children,
    )
    return children[:merge_count]


def merge_along_edges(edges: IntArray, leaf_count: int) -> IntArray:
    """Return the merges that joining the leaves of each edge in turn gives."""
    children = np.array(edges, np.int32, order="C")
    parents = np.arange(2 * leaf_count - 1, dtype=np.int32)
    return children[: convert_edges_to_merges(children, parents)]


def accumulate_over_tree(
    children: IntArray, node_values: ArrayLike, *, upward: bool, maximum: bool = False
) -> FloatArray:
    """Return the sum or maximum over each node and its descendants (`upward`) or ancestors."""
    values = np.array(node_values, np.float64, order="C")
    merges = np.require(children, np.int32, ["C", "W"])
    accumulate_values(merges, values.reshape(len(values), -1), upward, maximum)
    return values


def sum_subtrees(children: IntArray, leaf_values: FloatArray) -> FloatArray:
    """Return the sum of `leaf_values` under each node."""
    padding = np.zeros((len(children), *leaf_values.shape[1:]))
    return accumulate_over_tree(children, np.concatenate([leaf_values, padding]), upward=True)


def find_last_leaves(children: IntArray, leaf_count: int) -> IntArray:
    """Return the highest-numbered leaf under each node."""
    values = np.append(np.arange(leaf_count), np.zeros(len(children)))
    return accumulate_over_tree(children, values, upward=True, maximum=True).astype(np.int64)


def label_components(children: IntArray, leaf_count: int) -> IntArray:
    """Number the components that these merges leave, from 0, and return each leaf's number."""
    nodes = np.arange(leaf_count + len(children))
    roots = accumulate_over_tree(children, nodes, upward=False, maximum=True)[:leaf_count].astype(
        np.int64
    )
    return np.cumsum(np.bincount(roots) > 0)[roots] - 1


class TreeLayout:
    """A depth-first order of a tree's leaves, in which each node is a contiguous range."""

    def __init__(self, children: IntArray) -> None:
        self.leaf_count = len(children) + 1
        self.sizes = sum_subtrees(children, np.ones(self.leaf_count)).astype(np.int64)
        offsets = np.zeros(len(self.sizes))
        offsets[children[:, 1]] = self.sizes[children[:, 0]]
        self.starts = accumulate_over_tree(children, offsets, upward=False).astype(np.int64)
        self.positions = self.starts[: self.leaf_count]
        # The merge that joins each position to the previous one; -1 for the first.
        self.separators = np.full(self.leaf_count, -1, np.int32)
        self.separators[self.starts[children[:, 1]]] = np.arange(len(children))

    def label_leaves(self, cluster_count: int) -> IntArray:
        """Return each leaf's cluster after the last `cluster_count - 1` merges are undone."""
        return np.cumsum(self.separators >= self.leaf_count - cluster_count)[self.positions]

    def find_common_merges(self, first: IntArray, second: IntArray) -> IntArray:
        """Return the merge that joins each pair of leaves, or -1 for a leaf and itself."""
        low = np.minimum(self.positions[first], self.positions[second])
        high = np.maximum(self.positions[first], self.positions[second])
        levels = np.frexp(np.maximum(high - low, 1))[1] - 1
        table = self._range_maxima
        merges = np.maximum(table[levels, high], table[levels, np.minimum(low + 2**levels, high)])
        return np.where(high > low, merges, -1)

    @cached_property
    def _range_maxima(self) -> IntArray:
        """Row `r` holds the maximum of the `2**r` separators that end at each position."""
        table = np.tile(self.separators, (self.leaf_count.bit_length(), 1))
        for level in range(1, len(table)):
            half = 2 ** (level - 1)
            previous = table[level - 1]
            np.maximum(previous[half:], previous[:-half], out=table[level, half:])
        return table


def merge_by_ward(centroids: FloatArray, weights: FloatArray, groups: IntArray) -> IntArray:
    """Return the merges of Ward's method on a few weighted points, those within groups first."""
    count = len(weights)
    edges = np.empty((count - 1, 2), np.int32)
    scaled = centroids / max(np.linalg.norm(centroids, axis=1).max(), 1e-300)
    merge_centroids(
        np.ascontiguousarray(scaled), weights / weights.sum(), groups, np.zeros(count), edges
    )
    return merge_along_edges(edges, count)
