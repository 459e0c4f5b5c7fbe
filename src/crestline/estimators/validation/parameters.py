"""Parameter validation. Each error names the parameter and its value."""

import math
from collections.abc import Collection
from numbers import Integral, Real

import numpy as np

from crestline.errors import ParameterError, ParameterTypeError


def check_count(name: str, value: object, minimum: int = 1) -> None:
    """Require None, or an integer of at least `minimum`."""
    if value is None:
        return
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise ParameterTypeError(t"{name:parameter} must be a whole number; got {value!r}.")
    if int(value) < minimum:
        raise ParameterError(t"{name:parameter} must be at least {minimum}; got {value}.")


def check_number(
    name: str,
    value: object,
    *,
    allow_zero: bool = False,
    maximum: float = math.inf,
    optional: bool = True,
) -> None:
    """Require a finite number above 0 and at most `maximum`. The flags also allow 0 and None."""
    if value is None and optional:
        return
    if not isinstance(value, Real) or isinstance(value, bool):
        raise ParameterTypeError(t"{name:parameter} must be a number; got {value!r}.")
    number = float(value)
    if not (
        math.isfinite(number) and (number >= 0 if allow_zero else number > 0) and number <= maximum
    ):
        lower = "0 or more" if allow_zero else "above 0"
        upper = "finite" if maximum == math.inf else f"at most {maximum:g}"
        raise ParameterError(t"{name:parameter} must be {lower} and {upper}; got {value}.")


def check_choice(name: str, value: object, choices: Collection[str | None]) -> None:
    """Require one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ParameterError(t"{name:parameter} must be one of {listed}; got {value!r}.")


def check_flag(name: str, value: object, expected: str = "True or False") -> None:
    """Require a Boolean."""
    if not isinstance(value, bool | np.bool_):
        raise ParameterTypeError(t"{name:parameter} must be {expected}; got {value!r}.")


def check_n_jobs(value: object) -> None:
    """Require None or a nonzero integer."""
    if not isinstance(value, Integral | None) or value == 0:
        raise ParameterError(
            t"{'n_jobs':parameter} must be a number of threads, or -1 for all cores; got {value!r}."
        )


def check_cluster_count(n_clusters: int | None, point_count: int) -> None:
    """Require at most as many clusters as there are unique points."""
    if n_clusters is not None and n_clusters > point_count:
        raise ParameterError(
            t"{'n_clusters':parameter}={n_clusters} is more than the number of distinct rows, "
            t"n_samples={point_count}. Ask for {point_count} or fewer."
        )
