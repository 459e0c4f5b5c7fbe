"""`crestline predict`, and what a saved model must record for it."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import crestline
from crestline.arrays import FloatArray, IntArray
from crestline.cli.clusters import build_cluster_records, profile_source
from crestline.cli.coordinates import validate_coordinates
from crestline.cli.inputs import FeatureReader, Input
from crestline.cli.methods import check_fit_memory, translate_messages
from crestline.cli.options import OutputOptions, ReadingOptions
from crestline.cli.output_paths import check_output_paths
from crestline.cli.outputs import SCORE_DECIMALS, write_rows
from crestline.cli.reading import parse_read_options, read_input_table
from crestline.cli.sources.file import FileSource, RowValues
from crestline.cli.summary import Summary
from crestline.cli.terminal import show_progress
from crestline.io.messages import format_count, format_list, quote_text
from crestline.io.table import Column, ReadOptions, SourceTable, TableError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from crestline.estimators.base import Estimator

_NOTES_KEY = "table"
# A file is reported as unlike the fitted one if this many of its rows are outliers.
_OUTLIER_SCORE = 0.5
_MIN_OUTLIER_FRACTION = 0.2
_MIN_OUTLIER_COUNT = 3


def build_model_notes(data: Input) -> dict[str, Any]:
    """Return the notes from which `predict` finds and parses the model's columns in a new file."""
    used_columns = data.used_columns
    columns = list(used_columns.values())
    units = dict(zip(data.features.columns, data.features.units, strict=True))
    name_counts = Counter(column.name for column in data.table.columns)
    has_unique_names = all(c.header.strip() and name_counts[c.name] <= 1 for c in columns)
    layout = {
        "columns": [column.name for column in columns],
        "positions": None if has_unique_names else [column.index + 1 for column in columns],
        "width": len(data.table.columns),
        "units": [units[column] for column in columns],
        "categorical": [name for name in used_columns if name in (data.reader.categorical or ())],
        "skip_missing": data.reader.skip_missing,
    }
    return {_NOTES_KEY: layout}


def run_predict(
    model_path: Path,
    file: Path,
    reading: ReadingOptions,
    columns: list[str],
    outputs: OutputOptions,
) -> None:
    check_output_paths([model_path, file], outputs, is_geographic=True)
    check_fit_memory(1)
    from crestline.persistence.pipeline import split_model  # This imports scikit-learn.

    model = crestline.load(model_path)
    transformers, estimator = split_model(model)
    layout = model.notes_.get(_NOTES_KEY)
    layout = layout if isinstance(layout, dict) else {}
    options = parse_read_options(reading, estimator.metric == "geographic")
    check_output_paths([], outputs, options.degrees)
    steps = [step for _, step in transformers.steps] if transformers else []
    reader = _create_reader(options, layout, steps, estimator)
    if (
        file.suffix.lower() == ".h5ad"
        and len(reader.names) == 1
        and not (options.use_rep or columns)
    ):
        options = replace(options, use_rep=reader.names[0])
    table = read_input_table(file, options, outputs)
    data = _prepare_new_rows(table, reader, layout, columns, estimator.n_features_in_)
    source = FileSource(file, replace(data, is_distance_matrix=estimator.metric == "precomputed"))
    summary = Summary(source)
    with translate_messages(source.get_row_number, summary.warnings):
        points = source.load_points(outputs.shows_progress)
        with show_progress("Predicting", outputs.shows_progress):
            for step in steps[1:]:
                points = step.transform(points)
            labels, added = _predict_columns(estimator, points)
    names = getattr(estimator, "classes_", np.arange(estimator.n_clusters_)).tolist()
    profiles = profile_source(source, labels, names, points)
    summary.set_clusters(build_cluster_records(source, labels, names, profiles).values())
    summary.facts["n_clusters"] = len(names)
    total = format_count(len(names), "class" if "confidence" in added else "cluster")
    summary.headline = f"The rows fall in {len(summary.clusters):,} of the model's {total}."
    summary.warnings += _describe_drift(data, added["outlier_score"])
    write_rows(summary, added, outputs, profiles)
    summary.print_summary(outputs)


def _create_reader(
    options: ReadOptions, layout: dict[str, Any], steps: list[BaseEstimator], estimator: Estimator
) -> FeatureReader:
    """Return the reader for a model, whether the command or `crestline.save` wrote it."""
    first_step = (steps or [estimator])[0]
    names = layout.get("columns") or list(getattr(first_step, "feature_names_in_", ()))
    reader = FeatureReader(options, names, skip_missing=True, transformer=next(iter(steps), None))
    for step in [*steps[reader.reads_tables :], estimator]:
        step.__dict__.pop("feature_names_in_", None)  # The command matches the columns itself.
        step.__dict__.pop("_sklearn_output_config", None)
    if hasattr(first_step, "used_columns_"):
        return replace(
            reader,
            names=first_step.used_columns_,
            categorical=layout.get("categorical"),
            skip_missing=layout.get("skip_missing", False),
        )
    if reader.reads_tables:
        first_step.column = first_step.column or "text"
        return replace(reader, names=[first_step.column], is_text=True)
    return reader


