"""The fitted state of a `TableEncoder`: how it is fitted and how it is applied."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crestline.arrays import FloatArray
from crestline.errors import DataError
from crestline.kernels.parallel import parallel_for
from crestline.preprocessing.column_encodings import (
    CategoryEncoding,
    ColumnEncoding,
    LinearEncoding,
    RobustEncoding,
    fit_category_encoding,
    fit_robust_encoding,
)
from crestline.preprocessing.column_selection import ColumnSelection, select_columns
from crestline.preprocessing.drift import ColumnStatistics, compute_statistics
from crestline.preprocessing.frames import is_vector_type, read_levels, read_numbers
from crestline.preprocessing.imputation import Mixture, fit_mixture
from crestline.preprocessing.relevance import (
    MAX_NOISY_COLUMNS,
    WeightedEncoding,
    weight_columns,
)
from crestline.preprocessing.sampling import MAX_SAMPLE_ROWS, hash_rows, repeat_rows, sample_rows
from crestline.preprocessing.scaling import compute_standard_scaling

MIN_COVERED_FRACTION = 0.2  # Of a category's cells, by the levels that have an indicator.
# Relative to the distance between levels. It limits the evidence of one category to 8 nats.
MIN_INDICATOR_DEVIATION = 0.25
CONSTANT_REASON = "the same in every row"
_CHUNK_ROWS = 16_384  # The encoded columns of so many rows are joined within the cache.


class ColumnSummary(NamedTuple):
    """What was done to one input column."""

    name: str
    kind: str  # "number", "flag", "category", "vector" or, if the column is not used, "other".
    is_used: bool
    weight: float  # From 0 to 1.
    treatment: str  # For a column that is not used, the reason.


@dataclass(frozen=True)
class TableEncoding:
    input_names: list[str]
    columns: list[ColumnEncoding]
    statistics: list[ColumnStatistics]  # One for each of `columns`.
    unused: dict[str, str]  # The reason for each input column that is not in `columns`.
    reason: str  # Why the table is encoded this way.
    mixture: Mixture | None  # None if a row with a missing value has no position.

    def read_columns(self, table: pa.Table) -> list[FloatArray]:
        """Return each used column's values, with shape (n_rows, width)."""
        present = set(table.column_names)
        absent = [column.name for column in self.columns if column.name not in present]
        if absent:
            raise DataError(f"The table lacks columns that were fitted: {', '.join(absent)}.")
        return [column.read_values(table[column.name]) for column in self.columns]

    def encode_values(self, values: list[FloatArray]) -> FloatArray:
        """Return points of shape (n_rows, n_outputs) for the result of `read_columns`."""
        numeric_count = sum(not isinstance(column, CategoryEncoding) for column in self.columns)
        is_noisy = self.mixture is not None and numeric_count <= MAX_NOISY_COLUMNS
        hashes = np.empty(len(values[0]), np.uint64) if is_noisy else None

        def encode_rows(rows: slice) -> FloatArray:
            chunk = [column[rows] for column in values]
            chunk_hashes = None
            if hashes is not None:
                chunk_hashes = hash_rows((column[:, 0] for column in chunk), len(chunk[0]))
                hashes[rows] = chunk_hashes
            pairs = enumerate(zip(self.columns, chunk, strict=True))
            return np.hstack(
                [item.encode_values(cells, chunk_hashes, index) for index, (item, cells) in pairs]
            )

        def encode_range(start: int, stop: int) -> None:
            points[start:stop] = encode_rows(slice(start, stop))

        empty = encode_rows(slice(0))  # It has the width and the type of the points.
        points = np.empty((len(values[0]), empty.shape[1]), empty.dtype)
        parallel_for(encode_range, len(points), min_chunk=_CHUNK_ROWS, max_chunk=_CHUNK_ROWS)
        if self.mixture is None:
            return points
        rows = np.flatnonzero(np.isnan(points).any(axis=1))
        evidence = self.encode_evidence([column[rows] for column in values], points[rows])
        estimates = self.mixture.impute_rows(evidence, None if hashes is None else hashes[rows])
        points[rows] = np.where(np.isnan(points[rows]), estimates, points[rows])
        return points

    def encode_evidence(self, values: list[FloatArray], points: FloatArray) -> FloatArray:
        """Return what imputation conditions on: `points` with exact categories, NaN if unknown."""
        evidence = points.copy()
        start = 0
        for column, codes in zip(self.columns, values, strict=True):
            stop = start + len(column.get_output_names())
            if isinstance(column, CategoryEncoding):
                is_known = (codes >= 0) & (codes < len(column.levels))
                indicators = column.encode_values(codes, None, 0)
                evidence[:, start:stop] = np.where(is_known, indicators, np.nan)
            start = stop
        return evidence

    def describe_columns(self) -> list[ColumnSummary]:
        summaries = {
            name: ColumnSummary(name, "other", False, 0.0, reason)
            for name, reason in self.unused.items()
        }
        for column, statistics in zip(self.columns, self.statistics, strict=True):
            kind, weight, steps = _describe_encoding(column)
            if weight < 0.95:
                steps.append(f"weight {weight:.2g}")
            if statistics.missing_fraction and self.mixture is not None:
                fraction = statistics.missing_fraction
                percentage = f"{fraction:.0%}" if fraction >= 0.01 else "under 1%"
                steps.append(f"missing values estimated ({percentage})")
            summaries[column.name] = ColumnSummary(
                column.name, kind, True, weight, ", ".join(steps)
            )
        return [summaries[name] for name in self.input_names]


