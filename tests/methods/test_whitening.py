"""Local whitening against its definition, and its invariances."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.spatial.distance import cdist, pdist

from crestline.kernels.parallel import parallel_config
from crestline.methods.whitening import fit_whitening, project_to_sphere


def make_points(column_count, rank):
    rng = np.random.default_rng(0)
    latent = rng.standard_normal((300, rank)) * np.linspace(3, 1, rank)
    return latent @ np.linalg.qr(rng.standard_normal((column_count, rank))).Q.T + 2


def find_neighbors(points):
    return np.argsort(cdist(points, points), axis=1)[:, 1:6]


@pytest.mark.parametrize(("column_count", "rank"), [(7, 7), (70, 64), (400, 64)])
@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_distances_match_the_definition(column_count, rank, convert):
    points = make_points(column_count, rank)
    neighbors = find_neighbors(points)
    centered = points - points.mean(axis=0)
    projected = centered @ np.linalg.svd(centered).Vh[:rank].T
    offsets = (projected[:, None] - projected[neighbors]).reshape(-1, rank)
    offsets /= np.linalg.norm(offsets, axis=1, keepdims=True)
    covariance = offsets.T @ offsets / len(offsets) + np.eye(rank) / rank
    expected = pdist(projected, "mahalanobis", VI=np.linalg.inv(covariance))
    whitened = fit_whitening(convert(points), neighbors).transform(convert(points))
    assert whitened.shape == (300, rank)
    assert np.mean(np.sum(whitened**2, axis=1)) == pytest.approx(1, rel=1e-5)
    assert_allclose(pdist(whitened) / pdist(whitened).mean(), expected / expected.mean(), rtol=1e-4)
    assert_allclose(np.linalg.norm(project_to_sphere(whitened), axis=1), 1, rtol=1e-5)


def test_result_is_independent_of_chunks_threads_and_units():
    points = make_points(101, 30)
    neighbors = find_neighbors(points)
    whitening = fit_whitening(points, neighbors)
    rows = np.tile(points, (10, 1))
    with parallel_config(1):
        expected = whitening.transform(rows)
    with parallel_config(3):
        chunks = [whitening.transform(chunk) for chunk in np.split(rows, [1, 8, 2500])]
    assert_array_equal(np.vstack(chunks), expected)
    for unit in 2.0**500, 2.0**-500:
        assert_array_equal(fit_whitening(points * unit, neighbors).transform(rows * unit), expected)
