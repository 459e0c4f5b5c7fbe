"""The time of DensityPeaks' center rules, halo and outlier scores after a fit."""

from functools import partial

from benchmarks.harness import expect_at_most, make_mixture, measure_time
from crestline import DensityPeaks


def run_benchmark():
    X = make_mixture(1_000_000, 2)
    model = DensityPeaks(20, density="cutoff", cutoff=0.1202)  # About 50 neighbors per row.
    fit_time = measure_time(partial(model.fit, X))
    for changes, threshold in [
        ({"n_clusters": 10}, 0.1),
        ({"centers": "jump"}, None),
        ({"centers": "containment"}, None),
        ({"halo": True}, None),
    ]:
        recut_time = measure_time(partial(model.recut, **changes))
        name = f"recut({changes}) of the cutoff density, 1,000,000 × 2 ({recut_time:.3f} s)"
        yield expect_at_most(name, recut_time / fit_time, threshold, unit="of the fit")
    score_time = measure_time(partial(model.score_outliers, X + 0.01), repeats=1)
    yield expect_at_most("score_outliers of 1,000,000 rows, first call", score_time, unit="s")
