import numpy as np
import pytest
import support.reference_density_peaks as reference
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score
from support.samples import generate_tables, make_lattice, make_three_groups

from crestline import DensityPeaks

SCIPY_NAMES = {"euclidean": "euclidean", "manhattan": "cityblock", "chebyshev": "chebyshev"}
METRICS = st.sampled_from(sorted(SCIPY_NAMES))
DENSITIES = st.sampled_from(["gaussian", "cutoff", "knn"])


def fit_with_reference(X, metric="euclidean", **options):
    """Return a model, and the reference's distances, tie ranks and graph for its densities."""
    model = DensityPeaks(metric=metric, **options).fit(X)
    D = cdist(X, X, SCIPY_NAMES[metric])
    tie_ranks = reference.compute_tie_ranks(X)
    return model, D, tie_ranks, reference.build_decision_graph(D, tie_ranks, model.density_)


@given(
    generate_tables(),
    METRICS,
    DENSITIES,
    st.sampled_from([0.001, 0.02, 0.3, 1]),
    st.integers(1, 40),
)
def test_decision_graph_matches_the_definitions(X, metric, density, quantile, k):
    options = {"density": density, "cutoff_quantile": quantile, "n_neighbors": k}
    model, D, tie_ranks, graph = fit_with_reference(X, metric, n_clusters=1, **options)
    assert model.cutoff_ == reference.compute_cutoff(D, quantile)
    rho = reference.compute_density(D, tie_ranks, density, model.cutoff_, k)
    assert_allclose(model.density_, rho, rtol=1e-9, atol=1e-9)
    assert_array_equal(model.parent_, graph.parent)
    assert_array_equal(model.delta_, graph.delta)
    assert_array_equal(model.gamma_, graph.gamma)


@given(
    generate_tables(), METRICS, DENSITIES, st.sampled_from(["density", "gamma"]), st.integers(1, 9)
)
def test_labels_and_halo_match_the_definitions(X, metric, density, follow, count):
    count = min(count, len(np.unique(X, axis=0)))
    options = {"density": density, "follow": follow, "cutoff_quantile": 0.1}
    model, D, tie_ranks, graph = fit_with_reference(X, metric, n_clusters=count, **options)
    labels = reference.assign_labels(D, tie_ranks, graph, list(graph.by_gamma[:count]), follow)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.labels_[model.center_indices_], np.arange(count))
    assert_array_equal(model.cluster_centers_, X[model.center_indices_])
    halo = reference.find_halo(D, model.density_, labels, model.cutoff_)
    assert_array_equal(model.halo_, halo)
    with_halo = model.recut(halo=True)
    assert_array_equal(with_halo.labels_, np.where(halo, -1, labels))
    assert_array_equal(with_halo.predict(X), with_halo.labels_)


@given(generate_tables(), DENSITIES)
def test_automatic_rules_match_the_definitions(X, density):
    model, _, _, graph = fit_with_reference(X, centers="containment", density=density)
    unique_count = len(np.unique(X, axis=0))
    ratios = reference.compute_containment(graph, model.cutoff_)[:unique_count]
    assert_allclose(model.containment_, ratios)
    assert set(model.center_indices_) == set(graph.by_gamma[: (ratios <= 1).sum()])
    assert model.recut(centers="jump").n_clusters_ == min(
        reference.count_centers_by_jump(graph), unique_count
    )


@given(generate_tables(), st.sampled_from(["density", "gamma"]))
def test_center_indices_and_thresholds_match_the_definitions(X, follow):
    model, D, tie_ranks, graph = fit_with_reference(X, n_clusters=1, follow=follow)
    centers = list(graph.by_gamma[1 : len(np.unique(X, axis=0))][:3])
    labels = model.recut(center_indices=centers).labels_
    assert_array_equal(labels, reference.assign_labels(D, tie_ranks, graph, centers, follow))
    rho = graph.rho[centers[0]]
    delta = graph.delta[centers[0]]
    corner = list(np.flatnonzero((graph.rho >= rho) & (graph.delta >= delta)))
    labels = model.recut(min_density=rho, min_delta=delta).labels_
    assert_array_equal(labels, reference.assign_labels(D, tie_ranks, graph, corner, follow))


@given(generate_tables(), st.sampled_from(["gaussian", "cutoff"]))
def test_fractional_and_zero_weights_follow_the_formula(X, density):
    weights = np.random.default_rng(0).choice([0, 0.25, 0.5, 1, 2.5], len(X))
    weights[:2] = 1
    model = DensityPeaks(1, density=density, cutoff=2).fit(X, sample_weight=weights)
    D = cdist(X, X)
    tie_ranks = reference.compute_tie_ranks(X)
    rho = reference.compute_density(D, tie_ranks, density, 2, weights=weights)
    assert_allclose(model.density_, rho, rtol=1e-9, atol=1e-9)
    kept = np.flatnonzero(weights)
    graph = reference.build_decision_graph(
        D[np.ix_(kept, kept)], tie_ranks[kept], model.density_[kept]
    )
    assert_array_equal(model.delta_[kept], graph.delta)
    assert_array_equal(model.parent_[kept], np.where(graph.parent < 0, -1, kept[graph.parent]))


