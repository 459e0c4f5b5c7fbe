"""The cutoff distance: a quantile of the weighted pairwise distances."""

import math

import numpy as np

from crestline.arrays import FloatArray
from crestline.kernels.sorting import sort_with_indices
from crestline.methods.backend import Backend
from crestline.methods.pair_sampling import LocalPairSampler, sample_pair_distances
from crestline.neighbors.index import Index

MAX_EXACT_POINT_COUNT = 5_000
# With this many sampled pairs below the cutoff, a twentieth of the quantile is 4.5 standard errors.
_MIN_PAIRS_BELOW_CUTOFF = 8_100
_MAX_SAMPLED_PAIRS = 4_000_000  # Beyond this, counting neighbors costs less than more sampling.
_BLOCK_SIZE = 1 << 18  # Distances.


def compute_search_radius(cutoff: float) -> float:
    """Return a radius that excludes a pair at exactly `cutoff`, however it was rounded."""
    return cutoff * (1 - 1e-9)


def compute_cutoff(backend: Backend, quantile: float) -> float:
    """Return the `quantile` of the distances between points, where a pair has weight wᵢ·wⱼ."""
    if backend.point_count == 1:
        return 0.0
    if backend.point_count <= MAX_EXACT_POINT_COUNT:
        return _compute_exact_cutoff(backend.gather_index(np.arange(backend.point_count)), quantile)
    sampler = backend.create_pair_sampler()
    count = min(math.ceil(_MIN_PAIRS_BELOW_CUTOFF / quantile), _MAX_SAMPLED_PAIRS)
    rank = min(round(quantile * count), count - 1)
    estimate = float(np.partition(sample_pair_distances(sampler, count), rank)[rank])
    if count < _MAX_SAMPLED_PAIRS:
        return estimate
    return _bisect_cutoff(backend, quantile * sampler.total_pair_weight, estimate)


def _compute_exact_cutoff(index: Index, quantile: float) -> float:
    sampler = LocalPairSampler(index)
    target_weight = quantile * sampler.total_pair_weight / 2
    if (index.weights == np.rint(index.weights)).all():  # Only counts are rounded.
        target_weight = round(target_weight)
    # A sample gives an upper bound on the cutoff. If that is too low, all pairs are examined.
    count = index.size**2 // 256 + 1
    sample = np.sort(sample_pair_distances(sampler, count))
    rank = math.ceil(quantile * count + 4 * math.sqrt(quantile * count)) + 4
    for bound in sample[rank] if rank < count else np.inf, np.inf:
        distance, weight = _select_shortest_pairs(index, target_weight, np.nextafter(bound, np.inf))
        if weight > target_weight or bound == np.inf:
            break
    return distance


def _select_shortest_pairs(index: Index, target_weight: float, bound: float) -> tuple[float, float]:
    """Take the shortest pairs below `bound` until their weight exceeds `target_weight`.

    Returns the last pair's distance and the total weight, which is lower if the pairs run out.
    """
    points = np.arange(index.size)
    distances: list[FloatArray] = []
    weights: list[FloatArray] = []
    capacity = 2 * _BLOCK_SIZE
    block_rows = _BLOCK_SIZE // index.size
    for start in range(0, index.size - 1, block_rows):
        block = index.compute_distance_matrix(points[start : start + block_rows], points[start:])
        rows, columns = np.divmod(np.flatnonzero(block < bound), block.shape[1])
        is_upper = rows < columns
        rows = rows[is_upper]
        columns = columns[is_upper]
        distances.append(block[rows, columns])
        weights.append(index.weights[start + rows] * index.weights[start + columns])
        if start + block_rows >= index.size - 1 or sum(map(len, distances)) > capacity:
            sorted_distances, order = sort_with_indices(np.concatenate(distances))
            sorted_weights = np.concatenate(weights)[order]
            cumulative_weights = np.cumsum(sorted_weights)
            count = int(np.searchsorted(cumulative_weights, target_weight, side="right")) + 1
            if count <= len(sorted_distances):
                bound = sorted_distances[count - 1]
            distances = [sorted_distances[:count]]
            weights = [sorted_weights[:count]]
            capacity = max(capacity, 2 * count)
    return float(distances[0][-1]), float(cumulative_weights[len(distances[0]) - 1])


def _bisect_cutoff(backend: Backend, target_weight: float, radius: float) -> float:
    """Bisect on exact pair weights, for a quantile that is too small to estimate from a sample."""
    low = 0.0
    high = math.inf
    while high > low * (1 + 1e-6):
        sums = backend.sum_weights_within(compute_search_radius(radius))
        weight = backend.sum_points(_sum_pair_weights, backend.weights, sums)
        if abs(weight - target_weight) <= target_weight / 25:
            return radius
        if weight < target_weight:
            low = radius
        else:
            high = radius
        radius = high / 2 if low == 0 else 2 * low if high == math.inf else low / 2 + high / 2
    return low  # Many pairs have this distance, as on a grid, so no radius is nearer the target.


def _sum_pair_weights(weights: FloatArray, sums: FloatArray) -> float:
    return (weights * (sums - weights)).sum()
