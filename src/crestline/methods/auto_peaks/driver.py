"""AutoPeaks on any backend: basins, their hierarchy, and a cut."""

from functools import partial
from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.sorting import gather_rows
from crestline.methods.auto_peaks import membership
from crestline.methods.auto_peaks.analysis import analyze_basins
from crestline.methods.auto_peaks.basins import find_basins
from crestline.methods.auto_peaks.graph import choose_neighbor_counts, estimate_dimension
from crestline.methods.auto_peaks.hierarchy import Hierarchy, build_hierarchy
from crestline.methods.auto_peaks.network import Networks, load_networks
from crestline.methods.auto_peaks.size_limit import apply_min_cluster_size
from crestline.methods.auto_peaks.trees import label_components, sum_subtrees
from crestline.methods.backend import Backend, NeighborQuery, PointArray
from crestline.methods.conditioning import condition_points
from crestline.methods.labels import find_argmax_by_label, renumber_by_weight, renumber_clusters
from crestline.neighbors.brute_force.products import limit_blas_threads


class Basins(NamedTuple):
    """What a cut needs to know of the points and the basins."""

    labels: PointArray  # Each point's basin.
    densities: PointArray  # In inverse `unit`s.
    unit: float
    neighbor_count: int
    rejected_count: int  # The size of the next coarser set of basins, if it was too small; or 0.
    dimension: float
    peaks: IntArray  # Each basin's densest point.
    peak_densities: FloatArray
    point_counts: FloatArray
    weights: FloatArray
    log_density_sums: FloatArray


class Clusters(NamedTuple):
    labels: PointArray  # Numbered by descending weight; -1 for noise.
    membership_strengths: PointArray
    center_points: IntArray  # The densest point of each cluster.


def fit_hierarchy(
    backend: Backend,
    n_neighbors: int | None = None,
    min_basin_count: int = 1,
    networks: Networks | None = None,
    is_coarse: bool = False,
) -> tuple[Basins, Hierarchy]:
    """Run all the searches, and return the basins and the order in which they merge."""
    single = Hierarchy(np.empty((0, 2), np.int32), 1, np.ones(1, np.int64), 1, np.zeros(1))
    if backend.point_count == 1:
        return _create_single_basin(backend), single
    points = condition_points(backend)
    rejected_count = 0
    if points.backend.point_count < min_basin_count:
        rejected_count = points.backend.point_count
        points = condition_points(backend, min_basin_count)
    search = find_basins(points.backend, n_neighbors, min_basin_count, is_coarse)
    totals = search.graph.totals
    basins = Basins(
        points.lift(search.labels),
        points.lift(search.densities),
        search.unit,
        min(search.k, choose_neighbor_counts(backend.point_count, n_neighbors)[0]),
        max(search.rejected_count, rejected_count),
        float(estimate_dimension(totals.point_count.sum(), totals.inverse_dimension.sum())),
        points.get_original_indices(search.peaks),
        search.graph.peak_densities,
        totals.point_count,
        totals.weight,
        totals.log_density,
    )
    if len(search.peaks) == 1:
        return basins, single
    with limit_blas_threads():
        peaks = points.backend.gather_index(search.peaks)
        analysis = analyze_basins(search.graph, peaks, search.k, search.degree)
        return basins, build_hierarchy(analysis, networks or load_networks())


def _create_single_basin(backend: Backend) -> Basins:
    peaks = np.zeros(1, np.int32)
    ones = np.ones(1)
    labels = backend.scatter_values(peaks, peaks, 0)
    densities = backend.scatter_values(peaks, ones, 0)
    weights = ones * backend.total_weight
    return Basins(labels, densities, 1.0, 0, 0, 1.0, peaks, ones, ones, weights, np.zeros(1))


def limit_cluster_size(
    backend: Backend, basins: Basins, hierarchy: Hierarchy, min_cluster_size: float | None
) -> Hierarchy:
    """Return `hierarchy`, restricted to clusters of `min_cluster_size` if that is given."""

    def find_nearest(members: BoolArray) -> IntArray:
        order = np.argsort(basins.peaks)
        peaks = backend.gather_index(basins.peaks[order])
        nearest = peaks.find_nearest_member(members[order], ~members[order])[1]
        return np.append(order, -1)[nearest][np.argsort(order)]

    if min_cluster_size is None:
        return hierarchy
    return apply_min_cluster_size(hierarchy, basins.weights, min_cluster_size, find_nearest)


