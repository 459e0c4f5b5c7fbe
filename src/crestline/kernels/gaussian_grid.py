"""Spreading points onto a grid, and interpolating from it, with Gaussian windows.

A grid always has three axes. Data with fewer fills the last ones, and the rest have one node.
"""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel
from crestline.kernels.kd_tree.build import KDTree
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    broadcast_scalar,
    count_set_bits,
    exp_nonpositive,
    load_vector,
    reduce_sum,
    store_vector,
)


class GridLayout(NamedTuple):
    """The position of a grid, and the window that links a point to the nodes around it."""

    axes: IntArray  # (3,): the tree's axis for each of the grid's, or -1
    origin: FloatArray  # (3,): the position of the node with index `border`, in the tree's units
    border: int
    spacing: float
    taps: int  # The number of nodes that a window spans along an axis; at most 32.
    rate: float  # The window is exp(-rate · offset²), with the offset in nodes.
    min_weight: float  # A row of nodes whose window weight is below this is skipped.


@compile_kernel
def transfer_grid_values(
    layout: GridLayout,
    grid: FloatArray,
    tree: KDTree,
    leaves: IntArray,
    to_grid: bool,
    values: FloatArray,
    windows: FloatArray,
    corner: IntArray,
    start: int,
    stop: int,
) -> None:
    """Add the `values` of the points in `leaves` to the grid, or interpolate it into `values`.

    A point whose window does not fit on the grid is skipped. `windows` (4, 32) and `corner` (3,)
    are scratch, but the last row of `windows` must be `arange(32)`.
    """
    for position in range(start, stop):
        leaf = leaves[position]
        for lane in range(count_set_bits(tree.occupied[leaf])):
            fits = True
            for axis in range(3):
                if layout.axes[axis] < 0:
                    corner[axis] = 0
                    windows[axis, 0] = 1.0
                    continue
                coordinate = tree.coordinates[leaf, layout.axes[axis], lane]
                center = (coordinate - layout.origin[axis]) / layout.spacing + layout.border
                first = center - 0.5 * layout.taps + 1
                if not 0 <= first < grid.shape[axis] - (VECTOR_WIDTH if axis == 2 else layout.taps):
                    fits = False
                    break
                corner[axis] = first
                offsets = load_vector(windows, 3 * VECTOR_WIDTH) + (corner[axis] - center)
                window = exp_nonpositive(offsets * offsets * -layout.rate)
                store_vector(windows, axis * VECTOR_WIDTH, window)
            if not fits:
                continue
            point = tree.point_indices[leaf, lane]
            row_window = load_vector(windows, 2 * VECTOR_WIDTH)
            sums = broadcast_scalar(0.0)
            if to_grid:
                row_window = row_window * values[point]
            for i in range(1 if layout.axes[0] < 0 else layout.taps):
                first_row = (corner[0] + i) * grid.shape[1] + corner[1]
                for j in range(1 if layout.axes[1] < 0 else layout.taps):
                    weight = windows[0, np.uintp(i)] * windows[1, np.uintp(j)]
                    if weight < layout.min_weight:
                        continue
                    offset = (first_row + j) * grid.shape[2] + corner[2]
                    if to_grid:
                        store_vector(grid, offset, load_vector(grid, offset) + row_window * weight)
                    else:
                        sums = sums + load_vector(grid, offset) * weight
            if not to_grid:
                values[point] = reduce_sum(sums * row_window)
