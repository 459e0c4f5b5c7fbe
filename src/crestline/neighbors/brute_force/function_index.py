"""The index for a metric that only SciPy, or the user's own function, can compute."""

from contextlib import AbstractContextManager
from functools import cached_property
from itertools import product

import numpy as np
from scipy.spatial.distance import cdist

from crestline.arrays import FloatArray, IntArray
from crestline.errors import DataError, ParameterError
from crestline.kernels.parallel import get_thread_count, is_progress_enabled, parallel_config
from crestline.neighbors.brute_force.blocked_index import BlockedIndex
from crestline.neighbors.coordinates import Coordinates, Matrix, split_range
from crestline.neighbors.directions import DirectionSpace
from crestline.neighbors.index import Index
from crestline.neighbors.metrics import Metric

_MAX_ROUNDING = 1e-12  # A formula such as 1 - cos can be this far below 0.
# The parameter that SciPy estimates when it is not passed, under each of the metric's names.
_ESTIMATED_PARAMETERS = {
    **dict.fromkeys(["seuclidean", "se", "s"], "V"),
    **dict.fromkeys(["mahalanobis", "mahal", "mah"], "VI"),
}


def estimate_metric_variances(metric: Metric, points: Matrix, weights: FloatArray) -> Metric:
    """Fix the variances that SciPy would otherwise estimate anew from each block."""
    parameter = _ESTIMATED_PARAMETERS.get(metric.name) if isinstance(metric.name, str) else None
    if parameter is None or metric.params.get(parameter) is not None:
        return metric
    rows = Coordinates(points)
    total_weight = weights.sum()
    blocks = [np.arange(len(rows))[chunk] for chunk in split_range(len(rows), rows.rows_per_block)]
    origin = rows[blocks[0][:1]]  # A constant column then has a variance of exactly 0.
    mean = sum(np.einsum("i,id->d", weights[block], rows[block] - origin) for block in blocks)
    mean /= total_weight
    offsets = ((rows[block] - origin - mean) * np.sqrt(weights[block, None]) for block in blocks)
    subscripts = "id,id->d" if parameter == "V" else "id,ie->de"
    covariance = sum(np.einsum(subscripts, block, block) for block in offsets)
    covariance /= total_weight - 1 if total_weight > 1 else total_weight
    variances = covariance if parameter == "V" else np.diag(covariance)
    variances = np.where(variances > 0, variances, 1.0)
    if parameter == "V":
        return Metric(metric.name, {**metric.params, "V": variances})
    # Inverting correlations keeps a column in small units from being treated as constant.
    scales = np.outer(np.sqrt(variances), np.sqrt(variances))
    inverse = np.linalg.pinv(covariance / scales, rtol=1e-12, hermitian=True) / scales
    return Metric(metric.name, {**metric.params, "VI": inverse})


class FunctionIndex(BlockedIndex[Coordinates]):
    def __init__(self, points: Matrix, weights: FloatArray, metric: Metric) -> None:
        self.points = points
        self.weights = weights
        self.metric = metric
        self._coordinates = Coordinates(points)
        self._metric_name = getattr(metric.name, "__name__", metric.name)

    def __reduce__(self) -> tuple[object, ...]:
        return FunctionIndex, (self.points, self.weights, self.metric)

    def select_points(self, indices: IntArray) -> Index:
        return FunctionIndex(self.points[indices], self.weights[indices], self.metric)

    @cached_property
    def direction_space(self) -> DirectionSpace:
        return DirectionSpace(self._coordinates)

    def _prepare_queries(self, X: Matrix | None) -> Coordinates:
        return self._coordinates if X is None else Coordinates(X)

    def _limit_threads(self) -> AbstractContextManager[object]:
        # The user's function may not be thread-safe, and would hold the GIL anyway.
        thread_count = 1 if callable(self.metric.name) else get_thread_count()
        return parallel_config(thread_count, is_progress_enabled())

    def _compute_block(
        self, queries: Coordinates, indices: IntArray, points: IntArray
    ) -> FloatArray:
        distances = np.empty((len(indices), len(points)))
        step = max(queries.rows_per_block, 8)
        for rows, columns in product(*(split_range(count, step) for count in distances.shape)):
            left = queries[indices[rows]]
            right = self._coordinates[points[columns]]
            # Some formulas put a row at a positive distance from itself, or give it 0/0.
            if queries is self._coordinates:
                is_same = indices[rows, None] == points[columns]
            else:
                is_same = cdist(left, right, "hamming") == 0
            distances[rows, columns] = np.where(is_same, 0, self._call_metric(left, right))
        if not -_MAX_ROUNDING <= distances.min() <= distances.max() < np.inf:
            invalid = distances[~((distances >= -_MAX_ROUNDING) & (distances < np.inf))][0]
            raise DataError(
                t"{'metric':parameter}={self._metric_name!r} returned {invalid} for two rows, "
                t"but a distance must be finite and not negative. Check that it suits this data."
            )
        return np.maximum(distances, 0, out=distances)

    def _call_metric(self, left: FloatArray, right: FloatArray) -> FloatArray:
        name, params = self.metric
        if callable(name):
            return cdist(left, right, name, **params)
        try:
            with np.errstate(all="ignore"):
                return cdist(left, right, {"manhattan": "cityblock"}.get(name, name), **params)
        except (TypeError, ValueError, RuntimeError) as error:
            reason = str(error).partition("\n")[0].partition(". The following")[0]
            raise ParameterError(
                t"{'metric':parameter}={name!r} cannot use these rows with the "
                t"{'metric_params':parameter} {sorted(params)}: {reason}"
            ) from error

    def _compute_pairs(self, first: IntArray, second: IntArray) -> FloatArray:
        distances = np.empty(len(first))
        order = np.argsort(first, kind="stable")
        # SciPy has no function for matched pairs, so each point meets all its matches at once.
        for pairs in np.split(order, np.flatnonzero(np.diff(first[order])) + 1):
            block = self._compute_block(self._coordinates, first[pairs[:1]], second[pairs])
            distances[pairs] = block[0]
        return distances