def cut_hierarchy(basins: Basins, hierarchy: Hierarchy, count: int) -> IntArray:
    """Undo the last `count - 1` merges, and return each basin's cluster."""
    basin_count = len(basins.peaks)
    components = label_components(hierarchy.children[: basin_count - count], basin_count)
    return renumber_by_weight(components, basins.weights, count)[0].astype(np.int32)


def extract_clusters(
    backend: Backend, basins: Basins, hierarchy: Hierarchy, n_clusters: int | None, noise: bool
) -> Clusters:
    """Cut the hierarchy, and label every point."""
    count = hierarchy.cluster_count if n_clusters is None else int(n_clusters)
    basin_labels = cut_hierarchy(basins, hierarchy, count)
    centers = basins.peaks[find_argmax_by_label(basin_labels, basins.peak_densities, count)]
    log_sums = np.bincount(basin_labels, basins.log_density_sums)
    typical = np.exp(log_sums / np.bincount(basin_labels, basins.point_counts))
    thresholds = None
    if noise:
        histogram = backend.sum_points(membership.build_density_histogram, basins.densities)
        thresholds = membership.compute_noise_thresholds(histogram, typical, basins.dimension)
        if n_clusters is None:
            saddles = np.zeros(count)
            np.maximum.at(saddles, basin_labels, hierarchy.border_densities)
            overall = np.exp(log_sums.sum() / basins.point_counts.sum())
            thresholds[membership.find_background_clusters(typical, saddles, overall)] = np.inf
    options = {"basin_labels": basin_labels, "typical": typical, "thresholds": thresholds}
    labeled = backend.map_points(_label_points, basins.labels, basins.densities, **options)
    labels, strengths = backend.unzip_arrays(labeled, 2)
    if thresholds is not None:
        labels, order = renumber_clusters(backend, labels, count)
        centers = centers[order[: np.isfinite(thresholds).sum()]]  # Emptied clusters come last.
    return Clusters(labels, strengths, centers)


def _label_points(
    basins: IntArray,
    densities: FloatArray,
    basin_labels: IntArray,
    typical: FloatArray,
    thresholds: FloatArray | None,
) -> tuple[IntArray, FloatArray]:
    labels = gather_rows(basin_labels, basins)
    strengths = gather_rows(typical, labels)
    np.minimum(np.divide(densities, strengths, out=strengths), 1, out=strengths)
    if thresholds is not None:
        is_noise = densities < gather_rows(thresholds, labels)
        labels[is_noise] = -1
        strengths[is_noise] = 0
    return labels, strengths


def create_vote_query(backend: Backend, labels: PointArray, count: int, k: int) -> NeighborQuery:
    """Return a query for each cluster's fraction of the weight of a row's `k` nearest points."""
    function = partial(membership.count_votes, cluster_count=count)
    return NeighborQuery(max(k, 1), function, (labels, backend.weights), shape=(count,))


def build_linkage(hierarchy: Hierarchy) -> FloatArray:
    """Return the hierarchy in SciPy's format. Heights exceed 1 between the chosen clusters."""
    children = hierarchy.children
    remaining = np.arange(len(children), 0, -1)  # The clusters that each merge leaves.
    ratios = hierarchy.cluster_count / remaining
    heights = np.where(ratios > 1, 1 + np.log(ratios) + 0.1, 0.7 * np.sqrt(ratios))
    sizes = sum_subtrees(children, np.ones(len(children) + 1))[len(children) + 1 :]
    return np.column_stack([np.sort(children, axis=1), heights, sizes])


def find_default_clusters(backend: Backend, is_coarse: bool = False) -> tuple[PointArray, int]:
    """Return each point's label under AutoPeaks' default parameters, and the cluster count."""
    basins, hierarchy = fit_hierarchy(backend, is_coarse=is_coarse)
    labels = cut_hierarchy(basins, hierarchy, hierarchy.cluster_count)
    return backend.map_points(partial(gather_rows, labels), basins.labels), hierarchy.cluster_count
