"""The operations of `DaskBackend` that no estimator test compares with `LocalBackend`."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.artifacts import make_replicates, make_stripes
from support.dask import EDGE_CASES, create_dask_array

from crestline import DensityPeaks
from crestline.methods.conditioning import condition_points

pytestmark = pytest.mark.usefixtures("synchronous_client")


def create_backends(X):
    model = DensityPeaks()
    inputs = create_dask_array(X), X
    return [model._create_backend(*model._validate_fit_input(rows)) for rows in inputs]


def assert_same_results(function, X):
    actual, expected = map(function, create_backends(X))
    for actual_array, expected_array in zip(actual, expected, strict=True):
        assert_array_equal(actual_array, expected_array)


def test_queries_on_gathered_points_break_ties_as_local_ones():
    def run_queries(backend):
        sample = np.arange(0, backend.point_count, 37)
        nearest = backend.gather_points(np.arange(100)[::-1], *backend.query_sample(sample, 3))
        return *nearest, *backend.query_points(sample, 6)

    assert_same_results(run_queries, EDGE_CASES["grid"])


@pytest.mark.parametrize("X", [make_replicates(row_count=90)[0], make_stripes(1500)[0]])
def test_conditioning_derives_the_same_points(X):
    def describe_derived_points(backend):
        points = condition_points(backend)
        derived = points.backend
        assert not points.is_identity
        indices = np.arange(derived.point_count)[::-1]
        return (
            *derived.gather_points(indices, derived.coordinates, derived.weights),
            points.get_original_indices(indices),
            backend.expand_to_rows(points.lift(derived.point_indices), np.int64),
        )

    assert_same_results(describe_derived_points, X)
