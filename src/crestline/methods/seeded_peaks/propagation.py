"""Label propagation: solve each view's core, combine the results, and smooth them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, softmax

from crestline.arrays import BoolArray, Float32Array, FloatArray, IntArray
from crestline.methods.backend import Backend, PointArray, locate_points
from crestline.methods.seeded_peaks.class_columns import assign_class_columns
from crestline.methods.seeded_peaks.diffusion import diffuse_classes
from crestline.methods.seeded_peaks.discriminant import score_classes
from crestline.methods.seeded_peaks.mixtures import Mixtures, fit_mixtures
from crestline.methods.seeded_peaks.multilevel import MultilevelGraph, View
from crestline.methods.seeded_peaks.probabilities import (
    Seeds,
    TopProbabilities,
    select_top_classes,
    smooth_probabilities,
)
from crestline.methods.seeded_peaks.tree_inference import HeldOut, hold_out_seeds, select_posterior
from crestline.neighbors.brute_force.products import limit_blas_threads

HALF_GATE_PROXIMITY = 1e-3
_TREE_WEIGHT = 0.7  # In the geometric mean with the diffusion.
_MIN_PROBABILITY_MASS = 0.005  # Divided among the classes, so that no solver can exclude one.
_VIEW_EVIDENCE_WEIGHT = 0.7
_SELF_TRAINING_ROUNDS = 2
_SMOOTHING_STEPS = 8
_WHITENED_SMOOTHING_STEPS = 2
_POINT_SMOOTHING_STEPS = 2


class Solution(NamedTuple):
    """The result of propagation on the supernodes."""

    top: TopProbabilities
    proximities: FloatArray  # To the seeds; see `diffuse_classes`.
    votes: list[IntArray]  # The class that each solver on its own gives each supernode.
    held_out: HeldOut  # By seed.
    mixtures: Mixtures | None  # If the graph has principal coordinates.


class _ViewSolution(NamedTuple):
    log_probabilities: FloatArray  # Shape (n_core_nodes, n_columns).
    proximities: FloatArray  # By supernode.
    votes: list[IntArray]  # Columns, by supernode.
    held_out: HeldOut


def solve_supernodes(graph: MultilevelGraph, seeds: Seeds, core_only: bool = False) -> Solution:
    """Propagate `seeds`, whose nodes are supernodes.

    With `core_only`, only the core of the first view is solved, and nothing is smoothed.
    """
    view = graph.views[0]
    views = [view] if core_only or seeds.class_count == 1 else graph.views
    columns, classes = assign_class_columns(
        view.core, view.trees[0], seeds.map_nodes(view.core_nodes)
    )
    with limit_blas_threads():
        solutions = [_solve_view(each, graph.point_count, seeds, columns) for each in views]
        weights = _weight_views(solutions, seeds)
        proximities = np.stack([solution.proximities for solution in solutions]).max(axis=0)
        votes = [
            classes[view.core_nodes, vote] for solution in solutions for vote in solution.votes
        ]
        # The class of a node that no seed reaches is arbitrary, and must not move a mean.
        masses = view.graph.masses * compute_gates(proximities)
        if len(views) == 1:
            top = select_top_classes(softmax(solutions[0].log_probabilities, axis=1), classes)
            step_count = 0 if core_only else _SMOOTHING_STEPS
            top = _smooth_on_view(view, top.select(view.core_nodes), seeds, step_count)
        else:
            prior = weights[0] * solutions[0].log_probabilities[view.core_nodes]
            prior += weights[1] * solutions[1].log_probabilities[views[1].core_nodes]
            top, vote = _self_train(graph, masses, prior, classes[view.core_nodes], seeds)
            votes.append(vote)
        mixtures = None
        if graph.principal is not None and seeds.class_count > 1 and not core_only:
            mixtures = fit_mixtures(graph.principal, masses, top, seeds)
            if graph.is_blended:
                votes.append(top.labels[:, 0])
                top = mixtures.blend_probabilities(top)
    held_out = np.average([solution.held_out for solution in solutions], axis=0, weights=weights)
    return Solution(top, proximities, votes, HeldOut(*held_out), mixtures)


def compute_gates(proximities: FloatArray) -> FloatArray:
    """Return nearly 1 for nodes that the seeds reach, and 0 for those far from all of them."""
    return proximities / (proximities + HALF_GATE_PROXIMITY)


def find_repeated_classes(seeds: Seeds) -> BoolArray:
    """Return which seeds can be predicted from the others, because their class has another."""
    return np.bincount(seeds.labels)[seeds.labels] > 1


def compute_log_scores(held_out: HeldOut, class_count: int) -> FloatArray:
    """Return each seed's held-out log probability, bounded so that no wrong label dominates."""
    return np.log(held_out.own + 0.1 / class_count)


