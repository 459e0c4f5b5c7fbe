"""The index that screens pairs on a GPU, and computes on the CPU the distances that decide.

Neighbours and counts therefore equal those of the exact CPU search.
"""

import math
from collections.abc import Iterator

import numpy as np
import torch

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.brute_force.heaps import NO_POINT
from crestline.kernels.parallel import parallel_for
from crestline.neighbors.brute_force.blocked_index import BlockedIndex, compute_gaussian_reach
from crestline.neighbors.brute_force.norm_index import NormIndex
from crestline.neighbors.brute_force.product_scan import (
    compute_gaussian_exponent,
    rerank_candidates,
)
from crestline.neighbors.brute_force.scaled_space import ROUNDING_MARGIN
from crestline.neighbors.brute_force.scans import RankFilter
from crestline.neighbors.coordinates import Coordinates, Matrix, split_range
from crestline.neighbors.gpu.bounds import GROUP_SIZE, DeviceProducts, Tile, get_available_bytes
from crestline.neighbors.index import Index, Neighbors

_PIPELINED_QUERY_COUNT = 1 << 15  # The kernels of such a batch fit in CUDA's launch queue.


def _select_smallest(bounds: torch.Tensor, count: int) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the `count` smallest of each row, and their columns.

    They lie in the `count` groups with the smallest minima, so `topk` reads only those.
    """
    groups = bounds.view(len(bounds), GROUP_SIZE, -1)
    group_count = groups.shape[2]
    best_groups = groups.amin(1).topk(min(count, group_count), largest=False, sorted=False).indices
    candidates = groups.gather(2, best_groups[:, None].expand(-1, GROUP_SIZE, -1)).flatten(1)
    values, positions = candidates.topk(min(count, bounds.shape[1]), largest=False, sorted=False)
    members = positions // best_groups.shape[1]
    return values, members * group_count + best_groups.gather(1, positions % best_groups.shape[1])


class CudaIndex(NormIndex):
    """For dense rows under a norm that sums squared gaps. Between calls it holds no tensors."""

    device = torch.device("cuda")

    def __reduce__(self) -> tuple[object, ...]:
        # A pickled model must load where there is no GPU, and its results there are the same.
        return NormIndex, (self.points, self.weights, self.metric, self.geometry)

    def select_points(self, indices: IntArray) -> Index:
        return type(self)(self.points[indices], self.weights[indices], self.metric, self.geometry)

    def _create_products(self, dtype: torch.dtype, point_indices: IntArray) -> DeviceProducts:
        return DeviceProducts(self.space, self.coordinates, point_indices, dtype, self.device)

    def _find_k_nearest(self, X: Matrix | None, k: int) -> Neighbors:
        return BlockedIndex._find_k_nearest(self, X, k)

    def _find_nearest_ranks(
        self, X: Matrix | None, indices: IntArray, k: int, rank_filter: RankFilter, title: str
    ) -> Neighbors:
        queries = self._prepare_queries(X)
        result = Neighbors(np.empty((len(indices), k)), np.empty((len(indices), k), np.int32))
        pending = np.arange(len(indices))
        for dtype, count in (torch.float16, k + k // 2 + 8), (torch.float64, 4 * k + 64):
            if not len(pending):
                return result
            products = self._create_products(dtype, rank_filter.rank_to_point)
            is_certain = np.empty(len(pending), bool)
            batches = self._iterate_candidates(
                products, queries, indices[pending], rank_filter, count
            )
            for batch, ranks, bounds in batches:
                is_certain[batch] = self._rerank(
                    products, queries, indices, rank_filter, ranks, bounds, pending[batch], result
                )
            del products  # Frees the device's copy of the points.
            pending = pending[~is_certain]
        # What remains has many ties, or is too far from the other points for any product.
        found = super()._find_nearest_ranks(X, indices[pending], k, rank_filter, title)
        result.distances[pending] = found.distances
        result.indices[pending] = found.indices
        return result

    def _iterate_candidates(
        self,
        products: DeviceProducts,
        queries: Coordinates,
        indices: IntArray,
        rank_filter: RankFilter,
        count: int,
    ) -> Iterator[tuple[slice, IntArray, FloatArray]]:
        """Yield batches of `indices` with their candidates, while the device screens the next."""
        # The candidates of a batch, 16 bytes each at most, take an eighth of the memory.
        batch_size = get_available_bytes(self.device) // (128 * count) + 1
        if products.is_resident:
            batch_size = min(batch_size, _PIPELINED_QUERY_COUNT)
        finished = None
        for batch in split_range(len(indices), batch_size):
            limits = rank_filter.limits[indices[batch]]
            ranks, bounds = self._find_candidates(products, queries, indices[batch], limits, count)
            if finished:
                yield finished
            finished = batch, ranks.cpu().numpy(), bounds.cpu().numpy()
        if finished:
            yield finished

    def _find_candidates(
        self,
        products: DeviceProducts,
        queries: Coordinates,
        indices: IntArray,
        limits: IntArray,
        count: int,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the ranks of each query's `count` lowest bounds, and a bound for all others."""
        shape = len(indices), count
        bounds = torch.full(shape, math.inf, dtype=products.dtype, device=self.device)
        ranks = torch.zeros(shape, dtype=torch.int32, device=self.device)
        for tile in products.iterate_tiles(queries, indices, limits):
            values, columns = _select_smallest(tile.lower_bounds, count)
            values = torch.cat([bounds[tile.queries], values], 1)
            candidates = torch.cat([ranks[tile.queries], columns.int() + tile.points.start], 1)
            bounds[tile.queries], positions = values.topk(count, largest=False, sorted=False)
            ranks[tile.queries] = candidates.gather(1, positions)
        ranks.masked_fill_(bounds == math.inf, NO_POINT)
        # The last step of the product rounds its result to the format.
        return ranks, bounds.amax(1).double() * (1 - 2 * products.unit_roundoff)

    def _rerank(
        self,
        products: DeviceProducts,
        queries: Coordinates,
        indices: IntArray,
        rank_filter: RankFilter,
        ranks: IntArray,
        bounds: FloatArray,
        positions: IntArray,
        result: Neighbors,
    ) -> BoolArray:
        """Write the nearest candidates to `result[positions]`; return where none is missing."""
        k = result.indices.shape[1]

        def compute_pairs(first: IntArray, second: IntArray) -> FloatArray:
            return queries.compute_pair_distances(self.norm, first, self.coordinates, second)

        def rerank_range(start: int, stop: int) -> None:
            rows = positions[start:stop]
            result.distances[rows], result.indices[rows] = rerank_candidates(
                compute_pairs, indices[rows], ranks[start:stop], rank_filter.rank_to_point, k
            )

        parallel_for(rerank_range, len(positions))
        farthest = products.space.to_squared(result.distances[positions, -1])
        return (bounds == np.inf) | (bounds > farthest * ROUNDING_MARGIN)

    def _iterate_float64_tiles(
        self, products: DeviceProducts, queries: Coordinates, limit: float
    ) -> Iterator[tuple[Tile, torch.Tensor, torch.Tensor]]:
        """Yield tiles of all pairs, their points' weights, and their errors near `limit`."""
        weights = torch.tensor(self.weights, device=self.device)
        limits = np.full(len(queries), self.size)
        for tile in products.iterate_tiles(queries, np.arange(len(queries)), limits):
            # A point at a squared distance t has |y|² ≤ 2|x|² + 2t.
            errors = products.relative_error * (8 * tile.query_squares[:, None].abs() + 6 * limit)
            bounds = tile.lower_bounds[:, : tile.points.stop - tile.points.start]
            tile = tile._replace(lower_bounds=bounds)
            yield tile, weights[tile.points], errors + 8 * products.absolute_error

    def _sum_weights_within(self, radius: float, X: Matrix | None) -> FloatArray:
        products = self._create_products(torch.float64, np.arange(self.size))
        limit = float(products.space.to_squared(radius))
        # Only sums of integers are independent of their order, as equal labels require.
        if (self.weights % 1).any() or self.weights.sum() > 2**53 or not limit < 2.0**700:
            return super()._sum_weights_within(radius, X)
        queries = self._prepare_queries(X)
        sums = np.zeros(len(queries))
        for tile, weights, errors in self._iterate_float64_tiles(products, queries, limit):
            is_within = tile.lower_bounds < limit / ROUNDING_MARGIN - errors
            is_uncertain = (tile.lower_bounds <= limit * ROUNDING_MARGIN) ^ is_within
            if is_uncertain.count_nonzero() > max(is_uncertain.numel() // 64, 1 << 16):
                return super()._sum_weights_within(radius, X)
            sums[tile.queries] += (tile.lower_bounds.copy_(is_within) @ weights).cpu().numpy()
            rows, columns = is_uncertain.nonzero().cpu().numpy().T
            rows = rows + tile.queries.start
            columns = columns + tile.points.start
            distances = queries.compute_pair_distances(self.norm, rows, self.coordinates, columns)
            np.add.at(sums, rows, self.weights[columns] * (distances < radius))
        return sums

    def _sum_gaussian_weights(self, width: float, tolerance: float, X: Matrix | None) -> FloatArray:
        products = self._create_products(torch.float64, np.arange(self.size))
        reach = compute_gaussian_reach(self.weights, width, tolerance)
        squared_width, squared_reach = products.space.to_squared([width, reach]).tolist()
        exponent, slope = compute_gaussian_exponent(self.space, width, reach)
        queries = self._prepare_queries(X)
        sums = np.zeros(len(queries))
        for tile, weights, errors in self._iterate_float64_tiles(products, queries, squared_reach):
            if not errors.max().item() * slope < tolerance / 2 * squared_width < 2.0**600:
                # The product cancels too much. The CPU moves its origin to each group of queries.
                return super()._sum_gaussian_weights(width, tolerance, X)
            ratios = tile.lower_bounds.div_(squared_width)
            terms = (ratios if exponent == 1 else ratios.square_()).neg_().exp_()
            sums[tile.queries] += (terms @ weights).cpu().numpy()
        return sums
