"""Operations on partitioned arrays: lookup by ID, pointer jumping and order statistics."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.partition import (
    concatenate_columns,
    get_offsets,
    get_partition_ids,
    pack_ids,
    take_rows,
)
from crestline.distributed.runtime.shuffle import Messages, exchange_messages, reverse_routes
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    map_partitions,
    select_item,
)
from crestline.errors import ParameterError
from crestline.methods.backend import Arrays
from crestline.methods.labels import follow_pointers

MAX_GATHERED_COUNT = 1_000_000  # Of centers, peaks or components that one process may hold.
_PIVOTS_PER_ROUND = 1024

type Values = NDArray[Any] | Arrays
type TakeFunction = Callable[[Any, IntArray], Values]  # From a partition's state and offsets.


def check_gathered_count(count: int, description: str) -> None:
    """Raise `ParameterError` if `count` exceeds `MAX_GATHERED_COUNT`."""
    if count > MAX_GATHERED_COUNT:
        raise ParameterError(
            f"These parameters give {count:,} {description} or more, and a fit on Dask gathers at "
            f"most {MAX_GATHERED_COUNT:,}. Choose parameters that give fewer."
        )


def sort_unique(values: IntArray) -> IntArray:
    """Return `np.unique(values)` by sorting, which is several times as fast as its hash table."""
    values = np.sort(values, axis=None)
    return values[np.append(True, values[1:] != values[:-1])] if len(values) else values


def _find_partition_slices(ids: IntArray) -> dict[int, slice]:
    """Return each partition's slice of `ids`, which are sorted by partition."""
    partition_ids, starts = np.unique(get_partition_ids(ids), return_index=True)
    slices = map(slice, starts, [*starts[1:], len(ids)], strict=False)
    return dict(zip(partition_ids.tolist(), slices, strict=False))


def _take_values(values: Values, offsets: IntArray) -> Values:
    return take_rows(values, offsets) if isinstance(values, tuple) else values[offsets]


def _convert_to_tuple(values: Values) -> Arrays:
    return values if isinstance(values, tuple) else (values,)


class RemoteLookup:
    """An array of point IDs on each partition, and the routes for fetching values at them."""

    def __init__(self, ids: Partitioned) -> None:
        self._ids = ids
        self._partition_ids = range(len(ids))
        self._requests = map_partitions(_build_requests, ids, self._partition_ids)
        summaries = collect_partitions(_summarize_requests, self._requests, ids)
        self._routes = {sender: sizes for sender, (sizes, _) in enumerate(summaries)}
        self.is_empty = not any(has_ids for _, has_ids in summaries)

    def fetch_values(
        self, values: Sequence[object], take: TakeFunction = _take_values
    ) -> Partitioned:
        """Return `values[ids]` on each partition. A negative ID is returned as its own value."""
        requests = dict(enumerate(self._requests))
        replies = exchange_messages(requests, self._routes, _serve_requests, values, take=take)
        states = values, self._ids, self._partition_ids
        results = exchange_messages(
            replies, reverse_routes(self._routes), _assemble_values, *states, take=take
        )
        without_replies = [owner for owner in self._partition_ids if owner not in results]
        local_states = ([state[owner] for owner in without_replies] for state in states)
        inboxes: list[Messages] = [{}] * len(without_replies)
        local_results = map_partitions(_assemble_values, inboxes, *local_states, take=take)
        results.update(zip(without_replies, local_results, strict=True))
        return [results[owner] for owner in self._partition_ids]


def _build_requests(ids: IntArray, partition_id: int) -> Messages:
    owners = get_partition_ids(ids)
    remote_ids = sort_unique(ids[(owners != partition_id) & (owners >= 0)])
    slices = _find_partition_slices(remote_ids)
    return {owner: get_offsets(remote_ids[span]) for owner, span in slices.items()}


def _summarize_requests(requests: Messages, ids: IntArray) -> tuple[dict[int, int], bool]:
    return {owner: len(offsets) for owner, offsets in requests.items()}, bool((ids >= 0).any())


def _serve_requests(inbox: Messages, state: object, take: TakeFunction) -> Messages:
    return {sender: _convert_to_tuple(take(state, offsets)) for sender, offsets in inbox.items()}


def _assemble_values(
    inbox: Messages, state: object, ids: IntArray, partition_id: int, take: TakeFunction
) -> Values:
    is_local = get_partition_ids(ids) == partition_id
    is_negative = ids < 0
    is_remote = ~(is_local | is_negative)
    reply_positions = np.unique(ids[is_remote], return_inverse=True)[1]
    local_values = take(state, get_offsets(ids[is_local]))
    results = []
    for column, values in enumerate(_convert_to_tuple(local_values)):
        result = np.empty(ids.shape + values.shape[1:], values.dtype)
        result[is_local] = values
        result[is_negative] = ids[is_negative].reshape(-1, *[1] * (values.ndim - 1))
        if inbox:
            replies = np.concatenate([reply[column] for reply in inbox.values()])
            result[is_remote] = replies[reply_positions]
        results.append(result)
    return tuple(results) if isinstance(local_values, tuple) else results[0]


