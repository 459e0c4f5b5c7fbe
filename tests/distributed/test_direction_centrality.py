import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support.artifacts import make_replicates
from support.dask import EDGE_CASES, assert_same_attributes, create_dask_array, fit_on_both_backends
from support.samples import make_three_groups

from crestline import DirectionCentrality
from crestline.distributed.stages import boundaries
from crestline.methods.direction_centrality import corrections

pytestmark = pytest.mark.usefixtures("synchronous_client")
GROUPS = EDGE_CASES["groups"]


@pytest.mark.parametrize(
    "name",
    ["grid", "spiral", "many columns", "mixed scales"],
)
def test_edge_cases_give_the_local_result(name):
    fit_on_both_backends(
        DirectionCentrality(n_neighbors=10, ratio=0.6), EDGE_CASES[name], partition_count=4
    )


def test_defaults_give_the_local_result():
    fit_on_both_backends(DirectionCentrality(), GROUPS[:48], partition_count=3)


def test_conditioning_and_corrections_give_the_local_result(monkeypatch):
    monkeypatch.setattr(corrections, "_MAX_FRAGMENT_SIZE", 0.9)
    X = np.vstack([make_replicates(row_count=150, copies=3)[0], np.tile([60, 60], (40, 1))])
    local = fit_on_both_backends(DirectionCentrality(n_neighbors=6), X, partition_count=3)[1]
    assert_array_equal(local.labels_ == local.labels_[-1], np.arange(len(X)) >= 450)


def test_recut_and_count_curve_give_the_local_result(monkeypatch):
    monkeypatch.setattr(
        boundaries, "_MAX_BATCH_ENTRIES", 5000
    )  # The sweep then has several batches.
    distributed, local = fit_on_both_backends(
        DirectionCentrality(3, n_neighbors=15), GROUPS[:400], partition_count=4
    )
    np.testing.assert_array_equal(distributed.count_curve_, local.count_curve_)
    for ratio in 0.001, 1.0:  # One interior row, and then no boundary.
        assert_same_attributes(distributed.recut(ratio=ratio), local.recut(ratio=ratio))
    with pytest.raises(ValueError, match='linking="greedy" cannot be used with Dask'):
        distributed.recut(linking="greedy")


@pytest.mark.parametrize(("denoise", "noise_ratio"), [("rknn", 0.2), ("lof", 0.98)])
def test_denoising_gives_the_local_result(denoise, noise_ratio):
    model = DirectionCentrality(n_neighbors=12, ratio=0.7, denoise=denoise, noise_ratio=noise_ratio)
    assert -1 in fit_on_both_backends(model, GROUPS[:400])[1].labels_


@pytest.mark.parametrize("offset", [False, True])
def test_planar_data_is_scored_in_its_plane(offset):
    X = GROUPS[:600] @ np.linalg.qr(make_three_groups(6, 3)[0].T)[0][:2]
    X[77] += offset
    model = DirectionCentrality(n_neighbors=10, ratio=0.7)
    distributed, _ = fit_on_both_backends(model, X, close=["centrality_"])
    assert distributed.measure_ == ("mean" if offset else "angles")


@pytest.mark.parametrize("rows", [[[1.0, 2]] * 5, np.eye(3).repeat(12, axis=0), np.eye(4)])
def test_few_rows_give_the_local_result(rows):
    fit_on_both_backends(DirectionCentrality(), np.array(rows), close=["centrality_"])


def test_single_column_raises_an_error():
    with pytest.raises(ValueError, match="at least 2 columns"):
        DirectionCentrality().fit(create_dask_array(GROUPS[:, :1]))
