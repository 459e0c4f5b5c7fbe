"""The candidate partitions: cuts of the merge tree, and k-means solutions."""

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.auto_peaks.compact import Centers, fit_centers
from crestline.methods.auto_peaks.graph import BasinGraph, build_transitions
from crestline.methods.auto_peaks.graph_cuts import CERTAIN_THRESHOLD, GraphCuts
from crestline.methods.auto_peaks.graph_tree import MergeTree
from crestline.methods.auto_peaks.trees import TreeLayout, merge_along_edges, sum_subtrees
from crestline.methods.whitening import normalize_rows

SAMPLE_SIZE = 1500
_WIDE_CERTAIN_THRESHOLD = 1e-4  # Real classes in many columns often consist of separate lumps.
_THRESHOLDS = 0.04, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9
_RESOLUTIONS = 0.002, 0.01, 0.025, 0.05, 0.1, 0.2, 0.35, 0.6, 1, 2, 4, 8
_EXTRA_CENTERS = 1, 2, 3, 4, 5, 6, 7, 9, 11, 14, 19, 27, 39, 59, 89, 129
_MAX_PLAIN_EXTRA = 11  # Narrow data also gets as many as its optimal cut has clusters.
_MAX_GROUPS = 100  # With more certain clusters, no compact partition is tried.
_MAX_PARTS = 300
_MIN_COMPACT_POINTS = 10  # For each cluster, on average.
_PLAIN_COLUMNS, _SMOOTHED_COLUMNS = 16, 32
_SMOOTHING_STEPS = 4


class Family(IntEnum):
    """How a partition is made. The first two are k-means solutions, and index the spaces."""

    PLAIN = 0
    SMOOTHED = 1
    THRESHOLD = 2  # A cut where the merge network predicts less than `level`.
    MODULARITY = 3  # A cut where the modularity ratio is less than `level`.


class Partition(NamedTuple):
    family: Family
    cluster_count: int
    level: float = np.nan
    centers: Centers | None = None


class Candidates(NamedTuple):
    partitions: list[Partition]
    cuts: GraphCuts
    layout: TreeLayout  # Of the merge tree, with certain splits last and fragments first.
    groups: IntArray  # Each basin's cluster after the certain splits, which every candidate has.
    spaces: list[FloatArray]  # The basins' coordinates: none, plain, or plain and smoothed.
    sample: IntArray  # Basins drawn in proportion to their weights.

    def label_basins(self, partition: Partition, basins: IntArray | slice) -> IntArray:
        if partition.centers is not None:
            points = self.spaces[partition.family][basins]
            return partition.centers.find_nearest(points, self.groups[basins])
        layout = self.cuts.layout if partition.family == Family.THRESHOLD else self.layout
        return layout.label_leaves(partition.cluster_count)[basins]

    def label_all(self, basins: IntArray) -> IntArray:
        """Return the labels of `basins` in each partition, of shape (n_partitions, n_basins)."""
        unique, inverse = np.unique(basins, return_inverse=True)
        labels = [self.label_basins(partition, unique) for partition in self.partitions]
        return np.array(labels, np.int32).take(inverse, axis=1)


def sample_by_weight(weights: FloatArray, size: int) -> IntArray:
    """Return a systematic sample of indices, with repetition, in proportion to `weights`."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(size) + 0.5) * (ends[-1] / size))


def list_candidates(
    graph: BasinGraph, tree: MergeTree, cuts: GraphCuts, spaces: list[FloatArray]
) -> Candidates:
    """Return the candidates, with the merge network's optimal cut first."""
    sample_size = min(int(graph.totals.point_count.sum()), SAMPLE_SIZE)
    sample = sample_by_weight(cuts.basin_weights, sample_size)
    certain_threshold = _WIDE_CERTAIN_THRESHOLD if graph.is_wide else CERTAIN_THRESHOLD
    order = np.argsort(2 * (cuts.thresholds < certain_threshold) - cuts.is_fragment, kind="stable")
    layout = TreeLayout(merge_along_edges(tree.contacts[order], graph.size))
    groups = layout.label_leaves(cuts.count_clusters(certain_threshold))
    prepared = [_prepare_space(points, sample, _PLAIN_COLUMNS) for points in spaces[:1]]
    if spaces and graph.is_wide:
        smoothed = _prepare_space(spaces[-1], sample, _SMOOTHED_COLUMNS)
        transitions = build_transitions(graph)
        for _ in range(_SMOOTHING_STEPS):
            smoothed = transitions @ smoothed
        prepared.append(normalize_rows(smoothed))
    partitions = _list_tree_cuts(graph, tree, cuts, certain_threshold)
    candidates = Candidates(partitions, cuts, layout, groups, prepared, sample)
    if groups.max() >= _MAX_GROUPS:
        return candidates
    return candidates._replace(partitions=[*partitions, *_iterate_kmeans(graph, candidates)])


