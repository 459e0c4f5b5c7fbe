"""The default clusters of generated data. Retrained weights must pass these.

No generator here is one that training uses.
"""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_digits, make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from support.samples import make_gaussians, make_lattice

from crestline import AutoPeaks, DensityPeaks

BLOB_MEANS = [[0, 0], [10, 0], [0, 10]]


def make_drawn_grid(rng, is_inside, step):
    """Return a jittered grid over a region, as evenly spaced as points that a person draws."""
    grid = step * (make_lattice(round(24 / step), round(24 / step)) - 12 / step)
    grid += rng.normal(0, 0.15 * step, grid.shape)
    return grid[is_inside(*grid.T)]


def make_flame(seed):
    """Return a disc that sits in a cup, with a thin valley between the two."""

    def is_inside(x, y):
        radius = np.hypot(x, y)
        return (radius < 3.2) | ((radius > 4.3) & (radius < 7.5) & (y < -0.5))

    X = make_drawn_grid(np.random.default_rng(seed), is_inside, 0.6)
    return X, (np.hypot(*X.T) < 3.75).astype(int)


def make_bridged_discs(seed):
    def is_inside(x, y):
        return (np.hypot(abs(x) - 5.5, y) < 4) | ((abs(x) < 3) & (abs(y) < 0.3))

    X = make_drawn_grid(np.random.default_rng(seed), is_inside, 0.55)
    return X, (X[:, 0] > 0).astype(int)


def make_spirals(seed):
    labels = np.arange(330) % 3
    turns = np.linspace(1.5, 8, 330)
    positions = turns * np.exp(1j * (turns + 2 * np.pi * labels / 3))
    X = np.column_stack([positions.real, positions.imag])
    return np.random.default_rng(seed).normal(X, 0.03), labels


def make_topics(seed):
    """Return unit vectors of four broad topics, each with many tight subtopics."""
    rng = np.random.default_rng(seed)
    subtopics = rng.integers(0, 80, 1200)
    X = 0.6 * rng.normal(size=(4, 96))[subtopics % 4] + rng.normal(size=(80, 96))[subtopics]
    X += rng.normal(size=X.shape)
    return X / np.linalg.norm(X, axis=1, keepdims=True), subtopics % 4


FAMILIES = {
    "moons": lambda seed: make_moons(600, noise=0.06, random_state=seed),
    "rings": lambda seed: make_circles(1000, noise=0.04, factor=0.5, random_state=seed),
    "flame": make_flame,
    "bridged discs": make_bridged_discs,
    "spirals": make_spirals,
    "unequal densities": lambda seed: make_gaussians(
        [[0, 0], [9, 0], [0, 30]], [300, 300, 100], [0.2, 1.5, 3], seed
    ),
    "touching": lambda seed: make_gaussians(make_lattice(4, 4) * 5.5, 150, seed=seed),
    "one column": lambda seed: make_gaussians([[0], [8], [16]], 400, seed=seed),
    "many columns": lambda seed: make_gaussians(8 * np.eye(20)[:5], 150, seed=seed),
    "sixty rows": lambda seed: make_gaussians(BLOB_MEANS, 20, seed=seed),
    "large and small": lambda seed: make_gaussians([[0, 0], [8, 8]], [20_000, 60], [1, 0.3], seed),
    "small and remote": lambda seed: make_gaussians(
        [[0, 0], [8, 0], [500, 500]], [3000, 3000, 8], [1, 1, 0.05], seed
    ),
    "rare and sparse": lambda seed: make_gaussians(
        [[0, 0], [4.5, 0], [0, 9], [25, 25]], [20_000, 20_000, 20_000, 40], seed=seed
    ),
    "rare in many columns": lambda seed: make_gaussians(
        np.diag([5, 5, 5, 14, 0, 0, 0, 0])[:4], [1500, 1500, 1500, 15], seed=seed
    ),
    "many small": lambda seed: make_gaussians(make_lattice(20, 20) * 14, 100, seed=seed),
    "tight in many columns": lambda seed: make_gaussians(
        np.random.default_rng(seed).uniform(-10, 10, (4, 64)), 300, [1, 1, 1, 1e-4], seed
    ),
}


@pytest.mark.parametrize("name", FAMILIES)
def test_finds_the_clusters_of_every_draw(name):
    for seed in range(3):
        X, labels = FAMILIES[name](seed)
        model = AutoPeaks().fit(X)
        assert model.n_clusters_ == labels.max() + 1
        assert adjusted_rand_score(labels, model.labels_) > 0.93


@pytest.mark.parametrize(
    ("distribution", "sides"),
    [
        ("random", [1]),
        ("random", [1, 1]),
        ("random", [20, 1]),
        ("random", [1] * 5),
        ("standard_normal", [1]),
        ("standard_normal", [1, 1]),
        ("standard_normal", [10, 1]),
        ("standard_normal", [1] * 10),
        ("standard_normal", [1] * 50),
    ],
)
def test_a_featureless_cloud_is_one_cluster(distribution, sides):
    draw = getattr(np.random.default_rng(0), distribution)
    counts = [AutoPeaks().fit(draw((300, len(sides))) * sides).n_clusters_ for _ in range(20)]
    assert counts.count(1) >= 18
    assert AutoPeaks().fit(draw((4000, len(sides))) * sides).n_clusters_ == 1


def test_a_long_cloud_is_one_cluster_and_two_end_to_end_are_two():
    X, labels = make_gaussians([[0, 0, 0], [5, 0, 0]], 10_000)
    assert AutoPeaks().fit(X[labels == 0] * [5, 1, 1]).n_clusters_ == 1
    assert AutoPeaks().fit(X * [5, 1, 1]).n_clusters_ == 2


