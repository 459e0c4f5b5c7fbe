"""Collapsing equal rows into weighted unique points."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.sorting import (
    argsort_stable,
    gather_rows,
    invert_permutation,
    sort_with_indices,
)
from crestline.neighbors.coordinates import Matrix
from crestline.neighbors.index import Index


class UniquePoints(NamedTuple):
    """The mapping between the user's rows and the points that an index searches."""

    index: Index  # type: ignore[assignment]
    inverse_indices: IntArray  # (rows,): each row's point; the nearest for a row of weight 0.
    first_row: IntArray  # (points,)

    def expand_to_rows[Scalar: np.generic](self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        """Convert values of shape (points, ...) to shape (rows, ...)."""
        return gather_rows(values, self.inverse_indices)


class RowGroups(NamedTuple):
    """Groups of equal rows, indexed in lexicographic order."""

    inverse_indices: IntArray  # (rows,)
    first_row: IntArray  # (groups,)

    def sum_weights(self, row_weights: FloatArray | None) -> FloatArray:
        """Return each group's total weight, with a rounding that does not depend on row order."""
        if row_weights is None and len(self.first_row) == len(self.inverse_indices):
            return np.ones(len(self.first_row))
        if row_weights is None:
            return np.bincount(self.inverse_indices).astype(np.float64)
        sorted_weights, order = sort_with_indices(row_weights)
        return np.bincount(self.inverse_indices[order], sorted_weights).astype(np.float64)


def group_equal_rows(X: Matrix) -> RowGroups:
    """Sort rows column by column, reading a later column only for the rows that still tie."""
    values, order = sort_with_indices(X[:, 0])
    starts_group = np.ones(len(X) + 1, bool)  # For each sorted position, and for the end.
    np.not_equal(values[1:], values[:-1], out=starts_group[1:-1])
    tied = np.flatnonzero(~(starts_group[:-1] & starts_group[1:]))
    for column in range(1, X.shape[1]):
        if not len(tied):
            break
        values = X[order[tied], column]
        if ((values[1:] == values[:-1]) | starts_group[tied[1:]]).all():
            continue
        permutation = argsort_stable(values)
        permutation = permutation[argsort_stable(np.cumsum(starts_group[tied])[permutation])]
        order[tied] = order[tied[permutation]]
        values = values[permutation]
        starts_group[tied[1:]] |= values[1:] != values[:-1]
        tied = tied[~(starts_group[tied] & starts_group[tied + 1])]
    if not len(tied):
        return RowGroups(invert_permutation(order), order)
    inverse_indices = np.empty(len(X), np.int32)
    inverse_indices[order] = np.cumsum(starts_group[:-1], dtype=np.int32) - 1
    return RowGroups(inverse_indices, order[starts_group[:-1]])
