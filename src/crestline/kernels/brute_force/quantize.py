"""8-bit codes of rows, relative to a nearby origin.

A row's code times its *step* is within its *error* of the row. The distance between two codes is
computed in integers, so by the triangle inequality it is within the sum of their errors of the
distance between the rows.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numba import njit
from numpy.typing import NDArray

from crestline.arrays import Float32Array, FloatArray, IntArray
from crestline.kernels.brute_force.intrinsics import (
    ERROR,
    GROUP_SIZE,
    PANEL_SIZE,
    SQUARED_NORM,
    STEP,
    WORD_SIZE,
    accumulate_products,
    prefetch_values,
    screen_products,
)
from crestline.kernels.compiler import INLINE_OPTIONS, compile_inline, compile_kernel
from crestline.kernels.rows import Rows, write_dense_row
from crestline.kernels.simd import allocate_aligned

# The products of this many columns go to two 16-bit sums, which take two columns in turn.
CHUNK_SIZE = 512
PANELS_PER_STRIP = 4  # The marks of a query in a *strip* of panels fill one int64.
_MAX_CODE = 90  # Two products of a code and an offset code fit in 16 bits: 2 * 90 * 180 < 2^15.
_MAX_SUM_NORM = 172  # Over one sum's columns. Rounding adds at most √256 / 2, and 181² < 2^15.
_MIN_RESIDUAL, _MAX_RESIDUAL = 2.0**-45, 2.0**50  # Between these, float32 holds the squares.
_IN_SECOND_SUM = (np.arange(CHUNK_SIZE) // 2 % 2).astype(np.float32)

# The order of these sums affects only quantities that have a margin for rounding.
_REDUCTION_OPTIONS: dict[str, Any] = {**INLINE_OPTIONS, "fastmath": {"reassoc", "nsz", "contract"}}
_compile_reduction = njit(**_REDUCTION_OPTIONS)


class Quantizer(NamedTuple):
    """The frame of the codes, `coordinates * scale - origin`, and buffers for one thread."""

    scale: float
    origin: FloatArray  # (columns,)
    residuals: Float32Array  # (GROUP_SIZE, padded columns), the rows in that frame
    residual_bits: NDArray[np.int32]  # A view of `residuals`.
    codes: NDArray[np.uint8]  # (GROUP_SIZE, padded columns), offset by _MAX_CODE
    words: NDArray[np.uint32]  # A view of `codes`.
    terms: Float32Array  # (4, GROUP_SIZE)
    keys: FloatArray  # (PANELS_PER_STRIP * PANEL_SIZE,), one query's marked points
    # The last three are arguments of `screen_products`.
    products: NDArray[np.int32]  # (GROUP_SIZE, PANEL_SIZE)
    squares: Float32Array  # (PANELS_PER_STRIP, GROUP_SIZE, PANEL_SIZE)
    masks: NDArray[np.uint16]  # (PANELS_PER_STRIP, GROUP_SIZE)


class Panels(NamedTuple):
    """The codes of a block of points, in the layout of `accumulate_products`."""

    codes: NDArray[np.int8]  # (panels, words, PANEL_SIZE * WORD_SIZE)
    words: NDArray[np.uint32]  # A view of `codes`.
    offsets: NDArray[np.int16]  # (panels, chunks, PANEL_SIZE * 2); they cancel the queries' offset.
    terms: Float32Array  # (panels, 4, PANEL_SIZE)
    residuals: Float32Array  # (points, padded columns)


def create_quantizer(scale: float, origin: FloatArray) -> Quantizer:
    padded_count = -(-len(origin) // 32) * 32
    residuals = allocate_aligned((GROUP_SIZE, padded_count), np.float32)
    codes = np.zeros(residuals.shape, np.uint8)
    return Quantizer(
        scale,
        origin,
        residuals,
        residual_bits=residuals.view(np.int32),
        codes=codes,
        words=codes.view(np.uint32),
        terms=np.zeros((4, GROUP_SIZE), np.float32),
        keys=np.empty(PANELS_PER_STRIP * PANEL_SIZE),
        products=allocate_aligned((GROUP_SIZE, PANEL_SIZE), np.int32),
        squares=allocate_aligned((PANELS_PER_STRIP, GROUP_SIZE, PANEL_SIZE), np.float32),
        masks=np.zeros((PANELS_PER_STRIP, GROUP_SIZE), np.uint16),
    )


def create_panels(quantizer: Quantizer, rows: Rows, indices: IntArray) -> Panels:
    panel_count = -(-len(indices) // PANEL_SIZE)
    word_count = -(-rows.column_count // WORD_SIZE)
    chunk_count = -(-rows.column_count // CHUNK_SIZE)
    codes = allocate_aligned((panel_count, word_count, PANEL_SIZE * WORD_SIZE), np.int8)
    panels = Panels(
        codes,
        codes.view(np.uint32),
        np.zeros((panel_count, chunk_count, PANEL_SIZE * 2), np.int16),
        np.zeros((panel_count, 4, PANEL_SIZE), np.float32),
        np.empty((len(indices), quantizer.residuals.shape[1]), np.float32),
    )
    panels.terms[:, SQUARED_NORM] = np.nan  # Unused lanes fail every comparison.
    _fill_panels(quantizer, rows, indices, panels)
    return panels


@_compile_reduction
def _compute_step(quantizer: Quantizer, slot: int) -> float:
    """Return the smallest step at which the code of `residuals[slot]` cannot overflow."""
    bits = quantizer.residual_bits[slot]
    largest_bits = np.int32(0)
    for column in range(np.uintp(len(bits))):
        # Magnitudes are ordered as their bits are, and an integer maximum is vectorized.
        largest_bits = max(largest_bits, np.int32(bits[column] & 0x7FFFFFFF))
    largest = np.int32(largest_bits).view(np.float32)
    if not largest < _MAX_RESIDUAL:
        return np.inf
    largest_sum = np.float32(0)
    for start in range(0, len(bits), CHUNK_SIZE):
        chunk = quantizer.residuals[slot][start : start + CHUNK_SIZE]
        both_sums = second_sum = np.float32(0)
        for column in range(np.uintp(len(chunk))):
            square = chunk[column] * chunk[column]
            both_sums += square
            second_sum += square * _IN_SECOND_SUM[column]
        largest_sum = max(largest_sum, second_sum, both_sums - second_sum)
    largest_step = max(float(largest), _MIN_RESIDUAL) / _MAX_CODE
    return max(largest_step, math.sqrt(largest_sum) / _MAX_SUM_NORM)


@_compile_reduction
def _round_residual(quantizer: Quantizer, step: np.float32, slot: int) -> tuple[float, float]:
    """Write `codes[slot]`, and return its squared norm and squared error, in steps."""
    inverse_step = np.float32(1) / step
    squared_norm = squared_error = 0.0
    for start in range(0, quantizer.codes.shape[1], CHUNK_SIZE):
        chunk = quantizer.residuals[slot][start : start + CHUNK_SIZE]
        codes = quantizer.codes[slot][start : start + CHUNK_SIZE]
        chunk_norm = chunk_error = np.float32(0)  # The norm is a small integer, and so is exact.
        for column in range(np.uintp(len(chunk))):
            value = chunk[column] * inverse_step
            code = np.rint(value)
            codes[column] = np.int32(code) + _MAX_CODE
            chunk_norm += code * code
            chunk_error += (value - code) * (value - code)
        squared_norm += float(chunk_norm)
        squared_error += float(chunk_error)
    return squared_norm, squared_error


@_compile_reduction
def compute_residual_square(
    quantizer: Quantizer, slot: int, panels: Panels, position: int
) -> np.float32:
    """Return the squared distance from a query to a point, in float32."""
    query = quantizer.residuals[slot]
    point = panels.residuals[position]
    square = np.float32(0)
    for column in range(np.uintp(len(query))):
        gap = query[column] - point[column]
        square += gap * gap
    return square


@compile_inline
def screen_panel(quantizer: Quantizer, panels: Panels, panel: int, part: int) -> bool:
    """Write `squares[part]` and `masks[part]` for a panel; return whether any pair is marked."""
    products = quantizer.products
    codes = panels.codes[np.uintp(panel)]
    for chunk in range(np.uintp(panels.offsets.shape[1])):
        start = np.intp(chunk) * (CHUNK_SIZE // WORD_SIZE)
        stop = min(start + CHUNK_SIZE // WORD_SIZE, len(codes))
        offsets = panels.offsets[np.uintp(panel), chunk]
        accumulate_products(quantizer.codes, codes, offsets, start, stop, products)
    terms = panels.terms[np.uintp(panel)]
    squares = quantizer.squares[np.uintp(part)]
    masks = quantizer.masks[np.uintp(part)]
    return screen_products(products, quantizer.terms, terms, squares, masks)


@compile_inline
def prefetch_row(rows: Rows, index: int) -> None:
    prefetch_values(rows.values[index * rows.column_count :][: rows.column_count])


@compile_inline
def quantize_row(quantizer: Quantizer, rows: Rows, index: int, slot: int) -> None:
    """Write the code and the terms of row `index` to position `slot` of the quantizer's group."""
    write_dense_row(rows, index, quantizer.scale, quantizer.origin, quantizer.residuals[slot])
    step = np.float32(_compute_step(quantizer, slot))
    if step == np.inf:  # The row is too far away for float32, so all its pairs are computed.
        quantizer.terms[STEP, slot] = quantizer.terms[SQUARED_NORM, slot] = 0
        quantizer.terms[ERROR, slot] = np.inf
        return
    squared_norm, squared_error = _round_residual(quantizer, step, slot)
    quantizer.terms[STEP, slot] = step
    # The margins cover the float32 rounding of `screen_products` and of the residual.
    quantizer.terms[SQUARED_NORM, slot] = squared_norm * step * step * (1 - 1e-6)
    margin = 1e-4 * math.sqrt(quantizer.codes.shape[1])
    quantizer.terms[ERROR, slot] = (1.001 * math.sqrt(squared_error) + margin) * step


