"""The basin graph: all that the stages after the neighbor search know of the points."""

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.graph.basin_edges import EdgeFactors, count_shared_neighbors, sum_basin_edges
from crestline.kernels.parallel import parallel_for
from crestline.kernels.sorting import argsort_labels, argsort_stable

_EDGE_BLOCK_POINTS = 16_384  # Fixed, so that the thread count does not decide how a sum is split.


class BasinTotals(NamedTuple):
    """Sums over the points of each basin, or of each node of a tree."""

    point_count: FloatArray
    weight: FloatArray
    log_density: FloatArray
    squared_log_density: FloatArray
    inverse_dimension: FloatArray
    irregularity: FloatArray  # The log of the fourth neighbor distance over the first.


class BasinEdges(NamedTuple):
    """Totals of the k-NN edges between pairs of basins."""

    pairs: IntArray  # Shape (n_pairs, 2).
    totals: FloatArray  # Shape (n_pairs, 4); see the properties.

    @property
    def weights(self) -> FloatArray:
        return self.totals[:, 0]

    @property
    def saddles(self) -> FloatArray:
        """The highest density at which an edge crosses, taking its sparser end."""
        return self.totals[:, 3]


class BasinGraph(NamedTuple):
    """Basins, numbered in the order of their peaks. In small data each point is a basin."""

    peak_densities: FloatArray
    totals: BasinTotals
    edges: BasinEdges  # Each pair of different basins once, the lower first.
    volumes: FloatArray  # Shape (n_basins, 2): the weight and count of the edges' ends in each.
    is_wide: bool  # Whether the data has so many dimensions that edge weights ignore density.

    @property
    def size(self) -> int:
        return len(self.peak_densities)


def estimate_dimension(
    point_count: FloatArray | float, inverse_dimension_sum: FloatArray | float
) -> FloatArray:
    """Return Levina and Bickel's estimate of the intrinsic dimension, kept from 1 to 50."""
    return np.clip(point_count / np.maximum(inverse_dimension_sum, 1e-9), 1, 50)


def choose_neighbor_counts(point_count: int, n_neighbors: int | None = None) -> tuple[int, int]:
    """Return `k`, the size of a neighborhood, and `degree`, the neighbors that get an edge."""
    if n_neighbors is not None:
        k = min(n_neighbors, point_count - 1)
        return k, max(min(k, 10), 3 * k // 4)
    k = max(round(0.75 * math.sqrt(point_count)), 14)
    k = min(k, 24, max(point_count // 4, 2), point_count - 1)
    # Random gaps disconnect a graph whose degree does not grow with the logarithm of its size.
    return k, min(k, max(round(1.7 * math.log(point_count)), 10), 18)


def compute_edge_factors(
    neighbors: IntArray, inverse_distances: FloatArray, point_count: int, degree: int
) -> tuple[EdgeFactors, FloatArray]:
    """Return the edges of the first `point_count` points, and each one's density."""
    size = neighbors.shape[1] + 1
    shared_counts = np.empty((point_count, degree), np.min_scalar_type(size))
    edges = EdgeFactors(neighbors, shared_counts, inverse_distances, size)
    densities = np.empty(point_count)

    def process_block(start: int, stop: int) -> None:
        count_shared_neighbors(edges, np.zeros(len(neighbors), np.uint8), densities, start, stop)
        densities[start:stop] = np.cbrt(densities[start:stop] / degree)

    parallel_for(process_block, point_count, min_chunk=4096, title="Weighting edges")
    return edges, densities


def sum_edges_by_basin(
    edges: EdgeFactors, basins: IntArray, densities: FloatArray, basin_count: int
) -> BasinEdges:
    """Total the edges by the basins at their two ends. A pair can occur more than once."""
    point_count, degree = edges.shared_counts.shape
    points = argsort_labels(basins[:point_count], basin_count)
    blocks: dict[int, BasinEdges] = {}

    def process_blocks(start: int, stop: int) -> None:
        capacity = min(_EDGE_BLOCK_POINTS, point_count) * degree
        pairs = np.empty((capacity, 2), np.int32)
        totals = np.empty((capacity, 4))
        for block in range(start, stop):
            members = points[block * _EDGE_BLOCK_POINTS :][:_EDGE_BLOCK_POINTS]
            slots = np.full(basin_count, -1, np.int32)
            count = sum_basin_edges(members, edges, basins, densities, slots, pairs, totals)
            blocks[block] = BasinEdges(pairs[:count].copy(), totals[:count].copy())

    block_count = -(-point_count // _EDGE_BLOCK_POINTS)
    parallel_for(process_blocks, block_count, min_chunk=1, title="Finding saddles")
    return concatenate_edges([blocks[block] for block in range(block_count)])


def concatenate_edges(parts: list[BasinEdges]) -> BasinEdges:
    return BasinEdges(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))


def compute_volumes(edges: BasinEdges, basin_count: int) -> FloatArray:
    """Return `BasinGraph.volumes`, from edges that include those within a basin."""
    volumes = np.zeros((basin_count, 2))
    for ends in edges.pairs.T:
        for column in range(2):
            volumes[:, column] += np.bincount(ends, edges.totals[:, column], basin_count)
    return volumes


def combine_edges(edges: BasinEdges, basin_count: int) -> BasinEdges:
    """Return one row for each unordered pair of different basins."""
    pairs, rows, starts = group_pairs(edges.pairs, basin_count)
    totals = edges.totals.take(rows, axis=0)
    combined = np.add.reduceat(totals, starts)
    combined[:, 3] = np.maximum.reduceat(totals[:, 3], starts)
    return BasinEdges(pairs, combined)


def group_pairs(pairs: IntArray, node_count: int) -> tuple[IntArray, IntArray, IntArray]:
    """Return the unique unordered pairs of unequal nodes, their rows, and each pair's offset."""
    rows = np.flatnonzero(pairs[:, 0] != pairs[:, 1])
    first = pairs[:, 0][rows]
    second = pairs[:, 1][rows]
    keys = np.minimum(first, second).astype(np.int64) * node_count + np.maximum(first, second)
    order = argsort_stable(keys.astype(np.float64))
    keys = keys[order]
    starts = np.flatnonzero(np.diff(keys, prepend=-1))
    unique_pairs = np.column_stack(np.divmod(keys[starts], node_count)).astype(np.int32)
    return unique_pairs, rows[order], starts


def build_transitions(graph: BasinGraph) -> csr_array:
    """Return the probabilities of one step of a random walk, which may stay within a basin."""
    volumes = graph.volumes[:, 0]
    adjacency = csr_array((graph.edges.weights, tuple(graph.edges.pairs.T)), (graph.size,) * 2)
    adjacency += adjacency.T
    loops = np.maximum(volumes - adjacency.sum(axis=1), 1e-6 * volumes)
    return diags_array(1 / volumes) @ (adjacency + diags_array(loops))
