"""A deterministic weighted sample of point pairs."""

from typing import Protocol

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.neighbors.index import Index


class PairSampler(Protocol):
    """The cumulative weights of all points, in index order, and the distances between them."""

    point_count: int
    total_pair_weight: float  # The sum of wᵢ·wⱼ over ordered pairs of different points.

    def sample_systematically(self, count: int) -> tuple[IntArray, IntArray]:
        """Return two samples: by weight times the other points' weight, and by weight alone."""

    def get_intervals(self, indices: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return these points' weights, cumulative weights, and the other points' weights."""

    def find_points(self, cumulative_weights: FloatArray) -> IntArray:
        """Return the point whose interval contains each cumulative weight."""

    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the distance from `first[p]` to `second[p]`. `first` ascends."""


class LocalPairSampler:
    """A `PairSampler` over one in-memory index."""

    def __init__(self, index: Index) -> None:
        self._index = index
        self._cumulative_weights = np.cumsum(index.weights)
        self._other_weights = index.weights.sum() - index.weights
        heaviest = index.weights.argmax()  # The subtraction cancels if it outweighs the rest.
        self._other_weights[heaviest] = np.delete(index.weights, heaviest).sum()
        self.point_count = index.size
        self.total_pair_weight = float((index.weights * self._other_weights).sum())

    def sample_systematically(self, count: int) -> tuple[IntArray, IntArray]:
        pair_weights = np.cumsum(self._index.weights * self._other_weights)
        return (
            sample_intervals(pair_weights, count, pair_weights[-1]),
            sample_intervals(self._cumulative_weights, count, self._cumulative_weights[-1]),
        )

    def get_intervals(self, indices: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        weights = self._index.weights[indices]
        return weights, self._cumulative_weights[indices], self._other_weights[indices]

    def find_points(self, cumulative_weights: FloatArray) -> IntArray:
        return np.searchsorted(self._cumulative_weights, cumulative_weights, side="right")

    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        return self._index.compute_pair_distances(first, second)


def sample_pair_distances(sampler: PairSampler, count: int) -> FloatArray:
    """Return the distances of `count` pairs of different points, drawn in proportion to wᵢ·wⱼ."""
    rng = np.random.default_rng(0)
    first, second = sampler.sample_systematically(count)
    second = rng.permutation(second)
    collisions = np.flatnonzero(first == second)
    weights, interval_ends, other_weights = sampler.get_intervals(first[collisions])
    draws = rng.random(len(collisions)) * other_weights
    draws += np.where(draws >= interval_ends - weights, weights, 0)
    second[collisions] = np.minimum(sampler.find_points(draws), sampler.point_count - 1)
    # Rounding can still select the point itself if it is about 1e16 times as heavy as the rest.
    equal = first == second
    second[equal] = (second[equal] + 1) % sampler.point_count
    return sampler.compute_pair_distances(first, second)


def sample_intervals(ends: FloatArray, count: int, total: float, start: float = 0.0) -> IntArray:
    """Space `count` values evenly over `total`, and return the interval that contains each.

    The intervals are consecutive and run from `start` to `ends[-1]`; other values are omitted.
    """
    counts_below = np.ceil(np.append(start, ends) * (count / total) - 0.5).astype(np.int64)
    return np.repeat(np.arange(len(ends)), np.diff(counts_below))
