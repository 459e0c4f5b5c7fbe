"""The index for rows of many columns, dense or sparse, which stay as the user stored them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import cached_property, partial

import numpy as np
from scipy.sparse import issparse

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.norms import Cosine, Euclidean, SquaredEuclidean
from crestline.neighbors.brute_force.blocked_index import BlockedIndex
from crestline.neighbors.brute_force.cells import Cells, build_cells, group_by_label
from crestline.neighbors.brute_force.dense_search import (
    InvertedFile,
    search_all_cells,
    search_all_points,
)
from crestline.neighbors.brute_force.product_scan import ProductScan, Screen
from crestline.neighbors.brute_force.products import limit_blas_threads, sum_stored_squares
from crestline.neighbors.brute_force.quantized_search import (
    convert_neighbors_to_heaps,
    find_nearest_centers,
)
from crestline.neighbors.brute_force.scaled_space import ScaledSpace
from crestline.neighbors.brute_force.scans import Scan
from crestline.neighbors.coordinates import (
    Coordinates,
    Matrix,
    canonicalize_sparse,
    convert_to_dense,
    split_range,
)
from crestline.neighbors.deduplicate import group_equal_rows
from crestline.neighbors.directions import DirectionSpace
from crestline.neighbors.index import Index, Neighbors
from crestline.neighbors.kd_tree.index import Geometry
from crestline.neighbors.metrics import Metric

PRODUCT_NORMS = Euclidean, SquaredEuclidean, Cosine  # The norms that a matrix product can screen.
COARSE_CELL_SIZE = 1024
FINE_CELL_SIZE = 128
# To seed an exact search, a query is compared with this many points for each neighbour.
SEED_POINTS_PER_NEIGHBOR = 24
# A product is efficient from some hundreds of queries, and they must be near one another.
_MIN_GROUP_SIZE, _MAX_GROUP_SIZE = 64, 1024


class NormIndex(BlockedIndex[Coordinates]):
    """Its distances have the same bits as the kd-tree's. Dense rows need a product norm."""

    def __init__(self, points: Matrix, weights: FloatArray, metric: Metric, geometry: Geometry):
        self.points = points
        self.weights = weights
        self.metric = metric
        self.geometry = geometry
        self.coordinates = metric.create_coordinates(points)
        largest = max(self.coordinates.max(), -self.coordinates.min())
        self.norm = geometry.create_norm(largest)
        self.space = ScaledSpace.from_points(self.norm, self.coordinates, largest)

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.points, self.weights, self.metric, self.geometry)

    def select_points(self, indices: IntArray) -> Index:
        return NormIndex(self.points[indices], self.weights[indices], self.metric, self.geometry)

    @cached_property
    def direction_space(self) -> DirectionSpace:
        return DirectionSpace(self.coordinates, spherical=self.norm.spherical)

    @cached_property
    def _cells(self) -> Cells:
        """The cells that an exact search visits or skips."""
        return build_cells(self.space, self.coordinates, COARSE_CELL_SIZE)

    @cached_property
    def _inverted_file(self) -> InvertedFile:
        """The cells of an approximate search, which also seeds an exact one."""
        return InvertedFile(self.space, self.coordinates, FINE_CELL_SIZE)

    @cached_property
    def _screen(self) -> Screen:
        if not self.coordinates.is_sparse:
            return Screen(self.space, self.coordinates, self._cells)
        squares = sum_stored_squares(self.coordinates, np.arange(self.size), self.space.scale)
        return Screen(self.space, self.coordinates, squares)

    def estimate_screened_count(self, sample: IntArray, reach: FloatArray) -> float:
        """Return the mean number of dense points in the cells within `reach` of sample points."""
        centers = Coordinates(self._cells.centers)
        distances = self.space.scale * self.coordinates.compute_distance_matrix(
            self.space.euclidean_norm, sample, centers, np.arange(len(centers))
        )
        in_range = distances - self._cells.radii <= np.sqrt(self.space.to_squared(reach))[:, None]
        return float((in_range @ self._cells.sizes).mean())

    def query(self, X: Matrix, k: int) -> Neighbors:
        if self.coordinates.is_sparse or not issparse(X):
            return super().query(X, k)
        chunks = split_range(X.shape[0], 8 * self.coordinates.rows_per_block)
        results = [self._find_k_nearest(X[chunk].toarray(), k) for chunk in chunks]
        return Neighbors(*map(np.concatenate, zip(*results, strict=True)))

    def probe_neighbors(self, indices: IntArray, k: int) -> Neighbors:
        if self.coordinates.is_sparse:
            return super().probe_neighbors(indices, k)
        queries = self._prepare_queries(self.points[indices])
        return search_all_points(self.space, queries, self.coordinates, k)

    def _find_k_nearest(self, X: Matrix | None, k: int) -> Neighbors:
        if self.coordinates.is_sparse:
            return super()._find_k_nearest(X, k)
        queries = self._prepare_queries(X)
        seed_count = SEED_POINTS_PER_NEIGHBOR * k
        heaps = convert_neighbors_to_heaps(self._inverted_file.find_nearest(queries, k, seed_count))
        return search_all_cells(self.space, queries, self.coordinates, self._cells, heaps)

    def _prepare_queries(self, X: Matrix | None) -> Coordinates:
        if X is None:
            return self.coordinates
        convert = canonicalize_sparse if self.coordinates.is_sparse else convert_to_dense
        return self.metric.create_coordinates(convert(X))

    def _compute_block(
        self, queries: Coordinates, indices: IntArray, points: IntArray
    ) -> FloatArray:
        return queries.compute_distance_matrix(self.norm, indices, self.coordinates, points)

    def _compute_pairs(self, first: IntArray, second: IntArray) -> FloatArray:
        return self.coordinates.compute_pair_distances(self.norm, first, self.coordinates, second)

    def _limit_threads(self) -> AbstractContextManager[object]:
        return limit_blas_threads()

    def _group_queries(self, queries: Coordinates, indices: IntArray) -> list[IntArray]:
        screen = self._screen  # Built here, before the threads start.
        if not isinstance(cells := screen.layout, Cells):
            return super()._group_queries(queries, indices)
        if queries is self.coordinates:
            labels = cells.point_to_cell[indices]
        else:
            labels = find_nearest_centers(self.space, queries, indices, cells.centers, 1)[:, 0]
        # Small inputs get small groups, so that every thread has some.
        max_size = min(max(len(indices) // 16, 2 * _MIN_GROUP_SIZE), _MAX_GROUP_SIZE)
        groups = [indices[:0]]
        for positions in group_by_label(labels, len(cells.radii)):
            if len(groups[-1]) < _MIN_GROUP_SIZE:
                groups[-1] = np.append(groups[-1], indices[positions])
            elif len(positions):
                groups.append(indices[positions])
        return [
            part for group in groups for part in np.array_split(group, -(-len(group) // max_size))
        ]

    def _create_scan(self, queries: Coordinates, indices: IntArray) -> Scan:
        if self.geometry.norm in PRODUCT_NORMS:
            scan = ProductScan(self._screen, queries, indices)
            if scan.fast_products.is_usable:
                return scan
        return super()._create_scan(queries, indices)

    def _sum_in_sorted_order(
        self, compute_sums: Callable[[Matrix | None], FloatArray], X: Matrix | None
    ) -> FloatArray:
        """A sum's rounding depends on the other rows in its group, so new rows are sorted first."""
        if X is None or self.coordinates.is_sparse:
            return compute_sums(X)
        X = convert_to_dense(X)
        groups = group_equal_rows(X)
        return compute_sums(X[groups.first_row])[groups.inverse_indices]

    def sum_weights_within(self, radius: float, X: Matrix | None = None) -> FloatArray:
        return self._sum_in_sorted_order(partial(self._sum_weights_within, radius), X)

    def sum_gaussian_weights(
        self, width: float, tolerance: float, X: Matrix | None = None
    ) -> FloatArray:
        return self._sum_in_sorted_order(partial(self._sum_gaussian_weights, width, tolerance), X)

    # These take rows in sorted order. The GPU backend overrides them.

    def _sum_weights_within(self, radius: float, X: Matrix | None) -> FloatArray:
        return super().sum_weights_within(radius, X)

    def _sum_gaussian_weights(self, width: float, tolerance: float, X: Matrix | None) -> FloatArray:
        return super().sum_gaussian_weights(width, tolerance, X)