def _prepare_new_rows(
    table: SourceTable,
    reader: FeatureReader,
    layout: dict[str, Any],
    column_lists: list[str],
    feature_count: int,
) -> Input:
    """Parse the model's columns, and check that they are like the fitted ones."""
    columns = table.find_columns(column_lists) or _find_model_columns(table, reader, layout)
    if reader.reads_tables and len(columns) != len(reader.names):
        raise _build_width_error(len(reader.names), reader.names, [c.name for c in columns])
    features = reader.read_features(table, columns)
    if not len(features.rows):
        raise TableError(f"No row can be used ({format_list(features.excluded_rows)}).")
    if features.sentinel_warnings and not column_lists:
        warning = features.sentinel_warnings[0]
        raise TableError(f"{warning} If it is real, name the columns with --columns.")
    if not reader.reads_tables and len(features.names) != feature_count:
        raise _build_width_error(feature_count, reader.names, features.names)
    units = zip(features.columns, features.units, layout.get("units") or (), strict=False)
    for column, unit, fitted_unit in units:
        if unit and fitted_unit and unit != fitted_unit:
            raise TableError(
                f"Column {quote_text(column.name)} is in {unit}, and the model was fitted on "
                f"{fitted_unit}."
            )
    if reader.options.degrees:
        features.warnings.extend(validate_coordinates(table, features))
    if len(reader.names) != len(features.columns):
        reader = replace(reader, names=features.data.column_names or [features.columns[0].name])
    roles = {"text": columns[0]} if reader.is_text else {}
    reason = "the fitted sentence model" if reader.is_text else "as when the model was fitted"
    return Input(table, features, reader, roles, scale_reason=reason)


def _build_width_error(
    expected_count: int, expected_names: list[str], names: list[str]
) -> TableError:
    expected = f" ({format_list(expected_names)})" if expected_names else ""
    return TableError(
        f"The model was fitted on {format_count(expected_count, 'column')}{expected}, and this "
        f"file gives {len(names)} ({format_list(names)}). Choose them with --columns."
    )


def _find_model_columns(
    table: SourceTable, reader: FeatureReader, layout: dict[str, Any]
) -> list[Column]:
    """Return the columns that the model names, or none if it was fitted on an array."""
    names = layout.get("columns") or reader.names
    if table.embedding is not None and names == [table.embedding.name]:
        return [table.embedding]
    try:
        if not layout.get("positions"):
            return [table.find_column(str(name)) for name in names]
        # Positions hold only in a file with the fitted layout: a new column would shift them.
        columns = [table.columns[i - 1] for i in layout["positions"] if i <= len(table.columns)]
        is_wider = not table.has_header and len(table.columns) > layout["width"]
        if is_wider or [column.name for column in columns] != names:
            raise TableError("Those go by position, and this file is laid out differently.")
    except TableError as error:
        raise TableError(
            f"The model was fitted on {format_list(names)}. {error} --columns can name the ones "
            "that stand for the model's."
        ) from None
    return columns


def _predict_columns(
    estimator: Estimator, points: RowValues
) -> tuple[IntArray, dict[str, RowValues]]:
    """Return each row's label, and the columns that the output gains."""
    scores = {"outlier_score": estimator.score_outliers(points).astype(float).round(SCORE_DECIMALS)}
    if not hasattr(estimator, "classes_"):
        labels = estimator.predict(points)
        return labels, scores | {"cluster": labels}
    probabilities = estimator.predict_proba(points)
    labels = probabilities.argmax(axis=1)
    confidence = probabilities.max(axis=1).astype(float).round(SCORE_DECIMALS)
    return labels, {"confidence": confidence, **scores, "cluster": estimator.classes_[labels]}


def _describe_drift(data: Input, outlier_scores: FloatArray) -> list[str]:
    """Return a warning if the new rows do not resemble the fitted ones."""
    drifted = data.encoder.find_drifted_columns(data.features.data) if data.encoder else {}
    findings = [f"{name} has {text}" for name, text in drifted.items()]
    is_outlier = outlier_scores > _OUTLIER_SCORE
    if is_outlier.sum() >= max(_MIN_OUTLIER_COUNT, _MIN_OUTLIER_FRACTION * len(is_outlier)):
        findings.append(f"{is_outlier.mean():.0%} of its rows are far from every fitted row")
    if not findings:
        return []
    return [
        f"This file does not resemble the fitted one: {'; '.join(findings[-6:])}. Check its units, "
        "or fit a new model."
    ]
