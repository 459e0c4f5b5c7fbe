"""The k-NN graph of the points, with edges that are heavy along ridges and light across saddles."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.kernels.graph.propagation import (
    count_shared_neighbors,
    weight_edges_by_density,
)
from crestline.kernels.parallel import parallel_for
from crestline.methods.backend import Backend, Halo, PointArray
from crestline.methods.neighbor_stages import create_distance_stage
from crestline.methods.seeded_peaks.hashing import hash_to_byte

DEFAULT_NEIGHBOR_COUNT = 10
_ASCENT_NEIGHBOR_COUNT = 4  # Ascending to a farther neighbor could cross a gap.
# Lengths are clipped to this factor of the median, which keeps weights in the range of float32.
_LENGTH_RANGE = 1e3
_RADIUS_JITTER = 0.05
_BLOCK_ROWS = 8192  # Temporary arrays of this many points stay in the processor's cache.
_DIMENSION_SAMPLE_SIZE = 2000


class Units(NamedTuple):
    length: float  # The median of the points' mean neighbor distances.
    weight: float  # The median of their weights.


class PointGraph(NamedTuple):
    """The directed edges from each point to its nearest neighbors."""

    neighbors: PointArray  # Shape (n_points, k): offsets into arrays extended by `halo`.
    weights: PointArray  # Shape (n_points, k).
    spacings: PointArray  # The distance between the rows around each point; typically 1.
    halo: Halo
    units: Units
    dimension: float  # An estimate of the intrinsic dimension.


def build_point_graph(backend: Backend, neighbor_count: int | None) -> PointGraph:
    """Search and weight the edges. There must be at least two points."""
    k = min(neighbor_count or DEFAULT_NEIGHBOR_COUNT, backend.max_neighbor_count)
    neighbors, halo, (distances,) = backend.build_neighbor_graph(
        k, create_distance_stage, [(np.float64, (k,))]
    )
    radii = backend.map_points(_compute_radii, distances, backend.point_indices)
    median_rank = [(backend.point_count - 1) // 2]
    units = Units(
        float(backend.select_order_statistics(radii, median_rank)[0]),
        float(backend.select_order_statistics(backend.weights, median_rank)[0]),
    )
    spacings = backend.map_points(
        _compute_spacings, radii, neighbors, halo.extend_values(backend.weights), units=units
    )
    bandwidths = backend.map_points(
        lambda own: _convert_lengths(own[:, -1], units.length), distances
    )
    weights = backend.map_points(
        _compute_edge_weights,
        distances,
        halo.extend_neighbors(neighbors),
        halo.extend_values(bandwidths),
        halo.extend_values(spacings),
        length_unit=units.length,
    )
    sample = sample_evenly(backend.point_count, _DIMENSION_SAMPLE_SIZE)
    dimension = _estimate_dimension(*backend.gather_points(sample, distances))
    return PointGraph(neighbors, weights, spacings, halo, units, dimension)


def sample_evenly(count: int, max_size: int) -> IntArray:
    """Return at most `max_size` evenly spaced integers of `range(count)`."""
    size = min(count, max_size)
    return np.arange(size) * count // max(size, 1)


def compute_overlap_weights(distances: FloatArray, neighbors: IntArray) -> FloatArray:
    """Weight k-NN edges without a density factor, which misleads in many dimensions.

    A weight is the fraction of shared neighbors, times a decay from the nearest to the farthest.
    """
    shared_counts = np.empty(neighbors.shape, np.float32)
    is_marked = np.zeros(len(neighbors), bool)
    count_shared_neighbors(neighbors, is_marked, shared_counts, 0, len(neighbors))
    excess = distances - distances[:, :1]
    decay = np.exp(-3 * excess / np.maximum(excess[:, -1:], 1e-12))
    return decay * shared_counts / (neighbors.shape[1] + 1)


def find_ascent_targets(
    neighbors: IntArray, weights: Float32Array, spacings: FloatArray, indices: IntArray
) -> IntArray:
    """Return the offset of each point's heaviest edge to a denser point, or its own offset.

    `spacings` and the point `indices`, which break ties, include the halo.
    """
    targets = np.arange(len(neighbors), dtype=np.int32)

    def ascend_block(start: int, stop: int) -> None:
        candidates = neighbors[start:stop, :_ASCENT_NEIGHBOR_COUNT]
        edges = weights[start:stop]
        differences = spacings[candidates] - spacings[start:stop, None]
        is_denser = differences < 0
        rows, ranks = np.nonzero(differences == 0)
        is_denser[rows, ranks] = indices[candidates[rows, ranks]] < indices[start + rows]
        # Light edges are not followed, because a few isolated points may be a class.
        heaviest = np.take_along_axis(edges, edges.argmax(axis=1)[:, None], axis=1)
        edges = edges[:, :_ASCENT_NEIGHBOR_COUNT]
        is_denser &= 2 * edges > heaviest
        rows = np.arange(len(edges))
        best = (edges * is_denser).argmax(axis=1)
        np.copyto(targets[start:stop], candidates[rows, best], where=is_denser[rows, best])

    parallel_for(ascend_block, len(neighbors), min_chunk=_BLOCK_ROWS, max_chunk=_BLOCK_ROWS)
    return targets


def _compute_radii(distances: FloatArray, indices: NDArray[np.integer]) -> FloatArray:
    """Return each point's mean neighbor distance.

    On a grid or an evenly sampled curve, neighbors come in equidistant pairs. There each point
    would ascend to the next and all would form one node, so those radii are jittered.
    """
    k = distances.shape[1]
    radii = np.maximum(np.einsum("ij->i", distances) / k, np.finfo(float).tiny)
    pair_gaps = np.einsum("ij->i", distances[:, 1::2] - distances[:, : k - 1 : 2])
    regular = np.flatnonzero(
        pair_gaps <= 0.02 * (distances[:, -1] - distances[:, 0]) + 1e-6 * radii
    )
    radii[regular] *= 1 + _RADIUS_JITTER * (hash_to_byte(indices[regular]) / 255 - 0.5)
    return radii


def _convert_lengths(lengths: FloatArray, unit: float) -> FloatArray:
    return np.clip(lengths, unit / _LENGTH_RANGE, unit * _LENGTH_RANGE) / unit


def _compute_spacings(
    radii: FloatArray, neighbors: IntArray, weights: FloatArray, units: Units
) -> FloatArray:
    """Shrink the radii as if each point's duplicate rows were spread over a plane."""
    spacings = _convert_lengths(radii, units.length)
    if (weights == units.weight).all():
        return _convert_lengths(spacings, 1.0)
    # A geometric mean keeps one heavy point from making peaks of all its neighbors.
    log_weights = np.log(weights / units.weight)

    def shrink_block(start: int, stop: int) -> None:
        totals = log_weights[start:stop] + log_weights[neighbors[start:stop]].sum(axis=1)
        spacings[start:stop] *= np.exp(-totals / (neighbors.shape[1] + 1) / 2)

    parallel_for(shrink_block, len(neighbors), min_chunk=_BLOCK_ROWS, max_chunk=_BLOCK_ROWS)
    return _convert_lengths(spacings, 1.0)


