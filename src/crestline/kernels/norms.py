"""Distances that a kd-tree can bound, because they accumulate axis by axis.

Searches compare the *reduced* distance (for the Euclidean norm, its square, in the tree's own
units) and convert only the results. A norm's class selects its compiled code.
"""

import functools
import math
from typing import Any, NamedTuple

from numba import extending, types

from crestline.arrays import FloatArray
from crestline.kernels.compiler import INLINE_OPTIONS
from crestline.kernels.simd import Vector, absolute, maximum, minimum, power, sqrt

# (asin(x)/x - 1)/x² as a polynomial in x², interpolated at Chebyshev nodes for x up to 1/2.
# The highest degree comes first. It gives asin to 3e-16.
_ARCSINE_COEFFICIENTS = (
    0.028169221163231766,
    -0.010749051580325172,
    0.01603551313541747,
    0.007802950619354067,
    0.011875493965248198,
    0.013929652987945096,
    0.017355259945027433,
    0.022372047632586392,
    0.03038194736705844,
    0.04464285710342473,
    0.07500000000020762,
    0.1666666666666665,
)


class Norm(NamedTuple):
    """The Manhattan distance, and the base of the others. Methods take floats or vectors."""

    unit: float  # The user's distance that is 1 in the tree: a power of two, so scaling is exact.
    constants: FloatArray  # The parameters of a subclass.

    @property
    def spherical(self) -> bool:
        """Whether the coordinates are unit vectors."""
        return False

    @property
    def periods(self) -> FloatArray | None:
        """The period of each axis (infinity for a non-periodic one), or None if none has one."""
        return None

    def wrap_difference(self, axis: int, direct: Vector, opposite: Vector) -> Vector:
        """Return `direct`, or on a periodic axis the period less `opposite` if that is smaller."""
        return direct

    def accumulate_axis(self, reduced: Vector, difference: Vector) -> Vector:
        """Add one axis's coordinate difference, of either sign, to a reduced distance."""
        return reduced + absolute(difference)

    def to_distance(self, reduced: Vector) -> Vector:
        """Convert a reduced distance to the user's units."""
        return reduced * self.unit

    def to_reduced(self, distance: float) -> float:
        """Invert `to_distance`. This method can be called from Python too."""
        return distance / self.unit


class Chebyshev(Norm):
    def accumulate_axis(self, reduced: Vector, difference: Vector) -> Vector:
        return maximum(reduced, absolute(difference))


class Euclidean(Norm):
    def accumulate_axis(self, reduced: Vector, difference: Vector) -> Vector:
        return reduced + difference * difference

    def to_distance(self, reduced: Vector) -> Vector:
        return sqrt(reduced) * self.unit

    def to_reduced(self, distance: float) -> float:
        return (distance / self.unit) * (distance / self.unit)


class SquaredEuclidean(Euclidean):
    """The squared Euclidean distance, times `constants[0]`."""

    def to_distance(self, reduced: Vector) -> Vector:
        return reduced * self.unit * self.unit * self.constants[0]

    def to_reduced(self, distance: float) -> float:
        return distance / self.constants[0] / self.unit / self.unit


class Cosine(SquaredEuclidean):
    """Between unit vectors, 1 - cos is half the squared chord, which has no cancellation."""

    @property
    def spherical(self) -> bool:
        return True


class GreatCircle(Euclidean):
    """The arc between unit vectors, on a sphere of diameter `constants[0]`."""

    @property
    def spherical(self) -> bool:
        return True

    def to_distance(self, reduced: Vector) -> Vector:
        # libm's arcsine is scalar. Above 1/2 this uses asin(x) = π/2 - 2·asin(√((1-x)/2)), with
        # `is_large` as 0 or 1 in place of a branch.
        sine = minimum(sqrt(reduced) * (0.5 * self.unit), 1.0)
        is_large = minimum(maximum((sine - 0.5) * 2.0**60, 0.0), 1.0)
        x = minimum(sine, sqrt(0.5 - 0.5 * sine))
        square = x * x
        series = x * 0.0
        for coefficient in _ARCSINE_COEFFICIENTS:
            series = series * square + coefficient
        angle = x + x * square * series
        return (angle + is_large * (math.pi / 2 - 3.0 * angle)) * self.constants[0]

    def to_reduced(self, distance: float) -> float:
        angle = distance / self.constants[0]
        if angle > math.pi / 2:
            return math.inf
        chord = 2 * math.sin(angle) / self.unit
        return chord * chord


class Periodic(Euclidean):
    """The Euclidean distance in a periodic box, with the periods in `constants`."""

    @property
    def periods(self) -> FloatArray:
        return self.constants

    def wrap_difference(self, axis: int, direct: Vector, opposite: Vector) -> Vector:
        return minimum(absolute(direct), self.constants[axis] / self.unit - absolute(opposite))


class Minkowski(Norm):
    """The p-norm, with p in `constants[0]`."""

    def accumulate_axis(self, reduced: Vector, difference: Vector) -> Vector:
        return reduced + power(absolute(difference), self.constants[0])

    def to_distance(self, reduced: Vector) -> Vector:
        return power(reduced, 1 / self.constants[0]) * self.unit

    def to_reduced(self, distance: float) -> float:
        return (distance / self.unit) ** self.constants[0]


class IntegerMinkowski(Minkowski):
    """The p-norm for an integer p, where repeated products are much faster than `pow`."""

    def accumulate_axis(self, reduced: Vector, difference: Vector) -> Vector:
        term = difference
        for _ in range(1, int(self.constants[0])):
            term = term * difference
        return reduced + absolute(term)


class ScaledMinkowski(Norm):
    """The p-norm for a p so large that powers would overflow: only ratios are raised to it."""

    def accumulate_axis(self, reduced: Vector, difference: Vector) -> Vector:
        high = maximum(reduced, absolute(difference))
        low = minimum(reduced, absolute(difference))
        ratio = low * power(maximum(high, 1e-300), -1.0)
        return high * power(1.0 + power(ratio, self.constants[0]), 1 / self.constants[0])


def _register_method(name: str) -> None:
    """Let compiled code call the method `name` of a norm, as the norm's class defines it."""

    @functools.wraps(getattr(Norm, name))  # Numba compares the two signatures.
    def get_implementation(norm_type: Any, *_: types.Type) -> object:
        return getattr(norm_type.instance_class, name)

    options: dict[str, Any] = {"jit_options": INLINE_OPTIONS, "strict": False}
    extending.overload_method(types.BaseNamedTuple, name, **options)(get_implementation)


for _name in "wrap_difference", "accumulate_axis", "to_distance", "to_reduced":
    _register_method(_name)
