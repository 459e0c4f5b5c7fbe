import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.artifacts import make_replicates, make_stripes
from support.dask import EDGE_CASES, assert_same_attributes, create_dask_array, fit_on_both_backends
from support.samples import make_three_groups

from crestline import AutoPeaks
from crestline.methods.auto_peaks import basins

pytestmark = pytest.mark.usefixtures("synchronous_client")


@pytest.fixture
def forced_ascent(monkeypatch):
    """Group the points into basins, as a fit does for large data."""
    monkeypatch.setattr(basins, "MAX_LEAF_POINTS", 10)


@pytest.mark.parametrize("name", ["grid", "dominant duplicate", "many columns", "mixed scales"])
def test_edge_cases_give_the_local_result(name, forced_ascent):
    fit_on_both_backends(AutoPeaks(), EDGE_CASES[name], partition_count=3)


def test_neighborhoods_wider_than_a_partition_give_the_local_result():
    fit_on_both_backends(AutoPeaks(n_neighbors=50), EDGE_CASES["groups"][:200], partition_count=5)


def test_merged_basins_give_the_local_result(monkeypatch, forced_ascent):
    X = EDGE_CASES["spiral"]
    unmerged_count = len(AutoPeaks().fit(X).peak_indices_)
    monkeypatch.setattr(basins, "MAX_BASINS", 5)
    assert (
        len(fit_on_both_backends(AutoPeaks(), X, partition_count=4)[1].peak_indices_)
        < unmerged_count
    )


@pytest.mark.parametrize(
    "X",
    [np.round(make_three_groups(3000)[0] / 2), make_replicates()[0], make_stripes()[0]],
    ids=["rounded", "near-duplicates", "stripes"],
)
def test_conditioned_rows_give_the_local_result(X):
    assert fit_on_both_backends(AutoPeaks(), X, partition_count=3)[1].n_clusters_ == 3


def test_recut_and_prediction_give_the_local_result(forced_ascent):
    X = EDGE_CASES["groups"]
    weights = np.random.default_rng(0).integers(0, 4, len(X))
    models = fit_on_both_backends(AutoPeaks(), X, partition_count=3, sample_weight=weights)
    for changes in {"min_cluster_size": 400}, {"n_clusters": 500}, {"noise": True}:
        distributed, local = (model.recut(**changes) for model in models)
        assert_same_attributes(distributed, local)
    new_rows = np.random.default_rng(1).uniform(-10, 30, (300, 2))
    chunked = create_dask_array(new_rows)
    assert_array_equal(distributed.predict(chunked), local.predict(new_rows))
    assert_array_equal(distributed.predict_proba(chunked), local.predict_proba(new_rows))


@pytest.mark.parametrize("rows", [[[1.0, 2]] * 5, np.eye(3)])
def test_few_rows_give_the_local_result(rows):
    fit_on_both_backends(AutoPeaks(), np.array(rows))
