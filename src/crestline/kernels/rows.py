"""Arithmetic on rows as the user stores them: float32 or float64, dense or sparse.

A row's *frame* is three numbers, and its coordinates are `(value - base - shift) * scale`. They are
computed on demand, so no float64 copy of the rows is kept. Every kernel here sums the columns in
order, as the kd-tree does, so that a distance has the same bits in every backend.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_inline, compile_kernel
from crestline.kernels.norms import Norm
from crestline.kernels.simd import VECTOR_WIDTH, broadcast_scalar, extract_lane, load_vector

PAIR_BATCH_SIZE = 8  # This many independent sums hide the latency of an addition.


class Rows(NamedTuple):
    """Row `i` has `values[starts[i]:starts[i + 1]]`."""

    values: NDArray[np.floating]
    starts: IntArray  # (rows + 1,)
    columns: IntArray  # Each value's column, ascending within a row. Empty for dense rows.
    frames: FloatArray  # (rows, 3)
    column_count: int
    has_frames: bool  # False if every frame is the identity.


@compile_inline
def _get_frame(rows: Rows, row: int) -> tuple[float, float, float]:
    return rows.frames[row, 0], rows.frames[row, 1], rows.frames[row, 2]


@compile_inline
def _apply_frame(frame: tuple[float, float, float], value: float) -> float:
    return (np.float64(value) - frame[0] - frame[1]) * frame[2]


@compile_inline
def _get_dense_entries(rows: Rows, row: int) -> slice:
    return slice(row * rows.column_count, (row + 1) * rows.column_count)


@compile_kernel
def fill_unit_frames(rows: Rows, centered: bool, start: int, stop: int) -> None:
    """Set the frames that give rows the length 1, and if `centered` the mean 0.

    Zeros are counted and not added, so that a row has the same frame whether dense or sparse.
    """
    for row in range(start, stop):
        values = rows.values[rows.starts[row] : rows.starts[row + 1]]
        zero_count = rows.column_count
        low = np.inf
        high = -np.inf
        for value in values:
            zero_count -= value != 0
            low = value if value < low else low
            high = value if value > high else high
        if zero_count:
            low = min(low, 0.0)
            high = max(high, 0.0)
        base = shift = 0.0
        if centered:  # Subtracting the lowest value first is exact for rows far from 0.
            base = low
            shift = -low * zero_count
            for value in values:
                shift += value - base if value != 0 else 0.0
            shift /= rows.column_count
        scale = 1 / max(high - base, base - low)
        squared_norm = zero_count * ((base + shift) * scale) * ((base + shift) * scale)
        for value in values:
            term = (value - base - shift) * scale if value != 0 else 0.0
            squared_norm += term * term
        rows.frames[row, 0] = base
        rows.frames[row, 1] = shift
        rows.frames[row, 2] = scale / math.sqrt(squared_norm)


@compile_inline
def write_dense_row(
    rows: Rows, row: int, scale: float, origin: FloatArray, out: NDArray[np.floating]
) -> None:
    """Write the row's `coordinates * scale - origin` to the start of `out`."""
    values = rows.values[_get_dense_entries(rows, row)]
    if rows.has_frames:
        frame = _get_frame(rows, row)
        for column in range(np.uintp(len(values))):
            out[column] = _apply_frame(frame, values[column]) * scale - origin[column]
    else:
        for column in range(np.uintp(len(values))):
            out[column] = values[column] * scale - origin[column]


@compile_kernel
def copy_dense_rows(
    rows: Rows, indices: IntArray, scale: float, origin: FloatArray, out: NDArray[np.floating]
) -> None:
    """Write `coordinates[indices] * scale - origin` to the first columns of `out`."""
    for position in range(len(indices)):
        write_dense_row(rows, indices[position], scale, origin, out[position])


