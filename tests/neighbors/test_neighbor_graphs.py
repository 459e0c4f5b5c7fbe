"""Sparse graphs of precomputed distances: each row's nearest, or those within a radius."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.neighbors import (
    KNeighborsTransformer,
    RadiusNeighborsTransformer,
    kneighbors_graph,
    radius_neighbors_graph,
)
from sklearn.pipeline import make_pipeline
from support.index_checks import compute_all_distances
from support.samples import make_three_groups

import crestline
from crestline import AutoPeaks, DensityPeaks, SeededPeaks
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.precomputed import add_zero_diagonal

# The last five rows are duplicates, and so are stored zeros.
X, GROUPS = (np.concatenate([array, array[:5]]) for array in make_three_groups())
Y = np.where(np.arange(len(X)) < 20, GROUPS, -1)
GRAPH = kneighbors_graph(X, 45, mode="distance")
QUERIES, QUERY_GROUPS = make_three_groups(60, seed=1)
for_both_estimators = pytest.mark.parametrize("estimator", [AutoPeaks, SeededPeaks])


def build_graph_index(graph):
    return build_unique_points(add_zero_diagonal(graph), None, "precomputed").index


def test_neighbors_are_those_of_the_rows():
    index = build_graph_index(GRAPH)
    unique = build_unique_points(X)
    assert 40 <= index.max_neighbor_count < 45
    actual = index.find_neighbors(40)
    expected = unique.index.find_neighbors(40)
    points = unique.inverse_indices[:300]
    assert_allclose(actual.distances, expected.distances[points], rtol=1e-12)
    assert_array_equal(points[actual.indices], expected.indices[points])


def test_pairs_that_are_not_stored_are_infinitely_far():
    graph = kneighbors_graph(X[:300], 5, mode="distance")
    index = build_graph_index(graph)
    expected = graph.maximum(graph.T).toarray()
    expected[(expected == 0) & ~np.eye(300, dtype=bool)] = np.inf
    assert_allclose(compute_all_distances(index), expected, rtol=1e-12)
    rank = np.random.default_rng(0).permutation(300)
    permitted = np.where(rank < rank[:, None], expected, np.inf)
    distances, indices = index.find_nearest_higher_rank(rank)
    assert_allclose(distances, permitted.min(axis=1), rtol=1e-12)
    assert_array_equal(indices, np.where(np.isfinite(distances), permitted.argmin(axis=1), -1))


def test_short_lists_continue_along_paths_and_isolated_rows_are_far():
    positions = np.array([0, 1, 2.5, 4.25, 6.125, 100])[:, None]
    index = build_graph_index(radius_neighbors_graph(positions, 2, mode="distance"))
    distances, indices = index.find_neighbors(3)
    assert_array_equal(indices[[0, 4]], [[1, 2, 3], [3, 2, 1]])
    assert_array_equal(distances[0], [1, 2.5, 4.25])
    assert_array_equal(distances[5], [8 * 1.875] * 3)
    assert len(set(indices[5]) - {5, -1}) == 3
    queries = csr_array(([0.5], ([0], [4])), (2, 6))
    assert_array_equal(index.query(queries, 2).distances, [[0.5, 0.5 + 1.875], [8 * 1.875] * 2])


@for_both_estimators
@pytest.mark.parametrize(
    "graph",
    [GRAPH, GRAPH.tocoo().astype(np.float32), kneighbors_graph(X, 15, mode="distance")],
    ids=["CSR", "float32 COO", "few neighbors"],
)
def test_groups_are_found(estimator, graph):
    model = estimator(metric="precomputed").fit(graph, Y)
    assert_array_equal(model.labels_, GROUPS)
    assert_array_equal(model.predict(graph), GROUPS)
    assert_array_equal(model.predict_proba(graph).argmax(axis=1), GROUPS)


@for_both_estimators
@pytest.mark.parametrize("radius", [0.9, 2])
def test_radius_graph_gives_the_groups(estimator, radius):
    rows = np.vstack([X, [[50, 50]]])  # The last row has no neighbour.
    steps = RadiusNeighborsTransformer(radius=radius), estimator(metric="precomputed")
    pipeline = make_pipeline(*steps).fit(rows, np.append(Y, -1))
    model = pipeline[-1]
    assert model.n_clusters_ == 3
    assert np.mean(model.labels_[:-1] == GROUPS) > 0.97  # A few more rows are isolated.
    assert_array_equal(pipeline.predict(rows), model.labels_)
    assert np.mean(pipeline.predict(QUERIES) == QUERY_GROUPS) > 0.95
    assert_allclose(pipeline.predict_proba(np.vstack([QUERIES, [[-50, 0]]])).sum(axis=1), 1)


def test_duplicates_that_fill_a_list_do_not_shorten_the_others():
    rows = [*range(300), *[8] * 17]
    model = AutoPeaks(metric="precomputed").fit(kneighbors_graph(X[rows], 20, mode="distance"))
    assert_array_equal(model.labels_, GROUPS[rows])


@pytest.mark.parametrize("cluster_count", [1, 2, 8])
def test_disconnected_graph_can_be_cut_into_any_count(cluster_count):
    labels = AutoPeaks(cluster_count, metric="precomputed").fit(GRAPH).labels_
    assert_array_equal(np.unique(labels), np.arange(cluster_count))


def test_unlabeled_connected_component_gets_a_class():
    model = SeededPeaks(metric="precomputed").fit(GRAPH, np.where(GROUPS == 2, -1, Y))
    assert_array_equal(model.transduction_[GROUPS < 2], GROUPS[GROUPS < 2])
    assert_allclose(model.label_distributions_.sum(axis=1), 1)


@for_both_estimators
def test_saved_model_predicts_from_sparse_and_dense_rows(estimator, tmp_path):
    pipeline = make_pipeline(KNeighborsTransformer(n_neighbors=30), estimator(metric="precomputed"))
    assert_array_equal(pipeline.fit(X, Y).predict(QUERIES), QUERY_GROUPS)
    crestline.save(pipeline[-1], tmp_path / "model")
    loaded = crestline.load(tmp_path / "model")
    assert_array_equal(loaded.predict(pipeline[0].transform(QUERIES)), QUERY_GROUPS)
    assert_array_equal(loaded.predict(cdist(QUERIES, X)), QUERY_GROUPS)


@for_both_estimators
def test_rows_of_zero_weight_are_labeled(estimator):
    weights = np.arange(len(X)) % 5 > 0
    model = estimator(metric="precomputed").fit(GRAPH, Y, sample_weight=weights)
    assert_array_equal(model.labels_, GROUPS)


@for_both_estimators
def test_more_neighbors_than_any_row_stores_are_rejected(estimator):
    with pytest.raises(ValueError, match=r"n_neighbors=60.*graph"):
        estimator(metric="precomputed", n_neighbors=60).fit(GRAPH, Y)


def make_asymmetric_graph():
    graph = GRAPH.copy()
    graph.data[graph.indptr[9] + 1] *= 2
    return graph


@pytest.mark.parametrize(
    ("estimator", "graph", "message"),
    [
        (DensityPeaks, GRAPH, "distance between any two rows"),
        (AutoPeaks, kneighbors_graph(X, 10), "mode='distance'"),
        (AutoPeaks, radius_neighbors_graph(X[:300], 1e-9, mode="distance"), "larger radius"),
        (AutoPeaks, -GRAPH, "negative"),
        (AutoPeaks, GRAPH[:50], "square"),
        (AutoPeaks, make_asymmetric_graph(), "symmetric"),
    ],
)
def test_invalid_graph_is_rejected_with_the_cause(estimator, graph, message):
    with pytest.raises(ValueError, match=message):
        estimator(metric="precomputed").fit(graph)