@compile_kernel
def _fill_panels(quantizer: Quantizer, rows: Rows, indices: IntArray, panels: Panels) -> None:
    for position in range(len(indices)):
        panel, lane = divmod(position, PANEL_SIZE)
        prefetch_row(rows, indices[min(position + GROUP_SIZE, len(indices) - 1)])
        quantize_row(quantizer, rows, indices[position], 0)
        for term in STEP, SQUARED_NORM, ERROR:
            panels.terms[panel, term, lane] = quantizer.terms[term, 0]
        residuals = panels.residuals[position]
        for column in range(np.uintp(len(residuals))):
            residuals[column] = quantizer.residuals[0, column]
        for chunk in range(panels.offsets.shape[1]):
            start = chunk * (CHUNK_SIZE // WORD_SIZE)
            target = panels.words[panel][start : start + CHUNK_SIZE // WORD_SIZE]
            source = quantizer.words[0][start:]
            first_sum = second_sum = -2 * _MAX_CODE * len(target)
            for word in range(np.uintp(len(target))):
                codes = source[word]
                # This subtracts _MAX_CODE from each byte, with no carry between them.
                target[word, np.uintp(lane)] = (codes + 0x01010101 * (128 - _MAX_CODE)) ^ 0x80808080
                first_sum += (codes & 255) + (codes >> 8 & 255)
                second_sum += (codes >> 16 & 255) + (codes >> 24)
            panels.offsets[panel, chunk, 2 * lane] = -_MAX_CODE * first_sum
            panels.offsets[panel, chunk, 2 * lane + 1] = -_MAX_CODE * second_sum