def _compute_edge_weights(
    distances: FloatArray,
    neighbors: IntArray,
    bandwidths: FloatArray,
    spacings: FloatArray,
    length_unit: float,
) -> Float32Array:
    """Return the edge weights. All arguments but `distances` include the halo.

    A weight is the product of a Gaussian of the edge's length relative to its endpoints'
    bandwidths, the larger spacing to the power -4, the squared ratio of the spacings, and the
    squared fraction of shared neighbors.
    """
    distances = np.require(distances, np.float64, ["C", "W"])
    neighbors = np.require(neighbors, np.int32, ["C", "W"])
    edges = np.empty(distances.shape, np.float32)

    def weight_block(start: int, stop: int) -> None:
        count_shared_neighbors(neighbors, np.zeros(len(neighbors), bool), edges, start, stop)
        weight_edges_by_density(
            distances, neighbors, length_unit, bandwidths, spacings, edges, start, stop
        )

    parallel_for(weight_block, len(edges))
    return edges


def _estimate_dimension(distances: FloatArray) -> float:
    """Estimate `d` from the inner neighbors, whose mean distance is `d / (d + 1)` of the last's."""
    if distances.shape[1] < 2:
        return 1.0
    ratios = distances[:, :-1].mean(axis=1) / np.maximum(distances[:, -1], np.finfo(float).tiny)
    ratio = float(np.clip(np.median(ratios), 0.5, 0.99))
    return ratio / (1 - ratio)
