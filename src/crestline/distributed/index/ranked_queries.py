"""Distributed searches for the nearest point of higher rank, or the nearest member of a set."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.distributed.index.cells import compare_lexicographically, count_preceding
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import (
    Partition,
    PartitionedIndex,
    concatenate_columns,
    take_rows,
)
from crestline.distributed.index.routing import Query, run_query
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    map_partitions,
    select_item,
)
from crestline.methods.backend import Arrays
from crestline.methods.labels import argsort_descending


class _Ranking(NamedTuple):
    """The candidates among a partition's points, by ascending `keys` and then by index."""

    order: IntArray
    keys: Arrays = ()
    # The points that search for any candidate. If None, each point searches for an earlier one.
    query_mask: BoolArray | None = None


@dataclass(frozen=True)
class _TopCandidates(Partition):
    """The first candidate of each partition. They bound a search that has no local result."""

    ids: IntArray

    def get_ids(self, offsets: IntArray | None = None) -> IntArray:
        return self.ids if offsets is None else np.where(offsets < 0, -1, self.ids[offsets])


@dataclass
class _NearestCandidateQuery(Query[_Ranking]):
    """The results are the distance, ID, keys and index of each point's nearest candidate."""

    top_candidates: Arrays  # Indices, IDs, coordinates and keys, as from `_take_top_candidate`.
    metric: GlobalMetric
    title = "Linking rows"
    output_count = 2

    def get_parameters(self, partition: Partition, state: _Ranking) -> Arrays:
        if state.query_mask is None:
            return *state.keys, partition.point_indices
        return (state.query_mask,)

    def evaluate_block(
        self, partition: Partition, state: _Ranking, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        ranks = np.full(partition.index.size, np.inf)
        ranks[state.order] = np.arange(len(state.order))
        keys = (*state.keys, partition.point_indices)
        limits: FloatArray | IntArray
        if state.query_mask is not None:
            limits = np.where(parameters[0], np.inf, -np.inf)
        else:
            limits = ranks if X is None else count_preceding(keys, parameters, state.order)
        distances, offsets = partition.index.find_nearest_below(ranks, limits, X)
        return distances, partition.get_ids(offsets), *take_rows(keys, offsets)

    def evaluate_at_owner(
        self, partition: Partition, state: _Ranking, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        results = self.evaluate_block(partition, state, X, parameters)
        indices, ids, points, *keys = self.top_candidates
        is_query = True if state.query_mask is None else state.query_mask
        unresolved = np.flatnonzero((results[1] < 0) & is_query)
        if len(unresolved) and len(indices):
            fallback = self.evaluate_block(
                _TopCandidates(-1, self.metric.build_index(points), indices, ids),
                _Ranking(np.lexsort((indices, *keys[::-1])), tuple(keys), state.query_mask),
                partition.index.points[unresolved],
                take_rows(parameters, unresolved),
            )
            for column, values in zip(results, fallback, strict=True):
                column[unresolved] = values
        return results

    def compute_bounds(self, results: Arrays, parameters: Arrays) -> FloatArray:
        # If no top candidate qualified for a point, no other candidate does.
        return np.where(results[1] < 0, -np.inf, results[0])

    def merge_results(self, results: Arrays, remote_results: Arrays) -> Arrays:
        is_nearer = compare_lexicographically(
            (remote_results[0], *remote_results[2:]), (results[0], *results[2:])
        )
        pairs = zip(remote_results, results, strict=True)
        return tuple(np.where(is_nearer, remote, local) for remote, local in pairs)


def _take_top_candidate(partition: Partition, ranking: _Ranking) -> Arrays:
    offsets = ranking.order[:1]
    points = partition.index.points[offsets]
    ids = partition.get_ids(offsets)
    return partition.point_indices[offsets], ids, points, *take_rows(ranking.keys, offsets)


def find_nearest_higher(
    index: PartitionedIndex, *keys: Partitioned
) -> tuple[Partitioned, Partitioned, Partitioned]:
    """Implement `Backend.find_nearest_higher`."""

    def rank_points(*keys: FloatArray) -> _Ranking:
        return _Ranking(argsort_descending(*keys).astype(np.int32), tuple(-key for key in keys))

    rankings = map_partitions(rank_points, *keys)
    top = concatenate_columns(collect_partitions(_take_top_candidate, index.partitions, rankings))
    results = run_query(index, _NearestCandidateQuery(top, index.metric), rankings)
    return select_item(rankings, 0), select_item(results, 0), select_item(results, 1)


def find_nearest_members(
    index: PartitionedIndex, member_masks: Partitioned, query_masks: Partitioned
) -> Partitioned:
    """Return each query point's distance to, and the ID of, its nearest member; else inf and -1.

    The masks and both results have shape (n_searches, n_points).
    """

    def rank_members(members: BoolArray, queries: BoolArray) -> list[_Ranking]:
        rows = zip(members, queries, strict=True)
        return [_Ranking(np.flatnonzero(row).astype(np.int32), (), mask) for row, mask in rows]

    def take_top_candidates(partition: Partition, rankings: list[_Ranking]) -> list[Arrays]:
        return [_take_top_candidate(partition, ranking) for ranking in rankings]

    rankings = map_partitions(rank_members, member_masks, query_masks)
    candidates = collect_partitions(take_top_candidates, index.partitions, rankings)
    queries = [
        _NearestCandidateQuery(concatenate_columns(top), index.metric)
        for top in zip(*candidates, strict=True)
    ]
    return map_partitions(
        lambda results, count: tuple(column.reshape(count, -1) for column in results),
        run_query(index, _BatchedQuery(queries), rankings),
        count=len(queries),
    )


class _BatchedQuery(Query[list[_Ranking]]):
    """Several queries in the same tasks. The last parameter is each query point's query number."""

    title = _NearestCandidateQuery.title
    output_count = _NearestCandidateQuery.output_count

    def __init__(self, queries: Sequence[_NearestCandidateQuery]) -> None:
        self._queries = queries

    def get_points(self, partition: Partition) -> NDArray[Any]:
        return np.tile(partition.index.points, (len(self._queries), 1))

    def get_parameters(self, partition: Partition, state: list[_Ranking]) -> Arrays:
        pairs = zip(self._queries, state, strict=True)
        parameters = [query.get_parameters(partition, ranking) for query, ranking in pairs]
        query_numbers = np.arange(len(state), dtype=np.int16).repeat(partition.index.size)
        return *concatenate_columns(parameters), query_numbers

    def evaluate_at_owner(
        self,
        partition: Partition,
        state: list[_Ranking],
        X: NDArray[Any] | None,
        parameters: Arrays,
    ) -> Arrays:
        results = [
            query.evaluate_at_owner(partition, ranking, X, query.get_parameters(partition, ranking))
            for query, ranking in zip(self._queries, state, strict=True)
        ]
        return concatenate_columns(results)

    def evaluate_block(
        self,
        partition: Partition,
        state: list[_Ranking],
        X: NDArray[Any] | None,
        parameters: Arrays,
    ) -> Arrays:
        assert X is not None  # The partition's own points go to `evaluate_at_owner`.
        results = []
        for number in np.unique(parameters[-1]):
            rows = np.flatnonzero(parameters[-1] == number)
            arguments = state[number], X[rows], take_rows(parameters[:-1], rows)
            results.append(self._queries[number].evaluate_block(partition, *arguments))
        order = np.argsort(parameters[-1], kind="stable")
        return take_rows(concatenate_columns(results), np.argsort(order))

    def compute_bounds(self, results: Arrays, parameters: Arrays) -> FloatArray:
        return self._queries[0].compute_bounds(results, parameters[:-1])

    def merge_results(self, results: Arrays, remote_results: Arrays) -> Arrays:
        return self._queries[0].merge_results(results, remote_results)
