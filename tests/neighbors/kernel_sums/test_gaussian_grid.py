"""Gaussian sums on a grid, which only larger inputs use."""

from unittest.mock import Mock

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from support.samples import make_three_groups

from crestline import DensityPeaks
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.kernel_sums import gaussian_grid


@pytest.mark.parametrize("column_count", [1, 2, 3])
@pytest.mark.parametrize("tolerance", [1e-6, 1e-9])
def test_grid_sums_meet_the_tolerance(column_count, tolerance, monkeypatch):
    rng = np.random.default_rng(column_count)
    # A very heavy core, isolated rows at every distance from it, a second tile, and far outliers.
    X = rng.standard_normal((16_000, column_count)) * 0.5
    X[:2_000] *= 6
    X[8_000:] += 70_000
    X[-3:] *= [[1e3], [-1e6], [1e15]]
    weights = np.where(np.linalg.norm(X, axis=1) < 0.5, 1e4, 1)
    spread_weights = Mock(wraps=gaussian_grid._spread_weights)
    monkeypatch.setattr(gaussian_grid, "_spread_weights", spread_weights)
    unique_points = build_unique_points(X, weights)
    probes = np.r_[:300, 7_950:8_050, -3:0]
    expected = np.exp(-cdist(X[probes], X, "sqeuclidean")) @ weights
    sums = unique_points.expand_to_rows(unique_points.index.sum_gaussian_weights(1.0, tolerance))
    assert spread_weights.call_count >= 2
    assert_allclose(sums[probes], expected, rtol=tolerance, atol=0)


def test_grid_sums_ignore_order_threads_shift_and_scale():
    X = np.round(make_three_groups(12_000)[0] * 1000)
    order = np.random.default_rng(0).permutation(len(X))
    density = DensityPeaks(3, n_jobs=1).fit(X).density_
    assert_array_equal(DensityPeaks(3, n_jobs=3).fit(X[order]).density_, density[order])
    assert_array_equal(DensityPeaks(3).fit(X + 2**30).density_, density)
    assert_array_equal(DensityPeaks(3).fit(X * 2.0**-500).density_, density)
