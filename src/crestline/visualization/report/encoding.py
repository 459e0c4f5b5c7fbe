"""Arrays as compact text, which web/decoding.js reads."""

import base64
import zlib
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crestline.arrays import FloatArray, IntArray

type JsonObject = dict[str, Any]

THRESHOLD_DIGITS = 4  # The significant digits of a threshold on the decision graph.


def compress_to_base64(data: bytes) -> str:
    return base64.b64encode(zlib.compress(data, 4)).decode("ascii")


def encode_array(array: ArrayLike, *, is_delta: bool = False) -> JsonObject:
    """Encode a flattened array. `is_delta` stores differences, which suits ascending integers."""
    values = np.ravel(array)
    if is_delta:
        values = np.diff(values.astype(np.int64), prepend=0)
    if values.dtype.kind != "f":
        low = int(values.min(initial=0))
        high = int(values.max(initial=0))
        values = values.astype(np.min_scalar_type(min(low, -high - 1) if low < 0 else high))
    # The same byte of consecutive values is similar, so byte planes compress better.
    value_bytes = values.astype(values.dtype.newbyteorder("<")).view(np.uint8)
    byte_planes = compress_to_base64(value_bytes.reshape(-1, values.itemsize).T.tobytes())
    return {"dtype": values.dtype.name, "bytePlanes": byte_planes, "isDelta": is_delta}


def quantize_for_thresholds(values: FloatArray) -> tuple[FloatArray, IntArray]:
    """Round non-negative `values` down to `THRESHOLD_DIGITS` digits; return levels and codes.

    A value reaches a threshold of that many digits exactly when its rounded form does, so the
    page agrees with Python and stores a quarter of the bytes. The levels are parsed from text, as
    a typed threshold is, because multiplying by a power of ten could differ in the last bit.
    """
    exponents = np.unique(np.floor(np.log10(values[values > 0]))).astype(int)
    exponents = np.unique([exponents - 1, exponents, exponents + 1])  # log10 is itself rounded.
    mantissas = np.arange(10 ** (THRESHOLD_DIGITS - 1), 10**THRESHOLD_DIGITS).astype(str)
    decades = [
        np.strings.add(mantissas, f"e{exponent - THRESHOLD_DIGITS + 1}").astype(float)
        for exponent in exponents
    ]
    levels = np.concatenate([[0.0], *decades])
    indices = np.searchsorted(levels, values, side="right") - 1
    is_used = np.bincount(indices, minlength=len(levels)) > 0
    return levels[is_used], (np.cumsum(is_used) - 1)[indices]


def truncate_mantissas[T: np.floating](values: NDArray[T], dropped_bits: int) -> NDArray[T]:
    """Return `values` with their lowest `dropped_bits` set to zero, so that they compress."""
    bits = values.view(f"u{values.itemsize}")
    return (bits >> dropped_bits << dropped_bits).view(values.dtype)
