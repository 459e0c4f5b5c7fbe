"""One order of merges that gives the chosen clusters, and good ones for every other count."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.auto_peaks.analysis import Analysis
from crestline.methods.auto_peaks.candidates import Candidates
from crestline.methods.auto_peaks.consensus import Consensus, build_consensus
from crestline.methods.auto_peaks.graph_cuts import CERTAIN_THRESHOLD
from crestline.methods.auto_peaks.network import Networks
from crestline.methods.auto_peaks.partition_features import compute_partition_features
from crestline.methods.auto_peaks.subdivision import order_basin_edges
from crestline.methods.auto_peaks.trees import label_components, merge_along_edges

_MIN_GAP_RATIO = 3.0
_MAX_CANDIDATE_COUNTS = 4
_MIN_COUNT_RATIO = 1.15  # Between two candidate counts.
_MIN_CANDIDATE_GAIN = 0.01  # In the expected adjusted Rand index of the best candidate count.


class Hierarchy(NamedTuple):
    """A tree over the basins. Undoing its last `c - 1` merges gives `c` clusters."""

    children: IntArray
    cluster_count: int  # Chosen by the data.
    candidate_counts: IntArray  # Ascending; `cluster_count` is one of them.
    max_count: int  # The most clusters that satisfy the minimum cluster size.
    border_densities: FloatArray  # Each basin's highest saddle to another of the chosen clusters.


def build_hierarchy(analysis: Analysis, networks: Networks) -> Hierarchy:
    """Choose the clusters, and order the merges within them and between them."""
    candidates = analysis.list_candidates(networks.merge)
    scores = np.zeros(1)
    if len(candidates.partitions) > 1:
        features = compute_partition_features(analysis.graph, analysis.tree, candidates)
        network = networks.wide_partition if analysis.graph.is_wide else networks.narrow_partition
        scores = network.predict(features)[:, 0]
    return assemble_hierarchy(analysis, candidates, scores)


def assemble_hierarchy(analysis: Analysis, candidates: Candidates, scores: FloatArray) -> Hierarchy:
    """Return the hierarchy, given the partition network's `scores` for the candidates."""
    graph = analysis.graph
    consensus = build_consensus(analysis.tree, candidates, scores)
    count = consensus.cluster_count
    edges = order_basin_edges(graph, consensus, count, analysis.tree.isolated_repeats)
    children = merge_along_edges(edges, graph.size)
    clusters = label_components(children[: graph.size - count], graph.size)
    counts = {count, *_count_separated_groups(analysis, candidates)}
    return Hierarchy(
        children,
        count,
        _add_candidate_counts(consensus, counts),
        graph.size,
        compute_border_densities(graph.edges.pairs, graph.edges.saddles, clusters),
    )


def compute_border_densities(pairs: IntArray, saddles: FloatArray, labels: IntArray) -> FloatArray:
    """Return each basin's highest saddle to a basin with another label, or 0."""
    is_crossing = labels[pairs[:, 0]] != labels[pairs[:, 1]]
    densities = np.zeros(len(labels))
    np.maximum.at(densities, pairs[is_crossing], saddles[is_crossing, None])
    return densities


def _count_separated_groups(analysis: Analysis, candidates: Candidates) -> list[int]:
    """Return the number of groups that much wider gaps part the certain clusters into, if any."""
    is_certain = candidates.cuts.thresholds < CERTAIN_THRESHOLD
    gaps = np.sort(np.maximum(analysis.tree.gaps[is_certain], 1))[::-1]
    ratios = gaps[:-1] / gaps[1:]
    return [int(ratios.argmax()) + 2] if ratios.max(initial=0) > _MIN_GAP_RATIO else []


def _add_candidate_counts(consensus: Consensus, counts: set[int]) -> IntArray:
    """Add, one by one, the counts that best cover the partitions which `counts` are unlike."""
    agreements = consensus.agreements
    chosen = sorted(count for count in counts if count <= agreements.shape[1])
    while len(chosen) < _MAX_CANDIDATE_COUNTS:
        covered = agreements[:, np.array(chosen) - 1].max(axis=1, keepdims=True)
        gains = consensus.broad_probabilities @ np.maximum(agreements - covered, 0)
        ratios = np.arange(1, len(gains) + 1) / np.array(chosen)[:, None]
        gains *= np.maximum(ratios, 1 / ratios).min(axis=0) >= _MIN_COUNT_RATIO
        gains[0] = 0  # One cluster is no alternative to look at.
        if gains.max() < _MIN_CANDIDATE_GAIN:
            break
        chosen.append(int(gains.argmax()) + 1)
    return np.sort(chosen)
