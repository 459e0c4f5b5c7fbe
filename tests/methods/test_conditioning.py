import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn import datasets
from support.artifacts import make_blobs, make_replicates, make_stripes
from support.samples import make_lattice

from crestline.methods.conditioning import condition_points
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.metrics import parse_metric


def create_backend(X, metric="euclidean"):
    return LocalBackend(build_unique_points(X, metric=metric), parse_metric(metric))


def get_derived_rows(X, metric="euclidean"):
    """Return the index and the coordinates of each row's derived point."""
    backend = create_backend(X, metric)
    points = condition_points(backend)
    arrays = points.backend.point_indices, points.backend.coordinates
    return [backend.expand_to_rows(points.lift(array), array.dtype) for array in arrays]


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "canberra", "precomputed"])
def test_each_group_of_near_duplicates_becomes_one_weighted_point(metric):
    X = make_replicates(row_count=90)[0] + 50
    backend = create_backend(cdist(X, X) if metric == "precomputed" else X, metric)
    points = condition_points(backend)
    indices = points.backend.point_indices
    derived_by_point = points.lift(indices)
    derived_by_row = backend.expand_to_rows(derived_by_point, int).reshape(90, 10)
    assert_array_equal(points.backend.weights, np.full(90, 10))
    assert (derived_by_row == derived_by_row[:, :1]).all()
    assert_array_equal(derived_by_point[points.get_original_indices(indices)], indices)


@pytest.mark.parametrize("group_size", [5, 19, 20, 60])
def test_groups_are_merged_whether_or_not_a_short_probe_spans_them(group_size):
    X = np.repeat(make_blobs(3000 // group_size * 3)[0], group_size, axis=0)
    jittered = X + np.random.default_rng(0).normal(0, 1e-8, X.shape)
    weights = condition_points(create_backend(jittered)).backend.weights
    assert_array_equal(weights, np.full(len(X) // group_size, group_size))


def test_points_are_not_merged_below_min_point_count():
    backend = create_backend(make_replicates()[0])
    assert condition_points(backend, 450).backend.point_count == 450
    assert condition_points(backend, 451).is_identity


def test_only_the_rounded_column_is_jittered_and_by_less_than_its_step():
    X = make_stripes()[0] * [0.3, 0.2]
    offsets = get_derived_rows(X)[1] - X
    assert_array_equal(offsets[:, 1], 0)
    assert_array_equal(np.histogram(offsets[:, 0], 5, (0, 0.3))[0] > 520, True)
    assert 0 <= offsets[:, 0].min() < offsets[:, 0].max() < 0.3


@pytest.mark.parametrize("make_data", [make_replicates, make_stripes])
def test_result_is_independent_of_row_order_and_scale(make_data):
    X = make_data()[0]
    expected = get_derived_rows(X)[0]
    order = np.random.default_rng(0).permutation(len(X))
    assert_array_equal(get_derived_rows(X[order])[0], expected[order])
    for scale in 2.0**500, 2.0**-500:
        assert_array_equal(get_derived_rows(X * scale)[0], expected)


RNG = np.random.default_rng(0)
UNAFFECTED_DATA = {
    "blobs": make_blobs()[0],
    "one column": RNG.random((500, 1)),
    "grid": make_lattice(40, 40),
    "finely rounded": make_blobs(3000)[0].round(2),
    "binary column": np.column_stack([RNG.integers(0, 2, 900), RNG.random(900)]),
    "few tight clusters": datasets.make_blobs(200, centers=20, cluster_std=1e-3, random_state=0)[0],
    "many tight clusters": datasets.make_blobs(3000, centers=60, cluster_std=0.01, random_state=0)[
        0
    ],
}


@pytest.mark.parametrize("name", UNAFFECTED_DATA)
def test_data_without_artifacts_is_unchanged(name):
    backend = create_backend(UNAFFECTED_DATA[name])
    points = condition_points(backend)
    assert points.is_identity
    assert points.backend is backend
