"""The multilevel graph: everything that propagation needs and that does not depend on the labels.

Points are contracted to *supernodes*, few enough for one process, and supernodes to a *core* that
is small enough to solve exactly. Up to `MAX_SUPERNODES` points, each is its own supernode. Data of
high intrinsic dimension has a second *view* of the supernodes, from locally whitened coordinates.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array, issparse
from scipy.sparse.csgraph import connected_components
from sklearn.preprocessing import normalize

from crestline.arrays import Float32Array, IntArray
from crestline.methods.backend import Backend, PointArray
from crestline.methods.seeded_peaks.coarsening import (
    Graph,
    coarsen_until,
    compute_degrees,
    connect_components,
    create_directed_graph,
    get_edge_sources,
    symmetrize_graph,
)
from crestline.methods.seeded_peaks.edge_weights import (
    DEFAULT_NEIGHBOR_COUNT,
    PointGraph,
    build_point_graph,
    compute_overlap_weights,
    find_ascent_targets,
    sample_evenly,
)
from crestline.methods.seeded_peaks.merge_trees import MergeTree, build_merge_trees
from crestline.methods.whitening import OFFSET_NEIGHBOR_COUNT, fit_whitening, project_to_sphere
from crestline.neighbors.brute_force.products import limit_blas_threads
from crestline.neighbors.factory import build_index
from crestline.neighbors.index import Index
from crestline.neighbors.metrics import Metric, parse_metric

MAX_SUPERNODES = 20_000
# A core of this size is quick to solve whatever its edges. Many classes need more nodes, and
# large inputs get more while the edges are few.
_CORE_NODES = 1200
_NODES_PER_CLASS = 6
_POINTS_PER_NODE = 12
_MAX_SPARSE_CORE_EDGES = 40_000
# In many dimensions basins mix classes, so they are formed only above this many points for each
# supernode.
_MAX_POINTS_WITHOUT_ASCENT = 10

_PROJECTED_METRICS = "euclidean", "sqeuclidean", "cosine"
_PROJECTED_COLUMNS = range(4, 1 << 17)  # The projection matrix has a dense row for each column.
_MIN_PROJECTED_POINTS = 50
_MAX_PROJECTED_NORM = 4.0  # Relative to the median, so that no outlier dominates a covariance.
_MIN_WHITENED_COLUMNS = 5
_MIN_WHITENED_DIMENSION = 3.0
_WHITENING_SAMPLE_SIZE = 4000
# In many dimensions a graph of few points is noisy, and mixtures improve it. One of more points
# follows the classes' shapes better than they do.
_MAX_BLENDED_POINTS = 1000


class View(NamedTuple):
    """One graph over the supernodes, and its coarser levels."""

    graph: Graph
    components: IntArray  # Of each supernode, before they were connected.
    transitions: csr_array  # The weights of a smoothing step; each row sums to 1.
    core: Graph
    core_nodes: IntArray  # Of each supernode.
    trees: list[MergeTree]


class MultilevelGraph(NamedTuple):
    points: PointGraph
    point_count: int
    supernodes: PointArray  # Of each point.
    views: list[View]  # That of the original distances, and then any whitened one.
    principal: Float32Array | None  # Principal coordinates, of shape (n_supernodes, n_components).
    whitened: Float32Array | None  # The coordinates of the second view.

    @property
    def is_contracted(self) -> bool:
        return self.views[0].graph.size < self.point_count

    @property
    def is_blended(self) -> bool:
        """Whether the classes are averaged with those of Gaussian mixtures."""
        return self.whitened is not None and self.point_count <= _MAX_BLENDED_POINTS


def build_multilevel_graph(
    backend: Backend, neighbor_count: int | None, class_count: int, metric: Metric | None = None
) -> MultilevelGraph:
    """Build the levels, in enough detail for `class_count` classes, from at least two points.

    Coordinates are projected only if the backend's `metric` is given.
    """
    points = build_point_graph(backend, neighbor_count)
    column_count = _count_projected_columns(backend, metric)
    can_whiten = (
        column_count >= _MIN_WHITENED_COLUMNS and points.dimension >= _MIN_WHITENED_DIMENSION
    )
    ascent_threshold = MAX_SUPERNODES * (_MAX_POINTS_WITHOUT_ASCENT if can_whiten else 1)
    graph, supernodes = _contract_points(backend, points, backend.point_count > ascent_threshold)

    def build_view(graph: Graph, gather_index: Callable[[IntArray], Index], unit: float) -> View:
        components = connected_components(graph.edges, directed=False)[1]
        graph = connect_components(graph, components, gather_index, unit)
        return _build_view(graph, components, backend.point_count, class_count)

    views = [build_view(graph, backend.gather_index, points.units.length)]
    principal = whitened = None
    if metric is not None and column_count and graph.size >= _MIN_PROJECTED_POINTS:
        principal, projected = _project_points(backend, graph.peaks, metric)
        whitened = project_to_sphere(projected) if can_whiten else None
    if whitened is not None:
        index = build_index(whitened, graph.masses, parse_metric("euclidean"))
        k = min(neighbor_count or DEFAULT_NEIGHBOR_COUNT, graph.size - 1)
        distances, neighbors = index.find_neighbors(k)
        weights = compute_overlap_weights(distances, neighbors)
        nodes = np.arange(graph.size)
        second = create_directed_graph(neighbors, weights, graph.masses, nodes, graph.spacings)
        unit = max(float(np.median(distances)), 1e-6)
        views.append(build_view(symmetrize_graph(second), index.select_points, unit))
    return MultilevelGraph(points, backend.point_count, supernodes, views, principal, whitened)


def _count_projected_columns(backend: Backend, metric: Metric | None) -> int:
    """Return the number of columns, or 0 if the points are not to be projected."""
    if metric is None or not metric.is_native or metric.name not in _PROJECTED_METRICS:
        return 0
    column_count = backend.gather_points(np.arange(1), backend.coordinates)[0].shape[1]
    return column_count if column_count in _PROJECTED_COLUMNS else 0


def _contract_points(
    backend: Backend, points: PointGraph, ascend: bool
) -> tuple[Graph, PointArray]:
    """Return the graph of the supernodes, and each point's supernode."""
    halo = points.halo
    spacings = halo.extend_values(points.spacings)
    root_ids = backend.point_ids
    if ascend:
        indices = halo.extend_values(backend.point_indices)
        targets = backend.map_points(
            find_ascent_targets, points.neighbors, points.weights, spacings, indices
        )
        root_ids = backend.follow_pointers(
            backend.map_points(np.take, halo.extend_values(root_ids), targets)
        )
    weight_unit = points.units.weight
    graphs = backend.map_points(
        create_directed_graph,
        points.neighbors,
        points.weights,
        backend.map_points(lambda weights: weights / weight_unit, backend.weights),
        backend.point_indices,
        spacings,
    )
    return backend.coarsen_graph(graphs, root_ids, halo, MAX_SUPERNODES)


