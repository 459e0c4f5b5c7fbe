"""What is specific to each metric: rows at distance 0, units, parameters and invalid input."""

import math
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist, pdist, squareform
from support.samples import make_three_groups

from crestline import AutoPeaks, DensityPeaks
from crestline.kernels.norms import Euclidean
from crestline.neighbors import curved_index
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.kd_tree.index import KDTreeIndex

X, GROUPS = make_three_groups()


def deduplicate_rows(rows, metric, **params):
    rows = rows if sparse.issparse(rows) else np.array(rows, float)
    return build_unique_points(rows, None, metric, params)


def compute_row_distances(rows, metric, **params):
    index, inverse_indices, _ = deduplicate_rows(rows, metric, **params)
    return index.compute_distance_matrix(inverse_indices, inverse_indices)


# Rows at distance 0


@pytest.mark.parametrize(
    ("convert", "column_count"), [(np.asarray, 3), (np.asarray, 300), (sparse.csr_array, 20)]
)
@pytest.mark.parametrize(
    ("metric", "factor", "offset"),
    [("cosine", 3, 0), ("cosine", 1e-160, 0), ("cosine", 7e160, 0), ("correlation", 0.1, 5)],
)
def test_scaled_row_is_the_same_point(metric, factor, offset, convert, column_count):
    rows = np.random.default_rng(0).standard_normal((100, column_count))
    unique = deduplicate_rows(convert(np.vstack([rows, rows * factor + offset])), metric)
    assert_array_equal(unique.inverse_indices[:100], unique.inverse_indices[100:])
    assert_array_equal(unique.index.weights, np.full(100, 2))


def test_integers_far_from_zero_keep_their_correlation():
    rows = np.random.default_rng(0).integers(0, 50, (60, 7))
    expected = compute_row_distances(rows, "correlation")
    assert_array_equal(compute_row_distances(rows + 2**30, "correlation"), expected)


def test_rows_that_differ_by_more_than_rounding_stay_distinct():
    assert deduplicate_rows([[1, 1], [1, 1 + 1e-11]], "cosine").index.size == 2
    assert deduplicate_rows([[50, 8], [50, 8 + 1e-10]], "geographic").index.size == 2


def test_many_multiples_of_one_row_are_one_point():
    rows = np.arange(1, 20_001)[:, None] * [0.1, 0.7, 0.3]
    assert_array_equal(deduplicate_rows(rows, "cosine").index.weights, [20_000])


@pytest.mark.parametrize(("metric", "unit"), [("geographic", 1), ("haversine", math.pi / 180)])
def test_equivalent_latitudes_and_longitudes_are_one_point(metric, unit):
    pairs = [90, 0, 90, 77], [-90, -5, -90, 120], [12, 180, 12, -180], [3, -0.7, 3, 359.3]
    unique = deduplicate_rows(np.reshape(pairs, (-1, 2)) * unit, metric)
    assert_array_equal(unique.inverse_indices[::2], unique.inverse_indices[1::2])
    assert unique.index.size == 4


def test_rows_whole_periods_apart_are_one_point():
    random = np.random.default_rng(0)
    rows = np.vstack([random.uniform(0, math.tau, (200, 2)), [[0, math.pi], [math.pi, 0]]])
    shifted = rows + math.tau * random.integers(-40, 40, rows.shape)
    unique = deduplicate_rows(np.vstack([rows, shifted]), "periodic", box=math.tau)
    assert_array_equal(unique.inverse_indices[:202], unique.inverse_indices[202:])
    assert unique.index.size == 202


def test_zero_from_a_scipy_metric_merges_rows():
    unique = deduplicate_rows([[1, 0, 2], [5, 0, 1], [0, 1, 1], [0, 0, 0]], "jaccard")
    assert_array_equal(unique.inverse_indices, [2, 2, 1, 0])


@pytest.mark.parametrize("metric", ["russellrao", "dice", "braycurtis"])
def test_distance_from_a_row_to_itself_is_zero_under_any_formula(metric):
    rows = np.vstack([np.zeros(9), np.random.default_rng(0).random((60, 9)) < 0.5])
    model = DensityPeaks(3, metric=metric).fit(rows)
    assert_array_equal(model.predict(rows), model.labels_)


def test_rows_at_distance_zero_give_the_results_of_copies():
    rows = X + 5
    scaled = DensityPeaks(3, metric="cosine").fit(np.vstack([rows, rows[:80] * 3]))
    copied = DensityPeaks(3, metric="cosine").fit(np.vstack([rows, rows[:80]]))
    assert_array_equal(scaled.labels_, copied.labels_)
    assert_allclose(scaled.density_, copied.density_, rtol=1e-8)


# Units and parameters


