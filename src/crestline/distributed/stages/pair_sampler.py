"""A distributed `PairSampler` that selects exactly the pairs that the local one does."""

from collections.abc import Callable
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import (
    Partition,
    PartitionedIndex,
    concatenate_columns,
    pack_ids,
)
from crestline.distributed.index.values import RemoteLookup
from crestline.distributed.runtime.shuffle import Messages, shuffle_messages
from crestline.distributed.runtime.tasks import (
    collect_partitions,
    gather_results,
    map_balanced,
    map_delayed,
    map_partitions,
    submit_task,
)
from crestline.methods.backend import Arrays
from crestline.methods.pair_sampling import sample_intervals

_PAIRS_PER_BATCH = 1 << 19

type _Totals = tuple[float, float]  # Sums of `w·(total_weight - w)` and of `w`.


class _IndexRange(NamedTuple):
    """Points with consecutive indices."""

    first_index: int
    points: NDArray[Any]
    weights: FloatArray
    total_weight: float  # Of all ranges.

    def accumulate_weights(self, initial: _Totals) -> Arrays:
        """Continue both cumulative sums, with the rounding of a single sum over all points."""
        terms = self.weights * (self.total_weight - self.weights), self.weights
        pairs = zip(initial, terms, strict=True)
        return tuple(np.cumsum(np.append(start, values))[1:] for start, values in pairs)


class DaskPairSampler:
    """The points, repartitioned into ranges of consecutive indices."""

    def __init__(self, index: PartitionedIndex) -> None:
        self._metric = index.metric
        self._total_weight = index.total_weight
        self._first_indices = np.array([0, *accumulate(index.sizes)])
        outboxes = map_delayed(_split_by_index, index.partitions, first_indices=self._first_indices)
        inboxes = shuffle_messages(outboxes, len(index.partitions))
        self._ranges = map_balanced(_build_index_range, inboxes, total_weight=index.total_weight)
        totals: list[Any] = [(0.0, 0.0)]
        for index_range in self._ranges:
            totals.append(submit_task(_compute_final_totals, index_range, totals[-1]))
        self._initial_totals = [totals[0], *gather_results(totals[1:], "Choosing the cutoff")]
        self.point_count = index.size
        self.total_pair_weight = self._initial_totals[-1][0]

    def sample_systematically(self, count: int) -> tuple[IntArray, IntArray]:
        *initial, final = self._initial_totals
        samples = collect_partitions(_sample_range, self._ranges, initial, final=final, count=count)
        first, second = concatenate_columns(samples)
        return first, second

    def get_intervals(self, indices: IntArray) -> tuple[FloatArray, FloatArray, FloatArray]:
        weights, ends = self._route_to_ranges(_get_intervals, self._first_indices, indices)
        return weights, ends, self._total_weight - weights

    def find_points(self, cumulative_weights: FloatArray) -> IntArray:
        starts = np.array(self._initial_totals)[:, 1]
        return self._route_to_ranges(_find_points, starts, cumulative_weights)[0]

    def _route_to_ranges(
        self, function: Callable[..., Arrays], starts: NDArray[Any], keys: NDArray[Any]
    ) -> Arrays:
        """Evaluate `function` for each key on the range whose interval of `starts` contains it."""
        owners = np.searchsorted(starts[1:-1], keys, side="right")
        order = np.argsort(owners, kind="stable")
        parts = np.split(keys[order], np.searchsorted(owners[order], range(1, len(self._ranges))))
        results = collect_partitions(function, self._ranges, self._initial_totals[:-1], parts)
        return tuple(column[np.argsort(order)] for column in concatenate_columns(results))

    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        owners = np.searchsorted(self._first_indices, second, side="right") - 1
        second_ids = pack_ids(owners, second - self._first_indices[owners])
        distances = []
        for start in range(0, len(first), _PAIRS_PER_BATCH):
            batch = slice(start, start + _PAIRS_PER_BATCH)
            boundaries = np.searchsorted(first[batch], self._first_indices[1:-1])
            lookup = RemoteLookup(
                map_partitions(np.asarray, np.split(second_ids[batch], boundaries))
            )
            second_points = lookup.fetch_values(
                self._ranges, lambda index_range, offsets: index_range.points[offsets]
            )
            arguments = self._ranges, np.split(first[batch], boundaries), second_points
            distances += collect_partitions(_compute_distances, *arguments, metric=self._metric)
        return np.concatenate(distances)


def _split_by_index(partition: Partition, first_indices: IntArray) -> Messages:
    boundaries = np.searchsorted(partition.point_indices, first_indices[1:-1])
    columns = partition.point_indices, partition.index.points, partition.index.weights
    return dict(enumerate(zip(*(np.split(column, boundaries) for column in columns), strict=True)))


def _build_index_range(inbox: Messages, total_weight: float) -> _IndexRange:
    indices, points, weights = concatenate_columns(list(inbox.values()))
    first_index = int(indices.min())
    order = np.empty_like(indices)
    order[indices - first_index] = np.arange(len(indices))
    return _IndexRange(first_index, points.take(order, 0), weights[order], total_weight)


def _compute_final_totals(index_range: _IndexRange, initial: _Totals) -> _Totals:
    pair_weights, weights = index_range.accumulate_weights(initial)
    return pair_weights[-1], weights[-1]


def _sample_range(index_range: _IndexRange, initial: _Totals, final: _Totals, count: int) -> Arrays:
    return tuple(
        index_range.first_index + sample_intervals(ends, count, total, start)
        for ends, total, start in zip(
            index_range.accumulate_weights(initial), final, initial, strict=True
        )
    )


def _get_intervals(index_range: _IndexRange, initial: _Totals, indices: IntArray) -> Arrays:
    offsets = indices - index_range.first_index
    return index_range.weights[offsets], index_range.accumulate_weights(initial)[1][offsets]


def _find_points(index_range: _IndexRange, initial: _Totals, values: FloatArray) -> Arrays:
    ends = index_range.accumulate_weights(initial)[1]
    return (index_range.first_index + np.searchsorted(ends, values, side="right"),)


def _compute_distances(
    index_range: _IndexRange, indices: IntArray, second_points: NDArray[Any], metric: GlobalMetric
) -> FloatArray:
    if not len(indices):
        return np.empty(0)
    first_points = index_range.points[indices - index_range.first_index]
    index = metric.build_index(np.concatenate([first_points, second_points]))
    return index.compute_pair_distances(*np.arange(index.size).reshape(2, -1))
