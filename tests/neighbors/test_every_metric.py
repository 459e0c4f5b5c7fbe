"""Each estimator on each kind of backend. test_index.py covers the other metrics of each."""

from functools import cache
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import reference_density_peaks as reference_peaks
from support import reference_direction_centrality as reference_cdc
from support.metric_cases import BOX, CASES, convert_to_float64

import crestline
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
from crestline.neighbors.factory import build_unique_points

CASE_NAMES = [
    *("manhattan", "correlation", "periodic", "geographic", "wide cosine"),
    *("sparse euclidean", "seuclidean", "function", "precomputed"),
]
COORDINATE_CASE_NAMES = CASE_NAMES[:-1]
WEIGHTED_ESTIMATORS = [AutoPeaks, DensityPeaks, SeededPeaks]
SUPPORTED_PAIRS = [(name, estimator) for name in CASE_NAMES for estimator in WEIGHTED_ESTIMATORS]
SUPPORTED_PAIRS += [(name, DirectionCentrality) for name in COORDINATE_CASE_NAMES]


@cache
def prepare_case(name):
    """Return rows that include duplicates, and the distance matrix that the index gives them."""
    case = CASES[name]
    distinct_count = 72 if callable(case.metric) else 180
    rows = np.append(np.arange(distinct_count), np.arange(8))
    X, labels = (array[rows] for array in case.make_rows(distinct_count))
    queries = case.make_rows(30, 1)[0]
    unique = build_unique_points(case.prepare_input(X), None, case.metric, case.params)
    tie_ranks = reference_peaks.compute_tie_ranks(convert_to_float64(X))
    return SimpleNamespace(
        case=case,
        X=case.prepare_input(X),
        labels=labels,
        unique=unique,
        y=np.where(np.arange(len(rows)) < 24, labels, -1),
        queries=case.prepare_input(queries, X),
        query_distances=case.compute_distances(queries, X),
        D=unique.index.compute_distance_matrix(unique.inverse_indices, unique.inverse_indices),
        tie_ranks=np.arange(len(rows)) if name == "precomputed" else tie_ranks,
    )


def create_model(name, estimator):
    options = {"scale": "none"} if estimator is SeededPeaks else {}
    return estimator(**CASES[name].options, **options)


@cache
def fit_model(name, estimator):
    data = prepare_case(name)
    return create_model(name, estimator).fit(data.X, data.y)


@pytest.mark.parametrize("density", ["gaussian", "cutoff", "knn"])
@pytest.mark.parametrize("name", CASE_NAMES)
def test_density_peaks_matches_its_reference(name, density):
    data = prepare_case(name)
    model = DensityPeaks(3, density=density, n_neighbors=7, **data.case.options).fit(data.X)
    assert model.cutoff_ == reference_peaks.compute_cutoff(data.D)
    expected = reference_peaks.compute_density(data.D, data.tie_ranks, density, model.cutoff_, 7)
    assert_allclose(model.density_, expected, rtol=1e-9, atol=1e-9)
    graph = reference_peaks.build_decision_graph(data.D, data.tie_ranks, model.density_)
    assert_array_equal(model.delta_, graph.delta)
    assert_array_equal(model.parent_, graph.parent)
    for cluster_count, follow in (3, "density"), (7, "gamma"):
        cut = model.recut(n_clusters=cluster_count, follow=follow)
        centers = list(graph.by_gamma[:cluster_count])
        labels = reference_peaks.assign_labels(data.D, data.tie_ranks, graph, centers, follow)
        assert_array_equal(cut.labels_, labels)
        halo = reference_peaks.find_halo(data.D, model.density_, labels, model.cutoff_)
        assert_array_equal(cut.halo_, halo)


def compute_reference_directions(metric, origin, targets):
    """Return the initial direction of the shortest path from `origin` to each target."""
    rows = np.vstack([origin, targets])
    if metric == "geographic":
        latitude, longitude = np.radians(rows).T
        delta = longitude[1:] - longitude[0]
        north = np.cos(latitude[0]) * np.sin(latitude[1:])
        north -= np.sin(latitude[0]) * np.cos(latitude[1:]) * np.cos(delta)
        return np.column_stack([np.sin(delta) * np.cos(latitude[1:]), north])
    if metric in ("cosine", "correlation"):
        rows -= rows.mean(axis=1, keepdims=True) * (metric == "correlation")
        return rows[1:] - np.outer(rows[1:] @ rows[0], rows[0]) / (rows[0] @ rows[0])
    offsets = targets - origin
    if metric == "periodic":
        offsets[:, :2] = (offsets[:, :2] + BOX[:2] / 2) % BOX[:2] - BOX[:2] / 2
    return offsets


