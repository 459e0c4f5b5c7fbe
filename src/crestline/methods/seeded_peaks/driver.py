"""The SeededPeaks fit: labels, pairs and discovered clusters become one set of seeds."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, Float32Array, IntArray
from crestline.kernels.sorting import gather_rows
from crestline.methods.auto_peaks.driver import find_default_clusters
from crestline.methods.backend import Backend, PointArray, locate_points
from crestline.methods.labels import renumber_clusters
from crestline.methods.seeded_peaks.calibration import Calibration, fit_calibration
from crestline.methods.seeded_peaks.coloring import (
    ColoringError,
    color_groups,
    minimize_contradiction,
)
from crestline.methods.seeded_peaks.constraints import Constraints, create_infeasibility_error
from crestline.methods.seeded_peaks.discovery import add_cluster_seeds, reconcile_classes
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph, build_multilevel_graph
from crestline.methods.seeded_peaks.probabilities import (
    Seeds,
    TopProbabilities,
    clamp_labels,
    select_top_classes,
)
from crestline.methods.seeded_peaks.propagation import expand_to_points, solve_supernodes
from crestline.neighbors.metrics import Metric

_MIN_PROBABILITY = 1e-4  # No class is less probable for an endpoint; a new class is slightly less.
_CONTRADICTION_ODDS = 20.0


class Classification(NamedTuple):
    labels: PointArray  # The two arrays of `TopProbabilities`. Column 0 is each point's class.
    probabilities: PointArray
    class_count: int  # The user's classes, and then those discovered, heaviest first.
    is_contradicted: BoolArray  # By seed.


def classify_points(
    backend: Backend,
    metric: Metric,
    user_seeds: Seeds,
    constraints: Constraints,
    neighbor_count: int | None,
    discover: bool,
) -> Classification:
    """Give every point a class. Without seeds, all classes are discovered.

    The nodes of `user_seeds` and of `constraints` are point indices.
    """
    if backend.point_count == 1:
        return _classify_single_point(backend, user_seeds)
    known_count = user_seeds.class_count
    discover = discover or not known_count
    clusters, cluster_count = find_default_clusters(backend) if discover else (None, 0)
    graph = build_multilevel_graph(backend, neighbor_count, max(known_count, cluster_count), metric)
    seeds = _add_linked_seeds(user_seeds, constraints)
    if discover:
        seeds = add_cluster_seeds(backend, clusters, cluster_count, graph.points.spacings, seeds)

    # Only the points that are named here are read, so nodes now are positions among them.
    named = np.union1d(seeds.nodes, constraints.nodes)
    (supernodes,) = backend.gather_points(named, graph.supernodes)
    seeds = seeds._replace(nodes=np.searchsorted(named, seeds.nodes))
    user_seeds = user_seeds._replace(nodes=np.searchsorted(named, user_seeds.nodes))
    constraints = constraints._replace(nodes=np.searchsorted(named, constraints.nodes))
    endpoint_labels = constraints.labels
    if len(constraints.nodes):
        if discover:
            seeds = reconcile_classes(graph, supernodes, seeds, constraints, known_count)
        seeds, endpoint_labels = _satisfy_constraints(
            graph, supernodes, seeds, constraints, discover
        )

    class_count = seeds.class_count
    solution = solve_supernodes(graph, seeds.map_nodes(supernodes))
    arrays = expand_to_points(backend, graph, solution.top, seeds.map_nodes(named))
    clamped = TopProbabilities(*backend.gather_points(named, *arrays))
    _clamp_named_points(clamped, user_seeds, constraints, endpoint_labels, class_count)
    results = backend.map_points(
        _calibrate_points,
        backend.point_indices,
        graph.supernodes,
        *arrays,
        named=named,
        clamped=clamped,
        calibration=fit_calibration(
            graph, solution, seeds.map_nodes(supernodes), len(user_seeds.nodes)
        ),
    )
    own, best = (values[: len(user_seeds.nodes)] for values in solution.held_out)
    labels, probabilities = backend.unzip_arrays(results, 2)
    result = Classification(labels, probabilities, class_count, best > _CONTRADICTION_ODDS * own)
    return result if class_count == known_count else _sort_new_classes(backend, result, known_count)


def _classify_single_point(backend: Backend, seeds: Seeds) -> Classification:
    weights = np.bincount(seeds.labels, seeds.weights) if seeds.class_count else np.ones(1)
    top = select_top_classes(weights[None] / weights.sum())
    labels, probabilities = (backend.scatter_values(np.arange(1), array, 0) for array in top)
    is_contradicted = weights.max() > _CONTRADICTION_ODDS * seeds.weights
    return Classification(labels, probabilities, len(weights), is_contradicted)


def _add_linked_seeds(seeds: Seeds, constraints: Constraints) -> Seeds:
    """Add a seed for each unlabeled endpoint that must-links join to a label."""
    labels = constraints.get_group_labels()[constraints.groups]
    is_linked = (labels >= 0) & (constraints.labels < 0)
    return seeds.add_nodes(constraints.nodes[is_linked], labels[is_linked], seeds.class_count)


def _satisfy_constraints(
    graph: MultilevelGraph,
    supernodes: IntArray,
    seeds: Seeds,
    constraints: Constraints,
    discover: bool,
) -> tuple[Seeds, IntArray]:
    """Return the seeds with those that the pairs imply, and a feasible class for each endpoint."""
    class_count = seeds.class_count
    groups = constraints.groups
    top = solve_supernodes(graph, seeds.map_nodes(supernodes)).top
    probabilities = top.select(supernodes[constraints.nodes]).to_dense(class_count)
    group_labels = constraints.get_group_labels()
    is_free = group_labels < 0
    costs = np.zeros((len(group_labels), class_count))
    np.add.at(costs, groups, -np.log(np.maximum(probabilities, _MIN_PROBABILITY)))
    costs[~is_free[:, None] & (group_labels[:, None] != np.arange(class_count))] = np.inf
    conflicts, pair_indices = np.unique(
        np.sort(groups[constraints.cannot_links], axis=1), axis=0, return_index=True
    )
    sizes = np.bincount(groups)
    new_count = 0
    while True:
        new_costs = sizes[:, None] * (1 + np.arange(new_count) - np.log(_MIN_PROBABILITY))
        new_costs[~is_free] = np.inf
        try:
            colors = color_groups(np.hstack([costs, new_costs]), conflicts)
            break
        except ColoringError as error:
            if not discover:
                indices = error.pair_indices
                if error.is_proven:
                    indices = minimize_contradiction(costs, conflicts, indices)
                raise create_infeasibility_error(
                    constraints, pair_indices[indices], class_count, error.is_proven
                ) from None
            new_count = 2 * new_count + 1
    # A cannot-link that held anyway adds no information, so its endpoints do not become seeds.
    is_informative = sizes > 1
    is_informative[conflicts[(colors != costs.argmin(axis=1))[conflicts].any(axis=1)]] = True
    is_seed = (is_informative & is_free)[groups]
    class_count = max(class_count, int(colors.max()) + 1)
    return seeds.add_nodes(
        constraints.nodes[is_seed], colors[groups][is_seed], class_count
    ), colors[groups]


def _clamp_named_points(
    top: TopProbabilities,
    seeds: Seeds,
    constraints: Constraints,
    endpoint_labels: IntArray,
    class_count: int,
) -> None:
    """Give the labeled points and the pairs' endpoints their classes, in place."""
    # The pairs were checked with a tie between equal rows' labels going to the first class.
    priorities = top.select(seeds.nodes).get_excess(seeds.labels) * ~np.isin(
        seeds.nodes, constraints.nodes
    )
    clamp_labels(top, *seeds.find_majorities(priorities), class_count)
    is_free = constraints.labels < 0
    clamp_labels(top, constraints.nodes[is_free], endpoint_labels[is_free], class_count)


