"""The interface of AutoPeaks. The rules that all methods keep are in test_common.py."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score, f1_score
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.samples import generate_tables, make_gaussians, make_lattice, make_three_groups

from crestline import AutoPeaks, DensityPeaks
from crestline.neighbors.kd_tree.index import KDTreeIndex

TOUCHING, TOUCHING_LABELS = make_gaussians(make_lattice(4, 4) * 5.5, 150)
EXPECTED_FAILURES = dict.fromkeys(
    ["check_estimator_sparse_array", "check_estimator_sparse_matrix"],
    "the check reads the classifier tags of any estimator that has predict_proba",
)


@parametrize_with_checks([AutoPeaks()], expected_failed_checks=lambda _: EXPECTED_FAILURES)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@given(X=generate_tables(), fraction=st.floats(0, 1))
def test_any_count_is_exact_and_recut_equals_a_new_fit(X, fraction):
    count = 1 + int(fraction**3 * (len(np.unique(X + 0.0, axis=0)) - 1))
    model = AutoPeaks(count).fit(X)
    default = AutoPeaks().fit(X)
    assert_array_equal(np.unique(model.labels_), np.arange(count))
    assert_array_equal(model.labels_[model.center_indices_], np.arange(count))
    assert_array_equal(default.recut(n_clusters=count).labels_, model.labels_)
    assert_array_equal(model.recut(n_clusters=None).labels_, default.labels_)
    assert_array_equal(default.recut(n_clusters=default.n_clusters_).labels_, default.labels_)


def test_more_clusters_than_groups_of_near_duplicates_can_be_requested():
    rng = np.random.default_rng(0)
    X = rng.normal(make_three_groups(120)[0].repeat(5, axis=0), 1e-7)
    default = AutoPeaks().fit(X)
    many = default.recut(n_clusters=200)
    assert many.labels_.max() == 199
    assert_array_equal(many.recut(n_clusters=None).labels_, default.labels_)


def test_two_far_pairs_are_two_clusters_when_two_are_requested():
    X, labels = make_gaussians([[0, 0], [15, 0], [200, 0], [215, 0]], [100, 120, 90, 130])
    assert adjusted_rand_score(labels // 2, AutoPeaks(2).fit_predict(X)) == 1


def test_five_rows():
    assert_array_equal(AutoPeaks(2).fit_predict([[0], [1], [2], [10], [11]]), [0, 0, 0, 1, 1])


def test_recut_repeats_no_neighbor_search_and_leaves_the_model_unchanged(monkeypatch):
    model = AutoPeaks().fit(make_three_groups()[0])
    labels = model.labels_.copy()
    linkage = model.linkage_.copy()
    monkeypatch.delattr(KDTreeIndex, "map_neighbors")
    assert model.recut(n_clusters=2, min_cluster_size=70, noise=True).n_clusters_ == 2
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.linkage_, linkage)
    with pytest.raises(TypeError, match="not n_neighbors"):
        model.recut(n_neighbors=5)


def test_scipy_cuts_the_linkage_as_recut_does():
    model = AutoPeaks().fit(TOUCHING)
    assert hierarchy.is_valid_linkage(model.linkage_)
    assert_array_equal(model.leaves_[model.peak_indices_], np.arange(len(model.linkage_) + 1))
    for count in 1, 2, 9, 16, 17, 60:
        expected = hierarchy.fcluster(model.linkage_, count, "maxclust")[model.leaves_]
        assert adjusted_rand_score(expected, model.recut(n_clusters=count).labels_) == 1
    at_height_one = hierarchy.fcluster(model.linkage_, 1, "distance")[model.leaves_]
    assert adjusted_rand_score(at_height_one, model.labels_) == 1


@given(X=generate_tables(), min_size=st.integers(1, 60), count=st.sampled_from([None, 2, 3, 5]))
def test_no_cluster_is_below_min_cluster_size(X, min_size, count):
    model = AutoPeaks(min_cluster_size=min_size).fit(X)
    try:
        model = model.recut(n_clusters=count)
    except ValueError as error:
        assert f"n_clusters={count}" in str(error)
    assert model.n_clusters_ == 1 or np.bincount(model.labels_).min() >= min_size


def test_a_cluster_below_min_cluster_size_joins_the_nearest():
    X, labels = make_gaussians([[0, 0], [60, 0], [75, 0]], [300, 200, 40])
    assert AutoPeaks(min_cluster_size=40).fit(X).n_clusters_ == 3
    assert_array_equal(AutoPeaks(min_cluster_size=41).fit_predict(X), labels > 0)
    assert AutoPeaks(min_cluster_size=80).fit(X, sample_weight=np.full(len(X), 2)).n_clusters_ == 3
    with pytest.raises(ValueError, match="n_clusters=3 cannot be met with min_cluster_size=200"):
        AutoPeaks(3, min_cluster_size=200).fit(X)


def test_candidate_counts_include_both_levels_of_nested_groups():
    means = (40 * np.eye(3)[:, None] + 5 * np.eye(3)).reshape(9, 3)
    counts = AutoPeaks().fit(make_gaussians(means, 100)[0]).candidate_n_clusters_
    assert counts == sorted(counts)
    assert len(counts) <= 4
    assert {3, 9} <= set(counts)


def test_stability_is_high_for_real_clusters_and_low_for_forced_ones():
    X, labels = make_three_groups(600)
    model = AutoPeaks().fit(X)
    assert_allclose(model.estimate_stability(3), [1, 1, 1])
    assert AutoPeaks(8).fit(X[labels == 0]).estimate_stability(5).mean() < 0.8
    reversed_model = AutoPeaks(5).fit(X[::-1])
    assert_array_equal(
        reversed_model.estimate_stability(2), model.recut(n_clusters=5).estimate_stability(2)
    )
    assert_array_equal(AutoPeaks().fit([[1.0, 2.0]]).estimate_stability(2), [1])
    for count in 0, None:
        with pytest.raises((TypeError, ValueError), match="n_resamples"):
            model.estimate_stability(count)
    with pytest.raises(NotFittedError):
        AutoPeaks().estimate_stability()


def test_centers_are_the_densest_rows():
    model = AutoPeaks().fit(TOUCHING)
    expected = [np.where(model.labels_ == label, model.density_, 0).argmax() for label in range(16)]
    assert_array_equal(model.center_indices_, expected)
    assert_array_equal(model.cluster_centers_, TOUCHING[expected])
    assert_allclose(AutoPeaks().fit(4 * TOUCHING).density_, model.density_ / 4)


@pytest.mark.parametrize(("column_count", "seed"), [(2, 0), (2, 1), (3, 2), (8, 3)])
def test_background_is_noise_and_makes_no_cluster(column_count, seed):
    means = 25 * np.eye(8)[[0, 1, 7], :column_count]
    clusters = make_gaussians(means, [900, 600, 400], seed=seed)[0]
    X = np.vstack([clusters, np.random.default_rng(seed).uniform(-15, 40, (210, column_count))])
    model = AutoPeaks(noise=True).fit(X)
    assert model.n_clusters_ == len(model.center_indices_) == model.labels_.max() + 1 == 3
    assert f1_score(np.arange(len(X)) >= len(clusters), model.labels_ < 0) > 0.85
    assert_array_equal(model.probabilities_ == 0, model.labels_ < 0)
    assert model.recut(noise=False).labels_.min() == 0
    assert model.recut(n_clusters=6).labels_.max() == 5


def test_even_clusters_have_no_noise_however_sparse():
    square = np.random.default_rng(0).random((500, 2))
    labels = AutoPeaks(noise=True).fit_predict(np.vstack([square, 30 * square + 50]))
    assert np.mean(labels < 0) < 0.01
    assert labels.max() == 1


def test_probabilities_fall_from_the_center():
    X = make_gaussians([[0, 0]], 2000)[0]
    strengths = AutoPeaks().fit(X).probabilities_
    radii = np.linalg.norm(X, axis=1)
    assert strengths.max() == 1
    assert strengths[radii < 0.5].mean() > 0.99
    assert 0 < strengths[radii > 3].max() < 0.5


def test_predict_proba_is_even_at_a_border_and_agrees_with_predict():
    X = make_gaussians([[0, 0], [4.5, 0]], 1000)[0]
    model = AutoPeaks(noise=True).fit(X)
    new_rows = np.column_stack([np.linspace(-1, 5.5, 200), np.zeros(200)])
    fractions = model.predict_proba(new_rows)
    assert_allclose(fractions.sum(axis=1), 1)
    assert_array_equal(fractions.argmax(axis=1), model.predict(new_rows))
    assert fractions.max(axis=1)[[0, -1]].min() == 1
    assert fractions.max(axis=1).min() < 0.6
    assert not model.predict_proba(X[model.labels_ < 0]).any()


@pytest.mark.parametrize("k", [8, 60])
def test_n_neighbors_can_be_set(k):
    X, labels = make_three_groups(600)
    model = AutoPeaks(3, n_neighbors=k).fit(X)
    assert model.n_neighbors_ == k
    assert AutoPeaks(n_neighbors=k).fit(X[:8]).n_neighbors_ == 7
    assert adjusted_rand_score(labels, model.labels_) == 1


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("n_clusters", 0),
        ("n_clusters", 2.5),
        ("n_clusters", 301),
        ("min_cluster_size", 0),
        ("min_cluster_size", "9"),
        ("n_neighbors", 1),
        ("noise", "yes"),
    ],
)
def test_an_invalid_parameter_is_named(name, value):
    with pytest.raises((TypeError, ValueError), match=name):
        AutoPeaks(**{name: value}).fit(make_three_groups()[0])


def test_density_peaks_takes_one_center_from_each_cluster():
    centers = DensityPeaks().fit(TOUCHING).center_indices_
    assert_array_equal(np.sort(TOUCHING_LABELS[centers]), np.arange(16))


def test_density_peaks_keeps_its_centers_a_given_cutoff_apart():
    X, labels = make_gaussians([[0, 0], [10, 0], [200, 0]], [300, 200, 100])
    assert DensityPeaks(cutoff=1).fit(X).n_clusters_ == 3
    assert_array_equal(DensityPeaks(cutoff=30).fit_predict(X), labels == 2)
