"""Column weights: how much evidence of groups each column carries.

A column is evidence if it is associated with another column, or if it has several modes of its
own. Associations are measured between binned columns, so they need not be linear.
"""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
from scipy.special import chdtri

from crestline.arrays import FloatArray, IntArray
from crestline.preprocessing.column_encodings import CategoryEncoding, RobustEncoding
from crestline.preprocessing.imputation import fit_mixture
from crestline.preprocessing.sampling import hash_rows

type WeightedEncoding = RobustEncoding | CategoryEncoding

SIGNIFICANCE = 1e-3  # For one column against all the others together.
FULL_ASSOCIATION = 0.1  # The mean square contingency from which a column has its full weight.
MIN_ASSOCIATION = 0.01
UNRELATED_WEIGHT = 0.25  # A continuous column that is no evidence blurs groups, but adds none.
MAX_DISCRETE_LEVELS = 10
MIN_BIN_FRACTION = 0.05  # Rarer bins count as this frequent, or one coincidence is significant.
MIN_VALLEY_SCORE = 3.5  # In standard errors.
MIN_ROWS = 40  # With fewer rows the tests have no power.
MAX_COLUMNS = 200  # With more columns no single one matters.
# With more numeric columns, neighbors are farther apart than the gaps between discrete values.
MAX_NOISY_COLUMNS = 6


