"""The steps from the basin graph to scored candidate partitions. Training runs the same steps."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.auto_peaks.candidates import Candidates, list_candidates
from crestline.methods.auto_peaks.embedding import add_whitened_edges, embed_points, whiten_points
from crestline.methods.auto_peaks.graph import BasinGraph
from crestline.methods.auto_peaks.graph_cuts import rank_cuts
from crestline.methods.auto_peaks.graph_tree import MergeTree, build_merge_tree
from crestline.methods.auto_peaks.merge_features import (
    compute_geometric_features,
    compute_graph_features,
    select_scored_merges,
)
from crestline.methods.auto_peaks.network import Features, Network
from crestline.neighbors.index import Index


class Analysis(NamedTuple):
    """All that is known of the basins before a network is applied."""

    graph: BasinGraph
    tree: MergeTree
    spaces: list[FloatArray]  # The peaks' coordinates: none, plain, or plain and whitened.
    merges: IntArray  # Those that the merge network scores.

    def compute_merge_features(self) -> Features:
        features = compute_graph_features(self.graph, self.tree, self.merges)
        features["has_coordinates"] = features["whitened_has_coordinates"] = False
        for prefix, points in zip(("", "whitened_"), self.spaces, strict=False):
            geometry = compute_geometric_features(self.graph, self.tree, self.merges, points)
            features |= {prefix + name: values for name, values in geometry.items()}
        return features

    def list_candidates(self, merge_network: Network) -> Candidates:
        logits = np.empty((0, 2))
        if len(self.merges):
            logits = merge_network.predict(self.compute_merge_features())
        cuts = rank_cuts(self.graph, self.tree, self.merges, logits)
        return list_candidates(self.graph, self.tree, cuts, self.spaces)


def analyze_basins(
    graph: BasinGraph, peaks: Index, k: int, degree: int, use_coordinates: bool = True
) -> Analysis:
    """Embed the peaks, add the whitened edges, and build the merge tree of two or more basins."""
    spaces = []
    if use_coordinates and (points := embed_points(peaks)) is not None:
        spaces.append(points)
        if (whitened := whiten_points(graph, points)) is not None:
            spaces.append(whitened)
            graph = add_whitened_edges(graph, whitened, k, degree)
    tree = build_merge_tree(graph, peaks)
    return Analysis(graph, tree, spaces, select_scored_merges(tree))
