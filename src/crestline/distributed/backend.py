"""The backend for data on a Dask cluster. A point array is a list of futures."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from numpy.typing import DTypeLike, NDArray

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.distributed.index import neighbor_graph, queries, ranked_queries, values
from crestline.distributed.index.build import (
    ChunkValidator,
    PartitionedRows,
    partition_queries,
    partition_rows,
)
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import Partition, concatenate_columns, take_rows
from crestline.distributed.index.routing import run_query
from crestline.distributed.index.values import RemoteLookup
from crestline.distributed.runtime import tasks
from crestline.distributed.runtime.chunks import InputChunks
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    map_partitions,
    select_item,
    zip_partitions,
)
from crestline.distributed.stages import boundaries, direction_basis, gaussian_sums
from crestline.distributed.stages.coarsening import coarsen_graph
from crestline.distributed.stages.pair_sampler import DaskPairSampler
from crestline.methods.backend import (
    Arrays,
    Backend,
    DerivedPoints,
    Halo,
    NeighborGraph,
    NeighborQuery,
    NeighborStage,
    RowBlock,
    locate_points,
)
from crestline.methods.direction_centrality.boundaries import BoundaryClusters, SweepStep
from crestline.methods.neighbor_stages import compute_neighbor_radii, remove_self
from crestline.methods.seeded_peaks.coarsening import Graph
from crestline.neighbors.directions import select_probe_points
from crestline.neighbors.index import Index, Neighbors


class QueryChunks(NamedTuple):
    """New rows for `DaskBackend.query_rows`."""

    chunks: InputChunks
    validate: ChunkValidator


class DaskBackend(Backend):
    """A `Backend` over a `PartitionedIndex`."""

    is_distributed = True
    approximate = False

    def __init__(self, rows: PartitionedRows) -> None:
        self._rows = rows
        self.index = rows.index
        self.first_rows = rows.first_rows
        self.first_row_weights = rows.first_row_weights
        self.zero_weight_rows = rows.zero_weight_rows
        self.metric = self.index.metric.metric
        self.point_count = self.index.size
        self.row_count = sum(rows.inverse_shuffle.lengths)
        self.total_weight = self.index.total_weight
        self.max_neighbor_count = self.point_count - 1

    @cached_property
    def has_squared_distances(self) -> bool:
        return self.reduce_points(
            lambda first: first[0].index.has_squared_distances, self.index.partitions[:1]
        )

    # These arrays are not cached, because Dask would count them towards a worker's memory twice.
    @property
    def coordinates(self) -> Partitioned:
        return map_partitions(lambda partition: partition.index.points, self.index.partitions)

    @property
    def weights(self) -> Partitioned:
        return map_partitions(lambda partition: partition.index.weights, self.index.partitions)

    @property
    def point_indices(self) -> Partitioned:
        return map_partitions(lambda partition: partition.point_indices, self.index.partitions)

    @property
    def point_ids(self) -> Partitioned:
        return map_partitions(Partition.get_ids, self.index.partitions)

    @cached_property
    def neighbor_radii(self) -> Partitioned:
        return compute_neighbor_radii(self)

    def map_points(
        self, function: Callable[..., object], /, *arrays: Partitioned, **options: object
    ) -> Partitioned:
        return map_partitions(function, *arrays, **options)

    def unzip_arrays(self, tuples: Partitioned, length: int) -> tuple[Partitioned, ...]:
        return tuple(select_item(tuples, position) for position in range(length))

    def collect_points[T](
        self, function: Callable[..., T], /, *arrays: Partitioned, **options: object
    ) -> list[T]:
        return collect_partitions(function, *arrays, **options)

    def reduce_points[T](
        self, function: Callable[..., T], results: Partitioned, /, **options: object
    ) -> T:
        return tasks.submit_task(function, results, **options).result()

    def select_order_statistics(self, array: Partitioned, ranks: Sequence[int]) -> FloatArray:
        return values.select_order_statistics(array, ranks)

    def gather_points(self, indices: IntArray, *arrays: Partitioned) -> Arrays:
        def take_entries(partition: Partition, *arrays: NDArray[Any]) -> Arrays:
            positions, offsets = locate_points(partition.point_indices, indices)
            return positions, *take_rows(arrays, offsets)

        entries = collect_partitions(take_entries, self.index.partitions, *arrays)
        columns = concatenate_columns(entries)
        return take_rows(columns[1:], np.argsort(columns[0]))

    def gather_index(self, indices: IntArray) -> Index:
        points, weights = self.gather_points(indices, self.coordinates, self.weights)
        return self.index.metric.build_index(points, weights)

    def check_gathered_count(self, count: int, description: str) -> None:
        values.check_gathered_count(count, description)

    def lookup_values(self, ids: Partitioned, *arrays: Partitioned) -> tuple[Partitioned, ...]:
        return self.unzip_arrays(
            RemoteLookup(ids).fetch_values(zip_partitions(*arrays)), len(arrays)
        )

    def follow_pointers(self, parent_ids: Partitioned) -> Partitioned:
        def mark_roots(partition: Partition, parents: IntArray) -> IntArray:
            return np.where(parents == partition.get_ids(), ~parents, parents)

        return values.resolve_chains(map_partitions(mark_roots, self.index.partitions, parent_ids))

    def propagate_labels(
        self, order: Partitioned, parent_ids: Partitioned, labels: Partitioned
    ) -> Partitioned:
        def mark_labeled(parents: IntArray, labels: IntArray) -> IntArray:
            return np.where(labels < 0, parents, ~labels)

        return values.resolve_chains(map_partitions(mark_labeled, parent_ids, labels))

    def map_neighbors(
        self, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
    ) -> tuple[Partitioned, ...]:
        return neighbor_graph.map_neighbors(self.index, k, stage, dtypes)

    def build_neighbor_graph(
        self, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
    ) -> NeighborGraph:
        return neighbor_graph.build_neighbor_graph(self.index, k, stage, dtypes)

    def query_points(self, indices: IntArray, k: int) -> Neighbors:
        def take_points(partition: Partition) -> Arrays:
            positions, offsets = locate_points(partition.point_indices, indices)
            return positions, partition.index.points[offsets]

        positions, points = self.unzip_arrays(map_partitions(take_points, self.index.partitions), 2)
        query = NeighborQuery(k + 1, np.asarray, (self.point_indices,))
        results = tasks.gather_results(self._fetch_query_arguments(points, query))
        order = np.argsort(np.concatenate(tasks.gather_results(positions)))
        return remove_self(Neighbors._make(take_rows(concatenate_columns(results), order)), indices)

    def query_sample(self, indices: IntArray, k: int) -> tuple[Partitioned, Partitioned]:
        (sample,) = self.gather_points(indices, self.coordinates)
        neighbors = map_partitions(
            _query_sample, self.index.partitions, sample=sample, k=k, metric=self.index.metric
        )
        return select_item(neighbors, 0), select_item(neighbors, 1)

    def compute_distances_from(self, index: int) -> Partitioned:
        (point,) = self.gather_points(np.array([index]), self.coordinates)
        return map_partitions(
            _compute_distances_from, self.index.partitions, point=point, metric=self.index.metric
        )

    def sum_weights_within(self, radius: float, rows: Partitioned | None = None) -> Partitioned:
        return run_query(self.index, queries.RadiusQuery(radius), rows=rows)

    def sum_gaussian_weights(
        self, width: float, tolerance: float, rows: Partitioned | None = None
    ) -> Partitioned:
        return gaussian_sums.sum_gaussian_weights(self.index, width, tolerance, rows)

    def find_nearest_higher(
        self, *keys: Partitioned
    ) -> tuple[Partitioned, Partitioned, Partitioned]:
        return ranked_queries.find_nearest_higher(self.index, *keys)

    def find_max_across_labels(
        self, labels: Partitioned, array: Partitioned, radius: float
    ) -> Partitioned:
        query = queries.MaxAcrossLabelsQuery(radius, self.index.metric, self.index.boxes)
        return run_query(self.index, query, zip_partitions(labels, array))

    def create_pair_sampler(self) -> DaskPairSampler:
        return DaskPairSampler(self.index)

    def estimate_direction_basis(self) -> tuple[FloatArray | None, int]:
        origin_ranks, probe_ranks = select_probe_points(self.point_count)
        # In a subset the indices have gaps, so they differ from their ranks.
        indices = values.select_order_statistics(
            self.point_indices, np.append(origin_ranks, probe_ranks)
        )
        (points,) = self.gather_points(indices.astype(np.int64), self.coordinates)
        origins, probes = np.split(points, [len(origin_ranks)])
        return direction_basis.estimate_direction_basis(self.index, origins, probes)

    def map_subset[T](
        self, mask: Partitioned, function: Callable[[Backend], tuple[T, Partitioned]]
    ) -> tuple[T, Partitioned]:
        index = self.index
        sizes = collect_partitions(np.count_nonzero, mask)
        nonempty = np.flatnonzero(sizes).tolist()
        arguments = ([array[i] for i in nonempty] for array in (index.partitions, mask))
        subset = index._replace(
            partitions=map_partitions(_select_subset, range(len(nonempty)), *arguments),
            sizes=[int(sizes[i]) for i in nonempty],
            boxes=index.boxes._replace(
                low=index.boxes.low[nonempty], high=index.boxes.high[nonempty]
            ),
        )
        result, subset_values = function(DaskBackend(self._rows._replace(index=subset)))
        by_partition = dict(zip(nonempty, subset_values, strict=True))
        return result, map_partitions(
            _expand_subset, mask, map(by_partition.get, index.partition_ids)
        )

    def sweep_boundaries(
        self, scores: Partitioned, thresholds: FloatArray, greedy: bool, sample: IntArray
    ) -> Iterator[SweepStep]:
        return boundaries.sweep_boundaries(self.index, scores, thresholds, sample)

    def cut_at_boundaries(
        self, scores: Partitioned, threshold: float, greedy: bool
    ) -> BoundaryClusters:
        return boundaries.cut_at_boundaries(self.index, scores, threshold)

    def coarsen_graph(
        self, graphs: Partitioned, root_ids: Partitioned, halo: Halo, max_node_count: int
    ) -> tuple[Graph, Partitioned]:
        return coarsen_graph(self.index.partitions, graphs, root_ids, halo, max_node_count)

    def merge_points(self, root_ids: Partitioned) -> DerivedPoints:
        return self._derive_points(
            *self.lookup_values(root_ids, self.coordinates, self.point_indices)
        )

    def move_points(self, coordinates: Partitioned) -> DerivedPoints:
        return self._derive_points(coordinates, self.point_indices)

    def _derive_points(self, coordinates: Partitioned, sources: Partitioned) -> DerivedPoints:
        """Partition `coordinates` as input chunks. `sources` has each row's original index."""
        first_rows = np.cumsum([0, *self.index.sizes[:-1]])
        chunks = InputChunks(coordinates, first_rows.tolist(), tuple(self.index.sizes))
        rows = partition_rows(
            chunks, self.weights, lambda *chunk: chunk, self.index.metric.metric, False
        )
        derived = DaskBackend(rows)

        def get_original_indices(indices: IntArray) -> IntArray:
            return _take_from_blocks(
                sources, first_rows, *derived.gather_points(indices, derived.first_rows)
            )

        return DerivedPoints(derived, rows.inverse_shuffle.restore_chunks, get_original_indices)

    def map_rows(
        self,
        function: Callable[..., NDArray[Any]],
        *arrays: Partitioned,
        dtype: DTypeLike,
        shape: tuple[int, ...] = (),
        zero_weight_values: Sequence[Partitioned | None] = (),
    ) -> da.Array:
        columns: list[Sequence[object]] = list(arrays)
        if self.zero_weight_rows is not None:
            replacements = dict(enumerate(zero_weight_values))
            for position, array in enumerate(arrays):
                extra = replacements.get(position) or self._nearest_to_zero_weight.fetch_values(
                    array
                )
                columns[position] = tasks.map_delayed(neighbor_graph.append_values, array, extra)
        return self._rows.inverse_shuffle.map_rows(function, zip_partitions(*columns), dtype, shape)

    @cached_property
    def _nearest_to_zero_weight(self) -> RemoteLookup:
        nearest = run_query(
            self.index, queries.NearestNeighborsQuery(1), rows=self.zero_weight_rows
        )
        return RemoteLookup(map_partitions(lambda results: results[1][:, 0], nearest))

    def find_row_points(self, rows: IntArray) -> IntArray:
        blocks = self.map_rows(_mask_zero_weight_rows, self.point_indices, dtype=np.int64)
        first_rows = np.cumsum([0, *blocks.chunks[0][:-1]])
        return _take_from_blocks(blocks.to_delayed(), first_rows, rows)

    def query_rows(self, rows: QueryChunks, query: NeighborQuery) -> da.Array:
        inverse_shuffle, points = partition_queries(*rows, self.index)
        arguments = self._fetch_query_arguments(points, query)
        function = query.function
        if query.shape:  # Evaluating after the shuffle keeps a wide result out of it.
            evaluate_block = partial(_evaluate_in_chunk, function)
            return inverse_shuffle.map_rows(evaluate_block, arguments, query.dtype, query.shape)
        results = map_partitions(lambda arrays: (function(*arrays),), arguments)
        return inverse_shuffle.map_rows(lambda _, result: result, results, query.dtype)

    def query_zero_weight_rows(self, query: NeighborQuery) -> Partitioned | None:
        if self.zero_weight_rows is None:
            return None
        function = query.function
        arguments = self._fetch_query_arguments(self.zero_weight_rows, query)
        return map_partitions(lambda arrays: function(*arrays), arguments)

    def _fetch_query_arguments(self, points: Partitioned, query: NeighborQuery) -> Partitioned:
        """Return each partition's arguments for `query.function`, as a tuple."""
        nearest = run_query(self.index, queries.NearestNeighborsQuery(query.k), rows=points)
        if not query.arrays:
            return map_partitions(lambda results: results[:1], nearest)
        fetched = RemoteLookup(select_item(nearest, 1)).fetch_values(zip_partitions(*query.arrays))
        return map_partitions(lambda results, arrays: (results[0], *arrays), nearest, fetched)