@pytest.mark.parametrize("name", COORDINATE_CASE_NAMES)
def test_direction_centrality_matches_its_reference(name):
    data = prepare_case(name)
    model = DirectionCentrality(n_neighbors=9, ratio=0.6, measure="mean", **data.case.options)
    _, inverse_indices, first_row = data.unique
    points = convert_to_float64(data.X)[first_row]
    D = data.D[np.ix_(first_row, first_row)]
    directions = [
        compute_reference_directions(data.case.metric, point, points[neighbors])
        for point, neighbors in zip(points, reference_cdc.find_neighbors(D, 9), strict=True)
    ]
    scores = np.array([reference_cdc.compute_centrality(row, "mean") for row in directions])
    assert_allclose(model.fit(data.X).centrality_[first_row], scores, rtol=1e-7)
    for ratio, linking in (0.6, "components"), (0.4, "greedy"):
        cut = model.recut(ratio=ratio, linking=linking)
        labels, interior, reach = reference_cdc.cut_at_ratio(D, scores, ratio, linking)
        assert_array_equal(cut.interior_, interior[inverse_indices])
        assert_array_equal(cut.reach_, reach[inverse_indices])
        labels = labels[inverse_indices]
        assert_array_equal(cut.labels_[:, None] == cut.labels_, labels[:, None] == labels)


def test_direction_centrality_rejects_precomputed_distances():
    with pytest.raises(ValueError, match=r"precomputed.*direction"):
        DirectionCentrality(metric="precomputed").fit(prepare_case("precomputed").X)


@pytest.mark.parametrize("estimator", WEIGHTED_ESTIMATORS)
@pytest.mark.parametrize("name", COORDINATE_CASE_NAMES)
def test_precomputed_distances_give_the_same_labels(name, estimator):
    data = prepare_case(name)
    order = np.argsort(data.tie_ranks)  # Row indices then break ties as the coordinates did.
    expected = estimator(metric="precomputed").fit(data.D[np.ix_(order, order)], data.y[order])
    assert_array_equal(fit_model(name, estimator).labels_[order], expected.labels_)


@pytest.mark.parametrize("name", CASE_NAMES)
def test_groups_are_found(name):
    expected = prepare_case(name).labels
    assert np.mean(fit_model(name, AutoPeaks).recut(n_clusters=3).labels_ == expected) > 0.97
    assert np.mean(fit_model(name, SeededPeaks).labels_ == expected) > 0.97


@pytest.mark.parametrize(("name", "estimator"), SUPPORTED_PAIRS)
def test_predict_gives_the_label_of_the_nearest_fitted_row(name, estimator):
    data = prepare_case(name)
    model = fit_model(name, estimator)
    assert_array_equal(model.predict(data.X), model.labels_)
    labels = model.predict(data.queries)
    within_label = np.where(labels[:, None] == model.labels_, data.query_distances, np.inf)
    assert_allclose(within_label.min(axis=1), data.query_distances.min(axis=1), rtol=1e-9)
    if estimator in (AutoPeaks, SeededPeaks):
        assert_array_equal(model.predict_proba(data.queries).argmax(axis=1), labels)
        assert_array_equal(model.predict_proba(data.X).argmax(axis=1), model.labels_)


@pytest.mark.parametrize("estimator", WEIGHTED_ESTIMATORS)
@pytest.mark.parametrize("name", ["periodic", "wide cosine", "sparse euclidean", "precomputed"])
def test_row_of_zero_weight_is_labeled_as_predict_would(name, estimator):
    data = prepare_case(name)
    weights = np.arange(len(data.y)) % 4
    model = create_model(name, estimator).fit(data.X, data.y, sample_weight=weights)
    nearest = np.where(weights > 0, data.D, np.inf).argmin(axis=1)
    assert_array_equal(model.labels_, model.labels_[nearest])
    assert_array_equal(model.predict(data.X), model.labels_)


@pytest.mark.parametrize(
    ("name", "estimator"), [pair for pair in SUPPORTED_PAIRS if pair[0] != "function"]
)
def test_saved_model_gives_the_same_results(name, estimator, tmp_path):
    queries = prepare_case(name).queries
    model = fit_model(name, estimator)
    crestline.save(model, tmp_path / "model")
    loaded = crestline.load(tmp_path / "model")
    assert_array_equal(loaded.predict(queries), model.predict(queries))
    if estimator is not SeededPeaks:
        assert_array_equal(loaded.recut(n_clusters=2).labels_, model.recut(n_clusters=2).labels_)


def test_model_with_a_metric_function_cannot_be_saved(tmp_path):
    with pytest.raises(TypeError, match="function"):
        crestline.save(fit_model("function", DensityPeaks), tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("name", "estimator"), SUPPORTED_PAIRS)
def test_one_to_three_rows_give_a_valid_result(name, estimator):
    for row_count in 1, 2, 3:
        X = prepare_case(name).X[:row_count]
        X = X[:, :row_count] if name == "precomputed" else X
        model = create_model(name, estimator).fit(X, np.arange(row_count))
        assert_array_equal(np.unique(model.labels_), np.arange(model.n_clusters_))
        assert_array_equal(model.predict(X), model.labels_)
