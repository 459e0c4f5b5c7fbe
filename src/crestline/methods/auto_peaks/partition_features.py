"""The features by which the partition network compares the candidates.

To add a feature, add an entry to one of the dictionaries here and run `make train`.
"""

import numpy as np
from scipy.special import entr

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.partitions import count_joined_pairs, measure_triangles
from crestline.methods.auto_peaks.candidates import (
    SAMPLE_SIZE,
    Candidates,
    Family,
    sample_by_weight,
)
from crestline.methods.auto_peaks.compact import Centers, compute_centroids
from crestline.methods.auto_peaks.graph import BasinGraph
from crestline.methods.auto_peaks.graph_cuts import GraphCuts, compute_adjusted_rand_index
from crestline.methods.auto_peaks.graph_tree import MergeTree
from crestline.methods.auto_peaks.merge_features import compute_log, describe_data
from crestline.methods.auto_peaks.network import Features

_MAX_SILHOUETTE_CLUSTERS = 200


def compute_partition_features(
    graph: BasinGraph, tree: MergeTree, candidates: Candidates
) -> Features:
    """Return one value of each feature for each candidate."""
    partitions, cuts, _, _, spaces, sample = candidates
    edges = graph.edges.pairs[sample_by_weight(graph.edges.weights, SAMPLE_SIZE)]
    # In this order, consecutive members of a cluster are random pairs.
    sample = np.random.default_rng(0).permutation(sample)
    probe_labels = candidates.label_all(np.concatenate([sample, *edges.T]))
    labels, sources, targets = np.split(probe_labels, len(sample) + np.array([0, len(edges)]), 1)
    labels = _compress_labels(labels)
    orders = np.argsort(labels, axis=1, kind="stable")
    joined, agreements = _compare_partitions(labels, orders)
    sizes = [np.bincount(row) / len(sample) for row in labels]
    precision = _estimate_precision(tree, cuts, sample, labels, orders)
    expected = compute_adjusted_rand_index(precision * joined, joined, cuts.same_pair_fraction)
    is_single = joined > 1 - 1e-9
    outer_fraction = 2 * graph.edges.weights.sum() / graph.volumes[:, 0].sum()
    crossing = (sources != targets).mean(axis=1) * outer_fraction
    families, counts, levels = np.array([partition[:3] for partition in partitions]).T

    relative: Features = {
        "expected_index": np.where(is_single, 0, expected),
        "modularity": 1 - crossing - joined,
        "coarse_modularity": 0.2 * (1 - joined) - crossing,
        "separation": np.where(is_single, 0, -np.log((crossing + 1e-3) / (1.001 - joined))),
        "centrality": agreements.mean(axis=1),
    }
    for family in Family:
        others = (families == family) & ~is_single
        if others.any():
            rivals = (agreements * (1 - np.eye(len(joined))))[:, others]
            relative[f"agreement_{family.name.lower()}"] = rivals.max(axis=1)
    is_compact = families <= Family.SMOOTHED
    relative["agreement_across"] = (agreements * (is_compact != is_compact[:, None])).max(axis=1)
    for family, points in zip(Family, spaces, strict=False):
        measures = _measure_compactness(points[sample], labels, sizes)
        relative |= {f"{key}_{family.name.lower()}": values for key, values in measures.items()}
    features: Features = dict(describe_data(graph))
    for name, values in relative.items():
        best = np.fmax.reduce(values[~is_single], initial=-1.0)
        features |= {name: values, f"{name}_shortfall": values - best}
    features |= {f"is_{family.name.lower()}": families == family for family in Family}
    features |= {
        "space_count": len(spaces),
        "same_pair_fraction": cuts.same_pair_fraction,
        "lowest_threshold": cuts.thresholds.min(),
        "certain_count": np.log(counts.min()),
        "optimal_count": -np.log(joined[0]),
        "modular_count": -np.log(joined[relative["modularity"].argmax()]),
        "is_optimal": np.arange(len(partitions)) == 0,
        "is_coarsest": counts == counts.min(),
        "is_single": is_single,
        "threshold": np.where(families == Family.THRESHOLD, levels, np.nan),
        "resolution": np.where(families == Family.MODULARITY, compute_log(levels), np.nan),
        "cluster_count": np.log(np.minimum(counts, 300)),
        "effective_count": -np.log(joined),
        "count_ratio": np.log(joined[0] / joined),
        "modular_count_ratio": np.log(joined[relative["modularity"].argmax()] / joined),
        "largest_share": [size.max() for size in sizes],
        "smallest_share": [np.log(size.min() * len(size)) for size in sizes],
        "precision": precision,
        "recall": np.minimum(precision * joined / cuts.same_pair_fraction, 1),
        "agreement_with_optimal": agreements[0],
    }
    if is_compact.any():
        features |= _compare_with_compact(features, agreements, families, counts)
    return features


