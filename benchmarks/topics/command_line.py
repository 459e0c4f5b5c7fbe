"""The command's start-up, and the cost of a million rows in and out."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.harness import (
    expect_at_most,
    make_mixture,
    measure_mixture_baseline_time,
    measure_time,
)
from crestline import AutoPeaks

IMPORT_UNIT = "times the imports"


def measure_python_time(*arguments, repeats=5, **environment):
    """Return the seconds of the fastest of `repeats` new Python processes."""
    command = [sys.executable, *map(str, arguments)]
    run = partial(subprocess.run, command, capture_output=True, check=True)
    return measure_time(partial(run, env=os.environ | environment), repeats)


def measure_cluster_time(points, **options):
    """Return the seconds of `crestline cluster` from a CSV of `points` to another."""
    with tempfile.TemporaryDirectory() as directory:
        input_path = Path(directory, "in.csv")
        # Seventeen digits, as pandas writes them, are the slowest to read.
        np.savetxt(input_path, points, "%.17g", ",", header="x,y", comments="")
        arguments = ["cluster", input_path, "-o", Path(directory, "out.csv")]
        return measure_python_time("-m", "crestline", *arguments, **options)


def run_benchmark():
    import_time = measure_python_time("-c", "import sklearn.cluster, numba")

    def compare_with_imports(name, seconds, threshold):
        name = f"{name} ({seconds:.2f} s)"
        return expect_at_most(name, seconds / import_time, threshold, unit=IMPORT_UNIT)

    small_time = measure_cluster_time(make_mixture(3_000, 2))
    yield compare_with_imports("3,000 rows", small_time, 1.5)
    for arguments in (["--help"], ["cluster", "--help"]):
        help_time = measure_python_time("-m", "crestline", *arguments)
        yield compare_with_imports(" ".join(arguments), help_time, 0.3)
    with tempfile.TemporaryDirectory() as cache:
        first_time = measure_cluster_time(make_mixture(3_000, 2), repeats=1, NUMBA_CACHE_DIR=cache)
    yield compare_with_imports("the first run ever", first_time, 10)

    X = make_mixture(1_000_000, 2)
    total_time = measure_cluster_time(X, repeats=2)
    fit_time = measure_time(partial(AutoPeaks().fit, X), repeats=2)
    yield expect_at_most(
        f"a CSV of 1,000,000 × 2 in and out ({total_time:.1f} s), less the fit and start-up",
        (total_time - fit_time - small_time) / measure_mixture_baseline_time(*X.shape),
        1,
    )
