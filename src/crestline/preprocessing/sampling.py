"""Row hashes, and the samples and random numbers that are derived from them.

Everything here depends only on a row's values, never on its index. So results are independent of
row order and of partitioning, and equal rows get equal random numbers.
"""

import zlib
from collections.abc import Iterable

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crestline.arrays import FloatArray
from crestline.preprocessing.frames import read_levels

type HashArray = NDArray[np.uint64]

MAX_SAMPLE_ROWS = 4096
# The largest fraction of a sample that copies of one row may fill, if there are many other rows.
MAX_COPY_FRACTION = 0.05
_HASH_INCREMENT = 0x9E3779B97F4A7C15


def _mix_bits(values: HashArray) -> HashArray:
    """Apply the SplitMix64 output function."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def hash_rows(columns: Iterable[NDArray[np.number]], row_count: int) -> HashArray:
    """Return a hash of each row of `columns`, which have shape (row_count,)."""
    hashes = np.zeros(row_count, np.uint64)
    for values in columns:
        # NaN has many bit patterns, and zero has two.
        canonical = np.where(np.isnan(values), np.inf, values.astype(np.float64) + 0.0)
        hashes = _mix_bits((hashes ^ canonical.view(np.uint64)) + _HASH_INCREMENT)
    return hashes


def draw_uniform(hashes: HashArray, stream: int, width: int = 1) -> FloatArray:
    """Return numbers in (0, 1) of shape (n_rows, width). Each `stream` gives independent ones."""
    counters = np.arange(1, width + 1, dtype=np.uint64) + (stream << 32)
    bits = _mix_bits(hashes[:, None] + counters * _HASH_INCREMENT)
    return ((bits >> 12) + 0.5) / 2.0**52


def _convert_to_hash_keys(column: pa.ChunkedArray) -> NDArray[np.number]:
    if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
        return column.to_numpy()
    codes, levels = read_levels(column)
    return np.array([*(zlib.crc32(level.encode()) for level in levels), -1])[codes]


def sample_rows(table: pa.Table, weights: FloatArray | None = None) -> tuple[pa.Table, FloatArray]:
    """Return the distinct rows with the smallest hashes, in hash order, and their total weights.

    Sampling the concatenated samples of a table's partitions gives the sample of the whole table.
    Nested columns take no part in the hash.
    """
    scalar_columns = (column for column in table.columns if not pa.types.is_nested(column.type))
    hashes = hash_rows(map(_convert_to_hash_keys, scalar_columns), len(table))
    weights = np.ones(len(table)) if weights is None else np.asarray(weights, dtype=float)
    is_candidate = weights > 0
    ordered = np.sort(hashes[is_candidate])  # Far faster than np.unique's hash table.
    smallest = ordered[np.diff(ordered, prepend=~ordered[:1]) != 0][:MAX_SAMPLE_ROWS]
    rows = np.flatnonzero(is_candidate & (hashes <= smallest.max(initial=0)))
    _, first_indices, inverse = np.unique(hashes[rows], return_index=True, return_inverse=True)
    return table.take(rows[first_indices]), np.bincount(inverse, weights[rows])


def repeat_rows(sample: pa.Table, weights: FloatArray) -> pa.Table:
    """Return at most `MAX_SAMPLE_ROWS` rows, drawn from `sample` in proportion to `weights`.

    Weights are capped, so that a much repeated default row does not set every column's scale.
    """
    weights = np.minimum(weights, weights.sum() * max(MAX_COPY_FRACTION, 10 / len(weights)))
    cumulative = np.cumsum(weights)
    row_count = int(np.clip(round(cumulative[-1]), len(weights), MAX_SAMPLE_ROWS))
    positions = (np.arange(row_count) + 0.5) * (cumulative[-1] / row_count)
    return sample.take(np.searchsorted(cumulative, positions))
