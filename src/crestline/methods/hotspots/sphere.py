"""Positions on the Earth as vectors in metres from its center, and their tangent planes.

Distances between these vectors are chords. The cap within a chord `c` of a position has the area
π·c² exactly, so areas compare as they do in a plane.
"""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.neighbors.metrics import EARTH_RADIUS, get_geometry, parse_metric


def convert_to_vectors(degrees: FloatArray) -> FloatArray:
    """Convert latitudes and longitudes, shape (n, 2), to vectors of shape (n, 3)."""
    geometry = get_geometry(parse_metric("geographic"), 2)
    assert geometry is not None
    return geometry.embed(degrees) * EARTH_RADIUS


def convert_to_degrees(vectors: FloatArray) -> FloatArray:
    """Convert vectors, shape (..., 3), to latitudes and longitudes within ±180°, (..., 2)."""
    x, y, z = np.moveaxis(vectors, -1, 0)
    return np.degrees(np.stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)], axis=-1))


def convert_to_chord(arc: float) -> float:
    return float(2 * EARTH_RADIUS * np.sin(arc / (2 * EARTH_RADIUS)))


def convert_to_arcs(chords: FloatArray) -> FloatArray:
    return 2 * EARTH_RADIUS * np.arcsin(chords / (2 * EARTH_RADIUS))


def project_to_surface(vectors: FloatArray) -> FloatArray:
    return vectors * (EARTH_RADIUS / np.linalg.norm(vectors, axis=-1, keepdims=True))


def _compute_tangent_bases(centers: FloatArray) -> FloatArray:
    """Return the unit vectors east and north at each of `centers`, shape (n, 2, 3)."""
    longitudes = np.arctan2(centers[:, 1], centers[:, 0])
    east = np.column_stack([-np.sin(longitudes), np.cos(longitudes), np.zeros(len(centers))])
    return np.stack([east, np.cross(centers / EARTH_RADIUS, east)], axis=1)


def project_to_tangent_planes(
    centers: FloatArray, owners: IntArray, vectors: FloatArray
) -> FloatArray:
    """Return the metres east and north, shape (2, n), of `vectors` from `centers[owners]`."""
    return np.einsum("pij,pj->ip", _compute_tangent_bases(centers)[owners], vectors)


def lift_from_tangent_planes(centers: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return the surface vectors (n, m, 3) at `offsets` (n, m, 2) east and north of `centers`."""
    heights = np.sqrt(1 - np.sum((offsets / EARTH_RADIUS) ** 2, axis=-1, keepdims=True))
    return heights * centers[:, None] + offsets @ _compute_tangent_bases(centers)
