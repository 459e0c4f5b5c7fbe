"""Training examples: the features that AutoPeaks computes, with targets from the true labels."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.methods.auto_peaks.graph_cuts import compute_adjusted_rand_index
from crestline.methods.auto_peaks.network import Network, stack_features
from crestline.methods.auto_peaks.partition_features import compute_partition_features
from crestline.methods.auto_peaks.trees import sum_subtrees
from training.cases import Case

_MAX_MERGE_EXAMPLES = 60  # For each data set.


class Examples(NamedTuple):
    names: list[str]
    features: Float32Array
    targets: FloatArray
    weights: FloatArray


def score_labels(class_counts: list[coo_array], labels: IntArray) -> float:
    """Return the adjusted Rand index of the basins' `labels` against the nearest labelling."""
    scores = []
    for counts in class_counts:
        clusters = labels[counts.row].astype(np.int64)
        keys = clusters * counts.shape[1] + counts.col, clusters, counts.col
        groups = [np.bincount(key, counts.data) for key in keys]
        row_count = counts.data.sum()
        fractions = [sizes @ (sizes - 1) / (row_count * (row_count - 1)) for sizes in groups]
        scores.append(float(compute_adjusted_rand_index(*fractions)))
    return max(scores)


def make_merge_examples(case: Case) -> Examples:
    """Return a sample of the merges, weighted by how much a wrong prediction would cost.

    The targets are the fraction of pairs across the merge that share a class, and the extent to
    which the classes of its smaller child continue in the larger.
    """
    _, tree, _, merges = case.analysis
    rng = np.random.default_rng(len(merges))
    features = case.analysis.compute_merge_features()
    counts = case.class_counts[rng.integers(len(case.class_counts))].toarray()
    totals = sum_subtrees(tree.children, counts)
    small = totals[tree.children[merges, 0]]
    large = totals[tree.children[merges, 1]]
    small_sizes = np.maximum(small.sum(axis=1), 1e-9)
    pairs = small_sizes * np.maximum(large.sum(axis=1), 1e-9)
    targets = np.column_stack(
        [(small * large).sum(axis=1) / pairs, np.minimum(small, large).sum(axis=1) / small_sizes]
    )
    importance = np.minimum(2 * pairs / (totals[-1] @ totals[-1]), 1) ** 0.7
    # A well separated group changes the cluster count, however few pairs it has.
    importance = np.maximum(importance, 0.03 * (features["separation_count"] > 4.5))
    importance *= (small_sizes > 0.5) / max(importance.sum() / 10, 1) ** 0.75
    probabilities = np.minimum(importance * _MAX_MERGE_EXAMPLES / max(importance.sum(), 1e-9), 1)
    kept = rng.random(len(merges)) < probabilities
    matrix = stack_features(features, list(features))[kept]
    return Examples(list(features), matrix, targets[kept], importance[kept] / probabilities[kept])


def make_partition_examples(case: Case, merge_network: Network) -> Examples:
    """Return the candidates that follow from `merge_network`, with their true scores."""
    analysis = case.analysis
    candidates = analysis.list_candidates(merge_network)
    features = compute_partition_features(analysis.graph, analysis.tree, candidates)
    all_labels = candidates.label_all(np.arange(analysis.graph.size))
    scores = [score_labels(case.class_counts, labels) for labels in all_labels]
    matrix = stack_features(features, list(features))
    return Examples(list(features), matrix, np.array(scores), np.ones(len(scores)))


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    """Join examples, with NaN for the features that some of them lack."""
    names = list(dict.fromkeys(name for part in parts for name in part.names))
    columns = {name: column for column, name in enumerate(names)}
    blocks = []
    for part in parts:
        blocks.append(np.full((len(part.features), len(names)), np.nan, np.float32))
        blocks[-1][:, [columns[name] for name in part.names]] = part.features
    targets = np.concatenate([part.targets for part in parts])
    return Examples(names, np.vstack(blocks), targets, np.concatenate([p.weights for p in parts]))
