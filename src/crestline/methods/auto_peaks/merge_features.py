"""Scale-free statistics of each merge, which the merge network takes as input.

To add a feature, add an entry to one of the dictionaries here and run `make train`.
"""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.graph.tree_passes import measure_projections
from crestline.methods.auto_peaks.graph import BasinGraph, estimate_dimension
from crestline.methods.auto_peaks.graph_tree import MIN_CLUSTER_ROWS, MergeTree
from crestline.methods.auto_peaks.network import Features
from crestline.methods.auto_peaks.trees import accumulate_over_tree, sum_subtrees

# The largest narrow and wide training sets. Larger counts are presented as these.
_MAX_POINT_COUNTS = 300_000, 20_000
_MIN_RESOLVED_VARIANCE = 1e-13  # Of a node's coordinates, whose diameter is about 1.


def select_scored_merges(tree: MergeTree) -> IntArray:
    """Return the merges whose children both have enough rows to be a cluster."""
    row_counts = tree.row_counts
    smaller = np.minimum(row_counts[tree.children[:, 0]], row_counts[tree.children[:, 1]])
    return np.flatnonzero(smaller >= MIN_CLUSTER_ROWS)


def compute_log(values: FloatArray) -> FloatArray:
    """Return the logarithm, with values kept from 1e-9 to 1e9."""
    return np.log(np.clip(values, 1e-9, 1e9))


def describe_data(graph: BasinGraph) -> dict[str, float]:
    """Return the features that are the same for every merge and every partition."""
    count, weight, _, _, inverse_dimension, irregularity = np.sum(graph.totals, axis=1)
    return {
        "point_count": np.log(min(count, _MAX_POINT_COUNTS[graph.is_wide])),
        "basin_size": np.log(min(count / graph.size, 64)),
        "repeats": np.log(
            weight / count / np.median(graph.totals.weight / graph.totals.point_count)
        ),
        "dimension": np.log(estimate_dimension(count, inverse_dimension)),
        "irregularity": irregularity / count,
        "is_wide": float(graph.is_wide),
    }


def compute_graph_features(graph: BasinGraph, tree: MergeTree, merges: IntArray) -> Features:
    """Return the features of `merges` that need no coordinates. NaN marks an undefined value."""
    totals = tree.totals
    small, large = tree.children[merges].T
    nodes = {"small": small, "large": large, "merged": graph.size + merges}
    counts = totals.point_count
    fractions = totals.weight / totals.weight[-1]
    log_densities = totals.log_density / counts
    deviations = np.sqrt(np.maximum(totals.squared_log_density / counts - log_densities**2, 0))
    dimensions = estimate_dimension(counts, totals.inverse_dimension)
    volumes = sum_subtrees(tree.children, graph.volumes)
    external = _compute_external_weights(graph, tree)
    features: Features = dict(describe_data(graph))
    features["remaining_merges"] = np.log(np.minimum(graph.size - 1 - merges, 500))
    features["balance"] = np.log(counts[small] / counts[large])
    for name, node in nodes.items():
        features[f"size_{name}"] = np.log(
            np.minimum(counts[node], _MAX_POINT_COUNTS[graph.is_wide])
        )
        features[f"fraction_{name}"] = np.sqrt(fractions[node])
        features[f"repeats_{name}"] = compute_log(fractions[node] * counts[-1] / counts[node])
        features[f"conductance_{name}"] = compute_log(external[node] / volumes[node, 0])
        features[f"dimension_{name}"] = np.log(dimensions[node])
        features[f"irregularity_{name}"] = totals.irregularity[node] / counts[node]
        features[f"density_{name}"] = log_densities[node] - log_densities[-1]
        features[f"density_deviation_{name}"] = deviations[node]

    weights, edge_counts, density_sums, saddles = tree.cuts[merges].T
    is_connected = edge_counts > 0
    log_saddles = np.log(np.where(is_connected, saddles, np.nan))
    log_borders = np.log(np.where(is_connected, density_sums, np.nan) / np.maximum(edge_counts, 1))
    padded = np.pad(np.log(graph.peak_densities), (0, graph.size - 1), constant_values=-np.inf)
    log_peaks = accumulate_over_tree(tree.children, padded, upward=True, maximum=True)
    # A density is one over a length, so this exponent converts it to points per volume.
    exponent = np.minimum(dimensions[nodes["merged"]], 3)
    log_gaps = np.log(np.maximum(tree.gaps[merges], 1e-3)) - log_densities[-1]
    features["is_connected"] = is_connected
    features["edge_count"] = np.log(edge_counts + 0.3)
    features["contrast"] = (log_densities[small] - log_densities[large]) * exponent
    features["depth"] = (np.minimum(log_peaks[small], log_peaks[large]) - log_saddles) * exponent
    for name in ("small", "large"):
        node = nodes[name]
        features[f"cut_fraction_{name}"] = weights / np.maximum(external[node], 1e-300)
        features[f"peak_over_saddle_{name}"] = (log_peaks[node] - log_saddles) * exponent
        features[f"mean_over_saddle_{name}"] = (log_densities[node] - log_saddles) * exponent
        features[f"mean_over_border_{name}"] = (log_densities[node] - log_borders) * exponent
        features[f"gap_{name}"] = np.minimum(log_gaps + log_densities[node], 5)

    # The offset stands for less than one edge, and so ranks components by their size.
    for column, (name, offset) in enumerate((("weight", 0.0), ("count", 0.3))):
        cuts = tree.cuts[merges, column] + offset
        sides = volumes[small, column], volumes[large, column]
        separations = np.minimum(-compute_log(cuts / sides[0] + cuts / sides[1]), 14)
        ratios = cuts / sides[0] * volumes[-1, column] / sides[1]
        features[f"modularity_{name}"] = np.maximum(compute_log(ratios), -10)
        comparisons = _compare_separations(tree, merges, separations)
        features |= {f"{key}_{name}": values for key, values in comparisons.items()}
    return features


