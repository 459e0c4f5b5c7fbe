"""Rows viewed as float64 coordinates, a few at a time."""

from itertools import product
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array, issparse

from crestline.arrays import FloatArray, IntArray
from crestline.kernels import rows as kernels
from crestline.kernels.norms import Norm
from crestline.kernels.parallel import parallel_for
from crestline.kernels.simd import VECTOR_WIDTH, allocate_aligned

# A two-dimensional NumPy array or SciPy CSR array. SciPy ships no type annotations.
type Matrix = Any

VALUES_PER_BLOCK = 1 << 19


def convert_to_indices(indices: ArrayLike) -> IntArray:
    """Return row indices as the one array type that kernels are compiled for."""
    return np.require(indices, np.int64, ["C", "W"])


def convert_to_dense(X: Matrix) -> NDArray[np.floating]:
    return X.toarray() if issparse(X) else X


def split_range(count: int, step: int) -> list[slice]:
    """Return consecutive slices of at most `step` items that cover `range(count)`."""
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def canonicalize_sparse(X: Matrix) -> csr_array:
    """Return float64 CSR with sorted columns, and neither duplicates nor zeros stored."""
    X = csr_array(X, dtype=np.float64)
    if not (X.has_canonical_format and X.data.all() and X.data.flags.writeable):
        X = X.copy()
        X.sum_duplicates()
        X.eliminate_zeros()
    return X


