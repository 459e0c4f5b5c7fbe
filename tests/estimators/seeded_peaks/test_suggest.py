"""The `suggest` function."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from support.partial_labels import keep_labels
from support.samples import make_lattice, make_three_groups

from crestline import SeededPeaks, suggest

X, GROUPS = make_three_groups()


def test_peaks_come_first_largest_cluster_first():
    rows = suggest(X, 8)
    assert_array_equal(GROUPS[rows[:3]], [0, 1, 2])
    for row in rows[:3]:
        assert np.linalg.norm(X[row] - X[GROUPS[row] == GROUPS].mean(axis=0)) < 1.2
    assert_array_equal(suggest(X, 2), rows[:2])
    assert_array_equal(GROUPS[suggest(cdist(X, X), 3, metric="precomputed")], [0, 1, 2])


def test_cluster_without_a_label_comes_first():
    y = keep_labels(np.flatnonzero(GROUPS < 2)[:10], GROUPS)
    assert GROUPS[suggest(X, 1, y)] == 2


def test_uncertain_rows_follow_the_peaks():
    rng = np.random.default_rng(0)
    truth = np.arange(1500) % 3
    points = np.array([[0, 0], [3, 0], [0, 14]])[truth] + rng.standard_normal((1500, 2))
    y = keep_labels(np.arange(12), truth)
    rows = suggest(points, 10, y)
    confidence = SeededPeaks().fit(points, y).confidence_
    assert (y[rows] == -1).all()
    assert np.mean(truth[rows] < 2) >= 0.8
    assert confidence[rows].mean() < confidence.mean()


def test_suggested_rows_beat_random_rows_among_unequal_clusters():
    rng = np.random.default_rng(0)
    truth = np.repeat(np.arange(9), [600, 300, 200, 100, 100, 80, 80, 60, 60])
    points = 8 * make_lattice(3, 3)[truth] + rng.standard_normal((len(truth), 2))

    def compute_accuracy(rows):
        return np.mean(SeededPeaks().fit_predict(points, keep_labels(rows, truth)) == truth)

    baseline = np.mean([compute_accuracy(rng.choice(len(truth), 18)) for _ in range(4)])
    assert compute_accuracy(suggest(points, 18)) > max(baseline + 0.06, 0.99)


@pytest.mark.parametrize("count", [1, 40, 700, 10**12])
def test_rows_are_distinct_unlabeled_and_of_positive_weight(count):
    points, groups = make_three_groups(900)
    y = keep_labels(np.arange(5), groups)
    weights = np.arange(900) % 9 != 8
    rows = suggest(points, count, y, sample_weight=weights)
    assert len(set(rows)) == len(rows) == min(count, 795)
    assert (y[rows] == -1).all()
    assert weights[rows].all()


def test_duplicate_rows_come_last():
    assert_array_equal(suggest(np.zeros((4, 2)), 3), [0, 1, 2])
    rows = suggest(np.tile(X[:20], (3, 1)), 25, keep_labels([0], np.zeros(60, int)))
    assert sorted(rows[:19]) == list(range(1, 20))
    assert len(suggest(X, 5, GROUPS)) == 0


def test_order_and_threads_do_not_matter():
    y = keep_labels(np.arange(9), GROUPS)
    order = np.random.default_rng(0).permutation(300)
    assert_array_equal(order[suggest(X[order], 15, y[order], n_jobs=1)], suggest(X, 15, y))


@pytest.mark.parametrize("count", [0, 2.5, None, "3"])
def test_invalid_count_raises(count):
    with pytest.raises((TypeError, ValueError), match="count must be"):
        suggest(X, count)