@compile_kernel
def sum_rows_by_label(
    rows: Rows, indices: IntArray, labels: IntArray, scale: float, sums: FloatArray
) -> None:
    """Add the dense `coordinates[indices[p]] * scale` to `sums[labels[p]]`."""
    for position in range(len(indices)):
        values = rows.values[_get_dense_entries(rows, indices[position])]
        frame = _get_frame(rows, indices[position])
        total = sums[labels[position]]
        for column in range(np.uintp(len(values))):
            total[column] += _apply_frame(frame, values[column]) * scale


@compile_kernel
def copy_sparse_rows(rows: Rows, indices: IntArray, scale: float, out: FloatArray) -> None:
    """Write `coordinates[indices] * scale` to `out`."""
    for position in range(len(indices)):
        row = indices[position]
        frame = _get_frame(rows, row)
        for column in range(out.shape[1]):
            out[position, column] = _apply_frame(frame, 0.0) * scale
        for entry in range(rows.starts[row], rows.starts[row + 1]):
            out[position, rows.columns[entry]] = _apply_frame(frame, rows.values[entry]) * scale


@compile_inline
def _write_squared_gaps(
    left: Rows, first: int, right: Rows, second: int, scale: float, out: FloatArray
) -> None:
    left_values = left.values[_get_dense_entries(left, first)]
    right_values = right.values[_get_dense_entries(right, second)]
    if left.has_frames or right.has_frames:
        left_frame = _get_frame(left, first)
        right_frame = _get_frame(right, second)
        for column in range(np.uintp(len(out))):
            gap = _apply_frame(left_frame, left_values[column]) * scale
            gap -= _apply_frame(right_frame, right_values[column]) * scale
            out[column] = gap * gap
    else:
        for column in range(np.uintp(len(out))):
            gap = left_values[column] * scale - right_values[column] * scale
            out[column] = gap * gap


@compile_kernel
def compute_euclidean_pairs(
    norm: Norm,
    left: Rows,
    first: IntArray,
    right: Rows,
    second: IntArray,
    gaps: FloatArray,
    out: FloatArray,
) -> None:
    """Set `out[p]` to the distance from dense row `first[p]` of `left` to `second[p]` of `right`.

    `norm` must sum squared gaps. `gaps` is work space of shape (PAIR_BATCH_SIZE, columns).
    """
    for start in range(0, len(out), PAIR_BATCH_SIZE):
        count = min(PAIR_BATCH_SIZE, len(out) - start)
        for slot in range(count):
            pair = start + slot
            _write_squared_gaps(left, first[pair], right, second[pair], 1 / norm.unit, gaps[slot])
        sums = (0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0)
        for column in range(np.uintp(left.column_count)):
            sums = (
                sums[0] + gaps[0, column],
                sums[1] + gaps[1, column],
                sums[2] + gaps[2, column],
                sums[3] + gaps[3, column],
                sums[4] + gaps[4, column],
                sums[5] + gaps[5, column],
                sums[6] + gaps[6, column],
                sums[7] + gaps[7, column],
            )
        for slot in range(count):
            out[start + slot] = norm.to_distance(sums[slot])


@compile_kernel
def compute_sparse_pairs(
    norm: Norm, left: Rows, first: IntArray, right: Rows, second: IntArray, out: FloatArray
) -> None:
    """`compute_euclidean_pairs` for sparse rows and any norm."""
    scale = 1 / norm.unit
    end = left.column_count
    for pair in range(len(out)):
        left_frame = _get_frame(left, first[pair])
        right_frame = _get_frame(right, second[pair])
        left_entry = left.starts[first[pair]]
        right_entry = right.starts[second[pair]]
        left_stop = left.starts[first[pair] + 1]
        right_stop = right.starts[second[pair] + 1]
        # Columns that neither row stores can be skipped if they add 0.
        skip_zeros = _apply_frame(left_frame, 0.0) == _apply_frame(right_frame, 0.0)
        reduced = 0.0
        column = -1
        while True:
            left_column = left.columns[left_entry] if left_entry < left_stop else end
            right_column = right.columns[right_entry] if right_entry < right_stop else end
            column = min(left_column, right_column) if skip_zeros else column + 1
            if column == end:
                break
            x = _apply_frame(left_frame, left.values[left_entry] if left_column == column else 0.0)
            y = right.values[right_entry] if right_column == column else 0.0
            left_entry += left_column == column
            right_entry += right_column == column
            gap = x * scale - _apply_frame(right_frame, y) * scale
            reduced = norm.accumulate_axis(reduced, gap)
        out[pair] = norm.to_distance(reduced)


