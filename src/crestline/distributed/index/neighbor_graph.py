"""The distributed k-NN graph, and the exchange of values with each partition's halo."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from crestline.arrays import IntArray
from crestline.distributed.index.cells import BoundingBoxes
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import (
    Partition,
    PartitionedIndex,
    concatenate_columns,
    get_offsets,
    get_partition_ids,
    pack_ids,
)
from crestline.distributed.index.queries import NearestNeighborsQuery
from crestline.distributed.index.routing import PendingSearch, find_remote_queries, search_remotely
from crestline.distributed.index.values import RemoteLookup, send_to_owners, sort_unique
from crestline.distributed.runtime.tasks import (
    Partitioned,
    map_partitions,
    select_item,
    zip_partitions,
)
from crestline.methods.backend import Arrays, BlockFunction, NeighborGraph, NeighborStage
from crestline.methods.neighbor_stages import (
    append_neighbor_indices,
    remove_self,
    run_neighbor_stage,
)
from crestline.neighbors.index import Index, Neighbors


class _HaloLayout(NamedTuple):
    """The numbering of an extended array: the partition's points, and then its halo."""

    partition_id: int
    size: int  # Without the halo.
    halo_ids: IntArray  # Ascending.

    def get_ids(self, offsets: IntArray) -> IntArray:
        ids = pack_ids(self.partition_id, offsets)
        in_halo = offsets >= self.size
        ids[in_halo] = self.halo_ids[offsets[in_halo] - self.size]
        return ids

    def find_offsets(self, ids: IntArray) -> IntArray:
        """Invert `get_ids`. A point beyond the halo gets the offset of the sentinel."""
        positions = np.searchsorted(self.halo_ids, ids)
        positions[np.append(self.halo_ids, -1)[positions] != ids] = len(self.halo_ids)
        is_local = get_partition_ids(ids) == self.partition_id
        return np.where(is_local, get_offsets(ids), self.size + positions).astype(np.int32)


class DaskHalo:
    """The `Halo` of a distributed k-NN graph."""

    def __init__(self, layouts: Partitioned) -> None:
        self._layouts = layouts
        self._lookup = RemoteLookup(select_item(layouts, 2))

    def extend_values(self, values: Partitioned) -> Partitioned:
        return map_partitions(append_values, values, self._lookup.fetch_values(values))

    def extend_neighbors(self, neighbors: Partitioned) -> Partitioned:
        halo_neighbor_ids = self._lookup.fetch_values(
            zip_partitions(self._layouts, neighbors),
            lambda state, offsets: state[0].get_ids(state[1][offsets]),
        )
        return map_partitions(_append_neighbors, self._layouts, neighbors, halo_neighbor_ids)

    def sum_to_owners(self, extended_values: Partitioned) -> Partitioned:
        tables = map_partitions(
            lambda layout, values: (layout.halo_ids, values[layout.size :]),
            self._layouts,
            extended_values,
        )
        return send_to_owners(tables, _add_received_values, self._layouts, extended_values)


def append_values(first: NDArray[Any] | Arrays, second: Any) -> NDArray[Any] | Arrays:
    """Concatenate two arrays, or two tuples of arrays."""
    if isinstance(first, tuple):
        return concatenate_columns([first, second])
    return np.concatenate([first, second])


def _append_neighbors(layout: _HaloLayout, neighbors: IntArray, halo_ids: IntArray) -> IntArray:
    sentinel = np.full((1, neighbors.shape[1]), layout.size + len(layout.halo_ids), np.int32)
    return np.concatenate([neighbors, layout.find_offsets(halo_ids), sentinel])


def _add_received_values(table: Arrays, layout: _HaloLayout, values: NDArray[Any]) -> NDArray[Any]:
    totals = values[: layout.size].copy()
    np.add.at(totals, get_offsets(table[0]), table[1])
    return totals


def map_neighbors(
    index: PartitionedIndex, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
) -> tuple[Partitioned, ...]:
    """Implement `Backend.map_neighbors`."""
    outputs = _run_stage(index, k, stage, dtypes)[0]
    return tuple(select_item(outputs, position) for position in range(len(dtypes)))


