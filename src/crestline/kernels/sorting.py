"""Fast sorting and gathering of long arrays."""

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel
from crestline.kernels.parallel import parallel_for


def gather_rows[T: np.generic](values: NDArray[T], indices: IntArray) -> NDArray[T]:
    """Return `values[indices]`, on threads. Indices must be in range; -1 is the last row."""
    out = np.empty((len(indices), *values.shape[1:]), values.dtype)
    values = np.ascontiguousarray(values)

    def gather_chunk(start: int, stop: int) -> None:
        values.take(indices[start:stop], 0, out[start:stop], "wrap")

    min_chunk = max(65_536 * len(values) // max(values.size, 1), 1)
    parallel_for(gather_chunk, len(indices), min_chunk=min_chunk)
    return out


def argsort_stable(values: FloatArray | IntArray) -> IntArray:
    """Return `np.argsort(values, kind="stable")`, faster. Integers must be below 2⁵³."""
    return sort_with_indices(values)[1]


def sort_with_indices(values: FloatArray | IntArray) -> tuple[FloatArray, IntArray]:
    """Return the sorted values, and the stable permutation that sorts them."""
    # NumPy sorts integers with SIMD instructions, so each value's high bits and its index are
    # packed into one key. The few values that differ only in the low bits are reordered last.
    floats = np.empty(len(values))
    keys = np.empty(len(values), np.int64)
    index_mask = (1 << len(values).bit_length()) - 1

    def pack_keys(start: int, stop: int) -> None:
        # Adding 0.0 turns -0.0 into 0.0.
        bits = np.add(values[start:stop], 0.0, out=floats[start:stop]).view(np.int64)
        monotonic_bits = bits ^ ((bits >> 63) & np.iinfo(np.int64).max)
        np.bitwise_or(monotonic_bits & ~index_mask, np.arange(start, stop), out=keys[start:stop])

    parallel_for(pack_keys, len(values), min_chunk=32_768, max_chunk=32_768)
    keys.sort()
    keys &= index_mask
    sorted_values = gather_rows(floats, keys)
    if (sorted_values[1:] < sorted_values[:-1]).any():
        order = np.argsort(sorted_values, kind="stable")  # Linear on nearly sorted input.
        moved = np.flatnonzero(order != np.arange(len(order)))
        sorted_values[moved] = sorted_values[order[moved]]
        keys[moved] = keys[order[moved]]
    return sorted_values, keys


def argsort_labels(labels: IntArray, label_count: int) -> IntArray:
    """Return the stable order of labels in `range(label_count)`, by a counting sort."""
    order = np.empty(len(labels), np.int32)
    _sort_by_counting(labels, np.zeros(label_count + 1, np.int64), order)
    return order


@compile_kernel
def _sort_by_counting(labels: IntArray, offsets: IntArray, order: IntArray) -> None:
    for label in labels:
        offsets[label + 1] += 1
    for label in range(1, len(offsets)):
        offsets[label] += offsets[label - 1]
    for index in range(len(labels)):
        order[offsets[labels[index]]] = index
        offsets[labels[index]] += 1


def invert_permutation(order: IntArray) -> IntArray:
    """Return each item's position in `order`."""
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order), dtype=np.int32)
    return ranks
