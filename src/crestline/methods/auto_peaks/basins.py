"""Reducing the points to a small graph of basins, on any backend.

Every term of a sum over points is first rounded to float32 and then added in float64. Such a sum
is exact, and so the same for any partitioning, unless its terms differ by a factor of millions.
"""

from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, Float32Array, FloatArray, IntArray
from crestline.kernels.graph.basin_edges import EdgeFactors, fill_edge_weights
from crestline.kernels.parallel import parallel_for
from crestline.methods.auto_peaks.graph import (
    BasinEdges,
    BasinGraph,
    BasinTotals,
    combine_edges,
    compute_volumes,
    concatenate_edges,
    sum_edges_by_basin,
)
from crestline.methods.auto_peaks.point_graph import (
    ASCENT_NEIGHBOR_COUNT,
    PointGraph,
    build_point_graph,
)
from crestline.methods.backend import Backend, PointArray
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.dequantize import dequantize_points, may_be_quantized

# Up to this many points each is a basin, since ascent can cross a border.
MAX_LEAF_POINTS, MAX_COARSE_LEAF_POINTS = 15_000, 2000
MAX_BASINS = 30_000  # With more, adjacent basins are merged, at most twice.
_STEP_COUNT = 3
_MIN_HISTOGRAM_POINTS = 200


class BasinSearch(NamedTuple):
    labels: PointArray  # Each point's basin.
    densities: PointArray  # In inverse `unit`s.
    unit: float
    k: int
    degree: int
    rejected_count: int  # The size of the next coarser set of basins, if it was too small; or 0.
    peaks: IntArray  # Each basin's densest point, ascending.
    graph: BasinGraph


def find_basins(
    backend: Backend,
    n_neighbors: int | None = None,
    min_count: int = 1,
    is_coarse: bool = False,
) -> BasinSearch:
    """Divide two or more points into at least `min_count` basins.

    With `is_coarse`, data of a few thousand points has basins too, which is faster.
    """
    if may_be_quantized(backend.point_count, backend.total_weight) and (
        search := _find_quantized_basins(backend, n_neighbors)
    ):
        return search
    points = build_point_graph(backend, n_neighbors)
    peak_ids = backend.point_ids
    rejected_count = 0
    max_leaf_points = MAX_COARSE_LEAF_POINTS if is_coarse else MAX_LEAF_POINTS
    if backend.point_count > max_leaf_points or (not points.is_wide and _is_histogram(backend)):
        peak_ids, rejected_count = _ascend_to_peaks(backend, points, min_count)
    peaks, _, _, peak_densities = backend.select_points(
        lambda peak, ids, _: np.flatnonzero(peak == ids),
        peak_ids,
        backend.point_ids,
        points.densities,
    )
    peak_labels = backend.scatter_values(peaks, np.arange(len(peaks), dtype=np.int32), -1)
    (labels,) = backend.lookup_values(peak_ids, peak_labels)
    graph = _build_basin_graph(backend, points, labels, peak_densities)
    return BasinSearch(
        labels, points.densities, points.unit, points.k, points.degree, rejected_count, peaks, graph
    )


def _is_histogram(backend: Backend) -> bool:
    """Return whether the weights of a few points vary so much that they make the density.

    Single points on such steep and smooth slopes would merge from the valleys upward.
    """
    (weights,) = backend.gather_points(np.arange(backend.point_count), backend.weights)
    return len(weights) >= _MIN_HISTOGRAM_POINTS and bool(np.log(weights).std() > 1)


def _find_quantized_basins(backend: Backend, n_neighbors: int | None) -> BasinSearch | None:
    """Spread coarsely rounded rows over their cells, and make each cell a basin."""
    cells = np.arange(backend.point_count)
    index = backend.gather_index(cells)
    if not (dequantized := dequantize_points(index)):
        return None
    expanded = LocalBackend.from_index(dequantized.points)
    points = build_point_graph(expanded, n_neighbors)
    graph = _build_basin_graph(expanded, points, dequantized.indices, np.empty(len(cells)))
    densities = np.exp(graph.totals.log_density / graph.totals.point_count)
    totals = graph.totals._replace(weight=index.weights.copy())
    return BasinSearch(
        backend.scatter_values(cells, cells.astype(np.int32), 0),
        backend.scatter_values(cells, densities, 0),
        points.unit,
        points.k,
        points.degree,
        0,
        cells,
        graph._replace(peak_densities=densities, totals=totals),
    )


def _ascend_to_peaks(
    backend: Backend, points: PointGraph, min_count: int
) -> tuple[PointArray, int]:
    """Return the ID of each point's peak, and the basin count of a step that gave too few."""
    ids = backend.point_ids
    indices = backend.point_indices
    extended = (
        points.extended_densities,
        points.halo.extend_values(indices),
        points.halo.extend_values(ids),
    )
    parent_ids = backend.map_points(_select_parents, points.edges, *extended)
    peak_ids = ids
    for step in range(_STEP_COUNT):
        parent_ids = backend.map_points(np.where, points.is_repeated, ids, parent_ids)
        count = backend.sum_points(lambda a, b: int(np.count_nonzero(a == b)), parent_ids, ids)
        if count < min_count:
            return peak_ids, count
        peak_ids = backend.follow_pointers(parent_ids)
        if count <= MAX_BASINS or step == _STEP_COUNT - 1:
            break
        parent_ids = _link_adjacent_peaks(backend, points, peak_ids, ids, indices)
    return peak_ids, 0


