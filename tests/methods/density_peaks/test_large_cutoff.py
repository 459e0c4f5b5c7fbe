"""The cutoff of larger inputs, which is sampled or computed in blocks."""

from itertools import product

import numpy as np
import pytest
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from support.samples import make_lattice, make_three_groups

from crestline.methods.density_peaks.cutoff import compute_cutoff
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points


def make_backend(X, weights=None):
    return LocalBackend(build_unique_points(X, weights))


@pytest.mark.parametrize(
    ("quantile", "weighting"),
    [
        *product([0.3, 0.02, 0.003], ["even", "uneven", "one heavy"]),
        # One pair with the heavy point outweighs this quantile, so no cutoff could meet it.
        *product([1e-5], ["even", "uneven"]),
    ],
)
def test_sampled_cutoff_is_within_five_percent(quantile, weighting):
    rng = np.random.default_rng(0)
    X = make_three_groups(6_000)[0] * rng.choice([1, 0.01], (6_000, 1))
    weights = rng.integers(1, 20, len(X)) * 1.0 if weighting == "uneven" else np.ones(len(X))
    if weighting == "one heavy":
        weights[0] = 20_000
    cutoff = compute_cutoff(make_backend(X, weights), quantile)
    tree = KDTree(X)
    self_weight = (weights**2).sum()
    pair_weight = tree.count_neighbors(tree, cutoff, weights=weights) - self_weight
    assert pair_weight / (weights.sum() ** 2 - self_weight) == pytest.approx(quantile, rel=0.05)


def test_tiny_quantile_on_a_lattice_gives_its_spacing():
    assert compute_cutoff(make_backend(make_lattice(80, 80)), 1e-6) == pytest.approx(1)


def test_exact_cutoff_is_correct_across_blocks():
    X = np.round(make_three_groups(1_800)[0], 1)
    distances = np.sort(pdist(X))
    distances = distances[distances > 0]
    for quantile in 0.02, 0.7:
        expected = distances[round(quantile * len(distances))]
        assert compute_cutoff(make_backend(X), quantile) == expected