def test_geographic_distances_are_in_meters():
    quarter_circle = 6_371_008.8 * math.pi / 2
    actual = compute_row_distances([[0, 0], [90, 0], [0, 180], [0, 1e-5], [0, 60]], "geographic")
    assert_allclose(actual[0], np.array([0, 1, 2, 1e-5 / 90, 2 / 3]) * quarter_circle, rtol=1e-14)
    assert_allclose(compute_row_distances([[0, 0], [0, 90]], "geographic", radius=2)[0, 1], math.pi)


def test_arcs_of_every_length_are_accurate_to_rounding():
    angles = np.geomspace(1e-9, 3, 3000)
    rows = np.column_stack([np.zeros(3001), np.append(0, angles)])
    index = deduplicate_rows(rows, "haversine").index
    assert_allclose(index.compute_distance_matrix([0], np.arange(1, 3001))[0], angles, rtol=1e-14)


@pytest.mark.parametrize("estimator", [AutoPeaks, DensityPeaks])
def test_cluster_may_cross_the_antimeridian_or_a_box_face(estimator):
    degrees = np.column_stack([X[:, 1], (X[:, 0] + 360) % 360 - 180])
    assert_array_equal(estimator(metric="geographic").fit_predict(degrees), GROUPS)
    model = estimator(metric="periodic", metric_params={"box": 40})
    assert_array_equal(model.fit_predict(X % 40), GROUPS)


@pytest.mark.parametrize("p", [0.5, 1.5, 3, 24, 25, 1000])
def test_minkowski_neither_overflows_nor_underflows(p):
    for scale in 1e-160, 1, 1e160:
        rows = np.array([[0, 0], [1e-12, 0], [3, 3]]) * scale
        expected = np.array([0, 1e-12, 3 * 2 ** (1 / p)]) * scale
        assert_allclose(compute_row_distances(rows, "minkowski", p=p)[0], expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("metric", "params", "scipy_name"),
    [
        ("l1", {}, "cityblock"),
        ("cityblock", {}, "cityblock"),
        ("l2", {}, "euclidean"),
        ("minkowski", {}, "euclidean"),
        ("minkowski", {"p": math.inf}, "minkowski"),
        ("minkowski", {"p": 3, "w": [1, 5]}, "minkowski"),
        ("manhattan", {"w": [1, 5]}, "cityblock"),
        ("cosine", {"w": [1, 5]}, "cosine"),
    ],
)
def test_names_and_parameters_match_scipy(metric, params, scipy_name):
    expected = cdist(X[:40], X[:40], scipy_name, **params)
    assert_allclose(compute_row_distances(X[:40], metric, **params), expected, atol=1e-12)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", ["canberra", "hamming", "jaccard", "jensenshannon", "yule"])
def test_other_scipy_metrics_match_pdist(metric):
    rows = np.random.default_rng(0).random((60, 40)) < 0.5
    expected = squareform(pdist(rows, metric))
    assert_allclose(compute_row_distances(rows, metric), expected, rtol=1e-12)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_variances_are_estimated_once_from_all_fitted_rows(metric):
    rows = np.vstack([X, X[:70]]) * [1e-6, 1e6]
    expected = squareform(pdist(rows, metric))
    assert_allclose(compute_row_distances(rows, metric), expected, rtol=1e-9)
    with_constant = np.column_stack([rows, np.full(len(rows), 0.1)])
    assert_allclose(compute_row_distances(with_constant, metric), expected, rtol=1e-9)
    model = DensityPeaks(3, metric=metric).fit(rows)
    assert_array_equal(model.predict(rows[:2]), model.labels_[:2])


def test_metric_function_is_called_only_on_the_calling_thread():
    threads = set()

    def compute_gap(u, v):
        threads.add(threading.current_thread())
        return abs(u[0] - v[0])

    DensityPeaks(2, cutoff=1, metric=compute_gap, n_jobs=4, progress=True).fit(X[:200])
    assert threads == {threading.current_thread()}


def test_fitted_model_keeps_a_copy_of_its_metric():
    params = {"box": np.array([40.0, 40])}
    model = DensityPeaks(3, metric="periodic", metric_params=params).fit(X)
    params["box"][:] = 1
    assert_array_equal(model.set_params(metric="precomputed").predict(X + 40), GROUPS)


# Wide Gaussian sums


