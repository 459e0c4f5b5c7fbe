"""Selecting `k` and `ratio`: the best-separated clusters that are stable as `ratio` grows."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.methods.auto_peaks.driver import find_default_clusters
from crestline.methods.backend import Backend, sample_indices
from crestline.methods.direction_centrality.count_curve import (
    CountCurve,
    RatioSweep,
    find_longest_range,
    find_ranges_with_count,
)
from crestline.methods.direction_centrality.separation import (
    SeparationGraph,
    correct_undersampled_clusters,
)
from crestline.methods.local_backend import LocalBackend

SAMPLE_SIZE = 8192  # Enough to detect a cluster that has half a percent of the points.
_MIN_VALIDITY = 0.08  # The best cut of 200 or more points without clusters scores less.
_MIN_CLARITY = 0.5  # A large and a small cluster also score little, but both are this clear.


class _SearchGrid(NamedTuple):
    """The candidates for up to `max_point_count` points. Larger data gets fewer."""

    max_point_count: float
    neighbor_counts: tuple[int, ...]
    percentages: tuple[int, ...]


_FALLBACK_NEIGHBOR_COUNTS = 16, 8, 4, 3, 2  # Fewer neighbors give more clusters.
_COARSE_PERCENTAGES = 2, 10, 30, 50, 70, 80, 90, 95, 99
_SEARCH_GRIDS = (
    _SearchGrid(2_500, (6, 12, 24, 48, 96), (*range(2, 100, 2), 99)),
    _SearchGrid(10_000, (12, 32, 96), (2, *range(5, 90, 5), 88, 91, 94, 97, 99)),
    _SearchGrid(30_000, (24, 96), _COARSE_PERCENTAGES),
    _SearchGrid(np.inf, (32,), _COARSE_PERCENTAGES),
)


def _get_search_grid(point_count: int) -> _SearchGrid:
    return next(grid for grid in _SEARCH_GRIDS if point_count <= grid.max_point_count)


def list_neighbor_counts(point_count: int, n_clusters: int | None = None) -> list[int]:
    """Return the values of `k` to try. With `n_clusters`, fallbacks follow the primary ones."""
    counts = _get_search_grid(point_count).neighbor_counts
    # With half the points as neighbors, no boundary is local.
    primary = [k for k in counts if 2 * k < point_count] or [counts[0]]
    fallbacks = [k for k in _FALLBACK_NEIGHBOR_COUNTS if k not in primary and k < point_count]
    return primary if n_clusters is None else primary + fallbacks


def make_consecutive(labels: IntArray) -> IntArray:
    """Renumber non-negative labels so that none is unused."""
    return (np.cumsum(np.bincount(labels) > 0, dtype=np.int32) - 1)[labels]


class _ValidityScorer:
    """Scores the clusterings of a backend's points on a fixed sample."""

    def __init__(self, backend: Backend) -> None:
        self._point_count = backend.point_count
        self._sample = sample_indices(backend.point_count, SAMPLE_SIZE)
        self._index = backend.gather_index(self._sample)
        self._graph = SeparationGraph(self._index)

    def has_density_valley(self) -> bool:
        """Return whether AutoPeaks finds more than one cluster in the sample."""
        return find_default_clusters(LocalBackend.from_index(self._index))[1] > 1

    def score_ratios(self, sweep: RatioSweep, ratios: FloatArray) -> tuple[FloatArray, BoolArray]:
        """Return each ratio's validity score, and whether it has at least two clear clusters."""
        scores = np.zeros(len(ratios))
        is_clear = np.zeros(len(ratios), bool)
        steps = list(sweep.iterate_steps(ratios, self._sample))
        labelings = [make_consecutive(step.sample_labels) for step in steps]
        for i, step in enumerate(steps):
            if step.cluster_count == 1:
                continue
            separation = self._graph.measure_separation(labelings[i])
            if len(self._sample) < self._point_count:
                adjacent = labelings[max(i - 1, 0) : i] + labelings[i + 1 : i + 2]
                separation = correct_undersampled_clusters(separation, labelings[i], adjacent)
            # The penalty per cluster accounts for fragments that are too small to be sampled.
            score = separation.compute_information() - (step.cluster_count - 1) / self._point_count
            scores[i] = round(score, 9)  # Ties then remain ties in any unit of length.
            is_clear[i] = np.count_nonzero(separation.clarity >= _MIN_CLARITY) > 1
        return scores, is_clear


def select_sweep_and_ratio(
    sweeps: Sequence[RatioSweep], ratio: float | None, n_clusters: int | None
) -> tuple[int, float]:
    """Return the position of the best sweep and its ratio, subject to `ratio` or `n_clusters`."""
    if ratio is not None:
        return _select_best_candidate(sweeps, dict.fromkeys(range(len(sweeps)), float(ratio)))
    if n_clusters == 1 and next(sweeps[0].iterate_steps([1.0])).cluster_count == 1:
        return 0, 1.0
    if n_clusters is not None:
        primary_count = len(list_neighbor_counts(sweeps[0].backend.point_count))
        ranges = enumerate(find_ranges_with_count(sweeps, n_clusters, primary_count))
        return _select_best_candidate(sweeps, {i: found.middle for i, found in ranges if found})
    return _select_most_stable(sweeps) or (len(sweeps) // 2, 1.0)


def _select_best_candidate(
    sweeps: Sequence[RatioSweep], ratio_by_sweep: dict[int, float]
) -> tuple[int, float]:
    if len(ratio_by_sweep) == 1:
        return ratio_by_sweep.popitem()
    scorer = _ValidityScorer(sweeps[0].backend)
    return max(
        ratio_by_sweep.items(),
        key=lambda item: scorer.score_ratios(sweeps[item[0]], np.array([item[1]]))[0][0],
    )


def _select_most_stable(sweeps: Sequence[RatioSweep]) -> tuple[int, float] | None:
    """Maximize the validity score, smoothed over adjacent ratios. None means one cluster."""
    backend = sweeps[0].backend
    if backend.point_count < 2:
        return None
    scorer = _ValidityScorer(backend)
    ratios = np.array(_get_search_grid(backend.point_count).percentages) / 100
    # Clusters are not expected to persist across the long steps of a coarse grid.
    smoothing = np.minimum(0.005 / np.diff(ratios), 0.25)
    candidates = []
    for position, sweep in enumerate(sweeps):
        scores, is_clear = scorer.score_ratios(sweep, ratios)
        is_significant = scores > np.where(is_clear, 0, _MIN_VALIDITY)
        corrections = smoothing * np.diff(scores)
        scores[1:] -= corrections
        scores[:-1] += corrections
        scores = np.where(is_significant, np.round(scores, 9), -np.inf)
        best_range = find_longest_range(CountCurve(ratios, scores == scores.max()), True)
        if is_significant.any() and best_range:
            length, ratio = best_range
            candidates.append((scores.max(), length, position, ratio, is_clear[ratios == ratio][0]))
    if not candidates:
        return None
    *_, position, ratio, has_clear_clusters = max(candidates)
    # The segments of an elongated cluster have few cut edges, so they score well without a valley.
    return (position, ratio) if has_clear_clusters or scorer.has_density_valley() else None
