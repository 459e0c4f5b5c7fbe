"""Each cluster's size, typical values, keywords and one-line description."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.description.keywords import KeywordIndex, find_central_texts, find_keywords
from crestline.description.rules import disambiguate_lines, write_rules
from crestline.description.statistics import Feature, compute_statistics, sample_clusters
from crestline.errors import DataError, ParameterError
from crestline.io.table import make_unique_name
from crestline.preprocessing.column_names import are_generic_names, get_embedding_name
from crestline.preprocessing.column_types import ColumnType
from crestline.preprocessing.frames import (
    TableLike,
    classify_column,
    convert_to_arrow,
    read_levels,
    read_numbers,
    read_texts,
)

MAX_LEVELS = 30
MAX_NUMERIC_COLUMNS = 200
MAX_LEVEL_CHARACTERS = 40
MIN_EMBEDDING_COLUMNS = 50  # So many numbered columns mean nothing one by one.


class ClusterProfiles(NamedTuple):
    """The non-empty clusters. Each field's first axis is the cluster, unless noted."""

    clusters: list[int | str]
    sizes: IntArray
    fractions: FloatArray
    descriptions: list[str]
    sources: list[Feature]  # Length n_features.
    values: FloatArray  # Shape (n_clusters, n_features): the median, or the fraction of rows.
    overall: FloatArray  # Shape (n_features,): the same over all clusters.
    scores: FloatArray  # Shape (n_clusters, n_features): deviations from the whole, -3 to 3.
    keywords: list[list[str]]
    examples: list[list[str]]
    example_rows: list[list[int]]

    @property
    def features(self) -> list[str]:
        """The features' names, such as "age" and "plan = Basic"."""
        return [source.name for source in self.sources]

    @property
    def is_fraction(self) -> BoolArray:
        """Whether each feature is a level of a category."""
        return np.array([source.level is not None for source in self.sources], bool)

    @property
    def importances(self) -> FloatArray:
        """The fraction of each feature's rank variance that lies between the clusters."""
        return self.sizes @ self.scores**2 / max(int(self.sizes.sum()), 1)

    def to_table(self) -> pa.Table:
        """Return one row for each cluster."""
        columns = {
            "cluster": pa.array(self.clusters),
            "size": pa.array(self.sizes),
            "share": pa.array(self.fractions),
            "description": pa.array(self.descriptions, pa.string()),
        }
        if any(self.examples):
            columns["keywords"] = pa.array([", ".join(words) for words in self.keywords])
            columns["examples"] = pa.array([" | ".join(texts) for texts in self.examples])
        for name, values in zip(self.features, self.values.T, strict=True):
            columns[make_unique_name(name, set(columns))] = pa.array(values, from_pandas=True)
        return pa.table(columns)