def assert_euclidean_reduction_matches(monkeypatch, rows, width, metric, **params):
    monkeypatch.setattr(curved_index, "PAIRS_PER_GRID_SUM", 30)
    weights = np.random.default_rng(0).integers(1, 1000, len(rows)).astype(float)
    index = build_unique_points(rows, weights, metric, params).index
    sample = np.arange(0, index.size, 29)
    distances = index.compute_distance_matrix(sample, np.arange(index.size))
    expected = np.exp(-((distances / width) ** 2)) @ index.weights
    norm_types = set()
    sum_in_tree = KDTreeIndex.sum_gaussian_weights

    def record_norm(tree, *arguments):
        norm_types.add(type(tree.norm))
        return sum_in_tree(tree, *arguments)

    monkeypatch.setattr(KDTreeIndex, "sum_gaussian_weights", record_norm)
    assert_allclose(index.sum_gaussian_weights(width, 1e-6)[sample], expected, rtol=1e-6)
    assert_allclose(index.sum_gaussian_weights(width, 1e-6, index.points[sample]), expected, 1e-6)
    assert norm_types == {Euclidean}


@pytest.mark.parametrize("width", [300, 600_000, 1_800_000])
def test_wide_sums_on_the_globe_match_all_pairs(monkeypatch, width):
    offsets = np.random.default_rng(0).standard_t(3, (2000, 2)) * width / 111_000
    rows = np.clip(offsets + np.array([60, 179.9]), [-90, -360], [90, 360])
    assert_euclidean_reduction_matches(monkeypatch, rows, width, "geographic")


@pytest.mark.parametrize("box", [[20, None], [14, 15, 16]])
def test_wide_sums_in_a_box_match_all_pairs(monkeypatch, box):
    rows = np.random.default_rng(0).standard_t(3, (2000, len(box))) + 7
    assert_euclidean_reduction_matches(monkeypatch, rows, 1.0, "periodic", box=box)


# Invalid input


@pytest.mark.parametrize(
    ("metric", "params", "error", "message"),
    [
        ("cosin", None, ValueError, "no metric 'cosin'. Did you mean 'cosine'"),
        (2, None, TypeError, "metric must be a name or a function"),
        ("minkowski", {"p": 0}, ValueError, "'p'.*above 0"),
        ("minkowski", {"p": np.nan}, ValueError, "'p'.*above 0"),
        ("minkowski", {"p": "3"}, TypeError, "'p'.*must be a number"),
        ("euclidean", {"p": 3}, ValueError, r"metric_params \['p'\]"),
        ("periodic", None, ValueError, "requires metric_params=.'box'"),
        ("periodic", {"box": [1, -1]}, ValueError, "above 0"),
        ("periodic", {"box": "wide"}, ValueError, "above 0"),
        ("periodic", {"box": [1, 2, 3]}, ValueError, "3 lengths, but X has 2 columns"),
        ("periodic", {"boxsize": 1}, ValueError, "'boxsize'.*takes 'box'"),
        ("haversine", {"radius": 2}, ValueError, "takes no parameters"),
        ("haversine", None, ValueError, "For degrees, use metric='geographic'"),
        ("jensenshannon", None, ValueError, "must be finite and not negative"),
        (lambda u, v: -1.0, None, ValueError, "returned -1.0"),
        (lambda u, v: math.nan, None, ValueError, "returned nan"),
    ],
)
def test_invalid_metric_is_named(metric, params, error, message):
    with pytest.raises(error, match=message):
        DensityPeaks(metric=metric, metric_params=params).fit(X)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(
    ("metric", "column_count", "values", "message"),
    [
        ("cosine", 40, 0, "all zeros"),
        ("correlation", 40, 0.1, "same value in every column"),
        ("correlation", 40, 0, "same value in every column"),
        ("geographic", 2, [114.3, 30.6], "latitude 114.3.*swapped"),
        ("geographic", 2, [30.6, 500_000], "longitude 500000"),
        ("euclidean", 40, [1, 1, 1, np.nan] * 10, "NaN in row 7, column 3"),
        ("euclidean", 2, [0, -np.inf], "infinity in row 7, column 1"),
    ],
)
def test_invalid_row_is_named_in_fit_and_predict(metric, column_count, values, message, convert):
    rows = make_three_groups(60, column_count)[0]
    model = DensityPeaks(3, metric=metric).fit(convert(rows))
    rows[7] = rows[20] = values
    with pytest.raises(ValueError, match=message) as raised:
        model.predict(convert(rows))
    assert raised.value.row == 7
    with pytest.raises(ValueError, match=message) as raised:
        model.fit(convert(rows), sample_weight=np.arange(len(rows)) > 2)
    assert raised.value.row == 7


@pytest.mark.parametrize("scale", [1e-160, 1e160])
def test_squares_outside_the_float_range_are_rejected(scale):
    with pytest.raises(ValueError, match="overflow"):
        AutoPeaks(metric="sqeuclidean").fit(X * scale)


def test_geographic_metric_requires_two_columns():
    with pytest.raises(ValueError, match="two columns, latitude and then longitude; X has 3"):
        DensityPeaks(metric="geographic").fit(np.eye(3))
