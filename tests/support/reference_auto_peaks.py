"""The graph and tree of AutoPeaks, written slowly and plainly from docs/auto-peaks.md."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import cdist


def compute_edge_weights(points, weights, k, degree):
    """Return a matrix of the weights of each point's outgoing edges, and its neighbors."""
    distances = cdist(points, points)
    neighborhoods = np.argsort(distances, axis=1, kind="stable")[:, : k + 1]  # Itself first.
    lengths = np.take_along_axis(distances, neighborhoods[:, 1:], axis=1)
    means = np.maximum(lengths, 0.01 / k * lengths[:, -1:]).mean(axis=1)
    typical_weights = np.exp(np.log(weights / weights.max())[neighborhoods].mean(axis=1))
    inverse = np.sqrt(typical_weights) / np.minimum(means, 100 * lengths[:, min(k, 4) - 1])
    matrix = np.zeros_like(distances)
    for i, neighborhood in enumerate(neighborhoods):
        for j in neighborhood[1 : degree + 1]:
            overlap = len(set(neighborhood) & set(neighborhoods[j])) / (k + 1)
            low, high = sorted(inverse[[i, j]])
            matrix[i, j] = overlap**2 * low**3 * low / high
    return matrix, neighborhoods[:, 1:]


def find_peaks(matrix, neighbors, densities):
    def ascend(i):
        higher = [
            j for j in neighbors[i, :4] if matrix[i, j] and (densities[j], -j) > (densities[i], -i)
        ]
        return ascend(max(higher, key=lambda j: np.float32(matrix[i, j]))) if higher else i

    return np.array([ascend(i) for i in range(len(neighbors))])


def merge_greedily(groups, compute_priority):
    """Return the sets that merging the pair of highest positive priority creates, in order."""
    merged = []
    while len(groups) > 1:
        pair = max(combinations(groups, 2), key=lambda pair: compute_priority(*pair))
        if compute_priority(*pair) <= 0:
            break
        groups = [group for group in groups if group not in pair] + [pair[0] + pair[1]]
        merged.append(frozenset(groups[-1]))
    return merged


def list_leaf_sets(children, leaf_count):
    """Return the set of leaves under each node."""
    sets = [frozenset([leaf]) for leaf in range(leaf_count)]
    for first, second in children:
        sets.append(sets[first] | sets[second])
    return sets
