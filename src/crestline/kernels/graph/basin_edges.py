"""Edge weights of the k-NN graph, and their totals between basins."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_inline, compile_kernel

_MIN_WEIGHT = 1e-37  # Within the range of float32, so that no weight rounds to 0.
_MAX_COMPARED_NEIGHBORS = 32  # More are sampled, so that the time does not grow with k squared.


class EdgeFactors(NamedTuple):
    """The factors of the edge weights, which take a quarter of the memory of the weights."""

    neighbors: IntArray  # Shape (n_points + n_halo, k), nearest first.
    shared_counts: IntArray  # Shape (n_points, degree): the neighbors that both ends have.
    inverse_distances: FloatArray  # Shape (n_points + n_halo,).
    neighborhood_size: int  # k + 1.


@compile_inline
def _compute_edge_weight(edges: EdgeFactors, point: int, rank: int) -> np.float32:
    source = edges.inverse_distances[point]
    target = edges.inverse_distances[np.uint32(edges.neighbors[point, rank])]
    low = min(source, target)
    overlap = edges.shared_counts[point, rank] / edges.neighborhood_size
    weight = overlap * overlap * low * low * low * low / max(source, target)
    return np.float32(max(weight, _MIN_WEIGHT))


@compile_kernel
def count_shared_neighbors(
    edges: EdgeFactors, marks: NDArray[np.uint8], totals: FloatArray, start: int, stop: int
) -> None:
    """Fill `shared_counts`, and sum each point's weights into `totals`. `marks` stays all 0."""
    neighbors = edges.neighbors
    k = neighbors.shape[1]
    compared_count = min(k, _MAX_COMPARED_NEIGHBORS)
    for point in range(start, stop):
        marks[point] = 1
        for rank in range(k):
            marks[np.uint32(neighbors[point, rank])] = 1
        total = 0.0
        for rank in range(edges.shared_counts.shape[1]):
            neighbor = np.uint32(neighbors[point, rank])
            shared_count = 1  # The neighbor itself.
            if compared_count == k:
                for column in range(k):
                    shared_count += marks[np.uint32(neighbors[neighbor, column])]
            else:
                for step in range(compared_count):
                    column = (2 * step + 1) * k // (2 * compared_count)
                    shared_count += marks[np.uint32(neighbors[neighbor, column])]
                shared_count = 1 + (shared_count - 1) * k // compared_count
            edges.shared_counts[point, rank] = shared_count
            total += _compute_edge_weight(edges, point, rank)
        totals[point] = total
        marks[point] = 0
        for rank in range(k):
            marks[np.uint32(neighbors[point, rank])] = 0


@compile_kernel
def fill_edge_weights(edges: EdgeFactors, start: int, weights: NDArray[np.float32]) -> None:
    """Fill `weights` for the nearest neighbors of the points from `start` on."""
    for row in range(len(weights)):
        for rank in range(weights.shape[1]):
            weights[row, rank] = _compute_edge_weight(edges, start + row, rank)


@compile_kernel
def sum_basin_edges(
    points: IntArray,
    edges: EdgeFactors,
    basins: IntArray,
    densities: FloatArray,
    slots: IntArray,
    pairs: IntArray,
    totals: FloatArray,
) -> int:
    """Total the edges of `points`, which are sorted by basin, for each target basin.

    Fills rows of `pairs` (source, target) and `totals` (weight, count, sum and maximum of the
    lower end's density), and returns their number. `slots` has -1 for each basin.
    """
    row_count = 0
    first_row = 0
    source = -1
    for point in points:
        if basins[point] != source:
            first_row = row_count
            source = basins[point]
        for rank in range(edges.shared_counts.shape[1]):
            neighbor = np.uint32(edges.neighbors[point, rank])
            target = np.uint32(basins[neighbor])
            if slots[target] < first_row:
                slots[target] = row_count
                pairs[row_count, 0] = source
                pairs[row_count, 1] = target
                for column in range(4):
                    totals[row_count, column] = 0.0
                row_count += 1
            row = np.uint32(slots[target])
            density = min(densities[point], densities[neighbor])
            totals[row, 0] += _compute_edge_weight(edges, point, rank)
            totals[row, 1] += 1.0
            totals[row, 2] += np.float32(density)
            totals[row, 3] = max(totals[row, 3], density)
    return row_count