def _describe_encoding(column: ColumnEncoding) -> tuple[str, float, list[str]]:
    """Return the column's kind, its weight, and the steps that are applied to it."""
    match column:
        case LinearEncoding():
            kind = "number" if len(column.mean) == 1 else "vector"
            return kind, 1.0, ["unchanged" if column.is_identity else "standardised"]
        case RobustEncoding():
            return (
                "number",
                column.weight,
                ["log scale"] * bool(column.log_scale) + ["standardised"],
            )
        case CategoryEncoding(is_flag=True):
            return "flag", column.weight, ["2 categories"]
        case _:
            is_pooled = not np.isclose(column.frequencies.sum(), 1)
            count = len(column.levels) + is_pooled
            return (
                "category",
                column.weight,
                [f"{count} categories"] + ["rare ones pooled"] * is_pooled,
            )


def fit_table_encoding(
    table: pa.Table,
    weights: FloatArray | None,
    requested: Collection[str] | None,
    categorical: Collection[str],
    scale: str,
) -> TableEncoding:
    """Fit to a sample of `table`. The parameters are those of `TableEncoder`."""
    sample, sample_weights = sample_rows(table, weights)
    selection = select_columns(table, repeat_rows(sample, sample_weights), requested, categorical)
    unused = dict(selection.unused)
    selected = {*selection.numbers, *selection.categories}
    names = [name for name in table.column_names if name in selected]
    if any(is_vector_type(table[name].type) for name in names):
        sample = table.slice(0, MAX_SAMPLE_ROWS)  # Vectors are not hashed, and not scaled.
    elif names:
        # Sampling again makes the row order independent of the columns that are not used.
        sample = repeat_rows(*sample_rows(sample.select(names), sample_weights))
    is_robust = scale == "auto" and not selection.unscaled_reason
    columns = []
    for name in names:
        if name in selection.categories:
            result = _fit_category(name, sample[name])
        elif is_robust and not is_vector_type(table[name].type):
            result = _fit_number(name, sample[name])
        else:
            result = _fit_linear(name, table[name], weights, scale == "standard")
        if isinstance(result, str):
            unused[name] = result
        else:
            columns.append(result)
    if not columns:
        columns = _keep_constant_columns(sample, unused)
    weighted: list[WeightedEncoding] = [c for c in columns if not isinstance(c, LinearEncoding)]
    if is_robust and len(weighted) == len(columns):
        values = [column.read_values(sample[column.name]) for column in weighted]
        weighted, unrelated = weight_columns(weighted, values, {*(requested or ()), *categorical})
        columns = list(weighted)
        unused |= unrelated
    values = [column.read_values(sample[column.name]) for column in columns]
    statistics = list(map(compute_statistics, columns, values, strict=True))
    reason = _explain_scale(scale, selection)
    encoding = TableEncoding(table.column_names, columns, statistics, unused, reason, None)
    if selection.is_coordinates:
        return encoding
    return replace(encoding, mixture=_fit_imputation(encoding, values))


def _fit_imputation(encoding: TableEncoding, values: list[FloatArray]) -> Mixture:
    """Fit the mixture to the sample `values`, as `encoding` maps them."""
    evidence = encoding.encode_evidence(values, encoding.encode_values(values))
    is_scaled = not any(isinstance(column, LinearEncoding) for column in encoding.columns)
    mixture = fit_mixture(evidence, is_scaled)[0]
    min_deviations = [
        MIN_INDICATOR_DEVIATION * column.weight if isinstance(column, CategoryEncoding) else 0.0
        for column in encoding.columns
        for _ in column.get_output_names()
    ]
    return replace(mixture, deviations=np.maximum(mixture.deviations, min_deviations))


def _explain_scale(scale: str, selection: ColumnSelection) -> str:
    if scale != "auto":
        return "as requested"
    return selection.unscaled_reason or "the columns are different quantities"


def _keep_constant_columns(sample: pa.Table, unused: dict[str, str]) -> list[ColumnEncoding]:
    """Encode a table whose rows are all equal as one point, and remove its column from `unused`."""
    name = next((name for name, reason in unused.items() if reason == CONSTANT_REASON), None)
    if name is None:
        reasons = "; ".join(f"{name}: {reason}" for name, reason in list(unused.items())[:12])
        raise DataError(f"The table has no column of numbers or categories to use ({reasons}).")
    del unused[name]
    return [fit_category_encoding(name, *read_levels(sample[name]))]


def _fit_category(name: str, column: pa.ChunkedArray) -> ColumnEncoding | str:
    """Return the encoding, or the reason why the column cannot be used."""
    codes, levels = read_levels(column)
    if len(levels) < 2:
        return CONSTANT_REASON if levels else "empty"
    encoding = fit_category_encoding(name, codes, levels)
    is_covered = encoding.frequencies.sum() >= MIN_COVERED_FRACTION
    return encoding if is_covered else "too many different values"


def _fit_number(name: str, column: pa.ChunkedArray) -> ColumnEncoding | str:
    """Return the encoding, or the reason why the column cannot be used."""
    values = read_numbers(column, name).astype(np.float64)
    values = values[~np.isnan(values)]
    level_count = len(np.unique(values))
    if level_count > 2 or (level_count == 2 and len(values) < 10):
        return fit_robust_encoding(name, values)
    return _fit_category(name, column)


def _fit_linear(
    name: str, column: pa.ChunkedArray, weights: FloatArray | None, standardizes: bool
) -> ColumnEncoding | str:
    """Return the encoding, or the reason why the column cannot be used."""
    values = read_numbers(column, name)
    if np.isnan(values).all():
        return "empty"
    if standardizes:
        return LinearEncoding(name, *compute_standard_scaling(values, weights))
    return LinearEncoding(name, np.zeros(values.shape[1]), np.ones(values.shape[1]))
