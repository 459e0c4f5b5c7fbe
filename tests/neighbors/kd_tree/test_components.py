"""The connected components of overlapping balls."""

from functools import partial

import numpy as np
import pytest
import support.reference_direction_centrality as reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.metrics import adjusted_rand_score
from support.samples import generate_tables, make_lattice

from crestline.kernels.parallel import parallel_config
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.index import Index


def make_radii(index, seed):
    """Most balls are small, a few are huge, some only just touch, and some points have none."""
    rng = np.random.default_rng(seed)
    radii = index.find_neighbors(1).distances[:, 0] * rng.choice([0, 0.5, 1, 2], index.size)
    radii[rng.random(index.size) < 0.01] *= 30
    radii[1:][rng.random(index.size - 1) < rng.random()] = -np.inf
    return radii


def assert_components(components, index, radii, greedy=False):
    balls = np.flatnonzero(radii >= 0)
    expected = reference.link_points(
        index.compute_distance_matrix(balls, balls), radii[balls], greedy
    )
    assert adjusted_rand_score(components[balls], expected) == 1
    assert_array_equal(components[components], components)
    assert_array_equal(components[radii < 0], np.flatnonzero(radii < 0))
    assert np.isin(components[balls], balls).all()


@pytest.mark.parametrize("blockwise", [False, True])
@given(X=generate_tables(), seed=st.integers(0, 99))
def test_components_match_the_reference(blockwise, X, seed):
    index = build_unique_points(X).index
    connect = (
        partial(Index.connect_overlapping_balls, index)
        if blockwise
        else index.connect_overlapping_balls
    )
    radii = make_radii(index, seed)
    assert_components(connect(radii, None, True), index, radii, greedy=True)
    components = connect(radii)
    assert_components(components, index, radii)
    larger_radii = np.maximum(radii, make_radii(index, seed + 1))
    assert_components(connect(larger_radii, components), index, larger_radii)


@pytest.mark.parametrize("greedy", [False, True])
def test_deep_tree_matches_the_blockwise_search(greedy):
    index = build_unique_points(np.random.default_rng(0).standard_cauchy((4_000, 2))).index
    for seed in range(3):
        radii = make_radii(index, seed)
        components = index.connect_overlapping_balls(radii, None, greedy)
        assert (
            adjusted_rand_score(
                components, Index.connect_overlapping_balls(index, radii, None, greedy)
            )
            == 1
        )


def test_components_do_not_depend_on_thread_count():
    index = build_unique_points(np.random.default_rng(0).random((100_000, 2))).index
    radii = np.full(index.size, 0.0019)  # Near percolation: components span many chunks.
    with parallel_config(1):
        expected = index.connect_overlapping_balls(radii)
    assert 1_000 < np.bincount(expected).max() < 90_000
    with parallel_config(8):
        for _ in range(5):
            assert_array_equal(index.connect_overlapping_balls(radii), expected)


def test_large_balls_are_not_compared_pairwise():
    # There are 2e10 overlapping pairs, which would take minutes.
    X = np.vstack([make_lattice(400, 400), make_lattice(400, 400) + 5_000])
    components = build_unique_points(X).index.connect_overlapping_balls(np.full(len(X), 1_000.0))
    assert_array_equal(components, components[[0, -1]].repeat(160_000))
    assert components[0] != components[-1]