def _compress_labels(labels: IntArray) -> IntArray:
    """Renumber each row's labels from 0 with none unused, as a type that sorts by radix."""
    return np.array([(np.cumsum(np.bincount(row) > 0) - 1).take(row) for row in labels], np.uint16)


def _compare_partitions(labels: IntArray, orders: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the fraction of pairs that each row of `labels` joins, and each two rows' index."""
    both = np.zeros((len(labels), len(labels)))
    count_joined_pairs(labels, orders, np.zeros(int(labels.max()) + 1, np.int64), both)
    both = np.maximum(both, both.T) / labels.shape[1] ** 2
    joined = both.diagonal()
    return joined, compute_adjusted_rand_index(both, joined, joined[:, None])


def _estimate_precision(
    tree: MergeTree, cuts: GraphCuts, sample: IntArray, labels: IntArray, orders: IntArray
) -> FloatArray:
    """Return the expected fraction of each partition's joined pairs that belong together."""
    basins = sample[orders]
    labels = np.take_along_axis(labels, orders, axis=1)
    merges = tree.layout.find_common_merges(basins[:, :-1], basins[:, 1:])
    fractions = np.append(cuts.fractions, 1.0)[merges]
    sizes = np.array([np.bincount(row)[row[1:]] for row in labels])
    weights = sizes * (labels[:, 1:] == labels[:, :-1]) + 1e-9
    return (fractions * weights).sum(axis=1) / weights.sum(axis=1)


def _measure_compactness(points: FloatArray, labels: IntArray, sizes: list[FloatArray]) -> Features:
    """Return measures of how near the points lie to their own centroid, for each partition."""
    points = points - points.mean(axis=0)
    variances = np.maximum(np.linalg.eigvalsh(points.T @ points)[::-1] / len(points), 1e-30)
    squares = np.full((3, *labels.shape), np.nan)
    for index, size in enumerate(sizes):
        if 1 < len(size) <= _MAX_SILHOUETTE_CLUSTERS:
            row = labels[index].astype(np.int64)
            centers = Centers(compute_centroids(points, row), np.arange(len(size)))
            rivals = centers.find_nearest(points, row, is_own=False)
            measure_triangles(points, centers.positions, row, rivals, *squares[:, index])
    own, other, gaps = np.maximum(squares, 1e-30).astype(np.float32)
    # The fraction of the way to the nearest other centroid that is left before the border.
    margins = ((other - own) / gaps).clip(-2, 2)
    entropies = np.array([entr(size).sum() for size in sizes])
    distortions = own.mean(axis=1)
    return {
        "silhouette": ((np.sqrt(other) - np.sqrt(own)) / np.sqrt(np.maximum(own, other))).mean(1),
        "explained": 1 - distortions / variances.sum(),
        "over_gaussian": np.log(
            _compute_gaussian_distortions(variances, entropies) / distortions
        ).clip(-2, 3),
        "margin": -np.log(np.exp(-((margins / 0.3) ** 2)).mean(axis=1) + 0.01),
        "voronoi_fraction": (np.sign(margins).mean(axis=1) + 1) / 2,
    }


def _compute_gaussian_distortions(variances: FloatArray, entropies: FloatArray) -> FloatArray:
    """Return the least mean squared error with which a Gaussian can be coded at each entropy."""
    logs = np.log(variances)
    # Reverse water-filling: the leading directions are all reduced to one common variance.
    levels = (np.cumsum(logs) - 2 * entropies[:, None]) / np.arange(1, len(logs) + 1)
    return np.minimum(variances, np.exp(levels.max(axis=1, keepdims=True))).sum(axis=1)


def _compare_with_compact(
    features: Features, agreements: FloatArray, families: FloatArray, counts: FloatArray
) -> Features:
    """Return the features that relate a candidate to the k-means solutions."""
    elbows = np.full(len(families), np.nan)
    peaks = np.full(len(families), np.nan)
    result: Features = {"elbow": elbows, "margin_drop": peaks}
    for family in (Family.PLAIN, Family.SMOOTHED):
        members = np.flatnonzero(families == family)
        if not len(members):
            continue
        name = family.name.lower()
        sequence = np.append(counts.argmin(), members)
        gains = np.diff(np.nan_to_num(features[f"explained_{name}"][sequence]))
        gains = (gains / np.diff(counts[sequence])).clip(1e-4)
        elbows[members[:-1]] = compute_log(gains[:-1] / gains[1:])
        peaks[members[:-1]] = -np.diff(features[f"margin_{name}"][members])
        best = members[np.nan_to_num(features[f"silhouette_{name}"][members]).argmax()]
        result[f"agreement_with_best_{name}"] = agreements[best]
    return result