def send_to_owners(
    tables: Partitioned, combine: Callable[..., object], *states: Sequence[object]
) -> Partitioned:
    """Send each table row to the partition of its first column, a point ID.

    A table is a tuple of arrays. Every partition then runs `combine(received table, *states)`.
    """
    partition_ids = range(len(tables))
    outboxes = map_partitions(_split_by_owner, tables, partition_ids)
    sizes = collect_partitions(
        lambda outbox: {owner: len(table[0]) for owner, table in outbox.items()}, outboxes
    )

    def combine_tables(inbox: Messages, *state: object) -> object:
        return combine(concatenate_columns(list(inbox.values())), *state)

    results = exchange_messages(
        dict(enumerate(outboxes)), dict(enumerate(sizes)), combine_tables, *states
    )
    return [results[owner] for owner in partition_ids]


def _split_by_owner(table: Arrays, partition_id: int) -> Messages:
    order = np.argsort(get_partition_ids(table[0]), kind="stable")
    # The empty message to itself ensures that every partition receives a table.
    slices = {partition_id: slice(0)} | _find_partition_slices(table[0][order])
    return {owner: take_rows(table, order[span]) for owner, span in slices.items()}


def resolve_chains(links: Partitioned) -> Partitioned:
    """Return the value at the end of each point's chain. A link is an ID, or `~value` at an end.

    Each partition first resolves its internal links. The few that leave a partition are resolved
    by pointer jumping, so a chain that crosses a million borders takes twenty rounds.
    """
    compressed = map_partitions(_compress_local_chains, links, range(len(links)))
    exit_ids = select_item(compressed, 0)
    exits = RemoteLookup(select_item(compressed, 1)).fetch_values(exit_ids)
    while not (lookup := RemoteLookup(exits)).is_empty:
        exits = lookup.fetch_values(exits)
    return map_partitions(lambda ids, values: ~values[get_offsets(ids)], exit_ids, exits)


def _compress_local_chains(links: IntArray, partition_id: int) -> tuple[IntArray, IntArray]:
    """Return each point's ID in a table of the links that end or leave, and that table."""
    is_internal = get_partition_ids(links) == partition_id
    parents = np.where(is_internal, get_offsets(links), np.arange(len(links))).astype(np.int32)
    table_offsets = np.cumsum(~is_internal, dtype=np.int32) - 1
    return pack_ids(partition_id, table_offsets.take(follow_pointers(parents))), links[~is_internal]


class ComponentMerges(NamedTuple):
    """Merges of components across partitions: each of `old`, ascending, becomes `new`."""

    old: IntArray
    new: IntArray

    @classmethod
    def from_edges(cls, edges: IntArray) -> Self:
        """Merge the two labels in each row of `edges`. A component keeps its lowest label."""
        labels, endpoints = np.unique(edges, return_inverse=True)
        if not len(labels):
            return cls(labels, labels)
        entries = np.ones(len(edges), bool), tuple(endpoints.reshape(-1, 2).T)
        graph = coo_array(entries, (len(labels), len(labels)))
        components = connected_components(graph, directed=False)[1]
        lowest = labels[np.unique(components, return_index=True)[1]][components]
        return cls(labels[lowest != labels], lowest[lowest != labels])

    def apply_to(self, labels: IntArray) -> IntArray:
        if not len(self.old):
            return labels
        positions = np.minimum(np.searchsorted(self.old, labels), len(self.old) - 1)
        return np.where(self.old[positions] == labels, self.new[positions], labels)


def select_order_statistics(values: Partitioned, ranks: Sequence[int] | IntArray) -> FloatArray:
    """Implement `Backend.select_order_statistics`."""
    sorted_values = map_partitions(np.sort, values)
    # Each result is in (low, high]. A round reduces the values in between about a thousandfold.
    low = np.full(len(ranks), -np.inf)
    high = np.full(len(ranks), np.inf)
    while True:
        candidates = collect_partitions(_sample_pivots, sorted_values, low=low, high=high)
        pivots = _sample_pivots(np.sort(np.concatenate(candidates)), low, high)
        if not len(pivots):
            return high
        counts = sum(collect_partitions(np.searchsorted, sorted_values, v=pivots, side="right"))
        positions = np.searchsorted(counts, ranks, side="right")
        low = np.maximum(low, np.append(-np.inf, pivots)[positions])
        high = np.minimum(high, np.append(pivots, np.inf)[positions])


def _sample_pivots(sorted_values: FloatArray, low: FloatArray, high: FloatArray) -> FloatArray:
    """Return evenly spaced values from strictly inside each interval."""
    starts = np.searchsorted(sorted_values, low, "right")
    stops = np.searchsorted(sorted_values, high)
    samples = [
        sorted_values[start : stop : (stop - start) // _PIVOTS_PER_ROUND + 1]
        for start, stop in zip(starts, stops, strict=True)
    ]
    return np.unique(np.concatenate(samples))
