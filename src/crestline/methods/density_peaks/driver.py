"""Density-peak clustering on any backend."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from crestline.arrays import IntArray
from crestline.errors import CrestlineWarning, ParameterError
from crestline.methods.auto_peaks.driver import find_default_clusters
from crestline.methods.backend import Backend, PointArray, RowArray
from crestline.methods.density_peaks import centers, decision_graph
from crestline.methods.density_peaks.decision_graph import DecisionGraph, Forest
from crestline.methods.density_peaks.density import compute_kernel_density, compute_knn_density


class Options(NamedTuple):
    """The parameters of `DensityPeaks` that the driver reads."""

    n_clusters: int | None
    centers: str
    center_indices: Sequence[int] | None
    min_density: float | None
    min_delta: float | None
    density: str
    n_neighbors: int | None
    cutoff: float | None
    follow: str
    halo: bool

    @property
    def has_thresholds(self) -> bool:
        return self.min_density is not None or self.min_delta is not None

    @property
    def uses_saddles(self) -> bool:
        """Whether the centers are the peaks of AutoPeaks' clusters."""
        is_given = self.n_clusters is not None or self.center_indices is not None
        return self.centers == "auto" and not is_given and not self.has_thresholds


class State(NamedTuple):
    """The results that do not depend on the choice of centers. The last two are caches."""

    graph: DecisionGraph
    gamma_forest: Forest | None = None
    saddle_centers: IntArray | None = None


class RowValues(NamedTuple):
    density: RowArray
    delta: RowArray
    parent: RowArray


class Clusters(NamedTuple):
    labels: PointArray
    centers: IntArray  # Point indices, in label order.
    halo: PointArray | None  # Only with the option `halo`.


def fit_decision_graph(
    backend: Backend, options: Options, get_cutoff: Callable[[], float]
) -> tuple[State, RowValues]:
    """Compute the densities and links. `get_cutoff` is called only if the cutoff is needed."""
    # This step has the highest peak memory, so it runs before other arrays are allocated.
    default_clusters = (
        find_default_clusters(backend, is_coarse=True) if options.uses_saddles else None
    )
    if options.density == "knn":
        density = compute_knn_density(backend, options.n_neighbors)
    else:
        density = compute_kernel_density(backend, options.density, get_cutoff())
    graph = decision_graph.build_decision_graph(backend, density.by_point)
    state = State(graph)
    if default_clusters is not None:
        peaks = centers.select_cluster_peaks(backend, graph, *default_clusters, options.cutoff)
        state = State(graph, saddle_centers=peaks)
    return state, RowValues(density.by_row, *decision_graph.expand_links_to_rows(backend, graph))


def extract_clusters(
    backend: Backend, state: State, options: Options, get_cutoff: Callable[[], float]
) -> tuple[State, Clusters]:
    """Select centers and assign labels. Returns `state` with the caches that this required."""
    graph = state.graph
    if options.uses_saddles and state.saddle_centers is None:
        default_clusters = find_default_clusters(backend, is_coarse=True)
        peaks = centers.select_cluster_peaks(backend, graph, *default_clusters, options.cutoff)
        state = state._replace(saddle_centers=peaks)
    if options.follow == "gamma" and state.gamma_forest is None:
        state = state._replace(gamma_forest=decision_graph.build_gamma_forest(backend, graph))
    selected = _select_centers(backend, state, options, get_cutoff)
    forest = get_forest(state, options.follow)
    labels, selected = decision_graph.assign_labels(backend, graph, forest, selected)
    if not options.halo:
        return state, Clusters(labels, selected, None)
    halo = decision_graph.find_halo(backend, graph.density, labels, len(selected), get_cutoff())
    labels = backend.map_points(lambda label, in_halo: np.where(in_halo, -1, label), labels, halo)
    return state, Clusters(labels, selected, halo)


def get_forest(state: State, follow: str) -> Forest:
    """Return the links along which `extract_clusters` propagated the labels."""
    return state.gamma_forest if follow == "gamma" and state.gamma_forest else state.graph.forest


def _select_centers(
    backend: Backend, state: State, options: Options, get_cutoff: Callable[[], float]
) -> IntArray:
    if options.n_clusters is not None:
        return centers.select_by_gamma(backend, state.graph, options.n_clusters)
    if options.center_indices is not None:
        return find_center_points(backend, options.center_indices)
    if options.has_thresholds:
        return _select_corner(backend, state.graph, options)
    if options.centers == "jump":
        return centers.select_by_jump(backend, state.graph)
    if options.centers == "containment":
        return centers.select_by_containment(backend, state.graph, get_cutoff())
    assert state.saddle_centers is not None
    return state.saddle_centers


def find_center_points(backend: Backend, center_indices: Sequence[int]) -> IntArray:
    """Return the points of the rows `center_indices`, which must be distinct and have weight."""
    for row in center_indices:
        if not 0 <= row < backend.row_count:
            raise ParameterError(
                t"{'center_indices':parameter} has {row:row}; rows run from {0:row} to "
                t"{backend.row_count - 1:row}."
            )
    rows, positions = np.unique(np.asarray(center_indices, np.int64), return_inverse=True)
    points = backend.find_row_points(rows)[positions]
    row_by_point: dict[int, int] = {}
    for row, point in zip(center_indices, points, strict=True):
        if point < 0:
            raise ParameterError(
                t"{'center_indices':parameter} has row {row:row}, whose weight is 0."
            )
        if point in row_by_point:
            raise ParameterError(
                t"{'center_indices':parameter} has rows {row_by_point[point]:row} and {row:row}, "
                t"which are equal and so cannot be the centers of two clusters."
            )
        row_by_point[point] = row
    return points


def _select_corner(backend: Backend, graph: DecisionGraph, options: Options) -> IntArray:
    selected = centers.select_by_thresholds(
        backend, graph, options.min_density or 0, options.min_delta or 0
    )
    if not len(selected):
        max_density = max(backend.collect_points(np.max, graph.density))
        max_delta = max(backend.collect_points(np.max, graph.delta))
        warning = CrestlineWarning(
            t"No row meets {'min_density':parameter}={options.min_density} and "
            t"{'min_delta':parameter}={options.min_delta}, so there is one cluster. The largest "
            t"density is {max_density:.6g} and the largest delta is {max_delta:.6g}."
        )
        warnings.warn(warning, stacklevel=6)  # The caller of `fit` or `recut`.
    return np.union1d(selected, [decision_graph.find_root(backend, graph.forest)])
