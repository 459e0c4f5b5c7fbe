"""The directions between points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from crestline.neighbors.directions import DirectionSpace, normalize_vectors


def compute_cosines(space, count):
    """Return the cosines between the directions from each point to the next three."""
    points = np.arange(count)
    units = normalize_vectors(
        space.compute_directions(points, (points[:, None] + [1, 2, 3]) % count)
    )
    return units @ units.swapaxes(1, 2)


@pytest.mark.parametrize(("rank", "column_count"), [(1, 2), (2, 2), (2, 3), (3, 40), (5, 6)])
def test_low_rank_data_keeps_its_dimension_and_angles(rank, column_count):
    rng = np.random.default_rng(0)
    flat = rng.standard_normal((200, rank))
    X = flat @ np.linalg.qr(rng.standard_normal((column_count, rank)))[0].T + 3
    assert DirectionSpace(X).dimension == DirectionSpace(X.astype(np.float32)).dimension == rank
    assert_allclose(
        compute_cosines(DirectionSpace(X), 200),
        compute_cosines(DirectionSpace(flat), 200),
        atol=1e-9,
    )


def test_neither_an_outlier_nor_a_near_plane_hides_a_dimension():
    X = np.random.default_rng(0).standard_normal((5_000, 3))
    X[2_500] = 1e12
    assert DirectionSpace(X).dimension == 3
    X[:, 2] = X[2_500] = 0
    assert DirectionSpace(X).dimension == 2
    X[1_234, 2] = 1
    assert DirectionSpace(X).dimension == 3


@pytest.mark.parametrize("padding", [0, 2])
def test_directions_on_a_sphere_keep_its_angles(padding):
    points = normalize_vectors(np.random.default_rng(0).standard_normal((100, 3)))
    points[:2] = [1, 0, 0], [-1e-9, 0, 1]
    space = DirectionSpace(np.pad(points, ((0, 0), (padding, 0))), spherical=True)
    assert space.dimension == 2
    cos = 1 - cdist(points, points, "cosine")
    a, b, c = (np.roll(np.arange(100), -step) for step in range(3))
    expected = (cos[b, c] - cos[a, b] * cos[a, c]) / np.sqrt(
        (1 - cos[a, b] ** 2) * (1 - cos[a, c] ** 2)
    )
    assert_allclose(compute_cosines(space, 100)[:, 0, 1], expected, atol=1e-9)


def test_periodic_directions_use_the_nearest_image():
    space = DirectionSpace(np.array([[0.5, 0], [9.5, 0], [0.5, 9]]), np.array([10, np.inf]))
    directions = normalize_vectors(space.compute_directions(np.array([0]), np.array([[1, 2]])))
    assert_array_equal(directions, [[[-1, 0], [0, 1]]])