def test_long_thin_curves_stay_whole():
    rng = np.random.default_rng(0)
    labels = np.arange(150_000) % 3
    angles = rng.uniform(0, 2 * np.pi, len(labels))
    X = np.column_stack([np.cos(angles) + 4 * labels, np.sin(angles)])
    assert adjusted_rand_score(labels, AutoPeaks().fit_predict(rng.normal(X, 1e-3))) == 1


def test_overlapping_compact_groups_are_found():
    means = 3.2 * np.array([[0, 0], [-1, -1], [-1, 1], [1, -1], [1, 1]])
    draws = [make_gaussians(means, [80, 25, 25, 35, 35], seed=seed) for seed in range(10)]
    assert sum(AutoPeaks().fit(X).n_clusters_ == 5 for X, _ in draws) >= 8


def test_a_mixture_has_the_same_count_at_any_size():
    means = [[0, 0], [5, 0], [2, 5], [14, 3], [19, 5], [9, 14]]
    assert {AutoPeaks().fit(make_gaussians(means, n)[0]).n_clusters_ for n in (300, 40_000)} == {6}


def test_digits():
    X, labels = load_digits(return_X_y=True)
    assert adjusted_rand_score(labels, AutoPeaks().fit_predict(X)) > 0.8


def test_a_small_count_gives_broad_topics_under_either_metric():
    X, topics = make_topics(0)
    model = AutoPeaks().fit(X)
    assert adjusted_rand_score(topics, model.recut(n_clusters=4).labels_) > 0.8
    assert adjusted_rand_score(model.labels_, AutoPeaks(metric="cosine").fit_predict(X)) == 1


@pytest.mark.parametrize("estimator_class", [AutoPeaks, DensityPeaks])
def test_repeated_and_nearly_repeated_rows(estimator_class):
    blobs, labels = make_gaussians(BLOB_MEANS, 150)
    jitter = np.random.default_rng(0).normal(0, 1e-7, (4500, 2))
    cases = [
        (np.vstack([blobs, [[40, 40]] * 5000]), np.append(labels, [3] * 5000)),
        (np.repeat([[0, 0], [50, 3], [7, 90]], 100, axis=0), np.arange(300) // 100),
        (blobs.repeat(10, axis=0) + jitter, labels.repeat(10)),
    ]
    for X, expected in cases:
        assert adjusted_rand_score(expected, estimator_class().fit_predict(X)) == 1


def test_replicates_of_many_rows_are_merged_although_they_are_crowded():
    blobs, labels = make_gaussians(BLOB_MEANS, 3000)
    X = np.random.default_rng(0).normal(blobs.repeat(10, axis=0), 8e-4)
    model = AutoPeaks().fit(X)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(labels.repeat(10), model.labels_) == 1


@pytest.mark.parametrize("blob_size", [150, 3000])
def test_copies_of_a_far_row_are_a_cluster_and_never_noise(blob_size):
    blobs, labels = make_gaussians(BLOB_MEANS, blob_size)
    X = np.vstack([blobs, [[40, 40]] * 5000])
    assert adjusted_rand_score(np.append(labels, [3] * 5000), AutoPeaks(4).fit_predict(X)) == 1
    model = AutoPeaks(noise=True).fit(X)
    assert model.n_clusters_ == 4
    assert model.labels_[-1] == 0


@pytest.mark.parametrize("stray", [[0.5, 3], [5, 5], [-3, 0], [0.5, 0.25], [1e6, 0]])
def test_one_stray_row_is_no_cluster(stray):
    X, labels = make_moons(600, noise=0.05, random_state=0)
    model = AutoPeaks().fit(np.vstack([X, stray]))
    assert model.n_clusters_ == 2
    assert adjusted_rand_score(labels, model.labels_[:-1]) == 1


def test_weights_alone_make_hills_on_a_lattice():
    X = make_lattice(50, 25)
    hills = sum(np.exp(-((X - top) ** 2).sum(axis=1) / 50) for top in ([12, 12], [37, 12]))
    assert AutoPeaks().fit(X).n_clusters_ == 1
    for scale in 1e-6, 1, 1e6:
        labels = AutoPeaks().fit_predict(X, sample_weight=scale * hills)
        assert adjusted_rand_score(X[:, 0] < 25, labels) > 0.9


@pytest.mark.parametrize(
    ("name", "count"), [("sipu/aggregation", 7), ("sipu/flame", 2), ("sipu/spiral", 3)]
)
def test_published_shapes(labelled_set, name, count):
    data = labelled_set(name)
    model = AutoPeaks().fit(data.points)
    assert model.n_clusters_ == count
    assert adjusted_rand_score(data.references[0], model.labels_) > 0.9


def test_mall_customers_have_five_or_six_segments(shared):
    path = shared / "data/tables/unlabelled/mall_customers.csv"
    X = np.loadtxt(path, delimiter=",", skiprows=1, usecols=(3, 4))
    assert AutoPeaks().fit(X).n_clusters_ in (5, 6)


def test_a_remote_town_of_few_addresses_is_a_cluster(shared):
    X = np.loadtxt(shared / "data/files/hubei-20000.csv", delimiter=",", usecols=(0, 1))
    model = AutoPeaks(metric="geographic").fit(X)
    for town in (31.21, 112.4), (32.23, 112.24):
        assert_allclose(model.cluster_centers_[model.predict([town])[0]], town, atol=0.1)
