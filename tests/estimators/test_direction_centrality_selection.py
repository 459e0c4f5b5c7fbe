"""DirectionCentrality without `ratio`: the automatic selection and the search for `n_clusters`."""

import re

import numpy as np
import pytest
import support.reference_direction_centrality as reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score
from support.artifacts import CENTERS, make_blobs, make_replicates, make_stripes
from support.samples import generate_tables, make_lattice, make_three_groups

import crestline
from crestline import DirectionCentrality
from crestline.methods.direction_centrality import boundaries
from crestline.neighbors.factory import build_unique_points


@given(generate_tables(2), st.sampled_from([None, np.nan, np.inf]))
def test_matrix_sweep_matches_the_index_sweep(X, special_score):
    index = build_unique_points(X).index
    scores = np.random.default_rng(0).integers(0, 30, index.size).astype(float)
    scores[1::4] = special_score or 0
    thresholds = np.sort(scores[~np.isnan(scores)]).repeat(9)[:: index.size // 2]
    sample = np.arange(0, index.size, 2)
    steps = boundaries._sweep_matrix(index, scores, thresholds, sample)
    for position, actual in enumerate(steps):
        single = thresholds[position : position + 1]
        (expected,) = boundaries.sweep_boundaries(index, scores, single, False, sample)
        assert actual.cluster_count == expected.cluster_count
        pairs = [step.sample_labels == step.sample_labels[:, None] for step in (actual, expected)]
        assert_array_equal(*pairs)


@pytest.mark.parametrize("linking", ["components", "greedy"])
def test_every_count_that_some_ratio_gives_is_available(linking):
    X = np.unique(make_three_groups(240)[0], axis=0)
    model = DirectionCentrality(n_neighbors=5, ratio=1, linking=linking).fit(X)
    distances = cdist(X, X)
    ratios = np.arange(1, 241) / 240
    cuts = (reference.cut_at_ratio(distances, model.centrality_, r, linking) for r in ratios)
    counts = {len(set(labels)) for labels, _, _ in cuts}
    assert counts > set(model.count_curve_.counts)
    for count in sorted(counts - set(model.count_curve_.counts))[:2]:
        assert model.recut(n_clusters=count).n_clusters_ == count
    with pytest.raises(ValueError, match=f"n_clusters={max(counts) + 1}") as raised:
        model.recut(n_clusters=max(counts) + 1)
    listed = re.findall(r"(\d+)(?: to (\d+))?", str(raised.value).partition(" are ")[2])
    assert {c for low, high in listed for c in range(int(low), int(high or low) + 1)} == counts


def test_n_clusters_selects_the_longest_range_of_ratios():
    model = DirectionCentrality(n_neighbors=8, ratio=1).fit(make_three_groups()[0])
    ratios, counts = model.count_curve_
    runs = np.split(np.arange(len(counts)), np.flatnonzero(np.diff(counts)) + 1)
    for count in np.unique(counts)[::3]:
        ratio = model.recut(n_clusters=count).ratio_
        selected = next(run for run in runs if ratio in ratios[run])
        assert counts[selected[0]] == count
        assert len(selected) == max(len(run) for run in runs if counts[run[0]] == count)


@pytest.mark.parametrize("row_count", [3_000, 51_000])
def test_count_between_the_ratios_of_the_curve_is_found_in_larger_data(row_count):
    model = DirectionCentrality(n_neighbors=10, ratio=1).fit(make_three_groups(row_count)[0])
    counts = set(model.count_curve_.counts)
    expected = max(set(range(1, max(counts) // 2)) - counts)
    assert model.recut(n_clusters=expected).n_clusters_ == expected


def test_fallback_neighbor_counts_are_tried_for_n_clusters():
    X = make_three_groups()[0]
    with pytest.raises(ValueError, match="available counts"):
        DirectionCentrality(20, n_neighbors=48).fit(X)
    assert DirectionCentrality(20).fit(X).n_clusters_ == 20


@pytest.mark.parametrize(
    ("X", "groups"),
    [
        make_moons(600, noise=0.05, random_state=0),
        make_circles(1_000, noise=0.04, factor=0.5, random_state=1),
        make_three_groups(120),
        make_three_groups(600, 3, 1),
        make_three_groups(300, 30),
        make_three_groups(36_000, 2, 1),
    ],
)
def test_defaults_find_separate_clusters_and_report_their_parameters(X, groups):
    model = DirectionCentrality().fit(X)
    assert adjusted_rand_score(groups, model.labels_) > 0.995
    refitted = DirectionCentrality(n_neighbors=model.n_neighbors_, ratio=model.ratio_).fit(X)
    is_fragment = np.bincount(refitted.labels_)[refitted.labels_] < len(X) / 1000
    assert_array_equal(refitted.labels_[~is_fragment], model.labels_[~is_fragment])
    recut = model.recut(ratio=0.5)
    assert_array_equal(clone(recut).fit_predict(X), recut.labels_)


@pytest.mark.parametrize("shape", [(500, 2), (500, 8), (12_000, 2)])
def test_uniform_or_gaussian_data_is_one_cluster(shape):
    rng = np.random.default_rng(0)
    for X in rng.random(shape), rng.standard_normal(shape):
        assert DirectionCentrality().fit(X).n_clusters_ == 1


@pytest.mark.parametrize("distribution", ["standard_normal", "random"])
def test_elongated_cluster_is_rarely_divided(distribution):
    draws = getattr(np.random.default_rng(0), distribution)((6, 300, 2)) * [10, 1]
    assert sum(DirectionCentrality().fit(X).n_clusters_ > 1 for X in draws) <= 1


def test_small_isolated_cluster_is_found_next_to_a_large_one():
    X = np.random.default_rng(0).standard_normal((4_050, 2))
    X[4_000:] = X[4_000:] * 0.3 + 12
    assert adjusted_rand_score(DirectionCentrality().fit_predict(X), X[:, 0] > 8) > 0.95


def test_undersampled_clusters_are_found():
    rng = np.random.default_rng(0)
    groups = rng.integers(0, 1_000, 50_000)
    X = 14 * make_lattice(10, 10, 10)[groups] + rng.standard_normal((50_000, 3))
    assert adjusted_rand_score(DirectionCentrality().fit_predict(X), groups) > 0.99


def test_fragments_in_heavy_tails_join_a_cluster():
    groups = np.arange(200_000) % 3
    X = CENTERS[groups] + np.random.default_rng(0).standard_t(3, (len(groups), 2))
    model = DirectionCentrality().fit(X)
    assert model.n_clusters_ == 3
    assert adjusted_rand_score(groups, model.labels_) > 0.98


@pytest.mark.parametrize("options", [{}, {"n_clusters": 4}, {"denoise": "lof"}])
def test_isolated_repeated_row_is_a_cluster(options):
    X = np.vstack([make_blobs()[0], np.tile([60, 60], (5000, 1))])
    model = DirectionCentrality(**options).fit(X)
    assert model.n_clusters_ == 4
    assert_array_equal(model.labels_ == 0, np.arange(len(X)) >= 450)


def test_repeated_row_inside_a_cluster_is_not_split_off():
    X, groups = make_blobs()
    labels = DirectionCentrality().fit_predict(np.vstack([X, np.tile(X[0], (500, 1))]))
    assert adjusted_rand_score(labels, np.append(groups, np.zeros(500))) == 1


@pytest.mark.parametrize("n_clusters", [None, 3])
def test_few_repeated_rows_are_one_cluster_each(n_clusters):
    labels = DirectionCentrality(n_clusters).fit_predict(CENTERS.repeat([100, 90, 80], axis=0))
    assert_array_equal(labels, np.repeat([0, 1, 2], [100, 90, 80]))


@pytest.mark.parametrize("make_data", [make_replicates, make_stripes])
def test_near_duplicates_and_stripes_are_not_clusters(make_data, tmp_path):
    X, groups = make_data()
    model = DirectionCentrality().fit(X)
    assert adjusted_rand_score(groups, model.labels_) == 1
    crestline.save(model, tmp_path / "model")
    loaded = crestline.load(tmp_path / "model")
    assert_array_equal(loaded.recut(n_clusters=3).labels_, model.labels_)
    recut = loaded.recut(ratio=0.5)  # A given ratio means the published method.
    assert_array_equal(recut.centrality_, clone(recut).fit(X).centrality_)
