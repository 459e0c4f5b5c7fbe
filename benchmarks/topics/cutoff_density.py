"""The speed of DensityPeaks with the cutoff density, in 2 to 8 columns."""

from functools import partial

from benchmarks.harness import (
    expect_at_most,
    make_mixture,
    measure_mixture_baseline_time,
    measure_time,
)
from crestline import DensityPeaks

# Rows, columns, cutoff, threshold, goal. The first cutoff of each pair gives about 50 neighbors,
# and the second 2% of the rows.
CASES = [
    (1_000_000, 2, 0.1202, 0.13, 0.05),
    (1_000_000, 2, 2.641, 0.45, 0.15),
    (1_000_000, 3, 0.4413, 0.14, 0.06),
    (1_000_000, 3, 3.862, 1.1, 0.3),
    (200_000, 5, 1.805, 0.24, 0.08),
    (200_000, 5, 5.397, 0.70, 0.2),
    (100_000, 8, 3.641, 0.30, 0.08),
    (100_000, 8, 7.179, 0.45, 0.11),
]


def run_benchmark():
    for row_count, column_count, cutoff, threshold, goal in CASES:
        model = DensityPeaks(20, density="cutoff", cutoff=cutoff)
        fit_time = measure_time(partial(model.fit, make_mixture(row_count, column_count)))
        baseline_time = measure_mixture_baseline_time(row_count, column_count)
        name = f"{row_count:,} × {column_count}, cutoff {cutoff} ({fit_time:.2f} s)"
        yield expect_at_most(name, fit_time / baseline_time, threshold, goal)
