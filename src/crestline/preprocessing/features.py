"""Selection of the rows and columns to cluster, with the reason for each that is not used."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.io.cells import is_number_type
from crestline.io.messages import format_list, quote_text
from crestline.io.table import Column, ReadOptions, SourceTable, TableError, make_unique_name
from crestline.preprocessing import column_names, column_types
from crestline.preprocessing.column_types import ColumnType, UnusedColumn, are_class_codes
from crestline.preprocessing.numbers import AmbiguousNumberError, NumberParser, ParsedNumbers
from crestline.preprocessing.totals import find_total_rows
from crestline.preprocessing.vectors import find_embedding, get_vector_length, parse_vectors

if TYPE_CHECKING:
    from scipy.sparse import csr_array

type Numbers = dict[Column, ParsedNumbers]


@dataclass(frozen=True)
class Features:
    """The values to cluster, and an account of the rest of the source table."""

    source_row_count: int
    rows: IntArray  # The indices of the used rows.
    columns: list[Column]
    data: pa.Table  # Numbers, and categories as strings; null where a value is missing.
    vectors: FloatArray | csr_array | None  # Replaces `data` for a column of vectors.
    weights: FloatArray | None
    categorical: list[Column]
    units: list[str]
    is_coordinates: bool
    unused_columns: dict[Column, UnusedColumn]
    decimal: str
    parsed: dict[Column, pa.Array]  # The used text columns as numbers, for all source rows.
    warnings: list[str]
    sentinel_warnings: list[str]  # Those of `warnings` that are about values such as -999.
    excluded_rows: dict[str, IntArray] = field(default_factory=dict)  # Row indices by reason.

    @property
    def is_vector(self) -> bool:
        return self.vectors is not None

    @property
    def names(self) -> list[str]:
        if self.vectors is None:
            return self.data.column_names
        return [f"{self.columns[0].name}_{index + 1}" for index in range(self.vectors.shape[1])]

    def get_matrix(self) -> FloatArray | csr_array:
        """Return the vectors or the numeric columns, of shape (rows, dimensions)."""
        if self.vectors is not None:
            return self.vectors
        arrays = [values.to_numpy() for values in self.data if is_number_type(values.type)]
        return np.column_stack(arrays) if arrays else np.empty((len(self.rows), 0))

    def exclude_rows(self, is_excluded: BoolArray, reason: str) -> Features:
        """Return these features without the used rows in the mask `is_excluded`."""
        if not is_excluded.any():
            return self
        kept = np.flatnonzero(~is_excluded)
        return replace(
            self,
            rows=self.rows[kept],
            data=self.data.take(kept) if self.data.num_columns else self.data,
            vectors=None if self.vectors is None else self.vectors[kept],
            weights=None if self.weights is None else self.weights[kept],
            excluded_rows=self.excluded_rows | {reason: self.rows[is_excluded]},
        )

    def expand_to_rows(self, values: np.ndarray | pa.Array) -> pa.Array:
        """Return a column of the source table from one value for each used row."""
        indices = np.full(self.source_row_count, -1)
        indices[self.rows] = np.arange(len(self.rows))
        return pa.array(values).take(pa.array(indices, mask=indices < 0))


def select_features(
    source: SourceTable,
    options: ReadOptions,
    selected: Sequence[Column] = (),
    *,
    reserved: Mapping[Column, str] | None = None,
    weights: Column | None = None,
    categorical: Collection[Column] = (),
    use_categories: bool = True,
    skip_missing: bool = False,
    keep_constant: bool = False,
    require_features: bool = True,
    unselected_reason: str = "not selected",
) -> Features:
    """Parse the `selected` columns, or else every measurement and category.

    Parameters
    ----------
    reserved : Columns that are not features, with the reason for each.
    categorical : Columns that are used as categories, whatever they hold.
    use_categories : Whether other columns of text are used as categories.
    skip_missing : Exclude rows that lack any value, not only a coordinate or all values.
    keep_constant : Use constant columns, which affect metrics such as cosine.
    """
    parser = NumberParser(source, options)
    reasons = {**(reserved or {}), **({weights: "the weights"} if weights else {})}
    categorical = [column for column in categorical if column not in reasons]
    columns = [c for c in selected or source.columns if c not in reasons and c not in categorical]
    if selected and not columns and not categorical:
        raise TableError("Every column in --columns is ignored or has another use.")
    if not selected and (embedding := find_embedding(parser, columns)):
        selected = columns = embedding
        unselected_reason = "not part of the embedding"
    vectors = None
    if selected and any(c is source.embedding or get_vector_length(c) for c in columns):
        if len(columns) + len(categorical) > 1:
            raise TableError("A column of vectors is clustered alone. Name just one in --columns.")
        vectors = parse_vectors(source, columns[0])
    scalar_columns = columns if vectors is None else []
    numbers, unused = _parse_columns(parser, scalar_columns, bool(selected), use_categories)
    is_total = find_total_rows(source, {column: n.values for column, n in numbers.items()})
    numbers = {column: n.exclude_invalid_rows(is_total) for column, n in numbers.items()}
    if not selected:
        is_used = parser.is_data & ~is_total
        unused |= _find_unused_columns(source, numbers, is_used, keep_constant, columns, unused)
    numbers = {column: numbers[column] for column in numbers if column not in unused}
    categorical += [c for c in scalar_columns if c not in unused and c not in numbers]
    used = {*columns, *categorical} - set(unused)
    columns = [c for c in dict.fromkeys([*selected, *source.columns]) if c in used]
    if require_features and not columns:
        raise _build_no_feature_error(source, reasons | {c: u.reason for c, u in unused.items()})

    sentinel_warnings = [m for c, n in numbers.items() for m in parser.validate(c, n)]
    if sentinel_warnings and not selected:
        raise TableError(f"{sentinel_warnings[0]} If it is real, name the columns with --columns.")
    arrays = {c: pa.array(n.values, mask=np.isnan(n.values)) for c, n in numbers.items()}
    parsed = {c: values for c, values in arrays.items() if not is_number_type(c.values.type)}
    arrays |= {c: column_types.parse_categories(c.values, options.missing) for c in categorical}
    used_names: set[str] = set()
    weight_numbers = [_parse_weights(parser, weights)] if weights else []
    features = Features(
        source_row_count=len(source),
        rows=np.arange(len(source)),
        columns=columns,
        data=pa.table({make_unique_name(c.name, used_names): arrays[c] for c in columns if arrays}),
        vectors=vectors,
        weights=weight_numbers[0].values if weights else None,
        categorical=[column for column in columns if column not in numbers and arrays],
        units=[
            (c in numbers and numbers[c].unit) or column_names.get_unit(c.name) for c in columns
        ],
        is_coordinates=vectors is not None or options.degrees or _are_coordinates(columns),
        unused_columns={
            column: unused.get(column, UnusedColumn(reasons.get(column, unselected_reason)))
            for column in source.columns
            if column not in used
        },
        decimal="," if any(n.decimal == "," for n in [*numbers.values(), *weight_numbers]) else ".",
        parsed=parsed,
        warnings=sentinel_warnings + column_types.describe_doubts(arrays, bool(selected)),
        sentinel_warnings=sentinel_warnings,
    )
    for reason, rows in {**source.non_data_rows, "total row": np.flatnonzero(is_total)}.items():
        features = features.exclude_rows(np.isin(features.rows, rows), reason)
    features = _exclude_incomplete_rows(features, skip_missing or features.is_coordinates)
    if weights and features.weights is not None:
        features = features.exclude_rows(np.isnan(features.weights), f"no value in {weights.name}")
    if require_features and not len(features.rows):
        causes = format_list(features.excluded_rows)
        raise TableError(f"No row is left to cluster ({causes}). Choose columns with --columns.")
    return features


def _parse_columns(
    parser: NumberParser, columns: list[Column], is_selected: bool, use_categories: bool
) -> tuple[Numbers, dict[Column, UnusedColumn]]:
    """Return the columns of numbers, and those of text that are not categories."""
    numbers: Numbers = {}
    unused = {}
    for column in columns:
        if (fraction := parser.estimate_number_fraction(column)) < 0.5:
            exclusion = column_types.classify_text_column(column, fraction)
            if use_categories and not exclusion:
                continue
            if not is_selected:
                unused[column] = exclusion or UnusedColumn("text", ColumnType.CATEGORY)
                continue
        try:
            numbers[column] = parser.parse(column)
        except AmbiguousNumberError:
            if is_selected or not column_names.is_id_name(column.header):
                raise
            unused[column] = column_types.ID
        else:
            if use_categories and column_types.has_mixed_levels(column, numbers[column]):
                del numbers[column]
    return numbers, unused


def _find_unused_columns(
    source: SourceTable,
    numbers: Numbers,
    is_used: BoolArray,
    keep_constant: bool,
    columns: list[Column],
    unused: dict[Column, UnusedColumn],
) -> dict[Column, UnusedColumn]:
    """Return `unused` with the other `columns` that are not features."""
    unused = unused | {
        column: exclusion
        for column, parsed in numbers.items()
        if (exclusion := column_types.classify_numeric_column(source, column, parsed, is_used))
    }
    columns = [column for column in columns if column not in unused]
    constant = [c for c in columns if not keep_constant and _is_constant(c, numbers, is_used)]
    if len(constant) < len(columns):  # Otherwise they are kept, and the rows are one cluster.
        for column in constant:
            unused[column] = UnusedColumn(
                "the same in every row", ColumnType.OTHER, column in numbers
            )
    columns = [column for column in columns if column not in unused]
    if classes := _find_class_column(source, columns, numbers):
        unused[classes] = UnusedColumn("looks like classes", ColumnType.LABEL, classes in numbers)
    if _are_coordinates([c for c in columns if c in numbers and c not in unused]):
        exclusion = UnusedColumn("not a coordinate", ColumnType.CATEGORY)
        unused |= {column: exclusion for column in columns if column not in numbers}
    return unused


def _is_constant(column: Column, numbers: Numbers, is_used: BoolArray) -> bool:
    if column not in numbers:
        return len(column_types.parse_categories(column.values).drop_null().unique()) < 2
    values = numbers[column].values[is_used]
    return np.nanmin(values) == np.nanmax(values) and not len(numbers[column].invalid_rows)


def _are_coordinates(columns: list[Column]) -> bool:
    tests = (column_names.is_axis_name, column_names.get_embedding_name)
    return len(columns) > 1 and any(all(test(c.header) for c in columns) for test in tests)


def _find_class_column(
    source: SourceTable, columns: list[Column], numbers: Numbers
) -> Column | None:
    """Return the classes that a data set without column names has in its last or first column."""
    if len(columns) < 2 or not column_names.are_generic_names([c.header for c in columns]):
        return None
    original = [c for c in source.columns if not column_names.is_output_name(c.header)]
    for end in (column for column in original[-1:] + original[:1] if column in columns):
        others = [numbers[c].values for c in columns[:20] if c is not end and c in numbers]
        # Among ratings it is one more rating, and two columns of integers are likelier x and y.
        is_pair = len(others) == 1 and not (others[0] % 1 > 0).any()
        is_alone = 2 * sum(map(are_class_codes, others)) < len(others) and not is_pair
        if is_alone and (end not in numbers or are_class_codes(numbers[end].values)):
            return end
    return None


def _build_no_feature_error(source: SourceTable, reasons: dict[Column, str]) -> TableError:
    causes = format_list((f"{column.name} is {reason}" for column, reason in reasons.items()), 8)
    options = "--text or --columns" if "free text" in reasons.values() else "--columns"
    return TableError(
        f"There is no column of numbers or categories to cluster on: {causes}. Name the columns "
        f"with {options}, or check {'--delimiter' if source.dialect else '--header'}."
    )


def _parse_weights(parser: NumberParser, column: Column) -> ParsedNumbers:
    numbers = parser.parse(column)
    parser.validate(column, numbers)
    if len(rows := np.flatnonzero(numbers.values < 0)):
        raise TableError(
            f"The weight in row {parser.source.row_numbers[rows[0]]} is "
            f"{quote_text(column.get_cell(rows[0]))}. A weight is a number, zero or more."
        )
    return numbers


def _exclude_incomplete_rows(features: Features, requires_all: bool) -> Features:
    """Exclude the rows that lack any value if `requires_all`, and else those that lack all."""
    pairs = zip(features.columns, features.data, strict=False)
    gaps = {column: np.asarray(values.is_null()) for column, values in pairs if values.null_count}
    if isinstance(features.vectors, np.ndarray):
        gaps = {features.columns[0]: ~np.isfinite(features.vectors).all(axis=1)}
    if not gaps or (not requires_all and len(gaps) < len(features.columns)):
        return features
    is_excluded = (np.any if requires_all else np.all)(list(gaps.values()), axis=0)
    return features.exclude_rows(
        is_excluded, f"no value in {format_list((c.name for c in gaps), 5)}"
    )