class ClusterDescriber:
    """A table that is parsed once, to describe any number of labellings of its rows.

    `text_column` defaults to the first column of free text. `points`, of shape (n_rows, d), finds
    the central examples; it defaults to the table's embedding, or else to the texts' terms.
    """

    def __init__(
        self, table: TableLike, text_column: str | None = None, points: FloatArray | None = None
    ) -> None:
        data = convert_to_arrow(table)
        if text_column is not None and text_column not in data.column_names:
            raise ParameterError(
                t"{'text_column':parameter} is {text_column!r}, which is no column."
            )
        types = {name: classify_column(name, data[name]) for name in data.column_names}
        embedding = _find_embedding(types)
        found_text = next((name for name in types if types[name] is ColumnType.TEXT), None)
        text_name = found_text if text_column is None else text_column
        self._row_count = len(data)
        self._texts = None if text_name is None else read_texts(data[text_name])
        self._keyword_index = KeywordIndex()
        if points is None and embedding and text_name is not None:
            points = np.column_stack([read_numbers(data[name], name) for name in embedding])
        self._points = points
        self._prefers_keywords = text_column is not None or points is not None
        hidden = set() if text_name is None else {text_name, *embedding}
        self._numbers: dict[str, FloatArray] = {}
        self._categories: dict[str, tuple[IntArray, list[str]]] = {}
        self._names = [
            name
            for name in types
            if name not in hidden and self._add_column(name, data[name], types[name])
        ]

    def _add_column(self, name: str, column: pa.ChunkedArray, column_type: ColumnType) -> bool:
        """Parse a column, and return whether it can be described."""
        if column_type is ColumnType.NUMERIC:
            try:
                numbers = read_numbers(column, name)[:, 0]
            except DataError:  # The table may have columns that were never clustered on.
                return False
            if not _is_flag(numbers):
                self._numbers[name] = numbers
                return True
        elif column_type not in (ColumnType.CATEGORY, ColumnType.LABEL):
            return False
        self._categories[name] = read_levels(column)
        return True

    def describe(
        self,
        labels: ArrayLike,
        weights: FloatArray | None = None,
        cluster_names: Sequence[int | str] | None = None,
    ) -> ClusterProfiles:
        """Describe the clusters in `labels`, of shape (n_rows,). Negative labels are skipped."""
        labels = np.asarray(labels)
        if labels.shape != (self._row_count,):
            raise DataError(
                f"The table has {self._row_count:,} rows, but there are {labels.size:,} labels. "
                "Pass the rows that were clustered."
            )
        if labels.dtype.kind not in "iu":
            raise DataError(f"Labels must be integers, but their type is {labels.dtype}.")
        sizes = np.bincount(labels[labels >= 0])
        clusters = np.flatnonzero(sizes)
        sizes = sizes[clusters]
        rows, groups, row_weights = sample_clusters(labels, sizes, weights)
        features, matrix = self._build_features(rows, groups)
        statistics, overall = compute_statistics(features, matrix, groups, row_weights)
        keywords, example_rows, examples = self._describe_texts(rows, groups, row_weights)
        if any(keywords) and (self._prefers_keywords or not features):
            lines = [", ".join(words) or "no words" for words in keywords]
        else:
            lines = write_rules(features, statistics, matrix, groups)
        return ClusterProfiles(
            clusters=[
                cluster_names[i] if cluster_names is not None else i for i in clusters.tolist()
            ],
            sizes=sizes,
            fractions=sizes / max(len(labels), 1),
            descriptions=disambiguate_lines(lines),
            sources=features,
            values=statistics.values,
            overall=overall,
            scores=statistics.scores,
            keywords=keywords,
            examples=examples,
            example_rows=example_rows,
        )

    def _build_features(
        self, rows: IntArray, groups: list[IntArray]
    ) -> tuple[list[Feature], FloatArray]:
        """Return the features, and their values in `rows` with shape (len(rows), n_features)."""
        features = []
        columns = []
        numeric_names = self._choose_numeric_columns(rows, groups)
        for name in self._names:
            if name in numeric_names:
                features.append(Feature(name))
                columns.append(self._numbers[name][rows])
            if name in self._numbers:
                continue
            all_codes, levels = self._categories[name]
            codes = all_codes[rows]
            if len(levels) < 2:
                continue
            for code in _choose_levels(codes, len(levels), groups):
                features.append(Feature(name, levels[code][:MAX_LEVEL_CHARACTERS]))
                columns.append(np.where(codes < 0, np.nan, codes == code))
        return features, np.array(columns, float).reshape(len(columns), len(rows)).T

    def _choose_numeric_columns(self, rows: IntArray, groups: list[IntArray]) -> set[str]:
        """Return the numeric columns, or if there are many, those that best separate `groups`."""
        if len(self._numbers) <= MAX_NUMERIC_COLUMNS or not groups:
            return set(self._numbers)
        starts = [group[0] for group in groups]
        sizes = np.array(list(map(len, groups)))

        def compute_explained_fraction(name: str) -> float:
            values = np.nan_to_num(self._numbers[name][rows].astype(float))
            offsets = values - values.mean()
            return np.sum(np.add.reduceat(offsets, starts) ** 2 / sizes) / (offsets @ offsets or 1)

        return set(sorted(self._numbers, key=compute_explained_fraction)[-MAX_NUMERIC_COLUMNS:])

    def _describe_texts(
        self, rows: IntArray, groups: list[IntArray], weights: FloatArray
    ) -> tuple[list[list[str]], list[list[int]], list[list[str]]]:
        """Return each group's keywords, the rows of its central examples, and those examples."""
        if self._texts is None or not groups:
            return [[] for _ in groups], [[] for _ in groups], [[] for _ in groups]
        texts = self._texts.take(rows).to_pylist()
        occurrences, terms = self._keyword_index.count_terms(texts)
        example_rows = []
        examples = []
        for group in groups:
            vectors = occurrences[group] if self._points is None else self._points[rows[group]]
            central = group[find_central_texts([texts[i] for i in group], vectors, weights[group])]
            example_rows.append(rows[central].tolist())
            examples.append([" ".join(texts[index].split()) for index in central])
        return find_keywords(occurrences, terms, groups, weights), example_rows, examples


def profile_clusters(
    table: TableLike,
    labels: ArrayLike,
    *,
    weights: FloatArray | None = None,
    cluster_names: Sequence[int | str] | None = None,
    text_column: str | None = None,
    points: FloatArray | None = None,
) -> ClusterProfiles:
    """Describe one labelling of `table`. `ClusterDescriber` explains the parameters."""
    return ClusterDescriber(table, text_column, points).describe(labels, weights, cluster_names)


def _is_flag(values: FloatArray) -> bool:
    return all(
        ((part == 0) | (part == 1) | np.isnan(part)).all() for part in (values[:100], values)
    )


def _find_embedding(types: dict[str, ColumnType]) -> list[str]:
    """Return the names of the columns that hold an embedding."""
    vectors = [name for name in types if types[name] is ColumnType.VECTOR]
    numbers = [name for name in types if types[name] is ColumnType.NUMERIC]
    if len(numbers) >= MIN_EMBEDDING_COLUMNS and are_generic_names(numbers):
        return vectors[:1] or numbers
    return vectors[:1] or [name for name in numbers if get_embedding_name(name)]


def _choose_levels(codes: IntArray, level_count: int, groups: list[IntArray]) -> IntArray:
    """Return the frequent levels, and the levels that are the most frequent in some group."""
    if level_count <= MAX_LEVELS:
        return np.arange(level_count)
    peak_fractions = np.zeros(level_count)
    for group in groups:
        levels, counts = np.unique(codes[group][codes[group] >= 0], return_counts=True)
        peak_fractions[levels] = np.maximum(peak_fractions[levels], counts / len(group))
    ranked = np.argsort(-peak_fractions, kind="stable")[: 3 * MAX_LEVELS]
    return np.sort(ranked[peak_fractions[ranked] >= 0.25])
