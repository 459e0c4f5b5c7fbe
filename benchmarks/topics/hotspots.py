"""Hot spots: the time for a million points, false alarms, and planted spots on a slope."""

from functools import partial

import numpy as np

from benchmarks.harness import SHARED, expect_at_least, expect_at_most, measure_time
from crestline import AutoPeaks, find_hotspots

METERS_PER_DEGREE = np.array([111_195, 85_180])  # At 40° north.
SOUTHWEST = np.array([40, -74])
SIZE = np.array([0.2, 0.26])  # In degrees: 22 km each way.
# Name, number of draws, and a function that returns points in the unit square and their weights.
SPOTLESS_MAPS = [
    ("300 uniform points", 400, lambda rng: (rng.random((300, 2)), None)),
    ("3,000 uniform points", 200, lambda rng: (rng.random((3_000, 2)), None)),
    ("30,000 uniform points", 40, lambda rng: (rng.random((30_000, 2)), None)),
    ("one road", 100, lambda rng: (rng.random((3_000, 2)) @ [[1, 0.6], [0, 0.001]], None)),
    ("a slope up to an edge", 100, lambda rng: (rng.beta([1, 2], 1, (3_000, 2)), None)),
    ("repeated addresses", 100, lambda rng: (rng.random((2_000, 2)), rng.geometric(0.2, 2_000))),
    ("lognormal weights", 100, lambda rng: (rng.random((2_000, 2)), rng.lognormal(0, 1, 2_000))),
]


def make_planted_spots(rng, background_count, spot_size, deviation):
    """Return nine spots on a background that gets denser eastward, and their centers."""
    background = np.column_stack([rng.random(background_count), rng.beta(2, 1, background_count)])
    grid = np.indices((3, 3)).reshape(2, -1).T
    centers = SOUTHWEST + SIZE * (grid + rng.uniform(0.3, 0.7, grid.shape)) / 3
    offsets = rng.normal(0, deviation, (spot_size, *centers.shape)) / METERS_PER_DEGREE
    return np.vstack([SOUTHWEST + SIZE * background, *(centers + offsets)]), centers


def make_million_pickups(rng):
    """Return New York pickups resampled with 50 m of jitter, or None without the shared data."""
    path = SHARED / "data" / "tables" / "maps" / "uber_new_york.csv"
    if not path.exists():
        return None
    positions = rng.choice(np.loadtxt(path, delimiter=",", skiprows=1), 1_000_000)
    return positions + rng.normal(0, 50, positions.shape) / METERS_PER_DEGREE


def measure_speed(name, X):
    ratio = None
    if X is not None:
        fit_time = measure_time(partial(AutoPeaks(metric="geographic").fit, X), repeats=2)
        search_time = measure_time(partial(find_hotspots, X), repeats=2)
        name += f" ({search_time:.1f} s)"
        ratio = search_time / fit_time
    return expect_at_most(name, ratio, 5, unit="times AutoPeaks' fit")


def run_benchmark():
    rng = np.random.default_rng(2_000)
    yield measure_speed("1,000,000 pickups", make_million_pickups(rng))
    yield measure_speed(
        "1,000,000 points on a slope", make_planted_spots(rng, 991_000, 1_000, 100)[0]
    )
    for name, draw_count, make_map in SPOTLESS_MAPS:
        draws = (make_map(rng) for _ in range(draw_count))
        is_empty = [not find_hotspots(SOUTHWEST + SIZE * X, sample_weight=w) for X, w in draws]
        yield expect_at_least(f"no spot: {name}", 100 * np.mean(is_empty), 95, unit="% of draws")
    for deviation in 30, 100, 300:
        is_found = []
        for _ in range(10):
            X, centers = make_planted_spots(rng, 20_000, 200, deviation)
            offsets = (centers[:, None] - find_hotspots(X).centers) * METERS_PER_DEGREE
            is_found += list((np.linalg.norm(offsets, axis=2) < deviation).any(axis=1))
        name = f"planted spots of 200 rows, deviation {deviation} m"
        yield expect_at_least(name, 100 * np.mean(is_found), 95, unit="% found")
