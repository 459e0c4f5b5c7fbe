"""Embeddings: exact and approximate fits beside EVōC, Faiss, and UMAP with HDBSCAN."""

from functools import partial
from unittest.mock import patch

import numpy as np

from benchmarks.embeddings import make_embeddings
from benchmarks.harness import (
    SHARED,
    expect_at_least,
    expect_at_most,
    import_optional,
    import_score_tool,
    measure_peak_memory,
    measure_time,
)
from crestline import AutoPeaks
from crestline.neighbors.brute_force import approximate, norm_index
from crestline.neighbors.factory import build_unique_points

NEIGHBOR_COUNT = 24
WARM_UP_ROW_COUNT = 4_200  # Enough for every library to compile the code that large inputs use.


def run_benchmark():
    yield from measure_exact_fit()
    yield from measure_umap_hdbscan()
    yield from measure_default_fit()
    yield from measure_curves()
    yield from measure_approximation_quality()


def time_after_warm_up(function, X):
    """Return the seconds of `function(X)`, or None if `function` is None."""
    if function is None:
        return None
    function(X[:WARM_UP_ROW_COUNT])
    return measure_time(partial(function, X), repeats=1)


def report_peer(name, function, X, our_seconds, threshold=None, goal=None):
    seconds = time_after_warm_up(function, X)
    yield expect_at_most(f"  {name}", seconds, unit="s")
    speedup = seconds and seconds / our_seconds
    yield expect_at_least(f"  against {name}", speedup, threshold, goal, "times as fast")


def create_faiss_search():
    if (faiss := import_optional("faiss")) is None:
        return None

    def search_flat_index(X):
        index = faiss.IndexFlatL2(X.shape[1])
        index.add(X)
        return index.search(X, NEIGHBOR_COUNT + 1)

    return search_flat_index


def create_evoc_fit():
    evoc = import_optional("evoc")
    return evoc and (lambda X: evoc.EVoC().fit_predict(X))


def create_umap_hdbscan_fit():
    """Return BERTopic's clustering step. Without a random seed, UMAP uses every thread."""
    umap = import_optional("umap")
    hdbscan = import_optional("fast_hdbscan")

    def reduce_and_cluster(X):
        layout = umap.UMAP(15, n_components=5, min_dist=0, metric="cosine").fit_transform(X)
        return hdbscan.HDBSCAN(min_cluster_size=10).fit_predict(layout)

    return umap and hdbscan and reduce_and_cluster


def measure_exact_fit():
    X = make_embeddings(50_000)
    seconds = measure_time(partial(AutoPeaks(approximate=False).fit, X), repeats=2)
    yield expect_at_most("AutoPeaks(approximate=False), 50,000 × 384", seconds, unit="s")
    yield from report_peer("Faiss IndexFlatL2", create_faiss_search(), X, seconds, 2.5, 5)


def measure_umap_hdbscan():
    X = make_embeddings(20_000)
    seconds = measure_time(partial(AutoPeaks().fit, X), repeats=1)
    yield expect_at_most("AutoPeaks(), 20,000 × 384", seconds, unit="s")
    yield from report_peer("UMAP with HDBSCAN", create_umap_hdbscan_fit(), X, seconds)


def compute_recall(X):
    """Return the fraction of true neighbours that the default search finds, for 500 rows."""
    index = build_unique_points(X, approximate="auto").index
    probes = np.arange(0, index.size, index.size // 500)
    found = index.query(index.points[probes], NEIGHBOR_COUNT + 1).distances[:, 1:]
    exact = index.probe_neighbors(probes, NEIGHBOR_COUNT + 1).distances
    return float(np.mean(found <= exact[:, -1:]))


def measure_default_fit():
    X = make_embeddings(200_000)
    model = AutoPeaks()
    seconds = measure_time(partial(model.fit, X), repeats=1)
    yield expect_at_most("AutoPeaks(), 200,000 × 384", seconds, unit="s")
    predict_seconds = measure_time(partial(model.predict, X[::-1]), repeats=1)
    yield expect_at_most("  predict", predict_seconds / seconds, 1, unit="of the fit")
    yield expect_at_least("  recall of the 24 nearest", compute_recall(X))
    yield from report_peer("EVōC", create_evoc_fit(), X, seconds, 3, 6)

    X = make_embeddings(1_000_000)
    durations = []
    fit = partial(AutoPeaks().fit, X)
    megabytes = measure_peak_memory(lambda: durations.append(measure_time(fit, repeats=1)))
    yield expect_at_most("AutoPeaks(), 1,000,000 × 384", durations[0], unit="s")
    yield expect_at_most("  against 200,000 rows", durations[0] / seconds, 7, unit="times as long")
    memory = 1 + megabytes * 1e6 / X.nbytes
    yield expect_at_most("  peak memory, with the input", memory, 3, unit="times the input")


def measure_curves():
    rng = np.random.default_rng(0)
    X = np.tanh(rng.standard_normal((200_000, 1)) @ rng.standard_normal((1, 64)))
    X = X.astype(np.float32)
    single, double = (
        measure_time(partial(AutoPeaks().fit, rows), repeats=2) for rows in (X, X.astype(float))
    )
    name = "float32 rows along a curve, 200,000 × 64"
    yield expect_at_most(name, single / double, 1.2, unit="of float64's time")


def measure_approximation_quality():
    """The labelled sets are too small to be approximated, so the limits are scaled to each."""
    name = "mean adjusted Rand index lost, comparing with 1/8 of the rows"
    if (score := import_score_tool()) is None:
        yield expect_at_most(name, None, 0.01, unit="")
        return
    losses = []
    for data in score.datasets(SHARED / "data" / "wide"):
        exact_score = score.auto(partial(AutoPeaks, approximate=False), data)
        limits = {"COMPARED_COUNT": len(data.points) // 8, "MIN_COMPARED_PER_NEIGHBOR": 4}
        with (
            patch.multiple(approximate, MIN_POINT_COUNT=0, **limits),
            patch.object(norm_index, "FINE_CELL_SIZE", 32),
        ):
            losses.append(exact_score - score.auto(partial(AutoPeaks, approximate=True), data))
    yield expect_at_most(name, float(np.mean(losses)), 0.01, unit="")
