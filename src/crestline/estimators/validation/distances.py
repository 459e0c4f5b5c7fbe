"""Validation of precomputed distances. Infinity is valid: it marks a pair as farther than any."""

import math
from itertools import combinations_with_replacement

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.spatial.distance import squareform

from crestline.errors import DataError
from crestline.neighbors.coordinates import Matrix, split_range
from crestline.neighbors.precomputed import add_zero_diagonal

# Distances from float32 or from matrix products deviate from symmetry, and from 0 on the diagonal,
# by up to about this fraction of a typical distance.
_RELATIVE_TOLERANCE = 1e-5
# `1 - similarity` has the float32 rounding error of numbers near 1, however small it is. That is
# tolerated up to a fraction of a typical distance, so that small units do not hide invalid values.
_SIMILARITY_TOLERANCE = 32 * float(np.finfo(np.float32).eps)
_MAX_RELATIVE_TOLERANCE = 1e-2
_MAX_DISTANCE = 1e250  # Larger distances leave no room to represent infinite ones.
_TILE_SIZE = 256


def expand_condensed_distances(X: Matrix) -> Matrix:
    """Return the square matrix for `pdist`'s condensed output, and anything else unchanged."""
    if issparse(X) or np.ndim(X) != 1:
        return X
    row_count = (1 + math.isqrt(1 + 8 * len(X))) // 2
    if row_count * (row_count - 1) // 2 != len(X):
        raise DataError(
            f"X is a list of {len(X)} distances, which is not n(n-1)/2 for any number of rows n. "
            "Pass a square matrix, or the output of scipy.spatial.distance.pdist."
        )
    return squareform(np.asarray(X), checks=False)


def _estimate_tolerance(X: Matrix) -> float:
    """Return the largest deviation that rounding explains."""
    sample = X.data[:: X.nnz // 4096 + 1] if issparse(X) else X[:: len(X) // 16 + 1]
    magnitudes = np.abs(sample[(sample != 0) & np.isfinite(sample)])
    typical = float(np.quantile(magnitudes, 0.9, method="higher")) if len(magnitudes) else 0.0
    similarity_tolerance = min(_SIMILARITY_TOLERANCE, _MAX_RELATIVE_TOLERANCE * typical)
    return max(_RELATIVE_TOLERANCE * typical, similarity_tolerance)


def _locate_entry(X: Matrix, position: int) -> tuple[int, int]:
    """Return the row and column of a flat position among the stored values."""
    if issparse(X):
        return int(np.searchsorted(X.indptr, position, "right")) - 1, X.indices[position]
    return divmod(position, X.shape[1])


def check_distances(X: Matrix) -> Matrix:
    """Raise for NaN and negative distances, and clip those that are negative by rounding alone."""
    X = csr_array(X) if issparse(X) else X
    values = X.data if issparse(X) else X
    smallest = values.min(initial=0)
    if np.isnan(smallest):
        row, column = _locate_entry(X, int(np.isnan(values).argmax()))
        raise DataError(
            t"X has NaN in row {row:row}, column {column}. For a distance that is unknown and "
            t"large, use infinity."
        )
    if smallest < 0 and smallest < -_estimate_tolerance(X):
        row, column = _locate_entry(X, int(values.argmin()))
        raise DataError(
            f"Negative values in data: precomputed distances cannot be negative, and "
            f"X[{row}, {column}] is {smallest:g}."
        )
    if (largest := float(values.max(initial=0))) == np.inf:
        largest = float(values.max(where=values < np.inf, initial=0))
    if largest > _MAX_DISTANCE:
        raise DataError(
            f"X has the distance {largest:g}, and the limit is {_MAX_DISTANCE:g}. Rescale X, or "
            "use infinity for pairs that are not connected."
        )
    if smallest == 0:
        return X
    if issparse(X):
        return csr_array((np.maximum(values, 0), X.indices, X.indptr), X.shape)
    return np.maximum(X, 0)


def validate_square_distances(X: Matrix) -> Matrix:
    """Return a copy of the distances among the rows to fit: symmetric, with a zero diagonal.

    A sparse graph keeps each row's own neighbours, and must agree only where it stores both ways.
    """
    if X.shape[0] != X.shape[1]:
        raise DataError(
            t"With {'metric':parameter}='precomputed', X must be a square matrix of distances; its "
            t"shape is {X.shape}. For rows of features, use another metric."
        )
    X = check_distances(X)
    tolerance = _estimate_tolerance(X)
    if (diagonal := X.diagonal()).max() > tolerance:
        row = diagonal.argmax()
        raise DataError(
            f"A row's distance to itself must be 0, and on the diagonal X[{row}, {row}] is "
            f"{diagonal[row]:g}. If X holds similarities, convert them to distances first."
        )
    if issparse(X):
        X = add_zero_diagonal(X)
        if X.nnz < X.shape[0] ** 2:
            _check_graph(X, tolerance)
            return X
        X = X.toarray()
    return _symmetrize_matrix(X, tolerance)


def _symmetrize_matrix(X: Matrix, tolerance: float) -> Matrix:
    symmetric = np.empty(X.shape, X.dtype)
    for rows, columns in combinations_with_replacement(split_range(len(X), _TILE_SIZE), 2):
        upper = X[rows, columns]
        lower = X[columns, rows].T
        smaller = np.minimum(upper, lower)
        if (is_asymmetric := np.maximum(upper, lower) - tolerance > smaller).any():
            row, column = np.argwhere(is_asymmetric)[0]
            raise _create_asymmetry_error(X, rows.start + row, columns.start + column)
        symmetric[rows, columns] = smaller
        symmetric[columns, rows] = smaller.T
    np.fill_diagonal(symmetric, 0)
    return symmetric


def _check_graph(X: csr_array, tolerance: float) -> None:
    edge_count = X.nnz - X.shape[0]
    if not edge_count:
        raise DataError(
            "The sparse graph stores no distance between two rows. Build it with a larger radius."
        )
    if np.count_nonzero(X.data == 1) == edge_count:
        raise DataError(
            "Every value in the sparse graph is 1, so it holds connectivities and not distances. "
            "Build it with mode='distance'."
        )
    is_stored = csr_array((np.ones(X.nnz), X.indices, X.indptr), X.shape)
    differences = abs(X.multiply(is_stored.T) - X.T.multiply(is_stored))
    if differences.max() > tolerance:
        raise _create_asymmetry_error(X, *divmod(differences.argmax(), X.shape[1]))


def _create_asymmetry_error(X: Matrix, row: int, column: int) -> DataError:
    return DataError(
        f"Precomputed distances must be symmetric, but X[{row}, {column}] is {X[row, column]:g} "
        f"and X[{column}, {row}] is {X[column, row]:g}."
    )
