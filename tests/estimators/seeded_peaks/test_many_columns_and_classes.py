"""SeededPeaks in many columns, and with many classes."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array
from sklearn.datasets import make_circles
from support.partial_labels import reveal_labels
from support.samples import make_lattice

from crestline import SeededPeaks
from crestline.methods.seeded_peaks import class_columns, multilevel


def compute_accuracy(points, truth, per_class=2, **parameters):
    return np.mean(
        SeededPeaks(**parameters).fit_predict(points, reveal_labels(truth, per_class)) == truth
    )


def make_classes_with_shared_variation(row_count=600):
    """Return 6 classes whose rows vary most along 6 directions that all classes share."""
    rng = np.random.default_rng(0)
    truth = np.arange(row_count) % 6
    points = rng.standard_normal((row_count, 40)) * np.repeat([4, 0.2], [6, 34])
    points[:, 6:] += 0.7 * rng.standard_normal((6, 34))[truth]
    return points @ np.linalg.qr(rng.standard_normal((40, 40))).Q, truth


@pytest.mark.parametrize(("max_supernodes", "min_accuracy"), [(20_000, 0.95), (400, 0.6)])
def test_whitening_removes_variation_that_classes_share(monkeypatch, max_supernodes, min_accuracy):
    monkeypatch.setattr(multilevel, "MAX_SUPERNODES", max_supernodes)
    points, truth = make_classes_with_shared_variation()
    accuracy = compute_accuracy(points, truth, scale="none")
    monkeypatch.setattr(multilevel, "_PROJECTED_METRICS", ())
    assert accuracy > max(min_accuracy, compute_accuracy(points, truth, scale="none") + 0.15)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_whitened_fit_is_independent_of_order_threads_units_and_format(metric):
    points, truth = make_classes_with_shared_variation(300)
    y = reveal_labels(truth)
    order = np.random.default_rng(0).permutation(300)
    model = SeededPeaks(scale="none", metric=metric)
    expected = model.fit(points, y).label_distributions_
    model.set_params(n_jobs=1)
    assert_array_equal(model.fit(points[order], y[order]).label_distributions_, expected[order])
    for variant in points * 2.0**500, points * 2.0**-500, csr_array(points):
        assert_array_equal(model.fit(variant, y).labels_, expected.argmax(axis=1))


def test_concentric_classes_survive_noise_columns():
    circles, truth = make_circles(1500, noise=0.02, factor=0.5, random_state=0)
    noise = 0.02 * np.random.default_rng(0).standard_normal((1500, 30))
    assert compute_accuracy(np.hstack([circles, noise]), truth, scale="none") > 0.99


@pytest.mark.parametrize("column_count", [2, 24])
def test_classes_that_share_columns_lose_little_accuracy(monkeypatch, column_count):
    rng = np.random.default_rng(0)
    truth = np.arange(3000) % 150
    means = 5 * make_lattice(15, 10) if column_count == 2 else 1.5 * rng.standard_normal((150, 24))
    points = means[truth] + rng.standard_normal((3000, column_count))
    expected = compute_accuracy(points, truth)
    monkeypatch.setattr(class_columns, "MAX_COLUMN_COUNT", 48)
    assert compute_accuracy(points, truth) > expected - 0.02 > 0.85


def test_memory_is_linear_in_the_class_count(monkeypatch):
    monkeypatch.setattr(class_columns, "MAX_COLUMN_COUNT", 48)
    peaks = []
    for side in 10, 20, 40:
        truth = np.arange(20 * 30 * side) % (30 * side)
        points = 8 * make_lattice(30, side)[truth] + np.random.default_rng(0).standard_normal(
            (len(truth), 2)
        )
        tracemalloc.start()
        accuracy = compute_accuracy(points, truth)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert accuracy > 0.99
    assert peaks[2] < 2.5 * peaks[1]
