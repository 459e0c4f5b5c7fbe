"""The units in which low-precision arithmetic bounds the distances of a Euclidean norm."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crestline.arrays import FloatArray
from crestline.kernels.norms import Euclidean, Norm
from crestline.neighbors.coordinates import Coordinates

# Covers the rounding of a distance, and of its conversion back to a square.
ROUNDING_MARGIN = 1 + 1e-9
_MAX_EXPONENT = 30  # Scaled coordinates are below 2^30, so float32 holds their squares.
_TYPICAL_CODE_EXPONENT = 0


class ScaledSpace(NamedTuple):
    """Coordinates times `scale`, a power of two, under the plain Euclidean distance."""

    norm: Norm  # The user's distance.
    scale: float
    code_scale: float  # For 8-bit codes. It suits a typical row, even beside an extreme outlier.

    @classmethod
    def from_points(cls, norm: Norm, points: Coordinates, largest_coordinate: float) -> ScaledSpace:
        exponent = min(_MAX_EXPONENT - math.frexp(largest_coordinate)[1], 1000)
        stored = points.rows.values[:: len(points.rows.values) // 4001 + 1]
        code_exponent = exponent
        if stored.any() and not points.rows.has_frames:
            typical = np.quantile(np.abs(stored[stored != 0]), 0.75, method="lower")
            code_exponent = _TYPICAL_CODE_EXPONENT - math.frexp(typical)[1]
            code_exponent = min(max(code_exponent, exponent), exponent + 300, 1000)
        return cls(norm, math.ldexp(1.0, exponent), math.ldexp(1.0, code_exponent))

    @property
    def euclidean_norm(self) -> Norm:
        """A norm whose distances, times `scale`, are those of this space."""
        return Euclidean(1 / self.scale, np.empty(0))

    def to_squared(self, distances: ArrayLike) -> FloatArray:
        """Convert the user's distances to squared distances in this space."""
        norm = type(self.norm)(1 / self.scale, self.norm.constants)
        with np.errstate(over="ignore"):  # A Python float could raise on overflow.
            return norm.to_reduced(np.asarray(distances, np.float64))  # type: ignore[arg-type, return-value]