@compile_kernel
def compute_dense_block(
    norm: Norm, left: FloatArray, right: FloatArray, transposed: FloatArray, out: FloatArray
) -> None:
    """Set `out[i, j]` to the distance from `left[i]` to `right[j]`.

    `transposed` is work space of shape (columns, VECTOR_WIDTH).
    """
    column_count = left.shape[1]
    for start in range(0, len(right), VECTOR_WIDTH):
        lane_count = min(VECTOR_WIDTH, len(right) - start)
        for lane in range(lane_count):
            for column in range(column_count):
                transposed[column, lane] = right[start + lane, column]
        for row in range(len(left)):
            reduced = broadcast_scalar(0.0)
            for column in range(column_count):
                value = left[np.uintp(row), np.uintp(column)]
                gap = load_vector(transposed, column * VECTOR_WIDTH) - value
                reduced = norm.accumulate_axis(reduced, gap)
            distances = norm.to_distance(reduced)
            for lane in range(lane_count):
                out[row, start + lane] = extract_lane(distances, lane)


@compile_kernel
def compute_sparse_block(
    norm: Norm,
    transposed: FloatArray,
    used_columns: IntArray,
    rows: Rows,
    indices: IntArray,
    out: FloatArray,
) -> None:
    """Set `out[i, j]` to the distance from query `i` (of VECTOR_WIDTH at most) to row `indices[j]`.

    Row `s + 1` of `transposed` has the queries' coordinates in the column `used_columns[s]`. Row 0
    has them in every other column, where they are 0. `used_columns` ascends, and ends with the
    column count.
    """
    scale = 1 / norm.unit
    for position in range(len(indices)):
        row = indices[position]
        frame = _get_frame(rows, row)
        zero = _apply_frame(frame, 0.0) * scale
        stop = rows.starts[row + 1]
        reduced = broadcast_scalar(0.0)
        slot = 0
        for entry in range(rows.starts[row], stop + 1):
            column = rows.columns[entry] if entry < stop else rows.column_count
            while used_columns[np.uintp(slot)] < column:
                slot += 1
                gap = load_vector(transposed, slot * VECTOR_WIDTH) - zero
                reduced = norm.accumulate_axis(reduced, gap)
            if entry < stop:
                is_shared = used_columns[np.uintp(slot)] == column
                slot += is_shared
                value = _apply_frame(frame, rows.values[entry]) * scale
                gap = load_vector(transposed, slot * is_shared * VECTOR_WIDTH) - value
                reduced = norm.accumulate_axis(reduced, gap)
        distances = norm.to_distance(reduced)
        for lane in range(len(out)):
            out[lane, position] = extract_lane(distances, lane)


@compile_kernel
def compute_sparse_products(
    transposed: FloatArray,
    column_to_slot: IntArray,
    rows: Rows,
    indices: IntArray,
    scale: float,
    out: FloatArray,
) -> None:
    """Set `out[i, j]` to the product of query `i` and the scaled stored values of row `indices[j]`.

    Row `column_to_slot[column]` of `transposed` has the queries' values there; row 0 is all zeros.
    """
    for position in range(len(indices)):
        row = indices[position]
        sums = broadcast_scalar(0.0)
        for entry in range(np.uintp(rows.starts[row]), np.uintp(rows.starts[row + 1])):
            value = rows.values[entry] * rows.frames[row, 2] * scale
            slot = column_to_slot[np.uintp(rows.columns[entry])]
            sums = sums + load_vector(transposed, slot * VECTOR_WIDTH) * value
        for lane in range(len(out)):
            out[lane, position] = extract_lane(sums, lane)
