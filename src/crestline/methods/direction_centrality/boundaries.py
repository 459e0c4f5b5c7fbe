"""Clusters as regions that boundary points enclose, within one index.

A point whose score is NaN is noise, and is neither interior nor boundary.
"""

import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.graph.boundary_sweep import sweep_distance_matrix
from crestline.kernels.sorting import gather_rows
from crestline.neighbors.index import Index

SCORE_TOLERANCE = 1e-12  # Equal scores on a grid stay together, however they were rounded.
# Tangent balls, such as those on opposite sides of a boundary point on a grid, stay linked.
_TANGENCY_FACTOR = 1 + 1e-9
# For a long sweep over few points, one distance matrix is faster than three searches per step.
_MAX_MATRIX_POINTS = 800
_MIN_MATRIX_STEPS = 9


class SweepStep(NamedTuple):
    """The clusters at one threshold of a sweep."""

    cluster_count: int
    sample_labels: IntArray  # A noise point has the label of its nearest interior point.


class BoundaryClusters(NamedTuple):
    """The clusters at one threshold. The arrays are `methods.backend.PointArray`."""

    labels: Any  # From 0, in any order; -1 for noise.
    cluster_count: int
    interior: Any
    reach: Any  # 0 except at interior points.


class _Cut(NamedTuple):
    interior: BoolArray
    boundary: BoolArray
    reach: FloatArray  # -inf except at interior points.
    components: IntArray  # A point of the same component; itself if it is not interior.
    roots: IntArray  # One point of each component.


def compute_quantile_index(quantile: float, score_count: int) -> int:
    """Return the zero-based index of `quantile` among `score_count` sorted scores."""
    return max(math.ceil(quantile * score_count - 1e-9), 1) - 1


def split_by_threshold(scores: FloatArray, threshold: float) -> tuple[BoolArray, BoolArray]:
    """Return masks of the interior and the boundary points. An infinite score is boundary."""
    limit = min(threshold + SCORE_TOLERANCE, np.finfo(float).max)
    return scores <= limit, scores > limit


def link_interior_points(
    index: Index, reach: FloatArray, greedy: bool, previous_components: IntArray | None = None
) -> IntArray:
    """Return the components of the points whose distance is at most the sum of their reaches."""
    if reach.max() == np.inf:  # There is no boundary point.
        return np.where(reach > 0, reach.argmax(), np.arange(len(reach)))
    initial = None if greedy else previous_components
    return index.connect_overlapping_balls(reach * _TANGENCY_FACTOR, initial, greedy)


def sweep_boundaries(
    index: Index, scores: FloatArray, thresholds: FloatArray, greedy: bool, sample: IntArray
) -> Iterator[SweepStep]:
    """Yield the cluster count and the labels of the points `sample` at ascending thresholds."""
    if index.size <= _MAX_MATRIX_POINTS and len(thresholds) >= _MIN_MATRIX_STEPS and not greedy:
        yield from _sweep_matrix(index, scores, thresholds, sample)
        return
    in_sample = np.zeros(index.size, bool)
    in_sample[sample] = True
    for cut in _iterate_cuts(index, scores, thresholds, greedy):
        labels = (
            _attach_points(index, cut, in_sample & ~cut.interior)[sample] if len(sample) else sample
        )
        yield SweepStep(max(len(cut.roots), 1), labels)


def _sweep_matrix(
    index: Index, scores: FloatArray, thresholds: FloatArray, sample: IntArray
) -> Iterator[SweepStep]:
    """Sweep over a distance matrix in score order, where the interior points are a prefix."""
    order = np.argsort(scores, kind="stable")[: np.count_nonzero(~np.isnan(scores))]
    to_scored = index.compute_distance_matrix(np.arange(index.size), order)
    distances = to_scored[order]
    counts = np.array([split_by_threshold(scores, limit)[0].sum() for limit in thresholds])
    padded = np.vstack([distances, np.full(len(order), np.inf)])
    reaches = np.minimum.accumulate(padded[::-1])[::-1][counts] * _TANGENCY_FACTOR
    components = np.empty(reaches.shape, np.int64)
    sweep_distance_matrix(distances, counts, reaches, components)
    nearest = np.zeros(len(sample), np.int64)  # As a position in `order`.
    to_sample = to_scored[sample]
    rows = np.arange(len(sample))
    for start, stop, labels in zip([0, *counts], counts, components, strict=False):
        if start < stop:  # Of equally near points, the one with the lowest index wins.
            added = start + np.argsort(order[start:stop])
            best = added[to_sample[:, added].argmin(axis=1)]
            new = to_sample[rows, best]
            old = to_sample[rows, nearest]
            nearest = np.where(
                (new < old) | ((new == old) & (order[best] < order[nearest])), best, nearest
            )
        yield SweepStep(max(int(np.sum(labels[:stop] == np.arange(stop))), 1), labels[nearest])


def cut_at_boundaries(
    index: Index, scores: FloatArray, threshold: float, greedy: bool
) -> BoundaryClusters:
    """Link the interior points, and give each boundary point its nearest interior point's label."""
    (cut,) = _iterate_cuts(index, scores, [threshold], greedy)
    labels = _attach_points(index, cut, cut.boundary)
    return BoundaryClusters(labels, max(len(cut.roots), 1), cut.interior, np.maximum(cut.reach, 0))


def _iterate_cuts(
    index: Index, scores: FloatArray, thresholds: Iterable[float], greedy: bool
) -> Iterator[_Cut]:
    """As the threshold rises, reaches grow and links appear, so each cut extends the previous."""
    points = np.arange(index.size, dtype=np.int32)
    reach = np.full(index.size, -np.inf)
    nearest_boundary: IntArray = points
    components = None
    for threshold in thresholds:
        interior, boundary = split_by_threshold(scores, threshold)
        stale = gather_rows(interior, nearest_boundary) & (reach < np.inf)
        if components is None or stale.any():
            distances, nearest = index.find_nearest_member(boundary, stale)
            reach = np.where(stale, distances, reach)
            nearest_boundary = np.where(stale, nearest, nearest_boundary)
            components = link_interior_points(index, reach, greedy, components)
        roots = np.flatnonzero(interior & (components == points))
        yield _Cut(interior, boundary, reach, components, roots)


def _attach_points(index: Index, cut: _Cut, query_mask: BoolArray) -> IntArray:
    """Number the components. A query point joins its nearest interior point; others get -1."""
    root_labels = np.full(index.size, -1, np.int32)
    root_labels[cut.roots] = np.arange(len(cut.roots))
    labels = gather_rows(root_labels, cut.components)
    if len(cut.roots) <= 1:
        return np.where(query_mask, 0, labels)
    nearest = index.find_nearest_member(cut.interior, query_mask)[1]
    return np.where(query_mask, gather_rows(labels, nearest), labels)
