"""DirectionCentrality against its definition."""

import numpy as np
import pytest
import support.reference_direction_centrality as reference
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.metrics import adjusted_rand_score, roc_auc_score
from sklearn.neighbors import LocalOutlierFactor
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.samples import generate_tables, make_lattice, make_three_groups

from crestline import DirectionCentrality
from crestline.methods.direction_centrality.boundaries import cut_at_boundaries
from crestline.methods.direction_centrality.denoising import compute_local_outlier_factor
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points

LINKINGS = "components", "greedy"


def assert_matches_reference(model, expected):
    assert_allclose(model.centrality_, expected.centrality, atol=1e-7)
    assert_array_equal(model.interior_, expected.interior)
    assert_allclose(model.reach_, expected.reach)
    assert_array_equal(model.labels_ < 0, expected.labels < 0)
    assert adjusted_rand_score(model.labels_, expected.labels) == 1
    assert model.n_clusters_ == model.labels_.max() + 1


@parametrize_with_checks([DirectionCentrality()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@settings(max_examples=80)
@given(
    linking=st.sampled_from(LINKINGS),
    denoise=st.sampled_from([None, "lof", "rknn"]),
    X=generate_tables(2),
    k=st.integers(2, 40),
    percent=st.integers(1, 100),
)
def test_fit_matches_the_reference(linking, denoise, X, k, percent):
    assume(len(X) > 9)
    options = {"ratio": percent / 100, "linking": linking, "denoise": denoise}
    model = DirectionCentrality(n_neighbors=k, **options).fit(X)
    assert model.measure_ == ("angles" if X.shape[1] == 2 else "mean")
    assert_matches_reference(model, reference.fit_clusters(X, k, measure=model.measure_, **options))


@pytest.mark.parametrize(
    ("measure", "columns", "metric"),
    [
        *((m, columns, "euclidean") for m in ("hull", "gram") for columns in (3, 4, 5)),
        ("mean", 2, "euclidean"),
        ("mean", 40, "euclidean"),
        ("angles", 2, "cityblock"),
        ("angles", 2, "canberra"),
    ],
)
@pytest.mark.parametrize("linking", LINKINGS)
def test_every_measure_matches_the_reference(measure, columns, metric, linking):
    X = make_three_groups(120, columns)[0]
    options = {"ratio": 0.4, "measure": measure, "linking": linking, "metric": metric}
    assert_matches_reference(
        DirectionCentrality(n_neighbors=12, **options).fit(X),
        reference.fit_clusters(X, 12, **options),
    )


@pytest.mark.parametrize("ratio", [0.05, 0.5, 0.8, 0.95])
@pytest.mark.parametrize("k", [4, 8, 11])
def test_a_lattice_matches_the_reference(k, ratio):
    X = np.vstack([make_lattice(12, 12), make_lattice(10, 10) + np.array([14, 1])])
    model = DirectionCentrality(n_neighbors=k, ratio=ratio).fit(X)
    assert_matches_reference(model, reference.fit_clusters(X, k, ratio, "angles"))


def test_equal_scores_stay_together_however_they_are_rounded():
    X = make_lattice(12, 12)
    model = DirectionCentrality(n_neighbors=4, ratio=0.1).fit(X @ [[0.8, 0.6], [-0.6, 0.8]])
    assert_array_equal(model.interior_, ((X > 0) & (X < 11)).all(axis=1))


def test_tangent_balls_are_linked():
    # Across a boundary point, reaches of √2 and √18 add up to the distance, √32, until rounded.
    index = build_unique_points([[0, 0], [1, 1], [4, 4]] * np.ones(2)).index
    assert np.sqrt(2) + np.sqrt(18) < np.sqrt(32)
    assert cut_at_boundaries(index, np.array([0.0, 1, 0]), 0.0, greedy=False).cluster_count == 1


def test_hull_measure_finds_the_boundary_of_a_ball():
    X = np.random.default_rng(0).uniform(-1, 1, (1_500, 3))
    radius = np.linalg.norm(X, axis=1)
    X = X[radius < 1]
    radius = radius[radius < 1]
    model = DirectionCentrality(n_neighbors=30, ratio=0.7, measure="hull").fit(X)
    assert roc_auc_score(radius > np.quantile(radius, 0.7), model.centrality_) > 0.9


@pytest.mark.parametrize("measure", ["hull", "gram"])
def test_a_flat_hull_marks_a_boundary_row(measure):
    rng = np.random.default_rng(0)
    X = np.vstack([rng.random((60, 3)), rng.random((40, 3)) * [1, 1, 0] + 9])
    model = DirectionCentrality(n_neighbors=10, ratio=1, measure=measure).fit(X)
    assert_array_equal(model.interior_, np.arange(100) < 60)
    assert np.isinf(model.centrality_[60:]).all()
    all_flat = DirectionCentrality(n_neighbors=3, measure=measure).fit(X)
    assert not all_flat.interior_.any()
    assert_array_equal(all_flat.labels_, 0)


def test_local_outlier_factor_matches_scikit_learn():
    X = make_three_groups()[0]
    backend = LocalBackend(build_unique_points(X))
    expected = -LocalOutlierFactor(n_neighbors=15).fit(X).negative_outlier_factor_
    actual = backend.expand_to_rows(compute_local_outlier_factor(backend, 15), float)
    assert_allclose(actual, expected, rtol=1e-8)


@pytest.mark.parametrize("denoise", ["lof", "rknn"])
def test_noise_rows_are_excluded_from_fit_predict_and_recut(denoise):
    X, groups = make_three_groups()
    X = np.vstack([X, [[10, 8], [-9, 14], [25, 20]]])
    model = DirectionCentrality(n_neighbors=20, denoise=denoise, noise_ratio=0.05).fit(X)
    kept = model.labels_ >= 0
    assert not kept[-3:].any()
    assert (~kept).sum() <= 0.05 * len(X)
    assert_array_equal(model.labels_[kept], groups[kept[:-3]])
    assert_array_equal(model.predict(X), model.labels_)
    assert_array_equal(model.recut(ratio=1).labels_, np.where(kept, 0, -1))
    assert clone(model).set_params(noise_ratio=0).fit_predict(X).min() == 0


@pytest.mark.parametrize("linking", LINKINGS)
def test_the_curve_and_recut_match_fresh_fits(linking, monkeypatch):
    X = make_three_groups()[0]
    model = DirectionCentrality(n_neighbors=9, ratio=0.3).fit(X)
    before = model.labels_.copy()
    assert len(model.count_curve_.ratios) == 100  # Fills the cache.
    for method in "find_neighbors", "map_neighbors":
        monkeypatch.setattr(model._backend.index, method, None)
    curve = model.recut(linking=linking).count_curve_
    for ratio, count in zip(curve.ratios[::9], curve.counts[::9], strict=True):
        recut = model.recut(ratio=ratio, linking=linking)
        assert recut.n_clusters_ == count
        assert_matches_reference(recut, reference.fit_clusters(X, 9, ratio, "angles", linking))
    assert model.recut(n_clusters=3).n_clusters_ == 3
    assert_array_equal(model.labels_, before)
    with pytest.raises(TypeError, match="not n_neighbors"):
        model.recut(n_neighbors=5)


def test_equal_rows_count_once():
    X = make_three_groups()[0]
    copies = np.random.default_rng(0).integers(1, 9, len(X))
    unique = DirectionCentrality().fit(X)
    repeated = DirectionCentrality().fit(X.repeat(copies, axis=0))
    assert_array_equal(repeated.centrality_, unique.centrality_.repeat(copies))
    assert_array_equal(repeated.labels_, unique.labels_.repeat(copies))


@pytest.mark.parametrize("rows", [1, 2, 3, 4])
@pytest.mark.parametrize(
    "options", [{"ratio": 0.5}, {"n_clusters": 1}, {"denoise": "lof"}, {"measure": "angles"}]
)
def test_very_few_rows_are_one_cluster(rows, options):
    X = np.random.default_rng(0).random((rows, 2))
    model = DirectionCentrality(**options).fit(X)
    assert_array_equal(model.labels_, 0)
    assert model.count_curve_.counts[-1] == 1


def test_directions_follow_the_metric():
    X = make_three_groups()[0] * 1e-4
    options = {"n_neighbors": 12, "ratio": 0.8}
    flat = DirectionCentrality(**options).fit(X)
    at_antimeridian = np.column_stack([X[:, 0] + 60, (2 * X[:, 1] - 1e-4) % 360 - 180])
    box = {"metric": "periodic", "metric_params": {"box": 0.01}}
    for rows, metric in (
        (at_antimeridian, {"metric": "geographic"}),
        (np.insert(X, 2, 1, axis=1) * np.arange(1, 301)[:, None], {"metric": "cosine"}),
        (X % 0.01, box),
    ):
        model = DirectionCentrality(**options, **metric).fit(rows)
        assert model.measure_ == "angles"
        assert_allclose(model.centrality_, flat.centrality_, atol=1e-3)


@pytest.mark.parametrize(
    ("options", "columns", "message"),
    [
        ({"ratio": 0}, 2, "ratio"),
        ({"ratio": 1.1}, 2, "ratio"),
        ({"ratio": "0.5"}, 2, "ratio"),
        ({"n_neighbors": 2.5}, 2, "n_neighbors"),
        ({"n_clusters": 301}, 2, "n_clusters=301"),
        ({"n_clusters": 2, "ratio": 0.5}, 2, "n_clusters and ratio"),
        ({"noise_ratio": 1}, 2, "noise_ratio"),
        ({"denoise": True}, 2, "denoise"),
        ({"linking": "single"}, 2, "linking"),
        ({"metric": "precomputed"}, 2, "need coordinates"),
        ({"measure": "hull"}, 6, 'more than 5. Use measure="mean"'),
        ({"measure": "gram"}, 2, 'spans 2. Use measure="angles"'),
        ({"measure": "angles"}, 3, 'spans 3. Use measure="mean"'),
    ],
)
def test_invalid_parameter_raises_an_error_that_names_it(options, columns, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DirectionCentrality(**options).fit(make_three_groups(300, columns)[0])


def test_sparse_rows_are_scored_as_dense_ones():
    X = make_three_groups(300, 30)[0]
    X[X < 1] = 0
    model = DirectionCentrality(n_neighbors=10, ratio=0.3).fit(csr_array(X))
    assert_matches_reference(model, reference.fit_clusters(X, 10, 0.3, "mean"))


@pytest.mark.parametrize(
    ("name", "k", "ratio", "expected_scores"),
    [
        ("cdc/ds1", 30, 0.70, (1.000, 1.000)),
        ("cdc/ds2", 4, 0.75, (0.890, 1.000)),
        ("cdc/ds3", 11, 0.92, (1.000, 1.000)),
        ("cdc/ds6", 30, 0.80, (0.999, 0.999)),
        ("cdc/ds7", 30, 0.80, (1.000, 1.000)),
        ("cdc/ds14", 30, 0.90, (1.000, 1.000)),
        ("sipu/aggregation", 10, 0.70, (0.998, 0.998)),
        ("cells/baron_human", 30, 0.88, (0.938, 0.953)),
        ("cells/muraro", 30, 0.94, (0.918, 0.918)),
        ("cells/xin", 30, 0.97, (0.973, 0.966)),
        ("cells/wt_r1", 50, 0.96, (0.846, 0.846)),
        ("cells/ndpko_r1", 30, 0.85, (0.846, 0.864)),
        ("cells/pbmc3k", 40, 0.62, (0.759, 0.759)),
    ],
)
def test_authors_parameters_give_the_reference_scores(
    labelled_set, name, k, ratio, expected_scores
):
    data = labelled_set(name)
    model = DirectionCentrality(n_neighbors=k, ratio=ratio)
    truth = data.references[0]
    for linking, expected in zip(LINKINGS, expected_scores, strict=True):
        labels = model.set_params(linking=linking).fit_predict(data.points)
        assert abs(adjusted_rand_score(truth[truth > 0], labels[truth > 0]) - expected) < 0.005


@pytest.mark.parametrize("name", ["cdc/ds10", "cdc/ds11"])
def test_denoising_recovers_the_authors_noisy_sets(labelled_set, name):
    data = labelled_set(name)
    model = DirectionCentrality(n_neighbors=30, ratio=0.85, denoise="lof", noise_ratio=0.2)
    labels = model.fit_predict(data.points)
    truth = data.references[0]
    kept = labels >= 0
    labels = labels[kept][cdist(data.points, data.points[kept]).argmin(axis=1)]
    assert adjusted_rand_score(truth[truth > 0], labels[truth > 0]) >= 0.95