def _link_adjacent_peaks(
    backend: Backend, points: PointGraph, peak_ids: PointArray, ids: PointArray, indices: PointArray
) -> PointArray:
    """Return `peak_ids`, with each peak pointing to the first adjacent peak of higher rank."""
    keys = backend.lookup_values(peak_ids, points.densities, indices)
    extended = map(points.halo.extend_values, (peak_ids, *keys))
    return backend.map_points(_merge_basins, points.edges, ids, *extended)


def _is_higher(densities: FloatArray, indices: IntArray) -> BoolArray:
    """Compare each entry of a row with the first. Of equal densities, the lower index wins."""
    first = densities[:, :1]
    return (densities > first) | ((densities == first) & (indices < indices[:, :1]))


def _select_parents(
    edges: EdgeFactors, densities: FloatArray, indices: IntArray, ids: IntArray
) -> IntArray:
    """Point each point along its strongest edge to a denser near neighbor, or to itself."""
    parent_ids = np.empty(len(edges.neighbors), ids.dtype)
    width = min(ASCENT_NEIGHBOR_COUNT, edges.shared_counts.shape[1])

    def select_block(start: int, stop: int) -> None:
        weights = np.empty((stop - start, width), np.float32)
        fill_edge_weights(edges, start, weights)
        options = np.column_stack([np.arange(start, stop), edges.neighbors[start:stop, :width]])
        scores = _is_higher(densities[options], indices[options]).astype(np.float32)
        scores[:, 1:] *= weights
        parent_ids[start:stop] = ids[options[np.arange(len(options)), scores.argmax(axis=1)]]

    parallel_for(select_block, len(parent_ids), min_chunk=8192, max_chunk=16_384)
    return parent_ids


def _merge_basins(
    edges: EdgeFactors, ids: IntArray, peak_ids: IntArray, densities: FloatArray, indices: IntArray
) -> IntArray:
    """The last three arrays describe the peak of each point, and of each point of the halo."""
    parent_ids = peak_ids[: len(ids)].copy()
    for peaks in np.array_split(np.flatnonzero(parent_ids == ids), 32):  # To bound the memory.
        options = np.column_stack([peaks, edges.neighbors[peaks, : edges.shared_counts.shape[1]]])
        columns = _is_higher(densities[options], indices[options]).argmax(axis=1)
        parent_ids[peaks] = peak_ids[options[np.arange(len(peaks)), columns]]
    return parent_ids


class _PartitionSums(NamedTuple):
    basins: IntArray  # Those with points in the partition.
    totals: FloatArray  # Shape (len(BasinTotals._fields), len(basins)).
    edges: BasinEdges


def _build_basin_graph(
    backend: Backend, points: PointGraph, labels: PointArray, peak_densities: FloatArray
) -> BasinGraph:
    sums = backend.map_points(
        _sum_partition,
        points.edges,
        points.halo.extend_values(labels),
        points.extended_densities,
        backend.weights,
        points.inverse_dimensions,
        points.irregularities,
        basin_count=len(peak_densities),
        is_wide=points.is_wide,
    )
    options = {"peak_densities": peak_densities, "is_wide": points.is_wide}
    return backend.reduce_points(_combine_partitions, sums, **options)


def _sum_partition(
    edges: EdgeFactors,
    labels: IntArray,
    densities: FloatArray,
    weights: FloatArray,
    *statistics: Float32Array,
    basin_count: int,
    is_wide: bool,
) -> _PartitionSums:
    if is_wide:  # In many dimensions the density varies more within a cluster than at its border.
        edges = edges._replace(inverse_distances=np.ones(len(edges.inverse_distances)))
    basin_edges = sum_edges_by_basin(edges, labels, densities, basin_count)
    logs = np.log(densities[: len(weights)]).astype(np.float32)
    local_labels = labels[: len(weights)].astype(np.intp)
    terms = None, weights, logs, logs * logs, *statistics
    totals = np.array([np.bincount(local_labels, term, basin_count) for term in terms], np.float64)
    basins = np.flatnonzero(totals[0])
    return _PartitionSums(basins, totals[:, basins], basin_edges)


def _combine_partitions(
    parts: list[_PartitionSums], peak_densities: FloatArray, is_wide: bool
) -> BasinGraph:
    count = len(peak_densities)
    totals = np.zeros((len(BasinTotals._fields), count))
    for part in parts:
        totals[:, part.basins] += part.totals
    edges = concatenate_edges([part.edges for part in parts])
    volumes = compute_volumes(edges, count)
    return BasinGraph(
        peak_densities, BasinTotals(*totals), combine_edges(edges, count), volumes, is_wide
    )