def _take_from_blocks(blocks: Sequence[object], first_rows: IntArray, rows: IntArray) -> IntArray:
    """Return the entries at `rows` of the concatenation of lazy or computed `blocks`."""
    order = np.argsort(rows)
    parts = np.split(rows[order], np.searchsorted(rows[order], first_rows[1:]))
    offsets = [part - first_row for part, first_row in zip(parts, first_rows, strict=True)]
    selected = tasks.submit_delayed(tasks.map_delayed(np.take, blocks, offsets))
    return np.concatenate(tasks.gather_results(selected))[np.argsort(order)]


def _query_sample(
    partition: Partition, sample: NDArray[Any], k: int, metric: GlobalMetric
) -> Arrays:
    return tuple(metric.build_index(sample).query(partition.index.points, k))


def _compute_distances_from(
    partition: Partition, point: NDArray[Any], metric: GlobalMetric
) -> FloatArray:
    index = metric.build_index(np.concatenate([point, partition.index.points]))
    return index.compute_distance_matrix(np.zeros(1, int), np.arange(1, index.size))[0]


def _select_subset(partition_id: int, partition: Partition, mask: BoolArray) -> Partition:
    index = partition.index.select_points(np.flatnonzero(mask))
    return Partition(partition_id, index, partition.point_indices[mask])


def _expand_subset(mask: BoolArray, subset_values: FloatArray | None) -> FloatArray:
    expanded = np.full(len(mask), np.nan)
    expanded[mask] = subset_values
    return expanded


def _mask_zero_weight_rows(block: RowBlock, indices: IntArray) -> IntArray:
    return indices if block.weights is None else np.where(block.weights, indices, -1)


def _evaluate_in_chunk(
    function: Callable[..., NDArray[Any]], block: RowBlock, *arrays: NDArray[Any]
) -> NDArray[Any]:
    return function(*arrays)
