"""A scan in which matrix products screen the pairs, and exact arithmetic decides."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple, cast

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.brute_force.heaps import NO_POINT, create_heaps
from crestline.kernels.norms import SquaredEuclidean
from crestline.neighbors.brute_force import scans
from crestline.neighbors.brute_force.cells import Cells
from crestline.neighbors.brute_force.products import DenseProducts, Products, SparseProducts
from crestline.neighbors.brute_force.scaled_space import ROUNDING_MARGIN, ScaledSpace
from crestline.neighbors.brute_force.scans import RankFilter, Reach, Scan
from crestline.neighbors.coordinates import Coordinates
from crestline.neighbors.index import Neighbors

_MAX_PAIRWISE_FRACTION = 1 / 6  # Beyond this fraction of a tile, computing all of it is faster.


class Screen(NamedTuple):
    """What the scans of one index share."""

    space: ScaledSpace
    points: Coordinates
    layout: Cells | FloatArray  # The cells of dense points, or the squared norms of sparse ones.

    def create_products(
        self, queries: Coordinates, indices: IntArray, dtype: type[np.floating]
    ) -> Products:
        if isinstance(self.layout, Cells):
            return DenseProducts(queries, indices, self.points, self.space.scale, dtype)
        return SparseProducts(queries, indices, self.points, self.space.scale, self.layout)


def rerank_candidates(
    compute_pairs: Callable[[IntArray, IntArray], FloatArray],
    query_indices: IntArray,
    ranks: IntArray,
    rank_to_point: IntArray,
    k: int,
) -> Neighbors:
    """Return the distances and ranks of the `k` nearest among each query's candidate `ranks`."""
    ranks = np.sort(ranks, axis=1)
    distances = np.full(ranks.shape, np.inf)
    is_found = ranks != NO_POINT
    queries = np.repeat(query_indices, is_found.sum(axis=1))
    distances[is_found] = compute_pairs(queries, rank_to_point[ranks[is_found]])
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return Neighbors(np.take_along_axis(distances, order, 1), np.take_along_axis(ranks, order, 1))


def compute_gaussian_exponent(space: ScaledSpace, width: float, reach: float) -> tuple[int, float]:
    """Return `p` with `(d/width)² = (squared ratio in the space)^p`, and its slope at `reach`."""
    return (2, 2 * reach / width) if isinstance(space.norm, SquaredEuclidean) else (1, 1.0)


