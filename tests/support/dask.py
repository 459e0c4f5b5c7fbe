"""Inputs and assertions for the tests on Dask."""

import dask
import dask.array as da
import numpy as np
from sklearn.base import clone
from support.samples import make_lattice, make_three_groups


def create_dask_array(values, seed=0, count=4):
    """Return a Dask array with `count` uneven chunks, of which the second is empty."""
    boundaries = np.sort(np.random.default_rng(seed).integers(0, len(values) + 1, count - 2))
    lengths = np.diff([0, boundaries[0], *boundaries, len(values)]).tolist()
    return da.from_array(values, (tuple(lengths), *values.shape[1:]))


def set_partition_count(count, X):
    """Return a context in which `X` is split into about `count` partitions."""
    return dask.config.set({"crestline.part-rows": -(-len(X) // count)})


def assert_same_attributes(distributed, local, close=()):
    """Assert that all fitted attributes are equal, and those in `close` within a tolerance."""
    names = [name for name in vars(local) if name.endswith("_") and name[0] != "_"]
    names = [name for name in names if name != "containment_"]
    values = dask.compute(*(getattr(distributed, name) for name in names))
    for name, actual in zip(names, values, strict=True):
        expected = getattr(local, name)
        if name in close:
            np.testing.assert_allclose(actual, expected, 1e-8, 1e-8, err_msg=name)
        else:
            np.testing.assert_array_equal(actual, expected, err_msg=name)
        if isinstance(getattr(distributed, name), da.Array):
            assert actual.dtype == getattr(distributed, name).dtype == expected.dtype, name


def fit_on_both_backends(model, X, partition_count=5, close=(), **columns):
    """Fit on Dask and locally, assert equal results, and return both models."""
    local = clone(model).fit(X, **columns)
    chunked = {name: create_dask_array(np.asarray(array), 1, 3) for name, array in columns.items()}
    with set_partition_count(partition_count, X):
        distributed = clone(model).fit(create_dask_array(X), **chunked)
    assert_same_attributes(distributed, local, close)
    return distributed, local


def _make_edge_cases():
    rng = np.random.default_rng(0)
    groups = make_three_groups(1200)[0]
    angles = rng.uniform(0, 14, 1500)
    spiral = (angles * [np.cos(angles), np.sin(angles)]).T + 0.1 * rng.standard_normal((1500, 2))
    cases = {
        "groups": groups,
        "grid": make_lattice(30, 25),
        "duplicates": np.round(groups * 2),
        "dominant duplicate": np.vstack([groups[:400], np.tile(groups[0], (3000, 1))]),
        "distant parent": np.vstack([groups[:600], groups[600:640] / 10 + 1e6]),
        "heavy skew": np.exp(4 * rng.standard_normal((900, 2))),
        "spiral": spiral,
        "many columns": make_three_groups(600, 40)[0].astype(np.float32),
        "mixed scales": np.vstack([groups[:300] * 2.0**300, groups[300:900] * 2.0**100]),
    }
    return {name: rng.permutation(X) for name, X in cases.items()}


EDGE_CASES = _make_edge_cases()
