"""Noise scores, by which `denoise` excludes points before their directions are scored."""

import math
from collections.abc import Callable

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.parallel import parallel_for
from crestline.methods.backend import Backend, PointArray
from crestline.methods.neighbor_stages import create_distance_stage

_POINTS_PER_BLOCK = 4096


def compute_local_outlier_factor(backend: Backend, k: int) -> PointArray:
    """Return the mean density of each point's neighbors over its own (Breunig et al., 2000)."""
    neighbors, halo, (distances,) = backend.build_neighbor_graph(
        k, create_distance_stage, [(np.float64, (k,))]
    )
    radii = backend.map_points(lambda d: np.maximum(d[:, -1], math.ulp(0.0)), distances)
    reachability = backend.map_points(
        _average_reachability, distances, neighbors, halo.extend_values(radii)
    )
    return backend.map_points(_average_density_ratios, neighbors, halo.extend_values(reachability))


def _average_reachability(
    distances: FloatArray, neighbors: IntArray, radii: FloatArray
) -> FloatArray:
    return _average_rows(
        lambda rows: np.maximum(distances[rows], radii[neighbors[rows]]), len(neighbors)
    )


def _average_density_ratios(neighbors: IntArray, reachability: FloatArray) -> FloatArray:
    return _average_rows(
        lambda rows: reachability[rows, None] / reachability[neighbors[rows]], len(neighbors)
    )


def _average_rows(compute_block: Callable[[slice], FloatArray], row_count: int) -> FloatArray:
    means = np.empty(row_count)

    def average_block(start: int, stop: int) -> None:
        means[start:stop] = compute_block(slice(start, stop)).mean(axis=1)

    parallel_for(average_block, row_count, max_chunk=_POINTS_PER_BLOCK)
    return means


def compute_negative_in_degree(backend: Backend, k: int) -> PointArray:
    """Return minus the number of points that have each point among their `k` nearest."""

    def count_references(neighbors: IntArray, extended: IntArray) -> FloatArray:
        counts = np.zeros(len(extended))
        np.subtract.at(counts, neighbors.ravel(), 1.0)
        return counts

    neighbors, halo, _ = backend.build_neighbor_graph(k, lambda index: lambda *block: (), [])
    counts = backend.map_points(
        count_references, neighbors, halo.extend_values(backend.point_indices)
    )
    return halo.sum_to_owners(counts)


NOISE_SCORES = {"lof": compute_local_outlier_factor, "rknn": compute_negative_in_degree}
