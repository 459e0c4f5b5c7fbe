"""How well a labeling separates the points, measured on the k-NN graph of a sample."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.neighbors.index import Index

_NEIGHBOR_COUNT = 32  # Enough to span the random gaps along a thin curve.
_MIN_POINTS_PER_NEIGHBOR = 10  # With few points `k` shrinks, so that small clusters are isolated.
_HALVING_CONDUCTANCE = 0.05  # A cluster with this conductance has half the clarity.
_MIN_STABILITY = 0.9  # Random fragments regroup far more than this between adjacent ratios.
_MIN_PAIR_COUNT = 100  # For measuring that stability.
_BASELINE_CLARITY = 0.04  # That of the fragments of a distribution without clusters.


class Separation(NamedTuple):
    """Statistics of shape (n_clusters,)."""

    fraction: FloatArray  # Of the points.
    conductance: FloatArray  # The fraction of a cluster's edges that leave it.
    clarity: FloatArray  # 1 for an isolated cluster, and 0 for a slope of another.

    def compute_information(self) -> float:
        """Return the entropy of the labels, with each cluster weighted by its excess clarity.

        Entropy rewards every split, and clarity cancels the reward for a split of a dense region.
        """
        # Tiny fragments have a high conductance, so they add little to the other clusters' terms.
        retained = self.fraction * (1 - self.conductance)
        information = np.log1p((math.fsum(retained) - retained) / self.fraction)
        return math.fsum(self.fraction * information * (self.clarity - _BASELINE_CLARITY))


class SeparationGraph:
    """The nearest neighbors and the density of each point of an index."""

    def __init__(self, index: Index) -> None:
        k = min(_NEIGHBOR_COUNT, max(index.size // _MIN_POINTS_PER_NEIGHBOR, 6), index.size - 1)
        distances, indices = index.find_neighbors(k)
        self._neighbors = indices.astype(np.intp)
        spacing = np.maximum(distances.mean(axis=1), math.ulp(0.0))
        # The exponent is that of a plane in any dimension, since a higher one amplifies noise.
        self._density = np.maximum(spacing.min() / spacing, 1e-150) ** 2

    def measure_separation(self, labels: IntArray) -> Separation:
        """Evaluate consecutive `labels`: a clear cluster has a deep valley and few cut edges."""
        density = self._density
        sizes = np.bincount(labels)
        k = self._neighbors.shape[1]
        is_cut = labels.take(self._neighbors) != labels[:, None]
        points, ranks = np.divmod(np.flatnonzero(is_cut), k)
        # Weighting by density discounts the edges that leave a sparse fringe.
        cut_weights = np.bincount(labels[points], density[points], len(sizes))
        conductance = cut_weights / (k * np.bincount(labels, density))
        # The farther neighbors can be across a valley, so only the nearer half define the border.
        is_near = 2 * ranks < k
        points = points[is_near]
        edge_density = np.minimum(density[points], density[self._neighbors[points, ranks[is_near]]])
        edge_counts = np.maximum(np.bincount(labels[points], minlength=len(sizes)), 1)
        border_density = np.bincount(labels[points], edge_density, len(sizes)) / edge_counts
        peak_density = np.zeros(len(sizes))
        np.maximum.at(peak_density, labels, density)
        depth = 1 - border_density / peak_density  # Squared, since shallow valleys are random.
        clarity = depth**2 / (1 + conductance / _HALVING_CONDUCTANCE)
        return Separation(sizes / len(labels), conductance, clarity)


def correct_undersampled_clusters(
    separation: Separation, labels: IntArray, adjacent_labelings: Sequence[IntArray]
) -> Separation:
    """Use stability across adjacent ratios as the clarity of clusters with few sampled points."""
    sizes = np.bincount(labels)
    is_undersampled = sizes < 2 * _NEIGHBOR_COUNT
    points = np.flatnonzero(is_undersampled[labels])
    pair_count = np.sum(sizes[labels[points]] - 1)  # Ordered pairs.
    if pair_count < 2 * _MIN_PAIR_COUNT:
        return separation

    def compute_jaccard_index(other: IntArray) -> float:
        other_pair_count = np.sum(np.bincount(other)[other[points]] - 1)
        joint = np.unique_counts(labels[points] * np.int64(len(labels)) + other[points]).counts
        common_pair_count = np.sum(joint * (joint - 1))
        return common_pair_count / (pair_count + other_pair_count - common_pair_count)

    stability = max(map(compute_jaccard_index, adjacent_labelings), default=0)
    if stability < _MIN_STABILITY:
        return separation
    return separation._replace(
        conductance=np.where(is_undersampled, 0, separation.conductance),
        clarity=np.where(is_undersampled, stability, separation.clarity),
    )
