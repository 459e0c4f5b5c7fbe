"""Each option and each step after a fit, from Python and the command line, at three sizes.

Nothing here has a threshold: the table shows which step is disproportionately slow.
"""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.base import clone

import crestline
from benchmarks.distributions import make_curves, make_uneven_clusters
from benchmarks.harness import expect_at_most, make_few_labels, measure_peak_memory, measure_time
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks

SIZES = 300, 30_000, 1_000_000
SMALL_SIZES = SIZES[:2]  # For work that must visit a fixed fraction of all pairs.
make_2d = partial(make_uneven_clusters, column_count=2)
make_3d = partial(make_uneven_clusters, column_count=3)


def make_64d(row_count):
    return make_curves(row_count, 64).astype(np.float32)


FITS = [
    (AutoPeaks(), make_2d, SIZES),
    (AutoPeaks(10, noise=True), make_2d, SIZES),
    (AutoPeaks(n_neighbors=300), make_2d, SMALL_SIZES),
    (AutoPeaks(), make_64d, SIZES),
    (AutoPeaks(approximate=True), make_64d, SMALL_SIZES),
    *((AutoPeaks(metric=name), make_3d, SIZES) for name in ("manhattan", "chebyshev", "cosine")),
    (AutoPeaks(metric="correlation"), partial(make_uneven_clusters, column_count=4), SIZES),
    (AutoPeaks(metric="minkowski", metric_params={"p": 3}), make_2d, SIZES),
    (AutoPeaks(metric="periodic", metric_params={"box": 30}), make_2d, SIZES),
    (AutoPeaks(metric="geographic"), make_2d, SIZES),
    (AutoPeaks(metric="canberra"), make_2d, SMALL_SIZES),
    (DensityPeaks(), make_2d, SIZES),
    (DensityPeaks(density="cutoff", centers="containment"), make_2d, SIZES),
    (DensityPeaks(density="knn", centers="jump"), make_2d, SIZES),
    (DensityPeaks(10, follow="gamma"), make_2d, SIZES),
    (DensityPeaks(30, halo=True), make_2d, SIZES),
    (DensityPeaks(10, cutoff_quantile=1e-5), make_2d, SIZES),
    (DensityPeaks(metric="geographic"), make_2d, SMALL_SIZES),
    (DensityPeaks(), make_64d, SMALL_SIZES),
    (DirectionCentrality(), make_2d, SIZES),
    (DirectionCentrality(), make_3d, SIZES),
    (DirectionCentrality(n_neighbors=20, ratio=0.9, linking="greedy"), make_2d, SIZES),
    (DirectionCentrality(n_neighbors=20, ratio=0.9, denoise="lof"), make_2d, SIZES),
    (DirectionCentrality(n_neighbors=20, ratio=0.9, denoise="rknn"), make_2d, SIZES),
    (DirectionCentrality(n_neighbors=20, ratio=0.9, measure="hull"), make_3d, SMALL_SIZES),
    (SeededPeaks(), make_2d, SIZES),
    (SeededPeaks(discover=True), make_2d, SIZES),
    (SeededPeaks(), make_64d, SIZES),
]
COMMANDS = [
    "cluster in.csv -o out.csv",
    "cluster in.csv -o out.parquet --method peaks --save model",
    "cluster in.csv -o out.csv --method cdc --plot out.png",
    "cluster in.csv -o out.xlsx --report out.html",
    "cluster in.csv -o out.csv --geo x,y --summary spots.geojson",
    "cluster in.csv -o out.csv --labels kind",
    "predict model in.csv -o out.csv",
    "suggest in.csv --count 20 -o out.csv",
]


def measure_step(name, row_count, function):
    """Time a step. Small sizes come first and repeat, which compiles kernels for the largest."""
    repeats = 1 if row_count == SIZES[-1] else 2
    durations = []
    memory = measure_peak_memory(lambda: durations.append(measure_time(function, repeats)))
    return expect_at_most(name, durations[0], unit=f"s for {row_count:,} rows, {memory:.0f} MB")


def iterate_steps_after_fit(model, X, directory):
    yield "predict", lambda: model.predict(X + 1e-3)
    yield "score_outliers", lambda: model.score_outliers(X + 1e-3)
    if hasattr(model, "predict_proba"):
        yield "predict_proba", lambda: model.predict_proba(X + 1e-3)
    if hasattr(model, "estimate_stability"):
        yield "estimate_stability", model.estimate_stability
    yield "describe_clusters", lambda: crestline.describe_clusters(model, X)
    if hasattr(model, "recut"):
        change = {"ratio": 0.8} if isinstance(model, DirectionCentrality) else {"n_clusters": 5}
        yield "recut", lambda: model.recut(**change)
    yield "save", lambda: crestline.save(model, directory / "saved")
    yield "load", lambda: crestline.load(directory / "saved")
    yield "plot", lambda: crestline.plot.overview(model).savefig(directory / "plot.png")
    yield "report", lambda: crestline.report(model, directory / "report.html")


def measure_commands(X, directory):
    kinds = ["" if label < 0 else f"class {label}" for label in make_few_labels(X)]
    lines = (f"{x:.6f},{y:.6f},{kind}\n" for (x, y), kind in zip(X, kinds, strict=True))
    (directory / "in.csv").write_text("x,y,kind\n" + "".join(lines))
    for command in COMMANDS:
        arguments = [sys.executable, "-m", "crestline", *command.split()]
        run = partial(subprocess.run, arguments, cwd=directory, check=True, capture_output=True)
        yield expect_at_most(command, measure_time(run, 1), unit=f"s for {len(X):,} rows")


def run_benchmark():
    for model, make_points, sizes in FITS:
        for X in map(make_points, sizes):
            name = f"{' '.join(repr(model).split())}, {X.shape[1]}-D"
            yield measure_step(name, len(X), partial(clone(model).fit, X, make_few_labels(X)))
    with tempfile.TemporaryDirectory() as directory:
        for X in map(make_2d, SIZES):
            yield measure_step("suggest", len(X), partial(crestline.suggest, X, 20))
            for estimator in AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks:
                model = estimator().fit(X, make_few_labels(X))
                for step, function in iterate_steps_after_fit(model, X, Path(directory)):
                    yield measure_step(f"{estimator.__name__}: {step}", len(X), function)
            yield from measure_commands(X, Path(directory))