def _list_tree_cuts(
    graph: BasinGraph, tree: MergeTree, cuts: GraphCuts, certain_threshold: float
) -> list[Partition]:
    """Return each family's distinct cuts of the merge tree, the optimal one first."""
    optimal_threshold = max(cuts.optimal_threshold, CERTAIN_THRESHOLD)
    thresholds = optimal_threshold, certain_threshold, CERTAIN_THRESHOLD, *_THRESHOLDS
    partitions = [Partition(Family.THRESHOLD, cuts.count_clusters(t), t) for t in thresholds]
    if graph.is_wide:
        volumes = sum_subtrees(tree.children, graph.volumes[:, 0])
        ratios = tree.cuts[:, 0] * volumes[-1] / volumes[tree.children].prod(axis=1)
        ratios = ratios[(cuts.thresholds >= certain_threshold) & ~cuts.is_fragment]
        group_count = cuts.count_clusters(certain_threshold)
        partitions += [
            Partition(Family.MODULARITY, group_count + split_count, level)
            for level in _RESOLUTIONS
            if (split_count := int((ratios < level).sum()))
        ]
    distinct: dict[tuple[Family, int], Partition] = {}
    for partition in partitions:
        distinct.setdefault((partition.family, partition.cluster_count), partition)
    return list(distinct.values())


def _iterate_kmeans(graph: BasinGraph, candidates: Candidates) -> Iterator[Partition]:
    """Yield k-means solutions in each space, with ever more centers than there are groups."""
    partitions, _, layout, groups, spaces, sample = candidates
    point_count = int(graph.totals.point_count.sum())
    group_count = int(groups.max()) + 1
    optimal_count = partitions[0].cluster_count
    # A group too light to be in the sample needs a center too.
    basins = np.append(sample, np.unique(groups, return_index=True)[1])
    parts = layout.label_leaves(min(_MAX_PARTS, graph.size, max(point_count // 3, group_count)))
    parts = np.unique(parts[basins], return_inverse=True)[1]
    max_count = min(point_count // _MIN_COMPACT_POINTS, int(parts.max()) + 1)
    max_plain_extra = max(_MAX_PLAIN_EXTRA, 0 if graph.is_wide else optimal_count)
    for family, points, max_extra in zip(Family, spaces, (max_plain_extra, np.inf), strict=False):
        counts = {optimal_count, *(group_count + n for n in _EXTRA_CENTERS if n <= max_extra)}
        usable = sorted(count for count in counts if group_count < count <= max_count)
        for centers in fit_centers(points[basins], parts, groups[basins], usable):
            yield Partition(family, len(centers.groups), centers=centers)


def _prepare_space(points: FloatArray, sample: IntArray, max_columns: int) -> FloatArray:
    """Keep the leading components, and pull in the far points that would get a center each."""
    points = points - np.median(points[sample], axis=0)
    norms = np.linalg.norm(points, axis=1, keepdims=True)
    limit = max(1.5 * np.quantile(norms[sample], 0.98), 1e-100)
    points /= np.maximum(norms, limit)
    points -= points[sample].mean(axis=0)
    if points.shape[1] <= max_columns:
        return np.ascontiguousarray(points)
    axes = np.linalg.eigh(np.cov(points[sample].T)).eigenvectors
    return points @ axes[:, : -max_columns - 1 : -1]
