"""Pseudorandom numbers that depend only on a key, and so not on row order or partitioning."""

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import IntArray


def hash_to_byte(keys: NDArray[np.integer]) -> IntArray:
    """Return an integer from 0 to 255 for each non-negative key."""
    state = keys.astype(np.uint64)
    for _ in range(3):
        state = (state ^ (state >> 32)) * np.uint64(0x9E3779B97F4A7C15)
    return (state >> 56).astype(np.int32)
