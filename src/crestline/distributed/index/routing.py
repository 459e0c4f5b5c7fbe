"""Distributed search: a query runs on its own partition, then on those within its bound."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from distributed import Future, wait
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.cells import BoundingBoxes
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import (
    Partition,
    PartitionedIndex,
    concatenate_columns,
    take_rows,
)
from crestline.distributed.runtime.shuffle import (
    Messages,
    Routes,
    exchange_messages,
    reverse_routes,
)
from crestline.distributed.runtime.tasks import Partitioned, gather_results, map_partitions
from crestline.methods.backend import Arrays

type BoundFunction = Callable[[Arrays, Arrays], FloatArray]


class Query[State](ABC):
    """A search that each partition evaluates, and the way to merge several partitions' results.

    `State` is the data, besides its points, that a partition needs for the search. Parameters and
    results are tuples of arrays with one entry per query point.
    """

    title: str  # For the progress bar.
    output_count: int  # The leading results that are returned. The others are only for merging.

    def get_points(self, partition: Partition) -> NDArray[Any]:
        """Return the query points when a partition's own points are searched."""
        return partition.index.points

    def get_parameters(self, partition: Partition, state: State) -> Arrays:
        """Return the values that a partition's own points send with their coordinates."""
        return ()

    @abstractmethod
    def evaluate_block(
        self, partition: Partition, state: State, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        """Return one partition's results for the rows `X`, or for its own points if `X` is None."""

    def evaluate_at_owner(
        self, partition: Partition, state: State, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        """Return the initial results, from the partition that owns the query points."""
        return self.evaluate_block(partition, state, X, parameters)

    @abstractmethod
    def compute_bounds(self, results: Arrays, parameters: Arrays) -> FloatArray:
        """Return the distance beyond which no point can change each query point's results."""

    @abstractmethod
    def merge_results(self, results: Arrays, remote_results: Arrays) -> Arrays:
        """Combine two partitions' results for the same query points."""


class PendingSearch(NamedTuple):
    """A partition's query points whose bounds reach other partitions."""

    offsets: IntArray
    points: NDArray[Any]
    parameters: Arrays
    results: Arrays
    remote_counts: dict[int, int]  # How many reach each other partition, by the initial bounds.
    initial_outputs: Arrays = ()  # For all of the partition's query points.


def run_query(
    index: PartitionedIndex,
    query: Query[Any],
    states: Partitioned | None = None,
    rows: Partitioned | None = None,
) -> Partitioned:
    """Return each partition's outputs, for its points or else for its entry of `rows`.

    The outputs are a tuple of arrays, or a single array if `query.output_count` is 1.
    """
    absent = [None] * len(index.partitions)
    arguments = index.partitions, states or absent, rows or absent
    searches = map_partitions(
        _start_search, *arguments, query=query, metric=index.metric, boxes=index.boxes
    )
    return map_partitions(_finish_search, search_remotely(index, query, searches, states))


def _start_search(
    partition: Partition,
    state: object,
    X: NDArray[Any] | None,
    query: Query[Any],
    metric: GlobalMetric,
    boxes: BoundingBoxes,
) -> PendingSearch:
    points = query.get_points(partition) if X is None else X
    parameters = query.get_parameters(partition, state) if X is None else ()
    if len(points):
        results = query.evaluate_at_owner(partition, state, X, parameters)
    else:  # An index rejects an empty query, so one point provides the shapes and dtypes.
        results = query.evaluate_at_owner(partition, state, partition.index.points[:1], ())
        results = take_rows(results, np.empty(0, int))
    bounds = query.compute_bounds(results, parameters)
    offsets, remote_counts = find_remote_queries(partition, points, bounds, metric, boxes)
    return PendingSearch(
        offsets,
        points[offsets],
        take_rows(parameters, offsets),
        take_rows(results, offsets),
        remote_counts,
        results[: query.output_count],
    )


def find_remote_queries(
    partition: Partition,
    points: NDArray[Any],
    bounds: FloatArray,
    metric: GlobalMetric,
    boxes: BoundingBoxes,
) -> tuple[IntArray, dict[int, int]]:
    """Return the query points whose bounds reach other partitions, and the count for each."""
    active = np.flatnonzero(bounds >= 0)
    if len(active) < len(points):
        points = points.take(active, 0)
        bounds = bounds[active]
    remote_counts = {}
    is_remote = np.zeros(len(points), bool)
    if len(points):
        coordinates = metric.embed_rows(points)
        in_range = boxes.iterate_partitions_in_range(coordinates, bounds, partition.partition_id)
        for partition_id, rows in in_range:
            remote_counts[partition_id] = len(rows)
            is_remote[rows] = True
    return active[is_remote], remote_counts


def _finish_search(search: PendingSearch) -> Arrays | NDArray[Any]:
    outputs = tuple(column.copy() for column in search.initial_outputs)
    for column, results in zip(outputs, search.results, strict=False):
        column[search.offsets] = results
    return outputs[0] if len(outputs) == 1 else outputs


def search_remotely(
    index: PartitionedIndex, query: Query[Any], searches: Partitioned, states: Partitioned | None
) -> Partitioned:
    """Merge into each `PendingSearch` the results of all partitions within its bounds."""
    absent = [None] * len(searches)
    arguments = index.partitions, states or absent
    for round_index, routes in enumerate(plan_rounds(index, searches, query.title)):
        if round_index:  # Waiting limits the scheduler's queue to one round.
            wait(searches)
        outboxes = send_queries(index, searches, routes, query.compute_bounds)
        replies = exchange_messages(outboxes, routes, _evaluate_inbox, *arguments, query=query)
        merged = exchange_messages(
            replies, reverse_routes(routes), _merge_replies, searches, query=query
        )
        searches = [merged.get(owner, search) for owner, search in enumerate(searches)]
    return searches


def plan_rounds(index: PartitionedIndex, searches: Partitioned, title: str) -> Sequence[Routes]:
    """Group the routes so that no task sends or receives more rows than a partition has.

    One round usually suffices. Otherwise near partitions come first, and may prune the far ones.
    """
    summaries = map_partitions(lambda search: (search.remote_counts, len(search.offsets)), searches)
    remote_counts, pending_counts = zip(*gather_results(summaries, title), strict=True)
    capacity = max(*index.sizes, *pending_counts)
    centers = index.boxes.low / 4 + index.boxes.high / 4  # Halved, so that differences are finite.
    requests = []
    for sender, counts in enumerate(remote_counts):
        distances = np.abs(centers - centers[sender]).max(axis=1)
        receivers = sorted(counts, key=distances.__getitem__)
        requests += [(rank, sender, receiver) for rank, receiver in enumerate(receivers)]
    rounds: list[dict[int, dict[int, int]]] = []
    loads: list[Counter[tuple[str, int]]] = []
    first_open_rounds = [0] * len(remote_counts)
    for _, sender, receiver in sorted(requests):
        count = remote_counts[sender][receiver]
        endpoints = ("sent", sender), ("received", receiver)
        chosen = first_open_rounds[sender]
        while chosen < len(rounds) and any(
            0 < loads[chosen][endpoint] > capacity - count for endpoint in endpoints
        ):
            chosen += 1
        if chosen == len(rounds):
            rounds.append({})
            loads.append(Counter())
        rounds[chosen].setdefault(sender, {})[receiver] = count
        loads[chosen].update(dict.fromkeys(endpoints, count))
        if loads[first_open_rounds[sender]]["sent", sender] >= capacity / 2:
            first_open_rounds[sender] += 1
    return rounds


def send_queries(
    index: PartitionedIndex, searches: Partitioned, routes: Routes, compute_bounds: BoundFunction
) -> dict[int, Future]:
    """Return each sender's outbox, with the query points whose current bounds reach a receiver."""
    outboxes = map_partitions(
        _build_outbox,
        [searches[sender] for sender in routes],
        [list(receivers) for receivers in routes.values()],
        compute_bounds=compute_bounds,
        metric=index.metric,
        boxes=index.boxes,
    )
    return dict(zip(routes, outboxes, strict=True))


def _build_outbox(
    search: PendingSearch,
    receivers: list[int],
    compute_bounds: BoundFunction,
    metric: GlobalMetric,
    boxes: BoundingBoxes,
) -> Messages:
    coordinates = metric.embed_rows(search.points)
    bounds = compute_bounds(search.results, search.parameters)
    outbox = {}
    for receiver in receivers:
        rows = boxes.find_rows_in_range(coordinates, bounds, receiver, receiver + 1).astype(
            np.int32
        )
        outbox[receiver] = rows, search.points[rows], take_rows(search.parameters, rows)
    return outbox


def _evaluate_inbox(
    inbox: Messages, partition: Partition, state: object, query: Query[Any]
) -> Messages:
    """Evaluate all senders' query points in one search."""
    rows, points, parameters = zip(*inbox.values(), strict=True)
    ends = np.cumsum(list(map(len, rows)))
    if not ends[-1]:
        return dict.fromkeys(inbox)
    results = query.evaluate_block(
        partition, state, np.concatenate(points), concatenate_columns(parameters)
    )
    parts = zip(*(np.split(column, ends[:-1]) for column in results), strict=True)
    return dict(zip(inbox, zip(rows, parts, strict=True), strict=True))


def _merge_replies(inbox: Messages, search: PendingSearch, query: Query[Any]) -> PendingSearch:
    results = tuple(column.copy() for column in search.results)
    for rows, remote_results in filter(None, inbox.values()):
        merged = query.merge_results(take_rows(results, rows), remote_results)
        for column, values in zip(results, merged, strict=True):
            column[rows] = values
    return search._replace(results=results)
