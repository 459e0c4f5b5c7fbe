"""Checks of an index's searches against a whole distance matrix, and rows that strain them."""

import numpy as np
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal


def compute_all_distances(index):
    return index.compute_distance_matrix(np.arange(index.size), np.arange(index.size))


def sort_nearest(distances, k):
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), order


def assert_neighbors_match(index, distances, k):
    expected_distances, expected_indices = sort_nearest(distances, k + 1)
    found = index.find_neighbors(k)
    assert_array_equal(found.indices, expected_indices[:, 1:])
    assert_array_equal(found.distances, expected_distances[:, 1:])
    assert (found.distances.dtype, found.indices.dtype) == (np.float64, np.int32)


def assert_nearest_below_matches(found, distances, keys, limits):
    order = np.argsort(keys)
    permitted = np.where(keys < limits[:, None], distances, np.inf)[:, order]
    assert_array_equal(found[0], permitted.min(axis=1))
    assert_array_equal(found[1], np.where(keys.min() < limits, order[permitted.argmin(axis=1)], -1))


def assert_index_matches_tree(index, tree):
    """Check that every search gives the kd-tree's bits."""
    distances = compute_all_distances(tree)
    rank = np.random.default_rng(0).permutation(tree.size)
    assert_array_equal(compute_all_distances(index), distances)
    assert_nearest_below_matches(index.find_nearest_higher_rank(rank), distances, rank, rank)
    queries = np.vstack([tree.points[:20] * 1.001, tree.points[:2] * 1e25])
    assert_array_equal(index.query(queries, 1), tree.query(queries, 1))
    if tree.size == 1:
        return
    assert_neighbors_match(index, distances, min(7, tree.size - 1))
    for quantile in 0.02, 0.6:
        radius = np.quantile(distances[distances > 0], quantile, method="lower")
        assert_array_equal(index.sum_weights_within(radius), (radius > distances) @ tree.weights)
        with np.errstate(over="ignore"):
            expected = np.exp(-((distances / radius) ** 2)) @ tree.weights
        assert_allclose(index.sum_gaussian_weights(radius, 1e-9), expected, rtol=1e-9)


@st.composite
def generate_ill_conditioned_rows(draw):
    """Draw rows on which low precision cancels, overflows, underflows or meets many ties."""
    random = np.random.default_rng(draw(st.integers(0, 2**32 - 1)))
    shape = draw(st.sampled_from([150, 300, 33, 5, 2])), draw(st.sampled_from([17, 9, 64, 530]))
    X = random.standard_normal(shape)
    kinds = ["plain", "tight", "binary", "signs", "outlier", "offset", "uneven"]
    match draw(st.sampled_from(kinds)):
        case "tight":
            X = X * 10.0 ** -draw(st.integers(2, 9)) + X[random.integers(0, 2, len(X))]
        case "binary":
            X = np.eye(shape[1])[random.integers(0, shape[1], (3, len(X)))].sum(axis=0)
        case "signs":  # Nearly parallel or opposite rows give the largest integer products.
            X = np.sign(X[0]) * np.sign(X[:, :1]) + 0.01 * X
        case "outlier":
            X[0] *= 10.0 ** draw(st.integers(3, 60))
        case "offset":
            X += 1e9
        case "uneven":
            X *= (random.random(shape) < 0.5) * 10.0 ** random.uniform(-8, 8, (len(X), 1))
            X[:, 0] += 1e-9
    return X * draw(st.sampled_from([1, 1, 2.0**-200, 2.0**200]))
