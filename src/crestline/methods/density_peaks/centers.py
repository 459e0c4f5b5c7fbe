"""Rules that select centers from the decision graph. Each returns point indices.

A rule gathers only the few points that can affect its result.
"""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.graph.forest import accumulate_subtree_sums
from crestline.methods.backend import Backend, PointArray
from crestline.methods.density_peaks.cutoff import compute_search_radius
from crestline.methods.density_peaks.decision_graph import (
    DecisionGraph,
    Forest,
    build_local_graph,
    find_root,
    sort_by_gamma,
)
from crestline.methods.labels import find_argmax_by_label

# Up to this many leading points, each partition returns its own without a global lower bound.
_MAX_UNFILTERED_COUNT = 1024
_CONTAINMENT_GROWTH_FACTOR = 31


def _find_min_gamma(backend: Backend, graph: DecisionGraph, count: int) -> float:
    """Return a lower bound on the γ of the first `count` points of the γ-order."""
    if count <= _MAX_UNFILTERED_COUNT or count >= backend.point_count:
        return 0.0
    return backend.select_order_statistics(graph.gamma, [backend.point_count - count])[0]


def select_by_gamma(backend: Backend, graph: DecisionGraph, count: int) -> IntArray:
    """Return the first `count` points of the γ-order."""
    backend.check_gathered_count(count, "centers")
    min_gamma = _find_min_gamma(backend, graph, count)

    def select_leading(
        density: FloatArray, delta: FloatArray, gamma: FloatArray, order: IntArray
    ) -> IntArray:
        offsets = sort_by_gamma(DecisionGraph(density, delta, gamma, Forest(order, None)), count)
        return offsets[gamma[offsets] >= min_gamma]

    indices, density, delta, *_ = backend.select_points(
        select_leading, graph.density, graph.delta, graph.gamma, graph.forest.order
    )
    return indices[sort_by_gamma(build_local_graph(density, delta), count)]


def select_by_thresholds(
    backend: Backend, graph: DecisionGraph, min_density: float, min_delta: float
) -> IntArray:
    """Return the points in the upper right corner of the decision graph. There may be none."""
    in_corner = backend.map_points(
        lambda density, delta: (density >= min_density) & (delta >= min_delta),
        graph.density,
        graph.delta,
    )
    backend.check_gathered_count(int(backend.sum_points(np.count_nonzero, in_corner)), "centers")
    return backend.select_points(np.flatnonzero, in_corner)[0]


def select_by_jump(backend: Backend, graph: DecisionGraph) -> IntArray:
    """Return the points before the largest second difference of the sorted γ."""
    row_count = backend.sum_points(lambda weights: int(np.ceil(weights).sum()), backend.weights)
    window = min(max(row_count // 50, 10), row_count - 1)
    if window < 3 or backend.point_count < 2:
        return select_by_gamma(backend, graph, 1)
    min_gamma = _find_min_gamma(backend, graph, window + 1)
    largest = backend.collect_points(
        lambda gamma: np.sort(gamma[gamma >= min_gamma])[-window - 1 :].copy(), graph.gamma
    )
    # Duplicate rows have γ = 0. After two of them, every further second difference is 0 too.
    gamma = np.append(np.sort(np.concatenate(largest))[::-1], [0, 0])[: window + 1]
    bends = np.abs(gamma[:-2] - 2 * gamma[1:-1] + gamma[2:])
    sharpest = 1 + int(bends[1:].argmax())
    count = sharpest + 1 if bends[sharpest] > bends.sum() / (window - 1) else 2
    return select_by_gamma(backend, graph, count)


def compute_containment(graph: DecisionGraph, weights: FloatArray, cutoff: float) -> FloatArray:
    """Return the weight fraction that the first 1, 2, 3… points of an in-memory graph contain."""
    order, parents = graph.forest
    contained = weights.copy()
    is_linked = graph.delta < compute_search_radius(cutoff)
    accumulate_subtree_sums(order, np.where(is_linked, parents, np.int32(-1)), contained)
    return np.cumsum(contained[sort_by_gamma(graph)]) / weights.sum()


def select_by_containment(backend: Backend, graph: DecisionGraph, cutoff: float) -> IntArray:
    """Return the longest prefix of the γ-order whose containment ratio is at most 1."""
    prefix_length = _MAX_UNFILTERED_COUNT
    while True:
        prefix = select_by_gamma(backend, graph, min(prefix_length, backend.point_count))
        ratios = _compute_prefix_containment(backend, graph, np.sort(prefix), cutoff)
        # Fractional weights can sum to slightly more than 1.
        count = max(int(np.searchsorted(ratios, 1 + 1e-12, side="right")), 1)
        if count < len(prefix) or count == backend.point_count:
            return prefix[:count]
        prefix_length *= _CONTAINMENT_GROWTH_FACTOR


def _compute_prefix_containment(
    backend: Backend, graph: DecisionGraph, prefix: IntArray, cutoff: float
) -> FloatArray:
    """Contract the forest onto the points `prefix`, and return their containment ratios.

    One more node, which is last in every order, takes the points that none of them contains.
    """
    count = len(prefix)
    radius = compute_search_radius(cutoff)

    def label_unlinked(nodes: IntArray, delta: FloatArray, parents: IntArray) -> IntArray:
        return np.where((nodes < 0) & ((delta >= radius) | (parents < 0)), np.int32(count), nodes)

    nodes = backend.scatter_values(prefix, np.arange(count, dtype=np.int32), -1)
    nodes = backend.map_points(label_unlinked, nodes, graph.delta, graph.forest.parent)
    nodes = backend.propagate_labels(*graph.forest, nodes)
    (parent_nodes,) = backend.lookup_values(graph.forest.parent, nodes)
    density, delta, parent_ids, parents = backend.gather_points(
        prefix, graph.density, graph.delta, graph.forest.parent, parent_nodes
    )
    parents = np.append(np.where(parent_ids < 0, -1, parents), -1).astype(np.int32)
    contracted = build_local_graph(np.append(density, -1), np.append(delta, np.inf), parents)
    weights = backend.sum_groups(nodes, count + 1, backend.weights)
    return compute_containment(contracted, weights, cutoff)[:count]


def select_cluster_peaks(
    backend: Backend, graph: DecisionGraph, labels: PointArray, count: int, cutoff: float | None
) -> IntArray:
    """Return the densest point of each cluster, unless a denser point is within `cutoff`."""

    def select_densest(labels: IntArray, density: FloatArray, delta: FloatArray) -> IntArray:
        offsets = find_argmax_by_label(labels, density, count)
        return offsets[offsets < len(labels)]

    indices, *columns = backend.select_points(select_densest, labels, graph.density, graph.delta)
    densest = select_densest(*columns)
    peaks = indices[densest]
    is_separate = columns[2][densest] >= compute_search_radius(cutoff or 0)
    return peaks[is_separate | (peaks == find_root(backend, graph.forest))]
