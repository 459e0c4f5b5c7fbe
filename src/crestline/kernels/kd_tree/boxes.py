"""Distances from points to a bounding box, which prune the partitions of a distributed fit."""

import numpy as np

from crestline.arrays import FloatArray
from crestline.kernels.compiler import compile_kernel
from crestline.kernels.kd_tree.traversal import compute_interval_differences
from crestline.kernels.norms import Norm


@compile_kernel
def compute_box_distances(
    norm: Norm, points: FloatArray, low: FloatArray, high: FloatArray, out: FloatArray
) -> None:
    """Write a lower bound on the distance from each of `points` (points, axes) to the box."""
    scale = 1 / norm.unit
    for row in range(len(points)):
        reduced = 0.0
        for axis in range(points.shape[1]):
            value = points[np.uintp(row), axis] * scale
            near, far = compute_interval_differences(value, low[axis] * scale, high[axis] * scale)
            reduced = norm.accumulate_axis(reduced, norm.wrap_difference(axis, near, far))
        out[np.uintp(row)] = norm.to_distance(reduced)
