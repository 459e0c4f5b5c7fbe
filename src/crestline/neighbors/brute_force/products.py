"""Lower bounds on squared distances in the scaled space, from |x|² + |y|² - 2x·y.

The formula is one matrix product, but it cancels: its error grows with |x|² + |y|², and not with
the distance. So the origin is placed among the queries, and the worst error is subtracted.
"""

import functools
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.rows import compute_sparse_products
from crestline.kernels.simd import VECTOR_WIDTH, allocate_aligned
from crestline.neighbors.coordinates import Coordinates, convert_to_indices, split_range

_MAX_SQUARED_NORM = 2.0**100  # Queries beyond this could overflow float32.


class Products(Protocol):
    """Bounds from one group of queries to any points."""

    is_usable: bool

    def compute_lower_bounds(self, active: IntArray, points: IntArray) -> NDArray[np.floating]:
        """Return a tile of lower bounds on squared distances. The next call may overwrite it."""

    def compute_error_bounds(self, limit: float) -> FloatArray:
        """Return for each query how far below `limit` a bound must be for the square to be too."""


def _compute_relative_error(term_count: int, dtype: type[np.floating]) -> float:
    """Return the most that rounding moves the formula or the exact sum, over |x|² + |y|²."""
    return (4 * term_count + 24) * float(np.finfo(dtype).eps) / 2


class DenseProducts:
    def __init__(
        self,
        queries: Coordinates,
        query_indices: IntArray,
        points: Coordinates,
        scale: float,
        dtype: type[np.floating],
    ) -> None:
        column_count = points.shape[1]
        self._points = points
        self._scale = scale
        self._error = _compute_relative_error(column_count, dtype)
        self._underflow = 64 * column_count * float(np.finfo(dtype).tiny)
        # Two more columns hold the squared norms, so that the product is the whole formula.
        self._left = np.empty((len(query_indices), column_count + 2), dtype)
        self._right = np.empty((0, column_count + 2), dtype)
        self._tile = np.empty(0, dtype)
        with np.errstate(all="ignore"):
            sample = query_indices[:: len(query_indices) // 16 + 1]
            self._origin = np.median(queries.copy_rows(sample, scale), axis=0)
            self._squares = self._fill_rows(queries, query_indices, self._left).astype(np.float64)
            largest = np.maximum(self._origin @ self._origin, self._squares.max())
            self.is_usable = bool(largest < _MAX_SQUARED_NORM)
            self._left[:, :-2] *= -2
            self._left[:, -2] = 1
            self._left[:, -1] = self._subtract_error(self._squares)

    def _fill_rows(self, rows: Coordinates, indices: IntArray, out: NDArray[Any]) -> NDArray[Any]:
        """Write centred rows to `out`, and return their squared norms."""
        rows.copy_rows(indices, self._scale, self._origin, out)
        return np.vecdot(out[:, :-2], out[:, :-2])

    def _subtract_error(self, squares: NDArray[np.floating]) -> NDArray[np.floating]:
        return squares * (1 - self._error) - self._underflow

    def compute_lower_bounds(
        self, active: IntArray, points: IntArray, rows: Coordinates | None = None
    ) -> NDArray[np.floating]:
        """With `rows`, `points` indexes those."""
        if len(points) > len(self._right):
            self._right = np.ones((len(points), self._left.shape[1]), self._left.dtype)
            self._tile = allocate_aligned((len(self._left) * len(points),), self._left.dtype)
        right = self._right[: len(points)]
        right[:, -2] = self._subtract_error(self._fill_rows(rows or self._points, points, right))
        left = self._left if len(active) == len(self._left) else self._left[active]
        tile = self._tile[: len(active) * len(points)].reshape(len(active), len(points))
        return np.matmul(left, right.T, out=tile)

    def compute_error_bounds(self, limit: float) -> FloatArray:
        # A point at a squared distance t has |y|² ≤ 2|x|² + 2t.
        return self._error * (8 * self._squares + 6 * limit) + 4 * self._underflow


class SparseProducts:
    """The origin cannot move without filling in the zeros, so these are always float64."""

    def __init__(
        self,
        queries: Coordinates,
        query_indices: IntArray,
        points: Coordinates,
        scale: float,
        point_squares: FloatArray,
    ) -> None:
        """`point_squares` is the result of `sum_stored_squares` for all points."""
        column_count = points.shape[1]
        self._queries = queries
        self._query_indices = query_indices
        self._points = points
        self._scale = scale
        self._point_squares = point_squares
        self._squares = sum_stored_squares(queries, query_indices, scale)
        self.is_usable = bool(self._squares.max() < _MAX_SQUARED_NORM)
        max_stored = max(np.diff(queries.rows.starts).max(), np.diff(points.rows.starts).max())
        term_count = column_count if points.is_centered else 2 * max_stored
        self._error = _compute_relative_error(term_count, np.float64)
        self._underflow = 64 * column_count * float(np.finfo(np.float64).tiny)
        self._column_to_slot = np.zeros(column_count, np.int32)

    def compute_lower_bounds(self, active: IntArray, points: IntArray) -> FloatArray:
        tile = np.empty((len(active), len(points)))
        indices = self._query_indices[active]
        right = self._points.rows, convert_to_indices(points), -2 * self._scale
        for rows in split_range(len(active), VECTOR_WIDTH):
            transposed, columns = self._queries.transpose_stored_values(indices[rows], self._scale)
            self._column_to_slot[columns] = np.arange(1, len(columns) + 1)
            compute_sparse_products(transposed, self._column_to_slot, *right, tile[rows])
            self._column_to_slot[columns] = 0
        tile += self._squares[active, None] * (1 - self._error) - self._underflow
        tile += self._point_squares[points] * (1 - self._error)
        if self._points.is_centered:  # Centring both rows removes the mean of their difference.
            query_means = self._compute_means(self._queries, indices)
            gaps = query_means[:, None] - self._compute_means(self._points, points)
            tile -= self._points.shape[1] * gaps * gaps
        return tile

    def _compute_means(self, rows: Coordinates, indices: IntArray) -> FloatArray:
        base, shift, scale = rows.rows.frames[indices].T
        return (base + shift) * scale * self._scale

    def compute_error_bounds(self, limit: float) -> FloatArray:
        largest = self._point_squares.max() if self._points.is_centered else 0
        return self._error * (8 * self._squares + 6 * limit + 4 * largest) + 4 * self._underflow


def sum_stored_squares(rows: Coordinates, indices: IntArray, scale: float) -> FloatArray:
    """Return the squared norms of sparse rows, scaled but not centred."""
    with np.errstate(over="ignore"):
        values, positions, _ = rows.gather_stored_values(indices, scale)
        return np.bincount(positions, values * values, len(indices)).astype(np.float64)


_get_thread_controller = functools.cache(ThreadpoolController)
_limit_lock = threading.Lock()
_active_limits: list[Any] = []  # The limit in force, once for each search under it.


@contextmanager
def limit_blas_threads() -> Iterator[None]:
    """Keep BLAS from starting threads under ours, which would also change its rounding.

    The setting is process-wide, so only the last of several concurrent searches restores it.
    """
    with _limit_lock:
        _active_limits.append(
            _active_limits[0]
            if _active_limits
            else _get_thread_controller().limit(limits=1, user_api="blas")
        )
    try:
        yield
    finally:
        with _limit_lock:
            limit = _active_limits.pop()
            if not _active_limits:
                limit.restore_original_limits()
