"""Dask on two one-thread workers against a local fit."""

import logging
from contextlib import contextmanager
from functools import partial

import dask
import dask.array as da
import numpy as np
from distributed import Client, wait

from benchmarks.harness import expect_at_most, measure_time
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks
from crestline.distributed.runtime.tasks import create_loopback_cluster

ROW_COUNT = 5_000_000
CHUNK_ROWS = 500_000
WARM_UP_ROWS = 60_000


def create_cutoff_model(row_count):
    """Return a model whose cutoff gives about 50 neighbors per row."""
    return DensityPeaks(20, density="cutoff", cutoff=0.1202 * (1e6 / row_count) ** 0.5)


def make_chunk(row_count, seed):
    """Return rows from the clusters of `make_mixture`."""
    means = np.random.default_rng(0).uniform(0, 100, (20, 2))
    rng = np.random.default_rng([1, seed])
    return means[rng.integers(0, 20, row_count)] + 2 * rng.standard_normal((row_count, 2))


def make_persisted_mixture(chunk_count, chunk_rows):
    chunks = (dask.delayed(make_chunk)(chunk_rows, seed) for seed in range(chunk_count))
    X = da.concatenate(
        [da.from_delayed(chunk, (chunk_rows, 2), float) for chunk in chunks]
    ).persist()
    wait(X)
    return X


@contextmanager
def start_two_workers(**options):
    cluster = create_loopback_cluster(2, silence_logs=logging.CRITICAL, **options)
    with cluster, Client(cluster) as client:
        yield client


def fit_and_persist(model, *arguments):
    """Fit, and wait until the labels are on the workers in the input's order."""
    wait(model.fit(*arguments).labels_.persist())


def read_worker_counters(dask_worker):
    totals = {
        key: value for key, value in dask_worker.digests_total.items() if isinstance(key, tuple)
    }
    seconds = sum(v for key, v in totals.items() if key[-2:] == ("thread-cpu", "seconds"))
    shuffled = sum(
        v for key, v in totals.items() if key[2:] == ("foreground", "disk-read", "bytes")
    )
    sent = dask_worker.transfer_outgoing_bytes_total
    return seconds, sent, shuffled, dask_worker.state.executed_count


def read_counters(client):
    """Return each worker's seconds in tasks, bytes sent, bytes shuffled and task count.

    A peer-to-peer shuffle also counts the bytes that stay on one worker.
    """
    return np.array([row for _, row in sorted(client.run(read_worker_counters).items())])


def report_costs(title, counters, row_count, partition_count):
    seconds, sent, shuffled, tasks = counters.T
    yield expect_at_most(f"{title}: moved", (sent + shuffled).sum() / row_count, unit="bytes a row")
    yield expect_at_most("  work", 1e6 * seconds.sum() / row_count, unit="µs a row")
    yield expect_at_most("  the busier worker's fraction", seconds.max() / seconds.sum(), unit="")
    yield expect_at_most("  tasks", tasks.sum() / partition_count, unit="a partition")


def compare_with_local_fits():
    chunked = make_persisted_mixture(ROW_COUNT // CHUNK_ROWS, CHUNK_ROWS)
    X = chunked.compute()
    y = np.full(ROW_COUNT, -1, np.int8)
    labeled = np.random.default_rng(0).choice(ROW_COUNT, 40, replace=False)
    y[labeled] = AutoPeaks().fit(X[:100_000]).predict(X[labeled])
    for name, model in [
        ("cutoff density", create_cutoff_model(ROW_COUNT)),
        ("DensityPeaks()", DensityPeaks()),
        ("AutoPeaks()", AutoPeaks()),
        ("CDC, k = 20, ratio = 0.9", DirectionCentrality(n_neighbors=20, ratio=0.9)),
        ("DirectionCentrality()", DirectionCentrality()),
        ("SeededPeaks()", SeededPeaks()),
    ]:
        # A small fit on each backend loads the kernels, so that the large one is timed only once.
        rows = np.union1d(labeled, np.arange(WARM_UP_ROWS))
        fit_and_persist(model, da.from_array(X[rows], WARM_UP_ROWS // 4), y[rows])
        model.fit(X[rows], y[rows])
        local_time = measure_time(partial(model.fit, X, y), repeats=1)
        expected = model.labels_
        fit = partial(fit_and_persist, model, chunked, da.from_array(y, CHUNK_ROWS))
        dask_time = measure_time(fit, repeats=1)
        title = f"{name}, {ROW_COUNT:,} × 2 ({dask_time:.1f} s against {local_time:.1f} s)"
        yield expect_at_most(title, dask_time / local_time, 4, unit="local fits")
        mismatch_count = np.count_nonzero(model.labels_.compute() != expected)
        # The tolerance of a Gaussian sum can decide a near tie.
        threshold = None if name == "DensityPeaks()" else 0
        yield expect_at_most("  labels that differ", mismatch_count, threshold, unit="rows")


def run_benchmark():
    with start_two_workers():
        yield from compare_with_local_fits()
