"""The stages of label propagation, each against a plain reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from support.samples import generate_tables, make_three_groups

from crestline.methods.local_backend import LocalBackend
from crestline.methods.seeded_peaks import (
    calibration,
    coarsening,
    diffusion,
    discriminant,
    merge_trees,
    mixtures,
    probabilities,
    tree_inference,
)
from crestline.methods.seeded_peaks.coloring import (
    ColoringError,
    color_groups,
    minimize_contradiction,
)
from crestline.methods.seeded_peaks.edge_weights import build_point_graph
from crestline.methods.seeded_peaks.multilevel import build_multilevel_graph
from crestline.methods.seeded_peaks.probabilities import Seeds, select_top_classes
from crestline.methods.seeded_peaks.propagation import solve_supernodes
from crestline.neighbors.factory import build_unique_points

SEEDS = st.integers(0, 2**32 - 1)
BACKENDS = (
    generate_tables()
    .map(lambda X: LocalBackend(build_unique_points(X)))
    .filter(lambda backend: backend.point_count > 1)
)


@given(backend=BACKENDS)
def test_edge_weights_match_their_definition(backend):
    graph = build_point_graph(backend, 6)
    distances, neighbors = backend.index.find_neighbors(graph.neighbors.shape[1])
    neighborhoods = [{point, *row} for point, row in enumerate(neighbors.tolist())]
    for point, rank in np.ndindex(neighbors.shape):
        other = neighbors[point, rank]
        dense, sparse = sorted(graph.spacings[[point, other]])
        length = distances[point, rank] ** 2 / (distances[point, -1] * distances[other, -1])
        overlap = len(neighborhoods[point] & neighborhoods[other]) / len(neighborhoods[point])
        expected = np.exp(-min(4 * length, 20)) * sparse**-4 * (dense / sparse) ** 2 * overlap**2
        assert graph.weights[point, rank] == pytest.approx(expected, rel=1e-6, abs=0)


@pytest.mark.parametrize("dimension", [1, 2, 6])
def test_intrinsic_dimension_is_estimated(dimension):
    X = np.pad(np.random.default_rng(0).random((3000, dimension)), [(0, 0), (0, 3)])
    graph = build_point_graph(LocalBackend(build_unique_points(X)), None)
    assert graph.dimension == pytest.approx(dimension, rel=0.2)


@given(backend=BACKENDS, seed=SEEDS)
def test_contraction_sums_edges_and_commutes_with_symmetrization(backend, seed):
    points = build_point_graph(backend, None)
    graph = coarsening.create_directed_graph(
        points.neighbors, points.weights, backend.weights, backend.point_indices, points.spacings
    )
    draws = np.random.default_rng(seed).integers(0, 5, graph.size)
    groups = np.unique(draws, return_inverse=True)[1]
    members = np.eye(groups.max() + 1)[groups]
    dense = graph.edges.toarray()
    for result in (
        coarsening.contract_graph(coarsening.symmetrize_graph(graph), groups),
        coarsening.symmetrize_graph(coarsening.contract_graph(graph, groups)),
    ):
        totals = result.edges.toarray() + np.diag(result.internal_weights)
        assert_allclose(totals, members.T @ (dense + dense.T) @ members)
        assert not result.edges.diagonal().any()
        assert_allclose(result.masses, graph.masses @ members)
        assert_array_equal(result.peaks, np.where(members.T, graph.spacings, np.inf).argmin(axis=1))


def test_components_are_connected_and_each_is_a_subtree_of_every_tree():
    X, groups = make_three_groups()
    backend = LocalBackend(build_unique_points(X))
    (view,) = build_multilevel_graph(backend, None, 3).views
    assert connected_components(view.core.edges)[0] == 1
    expected = {frozenset(backend.inverse_indices[groups == group].tolist()) for group in range(3)}
    for tree in view.trees:
        leaves = [{node} if node < 300 else set() for node in range(len(tree.parents))]
        for node, parent in enumerate(tree.parents[:-1]):
            assert parent > node
            leaves[parent] |= leaves[node]
        assert len(leaves[-1]) == 300
        assert expected <= set(map(frozenset, leaves))


@given(seed=SEEDS)
def test_tree_inference_equals_enumeration(seed):
    rng = np.random.default_rng(seed)
    tree = merge_trees.MergeTree(np.array([4, 4, 5, 5, 5, -1], np.int32), rng.lognormal(0, 2, 6))
    table = rng.integers(0, 2, (4, 3)) * rng.random((4, 3))
    redraw = merge_trees.compute_redraw_probabilities(tree, 3)
    likelihoods = (np.where(np.eye(3), 0.9 + 0.1 / 3, 0.1 / 3) ** table[:, None]).prod(axis=2)
    states = np.array(list(itertools.product(range(3), repeat=6)))
    prior = np.prod((states == states[:, tree.parents]) * (1 - redraw) + redraw / 3, axis=1)
    factors = likelihoods[np.arange(4), states[:, :4]]
    posterior = tree_inference.infer_classes([tree], table, 3, 0.1)
    for leaf in range(4):
        for result, used in (
            (posterior.probabilities, factors),
            (posterior.held_out, np.delete(factors, leaf, 1)),
        ):
            expected = np.bincount(states[:, leaf], prior * used.prod(axis=1))
            assert_allclose(result[leaf], expected / expected.sum())
    factor = merge_trees.factor_coassignment([tree], 4, 3)
    assert (factor @ factor.T)[0, 2] == pytest.approx(np.prod(1 - redraw[[0, 4, 2]]), abs=2e-3)


def test_iterative_diffusion_agrees_with_factorization(monkeypatch):
    X = np.random.default_rng(0).standard_normal((400, 12))
    graph = build_multilevel_graph(LocalBackend(build_unique_points(X)), None, 5)
    seeds = Seeds(np.arange(0, 400, 20), np.arange(20) % 5, np.ones(20), 5)
    expected = solve_supernodes(graph, seeds)
    monkeypatch.setattr(diffusion, "_MAX_FACTORED_NODES", 0)
    monkeypatch.setattr(diffusion, "splu", None)
    result = solve_supernodes(graph, seeds)
    assert_allclose(result.top.to_dense(5), expected.top.to_dense(5), atol=0.05)
    assert_allclose(result.proximities, expected.proximities, rtol=0.02)


def test_discriminant_agrees_with_scikit_learn():
    rng = np.random.default_rng(0)
    labels = np.arange(300) % 3
    X = (rng.standard_normal((300, 5)) + np.eye(5)[labels]) @ rng.random((5, 5))
    seeds = Seeds(np.arange(300), labels, np.ones(300), 3)
    classes = np.tile(np.arange(3), (300, 1))
    top = select_top_classes(np.eye(3)[labels])
    scores = discriminant.score_classes(X.astype(np.float32), np.ones(300), top, seeds, classes)
    reference = LinearDiscriminantAnalysis("lsqr", shrinkage=discriminant._SHRINKAGE).fit(X, labels)
    expected = reference.decision_function(X)
    expected -= expected.max(axis=1, keepdims=True)
    assert_allclose(scores / scores.mean(), expected / expected.mean(), atol=1e-3)


@given(seed=SEEDS, class_count=st.integers(1, 9))
def test_smoothing_step_is_a_weighted_mean(seed, class_count):
    rng = np.random.default_rng(seed)
    used = rng.permutation(class_count)[: probabilities.TOP_CLASS_COUNT]  # None is truncated.
    initial = np.zeros((20, class_count))
    initial[:, used] = rng.dirichlet(np.ones(len(used)), 20)
    dense = rng.random((20, 20)) * (rng.random((20, 20)) < 0.3) + np.eye(20)
    dense[7] = 0
    edges = csr_array(dense)
    seeds = Seeds(np.array([3, 3, 9]), used[[0, -1, 0]], np.array([1, 2, 0.5]), class_count)
    result = probabilities.smooth_probabilities(
        edges.indptr, edges.indices, edges.data, select_top_classes(initial), seeds
    )
    dense[7, 7] = 1
    normalize = probabilities.normalize_probabilities
    expected = (
        probabilities.NEIGHBOR_WEIGHT * normalize(dense @ initial) + seeds.to_sparse(20).toarray()
    )
    assert_allclose(result.to_dense(class_count), normalize(expected), atol=1e-6)
    assert (np.diff(result.probabilities) <= 0).all()


@given(seed=SEEDS, class_count=st.integers(2, 9))
def test_calibration_reaches_its_target_and_keeps_the_class_order(seed, class_count):
    rng = np.random.default_rng(seed)
    top = select_top_classes(rng.dirichlet(np.ones(class_count), 50))
    model = calibration.Calibration(rng.random(50), rng.normal(0, 3, 50), class_count)
    skills = calibration.compute_skill(top.compute_confidence(class_count), class_count)
    log_odds = calibration.POINT_SLOPE * calibration.compute_log_odds(skills)
    targets = model.gates * expit(model.offsets + log_odds)
    result = top._replace(probabilities=model.apply(top, np.arange(50)))
    expected = targets + (1 - targets) / class_count
    assert_allclose(result.to_dense(class_count).max(axis=1), expected, atol=1e-4)
    assert (np.diff(result.probabilities) <= 0).all()


@given(seed=SEEDS, class_count=st.integers(2, 4))
def test_gaussian_mixture_matches_dense_expectation_maximization(seed, class_count):
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((80, 5)).astype(np.float32)
    masses = rng.uniform(0.5, 2, 80)
    expected = rng.dirichlet(np.ones(class_count), 80)
    classes = np.arange(class_count)
    seeds = Seeds(classes, classes, np.ones(class_count), class_count)
    result = mixtures.fit_mixtures(points, masses, select_top_classes(expected), seeds)
    for _ in range(4):
        weights = expected * masses[:, None] / masses.sum()
        means = weights.T @ points / weights.sum(axis=0)[:, None]
        offsets = points[:, None] - means
        scatter = np.einsum("nk,nki,nkj->ij", weights, offsets, offsets)
        precision = np.linalg.inv(0.8 * scatter + 0.2 * np.trace(scatter) / 5 * np.eye(5))
        offsets = points[:, None] - (0.9 * means + 0.1 * points[classes])
        distances = np.einsum("nki,ij,nkj->nk", offsets, precision, offsets)
        expected = softmax(np.log(weights.sum(axis=0) + 0.05 / class_count) - distances / 2, axis=1)
    assert_allclose(result.gaussian, np.take_along_axis(expected, result.candidates, 1), atol=1e-3)
    assert (result.nearest_mean == cdist(points, points[classes]).argmin(axis=1)).all()


def test_halves_of_the_seeds_each_have_every_class():
    labels = np.array([2, 0, 0, 2, 1, 2, 2])
    halves = Seeds(np.arange(7), labels, np.ones(7), 3).split_in_halves()
    assert_allclose(halves[0].weights + halves[1].weights, 1, atol=1e-5)
    for half in halves:
        totals = np.bincount(labels, half.weights)
        assert_allclose(totals[[0, 2]], [1, 2], atol=1e-5)
        assert totals[1] > 0


@given(seed=SEEDS)
def test_coloring_is_near_optimal_or_its_contradiction_is_minimal(seed):
    rng = np.random.default_rng(seed)
    costs = rng.exponential(1, (6, 3))
    conflicts = np.argwhere(np.triu(rng.random((6, 6)) < 0.6, 1))
    states = np.array(list(itertools.product(range(3), repeat=6)))
    is_satisfied = states[:, conflicts[:, 0]] != states[:, conflicts[:, 1]]
    feasible = states[is_satisfied.all(axis=1)]
    if len(feasible):
        colors = color_groups(costs, conflicts)
        assert (colors[conflicts[:, 0]] != colors[conflicts[:, 1]]).all()
        assert (
            costs[np.arange(6), colors].sum() <= 1.12 * costs[np.arange(6), feasible].sum(1).min()
        )
        return
    with pytest.raises(ColoringError) as caught:
        color_groups(costs, conflicts)
    violations = ~is_satisfied[
        :, minimize_contradiction(costs, conflicts, caught.value.pair_indices)
    ]
    assert violations.any(axis=1).all()
    assert violations[violations.sum(axis=1) == 1].any(axis=0).all()  # Each conflict is needed.