def _calibrate_points(
    indices: IntArray,
    supernodes: IntArray,
    labels: IntArray,
    probabilities: Float32Array,
    named: IntArray,
    clamped: TopProbabilities,
    calibration: Calibration,
) -> tuple[IntArray, Float32Array]:
    """Replace the probabilities of the points `named` by `clamped`, and calibrate all."""
    positions, offsets = locate_points(indices, named)
    top = TopProbabilities(labels.copy(), probabilities.copy())
    top.labels[offsets], top.probabilities[offsets] = clamped.select(positions)
    return top.labels, calibration.apply(top, supernodes)


def _sort_new_classes(backend: Backend, result: Classification, known_count: int) -> Classification:
    """Order the discovered classes by descending weight, and drop any that has no point."""
    new_count = result.class_count - known_count
    new_labels = backend.map_points(
        lambda top: np.maximum(top[:, 0] - known_count, -1), result.labels
    )
    order = renumber_clusters(backend, new_labels, new_count)[1]
    kept = order[backend.sum_groups(new_labels, new_count, backend.weights)[order] > 0]
    mapping = np.append(np.arange(known_count), np.full(new_count, -1)).astype(np.int32)
    mapping[known_count + kept] = known_count + np.arange(len(kept))

    def relabel_block(
        labels: IntArray, probabilities: Float32Array
    ) -> tuple[IntArray, Float32Array]:
        labels = gather_rows(mapping, labels.ravel()).reshape(labels.shape)
        return np.maximum(labels, 0), probabilities * (labels >= 0)

    arrays = backend.unzip_arrays(
        backend.map_points(relabel_block, result.labels, result.probabilities), 2
    )
    return Classification(arrays[0], arrays[1], known_count + len(kept), result.is_contradicted)
