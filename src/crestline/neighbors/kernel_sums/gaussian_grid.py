"""Wide Gaussian sums in up to three dimensions, in time linear in the number of points.

In units of the width, exp(-|x-y|²) is a constant times the integral over z of
exp(-2|x-z|²)·exp(-2|y-z|²). On a grid of spacing h, the trapezoid rule gives that integral with a
*relative* error of 2·exp(-π²/4h²) for each axis, however far apart x and y are. So each point is
spread onto the grid, and each query interpolates from it. Every term is positive, so the sum at
an isolated point is as accurate as those in a dense cluster beside it.

Grids cover only the tiles of space that are dense enough for a grid to beat pairwise sums.
"""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.gaussian_grid import GridLayout, transfer_grid_values
from crestline.kernels.kd_tree.build import KDTree, find_leaf_nodes
from crestline.kernels.parallel import parallel_for
from crestline.kernels.simd import VECTOR_WIDTH

_TILE_NODES = {1: 65_536, 2: 512, 3: 80}  # Along each axis; a grid stays within about 30 MB.
_MAX_GRID_COPIES = 4  # Threads spread onto copies of a grid, which are added in a fixed order.
_PROBE_COUNT = 8  # The leaves of a tile from which its number of pairs is estimated.
_LEAVES_PER_BATCH = 2048  # Ctrl-C takes effect between batches.
# Costs, in units of one vector transferred to or from a grid.
_LEAF_SCAN_COST = 12
_WINDOW_COST = 10
_TILE_COST = 100_000


class GaussianKernel(NamedTuple):
    width: float  # In the tree's units.
    truncation: float  # In widths: points beyond this distance may be ignored.
    tolerance: float


def sum_dense_tiles(
    tree: KDTree, weights: FloatArray, queries: KDTree, kernel: GaussianKernel, out: FloatArray
) -> IntArray:
    """Write to `out` the sums that a grid computes faster; return the remaining query leaves."""
    is_pending = np.ones(len(queries.occupied), bool)
    extent = np.maximum(tree.high[0], queries.high[0]) - np.minimum(tree.low[0], queries.low[0])
    axes = np.flatnonzero(extent > 0)
    # Half of the tolerance goes to the trapezoid rule, and a part to truncating the windows.
    step = math.pi / (2 * math.sqrt(math.log(12 / kernel.tolerance)))
    taps = math.ceil(math.sqrt(2) * kernel.truncation / step)
    spacing = step * kernel.width
    if not (1 <= len(axes) <= 3 and taps <= VECTOR_WIDTH and 2.0**-500 < spacing < 2.0**500):
        return np.flatnonzero(is_pending)

    low, high = _get_leaf_boxes(queries, axes)
    source_low, source_high = _get_leaf_boxes(tree, axes)
    margin = kernel.truncation * kernel.width
    border = math.ceil(kernel.truncation / step + taps / 2) + 1
    point_cost = taps ** (len(axes) - 1) + _WINDOW_COST * len(axes)
    padding = 3 - len(axes), 0

    def find_source_leaves(box_low: FloatArray, box_high: FloatArray) -> IntArray:
        gaps = np.maximum(source_low - box_high[:, None], box_low[:, None] - source_high)
        return np.flatnonzero((gaps <= margin).all(axis=0))

    for tile in _group_leaves_into_tiles(low, high, _TILE_NODES[len(axes)] * spacing):
        tile_low = low[:, tile].min(axis=1)
        tile_high = high[:, tile].max(axis=1)
        sources = find_source_leaves(tile_low, tile_high)
        probes = low[:, tile[:: -(-len(tile) // _PROBE_COUNT)]].T
        scans_per_query = np.mean([len(find_source_leaves(probe, probe)) for probe in probes])
        pairwise_cost = VECTOR_WIDTH * len(tile) * scans_per_query * _LEAF_SCAN_COST
        shape = np.ceil((tile_high - tile_low) / spacing).astype(int) + 2 * border + 1
        shape[-1] += VECTOR_WIDTH - taps
        transfer_cost = VECTOR_WIDTH * (len(tile) + len(sources)) * point_cost
        if transfer_cost + shape.prod() / 4 + _TILE_COST > pairwise_cost:
            continue
        layout = GridLayout(
            axes=np.pad(axes, padding, constant_values=-1),
            origin=np.pad(tile_low, padding),
            border=border,
            spacing=spacing,
            taps=taps,
            rate=2 * step**2,
            min_weight=math.exp(-(kernel.truncation**2)),
        )
        copy_count = min(_MAX_GRID_COPIES, 1 + transfer_cost // (4 * shape.prod() + _TILE_COST))
        grids = np.zeros((copy_count, *np.pad(shape, padding, constant_values=1)))
        grid = _spread_weights(layout, grids, tree, sources, weights)
        grid *= (2 * step / math.sqrt(math.pi)) ** len(axes)
        interpolate = partial(_transfer_values, layout, grid, queries, tile, False, out)
        parallel_for(interpolate, len(tile), min_chunk=32, title="Summing densities")
        is_pending[tile] = False
    return np.flatnonzero(is_pending)


def _get_leaf_boxes(tree: KDTree, axes: IntArray) -> tuple[FloatArray, FloatArray]:
    """Return the low and high corners of the leaves' boxes, each of shape (axes, leaves)."""
    nodes = find_leaf_nodes(tree)
    return tree.low[nodes][:, axes].T.copy(), tree.high[nodes][:, axes].T.copy()


def _group_leaves_into_tiles(low: FloatArray, high: FloatArray, side: float) -> list[IntArray]:
    """Group the compact leaves by tile, omitting tiles with fewer than `_PROBE_COUNT`."""
    compact = np.flatnonzero((high - low <= side / 2).all(axis=0))
    if not len(compact):
        return []
    corners = low[:, compact]
    # Tiles are centered on the median corner, which outliers do not move.
    cells = np.rint((corners - np.quantile(corners, 0.5, axis=1, method="lower")[:, None]) / side)
    order = np.lexsort(cells)
    starts = np.flatnonzero(np.diff(cells[:, order], axis=1).any(axis=0)) + 1
    tiles = (tile for tile in np.split(compact[order], starts) if len(tile) >= _PROBE_COUNT)
    # Far from the center a tile's index is rounded, so distant leaves can share one.
    return [tile for tile in tiles if np.ptp(low[:, tile], axis=1).max() <= 2 * side]


def _transfer_values(
    layout: GridLayout,
    grid: FloatArray,
    tree: KDTree,
    leaves: IntArray,
    to_grid: bool,
    values: FloatArray,
    start: int,
    stop: int,
) -> None:
    windows = np.tile(np.arange(VECTOR_WIDTH, dtype=float), (4, 1))
    corner = np.empty(3, np.int64)
    transfer_grid_values(layout, grid, tree, leaves, to_grid, values, windows, corner, start, stop)


def _spread_weights(
    layout: GridLayout, grids: FloatArray, tree: KDTree, leaves: IntArray, weights: FloatArray
) -> FloatArray:
    """Spread an equal share of `leaves` onto each of the zeroed `grids`, and return their sum."""
    groups = np.array_split(leaves, len(grids))

    def spread_batch(first: int, start: int, stop: int) -> None:
        for grid, group in zip(grids[start:stop], groups[start:stop], strict=True):
            last = min(first + _LEAVES_PER_BATCH, len(group))
            _transfer_values(layout, grid, tree, group, True, weights, first, last)

    for first in range(0, len(groups[0]), _LEAVES_PER_BATCH):
        parallel_for(partial(spread_batch, first), len(grids), min_chunk=1)
    return grids.sum(axis=0)
