"""The confidence of SeededPeaks, and `score`."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.neighbors import kneighbors_graph
from support.partial_labels import reveal_labels
from support.samples import make_three_groups

from crestline import SeededPeaks

X, GROUPS = make_three_groups()


@pytest.mark.parametrize("class_count", [2, 9])
def test_probabilities_are_consistent_and_calibrated(class_count):
    rng = np.random.default_rng(0)
    truth = rng.integers(0, class_count, 4000)
    points = 3.5 * np.column_stack(np.divmod(truth, 3)) + rng.standard_normal((4000, 2))
    model = SeededPeaks().fit(points, reveal_labels(truth, 5))
    probabilities = model.label_distributions_
    is_correct = model.labels_ == truth
    assert probabilities.min() >= 0
    assert_allclose(probabilities.sum(axis=1), 1)
    assert_array_equal(probabilities.argmax(axis=1), model.labels_)
    assert np.mean((model.predict_proba(points) == probabilities).all(axis=1)) == 1
    assert_allclose(model.confidence_, probabilities.max(axis=1), atol=1e-7)
    assert abs(model.confidence_.mean() - is_correct.mean()) < 0.06
    assert np.mean(model.confidence_[~is_correct] < np.quantile(model.confidence_, 0.3)) > 0.6
    assert model.fit(X, GROUPS).label_distributions_.shape == (300, 3)


@pytest.mark.parametrize("separation", [1.5, 3, 6])
def test_confidence_follows_the_overlap_of_classes_in_a_small_table(separation):
    truth = np.arange(300) % 3
    excesses = []
    for seed in range(4):
        points = (
            np.random.default_rng(seed).standard_normal((300, 8)) + separation * np.eye(8)[truth]
        )
        y = reveal_labels(truth)
        model = SeededPeaks().fit(points, y)
        excesses.append(np.mean((model.confidence_ - (model.labels_ == truth))[y < 0]))
    assert -0.2 < np.mean(excesses) < 0.1


@pytest.mark.parametrize(("row_count", "column_count"), [(450, 2), (450, 30), (30_000, 2)])
@pytest.mark.parametrize("distance", [12, 1000])
def test_confidence_is_at_chance_in_a_far_cluster_without_labels(row_count, column_count, distance):
    truth = np.arange(row_count) % 3
    points = np.random.default_rng(0).standard_normal((row_count, column_count))
    points[:, :2] += np.array([[0, 0], [12, 0], [0, distance]])[truth]
    model = SeededPeaks(scale="none").fit(points, np.where(truth < 2, reveal_labels(truth), -1))
    assert model.confidence_[truth == 2].mean() < 0.55
    assert model.confidence_[truth < 2].mean() > 0.85


def test_confidence_is_at_chance_in_a_graph_component_without_labels():
    graph = kneighbors_graph(X, 10, mode="distance")
    model = SeededPeaks(metric="precomputed").fit(
        graph, np.where(GROUPS < 2, reveal_labels(GROUPS), -1)
    )
    assert_array_equal(model.labels_[GROUPS < 2], GROUPS[GROUPS < 2])
    assert_allclose(model.confidence_[GROUPS == 2], 0.5, atol=0.01)


@pytest.mark.parametrize("column_count", [2, 20])
@pytest.mark.parametrize(("class_count", "per_class"), [(2, 15), (3, 5), (5, 20)])
def test_confidence_is_near_chance_for_labels_unrelated_to_clusters(
    column_count, class_count, per_class
):
    points = make_three_groups(450, column_count)[0]
    excesses = []
    for seed in range(4):
        y = reveal_labels(np.random.default_rng(seed).integers(0, class_count, 450), per_class)
        excesses.append(SeededPeaks().fit(points, y).confidence_[y < 0].mean() - 1 / class_count)
    assert np.mean(excesses) < 0.15


def test_new_rows_far_from_the_data_are_at_chance():
    model = SeededPeaks().fit(X, reveal_labels(GROUPS))
    rows = np.array([X[GROUPS == 1].mean(axis=0), [1e4, 1e4]])
    probabilities = model.predict_proba(rows)
    assert probabilities[0, 1] > 0.9
    assert_allclose(probabilities[1], 1 / 3, atol=1e-3)
    assert_array_equal(probabilities.argmax(axis=1), model.predict(rows))


@pytest.mark.parametrize(
    ("classes", "unknown"), [([0, 1, 2], -1), ([0, 1, 2], np.nan), ("abc", None), ("abc", "")]
)
def test_score_ignores_unlabeled_rows(classes, unknown):
    y = [unknown if label < 0 else classes[label] for label in reveal_labels(GROUPS)]
    model = SeededPeaks().fit(X, y)
    assert model.score(X, y) == 1
    row = np.flatnonzero((reveal_labels(GROUPS) < 0) & (GROUPS == 0))[0]
    y[row] = classes[1]
    assert model.score(X, y) == pytest.approx(6 / 7)
    assert model.score(X, y, 1 + 3 * (np.arange(300) == row)) == pytest.approx(0.6)
    with pytest.raises(ValueError, match="no labelled row"):
        model.score(X, [unknown] * 300)
