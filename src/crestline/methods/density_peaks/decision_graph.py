"""The decision graph of the density-peak method, and the clusters of a given set of centers."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.sorting import argsort_stable, gather_rows
from crestline.methods.backend import Backend, NeighborQuery, PointArray, RowArray, RowBlock
from crestline.methods.density_peaks.cutoff import compute_search_radius
from crestline.methods.labels import renumber_clusters

_GAMMA_BLOCK_SIZE = 64


class Forest(NamedTuple):
    """The points in a strict order, each linked to its nearest predecessor."""

    order: PointArray  # Each partition's offsets.
    parent: PointArray  # An ID; -1 for the first point.


class DecisionGraph(NamedTuple):
    density: PointArray
    delta: PointArray
    gamma: PointArray
    forest: Forest  # By descending density.


def build_decision_graph(backend: Backend, density: PointArray) -> DecisionGraph:
    """Link each point to its nearest point of higher rank."""
    order, distances, parents = backend.find_nearest_higher(density)
    forest = Forest(order, parents)
    from_top = backend.compute_distances_from(find_root(backend, forest))
    max_distance = max(backend.collect_points(np.max, from_top))
    delta = backend.map_points(
        lambda d, ids: np.where(ids < 0, max_distance, d), distances, parents
    )
    return DecisionGraph(density, delta, backend.map_points(np.multiply, density, delta), forest)


def build_gamma_forest(backend: Backend, graph: DecisionGraph) -> Forest:
    """Link each point to its nearest predecessor in the γ-order."""
    order, _, parents = backend.find_nearest_higher(graph.gamma, graph.density)
    return Forest(order, parents)


def find_root(backend: Backend, forest: Forest) -> int:
    """Return the index of the first point of `forest`: the top point."""
    indices = backend.select_points(lambda order, ids: order[:1][ids[order[:1]] < 0], *forest)[0]
    return int(indices[0])


def build_local_graph(
    density: FloatArray, delta: FloatArray, parents: IntArray | None = None
) -> DecisionGraph:
    """Return the decision graph of a few gathered points, which are in index order."""
    return DecisionGraph(density, delta, density * delta, Forest(argsort_stable(-density), parents))


def sort_by_gamma(graph: DecisionGraph, count: int | None = None) -> IntArray:
    """Return the first `count` points of an in-memory graph by descending γ, and then by rank."""
    points = graph.forest.order
    if count is not None and count < len(points) // _GAMMA_BLOCK_SIZE:
        # The smallest of any `count` values is a lower bound, and block maxima give a tight one.
        maxima = np.maximum.reduceat(graph.gamma, np.arange(0, len(points), _GAMMA_BLOCK_SIZE))
        points = np.flatnonzero(graph.gamma >= np.partition(maxima, -count)[-count])
        points = points[argsort_stable(-graph.density[points])]
    return gather_rows(points, argsort_stable(-gather_rows(graph.gamma, points))[:count])


def expand_links_to_rows(backend: Backend, graph: DecisionGraph) -> tuple[RowArray, RowArray]:
    """Return each row's δ and parent row. A duplicate row's parent is its point's first row."""
    parents = graph.forest.parent
    (parent_rows,) = backend.lookup_values(parents, backend.first_rows)
    parent_rows = backend.map_points(
        lambda ids, rows: np.where(ids < 0, -1, rows), parents, parent_rows
    )
    if backend.row_count == backend.point_count:
        delta = backend.expand_to_rows(graph.delta, np.float64)
        return delta, backend.expand_to_rows(parent_rows, np.int64)
    distances = backend.query_zero_weight_rows(NeighborQuery(1, lambda d: d[:, 0], ()))
    arrays = backend.map_points(np.zeros_like, graph.delta), graph.delta, backend.first_rows
    delta = backend.map_rows(_select_delta, *arrays, dtype=float, zero_weight_values=[distances])
    return delta, backend.map_rows(_select_parents, parent_rows, backend.first_rows, dtype=np.int64)


def _is_first_row(block: RowBlock, first_rows: IntArray) -> BoolArray:
    return first_rows == block.first_row + np.arange(len(first_rows))


def _select_delta(
    block: RowBlock, distances_to_point: FloatArray, delta: FloatArray, first_rows: IntArray
) -> FloatArray:
    return np.where(_is_first_row(block, first_rows), delta, distances_to_point)


def _select_parents(block: RowBlock, parent_rows: IntArray, first_rows: IntArray) -> IntArray:
    return np.where(_is_first_row(block, first_rows), parent_rows, first_rows)


def assign_labels(
    backend: Backend, graph: DecisionGraph, forest: Forest, centers: IntArray
) -> tuple[PointArray, IntArray]:
    """Give each point its parent's label. Returns the labels, and `centers` in label order."""
    seeds = centers
    seed_labels = np.arange(len(centers), dtype=np.int32)
    if (root := find_root(backend, forest)) not in centers:
        distances, density = backend.gather_points(
            centers, backend.compute_distances_from(root), graph.density
        )
        seeds = np.append(centers, root)
        seed_labels = np.append(
            seed_labels, seed_labels[np.lexsort((centers, -density, distances))[0]]
        )
    labels = backend.propagate_labels(*forest, backend.scatter_values(seeds, seed_labels, -1))
    labels, order = renumber_clusters(backend, labels, len(centers))
    return labels, centers[order]


def find_halo(
    backend: Backend, density: PointArray, labels: PointArray, cluster_count: int, cutoff: float
) -> PointArray:
    """Return whether each point is less dense than the densest border of its cluster."""
    border_density = np.full(cluster_count, -np.inf)
    if cluster_count > 1:
        across = backend.find_max_across_labels(labels, density, compute_search_radius(cutoff))
        for clusters, maxima in backend.collect_points(
            _find_border_maxima, labels, density, across
        ):
            border_density[clusters] = np.maximum(border_density[clusters], maxima)
    return backend.map_points(lambda own, label: own < border_density[label], density, labels)


def _find_border_maxima(
    labels: IntArray, density: FloatArray, density_across: FloatArray
) -> tuple[IntArray, FloatArray]:
    maxima = np.full(labels.max() + 1, -np.inf)
    np.maximum.at(maxima, labels, (density + density_across) / 2)
    clusters = np.flatnonzero(maxima > -np.inf)
    return clusters, maxima[clusters]
