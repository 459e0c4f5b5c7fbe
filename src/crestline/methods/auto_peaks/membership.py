"""Which points are background noise, and how new rows share out their membership."""

import math

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray

_BINS_PER_UNIT = 64  # Of log density.
_BIN_COUNT = 128 * _BINS_PER_UNIT  # Enough for every density that an edge weight can give.
_MAX_NOISE_RATIO = 0.5  # Of a cluster's typical density. The edge of an even cluster is above it.
_MIN_PROMINENCE = 1.3  # A chance clump of background rises less than this above its saddle.
_MAX_BACKGROUND_RATIO = 0.25  # Of the data's typical density.


def build_density_histogram(densities: FloatArray) -> IntArray:
    """Return a histogram of log densities. Those of separate partitions add up."""
    bins = (np.log(densities) * _BINS_PER_UNIT + _BIN_COUNT // 2).astype(np.intp)
    return np.bincount(bins, minlength=_BIN_COUNT)


def compute_noise_thresholds(
    histogram: IntArray, typical_densities: FloatArray, dimension: float
) -> FloatArray:
    """Return, for each cluster, the density below which a point is noise.

    The background is what fills most of the space. The threshold lies halfway, on a log scale,
    from its density to that of all the points, but well below the cluster's own.
    """
    bins = np.flatnonzero(histogram)
    log_densities = (bins - _BIN_COUNT // 2 + 0.5) / _BINS_PER_UNIT
    counts = histogram[bins]
    # Without the bound on the exponent, the one sparsest point would have all the volume.
    volumes = np.cumsum(counts * np.exp(-min(dimension, 3) * (log_densities - log_densities[0])))
    background = log_densities[np.searchsorted(volumes, volumes[-1] / 2)]
    halfway = math.exp((background + np.average(log_densities, weights=counts)) / 2)
    return np.minimum(halfway, typical_densities * _MAX_NOISE_RATIO)


def find_background_clusters(
    typical_densities: FloatArray, saddles: FloatArray, overall_density: float
) -> BoolArray:
    """Find the clusters that are far sparser than the data, with no valley around them."""
    is_sparse = typical_densities < _MAX_BACKGROUND_RATIO * overall_density
    return is_sparse & (typical_densities < _MIN_PROMINENCE * saddles)


def count_votes(
    _distances: FloatArray, labels: IntArray, weights: FloatArray, cluster_count: int
) -> FloatArray:
    """Return each cluster's fraction of the weight of each row's neighbors, nearest first.

    No cluster gets as much as the nearest neighbor's, so the largest fraction is the predicted
    label. A row whose nearest neighbor is noise gets zeros.
    """
    rows = np.arange(len(labels))
    cells = (rows[:, None] * cluster_count + np.maximum(labels, 0)).ravel()
    sums = np.bincount(cells, (weights * (labels >= 0)).ravel(), len(rows) * cluster_count)
    votes = sums.astype(np.float64, copy=False).reshape(len(rows), cluster_count)
    nearest_votes = votes[rows, labels[:, 0]] * (labels[:, 0] >= 0)
    np.minimum(votes, 0.99 * nearest_votes[:, None], out=votes)
    votes[rows, labels[:, 0]] = nearest_votes
    return votes / np.where(nearest_votes > 0, votes.sum(axis=1), 1)[:, None]
