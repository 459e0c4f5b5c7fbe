"""SeededPeaks as a classifier: label types, propagation, column scaling and discovery."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.datasets import load_digits, load_wine, make_moons
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.neighbors import KNeighborsClassifier, kneighbors_graph
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.partial_labels import reveal_labels
from support.samples import make_lattice, make_three_groups

from crestline import SeededPeaks

X, GROUPS = make_three_groups()
NAMES = np.array(["ant", "bee", "cicada"])


def compute_accuracy(points, truth, y, **parameters):
    return np.mean(SeededPeaks(**parameters).fit_predict(points, y) == truth)


def make_partial_labels(classes, unknown):
    return [unknown if label < 0 else classes[label] for label in reveal_labels(GROUPS)]


@parametrize_with_checks(
    [SeededPeaks()],
    expected_failed_checks=lambda _: {"check_classifiers_classes": "-1 means unknown"},
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("unknown", [-1, None, np.nan, "", "  ", pd.NA])
@pytest.mark.parametrize("convert", [list, lambda y: np.array(y, object), pd.Series])
def test_string_classes_are_returned_unchanged(unknown, convert):
    classes = [" Ant", "<b>bee</b>", "蝉"]
    model = SeededPeaks().fit(X, convert(make_partial_labels(classes, unknown)))
    assert model.classes_.tolist() == classes
    assert model.transduction_.tolist() == model.predict(X).tolist() == [classes[g] for g in GROUPS]
    assert_array_equal(model.labels_, GROUPS)
    assert_array_equal(model.labelled_, np.flatnonzero(reveal_labels(GROUPS) >= 0))


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (make_partial_labels([-5, 0, 7], None), [-5, 0, 7]),
        (np.array(make_partial_labels([1.0, 2.0, 3.0], np.nan)), [1.0, 2.0, 3.0]),
        (pd.Series(make_partial_labels([1, 2, 2**60 + 1], None), dtype="Int64"), [1, 2, 2**60 + 1]),
        (pd.Categorical(make_partial_labels("abc", None)), list("abc")),
        (pl.Series(make_partial_labels("abc", None)), list("abc")),
        (pl.Series(make_partial_labels([4, 5, 6], None)), [4, 5, 6]),
        (np.ma.masked_equal(make_partial_labels([4, 5, 6], 9), 9), [4, 5, 6]),
        (
            np.array(make_partial_labels("abc", -1)),
            list("abc"),
        ),  # NumPy has made "-1" of the unknown.
        (np.array(make_partial_labels("abc", np.nan)), list("abc")),
        (make_partial_labels(["-1", "1", "nan"], ""), ["-1", "1", "nan"]),
        (make_partial_labels([3, "a", "b"], None), [3, "a", "b"]),
    ],
)
def test_label_column_types_are_preserved(y, classes):
    model = SeededPeaks().fit(X, y)
    assert [(type(c), c) for c in model.classes_.tolist()] == [(type(c), c) for c in classes]
    assert_array_equal(model.labels_, GROUPS)


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (None, {}, ValueError, "AutoPeaks"),
        ([None] * 300, {}, ValueError, "no label.*AutoPeaks"),
        (np.full(300, -1), {"discover": True}, ValueError, "AutoPeaks"),
        ([0, 1], {}, ValueError, "each of the 300 rows of X, and has 2"),
        (np.linspace(0, 1, 300), {}, ValueError, "continuous"),
        (np.zeros((300, 2)), {}, ValueError, "1d array"),
        ([{}] * 300, {}, TypeError, "number or string"),
        (GROUPS, {"scale": "standard"}, ValueError, "scale must be"),
        (GROUPS, {"discover": "yes"}, TypeError, "discover"),
        (GROUPS, {"n_neighbors": 0}, ValueError, "n_neighbors"),
    ],
)
def test_errors_name_the_cause(y, options, error, message):
    with pytest.raises(error, match=message):
        SeededPeaks(**options).fit(X, y)


def test_labels_follow_curves_where_nearest_label_fails():
    points, moon = make_moons(1000, noise=0.07, random_state=0)
    y = np.full(1000, -1)
    for label, tip in enumerate([(-1, 0), (0, 0.5)]):
        y[cdist([tip], points).argmin()] = label
    known = np.flatnonzero(y >= 0)
    assert np.mean(y[known][cdist(points, points[known]).argmin(axis=1)] == moon) < 0.8
    assert compute_accuracy(points, moon, y) > 0.99


def test_single_class_and_fully_labeled_input():
    model = SeededPeaks().fit(X, ["only", *[None] * 299])
    assert set(model.transduction_) == {"only"}
    assert_array_equal(model.label_distributions_, 1)
    y = np.random.default_rng(0).integers(0, 7, 300)
    model = SeededPeaks().fit(X, y)
    assert_array_equal(model.transduction_, y)
    assert_array_equal(model.predict(X + 1e-6), y)
    assert_array_equal(model.predict_proba(X + 1e-6).argmax(axis=1), y)
    assert_array_equal(model.predict_proba(X), np.eye(7)[y])


def test_duplicate_rows_keep_conflicting_labels_and_neighbors_break_ties():
    y = reveal_labels(GROUPS, 4)
    row = np.flatnonzero(GROUPS == 1)[0]
    y[row] = -1
    model = SeededPeaks().fit(np.vstack([X, X[[row, row]]]), [*y, 0, 1])
    assert model.transduction_[[row, 300, 301]].tolist() == [1, 0, 1]
    assert model.predict(X[[row]]) == model.predict_proba(X[[row]]).argmax() == 1
    assert model.contradicted_.tolist() == [300]
    outvoted = SeededPeaks().fit(np.vstack([X, X[[row] * 3]]), [*y, 0, 0, 1])
    assert outvoted.transduction_[row] == 0


def test_wrong_label_is_kept_outvoted_and_reported():
    y = reveal_labels(GROUPS, 5)
    assert not len(SeededPeaks().fit(X, y).contradicted_)
    wrong = np.flatnonzero(y == 0)[2]
    y[wrong] = 2
    model = SeededPeaks().fit(X, y)
    assert model.contradicted_.tolist() == [wrong]
    assert np.flatnonzero(model.transduction_ != GROUPS).tolist() == [wrong]


def test_single_labels_of_separate_classes_are_not_contradicted():
    assert not len(SeededPeaks().fit(X, reveal_labels(GROUPS, 1)).contradicted_)


def test_unlabeled_component_joins_the_nearest_class():
    points = np.vstack([np.add(make_lattice(8, 8), [x, 0]) for x in (0, 100, 130)])
    y = np.full(192, -1)
    y[[0, 64]] = 0, 1
    assert_array_equal(SeededPeaks(scale="none").fit_predict(points, y), np.repeat([0, 1, 1], 64))


def test_label_of_weight_zero_is_ignored():
    y = reveal_labels(GROUPS)
    weights = np.ones(300)
    ignored = np.flatnonzero(y < 0)[0]
    y[ignored] = 9
    weights[ignored] = 0
    model = SeededPeaks().fit(X, y, sample_weight=weights)
    assert_array_equal(model.classes_, [0, 1, 2])
    assert_array_equal(model.transduction_, GROUPS)


def test_sample_weights_define_the_saddle_on_a_lattice():
    points = make_lattice(40, 12)
    weights = 1 + 30 * np.minimum(np.abs(points[:, 0] - 10.5), 5) ** 2
    y = np.full(480, -1)
    y[[5, 474]] = 0, 1
    for scale in 1, 1e-12:
        result = SeededPeaks(scale="none").fit_predict(points, y, sample_weight=weights * scale)
        assert np.mean(result == (points[:, 0] > 10.5)) > 0.97


@pytest.mark.parametrize("rows", [9_000, 24_000])
def test_hundreds_of_classes_are_recovered(rows):
    rng = np.random.default_rng(0)
    truth = np.arange(rows) % 300
    points = 8 * make_lattice(20, 15)[truth] + rng.standard_normal((rows, 2))
    assert compute_accuracy(points, truth, reveal_labels(truth)) > 0.99


def test_large_input_keeps_a_tiny_class_and_fine_boundaries():
    rng = np.random.default_rng(0)
    points, truth = make_moons(60_000, noise=0.1, random_state=0)
    points = np.vstack([points, [3, 3] + 0.01 * rng.standard_normal((4, 2))])
    truth = np.append(truth, [2] * 4)
    result = SeededPeaks().fit_predict(points, reveal_labels(truth, 1))
    assert np.mean(result == truth) > 0.995
    assert_array_equal(np.flatnonzero(result == 2), np.flatnonzero(truth == 2))


@pytest.mark.parametrize(("rows", "squares", "per_class"), [(4000, 4, 50), (40_000, 8, 2000)])
def test_accuracy_on_a_chessboard_is_near_that_of_nearest_label(rows, squares, per_class):
    points = np.random.default_rng(0).uniform(0, squares, (rows, 2))
    truth = np.floor(points).sum(axis=1).astype(int) % 2
    y = reveal_labels(truth, per_class)
    nearest = KNeighborsClassifier(1).fit(points[y >= 0], y[y >= 0]).score(points, truth)
    assert compute_accuracy(points, truth, y) > nearest - 0.04


@pytest.mark.parametrize(
    "points",
    [
        make_lattice(3000),
        make_lattice(30_000),
        make_lattice(180, 180),
        1.0001 ** make_lattice(30_000),
    ],
    ids=["line", "long line", "square", "thinning line"],
)
def test_evenly_spaced_rows_are_divided_between_their_labels(points):
    y = np.full(len(points), -1)
    y[[0, -1]] = 0, 1
    assert 0.15 < SeededPeaks().fit_predict(points, y).mean() < 0.85


def test_permuting_precomputed_distances_permutes_the_labels():
    rng = np.random.default_rng(0)
    points = rng.random((1500, 3))
    order = rng.permutation(1500)
    distances = cdist(points, points)
    y = reveal_labels(np.arange(1500) % 5)
    model = SeededPeaks(metric="precomputed")
    expected = model.fit_predict(distances, y)[order]
    assert_array_equal(model.fit_predict(distances[np.ix_(order, order)], y[order]), expected)


def test_equivalent_inputs_give_equal_labels():
    points, moon = make_moons(400, noise=0.1, random_state=0)
    y = reveal_labels(moon)
    expected = SeededPeaks().fit_predict(points, y)
    for distances in cdist(points, points), kneighbors_graph(points, 15, mode="distance"):
        result = SeededPeaks(metric="precomputed").fit_predict(distances, y)
        assert_array_equal(result, expected)
    wide = csr_array(np.hstack([points, np.zeros((400, 50))]))
    assert_array_equal(SeededPeaks().fit_predict(wide, y), expected)


def test_columns_in_different_units_are_scaled():
    points, kind = load_wine(return_X_y=True)
    y = reveal_labels(kind)
    model = SeededPeaks().fit(points, y)
    plain = SeededPeaks(scale="none").fit(points, y)
    assert plain.scale_ is None
    assert_allclose(model.scale_, np.ptp(points, axis=0))
    assert np.mean(model.labels_ == kind) > np.mean(plain.labels_ == kind) + 0.1
    assert_array_equal(model.predict(points), model.transduction_)
    assert_array_equal(SeededPeaks().fit_predict(points * 2.0 ** np.arange(13), y), model.labels_)
    assert SeededPeaks(metric="cosine").fit(points, y).scale_ is None


@pytest.mark.parametrize("numeric_count", [1, 3])
def test_column_weights_of_an_encoded_table_are_kept(numeric_count):
    rng = np.random.default_rng(0)
    numbers = 8 * GROUPS[:, None] + rng.standard_normal((300, numeric_count))
    indicators = 0.2 * np.eye(6)[rng.integers(0, 6, 300)]
    points = np.hstack([(numbers - numbers.mean(axis=0)) / numbers.std(axis=0), indicators])
    model = SeededPeaks().fit(points, reveal_labels(GROUPS, 1))
    assert model.scale_ is None
    assert np.mean(model.labels_ == GROUPS) > 0.98
    points[:, numeric_count:] /= 1000  # So small a range is a unit, and not a weight.
    assert model.fit(points, reveal_labels(GROUPS, 1)).scale_ is not None


@pytest.mark.parametrize("outlier", [1e6, -1e30])
def test_scaling_is_robust_to_an_outlier(outlier):
    points = X * [1, 5000]
    points[0] = outlier
    assert compute_accuracy(points, GROUPS, reveal_labels(GROUPS)) > 0.99


def test_labels_override_the_default_scaling():
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 3
    points = rng.standard_normal((600, 30))
    points[:, 17] = 100 * (5 * truth + rng.standard_normal(600))
    assert SeededPeaks().fit(points, reveal_labels(truth, 1)).scale_ is not None
    model = SeededPeaks().fit(points, reveal_labels(truth, 15))
    assert model.scale_ is None
    assert np.mean(model.labels_ == truth) > 0.97


@pytest.mark.parametrize(
    "embed",
    [
        lambda pixels: PCA(5, random_state=0).fit_transform(pixels),
        lambda pixels: PCA(40, random_state=0).fit(load_digits().data).transform(pixels),
        lambda pixels: TruncatedSVD(20, random_state=0).fit_transform(pixels),
        lambda pixels: pixels / np.linalg.norm(pixels, axis=1, keepdims=True),
        lambda pixels: (pixels - 5) @ np.random.default_rng(0).standard_t(1.5, (64, 128)),
    ],
)
def test_embeddings_are_not_scaled(embed):
    pixels, digit = (values[:500] for values in load_digits(return_X_y=True))
    assert SeededPeaks().fit(embed(pixels), reveal_labels(digit)).scale_ is None


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        (make_partial_labels([None, "bee", None], None), ["bee", "new 1", "new 2"]),
        (np.array(make_partial_labels(["", "b", ""], "")), ["b", "new 1", "new 2"]),
        (make_partial_labels([None, "new 1", None], None), ["new 1", "new 2", "new 3"]),
        (np.array(make_partial_labels([-1, 127, -1], -1), np.int8), [127, 128, 129]),
        (make_partial_labels([-1, -2, -1], -1), [-2, 0, 1]),
    ],
)
def test_discovered_classes_are_named_largest_first(y, classes):
    assert SeededPeaks().fit(X, y).n_clusters_ == 1
    model = SeededPeaks(discover=True).fit(X, y)
    assert model.classes_.tolist() == classes
    assert_array_equal(model.labels_, np.array([1, 0, 2])[GROUPS])
    assert_array_equal(model.predict(X), model.transduction_)
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.labels_)


def test_nothing_is_discovered_where_every_cluster_has_a_label():
    model = SeededPeaks(discover=True).fit(X, make_partial_labels(NAMES, None))
    assert_array_equal(model.transduction_, NAMES[GROUPS])


@pytest.mark.parametrize(
    ("name", "min_accuracy"), [("sipu/spiral", 0.99), ("sipu/compound", 0.97), ("cells/xin", 0.97)]
)
def test_accuracy_on_public_sets(labelled_set, name, min_accuracy):
    data = labelled_set(name)
    assert (
        compute_accuracy(data.points, data.references[0], reveal_labels(data.references[0]))
        > min_accuracy
    )
