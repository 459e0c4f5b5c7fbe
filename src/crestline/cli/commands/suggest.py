"""`crestline suggest`."""

import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa

import crestline
from crestline.cli.inputs import convert_to_vector_array, prepare_input
from crestline.cli.methods import parse_metric_options, translate_messages
from crestline.cli.options import (
    ColumnOptions,
    OutputOptions,
    ReadingOptions,
    format_arguments,
    get_specified_options,
)
from crestline.cli.output_paths import check_output_paths
from crestline.cli.reading import parse_read_options, read_input_table
from crestline.cli.sources.file import FileSource
from crestline.cli.summary import Summary
from crestline.cli.terminal import UsageError, show_progress
from crestline.io.messages import format_count, format_list
from crestline.io.readers import read_table
from crestline.io.table import Column, SourceTable, TableError, make_unique_name, normalize_name
from crestline.io.writers import get_output_format, write_table

_MAX_VECTOR_LENGTH = 1000  # A longer one would not fit in a sheet's cell.


def run_suggest(
    file: Path, reading: ReadingOptions, options: ColumnOptions, count: int, outputs: OutputOptions
) -> None:
    parameters = parse_metric_options(options)
    if options.scale in ("standard", "none"):
        parameters["scale"] = "none"
    read_options = parse_read_options(reading, parameters.get("metric") == "geographic")
    check_output_paths([file], outputs)
    table = read_input_table(file, read_options, outputs)
    path = outputs.rows_path
    is_anndata_output = path is not None and get_output_format(path) == ".h5ad"
    # The next command needs the embedding, which a table can hold only as a column.
    added = {} if is_anndata_output else _convert_embedding(table)
    label_column = None if options.labels is None else table.find_column(options.labels)
    used_names = {normalize_name(column.name) for column in table.columns}
    label_name = label_column.name if label_column else make_unique_name("label", used_names)
    if path is not None:
        _check_no_labels_are_lost(path, label_name, label_column)

    source = FileSource(file, prepare_input(table, read_options, options))
    features = source.data.features
    summary = Summary(source)
    labels = None if label_column is None else source.load_labels(label_column, summary.warnings)
    unlabeled_count = source.used_row_count if labels is None else int((labels == "").sum())
    if not unlabeled_count:
        raise TableError("Every row already has a label, so there is none to suggest.")
    points = source.load_points(outputs.shows_progress)
    with (
        show_progress("Choosing", outputs.shows_progress),
        translate_messages(source.get_row_number, summary.warnings),
    ):
        indices = crestline.suggest(points, min(count, unlabeled_count), labels, **parameters)

    ranks = np.zeros(len(table), np.int64)
    ranks[features.rows[indices]] = np.arange(1, len(indices) + 1)
    added["suggested"] = pa.array(ranks, mask=ranks == 0)
    if label_column is None:
        added[label_name] = pa.nulls(len(table), pa.string())
    summary.notes += write_table(
        table, path, added, decimal=features.decimal, parsed=features.parsed
    )
    summary.written_paths += filter(None, [path])
    summary.headline = (
        f"Marked {format_count(len(indices), 'row')} in the column suggested, most useful first: "
        f"rows {format_list(source.get_row_numbers(indices), 30)}."
    )
    if features.is_vector and not is_anndata_output:
        options = replace(options, columns=[features.columns[0].name])
    # The output has its own layout, but its cells are spelled as the input's are.
    use_rep = reading.use_rep if is_anndata_output else None
    reading = ReadingOptions(decimal=reading.decimal, missing=reading.missing, use_rep=use_rep)
    specified = get_specified_options(replace(options, labels=label_name))
    arguments = format_arguments(specified | get_specified_options(reading))
    command = shlex.join(["crestline", "cluster", str(path or "FILE"), *arguments])
    summary.notes.append(f"Type their classes in the column {label_name}, then run: {command}")
    summary.print_summary(outputs)


def _convert_embedding(table: SourceTable) -> dict[str, pa.Array]:
    """Return the matrix that an .h5ad file keeps beside its table, as a column of vectors."""
    if table.embedding is None:
        return {}
    matrix = table.embedding_matrix
    if not isinstance(matrix, np.ndarray) or matrix.shape[1] > _MAX_VECTOR_LENGTH:
        raise UsageError(
            f"The output must hold {table.embedding.name}, which is sparse or too wide for a "
            "table. Write .h5ad, or choose an embedding with --use-rep."
        )
    return {table.embedding.name: convert_to_vector_array(matrix)}


def _check_no_labels_are_lost(path: Path, label_name: str, input_labels: Column | None) -> None:
    """Reject an output path that holds an earlier list which someone has since filled in."""
    try:
        earlier = read_table(path) if path.is_file() else None
    except TableError:
        return
    if not (earlier and earlier.match_columns("suggested") and earlier.match_columns(label_name)):
        return
    typed = earlier.match_columns(label_name)[0].get_text().to_pylist()
    kept = [] if input_labels is None else input_labels.get_text().to_pylist()
    kept = kept if len(kept) == len(typed) else [""] * len(typed)
    lost_count = sum(label not in ("", other) for label, other in zip(typed, kept, strict=True))
    if lost_count:
        raise UsageError(
            f"{path} has {format_count(lost_count, 'label')} that would be lost. To continue from "
            f"them, run crestline suggest {path} --labels {label_name} with another -o."
        )