class Coordinates:
    """Dense or canonical sparse rows: as they are, scaled to length 1, or centred first too."""

    def __init__(self, X: Matrix, *, unit_length: bool = False, centered: bool = False) -> None:
        self.shape: tuple[int, int] = X.shape
        self.is_sparse = issparse(X)
        self.is_centered = centered
        row_count, column_count = X.shape
        self.rows_per_block = max(VALUES_PER_BLOCK // column_count, 1)  # To densify at once.
        if self.is_sparse:
            stored = X.data, convert_to_indices(X.indptr), X.indices.astype(np.int32, copy=False)
        else:
            values = np.require(X, None, ["C", "W", "E", "A"]).ravel()
            stored = values, np.arange(row_count + 1) * column_count, np.empty(0, np.int32)
        frames = np.tile([0.0, 0.0, 1.0], (row_count, 1))
        self.rows = kernels.Rows(*stored, frames, column_count, unit_length)
        if unit_length:
            parallel_for(
                lambda start, stop: kernels.fill_unit_frames(self.rows, centered, start, stop),
                row_count,
                min_chunk=self.rows_per_block,
            )

    def __len__(self) -> int:
        return self.shape[0]

    def max(self) -> float:
        """Return an upper bound on the coordinates."""
        return 1.0 if self.rows.has_frames else float(self.rows.values.max(initial=0))

    def min(self) -> float:
        """Return a lower bound on the coordinates."""
        return -1.0 if self.rows.has_frames else float(self.rows.values.min(initial=0))

    def take(self, indices: IntArray, axis: int = 0) -> FloatArray:
        """Return dense rows, as `numpy.ndarray.take` does along axis 0."""
        return self.copy_rows(np.ravel(indices), 1.0).reshape(*np.shape(indices), self.shape[1])

    __getitem__ = take

    def copy_rows(
        self,
        indices: IntArray,
        scale: float,
        origin: FloatArray | None = None,
        out: NDArray[Any] | None = None,
    ) -> NDArray[Any]:
        """Return `coordinates[indices] * scale`. Only dense rows take `origin`, to subtract."""
        out = np.empty((len(indices), self.shape[1])) if out is None else out
        if self.is_sparse:
            kernels.copy_sparse_rows(self.rows, convert_to_indices(indices), scale, out)
        else:
            origin = np.zeros(self.shape[1]) if origin is None else origin
            kernels.copy_dense_rows(self.rows, convert_to_indices(indices), scale, origin, out)
        return out

    def project_onto(self, direction: FloatArray) -> FloatArray:
        """Return each row's product with a vector."""
        if self.is_sparse:
            base, shift, scale = self.rows.frames.T
            stored = csr_array((self.rows.values, self.rows.columns, self.rows.starts), self.shape)
            return (stored @ direction - (base + shift) * direction.sum()) * scale
        products = np.empty(len(self))

        def project_block(start: int, stop: int) -> None:
            products[start:stop] = np.einsum("id,d->i", self[np.arange(start, stop)], direction)

        parallel_for(
            project_block, len(self), min_chunk=self.rows_per_block, max_chunk=self.rows_per_block
        )
        return products

    def compute_pair_distances(
        self, norm: Norm, indices: IntArray, other: Coordinates, other_indices: IntArray
    ) -> FloatArray:
        """Return the distance from row `indices[p]` to the other's row `other_indices[p]`.

        For dense rows, `norm` must sum squared gaps.
        """
        distances = np.empty(len(indices))
        left = self.rows, convert_to_indices(indices)
        right = other.rows, convert_to_indices(other_indices)
        if self.is_sparse:
            kernels.compute_sparse_pairs(norm, *left, *right, distances)
        else:
            gaps = np.zeros((kernels.PAIR_BATCH_SIZE, self.shape[1]))
            kernels.compute_euclidean_pairs(norm, *left, *right, gaps, distances)
        return distances

    def compute_distance_matrix(
        self, norm: Norm, indices: IntArray, other: Coordinates, other_indices: IntArray
    ) -> FloatArray:
        """Return the distance from each row in `indices` to each of the other's `other_indices`."""
        shape = len(indices), len(other_indices)
        if min(shape) < 4:  # Too few to repay the copying.
            first = np.repeat(indices, shape[1])
            second = np.tile(other_indices, shape[0])
            return self.compute_pair_distances(norm, first, other, second).reshape(shape)
        distances = np.empty(shape)
        scale = 1 / norm.unit
        if self.is_sparse:
            right = other.rows, convert_to_indices(other_indices)
            for rows in split_range(shape[0], VECTOR_WIDTH):
                queries = self._transpose_coordinates(indices[rows], scale)
                kernels.compute_sparse_block(norm, *queries, *right, distances[rows])
            return distances
        step = max(self.rows_per_block, VECTOR_WIDTH)
        transposed = allocate_aligned((self.shape[1], VECTOR_WIDTH))
        for rows, columns in product(*(split_range(count, step) for count in shape)):
            left_rows = self.copy_rows(indices[rows], scale)
            right_rows = other.copy_rows(other_indices[columns], scale)
            block = np.empty((len(left_rows), len(right_rows)))
            kernels.compute_dense_block(norm, left_rows, right_rows, transposed, block)
            distances[rows, columns] = block
        return distances

    def gather_stored_values(
        self, indices: IntArray, scale: float
    ) -> tuple[FloatArray, IntArray, IntArray]:
        """Return sparse rows' scaled, uncentred values, with their row positions and columns."""
        starts = self.rows.starts[indices]
        counts = self.rows.starts[indices + 1] - starts
        positions = np.repeat(np.arange(len(indices)), counts)
        entries = np.arange(len(positions)) + (starts - np.cumsum(counts) + counts)[positions]
        values = self.rows.values[entries] * self.rows.frames[indices[positions], 2] * scale
        return values, positions, self.rows.columns[entries]

    def transpose_stored_values(
        self, indices: IntArray, scale: float
    ) -> tuple[FloatArray, IntArray]:
        """Return the values of up to VECTOR_WIDTH sparse rows, one to a lane, and their columns.

        After a row of zeros, the first result has a row for each of those columns.
        """
        values, lanes, columns = self.gather_stored_values(indices, scale)
        used_columns, slots = np.unique(columns, return_inverse=True)
        transposed = allocate_aligned((len(used_columns) + 1, VECTOR_WIDTH))
        transposed[slots + 1, lanes] = values
        return transposed, used_columns

    def _transpose_coordinates(
        self, indices: IntArray, scale: float
    ) -> tuple[FloatArray, IntArray]:
        """Return sparse rows as `compute_sparse_block` takes its queries."""
        column_count = self.shape[1]
        if self.is_centered:  # Their zeros are then not at 0, so every column counts.
            transposed = allocate_aligned((column_count + 1, VECTOR_WIDTH))
            transposed[1:, : len(indices)] = self.copy_rows(indices, scale).T
            return transposed, np.arange(column_count + 1)
        transposed, used_columns = self.transpose_stored_values(indices, scale)
        return transposed, np.append(used_columns, column_count).astype(np.int64)
