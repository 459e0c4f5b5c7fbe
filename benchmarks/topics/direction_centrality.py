"""The quality of DirectionCentrality, and the time of its parameter selection on small data."""

from functools import partial

from benchmarks.harness import (
    compute_mean_score,
    expect_at_least,
    expect_at_most,
    import_score_tool,
    make_mixture,
    measure_time,
)
from crestline import DirectionCentrality

DENOISING_OPTIONS = {"n_neighbors": 30, "ratio": 0.85, "denoise": "lof", "noise_ratio": 0.2}


def run_benchmark():
    fit_time = measure_time(partial(DirectionCentrality().fit, make_mixture(300, 2)))
    yield expect_at_most("DirectionCentrality(), 300 × 2", fit_time, unit="s")
    mean_score = compute_mean_score("auto", DirectionCentrality)
    yield expect_at_least("DirectionCentrality(), mean ARI", mean_score, 0.69, 0.74)
    if tool := import_score_tool():
        for name in "cdc/ds10", "cdc/ds11":
            score = tool.auto(partial(DirectionCentrality, **DENOISING_OPTIONS), tool.load(name))
            yield expect_at_least(f"denoised {name}, ARI", score, 0.95)
