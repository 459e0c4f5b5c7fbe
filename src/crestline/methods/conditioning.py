"""Removing two artifacts that make neighbor distances misleading, before automatic clustering.

Near-duplicate rows form tiny, dense groups, so each group is merged into one weighted point. A
coarsely rounded column next to continuous ones forms stripes, so it is dequantized. Both are
detected on a fixed sample of the points, and most data has neither.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.methods.backend import Backend, DerivedPoints, sample_indices
from crestline.neighbors.dequantize import dequantize_points, may_be_quantized

_PROBE_COUNT = 128
_MIN_POINT_COUNT = 20  # Fewer points are too few for either test.
_MAX_GROUP_SIZE = 255
# The gap ratio of a point is the largest ratio of consecutive neighbor distances. The larger a
# group, the more plausibly it is a cluster, and so the larger the ratio that it needs.
_MIN_GAP_RATIO = 10
_GAP_RATIO_PER_MEMBER = 3
# Beyond this many groups, the ratio falls as their spacing in a plane does.
_CROWDED_GROUP_COUNT, _MIN_CROWDED_GAP_RATIO = 300, 4
_LARGE_GROUP_SIZE = 20
_LARGE_GROUP_GAP_RATIO = 1000
_MIN_CLUSTER_SIZE = 5  # Groups of this size are clusters, unless they are many:
_MIN_GROUP_COUNT = 50

_AXIS_ALIGNED_METRICS = "euclidean", "sqeuclidean", "manhattan", "chebyshev", "minkowski"
_LATTICE_SAMPLE_SIZE = 4096
_MAX_SAMPLE_VALUES = 1 << 19
_STEP_TOLERANCE = 1e-3  # Relative. It allows for rescaling in float32.
_NEIGHBOR_RANK = 4
_MIN_RELATIVE_STEP = 1.5  # Over the distance to that neighbor. A cubic grid has at most 1.
_JITTER_BITS = 16  # So few that adding the jitter to a large integer is exact.


def condition_points(backend: Backend, min_point_count: int = 1) -> DerivedPoints:
    """Return the points without the two artifacts, or unchanged if they have neither.

    Points are not merged if fewer than `min_point_count` would remain.
    """
    points = DerivedPoints(backend, lambda values: values, lambda indices: indices, True)
    if backend.metric is None or backend.point_count < _MIN_POINT_COUNT:
        return points
    distances = _probe_distances(backend)
    is_squared = backend.has_squared_distances
    if radius := _find_duplicate_radius(distances, backend.point_count, 2 if is_squared else 1):
        merged = _merge_within_radius(backend, radius)
        if merged.backend.point_count >= max(min_point_count, _NEIGHBOR_RANK + 1):
            points = merged
            distances = _probe_distances(merged.backend)
    if backend.metric.is_native and backend.metric.name in _AXIS_ALIGNED_METRICS:
        spacing = float(np.sort(distances[:, _NEIGHBOR_RANK - 1])[(len(distances) - 1) // 4])
        steps = _find_coarse_steps(points.backend, math.sqrt(spacing) if is_squared else spacing)
        if steps is not None:
            return _compose_derivations(points, _dequantize_columns(points.backend, steps))
    return points


def _compose_derivations(first: DerivedPoints, second: DerivedPoints) -> DerivedPoints:
    return DerivedPoints(
        second.backend,
        lambda values: first.lift(second.lift(values)),
        lambda indices: first.get_original_indices(second.get_original_indices(indices)),
    )


def _probe_distances(backend: Backend) -> FloatArray:
    """Return the sorted neighbor distances of a sample of the points: (n_probes, k).

    The lists are short if longer ones could not show that most points are in a group.
    """
    k = min(max(2 * backend.point_count // _MIN_GROUP_COUNT, _LARGE_GROUP_SIZE), _MAX_GROUP_SIZE)
    k = min(k, backend.max_neighbor_count)
    probes = sample_indices(backend.point_count, _PROBE_COUNT)
    if k > 4 * _LARGE_GROUP_SIZE and not backend.is_distributed:
        distances = backend.query_points(probes, _LARGE_GROUP_SIZE - 1).distances
        # The farthest of any k + 1 points bounds the distance to the k-th neighbor.
        index = backend.gather_index(np.arange(backend.point_count))
        bounds = index.compute_distance_matrix(probes, np.arange(k + 1)).max(axis=1)
        if np.isfinite(bounds).all():
            may_be_grouped = bounds / _LARGE_GROUP_GAP_RATIO >= distances[:, -1] / 2
            may_be_grouped |= _find_gaps(distances, backend.point_count, power=1)[1].any(axis=1)
            if 2 * may_be_grouped.sum() <= len(probes):
                return distances
    return backend.query_points(probes, k).distances


def _find_gaps(distances: FloatArray, point_count: int, power: int) -> tuple[FloatArray, BoolArray]:
    """Return each distance over the next, and whether that ends a group: (n_probes, k - 1)."""
    distances = np.maximum(distances, math.ulp(0.0))
    inverse_ratios = distances[:, :-1] / distances[:, 1:]
    sizes = np.arange(2, distances.shape[1] + 1)
    required = np.maximum(_GAP_RATIO_PER_MEMBER * sizes, _MIN_GAP_RATIO)
    crowding = np.sqrt(np.maximum(point_count / sizes / _CROWDED_GROUP_COUNT, 1))
    required[1:] = np.maximum(required / crowding, _MIN_CROWDED_GAP_RATIO)[
        1:
    ]  # Pairs occur by chance.
    required[sizes >= _LARGE_GROUP_SIZE] = _LARGE_GROUP_GAP_RATIO
    return inverse_ratios, inverse_ratios * required**power <= 1


def _find_duplicate_radius(distances: FloatArray, point_count: int, power: int) -> float | None:
    """Return a radius inside the gap around the groups, if most points are in a tight group.

    The distances are lengths raised to `power`.
    """
    distances = np.maximum(distances[np.isfinite(distances[:, -1])], math.ulp(0.0))
    inverse_ratios, is_gap = _find_gaps(distances, point_count, power)
    grouped = np.flatnonzero(is_gap.any(axis=1))
    if 2 * len(grouped) <= len(distances):
        return None
    ranks = np.where(is_gap, inverse_ratios, 1)[grouped].argmin(axis=1)
    sizes = ranks + 2
    groups_per_point = (np.sum(1 / sizes) + len(distances) - len(grouped)) / len(distances)
    are_few = point_count * groups_per_point < _MIN_GROUP_COUNT
    if are_few and np.median(sizes) >= _MIN_CLUSTER_SIZE:
        return None
    inner = np.median(distances[grouped, ranks])
    outer = np.median(distances[grouped, ranks + 1])
    return float(inner / math.sqrt(inner / outer))


def _merge_within_radius(backend: Backend, radius: float) -> DerivedPoints:
    """Link each point to its nearest predecessor within `radius`, and merge each tree."""
    equal_keys = backend.map_points(np.zeros_like, backend.weights)
    _, distances, nearest_ids = backend.find_nearest_higher(equal_keys)
    parent_ids = backend.map_points(
        lambda lengths, nearest, ids: np.where(lengths <= radius, nearest, ids),
        distances,
        nearest_ids,
        backend.point_ids,
    )
    return backend.merge_points(backend.follow_pointers(parent_ids))


def _find_coarse_steps(backend: Backend, spacing: float) -> FloatArray | None:
    """Return the step of each column that is rounded coarsely relative to `spacing`, else 0."""
    is_sparse, column_count = backend.collect_points(
        lambda X: (issparse(X), X.shape[1]), backend.coordinates
    )[0]
    if is_sparse:
        return None
    sample_size = min(_LATTICE_SAMPLE_SIZE, _MAX_SAMPLE_VALUES // column_count + _PROBE_COUNT)
    indices = sample_indices(backend.point_count, sample_size)
    (sample,) = backend.gather_points(indices, backend.coordinates)
    columns = np.sort(np.ascontiguousarray(sample.T), axis=1)
    min_step = _MIN_RELATIVE_STEP * spacing
    steps = np.zeros(len(columns))
    gaps = np.diff(columns, axis=1)
    # A value of a lattice is next to a step, or repeats another value. Most values must be such.
    max_counts = 2 * (gaps > min_step / 2).sum(axis=1) + (gaps == 0).sum(axis=1)
    is_candidate = ((gaps > min_step).sum(axis=1) >= 2) & (2 * max_counts > len(sample))
    for column in np.flatnonzero(is_candidate):
        steps[column] = _estimate_lattice_step(columns[column].astype(np.float64))
    steps[steps <= min_step] = 0
    if not steps.any():
        return None
    # A few fully rounded points are expanded to their rows by `neighbors.dequantize` instead.
    is_small = may_be_quantized(backend.point_count, backend.total_weight)
    if is_small and dequantize_points(backend.gather_index(np.arange(backend.point_count))):
        return None
    return steps


def _estimate_lattice_step(values: FloatArray) -> float:
    """Return the spacing of three or more adjacent levels that hold most `values`, or else 0."""
    levels, counts = np.unique(values, return_counts=True)
    gaps = np.diff(levels)
    weights = np.minimum(counts[:-1], counts[1:])
    step = float(np.quantile(gaps, 0.5, weights=weights, method="inverted_cdf"))
    is_step = np.abs(gaps - step) <= _STEP_TOLERANCE * step
    has_adjacent_level = np.append(is_step, False) | np.append(False, is_step)
    has_three_levels = (is_step[:-1] & is_step[1:]).any()
    return step if has_three_levels and 2 * counts[has_adjacent_level].sum() > len(values) else 0.0


def _dequantize_columns(backend: Backend, steps: FloatArray) -> DerivedPoints:
    arrays = backend.coordinates, backend.point_indices
    return backend.move_points(backend.map_points(_add_jitter, *arrays, steps=steps))


def _add_jitter(coordinates: NDArray[Any], indices: IntArray, steps: FloatArray) -> FloatArray:
    """Add uniform noise of one step to each column, as a function of the point's index."""
    jittered = coordinates.astype(np.float64)
    for position, column in enumerate(np.flatnonzero(steps)):
        bits = _hash_integers(indices.astype(np.uint64) + np.uint64(position << 40))
        jittered[:, column] += steps[column] * (bits >> (64 - _JITTER_BITS)) / 2**_JITTER_BITS
    return jittered


def _hash_integers(values: NDArray[np.uint64]) -> NDArray[np.uint64]:
    """Return SplitMix64 outputs, which unlike a random stream do not depend on the partitioning."""
    values = (values + 1) * 0x9E3779B97F4A7C15
    values = (values ^ (values >> 30)) * 0xBF58476D1CE4E5B9
    return (values ^ (values >> 27)) * 0x94D049BB133111EB
