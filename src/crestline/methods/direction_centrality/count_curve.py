"""The cluster count as a function of `ratio`, and the search for a ratio with a given count."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.errors import ParameterError
from crestline.methods.backend import Backend, PointArray
from crestline.methods.direction_centrality.boundaries import (
    BoundaryClusters,
    SweepStep,
    compute_quantile_index,
)

_MAX_POINTS_FOR_FINE_CURVE = 50_000  # Each ratio costs about a sixth of the time of a fit.
_COARSE_RATIOS = np.array([1, *range(5, 90, 5), *range(90, 98, 2), 98, 99, 100]) / 100
_MAX_POINTS_FOR_EXHAUSTIVE_SEARCH = 1000
_MAX_REFINED_INTERVALS = 4  # Per iteration, if the search is not exhaustive.
_MAX_LISTED_RUNS = 12


class CountCurve(NamedTuple):
    """The number of clusters at each of several ascending ratios."""

    ratios: FloatArray
    counts: IntArray


class RatioRange(NamedTuple):
    """Consecutive ratios that give the same count."""

    length: float
    middle: float


class RatioSweep(NamedTuple):
    """The clusters that one set of centrality scores gives at different ratios."""

    backend: Backend
    scores: PointArray
    greedy: bool

    def iterate_steps(
        self, ratios: Iterable[float], sample: IntArray | None = None
    ) -> Iterator[SweepStep]:
        """Yield the count, and the labels of the points `sample`, at each ascending ratio."""
        sample = np.empty(0, np.int64) if sample is None else sample
        thresholds = self._compute_thresholds(ratios)
        return self.backend.sweep_boundaries(self.scores, thresholds, self.greedy, sample)

    def cut_at_ratio(self, ratio: float) -> BoundaryClusters:
        (threshold,) = self._compute_thresholds([ratio])
        return self.backend.cut_at_boundaries(self.scores, threshold, self.greedy)

    def _compute_thresholds(self, ratios: Iterable[float]) -> FloatArray:
        count = self.backend.sum_points(lambda s: int(np.count_nonzero(~np.isnan(s))), self.scores)
        ranks = [compute_quantile_index(ratio, count) for ratio in ratios]
        return self.backend.select_order_statistics(self.scores, ranks) if ranks else np.empty(0)


def compute_count_curve(sweep: RatioSweep, ratios: FloatArray | None = None) -> CountCurve:
    """Return the counts at `ratios`: by default every hundredth, or fewer for many points."""
    if ratios is None:
        is_small = sweep.backend.point_count <= _MAX_POINTS_FOR_FINE_CURVE
        ratios = np.arange(1, 101) / 100 if is_small else _COARSE_RATIOS
    counts = [step.cluster_count for step in sweep.iterate_steps(ratios)]
    return CountCurve(ratios, np.array(counts, np.int64))


def find_longest_range(curve: CountCurve, count: int) -> RatioRange | None:
    """Return the longest run with `count`; of equal ones the last, which has most interior."""
    edges = np.flatnonzero(np.diff(curve.counts == count, prepend=False, append=False))
    if not len(edges):
        return None
    starts, stops = edges.reshape(-1, 2).T
    limits = np.append(0, curve.ratios)
    lengths = np.round(limits[stops] - limits[starts], 12)
    best = np.flatnonzero(lengths == lengths.max())[-1]
    return RatioRange(lengths[best], float(curve.ratios[(starts[best] + stops[best]) // 2]))


def _refine_curve(sweep: RatioSweep, curve: CountCurve, count: int) -> CountCurve:
    """Insert ratios into `curve`, one decimal digit at a time, until one gives `count`."""
    point_count = sweep.backend.point_count
    step = 0.1
    while count not in curve.counts and step * point_count > 1:
        step /= 10
        previous_ratios = np.append(0, curve.ratios[:-1])
        previous_counts = np.append(1, curve.counts[:-1])  # One interior point is one cluster.
        widths = curve.ratios - previous_ratios
        intervals = np.flatnonzero(widths > 1.5 * step)
        if point_count > _MAX_POINTS_FOR_EXHAUSTIVE_SEARCH:
            intervals = intervals[widths[intervals] < 10.5 * step]
            # Twice the distance from `count` to the range between an interval's two counts.
            distances = np.abs(previous_counts - count) + np.abs(curve.counts - count)
            distances -= np.abs(previous_counts - curve.counts)
            order = np.lexsort((-intervals, distances[intervals]))
            intervals = intervals[order[:_MAX_REFINED_INTERVALS]]
        inserted = np.round(previous_ratios[intervals, None] + step * np.arange(1, 10), 12)
        inserted = np.sort(inserted[inserted < curve.ratios[intervals, None]])
        ratios, counts = np.hstack([curve, compute_count_curve(sweep, inserted)])
        order = np.argsort(ratios)
        curve = CountCurve(ratios[order], counts[order].astype(np.int64))
    return curve


def find_ranges_with_count(
    sweeps: Sequence[RatioSweep], count: int, primary_count: int
) -> list[RatioRange | None]:
    """Return the longest range with `count` for each of the leading sweeps; at least one exists.

    Finer ratios, and sweeps after the first `primary_count`, are tried only until one is found.
    """
    curves = [compute_count_curve(sweep) for sweep in sweeps[:primary_count]]
    for position, sweep in enumerate(sweeps):
        if any(count in curve.counts for curve in curves):
            break
        if position >= primary_count:
            curves.append(compute_count_curve(sweep))
        curves[position] = _refine_curve(sweep, curves[position], count)
    ranges = [find_longest_range(curve, count) for curve in curves]
    if not any(ranges):
        available = np.unique(np.concatenate([curve.counts for curve in curves]))
        raise ParameterError(
            t"No ratio was found that gives {'n_clusters':parameter}={count}. The available counts "
            t"are {_format_counts(available, count)}. Ask for one of those, or set another "
            t"{'n_neighbors':parameter}."
        )
    return ranges


def _format_counts(counts: IntArray, requested: int) -> str:
    """Format sorted counts as "1 to 4, 7", listing only the runs nearest to `requested`."""
    runs = np.split(counts, np.flatnonzero(np.diff(counts) > 1) + 1)
    nearest = sorted(runs, key=lambda run: np.abs(run - requested).min())[:_MAX_LISTED_RUNS]
    texts = [
        f"{run[0]} to {run[-1]}" if len(run) > 2 else ", ".join(map(str, run))
        for run in sorted(nearest, key=min)
    ]
    return ", ".join(texts) + (" and more distant ones" if len(runs) > _MAX_LISTED_RUNS else "")
