import numpy as np
import pytest
from scipy.spatial.distance import cdist
from support.dask import EDGE_CASES, assert_same_attributes, create_dask_array, fit_on_both_backends
from support.samples import make_lattice, make_three_groups

from crestline import DensityPeaks
from crestline.distributed.stages import gaussian_sums

pytestmark = pytest.mark.usefixtures("synchronous_client")
SUM_ATTRIBUTES = "density_", "gamma_"
GROUPS = EDGE_CASES["groups"]


@pytest.mark.parametrize("name", EDGE_CASES)
def test_edge_cases_give_the_local_result(name):
    fit_on_both_backends(
        DensityPeaks(4, density="cutoff", halo=True), EDGE_CASES[name], partition_count=3
    )


def test_knn_density_breaks_ties_as_a_local_fit():
    fit_on_both_backends(
        DensityPeaks(3, density="knn", follow="gamma"), make_lattice(30, 25), partition_count=3
    )


def test_defaults_give_the_local_result():
    fit_on_both_backends(DensityPeaks(), GROUPS, close=SUM_ATTRIBUTES)


@pytest.mark.parametrize(
    "model",
    [
        DensityPeaks(2, density="cutoff", cutoff=15, halo=True),
        DensityPeaks(2, cutoff=6),
        DensityPeaks(2, density="knn", n_neighbors=70),
    ],
    ids=["cutoff", "gaussian", "knn"],
)
def test_neighborhoods_wider_than_a_partition_give_the_local_result(model):
    fit_on_both_backends(model, GROUPS[:300], partition_count=5, close=SUM_ATTRIBUTES)


def test_every_center_rule_gives_the_local_result():
    distributed, local = fit_on_both_backends(
        DensityPeaks(3, density="cutoff"), EDGE_CASES["duplicates"]
    )
    original_labels = distributed.labels_
    for changes in [
        {"centers": "jump"},
        {"centers": "containment"},
        {"centers": "auto"},
        {"min_density": 5, "min_delta": 1.2},
        {"center_indices": [700, 3, 1100]},
        {"n_clusters": 9, "follow": "gamma", "halo": True},
    ]:
        assert_same_attributes(distributed.recut(**changes), local.recut(**changes))
    assert distributed.labels_ is original_labels
    np.testing.assert_array_equal(distributed.halo_, local.halo_)
    with pytest.warns(UserWarning, match=f"largest delta is {local.delta_.max():.6g}"):
        assert distributed.recut(min_delta=1e3).n_clusters_ == 1


def test_containment_extends_its_prefix_for_many_centers():
    X = make_three_groups(4200)[0]
    model = DensityPeaks(centers="containment", density="cutoff", cutoff=0.04)
    assert fit_on_both_backends(model, X)[1].n_clusters_ > 1024


@pytest.mark.parametrize("quantile", [0.02, 0.001])
def test_sampled_cutoff_equals_the_local_one(quantile):
    X = np.round(make_three_groups(6600)[0], 2)
    weights = np.ones(len(X))
    weights[[5, 4000]] = 3000, 500  # So that many sampled pairs have the same point twice.
    model = DensityPeaks(3, density="cutoff", cutoff_quantile=quantile)
    distributed, local = fit_on_both_backends(model, X, sample_weight=weights)
    assert distributed.cutoff_ == local.cutoff_


def test_fractional_and_zero_weights_give_the_local_result():
    X = EDGE_CASES["duplicates"]
    weights = np.random.default_rng(0).choice([0, 0, 0.25, 0.5, 1, 3], len(X))
    weights[:400] = 0  # A whole chunk.
    distributed, _ = fit_on_both_backends(
        DensityPeaks(3, density="cutoff", halo=True), X, sample_weight=weights
    )
    with pytest.raises(ValueError, match="row 7, whose weight is 0"):
        distributed.recut(center_indices=[7])


@pytest.mark.parametrize(
    ("rows", "density"),
    [
        ([[1.0, 2]], "gaussian"),
        ([[1.0, 2]] * 5, "knn"),
        ([[0.0, 0], [1, 0]], "knn"),
        (np.eye(3), "gaussian"),
    ],
)
def test_few_rows_give_the_local_result(rows, density):
    fit_on_both_backends(DensityPeaks(density=density), np.array(rows), close=SUM_ATTRIBUTES)


def test_invalid_centers_leave_the_model_unfitted():
    X = create_dask_array(np.array([[0.0], [1], [1], [5]]))
    for options, message in [
        ({"n_clusters": 4}, "more than the number of distinct rows"),
        ({"center_indices": [4]}, "rows run from 0 to 3"),
        ({"center_indices": [1, 2]}, "rows 1 and 2, which are equal"),
    ]:
        model = DensityPeaks(**options)
        with pytest.raises(ValueError, match=message):
            model.fit(X)
        assert not hasattr(model, "labels_")


@pytest.mark.parametrize(("columns", "shift"), [(2, 2.0**30), (3, 0)])
def test_wide_gaussian_uses_a_lattice_and_meets_the_tolerance(columns, shift, monkeypatch):
    monkeypatch.setattr(gaussian_sums, "run_query", None)  # No partition may query another.
    monkeypatch.setattr(gaussian_sums, "_MAX_NODES_PER_POINT", np.inf)
    X = make_three_groups(600, columns)[0] + shift
    X[0] += 70
    weights = np.ones(len(X))
    weights[1] = 1e6
    model = DensityPeaks(2, cutoff=9).fit(create_dask_array(X), sample_weight=weights)
    exact = np.exp(-cdist(X, X, "sqeuclidean") / 81) @ weights - 1
    assert (np.abs(model.density_.compute() - exact) <= 1e-9 * (1 + exact)).all()
