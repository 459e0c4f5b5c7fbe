"""The decision whether to put the columns of a table on one scale."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray
from crestline.methods.backend import Backend
from crestline.methods.local_backend import LocalBackend
from crestline.methods.seeded_peaks.edge_weights import sample_evenly
from crestline.methods.seeded_peaks.multilevel import build_multilevel_graph
from crestline.methods.seeded_peaks.probabilities import Seeds
from crestline.methods.seeded_peaks.propagation import compute_log_scores, solve_supernodes
from crestline.methods.whitening import Points
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.metrics import Metric

# The metrics that sum differences by column, so that a column's unit sets its influence.
SCALABLE_METRICS = "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"
_SAMPLE_SIZE = 3000  # The points that the decision reads, and as many labeled ones.
_SAME_SCALE_RATIO = 2.0
# Few columns are usually spatial coordinates, unless their ranges differ by more than this ratio.
_MAX_SPATIAL_COLUMNS = 3
_MAX_SPATIAL_RATIO = 10.0
_MIN_EMBEDDING_COLUMNS = 64  # So many columns of both signs are a model's output.
# The range of a weighted column or an indicator, in deviations of a standardized column.
_WEIGHTED_RANGES = 0.1, 2.0
# Labels override the default at this log likelihood ratio, if it is also two standard errors.
_MIN_EVIDENCE = 3.0


class ColumnScaling(NamedTuple):
    offsets: FloatArray
    ranges: FloatArray

    def transform(self, rows: Points) -> FloatArray:
        rows = rows if isinstance(rows, np.ndarray) else rows.toarray()
        with np.errstate(over="ignore"):  # A new row may be at any distance.
            return ((rows - self.offsets) / self.ranges).clip(-1e100, 1e100)

    def inverse_transform(self, rows: FloatArray) -> FloatArray:
        return rows * self.ranges + self.offsets


def choose_column_scaling(
    backend: Backend, seeds: Seeds, metric: Metric, neighbor_count: int | None
) -> ColumnScaling | None:
    """Return a scaling for dense points, or None if they are better left unchanged."""
    labeled = np.unique(seeds.nodes)
    sample = np.union1d(
        sample_evenly(backend.point_count, _SAMPLE_SIZE),
        labeled[sample_evenly(len(labeled), _SAMPLE_SIZE)],
    )
    points, weights = backend.gather_points(sample, backend.coordinates, backend.weights)
    points = points.astype(np.float64)
    extremes = np.vstack(backend.collect_points(_find_extremes, backend.coordinates))
    ranges = np.ptp(extremes.astype(np.float64), axis=0)
    # A few outliers must neither make up most of the range nor, as the origin, round the rest.
    low, high = np.quantile(points, [0.01, 0.99], axis=0, method="nearest")
    ranges = np.where(high > low, np.minimum(ranges, 2 * (high - low)), ranges)
    is_varying = ranges > 0
    min_range = ranges[is_varying].min(initial=np.inf)
    if ranges.max() <= _SAME_SCALE_RATIO * min_range:
        return None
    varying = points[:, is_varying] / np.abs(points[:, is_varying]).max(initial=1e-300)
    if _is_embedding(varying) or _has_column_weights(varying):
        return None
    scaling = ColumnScaling(low, np.where(is_varying, ranges, 1.0))
    should_scale = (
        is_varying.sum() > _MAX_SPATIAL_COLUMNS or ranges.max() > _MAX_SPATIAL_RATIO * min_range
    )
    seeds = seeds.select(np.isin(seeds.nodes, sample))
    seeds = seeds._replace(nodes=np.searchsorted(sample, seeds.nodes))

    def cross_validate(rows: FloatArray) -> FloatArray:
        unique_points = build_unique_points(rows, weights, metric.name, metric.params)
        graph = build_multilevel_graph(
            LocalBackend(unique_points), neighbor_count, seeds.class_count
        )
        supernodes = graph.supernodes[unique_points.inverse_indices]
        solution = solve_supernodes(graph, seeds.map_nodes(supernodes), core_only=True)
        return compute_log_scores(solution.held_out, seeds.class_count)

    if 1 < seeds.class_count < len(seeds.nodes):
        gains = cross_validate(scaling.transform(points)) - cross_validate(points)
        if abs(gains.sum()) > max(_MIN_EVIDENCE, 2 * np.sqrt(len(gains)) * gains.std()):
            should_scale = gains.sum() > 0
    return scaling if should_scale else None


def _find_extremes(points: FloatArray) -> FloatArray:
    """Return each column's minimum and maximum, of shape (2, n_features)."""
    if points.shape[1] > 8:
        return np.array([points.min(axis=0), points.max(axis=0)])
    # NumPy reduces slowly across such short rows.
    return np.array([(column.min(), column.max()) for column in points.T]).T


def _has_column_weights(points: FloatArray) -> bool:
    """Return whether some columns are standardized and the others are narrower on purpose.

    Dividing the output of `TableEncoder` by its ranges would undo the weights that it chose.
    """
    deviations = points.std(axis=0)
    unit = deviations.max()
    is_standard = (deviations > 0.8 * unit) & (np.abs(points.mean(axis=0)) < 0.1 * unit)
    if is_standard.all() or not is_standard[deviations.argmax()]:
        return False
    others = points[:, ~is_standard]
    are_indicators = not others.min(axis=0).any()
    low, high = _WEIGHTED_RANGES
    is_weighted = low < np.median(np.ptp(others, axis=0)) / unit < high
    return bool(is_weighted and (is_standard.sum() > 1 or are_indicators))


def _is_embedding(points: FloatArray) -> bool:
    """Return whether the unequal ranges are intended, as in PCA or a model's output."""
    row_count, column_count = points.shape
    if column_count <= _MAX_SPATIAL_COLUMNS:
        return False
    norms = np.linalg.norm(points, axis=1)
    deviations = points.std(axis=0)
    if (
        norms.min() > 0.99 * norms.max()
        and np.median(deviations) > 0.01 * norms.max() / column_count
    ):
        return True
    signed_fraction = np.mean((points.min(axis=0) < 0) & (points.max(axis=0) > 0))
    if column_count >= _MIN_EMBEDDING_COLUMNS and signed_fraction > 0.5:
        return True
    # Components have both signs, except the first of an uncentered SVD, and descending variances.
    ranks = np.argsort(np.argsort(-deviations, kind="stable"))
    trend = np.corrcoef(ranks, np.arange(column_count))[0, 1] * np.sqrt(column_count - 1)
    is_descending = (deviations[2:] <= deviations[1:-1] * (1 + 5 / np.sqrt(row_count))).all()
    return bool(signed_fraction >= 0.75 and (is_descending or trend > 3))
