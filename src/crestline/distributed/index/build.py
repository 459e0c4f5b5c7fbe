"""Shuffling the input rows into partitions, and computing each point's global index."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import dask
import numpy as np
from dask.delayed import Delayed
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.cells import BoundingBoxes, CellTree, count_preceding
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import Partition, PartitionedIndex
from crestline.distributed.runtime.chunks import (
    Chunk,
    InputChunks,
    InverseShuffle,
    ReceivedRows,
    SentRows,
    collect_or_raise,
    read_chunk,
)
from crestline.distributed.runtime.shuffle import Messages, shuffle_messages
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    gather_results,
    get_active_client,
    map_balanced,
    map_delayed,
    map_partitions,
    select_item,
)
from crestline.errors import DataError
from crestline.methods.backend import RowBlock
from crestline.methods.labels import compute_row_priorities, select_representatives
from crestline.neighbors.deduplicate import group_equal_rows
from crestline.neighbors.index import Index
from crestline.neighbors.metrics import Metric

# Searching a partition of this size takes a few hundred megabytes, and long enough to amortize
# the scheduling overhead.
_MAX_PARTITION_ROWS = 500_000
_MAX_PARTITION_VALUES = 8_000_000
_MIN_PARTITION_COUNT = 4  # A task may hold two partitions, which must not be all of the data.
_SAMPLE_ROWS_PER_PARTITION = 512  # Partition sizes then differ by about a tenth.

# Validates a chunk and its weights, which may be None.
type ChunkValidator = Callable[[Chunk, Any], tuple[NDArray[Any], FloatArray | None]]


class PartitionedRows(NamedTuple):
    """The result of shuffling the rows of a fit. `Backend` documents the last three fields."""

    index: PartitionedIndex  # type: ignore[assignment]
    inverse_shuffle: InverseShuffle
    first_rows: Partitioned
    first_row_weights: Partitioned | None
    zero_weight_rows: Partitioned | None


class _Records(NamedTuple):
    """Rows in transit to the partitions. Equal rows of one chunk are a single record."""

    points: NDArray[Any]
    weights: FloatArray
    rows: IntArray  # The input row that represents each record.
    priorities: FloatArray | None  # Of that row; see `compute_row_priorities`.

    def take_records(self, positions: IntArray) -> _Records:
        return _Records._make(None if array is None else array.take(positions, 0) for array in self)


class _LoadedChunk(NamedTuple):
    records: _Records
    sent: SentRows  # Its positions refer to `records`.


class _BuiltPartition(NamedTuple):
    index: Index  # type: ignore[assignment]
    first_rows: IntArray
    priorities: FloatArray | None
    received: ReceivedRows
    zero_weight_rows: NDArray[Any]

    def __sizeof__(self) -> int:
        return self.index.points.nbytes + 20 * len(self.received.offsets)


def partition_rows(
    chunks: InputChunks,
    weights: list[Any],
    validate: ChunkValidator,
    metric: Metric,
    prefer_light_rows: bool,
) -> PartitionedRows:
    """Deduplicate the rows, and distribute the points over spatial partitions."""
    loaded = _load_chunks(chunks, weights, validate, prefer_light_rows)
    summaries = collect_or_raise(loaded, partial(_summarize_chunk, metric=GlobalMetric(metric)))
    record_counts, max_coordinates, column_counts = zip(*summaries, strict=True)
    if not sum(record_counts):
        raise DataError(
            t"Every {'sample_weight':parameter} is zero. At least one row needs a positive weight."
        )
    global_metric = GlobalMetric(metric, max(max_coordinates))
    cells, splitters = _plan_partitions(loaded, sum(record_counts), column_counts[0], global_metric)

    sent, inboxes = _send_records(loaded, global_metric, cells)
    built = map_balanced(_build_partition, inboxes, metric=global_metric)
    partitions = map_partitions(
        lambda partition_id, result, indices: Partition(partition_id, result.index, indices),
        range(len(built)),
        built,
        _compute_point_indices(built, splitters),
    )
    described = map_partitions(_summarize_partition, built, metric=global_metric)
    sizes, total_weights, zero_weight_counts, low, high = zip(
        *gather_results(described, "Partitioning rows"), strict=True
    )
    boxes = BoundingBoxes(
        global_metric.create_norm(column_counts[0]), np.array(low), np.array(high)
    )
    return PartitionedRows(
        PartitionedIndex(partitions, list(sizes), sum(total_weights), global_metric, cells, boxes),
        InverseShuffle(sent, select_item(built, 3), chunks.lengths),
        select_item(built, 1),
        select_item(built, 2) if prefer_light_rows and weights[0] is not None else None,
        select_item(built, 4) if any(zero_weight_counts) else None,
    )


def partition_queries(
    chunks: InputChunks, validate: ChunkValidator, index: PartitionedIndex
) -> tuple[InverseShuffle, Partitioned]:
    """Send new rows to the partitions whose cells contain them."""
    loaded = _load_chunks(chunks, [None] * len(chunks.blocks), validate, False)
    collect_or_raise(loaded, lambda chunk: None)
    sent, inboxes = _send_records(loaded, index.metric, index.cells)
    received = map_balanced(_receive_queries, inboxes, index.partitions)
    return InverseShuffle(sent, select_item(received, 0), chunks.lengths), select_item(received, 1)


def _load_chunks(
    chunks: InputChunks, weights: list[Any], validate: ChunkValidator, prefer_light_rows: bool
) -> Partitioned:
    read = partial(_deduplicate_chunk, validate=validate, prefer_light_rows=prefer_light_rows)
    return map_balanced(read_chunk, chunks.blocks, chunks.first_rows, weights, read=read)


def _deduplicate_chunk(
    block: Chunk, first_row: int, weights: Any, validate: ChunkValidator, prefer_light_rows: bool
) -> _LoadedChunk:
    """Deduplicating before the shuffle keeps a very frequent row from overloading a partition."""
    X, weights = validate(block, weights)
    groups = group_equal_rows(X)
    priorities = None if weights is None else compute_row_priorities(weights, prefer_light_rows)
    rows = select_representatives(groups.inverse_indices, groups.first_row, priorities)
    records = _Records(
        X.take(rows, 0),
        groups.sum_weights(weights),
        first_row + rows.astype(np.int64),
        None if priorities is None else priorities[rows],
    )
    return _LoadedChunk(records, SentRows(groups.inverse_indices, RowBlock(first_row, weights)))


def _summarize_chunk(chunk: _LoadedChunk, metric: GlobalMetric) -> tuple[int, float, int]:
    """Return the count and largest coordinate of the positive-weight records, and the width."""
    points, weights = chunk.records[:2]
    coordinates = metric.embed_rows(points if weights.all() else points[weights > 0])
    max_coordinate = max(coordinates.max(initial=0), -coordinates.min(initial=0))
    return len(coordinates), float(max_coordinate), points.shape[1]


def _plan_partitions(
    loaded: Partitioned, record_count: int, column_count: int, metric: GlobalMetric
) -> tuple[CellTree, NDArray[Any]]:
    """Return the cells, and rows that split the lexicographic order into as many even ranges."""
    max_rows = dask.config.get("crestline.part-rows", None)
    partition_count = _MIN_PARTITION_COUNT
    if max_rows is None:
        max_rows = min(_MAX_PARTITION_ROWS, _MAX_PARTITION_VALUES // column_count + 1)
        partition_count = max(partition_count, sum(get_active_client().nthreads().values()))
    elif not isinstance(max_rows, int) or max_rows < 1:
        raise ValueError(f"crestline.part-rows must be a positive integer; got {max_rows!r}.")
    partition_count = max(partition_count, -(-record_count // max_rows))
    fraction = min(_SAMPLE_ROWS_PER_PARTITION * partition_count / record_count, 0.25)
    samples = collect_partitions(_sample_records, loaded, range(len(loaded)), fraction=fraction)
    sample = _sort_unique_rows(np.concatenate(samples))
    keys = _sort_unique_rows(metric.compute_cell_keys(sample))
    partition_count = min(partition_count, len(keys))
    splitters = sample[np.arange(1, partition_count) * len(sample) // partition_count]
    return CellTree.from_sample(keys, partition_count), splitters


def _sort_unique_rows(X: NDArray[Any]) -> NDArray[Any]:
    return X[group_equal_rows(X).first_row]


def _sample_records(chunk: _LoadedChunk, seed: int, fraction: float) -> NDArray[Any]:
    candidates = np.flatnonzero(chunk.records.weights)
    count = int(np.ceil(fraction * len(candidates)))
    selected = np.random.default_rng(seed).choice(candidates, count, replace=False)
    return chunk.records.points[selected]


def _send_records(
    loaded: Partitioned, metric: GlobalMetric, cells: CellTree
) -> tuple[Partitioned, list[Delayed]]:
    """Return each chunk's `SentRows` and each partition's lazy inbox."""
    routed = map_partitions(_route_records, loaded, metric=metric, cells=cells)
    outboxes = map_delayed(lambda result: result[1], routed)
    return select_item(routed, 0), shuffle_messages(outboxes, len(cells.axes))


def _route_records(
    chunk: _LoadedChunk, metric: GlobalMetric, cells: CellTree
) -> tuple[SentRows, Messages]:
    by_partition = dict(cells.assign_rows(metric.compute_cell_keys(chunk.records.points)))
    order = np.concatenate(list(by_partition.values()))
    positions = np.empty(len(order), np.min_scalar_type(-len(order)))
    positions[order] = np.arange(len(order))
    outbox = {cell: chunk.records.take_records(rows) for cell, rows in by_partition.items()}
    return chunk.sent._replace(positions=positions[chunk.sent.positions]), outbox


def _concatenate_records(inbox: Messages) -> tuple[_Records, dict[int, int]]:
    columns = zip(*inbox.values(), strict=True)
    records = _Records._make(
        None if parts[0] is None else np.concatenate(parts) for parts in columns
    )
    return records, {chunk: len(message.rows) for chunk, message in inbox.items()}


def _build_partition(inbox: Messages, metric: GlobalMetric) -> _BuiltPartition:
    records, chunk_counts = _concatenate_records(inbox)
    is_zero = records.weights == 0
    zero_weight_rows = records.points[is_zero]
    if len(zero_weight_rows):
        records = records.take_records(np.flatnonzero(~is_zero))
    index, inverse_indices, first_records = metric.build_unique_points(*records[:2])
    offsets = np.empty(len(is_zero), np.int32)
    offsets[~is_zero] = inverse_indices
    offsets[is_zero] = index.size + np.arange(len(zero_weight_rows))
    selected = select_representatives(
        inverse_indices, first_records, records.priorities, records.rows
    )
    priorities = None if records.priorities is None else records.priorities[selected]
    received = ReceivedRows(offsets, chunk_counts)
    return _BuiltPartition(index, records.rows[selected], priorities, received, zero_weight_rows)


def _receive_queries(inbox: Messages, partition: Partition) -> tuple[ReceivedRows, NDArray[Any]]:
    if not inbox:
        return ReceivedRows(np.empty(0, np.int32), {}), partition.index.points[:0].copy()
    records, chunk_counts = _concatenate_records(inbox)
    return ReceivedRows(np.arange(len(records.rows), dtype=np.int32), chunk_counts), records.points


def _summarize_partition(
    built: _BuiltPartition, metric: GlobalMetric
) -> tuple[int, float, int, FloatArray, FloatArray]:
    """Return the point count, total weight, zero-weight row count and bounding box."""
    index = built.index
    axes = metric.embed_rows(index.points).T
    low, high = np.array([(axis.min(), axis.max()) for axis in axes], np.float64).T
    return index.size, index.weights.sum(), len(built.zero_weight_rows), low, high


def _compute_point_indices(built: Partitioned, splitters: NDArray[Any]) -> Partitioned:
    """Return each point's rank in the lexicographic order, by a distributed sample sort."""
    ranges = shuffle_messages(map_delayed(_split_by_range, built, splitters=splitters), len(built))
    ranks = shuffle_messages(map_delayed(_rank_in_range, ranges), len(built))
    return map_balanced(_add_range_offsets, ranks)


def _split_by_range(built: _BuiltPartition, splitters: NDArray[Any]) -> Messages:
    points = built.index.points
    return dict(enumerate(np.split(points, count_preceding(points.T, splitters.T))))


def _rank_in_range(inbox: Messages) -> Messages:
    points = np.concatenate(list(inbox.values()))
    ranks = group_equal_rows(points).inverse_indices if len(points) else np.empty(0, np.int32)
    parts = np.split(ranks, np.cumsum([len(message) for message in inbox.values()])[:-1])
    return {sender: (part, len(ranks)) for sender, part in zip(inbox, parts, strict=True)}


def _add_range_offsets(inbox: Messages) -> IntArray:
    ranks, range_sizes = zip(*inbox.values(), strict=True)
    starts = np.cumsum([0, *range_sizes[:-1]], dtype=np.int64)
    return np.concatenate([part + start for part, start in zip(ranks, starts, strict=True)])
