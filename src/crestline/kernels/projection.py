"""A matrix product whose rounding depends only on the row, not on its position in a block."""

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray
from crestline.kernels.compiler import compile_kernel


@compile_kernel
def project_rows(
    rows: NDArray[np.floating], center: FloatArray, matrix: FloatArray, out: FloatArray
) -> None:
    """Add `(rows - center) @ matrix` to `out`, of shape (n_rows, n_components)."""
    row_count, column_count = rows.shape
    unrolled_count = column_count - column_count % 4
    for row in range(row_count):
        for column in range(0, unrolled_count, 4):  # Four terms for each store to `out`.
            first = rows[row, column] - center[column]
            second = rows[row, column + 1] - center[column + 1]
            third = rows[row, column + 2] - center[column + 2]
            fourth = rows[row, column + 3] - center[column + 3]
            for component in range(matrix.shape[1]):
                out[row, component] += (
                    first * matrix[column, component] + second * matrix[column + 1, component]
                ) + (third * matrix[column + 2, component] + fourth * matrix[column + 3, component])
        for column in range(unrolled_count, column_count):
            offset = rows[row, column] - center[column]
            for component in range(matrix.shape[1]):
                out[row, component] += offset * matrix[column, component]
