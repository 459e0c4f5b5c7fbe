"""Detection of columns whose new values do not resemble the fitted ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtrc

from crestline.arrays import FloatArray
from crestline.preprocessing.column_encodings import CategoryEncoding, ColumnEncoding

# A subset of the fitted rows, such as one segment, must not count as drift.
MIN_EXCESS_FRACTION = 0.3
SIGNIFICANCE = 1e-3
MIN_RANGE_RATIO = 0.02
MIN_ROWS_FOR_RANGE = 20


@dataclass(frozen=True)
class ColumnStatistics:
    """A fitted column's missing fraction and, for numbers, its 1st, 50th and 99th percentiles."""

    missing_fraction: float
    low: float = 0.0
    median: float = 0.0
    high: float = 0.0


def format_number(value: float) -> str:
    """Return `value` with thousands separators, and three significant digits if it is small."""
    return f"{value:,.0f}" if 100 <= abs(value) < 1e15 else f"{value + 0.0:.3g}"


def _get_observed(encoding: ColumnEncoding, values: FloatArray) -> FloatArray:
    """Return the codes, numbers or vector norms of the rows that have a value."""
    if isinstance(encoding, CategoryEncoding):
        return values[values >= 0]
    numbers = values[:, 0] if values.shape[1] == 1 else np.linalg.norm(values, axis=1).round(3)
    return numbers[~np.isnan(numbers)]


def compute_statistics(encoding: ColumnEncoding, values: FloatArray) -> ColumnStatistics:
    """Summarise `values`, the result of `encoding.read_values`."""
    observed = _get_observed(encoding, values)
    missing_fraction = 1 - len(observed) / len(values)
    if isinstance(encoding, CategoryEncoding) or not len(observed):
        return ColumnStatistics(missing_fraction)
    return ColumnStatistics(missing_fraction, *np.quantile(observed, [0.01, 0.5, 0.99]).tolist())


def _is_excessive(count: int, total: int, expected_fraction: float) -> bool:
    """Return whether `count` of `total` is far, and significantly, above `expected_fraction`."""
    if count <= (expected_fraction + MIN_EXCESS_FRACTION) * total:
        return False
    return bool(bdtrc(count - 1, total, max(expected_fraction, 0.02)) < SIGNIFICANCE)


def describe_drift(encoding: ColumnEncoding, fitted: ColumnStatistics, values: FloatArray) -> str:
    """Return how `values`, from `encoding.read_values`, differ from the fitted ones, or ""."""
    observed = _get_observed(encoding, values)
    missing_count = len(values) - len(observed)
    if _is_excessive(missing_count, len(values), fitted.missing_fraction):
        fraction = missing_count / len(values)
        return f"{fraction:.0%} missing, but {fitted.missing_fraction:.0%} when fitted"
    if isinstance(encoding, CategoryEncoding):
        unknown_count = int(np.sum(observed == len(encoding.levels)))
        if _is_excessive(unknown_count, len(observed), 1 - encoding.frequencies.sum()):
            return (
                f"{unknown_count / len(observed):.0%} of the values were rare or absent when fitted"
            )
        return ""
    outside_count = int(np.sum((observed < fitted.low) | (observed > fitted.high)))
    # A larger unit can put every value at the bottom of the fitted range.
    has_shrunk = len(observed) >= MIN_ROWS_FOR_RANGE and 0 < np.abs(
        observed
    ).max() < MIN_RANGE_RATIO * abs(fitted.median)
    if not has_shrunk and not _is_excessive(outside_count, len(observed), 0.02):
        return ""
    new = compute_statistics(encoding, values)
    subject = "values" if values.shape[1] == 1 else "vector lengths"
    return (
        f"{subject} from {format_number(new.low)} to {format_number(new.high)}, "
        f"but from {format_number(fitted.low)} to {format_number(fitted.high)} when fitted"
    )
