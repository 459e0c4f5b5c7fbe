"""Ratings and counts: many rows that round to few distinct ones."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from sklearn.metrics import adjusted_rand_score

from crestline import AutoPeaks, DensityPeaks, load, save
from crestline.neighbors.dequantize import dequantize_points
from crestline.neighbors.factory import build_unique_points


def make_rounded_groups(groups, columns, spread, rows=3000):
    """Gaussians six deviations and a step apart, rounded to whole numbers."""
    rng = np.random.default_rng(groups)
    corners = rng.permutation(np.indices([3] * columns).reshape(columns, -1).T)[:groups]
    group = rng.integers(0, groups, rows)
    noise = spread * rng.standard_normal((rows, columns))
    return np.round(corners[group] * np.ceil(6 * spread + 1) + noise), group


@pytest.mark.parametrize("spread", [0.5, 0.8, 2])
@pytest.mark.parametrize(("groups", "columns"), [(2, 1), (3, 1), (3, 2), (6, 2), (4, 3)])
def test_groups_are_found(groups, columns, spread):
    X, group = make_rounded_groups(groups, columns, spread)
    model = AutoPeaks().fit(X)
    assert model.n_clusters_ == DensityPeaks().fit(X).n_clusters_ == groups
    assert adjusted_rand_score(group, model.labels_) > 0.98
    assert_array_equal(model.predict_proba(X).argmax(axis=1), model.labels_)


@pytest.mark.parametrize("rows", [200, 3000, 100_000])
@pytest.mark.parametrize("columns", [1, 2, 3])
@pytest.mark.parametrize(
    ("distribution", "arguments"),
    [("integers", (1, 6)), ("poisson", (3,)), ("geometric", (0.4,)), ("binomial", (10, 0.5))],
)
def test_one_hill_is_one_cluster(distribution, arguments, columns, rows):
    X = getattr(np.random.default_rng(0), distribution)(*arguments, (rows, columns))
    assert AutoPeaks().fit(X).n_clusters_ == 1


def test_every_way_of_giving_the_rows_agrees(tmp_path):
    X, _ = make_rounded_groups(6, 2, 0.5)
    model = AutoPeaks().fit(X)
    constant = np.column_stack([X, np.full(len(X), 7)])
    for same in X * 2.0**-500, X + 2**30, X * [0.1, 0.15], constant, csr_array(constant):
        assert_array_equal(AutoPeaks().fit_predict(same), model.labels_)
    distinct, counts = np.unique(X, axis=0, return_counts=True)
    assert_array_equal(AutoPeaks().fit(distinct, sample_weight=counts).predict(X), model.labels_)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").recut(n_clusters=len(distinct)).n_clusters_ == len(distinct)


def test_levels_far_apart_are_not_taken_for_rounding():
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.integers(0, 20, 2000), 100 * rng.integers(0, 2, 2000)])
    assert adjusted_rand_score(X[:, 1], AutoPeaks().fit_predict(X)) == 1


def test_points_keep_to_their_cells_and_carry_their_weight():
    index = build_unique_points(make_rounded_groups(3, 2, 0.8, rows=50_000)[0]).index
    points, cells = dequantize_points(index)
    assert_array_equal(np.floor(points.points), (index.points - index.points.min(axis=0))[cells])
    assert_allclose(np.bincount(cells, points.weights), index.weights)


def test_repeated_rows_off_a_grid_are_left_alone():
    X = np.random.default_rng(0).standard_normal((100, 2))
    assert dequantize_points(build_unique_points(np.repeat(X, 50, axis=0)).index) is None
