"""Directions from points to other points, in as few dimensions as the data spans."""

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.neighbors.coordinates import Coordinates, split_range

MAX_DIMENSION = 5  # No score distinguishes higher dimensions, so they are not counted.
# Directions that leave a plane by less than this angle, on average, lie in it. Rounding to
# float32 or to six decimals tilts them by less.
_RANK_TOLERANCE = 1e-5
_VALUES_PER_BLOCK = 1 << 18


class DirectionSpace:
    """Directions among rows of coordinates.

    `periods` has the period of each column, or infinity for one that does not wrap. With
    `spherical` the coordinates are unit vectors, and directions lie in the tangent plane.
    """

    def __init__(
        self,
        coordinates: FloatArray | Coordinates,
        periods: FloatArray | None = None,
        spherical: bool = False,
    ) -> None:
        self.coordinates = coordinates
        self.periods = periods
        self.spherical = spherical
        # A power of two is exact, and with this one no square overflows and few underflow.
        exponent = math.frexp(max(coordinates.max(), -coordinates.min()))[1]
        self._scale = math.ldexp(1.0, min(400 - exponent, 1000))

    @property
    def dimension(self) -> int:
        """The dimension of the data's span if that is at most `MAX_DIMENSION`, or else more."""
        column_count = self.coordinates.shape[1] if self.basis is None else self.basis.shape[1]
        return column_count - self.spherical

    def compute_directions(self, indices: IntArray, neighbor_indices: IntArray) -> FloatArray:
        """Return vectors of any length from points to neighbours: (points, k, dimension)."""
        offsets = self._project_onto_basis(self._compute_offsets(indices, neighbor_indices))
        if not self.spherical:
            return offsets
        normals = self._project_onto_basis(self.coordinates[indices].astype(np.float64))
        # Reflect each point onto the first axis; the other axes then span its tangent plane.
        normals[:, 0] += np.copysign(1.0, normals[:, 0])
        components = np.einsum("ikd,id->ik", offsets, normals / np.abs(normals[:, :1]))
        return offsets[..., 1:] - components[..., None] * normals[:, None, 1:]

    def _project_onto_basis(self, vectors: FloatArray) -> FloatArray:
        if self.basis is None:
            return vectors
        # BLAS would round a row differently depending on its position in a block.
        return np.einsum("...d,ed->...e", vectors, np.ascontiguousarray(self.basis.T))

    def _compute_offsets(self, indices: IntArray, neighbor_indices: IntArray) -> FloatArray:
        offsets = self.coordinates.take(neighbor_indices, 0).astype(np.float64, copy=False)
        offsets -= self.coordinates.take(indices, 0)[:, None]
        if self.periods is not None:
            for column in np.flatnonzero(np.isfinite(self.periods)):
                period = self.periods[column]
                offsets[..., column] -= period * np.round(offsets[..., column] / period)
        offsets *= self._scale
        return offsets

    @cached_property
    def basis(self) -> FloatArray | None:
        """Columns that span flat data, or None where the coordinates serve as they are."""
        origins, sample = select_probe_points(len(self.coordinates))
        first_batch = self.compute_unit_offsets(origins, sample)
        return self.estimate_basis(
            origins, chain([first_batch], self.iterate_unit_offsets(origins))
        )

    def compute_unit_offsets(self, origins: IntArray, indices: IntArray) -> FloatArray:
        """Return a row for the unit vector from each origin to each of the points `indices`."""
        offsets = self._compute_offsets(origins, indices[None].repeat(len(origins), 0))
        return normalize_vectors(offsets).reshape(-1, offsets.shape[-1])

    def iterate_unit_offsets(self, origins: IntArray) -> Iterator[FloatArray]:
        """Yield `compute_unit_offsets` for all points, in batches."""
        point_count, column_count = self.coordinates.shape
        step = max(_VALUES_PER_BLOCK // (len(origins) * column_count), 1)
        for batch in split_range(point_count, step):
            yield self.compute_unit_offsets(origins, np.arange(batch.start, batch.stop))

    def estimate_basis(self, origins: IntArray, batches: Iterable[FloatArray]) -> FloatArray | None:
        """Return the basis of the vectors. Batches are read only while the data looks flat."""
        column_count = self.coordinates.shape[1]
        full_rank = min(column_count, MAX_DIMENSION + 1 + self.spherical)
        span = self.coordinates[origins] if self.spherical else np.empty((0, column_count))
        for vectors in batches:
            triangle = np.linalg.qr(np.vstack([span, vectors]), "r")
            _, singular_values, axes = np.linalg.svd(triangle, full_matrices=False)
            rank = np.count_nonzero(singular_values > _RANK_TOLERANCE * singular_values[0])
            if rank >= full_rank:
                return None
            span = (singular_values[:, None] * axes)[:full_rank]
        return axes[: max(rank, 1 + self.spherical)].T


def select_probe_points(point_count: int) -> tuple[IntArray, IntArray]:
    """Return the points that unit offsets start from, and the first sample that they lead to.

    Unit vectors give a far outlier no more influence than any other row, unless it is the origin,
    so there are several origins. Most data shows its full dimension in a few rows.
    """
    return np.array([1, 2, 3]) * point_count // 4, np.arange(0, point_count, point_count // 16 + 1)


def normalize_vectors(vectors: FloatArray) -> FloatArray:
    """Scale the vectors along the last axis to length 1, in place. Zero stays zero."""
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))
    vectors /= np.maximum(lengths, math.ulp(0.0))[..., None]
    return vectors
