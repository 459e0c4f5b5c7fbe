"""The invariants of every estimator, and the edge cases that each must handle."""

import copy
import multiprocessing
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support.samples import generate_tables, make_lattice, make_three_groups

import crestline

MODELS = {
    "gaussian": lambda: crestline.DensityPeaks(),
    "cutoff": lambda: crestline.DensityPeaks(density="cutoff", centers="containment", halo=True),
    "knn": lambda: crestline.DensityPeaks(density="knn", centers="jump", follow="gamma"),
    "auto": lambda: crestline.AutoPeaks(),
    "noise": lambda: crestline.AutoPeaks(noise=True),
    "cdc": lambda: crestline.DirectionCentrality(),
    "seeded": lambda: crestline.SeededPeaks(),
}
NOISE_MODELS = "cutoff", "noise"
every_model = pytest.mark.parametrize("name", MODELS)
weighted_models = pytest.mark.parametrize("name", [name for name in MODELS if name != "cdc"])
default_models = pytest.mark.parametrize("name", ["gaussian", "auto", "cdc", "seeded"])


def make_seed_labels(X):
    """Label the first, middle and last row in lexicographic order, whatever the row order."""
    X = np.asarray(X)
    unique_rows, inverse_indices = np.unique(X + 0.0, axis=0, return_inverse=True)
    classes = np.full(len(unique_rows), -1)
    classes[[0, len(unique_rows) // 2, -1]] = 0, 1, 2
    return classes[inverse_indices.ravel()]


def fit_model(name, X, sample_weight=None, y=None, **parameters):
    model = MODELS[name]().set_params(**parameters)
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    if name == "seeded" and y is None:
        y = make_seed_labels(X)
    return model.fit(X, y, **weights)


def fit_labels(name, X, *arguments, **parameters):
    return fit_model(name, X, *arguments, **parameters).labels_


def get_fitted_classes(model):
    return getattr(model, "transduction_", model.labels_)


@parametrize_with_checks([crestline.DensityPeaks(), crestline.DensityPeaks(density="knn")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@every_model
@settings(max_examples=8)
@given(X=generate_tables(2))
def test_labels_are_invariant_to_row_order_thread_count_and_scale(name, X):
    expected = fit_labels(name, X, n_jobs=1)
    order = np.random.default_rng(0).permutation(len(X))
    assert_array_equal(fit_labels(name, X[order], n_jobs=3), expected[order])
    for scale in 2.0**500, 2.0**-500:
        assert_array_equal(fit_labels(name, X * scale), expected)
    integers = np.round(X * 10)
    assert_array_equal(fit_labels(name, integers + 2**30), fit_labels(name, integers))


@every_model
def test_labels_are_invariant_to_thread_count_on_large_input(name):
    X = np.round(make_three_groups(18_000)[0], 2)
    order = np.random.default_rng(0).permutation(len(X))
    assert_array_equal(fit_labels(name, X[order], n_jobs=4), fit_labels(name, X, n_jobs=1)[order])


@every_model
@settings(max_examples=8)
@given(X=generate_tables(2))
def test_labels_are_well_formed(name, X):
    model = fit_model(name, X)
    _, first, inverse_indices = np.unique(X + 0.0, axis=0, return_index=True, return_inverse=True)
    assert_array_equal(model.labels_, model.labels_[first][inverse_indices.ravel()])
    assert_array_equal(model.predict(X), get_fitted_classes(model))
    if name in ("gaussian", "knn", "auto", "cdc"):
        sizes = np.bincount(model.labels_)
        assert len(sizes) == model.n_clusters_
        assert sizes.all()
        assert (np.diff(sizes) <= 0).all()
    if hasattr(model, "predict_proba") and name != "noise":
        assert_array_equal(model.predict_proba(X).argmax(axis=1), model.labels_)


@weighted_models
@settings(max_examples=10)
@given(X=generate_tables())
def test_integer_weights_equal_repeated_rows(name, X):
    y = make_seed_labels(X)
    weights = np.where(y < 0, np.random.default_rng(0).integers(0, 4, len(X)), 2)
    weighted = fit_model(name, X, weights, y)
    copied = fit_model(name, X.repeat(weights, axis=0), None, y.repeat(weights))
    assert_array_equal(get_fitted_classes(weighted), copied.predict(X))


@every_model
def test_predict_copies_the_nearest_fitted_row(name):
    X = make_three_groups()[0]
    new_rows = np.random.default_rng(0).uniform(-10, 30, (200, 2))
    model = fit_model(name, X)
    is_noise = (model.score_outliers(new_rows) > 0.5) & (name in NOISE_MODELS)
    expected = np.where(is_noise, -1, get_fitted_classes(model)[cdist(new_rows, X).argmin(axis=1)])
    assert_array_equal(model.predict(new_rows), expected)
    assert model.predict([[1e250, -1e250]])[0] in (
        [-1] if name in NOISE_MODELS else get_fitted_classes(model)
    )


@every_model
@pytest.mark.parametrize("rows", [1, 2, 3, 5])
def test_few_rows_give_a_valid_result(name, rows):
    X = np.random.default_rng(rows).random((rows, 2))
    for options in {}, {"n_neighbors": 50}:
        model = fit_model(name, X, **options)
        assert model.labels_.shape == (rows,)
        assert 1 <= model.n_clusters_ <= rows
        assert_array_equal(model.predict(X), get_fitted_classes(model))


@every_model
def test_equal_rows_are_one_cluster(name):
    assert_array_equal(fit_labels(name, np.full((50, 3), 7.0)), 0)


@every_model
def test_lattice_labels_are_invariant_to_row_order(name):
    X = np.vstack([make_lattice(14, 14), make_lattice(12, 12) + 40]) * 0.1
    order = np.random.default_rng(0).permutation(len(X))
    actual = fit_labels(name, X)
    assert_array_equal(fit_labels(name, X[order]), actual[order])
    if name in ("gaussian", "auto", "cdc"):
        assert_array_equal(actual, np.repeat([0, 1], [196, 144]))


@every_model
def test_flat_data_is_clustered_as_in_its_plane(name):
    X = make_three_groups()[0]
    y = make_seed_labels(X)
    expected = fit_labels(name, X)
    assert_array_equal(fit_labels(name, np.insert(X, 0, 5.0, axis=1), None, y), expected)
    plane = np.linalg.qr(np.random.default_rng(0).standard_normal((3, 2)))[0]
    if name != "cutoff":  # Counts tie, and turning the plane changes which row wins a tie.
        assert adjusted_rand_score(fit_labels(name, X @ plane.T + 1, None, y), expected) == 1


def make_read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


@pytest.mark.parametrize("name", ["gaussian", "auto", "seeded"])
@pytest.mark.parametrize(
    "convert",
    [
        lambda X: X.astype(np.uint8),
        lambda X: X.astype(np.int64),
        lambda X: X.astype(np.float32),
        lambda X: X.astype(">f8"),
        np.asfortranarray,
        lambda X: X.repeat(2, axis=1)[:, ::2],
        make_read_only,
        np.ndarray.tolist,
        pd.DataFrame,
        pl.DataFrame,
    ],
)
def test_labels_are_invariant_to_container_and_dtype(name, convert):
    X = np.round(make_three_groups()[0] * 8 + 40)
    converted = convert(X)
    before = copy.deepcopy(converted)
    assert_array_equal(fit_labels(name, converted, None, make_seed_labels(X)), fit_labels(name, X))
    assert_array_equal(converted, before)


@every_model
def test_labels_are_invariant_to_large_offsets_and_scales(name):
    X = np.round(make_three_groups()[0] * 2**20) / 2**20
    for transformed in X + 1e9, X * 1e160, X * 1e-160:
        assert_array_equal(fit_labels(name, transformed), fit_labels(name, X))


@default_models
@pytest.mark.parametrize(
    ("value", "description"),
    [(np.nan, "NaN"), (-np.inf, "infinity"), (1e308, "too large to measure,")],
)
def test_non_finite_value_raises_an_error_with_its_position(name, value, description):
    X = make_three_groups()[0]
    y = make_seed_labels(X)
    X[17, 1] = X[40, 0] = value
    with pytest.raises(ValueError, match=f"{description} in row 17, column 1"):
        fit_model(name, X, y=y)


@weighted_models
@pytest.mark.parametrize(
    ("weight", "message"),
    [(-1, "negative"), (0, "is zero"), (1e200, "Rescale"), (1e-200, "Rescale")],
)
def test_invalid_weights_raise_an_error(name, weight, message):
    with pytest.raises(ValueError, match=message):
        fit_model(name, make_three_groups()[0], np.full(300, weight))


@default_models
def test_single_column_is_clustered_or_rejected(name):
    X, groups = make_three_groups(300, 1)
    with pytest.raises(ValueError, match="reshape"):
        fit_model(name, X.ravel(), y=groups)
    if name == "cdc":
        with pytest.raises(ValueError, match="at least 2 columns"):
            fit_model(name, X)
    else:
        assert adjusted_rand_score(groups, fit_labels(name, X, None, groups)) == 1


@default_models
def test_refit_and_input_mutation_leave_no_stale_state(name):
    X = make_three_groups()[0]
    other = make_three_groups(seed=1)[0] * [1, 3]
    model = fit_model(name, X)
    expected = fit_labels(name, other)
    original = X.copy()
    before = get_fitted_classes(model).copy()
    X[:] = other
    assert_array_equal(model.predict(original), before)
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(original), before)
    for refitted in model, clone(model):
        assert_array_equal(refitted.fit(X, make_seed_labels(X)).labels_, expected)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(X * np.nan, make_seed_labels(X))
    with pytest.raises(NotFittedError):
        model.predict(X)


@default_models
def test_estimator_works_in_a_pipeline(name):
    X, groups = make_three_groups()
    y = np.where(np.arange(len(X)) < 30, groups, -1)
    pipeline = make_pipeline(StandardScaler(), MODELS[name]())
    assert_array_equal(pipeline.fit_predict(X, y), groups)
    assert_array_equal(pipeline.predict(X), groups)


@default_models
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_fit_works_under_threads_fork_and_joblib(name):
    X = make_three_groups(3_000)[0]
    model = fit_model(name, X)
    y = make_seed_labels(X)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda _: fit_labels(name, X), range(3)))
    if hasattr(os, "fork"):
        with multiprocessing.get_context("fork").Pool(1) as pool:
            results.append(pool.apply_async(clone(model).fit_predict, (X, y)).get(120))
    # With no size limit, joblib passes every array as a read-only memory map.
    results += joblib.Parallel(2, max_nbytes=0)(
        [joblib.delayed(clone(model).fit_predict)(X, y), joblib.delayed(model.predict)(X)]
    )
    for result in results:
        assert_array_equal(result, model.labels_)


def test_import_is_lazy_and_fit_works_without_a_writable_cache():
    program = """
import sys, crestline
assert "numpy" not in sys.modules
import numba.core.caching
numba.core.caching.CacheImpl._locator_classes = []  # As when no directory can be written.
print(crestline.DensityPeaks(2, density="cutoff", cutoff=2).fit_predict([[0], [1], [2], [9], [10]]))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[0 0 0 1 1]\n"


@default_models
def test_approximate_and_device_are_validated_and_reported(name):
    X = make_three_groups(60)[0]
    assert fit_model(name, X, approximate="auto", device="auto").approximate_ is False
    for parameter in "approximate", "device":
        with pytest.raises((TypeError, ValueError), match=f"{parameter} must be"):
            fit_model(name, X, **{parameter: "gpu"})