def _bin_numbers(values: FloatArray) -> IntArray:
    """Return the quantile bin of each value, or -1 for NaN."""
    observed = values[~np.isnan(values)]
    bin_count = int(np.clip(len(observed) // 50, 3, 6))
    edges = np.unique(np.quantile(observed, np.arange(1, bin_count) / bin_count, method="lower"))
    # A value that fills several quantiles gets a bin of its own.
    is_frequent = (observed[:, None] == edges).mean(axis=0) >= 1 / bin_count
    bins = np.searchsorted(edges, values) + np.searchsorted(edges[is_frequent], values, "right")
    return np.where(np.isnan(values), -1, bins)


def _compute_residuals(codes: IntArray, strata: IntArray) -> FloatArray:
    """Return Pearson residuals of the indicators within `strata`, with shape (n_rows, n_bins)."""
    is_observed = (codes >= 0)[:, None]
    indicators = (codes[:, None] == np.unique(codes[codes >= 0])).astype(float)
    membership = np.eye(strata.max() + 1)[strata].T
    expected = membership @ indicators / np.maximum(membership @ is_observed, 1)
    frequencies = np.maximum(indicators.sum(axis=0) / is_observed.sum(), MIN_BIN_FRACTION)
    return (indicators - expected[strata]) * is_observed / np.sqrt(frequencies)


def measure_associations(codes: list[IntArray], strata: IntArray) -> FloatArray:
    """Return each column's largest significant mean square contingency with another, or 0.

    `codes` has one array of bin indices for each column. Only association within `strata` counts.
    """
    blocks = [_compute_residuals(column, strata) for column in codes]
    widths = np.array([block.shape[1] for block in blocks])
    starts = np.cumsum(widths) - widths
    residuals = np.hstack(blocks)
    squares = np.add.reduceat(np.add.reduceat((residuals.T @ residuals) ** 2, starts), starts, 1)
    is_observed = (np.column_stack(codes) >= 0).astype(float)
    pair_counts = np.maximum(is_observed.T @ is_observed, 1)
    statistics = squares / pair_counts
    degrees = np.maximum(np.outer(widths - 1, widths - 1), 1)
    is_significant = statistics > chdtri(degrees, SIGNIFICANCE / len(codes))
    associations = np.where(is_significant, (statistics - degrees) / pair_counts, 0)
    np.fill_diagonal(associations, 0)
    strongest = associations.max(axis=1)
    return np.where(strongest >= MIN_ASSOCIATION, strongest, 0)


def is_multimodal(scores: FloatArray) -> bool:
    """Return whether a histogram of the standardised `scores` has a deep, significant valley."""
    for bin_width in (0.25, 0.5, 1.0):
        counts = np.histogram(scores, np.arange(-4, 4.01, bin_width / 2))[0]
        counts = counts[1:] + counts[:-1]
        peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
        is_significant = peaks - counts > MIN_VALLEY_SCORE * np.sqrt(peaks + counts)
        if (is_significant & (counts < 0.6 * peaks)).any():
            return True
    return False


def _find_duplicates(codes: list[IntArray], is_category: list[bool]) -> dict[int, int]:
    """Map each category that only renames the levels of an earlier one to that one's index."""
    originals: dict[bytes, int] = {}
    duplicates = {}
    for index in np.flatnonzero(is_category).tolist():
        _, first_rows, inverse = np.unique(codes[index], return_index=True, return_inverse=True)
        original = originals.setdefault(first_rows[inverse].tobytes(), index)
        if original != index:
            duplicates[index] = original
    return duplicates


def weight_columns(
    encodings: list[WeightedEncoding], values: list[FloatArray], required: Collection[str]
) -> tuple[list[WeightedEncoding], dict[str, str]]:
    """Return the encodings to use, with their weights and noise, and why each other is left out.

    `values` holds each encoding's `read_values` of the sample, with shape (n_rows, 1).
    The columns named in `required` are kept even if they are unrelated to the others.
    """
    row_count = len(values[0])
    if row_count < MIN_ROWS or len(encodings) > MAX_COLUMNS:
        return _limit_dequantization(encodings, values), {}
    is_category = [isinstance(encoding, CategoryEncoding) for encoding in encodings]
    codes = [
        column[:, 0].astype(int) if is_coded else _bin_numbers(column[:, 0])
        for column, is_coded in zip(values, is_category, strict=True)
    ]
    duplicates = _find_duplicates(codes, is_category)
    unused = {
        encodings[index].name: f"a duplicate of {encodings[original].name}"
        for index, original in duplicates.items()
    }
    indices = [index for index in range(len(encodings)) if index not in duplicates]
    evidence = np.zeros(len(encodings))
    single_stratum = np.zeros(row_count, int)
    evidence[indices] = measure_associations([codes[index] for index in indices], single_stratum)
    hashes = hash_rows((column[:, 0] for column in values), row_count)
    is_continuous = np.array([_count_levels(column) > MAX_DISCRETE_LEVELS for column in values])
    is_continuous &= ~np.array(is_category)
    for index in np.flatnonzero(is_continuous).tolist():
        if is_multimodal(encodings[index].encode_values(values[index], hashes, 0)):
            evidence[index] = FULL_ASSOCIATION
    confirmed: set[str] = set()
    if not evidence.any() and duplicates:
        # Categories that agree in every row are the only structure that there is.
        evidence[list(duplicates.values())] = FULL_ASSOCIATION
        confirmed = {encodings[index].name for index in duplicates.values()}
    if evidence.any():
        weights = np.sqrt(np.minimum(evidence / min(evidence.max(), FULL_ASSOCIATION), 1))
        weights[is_continuous] = np.maximum(weights[is_continuous], UNRELATED_WEIGHT)
    else:
        weights = np.ones(len(encodings)) if all(is_category) else 1.0 - np.array(is_category)
    for index in indices:
        if encodings[index].name in required:
            weights[index] = max(weights[index], UNRELATED_WEIGHT)
        elif not weights[index]:
            unused[encodings[index].name] = "unrelated to the other columns"
    indices = [index for index in indices if weights[index]]
    encodings = [replace(encodings[index], weight=float(weights[index])) for index in indices]
    values = [values[index] for index in indices]
    encodings = _attenuate_categories(encodings, values, confirmed)
    return _limit_dequantization(encodings, values), unused


def _count_levels(values: FloatArray) -> int:
    return len(np.unique(values[~np.isnan(values)]))


def _attenuate_categories(
    encodings: list[WeightedEncoding], values: list[FloatArray], confirmed: set[str]
) -> list[WeightedEncoding]:
    """Keep a category from splitting the groups that the numeric columns form.

    Categories that are associated beyond what the numbers explain are groups in their own right.
    Any other is scaled to the local deviation of the numbers. In few dimensions it also gets
    enough noise to leave no density valley between its levels.
    """
    numbers = []
    codes = {}
    for encoding, column in zip(encodings, values, strict=True):
        if isinstance(encoding, RobustEncoding):
            numbers.append(encoding.encode_values(column, None, 0))
        else:
            codes[encoding.name] = column[:, 0].astype(int)
    is_mainly_categorical = len(codes) > max(MAX_NOISY_COLUMNS, 2 * len(numbers))
    if not numbers or not codes or is_mainly_categorical:
        return encodings
    mixture, strata = fit_mixture(np.hstack(numbers))
    associations = dict(zip(codes, measure_associations(list(codes.values()), strata), strict=True))
    numeric_weights = [item.weight for item in encodings if isinstance(item, RobustEncoding)]
    local_deviation = np.linalg.norm(mixture.deviations) / np.linalg.norm(numeric_weights)
    noise = 0.5 if len(numbers) <= MAX_NOISY_COLUMNS else 0.0
    return [
        replace(encoding, weight=encoding.weight * float(min(local_deviation, 1)), noise=noise)
        if isinstance(encoding, CategoryEncoding)
        and associations[encoding.name] < FULL_ASSOCIATION
        and encoding.name not in confirmed
        else encoding
        for encoding in encodings
    ]


def _limit_dequantization(
    encodings: list[WeightedEncoding], values: list[FloatArray]
) -> list[WeightedEncoding]:
    """Keep dequantisation only where a column would form stripes: beside a much finer one."""
    level_counts = {
        encoding.name: _count_levels(column)
        for encoding, column in zip(encodings, values, strict=True)
        if isinstance(encoding, RobustEncoding)
    }
    is_low_dimensional = len(level_counts) <= MAX_NOISY_COLUMNS
    max_levels = max(level_counts.values(), default=0) / 3 if is_low_dimensional else 0
    return [
        replace(encoding, step=0.0)
        if isinstance(encoding, RobustEncoding) and level_counts[encoding.name] > max_levels
        else encoding
        for encoding in encodings
    ]