class ProductScan(Scan):
    def __init__(self, screen: Screen, queries: Coordinates, query_indices: IntArray) -> None:
        def compute_block(indices: IntArray, points: IntArray) -> FloatArray:
            return queries.compute_distance_matrix(self.space.norm, indices, screen.points, points)

        super().__init__(compute_block, query_indices, len(screen.points))
        self.screen = screen
        self.space = screen.space
        self.queries = queries
        self.fast_products = screen.create_products(queries, query_indices, np.float32)

    @cached_property
    def _precise_products(self) -> Products:
        if self.queries.is_sparse:
            return self.fast_products
        return self.screen.create_products(self.queries, self.query_indices, np.float64)

    def iterate_tiles(
        self, get_reach: Reach, point_mask: BoolArray | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        return self._iterate_nearest_tiles(
            lambda: self.space.to_squared(get_reach()) * ROUNDING_MARGIN, point_mask
        )

    def _iterate_nearest_tiles(
        self, get_squared_reach: Reach, point_mask: BoolArray | None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield the nearest cells first, each only for the queries that have it in range."""
        if not isinstance(cells := self.screen.layout, Cells):
            yield from super().iterate_tiles(get_squared_reach, point_mask)
            return
        radii = cells.radii * ROUNDING_MARGIN
        center_bounds = cast(DenseProducts, self.fast_products).compute_lower_bounds(
            np.arange(len(self.query_indices)), np.arange(len(radii)), Coordinates(cells.centers)
        )
        center_bounds = center_bounds.copy()
        cell_distances = np.sqrt(np.maximum(center_bounds.min(axis=0), 0), dtype=np.float64)
        remaining = np.argsort(cell_distances, kind="stable")
        overflow = np.empty(0, np.int64)
        in_range = np.zeros(len(self.query_indices), bool)
        while not self.is_cancelled():
            reach = np.sqrt(np.maximum(get_squared_reach(), 0))
            remaining = remaining[cell_distances[remaining] <= reach.max() + radii[remaining]]
            # The overflow belongs to the last cell, and is for the queries in range of that.
            points = overflow
            is_active = in_range & bool(len(overflow))
            while len(points) < scans.POINTS_PER_TILE and len(remaining):
                cell = remaining[0]
                remaining = remaining[1:]
                members = cells.members[cell]
                members = members if point_mask is None else members[point_mask[members]]
                in_range = center_bounds[:, cell] <= (reach + radii[cell]) ** 2
                if len(members) and in_range.any():
                    points = np.append(points, members)
                    is_active |= in_range
            if not len(points):
                return
            points, overflow = np.split(points, [scans.POINTS_PER_TILE])
            yield np.flatnonzero(is_active), points

    def _compute_pairs(self, queries: IntArray, points: IntArray) -> FloatArray:
        norm = self.space.norm
        return self.queries.compute_pair_distances(norm, queries, self.screen.points, points)

    def _compute_masked(
        self, active: IntArray, points: IntArray, mask: BoolArray
    ) -> tuple[IntArray, FloatArray]:
        """Return the flat positions of a tile's masked pairs, and their distances."""
        positions = np.flatnonzero(mask)
        queries = self.query_indices[active]
        if len(positions) > _MAX_PAIRWISE_FRACTION * mask.size:
            return positions, self.compute_block(queries, points).ravel()[positions]
        rows, columns = np.divmod(positions, len(points))
        return positions, self._compute_pairs(queries[rows], points[columns])

    def compute_distances(
        self, active: IntArray, points: IntArray, reach: FloatArray | float
    ) -> FloatArray:
        bounds = self._precise_products.compute_lower_bounds(active, points)
        in_range = (bounds <= self.space.to_squared(reach) * ROUNDING_MARGIN) & (reach >= 0)
        distances = np.full(bounds.shape, np.inf)
        np.put(distances, *self._compute_masked(active, points, in_range))
        return distances

    def find_within(self, active: IntArray, points: IntArray, radius: float) -> BoolArray:
        limit = float(self.space.to_squared(radius))
        if not limit < 2.0**120:  # Every bound is far below this, and float32 can hold it.
            return np.ones((len(active), len(points)), bool)
        products = self.fast_products
        if products.compute_error_bounds(limit)[active].max() > limit / 64:
            products = self._precise_products
        bounds = products.compute_lower_bounds(active, points)
        errors = products.compute_error_bounds(limit)[active, None]
        is_within = bounds < (limit / ROUNDING_MARGIN - errors).astype(bounds.dtype)
        is_uncertain = (bounds <= limit * (1 + 1e-6)) ^ is_within
        positions, distances = self._compute_masked(active, points, is_uncertain)
        np.put(is_within, positions, distances < radius)
        return is_within

    def compute_squared_ratios(
        self, active: IntArray, points: IntArray, width: float, reach: float, tolerance: float
    ) -> FloatArray:
        squared_width = self.space.to_squared(width)
        exponent, slope = compute_gaussian_exponent(self.space, width, reach)
        errors = self._precise_products.compute_error_bounds(float(self.space.to_squared(reach)))
        if not errors[active].max() * slope < tolerance * squared_width < np.inf:
            return super().compute_squared_ratios(active, points, width, reach, tolerance)
        ratios = cast(FloatArray, self._precise_products.compute_lower_bounds(active, points))
        with np.errstate(over="ignore"):
            ratios *= 1 / squared_width
            return ratios if exponent == 1 else np.square(ratios, out=ratios)

    def find_nearest(
        self, k: int, rank_filter: RankFilter, reach: FloatArray | float = np.inf
    ) -> Neighbors:
        # With a few spare candidates, the largest bound kept nearly always exceeds the k-th square.
        heaps = create_heaps(len(self.query_indices), k + k // 4 + 2)
        largest = heaps.distances[:, 0]
        point_mask = rank_filter.get_point_mask()
        for active, points in self._iterate_nearest_tiles(lambda: largest, point_mask):
            bounds = self.fast_products.compute_lower_bounds(active, points)
            rank_filter.offer_tile(heaps, bounds, active, points)
        distances, ranks = rerank_candidates(
            self._compute_pairs, self.query_indices, heaps.indices, rank_filter.rank_to_point, k
        )
        is_uncertain = largest <= self.space.to_squared(distances[:, -1]) * ROUNDING_MARGIN
        if len(uncertain := np.flatnonzero(is_uncertain & (heaps.indices[:, 0] != NO_POINT))):
            # Many tie, or float32 is too coarse: compute all that may be as near as the k-th.
            scan = ProductScan(self.screen, self.queries, self.query_indices[uncertain])
            scan.is_cancelled = self.is_cancelled
            distances[uncertain], ranks[uncertain] = Scan.find_nearest(
                scan, k, rank_filter.select_queries(uncertain), distances[uncertain, -1]
            )
        return Neighbors(distances, ranks)
