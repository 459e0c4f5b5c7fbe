"""Validators of stored values. Kernels do not check bounds, so `load` must."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.sparse import issparse

# Axis lengths by name, such as "points". The first array that has an axis sets its length.
type Dimensions = dict[str, int]
# Takes the key path (for messages), the stored value and the dimensions known so far.
type Validator = Callable[[str, Any, Dimensions], None]

MIN_POSITIVE = 5e-324
_DTYPES = {
    "float64": (np.float64,),
    "floats": (np.float64, np.float32),
    "integers": (np.int32, np.int64),
    "booleans": (np.bool_,),
}


class SchemaError(ValueError):
    """A stored value does not match its schema, or the other stored values."""


def check_condition(condition: object, key_path: str, problem: str) -> None:
    if not condition:
        raise SchemaError(f"{key_path} {problem}")


def _check_length(key_path: str, axis: str | int, length: int, dimensions: Dimensions) -> None:
    expected = dimensions.setdefault(axis, length) if isinstance(axis, str) else axis
    check_condition(length == expected, key_path, f"has {length} {axis}, expected {expected}")


def expect_array(dtype: str | None, *shape: str | int, sparse: bool = False) -> Validator:
    """Expect an array whose `dtype` is a key of `_DTYPES`, or with None any array."""

    def validate_array(key_path: str, value: Any, dimensions: Dimensions) -> None:
        is_array = isinstance(value, np.ndarray) or (sparse and issparse(value))
        has_rank = is_array and value.ndim == len(shape)
        check_condition(has_rank, key_path, f"is not a {len(shape)}-D array")
        has_dtype = dtype is None or value.dtype in _DTYPES[dtype]
        check_condition(has_dtype, key_path, f"does not hold {dtype}")
        for axis, length in zip(shape, value.shape, strict=True):
            _check_length(key_path, axis, length, dimensions)

    return validate_array


def expect_finite(
    *shape: str | int, minimum: float = -np.inf, dtype: str = "float64", sparse: bool = False
) -> Validator:
    """Expect an array of finite floats, none of them below `minimum`."""

    def validate_finite(key_path: str, value: Any, dimensions: Dimensions) -> None:
        expect_array(dtype, *shape, sparse=sparse)(key_path, value, dimensions)
        values = value.data if issparse(value) else value
        if values.size:
            is_finite = np.isfinite([values.min(), values.max()]).all()
            check_condition(is_finite, key_path, "has NaN or infinity")
            check_condition(values.min() >= minimum, key_path, f"has a value below {minimum}")

    return validate_finite


def expect_indices(*shape: str | int, into: str, minimum: int = 0) -> Validator:
    """Expect indices into the axis `into`. `minimum=-1` allows the marker for none."""

    def validate_indices(key_path: str, value: Any, dimensions: Dimensions) -> None:
        expect_array("integers", *shape)(key_path, value, dimensions)
        in_range = not value.size or minimum <= value.min() <= value.max() < dimensions[into]
        check_condition(in_range, key_path, f"has an index outside the {dimensions[into]} {into}")

    return validate_indices


def expect_permutation(axis: str) -> Validator:
    def validate_permutation(key_path: str, value: Any, dimensions: Dimensions) -> None:
        expect_indices(axis, into=axis)(key_path, value, dimensions)
        check_condition(np.bincount(value, minlength=len(value)).all(), key_path, "has duplicates")

    return validate_permutation


def expect_length(axis: str) -> Validator:
    """Expect a positive integer that is the length of `axis`."""

    def validate_length(key_path: str, value: Any, dimensions: Dimensions) -> None:
        is_count = isinstance(value, int | np.integer) and value > 0
        check_condition(is_count, key_path, "is not a positive integer")
        _check_length(key_path, axis, value, dimensions)

    return validate_length


def expect_type(*types: type) -> Validator:
    def validate_type(key_path: str, value: Any, dimensions: Dimensions) -> None:
        scalar = value.item() if isinstance(value, np.generic) else value
        check_condition(isinstance(scalar, types), key_path, f"is not of type {types[0].__name__}")

    return validate_type