def build_neighbor_graph(
    index: PartitionedIndex, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
) -> NeighborGraph:
    """Implement `Backend.build_neighbor_graph`."""
    stage = append_neighbor_indices(stage)
    outputs, searches = _run_stage(index, k, stage, [*dtypes, (np.int32, (k,))])
    graphs = map_partitions(_number_halo, index.partition_ids, outputs, searches)
    return NeighborGraph(
        select_item(graphs, 0),
        DaskHalo(select_item(graphs, 1)),
        tuple(select_item(outputs, position) for position in range(len(dtypes))),
    )


def _number_halo(
    partition_id: int, outputs: Arrays, search: PendingSearch
) -> tuple[IntArray, _HaloLayout]:
    """Return the neighbor lists as offsets into extended arrays, and the layout of those."""
    neighbor_ids = search.results[1]
    halo_ids = sort_unique(neighbor_ids[get_partition_ids(neighbor_ids) != partition_id])
    neighbors = outputs[-1].copy()
    layout = _HaloLayout(partition_id, len(neighbors), halo_ids)
    neighbors[search.offsets] = layout.find_offsets(neighbor_ids)
    return neighbors, layout


def _run_stage(
    index: PartitionedIndex, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
) -> tuple[Partitioned, Partitioned]:
    """Run `stage` within each partition, then again for points that may have remote neighbors.

    Returns each partition's outputs, and its completed `PendingSearch`.
    """
    options = {"stage": stage, "metric": index.metric}
    local = map_partitions(
        _run_stage_locally, index.partitions, k=k, dtypes=dtypes, boxes=index.boxes, **options
    )
    searches = search_remotely(index, NearestNeighborsQuery(k), select_item(local, 0), None)
    neighbor_ids = map_partitions(lambda search: sort_unique(search.results[1]), searches)
    neighbor_points = RemoteLookup(neighbor_ids).fetch_values(
        index.partitions, Partition.take_points
    )
    arguments = index.partitions, local, searches, neighbor_ids, neighbor_points
    return map_partitions(_rerun_stage_at_border, *arguments, **options), searches


def _run_stage_locally(
    partition: Partition,
    k: int,
    stage: NeighborStage,
    dtypes: Sequence[DTypeLike],
    metric: GlobalMetric,
    boxes: BoundingBoxes,
) -> tuple[PendingSearch, Arrays]:
    def create_stage_with_bounds(index: Index) -> BlockFunction:
        compute_block = stage(index)
        return lambda offsets, block: (
            block.distances[:, -1].copy(),
            *compute_block(offsets, block),
        )

    index = partition.index
    if index.size > k:
        bounds, *outputs = run_neighbor_stage(index, k, create_stage_with_bounds, [float, *dtypes])
    else:  # Every point has remote neighbors.
        bounds = np.full(index.size, np.inf)
        outputs = [np.empty(index.size, dtype) for dtype in dtypes]
    offsets, remote_counts = find_remote_queries(partition, index.points, bounds, metric, boxes)
    neighbors = _find_local_neighbors(index, offsets, k)
    results = NearestNeighborsQuery(k).convert_neighbors(partition, neighbors)
    return PendingSearch(offsets, index.points[offsets], (), results, remote_counts), tuple(outputs)


def _find_local_neighbors(index: Index, offsets: IntArray, k: int) -> Neighbors:
    """Return up to `k` nearest other points of `index` for the points at `offsets`."""
    shape = len(offsets), min(k, index.size - 1)
    if not len(offsets):
        return Neighbors(np.empty(shape), np.empty(shape, np.int32))
    return remove_self(index.query(index.points[offsets], shape[1] + 1), offsets)


def _rerun_stage_at_border(
    partition: Partition,
    local: tuple[PendingSearch, Arrays],
    search: PendingSearch,
    neighbor_ids: IntArray,
    neighbor_points: Arrays,
    stage: NeighborStage,
    metric: GlobalMetric,
) -> Arrays:
    count = len(search.offsets)
    if not count:
        return local[1]
    index = metric.build_index(
        *concatenate_columns([partition.take_points(search.offsets), neighbor_points])
    )
    distances, ids, _ = search.results
    indices = (count + np.searchsorted(neighbor_ids, ids)).astype(np.int32)
    block = stage(index)(np.arange(count), Neighbors(distances.copy(), indices))
    outputs = tuple(output.copy() for output in local[1])
    for output, values in zip(outputs, block, strict=True):
        output[search.offsets] = values
    return outputs
