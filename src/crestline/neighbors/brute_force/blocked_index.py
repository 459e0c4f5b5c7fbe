"""Answering every query from tiles of the distance matrix, in memory linear in the points."""

import math
import threading
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import product

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.brute_force.heaps import NO_POINT
from crestline.kernels.parallel import parallel_for
from crestline.kernels.sorting import invert_permutation, sort_with_indices
from crestline.neighbors.brute_force.quantized_search import run_tasks
from crestline.neighbors.brute_force.scans import RankFilter, Scan
from crestline.neighbors.coordinates import Matrix, split_range
from crestline.neighbors.index import Index, NeighborCallback, Neighbors
from crestline.neighbors.kd_tree.components import merge_components

_QUERIES_PER_GROUP = 128
_VALUES_PER_CHUNK = 1 << 16  # The distances or neighbours in one task.


def compute_gaussian_reach(weights: FloatArray, width: float, tolerance: float) -> float:
    """Return the distance beyond which all the weight adds under a tenth of `tolerance`."""
    return width * math.sqrt(math.log(10 * max(weights.sum(), 1) / tolerance))


class BlockedIndex[Queries](Index):
    """A subclass computes tiles, and may skip or screen some.

    `Queries` is the form of the rows that it computes distances from.
    """

    _cached_neighbors: Neighbors | None = None  # Searches are slow, so the widest is kept.

    @abstractmethod
    def _prepare_queries(self, X: Matrix | None) -> Queries:
        """Convert new rows; None stands for the points."""

    @abstractmethod
    def _compute_block(self, queries: Queries, indices: IntArray, points: IntArray) -> FloatArray:
        """Return the distance from each of the queries `indices` to each of `points`."""

    @abstractmethod
    def _compute_pairs(self, first: IntArray, second: IntArray) -> FloatArray:
        """Compute one chunk of `compute_pair_distances`."""

    def _limit_threads(self) -> AbstractContextManager[object]:
        """Return the context in which distances are computed."""
        return nullcontext()

    def _group_queries(self, queries: Queries, indices: IntArray) -> list[IntArray]:
        """Split the queries `indices`, in a way that does not depend on the thread count."""
        return np.array_split(indices, -(-len(indices) // _QUERIES_PER_GROUP))

    def _create_scan(self, queries: Queries, indices: IntArray) -> Scan:
        return Scan(partial(self._compute_block, queries), indices, self.size)

    def _count_queries(self, X: Matrix | None) -> int:
        return self.size if X is None else X.shape[0]

    def _run_scans(
        self,
        process: Callable[[Scan], object],
        title: str,
        X: Matrix | None,
        indices: IntArray | None = None,
    ) -> None:
        """Call `process` on scans that cover the queries `indices`, by default all."""
        indices = np.arange(self._count_queries(X)) if indices is None else indices
        if not len(indices):
            return
        queries = self._prepare_queries(X)
        cancelled = threading.Event()  # One scan can be too long for Ctrl-C to wait for.

        def process_group(group: IntArray) -> None:
            try:
                scan = self._create_scan(queries, group)
                scan.is_cancelled = cancelled.is_set
                process(scan)
            except BaseException:
                cancelled.set()
                raise

        with self._limit_threads():
            try:
                groups = self._group_queries(queries, indices)
                run_tasks(process_group, [(group,) for group in groups], title)
            finally:
                cancelled.set()

    def _find_nearest_ranks(
        self, X: Matrix | None, indices: IntArray, k: int, rank_filter: RankFilter, title: str
    ) -> Neighbors:
        """Return the distances and ranks of the `k` nearest, for each of the queries `indices`.

        `indices` is sorted by limit. A list that is not full ends with infinity and `NO_POINT`.
        """
        shape = len(rank_filter.limits), k
        distances = np.empty(shape)
        ranks = np.empty(shape, np.int32)

        def search_group(scan: Scan) -> None:
            group = scan.query_indices
            distances[group], ranks[group] = scan.find_nearest(k, rank_filter.select_queries(group))

        self._run_scans(search_group, title, X, indices)
        return Neighbors(distances[indices], ranks[indices])

    def _find_k_nearest(self, X: Matrix | None, k: int) -> Neighbors:
        """Return each query's nearest points. A point finds itself among them."""
        ranks = np.arange(self.size, dtype=np.int32)
        count = self._count_queries(X)
        rank_filter = RankFilter(ranks, ranks, np.full(count, self.size, np.int32))
        return self._find_nearest_ranks(X, np.arange(count), k, rank_filter, "Finding neighbours")

    def _get_neighbors(self, k: int) -> Neighbors:
        """Return a view of the cached lists, after a search if they are too short."""
        cached = self._cached_neighbors
        if cached is None or cached.indices.shape[1] < k:
            distances, indices = self._find_k_nearest(None, k + 1)
            # Nearly every point is its own nearest. The others are moved to the front.
            for row in np.flatnonzero(indices[:, 0] != np.arange(self.size)):
                order = np.roll(np.argsort(indices[row] == row, kind="stable"), 1)
                distances[row] = distances[row, order]
                indices[row] = indices[row, order]
            cached = self._cached_neighbors = Neighbors(distances[:, 1:], indices[:, 1:])
        return Neighbors(cached.distances[:, :k], cached.indices[:, :k])

    def map_neighbors(self, k: int, callback: NeighborCallback) -> None:
        distances, indices = self._get_neighbors(k)

        def visit_block(rows: slice) -> None:
            block = Neighbors(distances[rows].copy(), indices[rows].copy())
            callback(np.arange(rows.start, rows.stop, dtype=np.int32), block)

        step = _VALUES_PER_CHUNK // k + 1
        run_tasks(visit_block, [(rows,) for rows in split_range(self.size, step)])

    def query(self, X: Matrix, k: int) -> Neighbors:
        distances, indices = self._find_k_nearest(X, k)
        return Neighbors(np.ascontiguousarray(distances), np.ascontiguousarray(indices))

    def find_nearest_below(
        self, keys: FloatArray | IntArray, limits: FloatArray | IntArray, X: Matrix | None = None
    ) -> tuple[FloatArray, IntArray]:
        sorted_keys, order = sort_with_indices(keys)
        rank_limits = np.searchsorted(sorted_keys, limits).astype(np.int32)
        rank_filter = RankFilter(invert_permutation(order), order, rank_limits)
        distances = np.full(len(limits), np.inf)
        ranks = np.full(len(limits), NO_POINT, np.int32)
        if X is None:
            self._search_cached_neighbors(rank_filter, distances, ranks)
        remaining = np.flatnonzero((ranks == NO_POINT) & (rank_limits > 0))
        # Queries with similar limits share a group, which can then skip more points.
        remaining = remaining[np.argsort(rank_limits[remaining], kind="stable")]
        found = self._find_nearest_ranks(X, remaining, 1, rank_filter, "Linking rows")
        distances[remaining] = found.distances[:, 0]
        ranks[remaining] = found.indices[:, 0]
        nearest = np.where(ranks == NO_POINT, -1, order.take(ranks, mode="clip"))
        return distances, nearest.astype(np.int32)

    def _search_cached_neighbors(
        self, rank_filter: RankFilter, distances: FloatArray, ranks: IntArray
    ) -> None:
        """Fill in the results of the points that find theirs in themselves or their neighbours."""
        point_to_rank, _, limits = rank_filter
        if (cached := self._cached_neighbors) is not None:
            query_indices = np.flatnonzero(limits)

            def search_lists(chunk: slice) -> None:
                queries = query_indices[chunk]
                neighbor_ranks = point_to_rank[cached.indices[queries]]
                lists = cached.distances[queries]
                permitted = np.where(neighbor_ranks < limits[queries, None], lists, np.inf)
                best = permitted.min(axis=1)
                best_ranks = np.where(permitted == best[:, None], neighbor_ranks, NO_POINT).min(1)
                is_certain = best < lists[:, -1]  # A tie with the last may continue past the list.
                distances[queries[is_certain]] = best[is_certain]
                ranks[queries[is_certain]] = best_ranks[is_certain]

            step = _VALUES_PER_CHUNK // cached.indices.shape[1] + 1
            run_tasks(search_lists, [(chunk,) for chunk in split_range(len(query_indices), step)])
        finds_itself = point_to_rank < limits
        distances[finds_itself] = 0
        ranks[finds_itself] = point_to_rank[finds_itself]

    def sum_weights_within(self, radius: float, X: Matrix | None = None) -> FloatArray:
        sums = np.zeros(self._count_queries(X))
        is_unweighted = (self.weights == 1).all()

        def sum_group(scan: Scan) -> None:
            for active, points in scan.iterate_tiles(lambda: radius):
                is_within = scan.find_within(active, points, radius)
                sums[scan.query_indices[active]] += (
                    is_within.view(np.uint8).sum(axis=1, dtype=np.int32)
                    if is_unweighted
                    else np.einsum("qp,p->q", is_within, self.weights[points])
                )

        self._run_scans(sum_group, "Counting neighbours", X)
        return sums

    def sum_gaussian_weights(
        self, width: float, tolerance: float, X: Matrix | None = None
    ) -> FloatArray:
        sums = np.zeros(self._count_queries(X))
        reach = compute_gaussian_reach(self.weights, width, tolerance)

        def sum_group(scan: Scan) -> None:
            for active, points in scan.iterate_tiles(lambda: reach):
                terms = scan.compute_squared_ratios(active, points, width, reach, tolerance / 2)
                # The exponential is many times slower where its result is subnormal.
                np.exp(np.negative(np.clip(terms, 0, 700, out=terms), out=terms), out=terms)
                group_sums = np.einsum("qp,p->q", terms, self.weights[points])
                sums[scan.query_indices[active]] += group_sums

        self._run_scans(sum_group, "Summing densities", X)
        return sums

    def find_max_across_labels(
        self, labels: IntArray, values: FloatArray, radius: float
    ) -> FloatArray:
        maxima = np.full(self.size, -np.inf)

        def search_group(scan: Scan) -> None:
            for active, points in scan.iterate_tiles(lambda: radius):
                queries = scan.query_indices[active]
                is_across = labels[queries, None] != labels[points]
                if is_across.any():
                    is_across &= scan.find_within(active, points, radius)
                    found = np.where(is_across, values[points], -np.inf).max(axis=1)
                    maxima[queries] = np.maximum(maxima[queries], found)

        self._run_scans(search_group, "Finding borders", None)
        return maxima

    def connect_overlapping_balls(
        self, radii: FloatArray, known: IntArray | None = None, greedy: bool = False
    ) -> IntArray:
        if greedy:
            return super().connect_overlapping_balls(radii, known, greedy)
        labels = np.arange(self.size) if known is None else known
        if (cached := self._cached_neighbors) is not None:
            rows, columns = np.nonzero(cached.distances <= radii[:, None] + radii[cached.indices])
            labels = merge_components(labels, rows, cached.indices[rows, columns])
        remaining = np.argsort(-radii, kind="stable")[: np.count_nonzero(radii >= 0)]
        batch_size = 64
        # The largest balls often join most of the rest, so batches start small. An edge into the
        # largest component is found from its other end.
        while len(remaining):
            largest_label = np.bincount(labels[remaining]).argmax()
            batch = np.flatnonzero(labels[remaining] != largest_label)[:batch_size]
            if not len(batch):
                break
            edges = self._find_component_edges(remaining[batch], remaining, radii, labels)
            labels = merge_components(labels, *edges)
            remaining = np.delete(remaining, batch)
            batch_size *= 8
        return labels

    def _find_component_edges(
        self, query_indices: IntArray, balls: IntArray, radii: FloatArray, labels: IntArray
    ) -> tuple[IntArray, IntArray]:
        """Return the pairs of labels for which a query's ball overlaps one of `balls`."""
        ball_radii = np.full(self.size, -np.inf)
        ball_radii[balls] = radii[balls]
        max_radius = ball_radii.max()
        edge_keys = [np.empty(0, np.int64)]

        def search_group(scan: Scan) -> None:
            query_labels = labels[scan.query_indices].astype(np.int64)
            query_radii = radii[scan.query_indices]
            is_mixed = (query_labels != query_labels[0]).any()
            point_mask = (ball_radii >= 0) & ((labels != query_labels[0]) | is_mixed)
            for active, points in scan.iterate_tiles(lambda: query_radii + max_radius, point_mask):
                reach = query_radii[active, None] + ball_radii[points]
                np.putmask(reach, query_labels[active, None] == labels[points], -np.inf)
                positions = np.flatnonzero(scan.compute_distances(active, points, reach) <= reach)
                rows, columns = np.divmod(positions, len(points))
                keys = query_labels[active[rows]] * self.size + labels[points[columns]]
                edge_keys.append(np.unique(keys))

        self._run_scans(search_group, "Linking rows", None, query_indices)
        return np.divmod(np.concatenate(edge_keys), self.size)

    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        first = np.asarray(first)
        second = np.asarray(second)
        distances = np.empty(len(first))

        def compute_range(start: int, stop: int) -> None:
            distances[start:stop] = self._compute_pairs(first[start:stop], second[start:stop])

        with self._limit_threads():
            parallel_for(compute_range, len(first), max_chunk=_VALUES_PER_CHUNK)
        return distances

    def compute_distance_matrix(self, rows: IntArray, columns: IntArray) -> FloatArray:
        rows = np.asarray(rows)
        columns = np.asarray(columns)
        distances = np.empty((len(rows), len(columns)))
        queries = self._prepare_queries(None)
        height = min(max(len(rows), 1), _QUERIES_PER_GROUP)
        tiles = product(
            split_range(len(rows), height), split_range(len(columns), _VALUES_PER_CHUNK // height)
        )

        def compute_tile(row_slice: slice, column_slice: slice) -> None:
            block = self._compute_block(queries, rows[row_slice], columns[column_slice])
            distances[row_slice, column_slice] = block

        with self._limit_threads():
            run_tasks(compute_tile, list(tiles))
        return distances
