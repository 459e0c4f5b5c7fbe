"""Direction centrality: low inside a cluster, and high where the neighbors are on one side.

A measure takes directions of shape (n_points, k, dimension) and several neighbor counts of at
most `k`, and returns the scores for each count.
"""

import copy
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.spatial import ConvexHull, QhullError

from crestline.arrays import FloatArray, IntArray
from crestline.errors import ParameterError
from crestline.methods.backend import Arrays, Backend, BlockFunction, PointArray
from crestline.neighbors.directions import MAX_DIMENSION, normalize_vectors
from crestline.neighbors.index import Index, Neighbors

_VALUES_PER_BLOCK = 1 << 18


class CentralityScores(NamedTuple):
    """Each point's score from `k` neighbors; NaN for a noise point."""

    k: int
    measure: str
    values: PointArray


def score_by_angles(directions: FloatArray, counts: Sequence[int]) -> list[FloatArray]:
    """Return the variance of the angles between adjacent directions, scaled to at most 1."""
    angles = np.arctan2(directions[..., 1], directions[..., 0])
    scores = []
    for k in counts:
        ordered = np.sort(angles[:, :k], axis=1)
        gaps = np.empty_like(ordered)
        np.subtract(ordered.ravel()[1:], ordered.ravel()[:-1], out=gaps.ravel()[:-1])
        gaps[:, -1] = ordered[:, 0] - ordered[:, -1] + 2 * np.pi
        gaps -= 2 * np.pi / k
        variance = np.einsum("ik,ik->i", gaps, gaps) * (k / (max(k - 1, 1) * 4 * np.pi**2))
        scores.append(np.minimum(variance, 1))
    return scores


def score_by_mean(directions: FloatArray, counts: Sequence[int]) -> list[FloatArray]:
    """Return the length of the mean unit vector."""
    unit_vectors = normalize_vectors(directions)
    sums = (np.einsum("ikd->id", unit_vectors[:, :k]) for k in counts)
    return [np.sqrt(np.einsum("id,id->i", s, s)) / k for s, k in zip(sums, counts, strict=True)]


def _compute_volume_variation(facets: FloatArray) -> float:
    """Return the variance of the facets' volumes over their squared mean."""
    # Unlike a Gram determinant, the product of singular values is accurate near 0.
    volumes = np.linalg.svdvals(facets[:, 1:] - facets[:, :1]).prod(axis=1)
    return volumes.var() / volumes.mean() ** 2


def _compute_gram_variance(facets: FloatArray) -> float:
    """Return the variance, over the facets, of the root of their vertices' Gram determinant."""
    return np.abs(np.linalg.det(facets)).var()


def _score_hulls(
    score_facets: Callable[[FloatArray], float], directions: FloatArray, counts: Sequence[int]
) -> list[FloatArray]:
    def score_point(vectors: FloatArray) -> float:
        try:
            return score_facets(vectors[ConvexHull(vectors).simplices])
        except QhullError:  # The directions are coplanar, so this is a boundary point.
            return math.inf

    unit_vectors = normalize_vectors(directions)
    return [np.array([score_point(vectors[:k]) for vectors in unit_vectors]) for k in counts]


MEASURES: dict[str, Callable[[FloatArray, Sequence[int]], list[FloatArray]]] = {
    "angles": score_by_angles,
    "mean": score_by_mean,
    "hull": partial(_score_hulls, _compute_volume_variation),
    "gram": partial(_score_hulls, _compute_gram_variance),
}


def resolve_measure(measure: str, dimension: int) -> str:
    """Resolve "auto", and raise `ParameterError` if `measure` is undefined in `dimension`."""
    default = "angles" if dimension == 2 else "mean"
    if measure == "auto":
        return default
    supported = range(2, 3) if measure == "angles" else range(3, MAX_DIMENSION + 1)
    if measure != "mean" and dimension not in supported:
        required = f"{supported[0]} to {supported[-1]}" if len(supported) > 1 else supported[0]
        actual = dimension if dimension <= MAX_DIMENSION else f"more than {MAX_DIMENSION}"
        raise ParameterError(
            t'{"measure":parameter}="{measure}" needs data of {required} dimensions, and this data '
            t'spans {actual}. Use {"measure":parameter}="{default}".'
        )
    return measure


def compute_centrality(
    backend: Backend, measure: str, counts: Sequence[int]
) -> list[CentralityScores]:
    """Return the scores for each neighbor count, from one search. Counts shrink to fit the data."""
    counts = list(dict.fromkeys(min(k, backend.point_count - 1) for k in counts))
    basis, dimension = backend.estimate_direction_basis()
    if backend.point_count <= 3:  # They enclose nothing, and their span says nothing of the data.
        measure = resolve_measure(measure, dimension) if measure == "auto" else measure
        zeros = backend.map_points(np.zeros_like, backend.weights)
        return [CentralityScores(max(k, 1), measure, zeros) for k in counts]
    measure = resolve_measure(measure, dimension)
    stage = partial(_create_centrality_stage, measure=measure, counts=counts, basis=basis)
    scores = backend.map_neighbors(max(counts), stage, [np.float64] * len(counts))
    return [CentralityScores(k, measure, values) for k, values in zip(counts, scores, strict=True)]


def _create_centrality_stage(
    index: Index, measure: str, counts: list[int], basis: FloatArray | None
) -> BlockFunction:
    space = copy.copy(index.direction_space)
    space.basis = basis
    step = _VALUES_PER_BLOCK // (max(counts) * space.coordinates.shape[1]) + 1

    def compute_block(offsets: IntArray, neighbors: Neighbors) -> Arrays:
        scores = np.empty((len(counts), len(offsets)))
        for start in range(0, len(offsets), step):
            rows = slice(start, start + step)
            directions = space.compute_directions(offsets[rows], neighbors.indices[rows])
            scores[:, rows] = MEASURES[measure](directions, counts)
        return tuple(scores)

    return compute_block
