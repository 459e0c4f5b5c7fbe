"""The rules that every method keeps, on the backends for wide and sparse rows."""

import os
import signal
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from support.metric_cases import CASES
from support.samples import make_three_groups
from threadpoolctl import threadpool_info

from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
from crestline.kernels.parallel import parallel_config
from crestline.neighbors.brute_force.scans import RankFilter
from crestline.neighbors.factory import build_unique_points

ROWS, LABELS = CASES["wide euclidean"].make_rows(300)
X = np.abs(np.round(ROWS * 3))
Y = np.where(np.arange(len(X)) < 30, LABELS, -1)
MODELS = {
    "auto": AutoPeaks(5),
    "gaussian": DensityPeaks(5, halo=True),
    "cutoff": DensityPeaks(5, density="cutoff"),
    "cdc": DirectionCentrality(n_neighbors=10, ratio=0.1),
    "seeded": SeededPeaks(scale="none"),
}


def make_read_only(rows):
    rows = rows.copy()
    rows.flags.writeable = False
    return rows


def measure_peak_megabytes(function):
    function()  # Compilation takes memory too.
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1] / 1e6
    finally:
        tracemalloc.stop()


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("name", "metric"),
    [(name, "euclidean") for name in MODELS] + [("auto", "cosine"), ("gaussian", "correlation")],
)
def test_labels_depend_on_neither_the_format_nor_the_unit(name, metric):
    model = clone(MODELS[name]).set_params(metric=metric)
    expected = model.fit(X, Y).labels_
    inputs = [
        X.astype(np.uint8),
        np.asfortranarray(X.astype(">f8")),
        make_read_only(np.repeat(X, 2, axis=1))[:, ::2],
        X * 2.0**500,
        X * 2.0**-500,
        sparse.csr_array(X * 2.0**500),
        sparse.csr_array(X * 2.0**-500),
    ]
    if metric != "cosine":
        inputs += [X + 2**30, sparse.csr_array(X + 2**30)]
    for rows in inputs:
        assert_array_equal(model.fit(rows, Y).labels_, expected)
        assert_array_equal(model.predict(rows[:100]), expected[:100])


@pytest.mark.parametrize("name", ["auto", "gaussian"])
def test_concurrent_fits_agree_and_restore_the_blas_threads(name):
    expected = clone(MODELS[name]).fit(X, Y).labels_
    settings = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        for labels in pool.map(lambda _: clone(MODELS[name]).fit(X, Y).labels_, range(6)):
            assert_array_equal(labels, expected)
    assert threadpool_info() == settings


def test_changing_the_input_or_a_result_does_not_change_the_index():
    rows = X.astype(np.float32)
    index = build_unique_points(rows).index
    rows[:] = 0
    index.find_neighbors(5).indices[:] = 0
    index.map_neighbors(5, lambda _, block: block.indices.fill(0))
    assert_array_equal(index.find_neighbors(5), build_unique_points(X).index.find_neighbors(5))


@pytest.mark.skipif(os.name != "posix", reason="it sends a signal")
def test_interrupt_stops_every_thread_within_its_scan(monkeypatch):
    """Each scan here has 40 tiles, so waiting for the other thread's to end would show."""
    index = build_unique_points(np.random.default_rng(0).standard_normal((40_000, 40))).index
    interrupted = threading.Event()
    offer_tile = RankFilter.offer_tile
    tiles = []

    def count_tile(*arguments):
        if threading.current_thread() is threading.main_thread():
            interrupted.set()
            signal.raise_signal(signal.SIGINT)
        interrupted.wait(30)
        tiles.append(offer_tile(*arguments))

    monkeypatch.setattr(RankFilter, "offer_tile", count_tile)
    with parallel_config(2), pytest.raises(KeyboardInterrupt):
        index.find_nearest_below(np.zeros(index.size), np.ones(index.size), index.points)
    assert len(tiles) < 20


def make_noncanonical_csr(rows):
    """Return CSR that stores every zero, and every value as two halves, in descending columns."""
    row_count, column_count = rows.shape
    columns = np.tile(np.arange(column_count)[::-1], 2 * row_count)
    halves = np.tile(rows[:, ::-1] / 2, 2).ravel()
    starts = np.arange(row_count + 1) * 2 * column_count
    return sparse.csr_matrix((halves, columns, starts), rows.shape)


