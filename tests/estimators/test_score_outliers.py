import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.neighbors import NearestNeighbors
from support.artifacts import make_blobs

import crestline
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks

X, GROUPS = make_blobs()
HELD_OUT = make_blobs(900, seed=1)[0]
FAR = np.array([[60.0, 60], [-40, 5], [1e200, 0]])
NEW_ROWS = np.random.default_rng(0).uniform(-8, 28, (200, 2))
NOISE_MODELS = [
    AutoPeaks(noise=True),
    DensityPeaks(3, halo=True),
    DirectionCentrality(n_neighbors=15, ratio=0.8, denoise="lof", noise_ratio=0.01),
]


def get_class_name(model):
    return type(model).__name__


def create_fast_model(**options):
    return DensityPeaks(1, density="knn", **options)


@pytest.mark.parametrize(
    "model",
    [AutoPeaks(), DensityPeaks(3), DirectionCentrality(n_neighbors=15, ratio=0.8), SeededPeaks()],
    ids=get_class_name,
)
def test_score_is_zero_inside_the_data_and_near_one_far_from_it(model, tmp_path):
    model.fit(X, np.where(np.arange(len(X)) < 6, GROUPS, -1))
    assert_array_equal(model.score_outliers(X), 0)
    assert np.mean(model.score_outliers(HELD_OUT) == 0) > 0.95
    assert model.score_outliers(FAR).min() > 0.99
    assert model.predict(FAR).min() >= 0
    crestline.save(model, tmp_path / "model")
    loaded = crestline.load(tmp_path / "model")
    assert_array_equal(loaded.score_outliers(NEW_ROWS), model.score_outliers(NEW_ROWS))


def test_score_matches_its_formula():
    radii = np.sort(cdist(X, X), axis=1)[:, [1, 10]]
    distances = cdist(NEW_ROWS, X)
    inner, outer = np.median(radii[np.argsort(distances, axis=1)[:, :10]], axis=1).T
    excess = np.maximum(distances.min(axis=1) - outer, 0) / np.maximum(outer - inner, outer / 10)
    actual = create_fast_model().fit(X).score_outliers(NEW_ROWS)
    assert_allclose(actual, excess**2 / (excess**2 + 9))


def test_sparse_cluster_scores_no_higher_than_a_dense_one():
    rng = np.random.default_rng(0)
    model = create_fast_model().fit(np.vstack([X / 100, 500 + 30 * rng.standard_normal((100, 2))]))
    assert model.score_outliers(500 + 30 * rng.standard_normal((200, 2))).max() < 0.5
    assert model.score_outliers([[1.0, 1]]) > 0.9


@pytest.mark.parametrize("column_count", [1, 3, 10, 100])
def test_threshold_separates_held_out_rows_from_another_cluster(column_count):
    rows = np.random.default_rng(0).standard_normal((1600, column_count))
    model = create_fast_model().fit(rows[:600])
    assert np.mean(model.score_outliers(rows[600:]) > 0.5) < 0.005
    shift = max(3, 12 / np.sqrt(column_count))
    assert model.score_outliers(rows[600:] + shift).min() > 0.5


def test_isolated_fitted_row_does_not_hide_outliers_near_it():
    model = create_fast_model().fit(np.vstack([X, [[100, 100]]]))
    assert model.score_outliers([[80, 80]]) > 0.99


def test_precomputed_distances_give_the_scores_of_coordinates():
    expected = create_fast_model().fit(X).score_outliers(NEW_ROWS)
    dense = create_fast_model(metric="precomputed").fit(cdist(X, X))
    assert_allclose(dense.score_outliers(cdist(NEW_ROWS, X)), expected)
    search = NearestNeighbors(n_neighbors=15).fit(X)
    sparse = AutoPeaks(metric="precomputed").fit(
        csr_array(search.kneighbors_graph(mode="distance"))
    )
    assert_allclose(
        sparse.score_outliers(search.kneighbors_graph(NEW_ROWS, mode="distance")), expected
    )


def test_single_fitted_point_scores_every_other_row_one():
    model = create_fast_model().fit([[1.0, 2]] * 3)
    assert_array_equal(model.score_outliers([[1, 2], [1, 2.1]]), [0, 1])


@pytest.mark.parametrize("model", NOISE_MODELS, ids=get_class_name)
def test_model_with_noise_predicts_noise_above_the_threshold(model):
    model = clone(model).fit(X)
    nearest_labels = model.labels_[cdist(NEW_ROWS, X).argmin(axis=1)]
    is_outlier = model.score_outliers(NEW_ROWS) > 0.5
    assert (nearest_labels[is_outlier] >= 0).any() or isinstance(model, AutoPeaks)
    assert_array_equal(model.predict(NEW_ROWS), np.where(is_outlier, -1, nearest_labels))
    assert_array_equal(model.predict(X), model.labels_)


def test_far_row_of_weight_zero_is_labeled_as_predicted():
    weights = np.append(np.ones(len(X)), [0, 0])
    model = DensityPeaks(3, halo=True).fit(np.vstack([X, [[0, 0], FAR[0]]]), sample_weight=weights)
    assert_array_equal(model.labels_[-2:], [model.labels_[0], -1])
