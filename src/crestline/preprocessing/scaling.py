"""Plain standardisation of columns."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray


class Scaling(NamedTuple):
    """The mean and deviation of each column, with shape (n_columns,)."""

    mean: FloatArray
    deviation: FloatArray

    def apply(self, matrix: FloatArray) -> FloatArray:
        return ((matrix - self.mean) / self.deviation).astype(matrix.dtype, copy=False)


def compute_standard_scaling(matrix: FloatArray, weights: FloatArray | None = None) -> Scaling:
    """Return the scaling to mean 0 and deviation 1. It ignores NaN, and the order of the rows."""
    scaling = Scaling(np.zeros(matrix.shape[1]), np.ones(matrix.shape[1]))
    for index, column in enumerate(matrix.T):
        order = np.argsort(column) if weights is None else np.lexsort((weights, column))
        order = order[: np.count_nonzero(~np.isnan(column))]
        if not len(order):
            continue
        magnitude = np.abs(column[order]).max() or 1.0  # Squares of 1e160 would overflow.
        values = column[order].astype(np.float64) / magnitude
        row_weights = weights[order] if weights is not None and weights[order].any() else None
        mean = np.average(values, weights=row_weights)
        deviation = np.sqrt(np.average((values - mean) ** 2, weights=row_weights))
        scaling.mean[index] = mean * magnitude
        if np.ptp(values) and deviation:
            scaling.deviation[index] = deviation * magnitude
    return scaling
