"""The files that a run writes: the rows, the table of clusters, a figure and a report."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

import crestline
from crestline.atomic import write_atomically
from crestline.cli.clusters import (
    ClusterRecord,
    build_display_table,
    build_profile_table,
    get_role_name,
)
from crestline.cli.inputs import Input
from crestline.cli.options import OutputOptions
from crestline.cli.output_paths import GEOJSON_SUFFIXES
from crestline.cli.sources.file import RowValues
from crestline.cli.summary import Summary, describe_excluded_rows, replace_nan
from crestline.io.messages import format_list
from crestline.io.table import SourceTable, make_unique_name
from crestline.io.writers import write_table
from crestline.io.writers.geojson import make_point, write_geojson

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from crestline.description.profiles import ClusterProfiles
    from crestline.persistence.pipeline import Model

SCORE_DECIMALS = 3
# The columns of release 0.1's --summary, which scripts may read, and what they repeat.
_SUMMARY_ALIASES = {"count": "size", "marks": "description"}


def write_rows(
    summary: Summary,
    added: Mapping[str, RowValues],
    outputs: OutputOptions,
    profiles: ClusterProfiles | None = None,
) -> None:
    """Write the input with the `added` columns, which have a value for each used row.

    With --json and no file, the summary takes the columns instead. A workbook gains `profiles`.
    """
    path = outputs.rows_path
    if path is None and outputs.json:
        for name, values in added.items():
            column = summary.source.data.features.expand_to_rows(values)
            summary.facts["labels" if name == "cluster" else name] = column.to_pylist()
        return
    sheets = {} if profiles is None else {"profiles": profiles.to_table()}
    summary.notes += summary.source.write_rows(path, added, sheets)
    if path is not None:
        summary.written_paths.insert(0, path)


def write_cluster_table(
    summary: Summary, path: Path, geometries: Iterable[dict[str, Any]] | None = None
) -> None:
    """Write --summary. In GeoJSON each cluster is a point, unless `geometries` are given."""
    data = summary.source.data
    rows = [replace_nan(_flatten_record(record)) for record in summary.clusters]
    if path.name.lower().endswith(GEOJSON_SUFFIXES):
        points = (
            None if row["latitude"] is None else make_point(row["latitude"], row["longitude"])
            for row in rows
        )
        write_geojson(path, points if geometries is None else geometries, rows)
    else:
        names = dict.fromkeys(name for row in rows for name in row) or ["cluster", "size", "share"]
        table = pa.table({name: [row.get(name) for row in rows] for name in names})
        source = SourceTable.from_arrow(table, dialect=data.table.dialect)
        write_table(source, path, decimal=data.features.decimal)
    summary.written_paths.append(path)


def _flatten_record(record: ClusterRecord) -> dict[str, Any]:
    row: dict[str, Any] = {}
    reserved_names = {*ClusterRecord.__optional_keys__, *_SUMMARY_ALIASES}
    for key, value in record.items():
        if isinstance(value, dict):
            for name, mean in value.items():
                row[make_unique_name(name, reserved_names)] = float(f"{mean:.12g}")
        elif isinstance(value, list):
            row[key] = (", " if key == "keywords" else " | ").join(value)
        else:
            row[key] = value
    row["share"] = round(row["share"], 6)
    return row | {alias: row[key] for alias, key in _SUMMARY_ALIASES.items() if key in row}


def save_figure(summary: Summary, figure: Figure, path: Path) -> None:
    with write_atomically(path) as temporary_path:
        figure.savefig(temporary_path, dpi=150)
    summary.written_paths.append(path)


def write_overview(summary: Summary, model: Model, path: Path) -> None:
    from matplotlib.figure import Figure  # Without pyplot, no window system is loaded.

    data = summary.source.data
    table = build_profile_table(data)
    figure = crestline.plot.overview(
        model,
        table=table if table.num_columns else None,
        title=summary.source.name,
        figure=Figure(),
        **_select_view(data),
    )
    save_figure(summary, figure, path)


def write_report(summary: Summary, model: Model, path: Path, command: list[str]) -> None:
    source = summary.source
    data = source.data
    columns = set(data.table.columns)
    if data.is_distance_matrix:
        columns -= set(data.features.columns)
    table = build_display_table(data, columns)
    crestline.report(
        model,
        path,
        table=table if table.num_columns else None,
        title=source.name,
        row_numbers=source.get_row_numbers(np.arange(source.used_row_count)),
        command=command,
        data_note=f"X holds {format_list(data.used_columns, 8)}",
        id_column=get_role_name(data, "id"),
        text_column=get_role_name(data, "text"),
        notes=describe_excluded_rows(source),
        **_select_view(data),
    )
    summary.written_paths.append(path)


def _select_view(data: Input) -> dict[str, Any]:
    """Return the `columns` and `coordinates` to draw, where the model's points are not the best."""
    features = data.features
    layout = getattr(data.table.anndata, "obsm", {}).get("X_umap")
    if layout is not None:
        return {
            "columns": ["UMAP 1", "UMAP 2"],
            "coordinates": np.asarray(layout)[features.rows, :2],
        }
    if data.encoder is None:
        return {} if data.reader.is_text else {"columns": features.names}
    used = features.data.select(list(data.used_columns))
    is_complete = all(pa.types.is_floating(c.type) and not c.null_count for c in used.columns)
    if data.is_scaled and used.num_columns <= 2 and is_complete:
        return {"columns": used.column_names, "coordinates": np.column_stack(used.columns)}
    return {"columns": list(data.encoder.get_feature_names_out())}
