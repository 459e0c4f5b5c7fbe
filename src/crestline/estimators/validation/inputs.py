"""Validation of the data that `fit` and `predict` receive."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_array, validate_data

from crestline.arrays import FloatArray
from crestline.errors import DataError, ParameterError
from crestline.estimators.validation.distances import (
    check_distances,
    expand_condensed_distances,
    validate_square_distances,
)
from crestline.methods.backend import InputRows
from crestline.neighbors.coordinates import canonicalize_sparse
from crestline.neighbors.metrics import Metric, check_rows

# An array-like, a sparse matrix, a data frame or a Dask collection. They have no common type.
type ArrayInput = Any
type RowTransform = Callable[[InputRows], InputRows]

_MAX_MAGNITUDE = 1e250  # Next to a larger value, the squares of ordinary distances underflow.


def is_dask_collection(X: object) -> bool:
    """Return whether `X` is a Dask array or frame, without importing Dask."""
    return type(X).__module__.partition(".")[0] == "dask"


def validate_rows(
    X: ArrayInput, metric: Metric, estimator: BaseEstimator | None = None, *, reset: bool = True
) -> InputRows:
    """Return `X` as a dense or CSR matrix of floats that `metric` can measure.

    With `reset`, `X` is training data, and its columns are recorded on `estimator`. Otherwise they
    must match the recorded ones.
    """
    is_precomputed = metric.name == "precomputed"
    fitted_count = getattr(estimator, "n_features_in_", None)
    if is_precomputed and reset:
        X = expand_condensed_distances(X)
    elif is_precomputed and np.ndim(X) == 2 and fitted_count not in (None, np.shape(X)[1]):
        raise DataError(
            t"With {'metric':parameter}='precomputed', each new row needs its distance to each of "
            t"the {fitted_count} fitted rows; X has {np.shape(X)[1]} columns."
        )
    column_names = getattr(X, "columns", None)
    # Types of up to 16 bits, such as pixels, are exact in float32, which halves the memory.
    is_narrow = isinstance(X, np.ndarray) and X.dtype.kind in "biuf" and X.dtype.itemsize <= 2
    dtype = np.float32 if is_narrow else [np.float64, np.float32]
    options = {"accept_sparse": "csr", "dtype": dtype, "ensure_all_finite": False}
    if estimator is None:
        X = check_array(X, **options)
    else:
        X = validate_data(estimator, X, reset=reset, **options)
    if is_precomputed:
        return validate_square_distances(X) if reset else check_distances(X)
    X = canonicalize_sparse(X) if issparse(X) else X
    _check_finite(X, column_names)
    check_rows(metric, X)
    if reset and metric.name == "sqeuclidean":
        _check_squares_representable(X)
    return X


def _check_squares_representable(X: InputRows) -> None:
    magnitude = float(max(X.max(), -X.min()))
    if magnitude and not 1e-130 < magnitude < 1e150:
        raise DataError(
            t"The largest value in X is {magnitude:g}, so squared distances would overflow or "
            t"underflow. Rescale X, or use {'metric':parameter}='euclidean'."
        )


def _check_finite(X: InputRows, column_names: Sequence[object] | None) -> None:
    values = X.data if issparse(X) else X
    if float(np.maximum(-values.min(initial=0), values.max(initial=0))) <= _MAX_MAGNITUDE:
        return
    position = int((np.abs(values) <= np.float64(_MAX_MAGNITUDE)).argmin())
    row, column = divmod(position, X.shape[1])
    if issparse(X):
        row = int(np.searchsorted(X.indptr, position, "right")) - 1
        column = X.indices[position]
    name = None if column_names is None else column_names[column]
    suffix = f' ("{name}")' if isinstance(name, str) else ""
    value = values.flat[position]
    found = "NaN" if np.isnan(value) else "infinity"
    if np.isfinite(value):
        found = f"{value:g}, too large to measure,"
    raise DataError(
        t"X has {found} in row {row:row}, column {column}{suffix}, counting from 0. Drop the row "
        t"or fill in the value."
    )


def check_graph_degree(graph: csr_array, n_neighbors: int | None) -> None:
    """Require that some row of a validated sparse graph stores `n_neighbors` neighbors."""
    degree = np.diff(graph.indptr).max() - 1  # Each row also stores its diagonal entry.
    if n_neighbors is not None and n_neighbors > degree:
        raise ParameterError(
            t"{'n_neighbors':parameter}={n_neighbors} is more than the sparse graph stores for any "
            t"row, which is {degree}. Lower it, or store more."
        )


def validate_weights(
    sample_weight: ArrayInput | None, row_count: int, *, allow_all_zero: bool = False
) -> FloatArray | None:
    """Return one finite, non-negative weight for each row, or None."""
    if sample_weight is None:
        return None
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    name = "sample_weight"
    weights = check_array(sample_weight, ensure_2d=False, dtype=np.float64, input_name=name)
    if weights.shape != (row_count,):
        raise DataError(
            t"{name:parameter} must have one number for each of the {row_count} rows; its shape is "
            t"{weights.shape}."
        )
    if weights.min() < 0:
        row = np.flatnonzero(weights < 0)[0]
        raise DataError(
            t"{name:parameter} must not be negative; row {row:row} has {weights[row]:g}."
        )
    if not weights.any():
        if allow_all_zero:
            return weights
        raise DataError(
            t"Every {name:parameter} is zero. At least one row needs a positive weight."
        )
    if not 1e-100 <= weights.max() <= 1e100:  # A pair's weight is the product of two.
        raise DataError(
            t"The largest {name:parameter} is {weights.max():g}. Rescale the weights, so that it "
            t"is between 1e-100 and 1e100."
        )
    return weights