@pytest.mark.parametrize(
    ("convert", "column_count"),
    [(sparse.csc_matrix, 3), (sparse.coo_array, 40), (make_noncanonical_csr, 40)],
)
def test_sparse_rows_give_the_results_of_dense_ones(convert, column_count):
    rows = np.round(make_three_groups(columns=column_count)[0] / 3).astype(int)
    matrix = convert(rows)
    stored = matrix.data.copy()
    expected = DensityPeaks(5, density="knn").fit(rows)
    model = DensityPeaks(5, density="knn").fit(matrix)
    for name in "labels_", "density_", "delta_", "parent_":
        assert_array_equal(getattr(model, name), getattr(expected, name))
    assert_array_equal(model.predict(rows), expected.labels_)
    assert_array_equal(expected.predict(matrix), expected.labels_)
    assert_array_equal(matrix.data, stored)


def test_sparse_rows_may_all_be_empty():
    assert_array_equal(DensityPeaks().fit_predict(sparse.csr_array((5, 100))), np.zeros(5))


@pytest.mark.parametrize("metric", ["cosine", "manhattan"])
def test_sparse_rows_are_never_made_dense(metric):
    words = 33_000 * LABELS[:, None] + 500 * np.random.default_rng(0).integers(0, 40, (300, 30))
    rows = sparse.csr_array((np.ones(9000), words.ravel(), np.arange(301) * 30), (300, 100_000))
    model = DensityPeaks(3, metric=metric, n_jobs=2)
    assert measure_peak_megabytes(lambda: model.fit(rows).predict(rows)) < 24  # Dense: 240.
    expected = DensityPeaks(3, metric=metric).fit(rows[:, np.unique(words)].toarray())
    assert_allclose(model.density_, expected.density_, 1e-8)


def test_float32_rows_are_not_copied_to_float64():
    random = np.random.default_rng(0)
    rows = random.standard_normal((12_000, 400), np.float32)
    rows += 5 * random.standard_normal((30, 400), np.float32)[np.arange(len(rows)) % 30]
    with parallel_config(1):
        peak = measure_peak_megabytes(
            lambda: build_unique_points(rows, metric="cosine").index.find_neighbors(5)
        )
    assert peak < 1.8 * rows.nbytes / 1e6


def test_scipy_metric_does_not_build_the_whole_matrix():
    rows = make_three_groups(2400)[0] + 10
    model = DensityPeaks(3, cutoff=0.5, metric="braycurtis", n_jobs=2)
    assert measure_peak_megabytes(lambda: model.fit(rows)) < 15  # The matrix takes 46.


@pytest.mark.parametrize(
    ("shape", "intrinsic_dimension", "dtype", "expected"),
    [
        ((8000, 24), 24, np.float64, "NormIndex"),
        ((8000, 24), 2, np.float64, "KDTreeIndex"),
        ((33_000, 40), 40, np.float64, "NormIndex"),
        ((33_000, 40), 1, np.float64, "KDTreeIndex"),
        ((33_000, 40), 1, np.float32, "KDTreeIndex"),
    ],
)
def test_tree_is_chosen_where_it_prunes(shape, intrinsic_dimension, dtype, expected):
    random = np.random.default_rng(0)
    latent = random.standard_normal((shape[0], intrinsic_dimension))
    rows = np.tanh(latent @ random.standard_normal((intrinsic_dimension, shape[1])))
    assert type(build_unique_points(rows.astype(dtype)).index).__name__ == expected


def test_distant_clusters_are_skipped_despite_outliers():
    random = np.random.default_rng(0)
    centers = random.uniform(0, 50, (10, 50))
    rows = random.standard_normal((30_000, 50)) + np.repeat(centers, 3000, 0)
    rows[::50] = random.uniform(0, 50, (600, 50))
    index = build_unique_points(rows).index
    sample = np.arange(0, index.size, 150)
    reach = index.query(index.points[sample], 20).distances[:, -1]
    assert index.estimate_screened_count(sample, reach) < index.size / 4
