"""Distributed `methods.direction_centrality.boundaries`: components that span partitions.

Arrays have shape (n_thresholds, n_points), so that small data is cut at many thresholds in one
round of tasks.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.distributed.index.cells import BoundingBoxes
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import (
    Partition,
    PartitionedIndex,
    concatenate_columns,
    get_offsets,
    get_partition_ids,
)
from crestline.distributed.index.queries import bound_distances_to_rows
from crestline.distributed.index.ranked_queries import find_nearest_members
from crestline.distributed.index.routing import (
    PendingSearch,
    find_remote_queries,
    plan_rounds,
    send_queries,
)
from crestline.distributed.index.values import (
    ComponentMerges,
    RemoteLookup,
    check_gathered_count,
    sort_unique,
)
from crestline.distributed.runtime.shuffle import Messages, exchange_messages
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    gather_results,
    map_partitions,
    select_item,
)
from crestline.methods.backend import Arrays, locate_points
from crestline.methods.direction_centrality.boundaries import (
    BoundaryClusters,
    SweepStep,
    link_interior_points,
    split_by_threshold,
)

_MAX_BATCH_ENTRIES = 500_000  # A partition's points times the thresholds of one batch.
_SEARCH_RADIUS_FACTOR = 2 + 1e-6  # The larger of two touching balls finds the other in two radii.


class _LocalComponents(NamedTuple):
    """The components within one partition."""

    reach: FloatArray  # -inf except at interior points.
    components: IntArray  # The ID of a point of the component; -1 except at interior points.
    # For the last threshold only. The next batch starts from these.
    last_components: IntArray  # As offsets.
    nearest_boundary: IntArray  # An offset, or -1 if that point is in another partition.


class _Cuts(NamedTuple):
    interior: Partitioned
    boundary: Partitioned
    components: Partitioned  # As in `_LocalComponents`, but merged across partitions.
    component_counts: IntArray
    local: Partitioned  # `_LocalComponents`.


def sweep_boundaries(
    index: PartitionedIndex, scores: Partitioned, thresholds: FloatArray, sample: IntArray
) -> Iterator[SweepStep]:
    """Implement `Backend.sweep_boundaries`."""
    batch_size = max(_MAX_BATCH_ENTRIES // max(index.sizes), 1)
    cuts = None
    for start in range(0, len(thresholds), batch_size):
        cuts = _compute_cuts(index, scores, thresholds[start : start + batch_size], cuts)
        labels = _label_sample(index, cuts, sample)
        yield from map(
            SweepStep, np.maximum(cuts.component_counts, 1).tolist(), labels, strict=True
        )


def cut_at_boundaries(
    index: PartitionedIndex, scores: Partitioned, threshold: float
) -> BoundaryClusters:
    """Implement `Backend.cut_at_boundaries`."""
    cuts = _compute_cuts(index, scores, np.array([threshold]), None)
    count = max(int(cuts.component_counts[0]), 1)
    check_gathered_count(count, "clusters")
    if count == 1:
        labels = map_partitions(lambda a, b: (a | b)[0] - 1, cuts.interior, cuts.boundary)
    else:
        roots = sort_unique(
            np.concatenate([[-1], *collect_partitions(sort_unique, cuts.components)])
        )
        labels = map_partitions(
            lambda components: np.searchsorted(roots, components[0]) - 1,
            _attach_points(index, cuts, cuts.boundary),
        )
    reach = map_partitions(lambda local: np.maximum(local.reach[0], 0), cuts.local)
    return BoundaryClusters(labels, count, select_item(cuts.interior, 0), reach)


def _compute_cuts(
    index: PartitionedIndex, scores: Partitioned, thresholds: FloatArray, previous: _Cuts | None
) -> _Cuts:
    """Cut at ascending `thresholds`, reusing the `previous` cuts at lower ones."""
    states = [None] * len(scores) if previous is None else previous.local
    masks = map_partitions(_split_points, scores, states, thresholds=thresholds)
    interior, boundary, stale = (select_item(masks, position) for position in range(3))
    nearest = find_nearest_members(index, boundary, stale)
    local = map_partitions(_link_locally, index.partitions, stale, nearest, states)
    edges = _find_remote_edges(index, local, len(thresholds))
    merges = [
        ComponentMerges.from_edges(edges[edges[:, 0] == row, 1:]) for row in range(len(thresholds))
    ]
    counts, unbounded = np.sum(collect_partitions(_count_components, index.partitions, local), 0)
    counts -= [len(merge.old) for merge in merges]
    components = map_partitions(_merge_components, local, merges=merges, unbounded=unbounded > 0)
    return _Cuts(interior, boundary, components, np.where(unbounded, 1, counts), local)


def _split_points(
    scores: FloatArray, previous: _LocalComponents | None, thresholds: FloatArray
) -> tuple[BoolArray, BoolArray, BoolArray]:
    """Return the interior points, the boundary points, and those whose reach is out of date."""
    masks = zip(*(split_by_threshold(scores, threshold) for threshold in thresholds), strict=True)
    interior, boundary = map(np.array, masks)
    if previous is None:
        return interior, boundary, interior
    is_current = boundary[:, previous.nearest_boundary] & (previous.nearest_boundary >= 0)
    return interior, boundary, interior & ~is_current


def _link_locally(
    partition: Partition, stale: BoolArray, nearest: Arrays, previous: _LocalComponents | None
) -> _LocalComponents:
    distances, ids = nearest
    reach = np.where(stale, distances, -np.inf if previous is None else previous.reach[-1])
    is_local = get_partition_ids(ids[-1]) == partition.partition_id
    nearest_boundary = np.where(is_local, get_offsets(ids[-1]), -1)
    offsets = None
    if previous is not None:
        offsets = previous.last_components
        nearest_boundary = np.where(stale[-1], nearest_boundary, previous.nearest_boundary)
    components = np.empty(reach.shape, np.int64)
    for row, radii in zip(components, reach, strict=True):
        offsets = link_interior_points(partition.index, radii, False, offsets)
        row[:] = np.where(radii >= 0, partition.get_ids(offsets), -1)
    assert offsets is not None  # There is at least one threshold.
    return _LocalComponents(reach, components, offsets, nearest_boundary.astype(np.int32))


def _find_remote_edges(
    index: PartitionedIndex, local: Partitioned, threshold_count: int
) -> IntArray:
    """Return rows of a threshold's position and two components that are linked at it."""
    options = {"metric": index.metric, "boxes": index.boxes}
    searches = map_partitions(_start_search, index.partitions, local, **options)
    edges = [np.empty((0, 3), np.int64)]
    for routes in plan_rounds(index, searches, "Linking rows"):
        outboxes = send_queries(index, searches, routes, _compute_bounds)
        results = exchange_messages(
            outboxes, routes, _link_remote_points, index.partitions, local, **options
        )
        edges += gather_results(list(results.values()))
        edge_count = sum(map(len, edges)) // threshold_count
        check_gathered_count(edge_count, "links between components of different partitions")
    return np.concatenate(edges)


