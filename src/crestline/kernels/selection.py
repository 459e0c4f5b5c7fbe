"""Selecting the k nearest of a buffer of candidates, in expected linear time."""

from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_inline
from crestline.kernels.simd import maximum, minimum

_MIN_BUCKET_SORT_COUNT = 8  # Fewer candidates are sorted by insertion alone.
_BUCKETS_PER_CANDIDATE = 2


class CandidateBuffers(NamedTuple):
    """A row of candidate neighbors for each query. The last row is scratch space."""

    distances: FloatArray  # (queries + 1, capacity)
    indices: IntArray  # (queries + 1, capacity)
    buckets: IntArray  # (capacity,), scratch
    offsets: IntArray  # (bucket count + 1,), scratch


def allocate_candidate_buffers(query_count: int, capacity: int) -> CandidateBuffers:
    return CandidateBuffers(
        np.empty((query_count + 1, capacity)),
        np.empty((query_count + 1, capacity), np.int32),
        np.empty(capacity, np.uint32),
        np.empty(_BUCKETS_PER_CANDIDATE * capacity + 1, np.uint32),
    )


@compile_inline
def select_smallest(buffers: CandidateBuffers, query: int, count: int, k: int) -> None:
    """Move the `k` smallest of a query's `count` candidates to the front of its row.

    They are sorted by distance, then index. The rest of the row is left undefined.
    """
    distances = buffers.distances
    indices = buffers.indices
    row = np.uintp(query)
    one = np.uintp(1)  # Unsigned subscripts spare Numba's check for negative ones.
    if count >= _MIN_BUCKET_SORT_COUNT:
        count = _sort_into_buckets(buffers, row, count, k)
    for position in range(one, np.uintp(count)):
        distance = distances[row, position]
        if distances[row, position - one] < distance:
            continue
        index = indices[row, position]
        target = position
        while target and (
            (distances[row, target - one] > distance)
            | ((distances[row, target - one] == distance) & (indices[row, target - one] > index))
        ):
            distances[row, target] = distances[row, target - one]
            indices[row, target] = indices[row, target - one]
            target -= one  # type: ignore[assignment]
        distances[row, target] = distance
        indices[row, target] = index


@compile_inline
def _sort_into_buckets(buffers: CandidateBuffers, row: int, count: int, k: int) -> int:
    """Order a row by distance bucket; return the length of a prefix that has the `k` smallest."""
    distances, indices, buckets, offsets = buffers
    scratch = np.uintp(len(distances) - 1)
    one = np.uintp(1)
    low = np.inf
    high = 0.0
    for position in range(np.uintp(count)):
        low = minimum(low, distances[row, position])
        high = maximum(high, distances[row, position])
    bucket_count = _BUCKETS_PER_CANDIDATE * count
    for bucket in range(np.uintp(bucket_count + 1)):
        offsets[bucket] = 0
    scale = bucket_count / (high - low)
    for position in range(np.uintp(count)):
        distances[scratch, position] = distances[row, position]
        indices[scratch, position] = indices[row, position]
        # An empty or infinite range gives NaN, which `minimum` sends to the last bucket.
        scaled = minimum((distances[row, position] - low) * scale, bucket_count - 1)
        buckets[position] = np.int64(scaled)
        offsets[buckets[position] + one] += 1
    total = 0
    for bucket in range(one, np.uintp(bucket_count)):
        total += offsets[bucket]
        offsets[bucket] = total
    for position in range(np.uintp(count)):
        target = offsets[buckets[position]]
        offsets[buckets[position]] += 1
        distances[row, target] = distances[scratch, position]
        indices[row, target] = indices[scratch, position]
    kth_scaled = (distances[row, np.uintp(min(k, count) - 1)] - low) * scale
    return offsets[np.uintp(np.int64(minimum(kth_scaled, bucket_count - 1)))]
