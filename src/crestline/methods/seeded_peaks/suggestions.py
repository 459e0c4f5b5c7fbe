"""Active learning: the points whose labels would be the most informative."""

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.methods.auto_peaks.driver import find_default_clusters
from crestline.methods.backend import Backend
from crestline.methods.labels import find_argmax_by_label
from crestline.methods.seeded_peaks.discovery import find_unlabeled_clusters
from crestline.methods.seeded_peaks.merge_trees import factor_coassignment
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph, build_multilevel_graph
from crestline.methods.seeded_peaks.probabilities import Seeds, TopProbabilities
from crestline.methods.seeded_peaks.propagation import expand_to_points, solve_supernodes
from crestline.neighbors.metrics import Metric

_MIN_UNCERTAINTY = 0.02  # Even a confident point may be of a class that has no label yet.
_DECAY_EXPONENT = 2  # Where n labels apply already, one more is worth (1 + n)^-2 of the first.
_MAX_GREEDY_COUNT = 500  # Further points are allotted to the core's nodes at once.


def suggest_points(
    backend: Backend, metric: Metric, seeds: Seeds, count: int, neighbor_count: int | None
) -> IntArray:
    """Return up to `count` points without a seed, the most informative first; local only."""
    is_free = np.ones(backend.point_count, bool)
    is_free[seeds.nodes] = False
    if backend.point_count == 1:
        return np.flatnonzero(is_free)
    graph = build_multilevel_graph(backend, neighbor_count, seeds.class_count, metric)
    clusters, cluster_count = find_default_clusters(backend)
    peaks = find_argmax_by_label(clusters, -graph.points.spacings, cluster_count)
    peaks = peaks[find_unlabeled_clusters(backend, clusters, cluster_count, seeds)][:count]
    is_free[peaks] = False
    count = min(count - len(peaks), int(is_free.sum()))
    if not count:
        return peaks
    uncertainties = None
    if seeds.class_count > 1:
        # Each peak stands for a class that is yet to be named, so its cluster counts as certain.
        class_count = seeds.class_count + len(peaks)
        seeds = seeds.add_nodes(peaks, np.arange(seeds.class_count, class_count), class_count)
        solution = solve_supernodes(graph, seeds.map_nodes(graph.supernodes))
        top = TopProbabilities(*expand_to_points(backend, graph, solution.top, seeds))
        uncertainties = 1 + _MIN_UNCERTAINTY - top.compute_confidence(class_count)
    return np.append(peaks, _select_greedily(graph, is_free, uncertainties, count))


def _select_greedily(
    graph: MultilevelGraph, is_free: BoolArray, uncertainties: FloatArray | None, count: int
) -> IntArray:
    """Repeatedly take the point that covers the most uncertainty that few labels cover."""
    view = graph.views[0]
    node_count = view.core.size
    nodes = view.core_nodes[graph.supernodes]
    label_counts = np.bincount(nodes[~is_free], minlength=node_count)
    factor = factor_coassignment(view.trees, node_count, int(label_counts.sum()) + count)

    def apply_coassignment(values: FloatArray | IntArray) -> FloatArray:
        return factor @ (factor.T @ values)

    # Each node offers its free points in order of descending density.
    points = np.flatnonzero(is_free)
    points = points[np.lexsort((graph.points.spacings[points], nodes[points]))]
    remaining_counts = np.bincount(nodes[points], minlength=node_count)
    stops = np.cumsum(remaining_counts)
    if uncertainties is None:
        demands = view.core.masses
        coverage = apply_coassignment(label_counts)
    else:  # The uncertainties already reflect the existing labels.
        demands = view.core.masses * np.bincount(nodes, uncertainties) / np.bincount(nodes)
        coverage = np.zeros(node_count)
    selected = np.empty(min(count, _MAX_GREEDY_COUNT), np.int64)
    for iteration in range(len(selected)):
        gains = apply_coassignment(demands / (1 + coverage) ** _DECAY_EXPONENT)
        node = np.where(remaining_counts > 0, gains, -1).argmax()
        selected[iteration] = stops[node] - remaining_counts[node]
        remaining_counts[node] -= 1
        coverage += apply_coassignment(np.bincount([node], minlength=node_count))
    if count > len(selected):
        others = np.delete(np.arange(len(points)), selected)
        owners = nodes[points[others]]
        preceding_counts = label_counts[owners] + others - np.append(0, stops)[owners]
        order = np.argsort((preceding_counts + 0.5) / demands[owners], kind="stable")
        selected = np.append(selected, others[order[: count - len(selected)]])
    return points[selected]
