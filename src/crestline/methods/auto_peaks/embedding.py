"""Coordinates recovered from distances, so that every metric has centroids and variances.

This is landmark multidimensional scaling (de Silva and Tenenbaum). For Euclidean distances it
gives the projection of the points on the span of the landmarks, up to a rotation.
"""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.methods.auto_peaks.graph import (
    BasinGraph,
    combine_edges,
    compute_edge_factors,
    compute_volumes,
    concatenate_edges,
    sum_edges_by_basin,
)
from crestline.methods.whitening import MAX_COMPONENTS, OFFSET_NEIGHBOR_COUNT, fit_whitening
from crestline.neighbors.factory import build_index
from crestline.neighbors.index import Index
from crestline.neighbors.metrics import Metric

PROBE_COUNT = 32  # Landmarks that suffice for data of low rank.
_MAX_LANDMARKS = 256
_MAX_DISTANCE = 1e4  # Relative to the landmarks' diameter. It keeps the squares finite.
_MIN_EIGENVALUE = 1e-12  # Relative to the largest. Smaller ones are rounding errors.
_MIN_WHITENED_POINTS = 30
_MAX_WHITENING_SAMPLE = 3000


class _Spectrum(NamedTuple):
    unit: float  # Of the distances.
    column_means: FloatArray  # Of the landmarks' squared distances.
    eigenvalues: FloatArray  # Only the significant ones.
    eigenvectors: FloatArray


def select_evenly(count: int, max_count: int) -> IntArray:
    """Return at most `max_count` evenly spaced indices below `count`."""
    size = min(count, max_count)
    return (2 * np.arange(size) + 1) * count // (2 * size)


def convert_to_lengths(index: Index, distances: FloatArray) -> FloatArray:
    """Return the roots of `distances` if the metric is a squared length, such as cosine."""
    return np.sqrt(distances) if index.has_squared_distances else distances


def _compute_spectrum(index: Index, landmarks: IntArray) -> _Spectrum | None:
    """Decompose the landmarks' Gram matrix. Return None if some distance is unknown."""
    distances = convert_to_lengths(index, index.compute_distance_matrix(landmarks, landmarks))
    unit = float(distances.max())
    if not 0 < unit < np.inf:
        return None
    squares = (distances / unit) ** 2
    means = squares.mean(axis=0)
    values, vectors = np.linalg.eigh((means + means[:, None] - means.mean() - squares) / 2)
    # A metric that is not Euclidean adds positive eigenvalues about as large as its negative ones.
    threshold = max(_MIN_EIGENVALUE * values[-1], min(-2 * values[0], 0.02 * values[-1]))
    kept = values > threshold
    return _Spectrum(unit, means, values[kept], vectors[:, kept])


def estimate_rank(index: Index) -> int | None:
    """Return the number of dimensions that a few points span; None if distances are unknown."""
    spectrum = _compute_spectrum(index, np.arange(index.size))
    if spectrum is None:
        return None
    return int(np.count_nonzero(spectrum.eigenvalues > 1e-6 * spectrum.eigenvalues[-1]))


def embed_points(index: Index) -> FloatArray | None:
    """Return at most 64 principal coordinates for each point; None if distances are unknown."""
    for count in (PROBE_COUNT, _MAX_LANDMARKS):
        landmarks = select_evenly(index.size, count)
        spectrum = _compute_spectrum(index, landmarks)
        if spectrum is None or len(spectrum.eigenvalues) <= 3:
            break
    if spectrum is None:
        return None
    distances = index.compute_distance_matrix(np.arange(index.size), landmarks)
    if np.isinf(distances.max()):
        return None
    squares = np.minimum(convert_to_lengths(index, distances) / spectrum.unit, _MAX_DISTANCE) ** 2
    projection = spectrum.eigenvectors / (2 * np.sqrt(spectrum.eigenvalues))
    # Removing the row means keeps a far point's large common term out of the product.
    squares -= squares.mean(axis=1, keepdims=True)
    points = (spectrum.column_means - spectrum.column_means.mean() - squares) @ projection
    # Each point counts at most as much as one at the landmarks' diameter, however far off it is.
    bounded = points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1)
    bounded -= bounded.mean(axis=0)
    return points @ np.linalg.eigh(bounded.T @ bounded).eigenvectors[:, ::-1][:, :MAX_COMPONENTS]


def whiten_points(graph: BasinGraph, points: FloatArray | None) -> FloatArray | None:
    """Return locally whitened coordinates if the data is wide and each point is a basin."""
    if points is None or not graph.is_wide or graph.totals.point_count.max() > 1:
        return None
    if len(points) < _MIN_WHITENED_POINTS:
        return None
    sample = points[select_evenly(len(points), _MAX_WHITENING_SAMPLE)]
    neighbors = _find_neighbors(sample, OFFSET_NEIGHBOR_COUNT)
    return fit_whitening(sample, neighbors).transform(points).astype(np.float64)


def add_whitened_edges(graph: BasinGraph, whitened: FloatArray, k: int, degree: int) -> BasinGraph:
    """Return `graph` with the edges of the k-NN graph of the `whitened` points added."""
    neighbors = _find_neighbors(whitened, k)
    factors = compute_edge_factors(neighbors, np.ones(graph.size), graph.size, degree)[0]
    basins = np.arange(graph.size, dtype=np.int32)
    edges = sum_edges_by_basin(factors, basins, graph.peak_densities, graph.size)
    return graph._replace(
        edges=combine_edges(concatenate_edges([graph.edges, edges]), graph.size),
        volumes=graph.volumes + compute_volumes(edges, graph.size),
    )


def _find_neighbors(points: FloatArray, k: int) -> IntArray:
    index = build_index(points.astype(np.float32), np.ones(len(points)), Metric("euclidean", {}))
    return index.find_neighbors(k).indices
