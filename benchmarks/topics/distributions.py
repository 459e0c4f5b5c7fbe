"""Every default fit on each distribution: its relative time, and its growth from n to 10n rows."""

from functools import partial

from benchmarks.distributions import DISTRIBUTIONS, make_map_points
from benchmarks.harness import (
    SHARED,
    expect_at_most,
    make_few_labels,
    measure_baseline_time,
    measure_time,
)
from crestline import AutoPeaks, DensityPeaks, DirectionCentrality, SeededPeaks

ESTIMATORS = DensityPeaks, DirectionCentrality, AutoPeaks, SeededPeaks


def measure_fits(X, repeats):
    """Return each estimator's seconds, and the baseline's."""
    fits = [partial(estimator().fit, X, make_few_labels(X)) for estimator in ESTIMATORS]
    return [measure_time(fit, repeats) for fit in fits], measure_baseline_time(X, repeats)


def measure_distribution(make_points, column_count):
    small_times, small_baseline = measure_fits(make_points(100_000, column_count), repeats=2)
    large_times, large_baseline = measure_fits(make_points(1_000_000, column_count), repeats=1)
    distribution = make_points.__name__.removeprefix("make_")
    for estimator, small, large in zip(ESTIMATORS, small_times, large_times, strict=True):
        name = f"{estimator.__name__}, {distribution}, {column_count}-D"
        worst = max(small / small_baseline, large / large_baseline)
        yield expect_at_most(f"{name} ({small:.2f} s, {large:.2f} s)", worst, 4)
        yield expect_at_most("    from 100,000 to 1,000,000 rows", large / small, 20, unit="times")


def run_benchmark():
    for column_count in 2, 3:
        for make_points in DISTRIBUTIONS:
            yield from measure_distribution(make_points, column_count)
    if SHARED.exists():
        yield from measure_distribution(make_map_points, 2)
    else:
        yield expect_at_most("map points", None, 4)