def _compute_bounds(results: Arrays, parameters: Arrays) -> FloatArray:
    return parameters[0] * _SEARCH_RADIUS_FACTOR


def _start_search(
    partition: Partition, local: _LocalComponents, metric: GlobalMetric, boxes: BoundingBoxes
) -> PendingSearch:
    rows, offsets = np.nonzero(np.isfinite(local.reach))  # An infinite reach needs no search.
    points = partition.index.points[offsets]
    bounds = _compute_bounds((), (local.reach[rows, offsets],))
    pending, remote_counts = find_remote_queries(partition, points, bounds, metric, boxes)
    entries = rows[pending], offsets[pending]
    parameters = local.reach[entries], local.components[entries], rows[pending].astype(np.int16)
    return PendingSearch(pending, points[pending], parameters, (), remote_counts)


def _link_remote_points(
    inbox: Messages,
    partition: Partition,
    local: _LocalComponents,
    metric: GlobalMetric,
    boxes: BoundingBoxes,
) -> IntArray:
    edges = [np.empty((0, 3), np.int64)]
    for _, points, (radii, components, rows) in inbox.values():
        lower_bounds = bound_distances_to_rows(partition, points, metric, boxes)
        for row in np.unique(rows):
            remote = np.flatnonzero(rows == row)
            limits = (local.reach[row] + radii[remote].max()) * (_SEARCH_RADIUS_FACTOR / 2)
            nearby = np.flatnonzero(lower_bounds <= limits)
            index = metric.build_index(np.vstack([points[remote], partition.index.points[nearby]]))
            reach = np.append(radii[remote], local.reach[row][nearby])
            labels = np.append(components[remote], local.components[row][nearby])
            linked = labels[link_interior_points(index, reach, False)]
            pairs = np.column_stack([np.full(len(labels), row), labels, linked])
            edges.append(np.unique(pairs[labels != linked], axis=0))
    return np.concatenate(edges)


def _count_components(partition: Partition, local: _LocalComponents) -> tuple[IntArray, BoolArray]:
    """Return each threshold's component count, and whether it leaves no boundary point."""
    return (local.components == partition.get_ids()).sum(axis=1), local.reach.max(axis=1) == np.inf


def _merge_components(
    local: _LocalComponents, merges: list[ComponentMerges], unbounded: BoolArray
) -> IntArray:
    rows = zip(local.components, merges, unbounded, strict=True)
    return np.array([np.minimum(row, 0) if single else m.apply_to(row) for row, m, single in rows])


def _attach_points(index: PartitionedIndex, cuts: _Cuts, query_masks: Partitioned) -> Partitioned:
    """Return the component of each interior point, and of each query point's nearest; else -1."""
    sizes = np.array(index.sizes)

    def compute_flat_ids(nearest: Arrays) -> IntArray:
        """Add the start of each threshold's row in its partition's flattened array."""
        ids = nearest[1]
        row_starts = np.arange(len(ids))[:, None] * sizes[get_partition_ids(ids)]
        return np.where(ids < 0, -1, ids + row_starts)

    nearest = find_nearest_members(index, cuts.interior, query_masks)
    attached = RemoteLookup(map_partitions(compute_flat_ids, nearest)).fetch_values(
        cuts.components, lambda components, offsets: components.ravel()[offsets]
    )
    return map_partitions(np.maximum, attached, cuts.components)


def _label_sample(index: PartitionedIndex, cuts: _Cuts, sample: IntArray) -> list[IntArray]:
    if not len(sample):
        return [sample] * len(cuts.component_counts)

    def select_queries(partition: Partition, interior: BoolArray) -> BoolArray:
        return np.isin(partition.point_indices, sample) & ~interior

    def take_sample(partition: Partition, components: IntArray) -> Arrays:
        positions, offsets = locate_points(partition.point_indices, sample)
        return positions, components.T[offsets]

    query_masks = map_partitions(select_queries, index.partitions, cuts.interior)
    attached = _attach_points(index, cuts, query_masks)
    positions, components = concatenate_columns(
        collect_partitions(take_sample, index.partitions, attached)
    )
    return [np.unique(row, return_inverse=True)[1] for row in components[np.argsort(positions)].T]
