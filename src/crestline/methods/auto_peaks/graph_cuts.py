"""Nested cuts of the merge tree, from the merge network's prediction for each merge."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.graph.tree_passes import add_positive_child_gains
from crestline.methods.auto_peaks.graph import BasinGraph
from crestline.methods.auto_peaks.graph_tree import MergeTree
from crestline.methods.auto_peaks.trees import (
    TreeLayout,
    accumulate_over_tree,
    merge_along_edges,
    sum_subtrees,
)

CERTAIN_THRESHOLD = 0.01  # In narrow data, every candidate splits the merges below it.
_MAX_RARE_WEIGHT, _MAX_RARE_THRESHOLD = 0.005, 0.06
_FRAGMENT_THRESHOLD = 2.0  # Above every fraction, so that a fragment is split off last.
_THRESHOLD_GRID = np.append(expit(np.linspace(-5, 5, 15)), 1.0)
_MAX_OPTIMAL_THRESHOLD = 0.6
_MAX_FRAGMENT_RATIO = 0.1  # Of the sibling's weight.
_MIN_CERTAIN_GAP = 20.0  # In typical edge lengths.
_MAX_POINT_SHARE = 0.1  # Of the weight of the other points.


class GraphCuts(NamedTuple):
    """A threshold `t` splits the merges whose `thresholds` are below `t`, at their contacts."""

    fractions: FloatArray  # For each merge, the predicted fraction of its pairs in one cluster.
    thresholds: FloatArray
    basin_weights: FloatArray  # See `cap_weights`.
    optimal_threshold: float  # That with the highest expected adjusted Rand index.
    same_pair_fraction: float  # The expected fraction of all pairs that share a cluster.
    layout: TreeLayout  # Of the tree that merges by descending threshold.
    is_fragment: BoolArray  # For each merge, whether its smaller child is no cluster.

    def count_clusters(self, threshold: float) -> int:
        return 1 + int(np.count_nonzero(self.thresholds < threshold))


def cap_weights(graph: BasinGraph) -> FloatArray:
    """Return the basins' relative weights, capped so that one repeated row cannot hide the rest."""
    counts = graph.totals.point_count
    weights = graph.totals.weight / graph.totals.weight.max()
    cap = np.median(weights / counts) * max(_MAX_POINT_SHARE * counts.sum(), 10)
    weights = np.minimum(weights, counts * cap)
    return np.maximum(weights / weights.sum(), 1e-100)


def compute_adjusted_rand_index(
    both: FloatArray | float, first: FloatArray | float, second: FloatArray | float
) -> FloatArray:
    """Return the index from the fractions of pairs joined by both partitions and by each."""
    chance = np.multiply(first, second)
    spread = np.add(first, second) / 2 - chance
    return np.where(spread > 1e-9, (both - chance) / np.maximum(spread, 1e-9), 1.0)


def rank_cuts(
    graph: BasinGraph, tree: MergeTree, merges: IntArray, logits: FloatArray
) -> GraphCuts:
    """Order the merges, given the network's two outputs for those that were scored."""
    weights = sum_subtrees(tree.children, cap_weights(graph))
    small, large = weights[tree.children].T
    fractions = np.ones(graph.size - 1)
    fractions[merges] = expit(logits[:, 0])
    # A small child whose cluster continues in its sibling belongs to the cluster that it touches.
    is_fragment = np.ones(graph.size - 1, bool)
    is_fragment[merges] = (logits[:, 1] > 0) & (small < _MAX_FRAGMENT_RATIO * large)[merges]
    certain = merges[_find_certain_splits(graph, tree)[merges]]
    fractions[certain] = 0
    is_fragment[certain] = False

    pairs = 2 * small * large
    pooled = _pool_fractions(tree, fractions, pairs * ~is_fragment)
    thresholds = np.where(is_fragment, _FRAGMENT_THRESHOLD, np.maximum(pooled, fractions))
    thresholds[certain] = 0
    # A rare group barely changes a candidate's score, so the merge network alone decides on it.
    is_rare = np.minimum(small, large) < _MAX_RARE_WEIGHT
    thresholds[is_rare & (thresholds < _MAX_RARE_THRESHOLD)] = 0
    order = np.argsort(-thresholds, kind="stable")
    layout = TreeLayout(merge_along_edges(tree.contacts[order], graph.size))

    same_pairs = 1 - float(pairs @ (1 - fractions))
    splits = order[::-1][: np.count_nonzero(thresholds < _MAX_OPTIMAL_THRESHOLD)]
    joined = 1 - np.cumsum(pairs[splits])
    both = same_pairs - np.cumsum(pairs[splits] * fractions[splits])
    scores = compute_adjusted_rand_index(both, joined, same_pairs)
    optimal = 0.0
    if len(splits):
        # At the optimum of a ratio, a split pays exactly when its fraction is below this value.
        optimal = min(scores.max() / 2 + (1 - scores.max()) * same_pairs, _MAX_OPTIMAL_THRESHOLD)
    return GraphCuts(
        fractions, thresholds, weights[: graph.size], optimal, same_pairs, layout, is_fragment
    )


def _find_certain_splits(graph: BasinGraph, tree: MergeTree) -> BoolArray:
    """Find the merges with an isolated repeated row, or with a gap that is vast for both sides."""
    has_repeat = np.pad(tree.isolated_repeats, (0, graph.size - 1))[tree.children].any(axis=1)
    padded = np.pad(graph.peak_densities, (0, graph.size - 1))
    peaks = accumulate_over_tree(tree.children, padded, upward=True, maximum=True)
    lower = np.minimum(peaks[tree.children[:, 0]], peaks[tree.children[:, 1]])
    typical = np.exp(tree.totals.log_density[-1] / tree.totals.point_count[-1])
    # Repeated rows, such as a remote town's few addresses, are dense whatever their spacing.
    is_repeated = (tree.row_counts >= 2 * tree.totals.point_count)[tree.children[:, 0]]
    local_gaps = tree.gaps * np.maximum(lower / typical, 0.1 * is_repeated)
    return has_repeat | (np.minimum(tree.gaps, local_gaps) > _MIN_CERTAIN_GAP)


def _pool_fractions(tree: MergeTree, fractions: FloatArray, pairs: FloatArray) -> FloatArray:
    """Return, for each merge, the lowest threshold at which the best cut of the tree splits it.

    Splitting a merge gains `pairs * (threshold - fraction)`, and allows splits below it.
    """
    grid = np.append(0.0, _THRESHOLD_GRID)
    gains = pairs[:, None] * (grid - fractions[:, None])
    add_positive_child_gains(tree.children, gains)
    upper = np.minimum(np.count_nonzero(gains <= 0, axis=1), len(grid) - 1)
    below, above = np.take_along_axis(gains, np.column_stack([upper - 1, upper]), axis=1).T
    step = np.divide(below, below - above, out=np.ones(len(below)), where=above > 0)
    roots = grid[upper - 1] + step * (grid[upper] - grid[upper - 1])
    roots = np.pad(roots, (tree.layout.leaf_count, 0))
    return accumulate_over_tree(tree.children, roots, upward=False, maximum=True)[
        tree.layout.leaf_count :
    ]
