"""One suite for every metric and backend: each search against the whole distance matrix.

An index's distances are checked against the metric's definition. Its searches must then match those
distances exactly, ties included.
"""

import pickle
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from support.index_checks import (
    assert_index_matches_tree,
    assert_nearest_below_matches,
    assert_neighbors_match,
    compute_all_distances,
    generate_ill_conditioned_rows,
    sort_nearest,
)
from support.metric_cases import CASES, convert_to_float64

from crestline.kernels.parallel import parallel_config
from crestline.neighbors import coordinates
from crestline.neighbors.brute_force import norm_index, quantized_search, scans
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.kd_tree.index import KDTreeIndex
from crestline.neighbors.metrics import get_geometry, parse_metric

# Ties are broken by code that the metrics of a backend share.
TIED_CASES = "euclidean", "periodic", "wide float32", "sparse cosine", "seuclidean", "precomputed"


@pytest.fixture(autouse=True, scope="module")
def use_small_blocks():
    """Make a few hundred rows span many cells, tiles and blocks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(norm_index, "COARSE_CELL_SIZE", 40)
        patch.setattr(norm_index, "FINE_CELL_SIZE", 20)
        patch.setattr(norm_index, "SEED_POINTS_PER_NEIGHBOR", 1)
        patch.setattr(quantized_search, "MAX_BLOCK_SIZE", 35)
        patch.setattr(scans, "POINTS_PER_TILE", 70)
        patch.setattr(coordinates, "VALUES_PER_BLOCK", 2000)
        yield


@pytest.fixture(
    scope="module",
    params=[(name, False) for name in CASES] + [(name, True) for name in TIED_CASES],
    ids=lambda param: f"{param[0]}{', with ties' * param[1]}",
)
def data(request):
    name, has_ties = request.param
    case = CASES[name]
    row_count = 50 if callable(case.metric) else 200
    X = case.make_rows(row_count, 0, has_ties)[0]
    queries = case.make_rows(30, 1, has_ties)[0]
    weights = None if has_ties else np.random.default_rng(2).uniform(0.5, 2, row_count)
    unique = build_unique_points(case.prepare_input(X), weights, case.metric, case.params)
    D = compute_all_distances(unique.index)
    return SimpleNamespace(
        case=case,
        X=X,
        weights=weights,
        unique=unique,
        index=unique.index,
        D=D,
        queries=case.prepare_input(queries, X),
        query_distances=case.compute_distances(queries, X[unique.first_row]),
        # The references for cosine and the globe cancel, and are less exact than the index.
        assert_close=partial(assert_allclose, rtol=1e-9, atol=1e-13 * D.max()),
        radii=[np.quantile(D[D > 0], q, method="lower") * (1 - 1e-8) for q in (0.02, 0.3, 0.9)],
    )


def test_expected_backend_computes_the_metric(data):
    assert type(data.index).__name__ == data.case.index_type
    rows = data.unique.inverse_indices
    data.assert_close(data.D[np.ix_(rows, rows)], data.case.compute_distances(data.X, data.X))
    assert_array_equal(data.D, data.D.T)
    is_squared = data.case.metric in ("sqeuclidean", "cosine", "correlation")
    assert data.index.has_squared_distances == is_squared


def test_points_are_distinct_sorted_and_hold_all_the_weight(data):
    index, inverse_indices, first_row = data.unique
    assert_array_equal(1e-20 * data.D.max() < data.D, ~np.eye(index.size, dtype=bool))
    assert_array_equal(inverse_indices[first_row], np.arange(index.size))
    assert_allclose(index.weights, np.bincount(inverse_indices, data.weights))
    points = convert_to_float64(index.points)
    assert_array_equal(points, convert_to_float64(data.case.prepare_input(data.X))[first_row])
    keys = [first_row] if data.case.metric == "precomputed" else points.T[::-1]
    assert_array_equal(np.lexsort(keys), np.arange(index.size))


def test_pairs_and_blocks_give_the_same_distances(data):
    first, second = np.random.default_rng(0).integers(0, data.index.size, (2, 1100))
    assert_array_equal(data.index.compute_pair_distances(first, second), data.D[first, second])
    for row_count, column_count in (1, 200), (200, 1), (7, 33), (0, 5):
        block = first[:row_count], second[:column_count]
        assert_array_equal(data.index.compute_distance_matrix(*block), data.D[np.ix_(*block)])


def test_find_neighbors_matches_the_matrix(data):
    for k in 1, 10, data.index.size - 1, 3:
        assert_neighbors_match(data.index, data.D, k)


def test_map_neighbors_visits_each_point_once(data):
    blocks = []
    data.index.map_neighbors(6, lambda indices, neighbors: blocks.append((indices, *neighbors)))
    indices, *lists = map(np.concatenate, zip(*blocks, strict=True))
    assert_array_equal(np.sort(indices), np.arange(data.index.size))
    for actual, expected in zip(lists, sort_nearest(data.D, 7), strict=True):
        assert_array_equal(actual, expected[indices, 1:])


def test_query_finds_the_nearest_points(data):
    for k in 1, data.index.size:
        distances, indices = data.index.query(data.queries, k)
        data.assert_close(distances, sort_nearest(data.query_distances, k)[0])
        data.assert_close(distances, np.take_along_axis(data.query_distances, indices, 1))
    nearest = data.index.query(data.case.prepare_input(data.X), 1).indices[:, 0]
    assert_array_equal(nearest, data.unique.inverse_indices)
    assert_array_equal(data.index.query(data.index.points, 9), sort_nearest(data.D, 9))


def test_sum_weights_within_matches_the_matrix(data):
    index = data.index
    for radius in *data.radii, 1e-9 * data.radii[0], 3 * data.D.max():
        assert_allclose(index.sum_weights_within(radius), (radius > data.D) @ index.weights, 1e-13)
    expected = (data.query_distances < data.radii[1]) @ index.weights
    assert_allclose(index.sum_weights_within(data.radii[1], data.queries), expected, 1e-13)


def test_sum_gaussian_weights_matches_the_matrix(data):
    for width in data.radii[0], data.radii[2], 1e-3 * data.radii[0]:
        for X, distances in (None, data.D), (data.queries, data.query_distances):
            expected = np.exp(-((distances / width) ** 2)) @ data.index.weights
            actual = data.index.sum_gaussian_weights(width, 1e-9, X)
            assert_allclose(actual, expected, rtol=1e-9, atol=1e-9)


def iterate_fresh_indexes(index):
    """Yield a copy without cached neighbours, and then one with them."""
    index = pickle.loads(pickle.dumps(index))
    yield index
    index.find_neighbors(4)
    yield index


def test_find_nearest_below_matches_the_matrix(data):
    random = np.random.default_rng(3)
    size = data.index.size
    keys = random.random(size)
    limits = random.random(size) - 0.2
    is_member, is_query = random.random((2, size)) < [[0.15], [0.7]]
    member_keys = np.where(is_member, np.arange(size), np.inf)
    member_limits = np.where(is_query, np.inf, -np.inf)
    rank = np.argsort(np.argsort(data.D[0]))
    for index in iterate_fresh_indexes(data.index):
        assert_nearest_below_matches(index.find_nearest_higher_rank(rank), data.D, rank, rank)
        assert_nearest_below_matches(index.find_nearest_below(keys, limits), data.D, keys, limits)
        found = index.find_nearest_member(is_member, is_query)
        assert_nearest_below_matches(found, data.D, member_keys, member_limits)
    found = data.index.find_nearest_below(keys, limits, data.index.points)
    assert_nearest_below_matches(found, data.D, keys, limits)


def test_find_max_across_labels_matches_the_matrix(data):
    random = np.random.default_rng(4)
    values = random.standard_normal(data.index.size)
    random_labels = random.integers(0, 3, data.index.size)
    spatial_labels = (data.D[0] > np.median(data.D[0])).astype(int)
    for labels, radius in (random_labels, data.radii[0]), (spatial_labels, data.radii[1]):
        is_across = (radius > data.D) & (labels[:, None] != labels)
        expected = np.where(is_across, values, -np.inf).max(axis=1)
        assert_array_equal(data.index.find_max_across_labels(labels, values, radius), expected)


def test_connect_overlapping_balls_matches_the_matrix(data):
    fractions = np.random.default_rng(5).uniform(-0.2, 0.7, data.index.size)
    for index in iterate_fresh_indexes(data.index):
        labels = None
        for length in 0.7 * data.radii[0], data.radii[0], data.radii[1]:
            radii = np.where(fractions < 0, -np.inf, fractions * length)
            expected = connected_components(radii[:, None] + radii >= data.D)[1]
            labels = index.connect_overlapping_balls(radii, labels)
            assert_array_equal(labels[:, None] == labels, expected[:, None] == expected)


def test_select_points_keeps_the_distances(data):
    indices = np.arange(1, data.index.size, 3)
    subset = data.index.select_points(indices)
    distances = compute_all_distances(subset)
    assert_array_equal(subset.weights, data.index.weights[indices])
    assert_allclose(distances, data.D[np.ix_(indices, indices)], rtol=1e-13)
    assert_neighbors_match(subset, distances, 4)
    expected = data.query_distances[:, indices].min(axis=1)
    data.assert_close(subset.query(data.queries, 1).distances[:, 0], expected)


def test_sums_depend_on_neither_row_order_nor_threads(data):
    order = np.arange(data.X.shape[0])
    if data.case.metric != "precomputed":  # There, row order is the only order.
        order = np.random.default_rng(6).permutation(order)
    weights = None if data.weights is None else data.weights[order]
    radius = data.radii[1]

    def compute_sums(index, step):
        return (
            index.sum_gaussian_weights(radius, 1e-9),
            index.sum_weights_within(radius),
            index.sum_gaussian_weights(radius, 1e-9, data.queries[::step])[::step],
        )

    with parallel_config(3):
        X = data.case.prepare_input(data.X[order])
        shuffled = build_unique_points(X, weights, data.case.metric, data.case.params)
        actual = compute_sums(shuffled.index, -1)
    assert_array_equal(shuffled.inverse_indices, data.unique.inverse_indices[order])
    with parallel_config(1):
        assert_array_equal(np.concatenate(actual), np.concatenate(compute_sums(data.index, 1)))


@settings(max_examples=60)
@given(
    generate_ill_conditioned_rows(),
    st.sampled_from(["euclidean", "sqeuclidean", "cosine", "correlation"]),
    st.sampled_from([np.asarray, np.array, csr_array]),
)
def test_low_precision_screening_gives_the_bits_of_the_tree(X, name, convert):
    metric = parse_metric(name)
    geometry = get_geometry(metric, X.shape[1])
    unique = build_unique_points(X, None, name).index
    index = norm_index.NormIndex(convert(unique.points), unique.weights, metric, geometry)
    assert_index_matches_tree(index, KDTreeIndex(unique.points, unique.weights, geometry))