@given(generate_tables(), DENSITIES, st.sampled_from(["jump", "containment", "auto"]))
def test_integer_weights_equal_repeated_rows(X, density, centers):
    weights = np.random.default_rng(1).integers(1, 5, len(X))
    options = {"density": density, "centers": centers, "halo": True}
    weighted = DensityPeaks(**options).fit(X, sample_weight=weights)
    copied = DensityPeaks(**options).fit(X.repeat(weights, axis=0))
    assert weighted.cutoff_ == copied.cutoff_
    assert_array_equal(weighted.density_.repeat(weights), copied.density_)
    assert_array_equal(weighted.labels_.repeat(weights), copied.labels_)


def test_recut_equals_a_fresh_fit_and_leaves_the_original():
    X = make_three_groups()[0]
    model = DensityPeaks(6, cutoff_quantile=0.1).fit(X)
    labels = model.labels_.copy()
    halo = model.halo_.copy()
    for options in {"n_clusters": 2}, {"centers": "jump"}, {"min_delta": 5}, {"centers": "auto"}:
        recut = model.recut(**options)
        fresh = DensityPeaks(cutoff_quantile=0.1, **options).fit(X)
        assert recut.get_params() == fresh.get_params()
        assert_array_equal(recut.labels_, fresh.labels_)
        assert_array_equal(recut.halo_, fresh.halo_)
    assert_array_equal(model.labels_, labels)
    assert_array_equal(model.halo_, halo)
    with pytest.raises(TypeError, match="not cutoff"):
        model.recut(cutoff=1.0)


def test_prefix_of_a_long_gamma_order_matches_a_full_sort():
    model = DensityPeaks(20, density="cutoff", cutoff=1.5).fit(make_lattice(70, 70))
    tie_ranks = reference.compute_tie_ranks(make_lattice(70, 70))
    assert set(model.center_indices_) == set(
        np.lexsort((tie_ranks, -model.density_, -model.gamma_))[:20]
    )


@pytest.mark.parametrize("density", ["gaussian", "cutoff", "knn"])
def test_each_lattice_has_one_peak(density):
    X = np.vstack([make_lattice(9, 9), make_lattice(8, 8) + 30])
    model = DensityPeaks(min_delta=12, density=density).fit(X)
    assert_array_equal(model.labels_, np.repeat([0, 1], [81, 64]))


def test_many_equal_rows_still_give_a_positive_cutoff():
    X = np.repeat([[0.0], [1], [10], [12]], 50, axis=0)
    model = DensityPeaks(2).fit(X)
    assert model.cutoff_ == 1
    assert_array_equal(model.labels_, np.repeat([0, 1], 100))


def test_thresholds_that_no_row_meets_warn_and_give_one_cluster():
    with pytest.warns(UserWarning, match="largest density is 2 and the largest delta is 9"):
        model = DensityPeaks(density="cutoff", cutoff=1.5, min_delta=50).fit([[0], [1], [2], [10]])
    assert_array_equal(model.center_indices_, [1])
    assert_array_equal(model.labels_, 0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_clusters": 4}, "n_clusters=4 is more than the number of distinct rows"),
        ({"n_clusters": 2.5}, "n_clusters must be a whole number"),
        ({"n_clusters": True}, "n_clusters must be a whole number"),
        ({"cutoff": 0}, "cutoff must be above 0"),
        ({"cutoff": "1"}, "cutoff must be a number"),
        ({"cutoff": np.nan}, "cutoff must be above 0"),
        ({"cutoff_quantile": 2}, "cutoff_quantile must be above 0 and at most 1"),
        ({"density": "normal"}, "density must be one of"),
        ({"halo": "no"}, "halo must be True or False"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"n_clusters": 2, "centers": "jump"}, "centers and n_clusters are different ways"),
        ({"min_delta": 1, "center_indices": [0]}, "center_indices and min_delta are different"),
        ({"center_indices": []}, "center_indices must be a list"),
        ({"center_indices": [4]}, "center_indices has 4; rows run from 0 to 3"),
        ({"center_indices": [0, 1]}, "rows 0 and 1, which are equal"),
    ],
)
def test_invalid_parameter_raises_an_error_that_names_it(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        DensityPeaks(**options).fit([[0], [0], [1], [2]])


@pytest.mark.parametrize(("name", "count"), [("aggregation", 7), ("flame", 2), ("spiral", 3)])
def test_containment_recovers_the_papers_sets(labelled_set, name, count):
    data = labelled_set(f"sipu/{name}")
    model = DensityPeaks(centers="containment", cutoff_quantile=0.045).fit(data.points)
    assert model.n_clusters_ == count
    assert adjusted_rand_score(data.references[0], model.labels_) == 1