def expand_to_points(
    backend: Backend, graph: MultilevelGraph, top: TopProbabilities, seeds: Seeds
) -> tuple[PointArray, ...]:
    """Return the two arrays of `TopProbabilities` by point. The nodes of `seeds` are points."""
    arrays = backend.unzip_arrays(
        backend.map_points(lambda nodes: tuple(top.select(nodes)), graph.supernodes), 2
    )
    points = graph.points
    for _ in range(_POINT_SMOOTHING_STEPS * graph.is_contracted):
        extended = map(points.halo.extend_values, arrays)
        smoothed = backend.map_points(
            _smooth_points,
            points.neighbors,
            points.weights,
            backend.point_indices,
            *extended,
            seeds=seeds,
        )
        arrays = backend.unzip_arrays(smoothed, 2)
    return arrays


def _solve_view(view: View, point_count: int, seeds: Seeds, columns: IntArray) -> _ViewSolution:
    sizes = np.bincount(columns)
    core_seeds = Seeds(
        view.core_nodes[seeds.nodes], columns[seeds.labels], seeds.weights, len(sizes)
    )
    table = core_seeds.to_sparse(view.core.size).toarray()
    posterior = select_posterior(view.trees, table, seeds.class_count)
    diffused, proximities = diffuse_classes(view.core, point_count, table, posterior, sizes)
    floor = _MIN_PROBABILITY_MASS / len(sizes)
    log_probabilities = _TREE_WEIGHT * np.log(posterior.probabilities + floor)
    log_probabilities += (1 - _TREE_WEIGHT) * np.log(diffused + floor)
    votes = [
        result.argmax(axis=1)[view.core_nodes] for result in (posterior.probabilities, diffused)
    ]
    proximities = proximities[view.core_nodes] * np.isin(
        view.components, view.components[seeds.nodes]
    )
    held_out = hold_out_seeds(posterior, table, core_seeds)
    return _ViewSolution(log_probabilities, proximities, votes, held_out)


def _self_train(
    graph: MultilevelGraph, masses: FloatArray, prior: FloatArray, classes: IntArray, seeds: Seeds
) -> tuple[TopProbabilities, IntArray]:
    """Add a self-trained discriminant to the log `prior`. Also return its own classes."""
    assert graph.whitened is not None
    top = select_top_classes(softmax(prior, axis=1), classes)
    for _ in range(_SELF_TRAINING_ROUNDS):
        scores = score_classes(graph.whitened, masses, top, seeds, classes)
        top = select_top_classes(softmax(prior + scores, axis=1), classes)
        top = _smooth_on_view(graph.views[1], top, seeds, _WHITENED_SMOOTHING_STEPS)
    return top, classes[np.arange(len(classes)), scores.argmax(axis=1)]


def _weight_views(solutions: list[_ViewSolution], seeds: Seeds) -> FloatArray:
    """Return weights that sum to 1, and favor the view on which the seeds predict each other."""
    if len(solutions) == 1:
        return np.ones(1)
    original, whitened = (
        compute_log_scores(each.held_out, seeds.class_count) for each in solutions
    )
    gains = (whitened - original)[find_repeated_classes(seeds)]
    weight = expit(_VIEW_EVIDENCE_WEIGHT * gains.sum() / np.sqrt(max(len(gains), 1)))
    return np.array([1 - weight, weight])


def _smooth_on_view(
    view: View, top: TopProbabilities, seeds: Seeds, step_count: int
) -> TopProbabilities:
    edges = view.transitions
    for _ in range(step_count):
        top = smooth_probabilities(edges.indptr, edges.indices, edges.data, top, seeds)
    return top


def _smooth_points(
    neighbors: IntArray,
    weights: Float32Array,
    indices: IntArray,
    labels: IntArray,
    probabilities: Float32Array,
    seeds: Seeds,
) -> tuple[IntArray, Float32Array]:
    positions, offsets = locate_points(indices, seeds.nodes)
    indptr = np.arange(len(neighbors) + 1) * neighbors.shape[1]
    top = smooth_probabilities(
        indptr,
        neighbors.ravel(),
        weights.ravel(),
        TopProbabilities(labels, probabilities),
        seeds.select(positions)._replace(nodes=offsets),
    )
    return top.labels, top.probabilities