def _compute_external_weights(graph: BasinGraph, tree: MergeTree) -> FloatArray:
    """Return the weight of the edges that leave each node."""
    leaving = np.bincount(graph.edges.pairs.ravel(), graph.edges.weights.repeat(2), graph.size)
    totals = accumulate_over_tree(
        tree.children, np.append(leaving, -2 * tree.cuts[:, 0]), upward=True
    )
    at_least = np.zeros(len(totals))
    at_least[tree.children] = tree.cuts[:, :1]
    return np.maximum(totals, at_least)


def _compare_separations(tree: MergeTree, merges: IntArray, separations: FloatArray) -> Features:
    """Compare each merge's separation with those below it, above it and of similar size."""
    counts = tree.totals.point_count
    small, large = tree.children[merges].T
    merged = tree.layout.leaf_count + merges
    values = np.zeros((len(counts), 3))
    values[merged, 0] = separations * (counts[small] >= 0.15 * counts[large])
    values[merged, 1] = separations * (counts[small] >= max(8, counts[-1] / 100))
    values[merged, 2] = separations
    below = accumulate_over_tree(tree.children, values[:, :2], upward=True, maximum=True)
    parents = np.zeros((len(counts), 2))
    parents[tree.children] = values[tree.layout.leaf_count :, None, 1:]
    above = accumulate_over_tree(tree.children, parents[:, 0], upward=False, maximum=True)
    # The separations of an even cloud grow about linearly with the logarithm of the size.
    sizes = np.log(counts[small] * counts[large] / counts[merged])
    bins = np.round(1.5 * (sizes - sizes.min())).astype(np.intp)
    window = np.array([0.3, 1, 0.3])
    sums, numbers = (np.convolve(np.bincount(bins, w), window)[1:] for w in (separations, None))
    features: Features = {
        "separation": separations,
        "over_parent": separations - parents[merged, 1],
        "over_ancestors": separations - above[merged],
        "over_all": separations - below[-1, 1],
        "over_same_size": separations - sums[bins] / numbers[bins],
    }
    for column, name in enumerate(("balanced", "major")):
        features[f"over_small_{name}"] = separations - below[small, column]
        features[f"over_large_{name}"] = separations - below[large, column]
    features["over_both"] = separations - np.maximum(below[small, 0], below[large, 0])
    return features


def compute_geometric_features(
    graph: BasinGraph, tree: MergeTree, merges: IntArray, points: FloatArray
) -> Features:
    """Return the features of `merges` from the peaks' coordinates; NaN where they cannot tell."""
    children = tree.children[merges]
    small, large = children.T
    weights = graph.totals.point_count
    moments = np.column_stack([points, np.einsum("ij,ij->i", points, points)]) * weights[:, None]
    means = sum_subtrees(tree.children, moments) / tree.totals.point_count[:, None]
    centroids = means[:, :-1]
    variances = means[:, -1] - np.einsum("ij,ij->i", centroids, centroids)
    resolved = variances[graph.size + merges] > _MIN_RESOLVED_VARIANCE
    # A basin is represented by its peak alone, so its own extent is estimated from its neighbors.
    first, second = points[tree.contacts[merges].T]
    contact_variances = np.einsum("ij,ij->i", first - second, first - second) / 8
    own_variance = np.median(contact_variances) * (weights.max() > 1)
    variances = np.maximum(variances, 0) + own_variance + 1e-3 * _MIN_RESOLVED_VARIANCE
    offsets = centroids[large] - centroids[small]
    distances = np.maximum(np.einsum("ij,ij->i", offsets, offsets), 1e-20)

    order = np.argsort(tree.layout.positions)
    starts = tree.layout.starts[children]
    ranges = np.stack([starts, starts + tree.layout.sizes[children]], axis=2).reshape(-1, 4)
    results = np.zeros((len(merges), 5))
    axes = offsets / distances[:, None]
    measure_projections(points[order], weights[order], ranges, centroids[small], axes, results)
    densities = np.log(results[:, 2:] + 1)
    centered = centroids[children] - centroids[-1]
    norms = np.maximum(np.linalg.norm(centered, axis=2).prod(axis=1), 1e-20)
    spectrum = np.average((points - centroids[-1]) ** 2, axis=0, weights=weights) + 1e-30
    features: Features = {
        "effective_rank": np.log(spectrum.sum() ** 2 / (spectrum @ spectrum)),
        "center_cosine": np.einsum("ij,ij->i", centered[:, 0], centered[:, 1]) / norms,
        "variance_ratio": compute_log(variances[small] / variances[large]),
        "center_distance": compute_log(distances / (variances[small] + variances[large])),
        "center_distance_overall": np.maximum(compute_log(distances / variances[-1]), -8),
        "projected_distance": -np.log(results[:, 0] + results[:, 1] + 0.03),
    }
    for side, (name, node) in enumerate((("small", small), ("large", large))):
        features[f"elongation_{name}"] = np.sqrt(
            np.minimum(results[:, side] ** 2 * distances / variances[node], 1)
        )
        features[f"valley_{name}"] = np.clip(densities[:, side] - densities[:, 2], -4, 4)
        features[f"extent_{name}"] = np.maximum(compute_log(variances[node] / variances[-1]), -10)
    features = {name: np.where(resolved, values, np.nan) for name, values in features.items()}
    return features | {"has_coordinates": resolved}
