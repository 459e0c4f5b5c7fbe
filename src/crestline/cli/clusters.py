"""One record for each cluster: its size, its position, and what distinguishes it."""

from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING, Any, TypedDict

import numpy as np
import pyarrow as pa

from crestline.arrays import IntArray
from crestline.cli.coordinates import locate_cluster
from crestline.cli.inputs import Input, list_unused_columns
from crestline.cli.sources.file import FileSource, RowValues
from crestline.io.table import Column, TableError
from crestline.preprocessing.column_types import ColumnType, infer_column_type, parse_categories
from crestline.preprocessing.numbers import NumberParser
from crestline.preprocessing.vectors import get_vector_length

if TYPE_CHECKING:
    from crestline.description.profiles import ClusterProfiles

_MAX_CENTER_COLUMNS = 100
_MAX_UNUSED_COLUMNS = 50  # How many columns that were not used may describe the clusters.
_DESCRIPTIVE_TYPES = (ColumnType.CATEGORY, ColumnType.LABEL, ColumnType.TEXT)


class ClusterRecord(TypedDict, total=False):
    """The keys are those of the JSON summary, and the columns of --summary."""

    cluster: int | str
    size: int
    share: float
    weight: float
    center: dict[str, float]
    radius_m: float
    max_radius_m: float
    density_ratio: float
    stability: float
    peak_row: int
    description: str
    keywords: list[str]
    examples: list[str]


def build_cluster_records(
    source: FileSource, labels: RowValues, names: list[Any], profiles: ClusterProfiles | None
) -> dict[int, ClusterRecord]:
    """Return the record of each cluster that has rows, by label. `names` has one for each label."""
    bins = labels + 1  # Noise is bin 0.
    sizes = np.asarray(np.bincount(bins, minlength=len(names) + 1))[1:]
    records = {
        label: ClusterRecord(cluster=names[label], size=size, share=size / source.used_row_count)
        for label, size in enumerate(sizes.tolist())
        if size
    }
    if (weights := source.load_weights()) is not None:
        totals = np.asarray(np.bincount(bins, weights, minlength=len(names) + 1))[1:]
        for label, record in records.items():
            record["weight"] = float(totals[label])
    _add_positions(records, source.data, source.gather_sample(labels), len(names))
    profile_indices = {name: i for i, name in enumerate(profiles.clusters if profiles else ())}
    for record in records.values():
        record["description"] = ""
        if profiles and (index := profile_indices.get(record["cluster"])) is not None:
            record["description"] = profiles.descriptions[index]
            if profiles.keywords[index] or profiles.examples[index]:
                record["keywords"] = profiles.keywords[index]
                record["examples"] = profiles.examples[index]
    return records


def _add_positions(
    records: dict[int, ClusterRecord], data: Input, labels: IntArray, label_count: int
) -> None:
    """Set each record's `center` in the table's own units, and on a map its radii."""
    features = data.features
    weights = np.ones(len(labels)) if features.weights is None else features.weights
    if data.is_geographic:
        degrees = features.get_matrix()
        order = np.argsort(labels, kind="stable")
        bounds = np.searchsorted(labels[order], np.arange(label_count + 1))
        for label, record in records.items():
            rows = order[bounds[label] : bounds[label + 1]]
            position, radii = np.full((2, 2), np.nan)
            if weights[rows].any():
                position, radii = locate_cluster(degrees[rows], weights[rows])
            record["center"] = dict(zip(("latitude", "longitude"), position.tolist(), strict=True))
            record["radius_m"], record["max_radius_m"] = radii.tolist()
        return
    numeric_names = [
        name
        for name in (data.used_columns if data.has_named_features else ())
        if pa.types.is_floating(features.data[name].type)
    ]
    means = {}
    for name in numeric_names if len(numeric_names) <= _MAX_CENTER_COLUMNS else ():
        values = features.data[name].to_numpy()
        present_weights = np.where(np.isnan(values), 0, weights)
        sums = np.bincount(labels + 1, np.nan_to_num(values) * present_weights, label_count + 1)
        totals = np.bincount(labels + 1, present_weights, label_count + 1)
        means[name] = (sums / np.where(totals > 0, totals, np.nan))[1:].tolist()
    for label, record in records.items():
        record["center"] = {name: values[label] for name, values in means.items()}


def profile_source(
    source: FileSource, labels: RowValues, names: list[Any], points: RowValues
) -> ClusterProfiles | None:
    """Describe the clusters by the used columns, and by any other category or text column."""
    from crestline.description.profiles import profile_clusters

    data = source.data
    table = build_profile_table(data)
    labels = source.gather_sample(labels)
    if not table.num_columns or labels.max() < 0:
        return None
    return profile_clusters(
        table,
        labels,
        weights=data.features.weights,
        cluster_names=names,
        text_column=get_role_name(data, "text"),
        points=None if source.is_sampled or data.has_named_features else points,
    )


def get_role_name(data: Input, role: str) -> str | None:
    """Return the name that `build_display_table` gives the column of the option `role`."""
    column = data.roles.get(role)
    return None if column is None else data.table.get_unique_names()[column.index]


def build_profile_table(data: Input) -> pa.Table:
    """Return the used rows of the columns that can describe a cluster."""
    # On a map, the position and the radius say more than ranges of degrees.
    has_features = data.has_named_features and not data.is_geographic
    columns = set(data.used_columns.values() if has_features else ())
    columns.update(data.roles[role] for role in ("text", "truth") if role in data.roles)
    for column, unused in list(list_unused_columns(data).items())[:_MAX_UNUSED_COLUMNS]:
        if column not in data.roles.values() and column not in data.features.columns:
            column_type = unused.type or _infer_column_type(column)
            if column_type in _DESCRIPTIVE_TYPES:
                columns.add(column)
    return build_display_table(data, columns)


def build_display_table(data: Input, columns: Iterable[Column]) -> pa.Table:
    """Return the used rows of `columns` under unique names, with numbers parsed and no vectors."""
    features = data.features
    parsed = dict(zip(features.columns, features.data.columns, strict=False))
    parser = NumberParser(data.table, data.reader.options)
    names = data.table.get_unique_names()
    return pa.table(
        {
            names[column.index]: parsed[column]
            if column in parsed
            else _parse_unused_column(data, parser, column)
            for column in sorted(columns, key=lambda column: column.index)
            if not get_vector_length(column)
        }
    )


def _infer_column_type(column: Column) -> ColumnType:
    with suppress(TableError):
        return infer_column_type(column.name, column.values)
    return ColumnType.OTHER


def _parse_unused_column(data: Input, parser: NumberParser, column: Column) -> pa.Array:
    """Return the used rows of `column` as numbers, categories or text."""
    rows = data.features.rows
    role_types = {"id": ColumnType.ID, "text": ColumnType.TEXT, "truth": ColumnType.LABEL}
    column_type = next(
        (role_types.get(role) for role, other in data.roles.items() if other is column),
        data.features.unused_columns[column].type,
    )
    if column_type in (None, ColumnType.OTHER):
        column_type = _infer_column_type(column)
    if column_type is ColumnType.NUMERIC:
        with suppress(TableError):  # A column that cannot be parsed is shown as text.
            numbers = parser.parse(column)
            if not len(numbers.invalid_rows):
                return pa.array(numbers.values[rows], mask=np.isnan(numbers.values[rows]))
    if column_type in (ColumnType.CATEGORY, ColumnType.LABEL):
        return parse_categories(column.values.take(rows))
    return column.get_text(rows)
