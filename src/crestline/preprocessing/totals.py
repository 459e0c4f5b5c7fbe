"""Detection of rows that aggregate the others. The values must prove it; a label never does."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow.compute as pc

from crestline.arrays import BoolArray, FloatArray
from crestline.io.table import Column, SourceTable

_FOOTER_ROWS = 12
_MIN_ROW_COUNT = 10
_TOTAL_LABEL = r"total[es]?|totaal|sum|summe|somme|suma|gesamt|insgesamt|subtotals?|zwischensumme"
_TOTAL_LABEL = rf"(?i)\b({_TOTAL_LABEL})\b|合计|总计|小计|合計|итого"
_STATISTICS: dict[str, Callable[[FloatArray], FloatArray]] = {
    "mean|average|avg|mittelwert|moyenne|平均": lambda values: np.nanmean(values, axis=0),
    "median": lambda values: np.nanmedian(values, axis=0),
    "min|minimum": lambda values: np.nanmin(values, axis=0),
    "max|maximum": lambda values: np.nanmax(values, axis=0),
    "sd|std|stdev": lambda values: np.nanstd(values, axis=0, ddof=1),
    "count": lambda values: np.isfinite(values).sum(axis=0),
}


def find_total_rows(source: SourceTable, numbers: dict[Column, FloatArray]) -> BoolArray:
    """Return a mask of the totals, subtotals and statistics of the columns in `numbers`."""
    is_total = np.zeros(len(source), bool)
    columns = [values for values in list(numbers.values())[:64] if np.isfinite(values).sum() > 2]
    if source.format not in ("text", "workbook") or not columns:
        return is_total
    matrix = np.column_stack(columns)
    labels = _find_labels(source, numbers)
    first, last = np.flatnonzero(np.isfinite(matrix).any(axis=1))[[0, -1]]
    sums = np.nancumsum(matrix, axis=0)
    # Official statistics put the nation above its regions.
    is_total[first] = _is_unlabeled_total(matrix[first], sums[-1] - sums[first], last - first)
    excluded_sum = subtotal_start = sums[first] * is_total[first]
    for row in sorted({*labels, last} - {0, first}):
        label = labels.get(row, "")
        total = sums[row - 1] - excluded_sum
        if re.search(_TOTAL_LABEL, label):
            # A total row may hold the means of some columns. Over few rows, that could be chance.
            agreement = _compute_agreement(matrix[row], total)
            is_long_total = agreement >= 0.5 and row - first >= _MIN_ROW_COUNT
            subtotal = sums[row - 1] - subtotal_start
            best_agreement = max(agreement, _compute_agreement(matrix[row], subtotal))
            is_total[row] = is_long_total or best_agreement > 0.5
        elif (
            row >= len(source) - _FOOTER_ROWS
            and label
            and _is_statistic(matrix, is_total, row, label)
        ):
            is_total[row] = True
        elif row == last:
            is_total[row] = _is_unlabeled_total(matrix[row], total, row - first)
        if is_total[row]:
            excluded_sum = excluded_sum + np.nan_to_num(matrix[row])
            subtotal_start = sums[row]
    return is_total


def _find_labels(source: SourceTable, numbers: dict[Column, FloatArray]) -> dict[int, str]:
    """Return the leading text of the last rows, and of any row that is named like a total."""
    labels: dict[int, str] = {}
    for column in source.columns[:2]:
        # In a column of numbers, such as an ID, only a cell that did not parse can be a label.
        rows = np.flatnonzero(np.isnan(numbers.get(column, np.full(len(source), np.nan))))
        is_named = np.asarray(pc.match_substring_regex(column.get_text(rows), _TOTAL_LABEL))
        rows = rows[is_named | (rows >= len(source) - _FOOTER_ROWS)]
        for row, cell in zip(rows.tolist(), column.get_text(rows).to_pylist(), strict=True):
            labels[row] = f"{labels.get(row, '')} {cell}"
    return labels


def _is_statistic(matrix: FloatArray, is_total: BoolArray, row: int, label: str) -> bool:
    for pattern, function in _STATISTICS.items():
        if re.search(rf"(?i)\b({pattern})\b", label):
            above = matrix[:row][~is_total[:row]]
            is_defined = (np.isfinite(above).sum(axis=0) > 1).all()
            return bool(is_defined and _compute_agreement(matrix[row], function(above)) == 1)
    return False


def _compute_agreement(values: FloatArray, expected: FloatArray) -> float:
    """Return the fraction of `values` that equal `expected` when rounded to their own digits."""
    tolerance = np.zeros(len(values))
    for digit_count in range(8, -1, -1):
        tolerance[values.round(digit_count) == values] = 0.5 * 10.0**-digit_count
    is_close = np.abs(values - expected) <= np.maximum(tolerance, 1e-4 * np.abs(expected))
    is_evidence = np.isfinite(values) & ((values != 0) | ~is_close)
    return is_close[is_evidence].mean() if is_evidence.any() else 0


def _is_unlabeled_total(values: FloatArray, total: FloatArray, row_count: int) -> bool:
    is_present = np.isfinite(values)
    # A total is rounded. Over many rows and several columns, a near match is no coincidence.
    tolerance = 1e-3 if row_count >= 20 and is_present.sum() > 1 else 1e-5
    is_close = np.allclose(values[is_present], total[is_present], tolerance, 0)
    is_sparse = (np.abs(values[is_present]) < row_count).all() and not (values % 1 > 0).any()
    return row_count >= _MIN_ROW_COUNT and is_close and not is_sparse
