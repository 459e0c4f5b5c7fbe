"""The three density estimates of the density-peak method."""

import math
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.backend import (
    Arrays,
    Backend,
    BlockFunction,
    InputRows,
    PointArray,
    RowArray,
    RowBlock,
)
from crestline.methods.density_peaks.cutoff import compute_search_radius
from crestline.neighbors.index import Index, Neighbors

_MAX_DEFAULT_NEIGHBORS = 32  # More cost time, and hardly reduce the variance.


class Densities(NamedTuple):
    by_point: PointArray
    by_row: RowArray


def compute_knn_density(backend: Backend, n_neighbors: int | None) -> Densities:
    """Return the weight of each point and its `k` nearest, over the distance to the `k`-th."""
    k = n_neighbors or min(math.ceil(math.sqrt(backend.point_count)), _MAX_DEFAULT_NEIGHBORS)
    if k := min(k, backend.point_count - 1):
        (density,) = backend.map_neighbors(k, _create_knn_density_stage, [np.float64])
    else:
        density = backend.map_points(np.copy, backend.weights)
    return Densities(density, backend.expand_to_rows(density, np.float64))


def _create_knn_density_stage(index: Index) -> BlockFunction:
    def compute_block(offsets: IntArray, neighbors: Neighbors) -> Arrays:
        weights = index.weights[offsets] + index.weights[neighbors.indices].sum(axis=1)
        return (weights / neighbors.distances[:, -1],)

    return compute_block


def compute_kernel_density(backend: Backend, kernel: str, cutoff: float) -> Densities:
    """Return `Σ wⱼ·K(dᵢⱼ) - min(wᵢ, 1)` for the "cutoff" or "gaussian" kernel `K`."""
    sums = _sum_kernel(backend, kernel, cutoff, None)
    if backend.first_row_weights is None:
        density = backend.map_points(_subtract_self, sums, weights=1.0)
        return Densities(density, backend.expand_to_rows(density, np.float64))
    rows = backend.zero_weight_rows
    zero_weight_sums = None if rows is None else _sum_kernel(backend, kernel, cutoff, rows)
    return Densities(
        backend.map_points(_subtract_self, sums, backend.first_row_weights),
        backend.map_rows(
            _subtract_row_weights, sums, dtype=np.float64, zero_weight_values=[zero_weight_sums]
        ),
    )


def _sum_kernel(backend: Backend, kernel: str, cutoff: float, rows: InputRows | None) -> PointArray:
    if kernel == "gaussian" and cutoff:
        tolerance = 1e-9 if backend.point_count <= 20_000 else 1e-6
        return backend.sum_gaussian_weights(cutoff, tolerance, rows)
    # The cutoff is 0 only if there is a single point, which then counts for every row.
    return backend.sum_weights_within(compute_search_radius(cutoff) or np.inf, rows)


def _subtract_self(sums: FloatArray, weights: FloatArray | float) -> FloatArray:
    density = sums - weights
    return np.maximum(density, 0, out=density)


def _subtract_row_weights(block: RowBlock, sums: FloatArray) -> FloatArray:
    assert block.weights is not None
    return _subtract_self(sums, np.minimum(block.weights, 1))
