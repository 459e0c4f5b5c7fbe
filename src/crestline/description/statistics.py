"""The quantiles, level fractions and standardised differences of each cluster."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray

MAX_ROWS = 50_000  # A larger table is described from a sample of each cluster.
MIN_ROWS_PER_CLUSTER = 100
MAX_SCORE = 3.0


class Feature(NamedTuple):
    """A numeric column, or the indicator of one level of a category."""

    column: str
    level: str | None = None

    @property
    def name(self) -> str:
        return self.column if self.level is None else f"{self.column} = {self.level}"


class FeatureStatistics(NamedTuple):
    """Arrays of shape (n_clusters, n_features), NaN where a cluster has no value."""

    values: FloatArray  # The median, or for a level the fraction of rows.
    lows: FloatArray  # The 10th percentile.
    highs: FloatArray  # The 90th percentile.
    scores: FloatArray  # The difference of the mean rank from the table's, in deviations.


def sample_clusters(
    labels: IntArray, sizes: IntArray, weights: FloatArray | None
) -> tuple[IntArray, list[IntArray], FloatArray]:
    """Return sampled rows, each cluster's indices into them, and each row's weight."""
    order = np.argsort(labels, kind="stable")[len(labels) - sizes.sum() :]
    limit = (
        MAX_ROWS if len(order) <= MAX_ROWS else max(MAX_ROWS // len(sizes), MIN_ROWS_PER_CLUSTER)
    )
    generator = np.random.default_rng(0)
    rows = [np.empty(0, int)]
    row_weights = [np.empty(0)]
    for end, size in zip(np.cumsum(sizes), sizes, strict=True):
        members = order[end - size : end]
        if size > limit:
            members = generator.choice(members, limit, replace=False)
        has_weights = weights is not None and weights[members].any()
        rows.append(members)
        member_weights = (
            weights[members] if weights is not None and has_weights else np.ones(len(members))
        )
        row_weights.append(member_weights * size / len(members))
    offsets = np.cumsum(list(map(len, rows)))
    groups = list(map(np.arange, offsets[:-1], offsets[1:], strict=True))
    return np.concatenate(rows), groups, np.concatenate(row_weights)


def _compute_quantiles(
    values: FloatArray, group_indices: IntArray, weights: FloatArray, group_count: int
) -> FloatArray:
    """Return each group's median and its 10th and 90th percentiles, with shape (3, group_count)."""
    order = np.lexsort((values, group_indices))
    totals = np.bincount(group_indices, weights, group_count)
    cumulative = np.cumsum(weights[order] / totals[group_indices[order]])
    has_values = totals > 0
    tolerance = 1e-9  # An even count has two middle values.
    targets = np.array([[0.5 - tolerance], [0.5 + tolerance], [0.1 + tolerance], [0.9 - tolerance]])
    found = values[order[np.searchsorted(cumulative, np.arange(has_values.sum()) + targets)]]
    quantiles = np.full((3, group_count), np.nan)
    quantiles[:, has_values] = found[0] / 2 + found[1] / 2, found[2], found[3]
    return quantiles


def compute_statistics(
    features: list[Feature], matrix: FloatArray, groups: list[IntArray], weights: FloatArray
) -> tuple[FeatureStatistics, FloatArray]:
    """Return the groups' statistics, and each feature's median or mean over all groups."""
    group_count = len(groups)
    all_indices = np.repeat(np.arange(group_count), list(map(len, groups)))
    values, lows, highs = np.full((3, group_count, len(features)), np.nan)
    scores = np.zeros_like(values)
    overall = np.full(len(features), np.nan)
    for index, feature in enumerate(features):
        is_observed = np.isfinite(matrix[:, index]) & (weights > 0)
        if not is_observed.any():
            continue
        column = matrix[is_observed, index]
        group_indices = all_indices[is_observed]
        row_weights = weights[is_observed]
        if feature.level is None:
            quantiles = _compute_quantiles(column, group_indices, row_weights, group_count)
            values[:, index], lows[:, index], highs[:, index] = quantiles
            overall[index] = _compute_quantiles(column, group_indices * 0, row_weights, 1)[0, 0]
            # Mid-ranks replace the values, so that no outlier can flatten the scores.
            inverse = np.unique(column, return_inverse=True)[1]
            level_weights = np.bincount(inverse, row_weights)
            column = ((np.cumsum(level_weights) - level_weights / 2) / row_weights.sum())[inverse]
        totals = np.bincount(group_indices, row_weights, group_count)
        means = np.bincount(group_indices, row_weights * column, group_count)
        means /= np.where(totals > 0, totals, np.nan)
        mean = np.average(column, weights=row_weights)
        if feature.level is not None:
            values[:, index] = means
            overall[index] = mean
        if np.ptp(column):
            deviation = np.sqrt(np.average((column - mean) ** 2, weights=row_weights))
            scores[:, index] = np.clip(
                np.nan_to_num((means - mean) / deviation), -MAX_SCORE, MAX_SCORE
            )
    return FeatureStatistics(values, lows, highs, scores), overall
