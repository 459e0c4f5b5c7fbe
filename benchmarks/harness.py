"""What every benchmark topic uses: inputs, the unit of speed, and measurement functions."""

import ctypes
import functools
import importlib
import math
import re
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared"  # The labelled public data sets, if they are present.
THREADS = 2


class Measurement(NamedTuple):
    name: str
    value: float | None  # None if a peer, a data set or a tool that it needs is missing.
    threshold: float | None = None  # None for a figure that is only reported.
    goal: float | None = None
    unit: str = ""
    higher_is_better: bool = False

    @property
    def failure(self):
        """The reason that this measurement fails the run, or an empty string."""
        if self.value is None or math.isnan(self.value):
            return "NOT MEASURED"
        if self.threshold is None:
            return ""
        excess = self.value - self.threshold
        return "MISSED" if (excess < 0 if self.higher_is_better else excess > 0) else ""


def expect_at_most(name, value, threshold=None, goal=None, unit="relative time"):
    return Measurement(name, value, threshold, goal, unit)


def expect_at_least(name, value, threshold=None, goal=None, unit=""):
    return Measurement(name, value, threshold, goal, unit, higher_is_better=True)


def make_mixture(row_count, column_count, seed=0):
    """Return twenty Gaussians of deviation 2 in a cube of side 100, in random row order."""
    rng = np.random.default_rng(seed)
    means = rng.uniform(0, 100, (20, column_count))
    offsets = means[rng.integers(0, 20, row_count)]
    return offsets + 2 * rng.standard_normal((row_count, column_count))


def make_few_labels(X, class_count=20):
    """Label two rows for each class: evenly spaced rows, paired along the first column."""
    y = np.full(len(X), -1)
    rows = np.linspace(0, len(X) - 1, 2 * class_count).astype(int)
    y[rows[np.argsort(X[rows, 0])]] = np.arange(2 * class_count) // 2
    return y


def measure_time(function, repeats=3):
    """Return the seconds of the fastest of `repeats` calls, which excludes compilation."""
    durations = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        durations.append(time.perf_counter() - start)
    return min(durations)


def measure_baseline_time(points, repeats=3):
    """Return the unit of relative time: SciPy's time to find each row's 20 nearest neighbors."""
    return measure_time(lambda: cKDTree(points).query(points, 21, workers=THREADS), repeats)


@functools.cache
def measure_mixture_baseline_time(row_count, column_count):
    return measure_baseline_time(make_mixture(row_count, column_count))


def read_process_memory(field="VmHWM"):
    """Return this process's peak memory in MB (Linux). `getrusage` would count its parent's."""
    status = Path("/proc/self/status").read_text()
    return int(re.search(rf"{field}:\s+(\d+)", status)[1]) * 1024 / 1e6


def measure_peak_memory(function):
    """Return the peak memory, in MB, that `function()` adds to this process."""
    ctypes.CDLL(None).malloc_trim(0)  # Otherwise memory freed earlier is reused uncounted.
    Path("/proc/self/clear_refs").write_text("5")  # Resets the high-water mark.
    before = read_process_memory("VmRSS")
    function()
    return read_process_memory() - before


def measure_subprocess_memory(setup, statement):
    """Return the peak MB that `statement` adds in a new process that has run `setup`."""
    measurement = f"print(measure_peak_memory(lambda: exec({statement!r}, globals())))"
    program = f"from benchmarks.harness import *\n{setup}\n{measurement}"
    output = subprocess.check_output([sys.executable, "-c", program], cwd=ROOT, text=True)
    return float(output.split()[-1])


def import_optional(name):
    """Return a peer's module, or None if it is not installed."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def import_score_tool():
    """Return the scoring module that comes with the labelled data sets, or None without them."""
    sys.path.append(str(SHARED / "tools"))
    return import_optional("score")


def compute_mean_score(task, make_estimator, max_rows=math.inf):
    """Return the mean score of `task` ("auto", "known-k" or "few-labels") on the labelled sets."""
    if (score := import_score_tool()) is None:
        return None
    datasets = (data for data in score.datasets() if len(data.points) <= max_rows)
    return float(np.mean([score.TASKS[task](make_estimator, data) for data in datasets]))
