import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from support.dask import EDGE_CASES, assert_same_attributes, create_dask_array, fit_on_both_backends
from support.samples import make_lattice, make_three_groups

from crestline import SeededPeaks
from crestline.distributed.stages import coarsening
from crestline.methods.seeded_peaks import multilevel

pytestmark = pytest.mark.usefixtures("synchronous_client")
X, GROUP = make_three_groups(600)
PROBABILITY_ATTRIBUTES = ["confidence_"]


def make_few_labels(rows, classes=3):
    y = np.full(rows, -1)
    y[:: rows // 9] = np.arange(len(y[:: rows // 9])) % classes
    return y


@pytest.fixture
def small_limits(monkeypatch):
    """Give small data the stages of large data: basins, distributed rounds and smoothing."""
    monkeypatch.setattr(multilevel, "MAX_SUPERNODES", 60)
    monkeypatch.setattr(coarsening, "_MAX_GATHERED_NODES", 70)


@pytest.mark.parametrize("name", ["grid", "duplicates", "distant parent"])
def test_edge_cases_match_the_local_fit(name, small_limits):
    rows = EDGE_CASES[name]
    fit_on_both_backends(
        SeededPeaks(scale="none"), rows, close=PROBABILITY_ATTRIBUTES, y=make_few_labels(len(rows))
    )


def test_string_labels_weights_scaling_and_prediction_match_the_local_fit():
    rows = np.round(X * [1, 1000] / 2)
    weights = np.random.default_rng(0).integers(0, 3, len(X))
    y = np.where(np.arange(len(X)) % 20, "-1", np.array(["a", "b", "c"])[GROUP])
    distributed, local = fit_on_both_backends(
        SeededPeaks(), rows, close=PROBABILITY_ATTRIBUTES, y=y, sample_weight=weights
    )
    assert local.scale_ is not None
    np.testing.assert_allclose(distributed.label_distributions_, local.label_distributions_)
    new = np.vstack([rows[:100], rows[:100] + 0.3])
    np.testing.assert_array_equal(distributed.predict(new), local.predict(new))
    np.testing.assert_allclose(
        distributed.predict_proba(create_dask_array(new)), local.predict_proba(new)
    )


@pytest.mark.parametrize(("dtype", "names"), [("Int64", [5, 6, 7]), ("string", ["-1", "b", "c"])])
def test_nullable_label_column_matches_the_local_fit(dtype, names):
    y = pd.Series(np.array(names, object)[GROUP], dtype=dtype)
    y[200:] = None  # The first partition then has no gap.
    distributed = SeededPeaks().fit(create_dask_array(X), dd.from_pandas(y, 3))
    assert distributed.classes_.tolist() == names
    assert_same_attributes(distributed, SeededPeaks().fit(X, y), PROBABILITY_ATTRIBUTES)


@pytest.mark.parametrize("rows", [X, np.vstack([make_lattice(15, 15), make_lattice(12, 12) + 40])])
def test_discovery_matches_the_local_fit(rows):
    y = np.full(len(rows), -1)
    y[0] = 0
    assert (
        fit_on_both_backends(SeededPeaks(discover=True), rows, close=PROBABILITY_ATTRIBUTES, y=y)[
            1
        ].n_clusters_
        > 1
    )


def test_pair_constraints_match_the_local_fit():
    first, second = (np.flatnonzero(group == GROUP) for group in (0, 1))
    pairs = {"must_link": [(first[0], second[0])], "cannot_link": [(first[1], first[2])]}
    distributed = SeededPeaks().fit(create_dask_array(X), **pairs)
    assert_same_attributes(distributed, SeededPeaks().fit(X, **pairs), PROBABILITY_ATTRIBUTES)
    with pytest.raises(ValueError, match=r"cannot_link \(3, 9\) cannot hold"):
        SeededPeaks().fit(create_dask_array(X), must_link=[(3, 9)], cannot_link=[(3, 9)])
    with pytest.raises(ValueError, match="whose sample_weight is 0"):
        SeededPeaks().fit(create_dask_array(X), must_link=[(0, 9)], sample_weight=np.arange(len(X)))


@pytest.mark.parametrize("rows", [[[1.0, 2]] * 3, np.eye(3)])
def test_tiny_inputs_match_the_local_fit(rows):
    fit_on_both_backends(SeededPeaks(), np.array(rows), close=PROBABILITY_ATTRIBUTES, y=[0, -1, 1])


def test_invalid_labels_raise():
    for y, message in [
        (np.full(len(X), -1), "y has no label"),
        (GROUP[:-1], "one entry for each of the 600 rows"),
        (X[:, 0], "continuous value"),
    ]:
        with pytest.raises(ValueError, match=message):
            SeededPeaks().fit(create_dask_array(X), create_dask_array(y))
