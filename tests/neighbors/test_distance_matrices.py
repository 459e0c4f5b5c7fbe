"""Precomputed distances, as a square or a condensed matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics import pairwise_distances
from sklearn.metrics.pairwise import cosine_similarity
from support.samples import make_three_groups

import crestline
from crestline import AutoPeaks, DensityPeaks, SeededPeaks

X, GROUPS = make_three_groups()
Y = np.where(np.arange(len(X)) < 20, GROUPS, -1)
D = squareform(pdist(X))


def replace_entry(row, column, value):
    matrix = D.copy()
    matrix[row, column] = value
    return matrix


@pytest.mark.parametrize(
    "distances",
    [
        pdist(X),
        pdist(X).tolist(),
        np.asfortranarray(D, np.float32),
        pairwise_distances(X, X.copy()),
        pairwise_distances(X.astype(np.float32), X.astype(np.float32) * 1),
        replace_entry(5, 5, -2e-16),
        sparse.csr_matrix(D),
    ],
    ids=["condensed", "list", "Fortran float32", "rounded", "rounded32", "below 0", "sparse"],
)
def test_common_forms_of_a_matrix_give_the_labels_of_the_rows(distances):
    model = DensityPeaks(3, metric="precomputed").fit(distances)
    assert_array_equal(model.labels_, GROUPS)
    assert_allclose(model.density_, DensityPeaks(3).fit(X).density_, rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_float32_rounding_in_cosine_similarity_is_accepted(dtype):
    random = np.random.default_rng(0)
    embeddings = 1 + 0.1 * random.standard_normal((3, 768))[GROUPS]
    embeddings += 0.05 * random.standard_normal(embeddings.shape)
    distances = (1 - cosine_similarity(embeddings.astype(np.float32))).astype(dtype)
    assert distances.min() < -1e-5 * distances.max()
    model = AutoPeaks(metric="precomputed").fit(distances)
    assert_array_equal(model.labels_, GROUPS)
    assert_array_equal(model.predict(distances[:9]), GROUPS[:9])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("estimator", [AutoPeaks, DensityPeaks, SeededPeaks])
@pytest.mark.parametrize("max_finite", [10, 2])
def test_infinite_distances_separate_groups(estimator, max_finite, tmp_path):
    distances = np.where(max_finite < D, np.inf, D)
    model = estimator(metric="precomputed").fit(distances, Y)
    assert_array_equal(model.labels_, GROUPS)
    crestline.save(model, tmp_path / "model")
    loaded = crestline.load(tmp_path / "model")
    assert_array_equal(loaded.predict(distances), GROUPS)
    assert loaded.predict(np.full((1, len(D)), np.inf))[0] in GROUPS


def test_infinite_distances_add_no_density():
    expected = np.exp(-((D / 0.5) ** 2), where=D <= 2, out=np.zeros(D.shape)).sum(axis=1) - 1
    model = DensityPeaks(3, cutoff=0.5, metric="precomputed").fit(np.where(D > 2, np.inf, D))
    assert_allclose(model.density_, expected, atol=1e-9)


@pytest.mark.parametrize(
    ("distances", "message"),
    [
        (X, r"square matrix.*\(300, 2\)"),
        (np.ones(7), "list of 7 distances"),
        (replace_entry(3, 290, 99), r"symmetric, but X\[3, 290\] is 99"),
        (replace_entry(3, 290, np.inf), r"symmetric, but X\[3, 290\] is inf"),
        (np.triu(D), "symmetric"),
        (replace_entry(3, 4, -1), r"negative, and X\[3, 4\] is -1"),
        (replace_entry(3, 4, -1) * 1e-9, "negative"),
        (replace_entry(3, 4, -np.inf), "negative"),
        (np.exp(-D), "diagonal.*similarities"),
        (replace_entry(3, 4, np.nan), "NaN in row 3, column 4"),
        (D * 1e300, r"limit is 1e\+250"),
    ],
)
def test_invalid_matrix_is_rejected_with_the_cause(distances, message):
    with pytest.raises(ValueError, match=message):
        DensityPeaks(metric="precomputed").fit(distances)


def test_new_rows_require_a_distance_to_every_fitted_row():
    model = DensityPeaks(3, metric="precomputed").fit(D)
    with pytest.raises(ValueError, match="each of the 300 fitted rows; X has 2 columns"):
        model.predict(X)
    with pytest.raises(ValueError, match="negative"):
        model.predict(-D[:3])


def test_model_neither_changes_nor_keeps_the_input():
    distances = replace_entry(5, 5, 1e-16)
    model = DensityPeaks(5, metric="precomputed").fit(distances)
    assert_array_equal(distances, replace_entry(5, 5, 1e-16))
    distances[:] = 0
    assert_array_equal(model.halo_, DensityPeaks(5).fit(X).halo_)


def test_duplicates_and_weights_give_the_results_of_the_rows():
    rows = np.vstack([X, X[:60]])
    weights = np.random.default_rng(0).integers(0, 3, len(rows))
    model = DensityPeaks(4, metric="precomputed").fit(pdist(rows), sample_weight=weights)
    expected = DensityPeaks(4).fit(rows, sample_weight=weights)
    assert_array_equal(model.labels_, expected.labels_)
    assert_allclose(model.density_, expected.density_, rtol=1e-8, atol=1e-8)
