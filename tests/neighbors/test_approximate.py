"""Approximate neighbours, with limits lowered so that a few thousand rows use them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import crestline
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
from crestline.kernels.parallel import parallel_config
from crestline.neighbors.brute_force import approximate, dense_search, norm_index
from crestline.neighbors.brute_force.quantized_search import find_nearest_centers
from crestline.neighbors.factory import build_unique_points

K = 15


@pytest.fixture
def lower_limits(monkeypatch):
    monkeypatch.setattr(approximate, "MIN_POINT_COUNT", 1000)
    monkeypatch.setattr(approximate, "COMPARED_COUNT", 600)
    monkeypatch.setattr(norm_index, "FINE_CELL_SIZE", 32)


def make_embedding(row_count=3000):
    """Return two overlapping clouds of 12 dimensions, bent into 65."""
    random = np.random.default_rng(0)
    latent = random.standard_normal((row_count, 12)) + 1.5 * (np.arange(row_count) % 2)[:, None]
    return np.tanh(latent @ random.standard_normal((12, 65)) / 6).astype(np.float32)


def build_test_index(X, metric="euclidean", option=True):
    return build_unique_points(X, metric=metric, approximate=option).index


def add_sentinels(X):
    X[::100, 3] = 9.97e36
    return X


@pytest.mark.usefixtures("lower_limits")
@pytest.mark.parametrize(
    ("X", "metric"),
    [
        (make_embedding(), "euclidean"),
        (make_embedding(), "cosine"),
        (add_sentinels(make_embedding()), "euclidean"),
        (make_embedding() + 1e7 * np.eye(65)[np.arange(3000) % 2], "euclidean"),
    ],
    ids=["euclidean", "cosine", "extreme outliers", "distant clusters"],
)
def test_most_neighbors_are_found_and_their_distances_are_exact(X, metric):
    index = build_test_index(X, metric)
    exact = build_test_index(X, metric, False)
    distances, indices = index.find_neighbors(K)
    assert 0.95 <= np.mean(distances <= exact.find_neighbors(K).distances[:, -1:]) < 1
    rows = np.repeat(np.arange(len(X)), K)
    assert_array_equal(distances.ravel(), exact.compute_pair_distances(rows, indices.ravel()))
    assert (np.diff(distances) >= 0).all()
    assert (np.diff(np.sort(indices)) > 0).all()
    assert distances.min() > 0
    assert_array_equal(index.query(index.points, 1).indices[:, 0], np.arange(len(X)))


@pytest.mark.usefixtures("lower_limits")
def test_results_depend_on_neither_row_order_threads_nor_unit():
    X = make_embedding()
    queries = X[:200] + 0.1
    with parallel_config(1):
        index = build_test_index(X)
        expected = index.find_neighbors(K).indices
        assert_array_equal(index.query(queries[7:9], K)[1], index.query(queries, K)[1][7:9])
    with parallel_config(3):
        scaled = build_test_index(X[::-1].astype(np.float64) * 2.0**500)
        assert_array_equal(scaled.find_neighbors(K).indices, expected)


@pytest.mark.parametrize("count", [1, 31, 32, 33, 64, 150, 400])
def test_candidate_lists_of_any_length_hold_the_nearest_in_order(count):
    index = build_test_index(make_embedding(400))
    indices = np.arange(index.size)
    centers = index.coordinates[indices]
    nearest = find_nearest_centers(index.space, index.coordinates, indices, centers, count)
    distances = index.compute_distance_matrix(indices, indices)
    assert (np.diff(np.sort(nearest)) > 0).all()
    found = np.take_along_axis(distances, nearest, axis=1)
    assert_allclose(found, np.sort(distances)[:, :count], rtol=0.03)  # Codes have 8 bits.


@pytest.mark.usefixtures("lower_limits")
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_probe_is_exact_and_builds_no_cells(metric, monkeypatch):
    X = add_sentinels(make_embedding(4000)) if metric == "euclidean" else make_embedding(4000)
    probes = np.arange(0, len(X), 37)
    exact = build_test_index(X, metric, False)
    expected = exact.query(exact.points[probes], 100)
    monkeypatch.setattr(dense_search, "train_centers", lambda *_: pytest.fail("built cells"))
    assert_array_equal(build_test_index(X, metric).probe_neighbors(probes, 100), expected)


@pytest.mark.parametrize(
    ("option", "shape", "expected"),
    [
        ("auto", (60_000, 384), False),
        ("auto", (70_000, 384), True),
        ("auto", (100_000, 50), False),
        ("auto", (140_000, 50), True),
        ("auto", (19_000, 10_000), False),
        (True, (19_000, 384), False),
        (True, (20_000, 384), True),
        (False, (10**7, 384), False),
    ],
)
def test_approximation_starts_at_the_documented_sizes(option, shape, expected):
    assert approximate.should_approximate(option, *shape) == expected


@pytest.mark.usefixtures("lower_limits")
def test_small_subsets_and_few_columns_stay_exact():
    index = build_test_index(make_embedding())
    assert index.approximate
    assert not index.select_points(np.arange(900)).approximate
    assert not build_test_index(make_embedding()[:, :3]).approximate


@pytest.mark.usefixtures("lower_limits")
@pytest.mark.parametrize(
    "model",
    [
        AutoPeaks(2),
        DensityPeaks(2, density="knn", n_neighbors=K),
        DirectionCentrality(n_neighbors=K, ratio=0.3),
        SeededPeaks(),
    ],
    ids=lambda model: type(model).__name__,
)
def test_labels_are_close_to_the_exact_ones_and_survive_saving(model, tmp_path):
    X = make_embedding(2500)
    y = np.where(np.arange(len(X)) < 20, np.arange(len(X)) % 2, -1)
    exact = model.set_params(approximate=False).fit(X, y).labels_
    assert not model.approximate_
    labels = model.set_params(approximate=True).fit(X, y).labels_
    assert model.approximate_
    assert max(np.mean(labels == exact), np.mean(labels == 1 - exact)) > 0.95  # The clouds overlap.
    crestline.save(model, tmp_path / "model")
    assert_array_equal(crestline.load(tmp_path / "model").predict(X), labels)
