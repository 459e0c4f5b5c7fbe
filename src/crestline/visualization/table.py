"""The user's table, and the choice of the columns that explain the clusters."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.stats import rankdata

from crestline.arrays import FloatArray, IntArray
from crestline.description.profiles import ClusterDescriber, ClusterProfiles
from crestline.preprocessing.column_types import ColumnType, infer_column_type
from crestline.preprocessing.frames import (
    TableLike,
    convert_to_arrow,
    convert_to_arrow_column,
    has_column_names,
    read_levels,
)
from crestline.preprocessing.numbers import parse_numbers
from crestline.preprocessing.text_embedder import TextEmbedder
from crestline.visualization.result import ClusteringResult
from crestline.visualization.sampling import sample_by_label

SAMPLE_SIZE = 20_000
MAX_FEATURE_COUNT = 24  # More fit neither in a tooltip nor in a heatmap.
_MAX_DESCRIBED_COLUMNS = 40
_MIN_EMBEDDING_COLUMNS = 50
_MAX_SCORED_CELLS = 20_000_000


class TableSample(NamedTuple):
    """A sample of the table's rows, and what its columns hold."""

    rows: IntArray
    weights: FloatArray  # How many rows each sampled row represents.
    table: pa.Table
    column_types: dict[str, ColumnType]
    separations: dict[str, float]  # For numbers and categories, in descending order.
    text_column: str | None
    describer: ClusterDescriber | None  # None if no column describes anything.


def read_table(table: TableLike, row_count: int) -> pa.Table:
    """Convert a data frame or a mapping to Arrow. A pandas index counts as a column."""
    if not has_column_names(table):
        raise TypeError(
            f"table must be a data frame or a dict of columns; got {type(table).__name__}."
        )
    frame: Any = table
    if nw.dependencies.is_pandas_dataframe(frame):
        is_default = frame.index.name is None and np.array_equal(frame.index, range(len(frame)))
        frame = frame.reset_index(drop=is_default, allow_duplicates=True)
    if not hasattr(frame, "items"):
        frame = convert_to_arrow(frame)
        frame = dict(zip(frame.column_names, frame.columns, strict=True))
    columns: dict[str, pa.ChunkedArray] = {}
    for name, cells in frame.items():
        if len(cells) != row_count:
            raise ValueError(
                f"Column {name!r} of table has {len(cells):,} cells, "
                f"but {row_count:,} rows were fitted."
            )
        unique_name = str(name)
        while unique_name in columns:  # pandas allows repeated names.
            unique_name += " "
        columns[unique_name] = convert_to_arrow_column(cells)
    return pa.table(columns)


