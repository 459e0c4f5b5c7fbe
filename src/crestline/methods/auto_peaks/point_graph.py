"""The weighted k-NN graph of all points, and each point's statistics, on any backend."""

import math
from functools import partial
from typing import NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.graph.basin_edges import EdgeFactors
from crestline.methods.auto_peaks.embedding import (
    PROBE_COUNT,
    convert_to_lengths,
    estimate_rank,
    select_evenly,
)
from crestline.methods.auto_peaks.graph import choose_neighbor_counts, compute_edge_factors
from crestline.methods.backend import Arrays, Backend, BlockFunction, Halo, PointArray
from crestline.neighbors.index import Index, Neighbors

ASCENT_NEIGHBOR_COUNT = 4  # A point ascends only to one of these, and so never across a gap.
_MAX_GAP_RATIO = 100.0  # Chance seldom makes the mean distance this many times the fourth.
_MAX_SCALE = 2.0**36  # Of an inverse distance over the typical one. Its cube fits float32.
_MIN_WEIGHT_RATIO = 10.0  # Of a much repeated row over its neighbors.
_MAX_NARROW_RANK, _MAX_NARROW_DIMENSION = 3, 3.5


class PointGraph(NamedTuple):
    edges: PointArray  # `EdgeFactors`.
    halo: Halo
    densities: PointArray  # In inverse `unit`s.
    extended_densities: PointArray
    inverse_dimensions: PointArray
    irregularities: PointArray
    is_repeated: PointArray
    unit: float  # A power of two near the typical neighbor distance.
    k: int
    degree: int
    is_wide: bool


def build_point_graph(backend: Backend, n_neighbors: int | None) -> PointGraph:
    """Search the neighbors of two or more points, and weight the edges."""
    count = backend.point_count
    k, degree = (
        min(value, backend.max_neighbor_count)
        for value in choose_neighbor_counts(count, n_neighbors)
    )
    ranges = np.array(backend.collect_points(lambda w: (w.min(), w.max()), backend.weights))
    stage = partial(_create_statistics_stage, max_weight=ranges.max() if np.ptp(ranges) else None)
    neighbors, halo, (inverse_distances, *statistics) = backend.build_neighbor_graph(
        k, stage, [np.float64, np.float32, np.float32, np.bool_]
    )
    inverse_dimensions, irregularities, is_repeated = statistics
    exponent_sum = backend.sum_points(
        lambda values: int(np.frexp(values)[1].sum(dtype=np.int64)), inverse_distances
    )
    unit = math.ldexp(1.0, -(exponent_sum // count))
    arrays = halo.extend_neighbors(neighbors), halo.extend_values(inverse_distances), is_repeated
    weighted = backend.map_points(_weight_edges, *arrays, unit=unit, degree=degree)
    edges, densities = backend.unzip_arrays(weighted, 2)
    dimension_sum = backend.sum_points(partial(np.sum, dtype=np.float64), inverse_dimensions)
    rank = estimate_rank(backend.gather_index(select_evenly(count, PROBE_COUNT))) or 0
    is_wide = bool(rank > _MAX_NARROW_RANK or count > _MAX_NARROW_DIMENSION * dimension_sum)
    extended = halo.extend_values(densities)
    return PointGraph(
        edges,
        halo,
        densities,
        extended,
        inverse_dimensions,
        irregularities,
        is_repeated,
        unit,
        k,
        degree,
        is_wide,
    )


def _create_statistics_stage(index: Index, max_weight: float | None) -> BlockFunction:
    log_weights = None if max_weight is None else np.log(index.weights / max_weight)

    def compute_statistics(offsets: IntArray, neighbors: Neighbors) -> Arrays:
        lengths = convert_to_lengths(index, neighbors.distances)
        k = lengths.shape[1]
        farthest = np.maximum(lengths[:, -1], 1e-300)
        # The lower bound keeps a near duplicate from making the dimension look like 0.
        ratios = np.maximum(lengths / farthest[:, None], 0.01 / k)
        fourth = min(ASCENT_NEIGHBOR_COUNT, k) - 1
        # Five remote points are dense, however far off the rest of their neighbors are.
        limits = _MAX_GAP_RATIO * np.maximum(lengths[:, fourth] / farthest, 1e-9)
        inverse_distances = 1 / (np.minimum(ratios.mean(axis=1), limits) * farthest)
        is_repeated = np.zeros(len(offsets), bool)
        if log_weights is not None:
            # The geometric mean keeps one heavy row from making a peak of all around it.
            means = log_weights[np.column_stack([offsets, neighbors.indices])].mean(axis=1)
            inverse_distances *= np.exp(means / 2)
            is_repeated = log_weights[offsets] - means > math.log(_MIN_WEIGHT_RATIO)
        logs = np.log(ratios.astype(np.float32))
        inverse_dimensions = -logs.sum(axis=1) / np.float32(max(k - 1, 1))
        irregularities = np.minimum(logs[:, fourth] - logs[:, 0], np.float32(3))
        return inverse_distances, inverse_dimensions, irregularities, is_repeated

    return compute_statistics


def _weight_edges(
    neighbors: IntArray,
    inverse_distances: FloatArray,
    is_repeated: BoolArray,
    unit: float,
    degree: int,
) -> tuple[EdgeFactors, FloatArray]:
    """The halo extends `neighbors` and `inverse_distances`, but not `is_repeated`."""
    scaled = np.ones(len(neighbors))  # On Dask the last entry is a sentinel.
    np.multiply(inverse_distances, unit, out=scaled[: len(inverse_distances)])
    scaled.clip(1 / _MAX_SCALE, _MAX_SCALE, out=scaled)
    edges, densities = compute_edge_factors(neighbors, scaled, len(is_repeated), degree)
    # A much repeated row is at least as dense as a typical one, wherever its neighbors are.
    densities[is_repeated] = np.maximum(densities[is_repeated], 1)
    return edges._replace(neighbors=neighbors[: len(is_repeated)]), densities
