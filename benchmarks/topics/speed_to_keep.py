"""The time and memory of the four estimators in two columns: fit, predict, recut, and peers."""

from functools import partial

import numpy as np
from sklearn.metrics import adjusted_rand_score

from benchmarks.harness import (
    expect_at_least,
    expect_at_most,
    import_optional,
    make_mixture,
    measure_baseline_time,
    measure_subprocess_memory,
    measure_time,
)
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks

ROW_COUNT = 1_000_000
# Estimator, thresholds for the relative time and the MB, arguments of `recut`.
CASES = [
    (AutoPeaks(), 1, 700, {"n_clusters": 5}),
    (SeededPeaks(), 1, 700, None),
    (DensityPeaks(), 1.5, 300, {"n_clusters": 10}),
    (DirectionCentrality(n_neighbors=20, ratio=0.9), 0.8, 700, None),
    (DirectionCentrality(), 1.6, 700, None),
]


def make_labelled_mixture(row_count):
    """Return `make_mixture(row_count, 2)`, and the true cluster of its first 200 rows."""
    rng = np.random.default_rng(0)
    rng.uniform(size=(20, 2))  # The means, which `make_mixture` draws first.
    y = np.where(np.arange(row_count) < 200, rng.integers(0, 20, row_count), -1)
    return make_mixture(row_count, 2), y


def measure_estimators():
    X, y = make_labelled_mixture(ROW_COUNT)
    X_new = X + np.random.default_rng(1).normal(0, 0.1, X.shape)
    baseline_time = measure_baseline_time(X)
    setup = f"from {__name__} import *; X, y = make_labelled_mixture(ROW_COUNT)"
    for model, max_time, max_memory, recut_arguments in CASES:
        fit_time = measure_time(partial(model.fit, X, y))
        name = f"{model!r}, {ROW_COUNT:,} × 2 ({fit_time:.2f} s)"
        yield expect_at_most(name, fit_time / baseline_time, max_time)
        memory = measure_subprocess_memory(setup, f"{model!r}.fit(X, y)")
        yield expect_at_most("    memory", memory, max_memory, unit="MB")
        predict_time = measure_time(partial(model.predict, X_new), repeats=2)
        yield expect_at_most("    predict", predict_time / fit_time, 1, unit="of the fit")
        if recut_arguments:
            recut_time = measure_time(partial(model.recut, **recut_arguments))
            yield expect_at_most("    recut", recut_time / fit_time, 0.1, unit="of the fit")


def compare_with_pydpc(X):
    name = "DensityPeaks() against pydpc, 10,000 × 2"
    speedup = None
    if pydpc := import_optional("pydpc"):
        peer_time = measure_time(partial(pydpc.Cluster, X, autoplot=False), repeats=2)
        speedup = peer_time / measure_time(partial(DensityPeaks().fit, X), repeats=5)
    return expect_at_least(name, speedup, 100, unit="times as fast")


def compare_with_cdc_cluster(X):
    name = "DirectionCentrality against cdc-cluster, 10,000 × 2"
    speedup = None
    if peer := import_optional("cdc_cluster"):
        model = DirectionCentrality(n_neighbors=20, ratio=0.9)
        peer_labels = []
        peer_time = measure_time(lambda: peer_labels.append(peer.cdc_cluster(X, 20, 0.9)), 1)
        speedup = peer_time / measure_time(partial(model.fit, X), repeats=9)
        # The peer links in row order, so the labels need not agree exactly.
        name += f" (ARI {adjusted_rand_score(np.ravel(peer_labels), model.labels_):.3f})"
    return expect_at_least(name, speedup, 1000, unit="times as fast")


def run_benchmark():
    yield from measure_estimators()
    X = make_mixture(10_000, 2)
    yield compare_with_pydpc(X)
    yield compare_with_cdc_cluster(X)