def _build_view(graph: Graph, components: IntArray, point_count: int, class_count: int) -> View:
    min_size = max(_CORE_NODES, _NODES_PER_CLASS * class_count)
    sparse_size = max(min_size, point_count // _POINTS_PER_NODE)

    def is_small(core: Graph) -> bool:
        return core.size <= (sparse_size if core.edges.nnz <= _MAX_SPARSE_CORE_EDGES else min_size)

    core, core_nodes = coarsen_until(graph, is_small)
    # A supernode keeps its class as strongly as one of its rows does. Without this loop a small
    # component would take the class of its neighbor.
    transitions = graph.edges + diags_array(graph.internal_weights / np.maximum(graph.masses, 1))
    transitions.data /= compute_degrees(transitions)[get_edge_sources(transitions)]
    return View(graph, components, transitions, core, core_nodes, build_merge_trees(core))


def _project_points(
    backend: Backend, indices: IntArray, metric: Metric
) -> tuple[Float32Array, Float32Array]:
    """Return the principal and the whitened coordinates of the points at `indices`."""
    (coordinates,) = backend.gather_points(indices, backend.coordinates)
    if metric.is_angular:  # The first scaling keeps the squares from overflowing.
        maxima: Any = abs(coordinates).max(axis=1).astype(np.float64)
        maxima = maxima.toarray().ravel() if issparse(maxima) else maxima
        coordinates = normalize(diags_array(1 / maxima) @ coordinates)
    sample = np.argsort(indices)[sample_evenly(len(indices), _WHITENING_SAMPLE_SIZE)]
    neighbors = backend.gather_index(indices[sample]).find_neighbors(OFFSET_NEIGHBOR_COUNT).indices
    whitening = fit_whitening(coordinates[sample], neighbors)
    whitened = whitening.transform(coordinates)
    with limit_blas_threads():
        # The matrix is an orthonormal basis times this factor, whose inverse restores distances.
        factor = np.linalg.qr(whitening.matrix / np.abs(whitening.matrix).max(), mode="r")
        principal = whitened @ np.linalg.pinv(factor)
    principal -= np.median(principal[sample], axis=0)
    norms = np.linalg.norm(principal, axis=1, keepdims=True)
    unit = np.maximum(max(np.median(norms), 1e-30), norms / _MAX_PROJECTED_NORM)
    return (principal / unit).astype(np.float32), whitened
