"""Passes over a binary tree in which merge `t` joins `children[t]` into node `n_leaves + t`."""

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel

_MAX_PROJECTED_LEAVES = 256  # For each side of a merge.
_BANDWIDTH = 0.25  # As a fraction of the distance between the two centroids.


@compile_kernel
def accumulate_values(
    children: IntArray, values: FloatArray, is_upward: bool, is_maximum: bool
) -> None:
    """Combine each row of `values` with those of the node's descendants, or of its ancestors."""
    leaf_count = len(values) - len(children)
    for step in range(len(children)):
        merge = step if is_upward else len(children) - 1 - step
        for side in range(2):
            source = children[merge, side] if is_upward else leaf_count + merge
            target = leaf_count + merge if is_upward else children[merge, side]
            for column in range(values.shape[1]):
                if is_maximum:
                    values[target, column] = max(values[target, column], values[source, column])
                else:
                    values[target, column] += values[source, column]


@compile_kernel
def add_positive_child_gains(children: IntArray, gains: FloatArray) -> None:
    """Add to each merge's row of `gains` the positive entries of its children's final rows."""
    leaf_count = len(children) + 1
    for merge in range(len(children)):
        for side in range(2):
            child = children[merge, side] - leaf_count
            if child >= 0:
                for column in range(gains.shape[1]):
                    gains[merge, column] += max(gains[child, column], 0.0)


@compile_kernel
def measure_projections(
    points: FloatArray,
    weights: FloatArray,
    ranges: IntArray,
    origins: FloatArray,
    axes: FloatArray,
    results: FloatArray,
) -> None:
    """Describe the two sides of each merge along the line between their centroids.

    `ranges[m]` holds each side's start and stop in `points`. `(x - origins[m]) @ axes[m]` is 0 at
    the first centroid and 1 at the second. `results[m]`, of zeros, receives the two standard
    deviations, and then the density at 0, at 1 and at the border between them.
    """
    for merge in range(len(ranges)):
        border = 0.0
        for is_density_pass in range(2):
            for side in range(2):
                start = ranges[merge, 2 * side]
                stop = ranges[merge, 2 * side + 1]
                stride = 1 + (stop - start - 1) // _MAX_PROJECTED_LEAVES
                total_weight = squares = 0.0
                for row in range(start, stop, stride):
                    position = 0.0
                    for column in range(points.shape[1]):
                        offset = points[row, column] - origins[merge, column]
                        position += offset * axes[merge, column]
                    total_weight += weights[row]
                    squares += weights[row] * (position - side) * (position - side)
                    for probe in range(3 * is_density_pass):
                        offset = (position - (border if probe == 2 else probe)) / _BANDWIDTH
                        kernel = max(1 - offset * offset, 0.0)
                        results[merge, 2 + probe] += stride * weights[row] * kernel
                results[merge, side] = (squares / total_weight) ** 0.5
            border = (results[merge, 0] + 0.05) / (results[merge, 0] + results[merge, 1] + 0.1)