def build_feature_table(result: ClusteringResult, columns: Sequence[str] | None) -> pa.Table:
    """Return the fitted columns that best separate the clusters, if the model stores them."""
    estimator = result.estimator
    index, inverse_indices, first_rows = result.unique_points
    # A row of weight 0 is not stored, and under some metrics different rows share a point.
    is_plain = estimator.metric == "euclidean" and not estimator.metric_params
    has_every_row = index.size == len(inverse_indices) or (is_plain and not result.is_weighted)
    is_embedding = any(isinstance(step, TextEmbedder) for step in result.transformer or ())
    if (
        estimator.metric == "precomputed"
        or result.is_geographic
        or is_embedding
        or not has_every_row
    ):
        return pa.table({})
    names = result.get_feature_names(columns)
    if not result.has_input_units:
        names = [f"{name} (transformed)" for name in names]
    selected = np.arange(len(names))
    if len(names) > MAX_FEATURE_COUNT:
        labels = result.labels[first_rows]
        points = sample_by_label(labels, min(SAMPLE_SIZE, _MAX_SCORED_CELLS // len(names)))[0]
        values = index.points[points]
        values = values.toarray() if sparse.issparse(values) else values
        separations = [_compute_number_separation(column, labels[points]) for column in values.T]
        selected = np.sort(np.argsort(separations)[-MAX_FEATURE_COUNT:])
    values = result.unscale_columns(selected)[inverse_indices]
    return read_table(
        {names[i]: cells for i, cells in zip(selected, values.T, strict=True)}, len(values)
    )


def sample_table(
    result: ClusteringResult,
    table: pa.Table,
    columns: Sequence[str] | None,
    text_column: str | None,
) -> TableSample:
    """Sample `table`, and rank its columns by how well they separate the fitted clusters."""
    check_column_name("text_column", text_column, table)
    rows, weights = sample_by_label(result.labels, SAMPLE_SIZE)
    labels = result.labels[rows]
    if len(rows) < len(table):
        table = table.take(rows)
    types = {name: infer_column_type(name, table[name]) for name in table.column_names}
    embedders = [step for step in result.transformer or () if isinstance(step, TextEmbedder)]
    if text_column is None and embedders and embedders[0].column in types:
        text_column = embedders[0].column
    is_about_texts = text_column is not None or bool(embedders)
    text_column = text_column or next((n for n in types if types[n] is ColumnType.TEXT), None)
    numeric_names = {name for name in types if types[name] is ColumnType.NUMERIC}
    excluded = {text_column, *(result.get_feature_names(columns) if result.is_geographic else ())}
    if text_column is not None and len(numeric_names) >= _MIN_EMBEDDING_COLUMNS:
        is_about_texts = True
        excluded |= numeric_names

    separations = {}
    for name in (name for name in types if name not in excluded):
        if name in numeric_names and (numbers := try_parse_numbers(table[name])) is not None:
            separations[name] = _compute_number_separation(numbers, labels)
        elif types[name] in (ColumnType.CATEGORY, ColumnType.LABEL):
            separations[name] = _compute_category_separation(read_levels(table[name])[0], labels)
    separations = dict(sorted(separations.items(), key=lambda item: -item[1]))

    described = {*list(separations)[:_MAX_DESCRIBED_COLUMNS], text_column}
    describer = None
    if described_names := [name for name in types if name in described]:
        index, inverse_indices, _ = result.unique_points
        has_points = is_about_texts and result.estimator.metric != "precomputed"
        points = index.points[inverse_indices[rows]] if has_points else None
        described_text = text_column if is_about_texts else None
        describer = ClusterDescriber(table.select(described_names), described_text, points)
    return TableSample(rows, weights, table, types, separations, text_column, describer)


def check_column_name(parameter: str, name: str | None, table: pa.Table) -> None:
    if name is not None and name not in table.column_names:
        raise ValueError(f"{parameter}={name!r} is not a column of table.")


def try_parse_numbers(column: pa.ChunkedArray) -> FloatArray | None:
    """Return the numbers of `column`, with NaN where missing, or None if it has other text."""
    try:
        return parse_numbers(column)
    except ValueError:
        return None


def select_heatmap_features(profiles: ClusterProfiles) -> IntArray:
    """Return the ascending indices of the features that differ most between the clusters."""
    level_counts = Counter(source.column for source in profiles.sources)
    last_indices = {source.column: index for index, source in enumerate(profiles.sources)}
    # Of a category with two levels, either level gives the other's share.
    candidates = [
        index
        for index in np.argsort(-profiles.importances, kind="stable")
        if level_counts[column := profiles.sources[index].column] != 2
        or index == last_indices[column]
    ]
    return np.sort(np.array(candidates[:MAX_FEATURE_COUNT], int))


def _compute_number_separation(values: FloatArray, labels: IntArray) -> float:
    """Return the fraction of the variance of the ranks that is between the clusters."""
    is_observed = np.isfinite(values)
    ranks = rankdata(values[is_observed]) - (is_observed.sum() + 1) / 2
    groups = labels[is_observed] + 1
    between = (np.bincount(groups, ranks) ** 2 / np.maximum(np.bincount(groups), 1)).sum()
    return float(between / (ranks @ ranks or 1))


def _compute_category_separation(codes: IntArray, labels: IntArray) -> float:
    """Return Goodman and Kruskal's tau: the same fraction, for the indicators of the levels."""
    counts = sparse.coo_array((np.ones(len(codes)), (labels + 1, codes + 1))).tocsr()
    within = ((counts**2).sum(axis=1) / np.maximum(counts.sum(axis=1), 1)).sum()
    overall = (counts.sum(axis=0) ** 2).sum() / len(codes)
    return float((within - overall) / (len(codes) - overall or 1))
