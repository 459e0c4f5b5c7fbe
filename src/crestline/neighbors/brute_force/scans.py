"""One group of queries, compared with the points a tile at a time."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.brute_force.heaps import Heaps, create_heaps, push_tile
from crestline.neighbors.brute_force.quantized_search import convert_heaps_to_neighbors
from crestline.neighbors.coordinates import split_range
from crestline.neighbors.index import Neighbors

POINTS_PER_TILE = 1024

type Reach = Callable[[], FloatArray | float]


class RankFilter(NamedTuple):
    """Restricts each query to the points whose rank is below its limit. Low ranks win ties."""

    point_to_rank: IntArray  # A permutation.
    rank_to_point: IntArray  # Its inverse.
    limits: IntArray  # (queries,)

    def select_queries(self, indices: IntArray) -> RankFilter:
        return self._replace(limits=self.limits[indices])

    def get_point_mask(self) -> BoolArray | None:
        """Return the points that any query may find, or None for all."""
        limit = self.limits.max()
        return None if limit == len(self.point_to_rank) else self.point_to_rank < limit

    def offer_tile(
        self, heaps: Heaps, tile: NDArray[np.floating], active: IntArray, points: IntArray
    ) -> None:
        """Offer the permitted entries of a tile to heaps of ranks."""
        ranks = self.point_to_rank[points]
        push_tile(heaps, np.ascontiguousarray(tile), active, ranks, self.limits)


class Scan:
    """The plain scan, in which `compute_block(queries, points)` computes every distance.

    A tile is for the queries `active`, which are positions in `query_indices`.
    """

    def __init__(
        self,
        compute_block: Callable[[IntArray, IntArray], FloatArray],
        query_indices: IntArray,
        point_count: int,
    ) -> None:
        self.compute_block = compute_block
        self.query_indices = query_indices
        self.point_count = point_count
        self.is_cancelled: Callable[[], bool] = bool

    def iterate_tiles(
        self, get_reach: Reach, point_mask: BoolArray | None = None
    ) -> Iterator[tuple[IntArray, IntArray]]:
        """Yield `(active, points)` that cover every pair within `get_reach()` in `point_mask`.

        The reach is one distance, or one for each query, and may decrease between tiles.
        """
        active = np.arange(len(self.query_indices))
        points = np.arange(self.point_count) if point_mask is None else np.flatnonzero(point_mask)
        for tile in split_range(len(points), POINTS_PER_TILE):
            if self.is_cancelled():
                return
            yield active, points[tile]

    def compute_distances(
        self, active: IntArray, points: IntArray, reach: FloatArray | float
    ) -> FloatArray:
        """Return a tile of distances. Those beyond `reach`, which broadcasts, may be infinite."""
        return self.compute_block(self.query_indices[active], points)

    def find_within(self, active: IntArray, points: IntArray, radius: float) -> BoolArray:
        """Return whether each pair of a tile is nearer than `radius`."""
        return self.compute_distances(active, points, radius) < radius

    def compute_squared_ratios(
        self, active: IntArray, points: IntArray, width: float, reach: float, tolerance: float
    ) -> FloatArray:
        """Return a tile of `(d/width)²`, to within `tolerance` wherever `d ≤ reach`."""
        with np.errstate(over="ignore"):
            return np.square(self.compute_distances(active, points, reach) / width)

    def find_nearest(
        self, k: int, rank_filter: RankFilter, reach: FloatArray | float = np.inf
    ) -> Neighbors:
        """Return the distances and ranks of each query's `k` nearest, which lie within `reach`."""
        heaps = create_heaps(len(self.query_indices), k)

        def get_reach() -> FloatArray:
            return np.minimum(heaps.distances[:, 0], reach)

        for active, points in self.iterate_tiles(get_reach, rank_filter.get_point_mask()):
            tile = self.compute_distances(active, points, get_reach()[active, None])
            rank_filter.offer_tile(heaps, tile, active, points)
        return convert_heaps_to_neighbors(heaps)
