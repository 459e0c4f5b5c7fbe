"""`crestline cluster`, on a file or on a Parquet dataset."""

import sys
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import crestline
from crestline.cli import methods
from crestline.cli.clusters import ClusterRecord, build_cluster_records, profile_source
from crestline.cli.commands.predict import build_model_notes
from crestline.cli.coordinates import find_coordinate_columns
from crestline.cli.inputs import Input, prepare_input
from crestline.cli.labels import score_against_truth
from crestline.cli.options import (
    ColumnOptions,
    EstimatorOptions,
    OutputOptions,
    ReadingOptions,
    format_arguments,
    get_option_name,
    get_specified_options,
)
from crestline.cli.output_paths import check_output_directory, check_output_paths
from crestline.cli.outputs import (
    SCORE_DECIMALS,
    write_cluster_table,
    write_overview,
    write_report,
    write_rows,
)
from crestline.cli.reading import parse_read_options, read_input_table
from crestline.cli.sources.file import FileSource, RowValues
from crestline.cli.summary import Summary
from crestline.cli.terminal import UsageError, show_progress
from crestline.io.messages import format_count, format_list, quote_text
from crestline.io.table import TableError
from crestline.kernels.parallel import parallel_config
from crestline.preprocessing.column_types import ColumnType

if TYPE_CHECKING:
    from crestline.estimators.base import Estimator
    from crestline.persistence.pipeline import Model

# A report adds these to the command itself, as its reader chooses them.
_CUT_OPTIONS = {"n_clusters", "centers", "center_indices", "min_density", "min_delta", "ratio"}
_CUT_OPTIONS |= {"halo", "noise"}
_LENGTH_OPTIONS = ("cutoff", "min_delta")
_MIN_CELLS_FOR_STEP_BARS = 200_000  # With fewer, each step's own progress bar would only flicker.
_MIN_STABILITY = 0.75


@dataclass(frozen=True)
class ClusterRequest:
    """The arguments of the command."""

    file: Path
    reading: ReadingOptions = field(default_factory=ReadingOptions)
    column_options: ColumnOptions = field(default_factory=ColumnOptions)
    estimator_options: EstimatorOptions = field(default_factory=EstimatorOptions)
    outputs: OutputOptions = field(default_factory=OutputOptions)
    weights: str | None = None
    method: str | None = None
    scheduler: str | None = None

    def get_specified_options(self) -> dict[str, Any]:
        specified = {} if self.weights is None else {"weights": self.weights}
        for group in self.reading, self.column_options, self.estimator_options, self.outputs:
            specified |= get_specified_options(group)
        return specified


def run_cluster(request: ClusterRequest) -> None:
    outputs = request.outputs
    method = methods.select_method(request.method, request.get_specified_options())
    parameters = methods.parse_metric_options(request.column_options)
    if method == "seeded" and request.column_options.scale in ("standard", "none"):
        parameters["scale"] = "none"
    with (
        parallel_config(request.estimator_options.n_jobs or -1),  # For reading and encoding.
        _open_source(request, parameters.get("metric") == "geographic") as source,
    ):
        summary = Summary(source)
        estimator = methods.build_estimator(method, request.estimator_options, **parameters)
        known_labels = _load_known_labels(summary)
        points = source.load_points(outputs.shows_progress)
        _fit_estimator(estimator, points, known_labels, summary, outputs)

        names = getattr(estimator, "classes_", np.arange(estimator.n_clusters_)).tolist()
        profiles = profile_source(source, estimator.labels_, names, points)
        records = build_cluster_records(source, estimator.labels_, names, profiles)
        _summarize_fit(summary, method, estimator, records)
        if known_labels is not None:
            _summarize_known_labels(summary, estimator)
        if outputs.stability:
            _summarize_stability(summary, estimator, records, outputs)
        if outputs.truth is not None:
            _summarize_truth(summary, estimator, known_labels)
        _suggest_other_options(summary, request.column_options)

        added = {"cluster": estimator.labels_}
        if known_labels is not None:
            confidence = estimator.confidence_.round(SCORE_DECIMALS)
            added = {"confidence": confidence, "cluster": estimator.transduction_}
        # The rows come first if they go to a file, and last if they go to a pipe that may close.
        with show_progress("Writing", outputs.shows_progress):
            if outputs.rows_path is not None:
                write_rows(summary, added, outputs, profiles)
            _write_other_outputs(summary, estimator, request, method)
        if outputs.rows_path is None:
            write_rows(summary, added, outputs)
    summary.print_summary(outputs)


def _open_source(
    request: ClusterRequest, is_geographic: bool
) -> AbstractContextManager[FileSource]:
    outputs = request.outputs
    specified = request.get_specified_options()
    read_options = parse_read_options(request.reading, is_geographic)
    lengths = [get_option_name(name) for name in _LENGTH_OPTIONS if name in specified]
    prepare = partial(
        prepare_input,
        read_options=read_options,
        options=request.column_options,
        weights=request.weights,
        truth=outputs.truth,
        length_option=next(iter(lengths), None),
    )
    if request.scheduler is None:
        check_output_paths([request.file], outputs, is_geographic)
        table = read_input_table(request.file, read_options, outputs)
        return nullcontext(FileSource(request.file, prepare(table)))

    _check_distributed_options(request.scheduler, specified)
    check_output_directory(outputs.rows_path)
    check_output_paths([request.file], OutputOptions(summary=outputs.summary), is_geographic)
    from crestline.cli.sources.parquet import open_parquet_source

    worker_count = request.estimator_options.n_jobs
    infers_columns = not (request.column_options.columns or request.column_options.geo)
    return open_parquet_source(
        request.file, request.scheduler, worker_count, prepare, infers_columns
    )


def _check_distributed_options(scheduler: str, specified: dict[str, Any]) -> None:
    reasons = dict.fromkeys(vars(ReadingOptions()).keys() - {"missing"}, "only Parquet is read")
    gathering_options = "plot", "report", "save", "truth", "stability", "text"
    reasons |= dict.fromkeys(gathering_options, "it needs all the rows in one process")
    if scheduler != "local":
        reasons["n_jobs"] = "the cluster's own workers do the work"
    value_reasons = {
        ("approximate", True): "its neighbours would depend on how the rows are partitioned",
        ("device", "cuda"): "the workers search on their processors",
        ("linking", "greedy"): "each of its steps depends on all those before",
        ("metric", "precomputed"): "a distance matrix has no space to partition",
    }
    reasons |= {
        name: text for (name, value), text in value_reasons.items() if specified.get(name) == value
    }
    for name in sorted(reasons.keys() & specified):
        option = " ".join(format_arguments({name: specified[name]}))
        raise UsageError(f"{option} cannot be used with --scheduler {scheduler}: {reasons[name]}.")


def _load_known_labels(summary: Summary) -> RowValues | None:
    column = summary.source.data.roles.get("labels")
    if column is None:
        return None
    labels = summary.source.load_labels(column, summary.warnings)
    if labels is None:
        raise TableError(
            f"Column {quote_text(column.name)} has no labels. Fill in a few rows of each class "
            "(crestline suggest picks them), or leave out --labels."
        )
    return labels


def _fit_estimator(
    estimator: Estimator,
    points: RowValues,
    known_labels: RowValues | None,
    summary: Summary,
    outputs: OutputOptions,
) -> None:
    is_large = np.prod(points.shape) >= _MIN_CELLS_FOR_STEP_BARS
    shows_steps = outputs.progress or (outputs.shows_progress and is_large and sys.stderr.isatty())
    weights = summary.source.load_weights()
    arguments = {} if weights is None else {"sample_weight": weights}
    with (
        show_progress("Clustering", outputs.shows_progress and not shows_steps),
        methods.translate_messages(summary.source.get_row_number, summary.warnings),
    ):
        estimator.set_params(progress=bool(shows_steps)).fit(points, known_labels, **arguments)
    estimator.progress = False


def _summarize_fit(
    summary: Summary, method: str, estimator: Estimator, records: dict[int, ClusterRecord]
) -> None:
    source = summary.source
    if hasattr(estimator, "center_indices_"):
        peak_rows = source.get_row_numbers(estimator.center_indices_)
        for label, record in records.items():
            record["peak_row"] = int(peak_rows[label])
    summary.set_clusters(records.values())
    estimated = {}
    if method == "peaks" and estimator.density != "knn":
        estimated = {"cutoff": float(estimator.cutoff_)}
    elif method == "cdc":
        estimated = {"n_neighbors": int(estimator.n_neighbors_), "ratio": float(estimator.ratio_)}
    details = [type(estimator).__name__, *(f"{name} {x:.6g}" for name, x in estimated.items())]
    summary.headline = f"Found {format_count(len(records), 'cluster')} ({', '.join(details)})."
    summary.facts |= {
        "method": method,
        "parameters": estimator.get_params() | estimated,
        "approximate": bool(estimator.approximate_),
    }
    if estimator.approximate_:
        summary.notes.append("The neighbour search was approximate; --exact makes it exact.")
    if source.is_sampled:
        sample_size = format_count(len(source.data.features.rows), "row")
        summary.notes.append(f"Positions and descriptions are from a sample of {sample_size}.")
    if len(records) == 1 and method != "seeded" and estimator.n_clusters is None:
        summary.notes.append(
            "No division of the rows stands out, so they are one cluster. --clusters N forces one."
        )
    if hasattr(estimator, "candidate_n_clusters_"):
        candidates = [int(count) for count in estimator.candidate_n_clusters_]
        summary.facts["candidate_n_clusters"] = candidates
        if others := [count for count in candidates if count != len(records)]:
            summary.notes.append(f"Other counts to try with --clusters: {format_list(others)}.")


def _summarize_known_labels(summary: Summary, estimator: Estimator) -> None:
    label_count = len(estimator.labelled_)
    summary.headline = (
        f"Spread {format_count(label_count, 'label')} over "
        f"{format_count(estimator.n_clusters_, 'class')} (SeededPeaks)."
    )
    if estimator.scale_ is not None:
        summary.notes.append(
            "The columns were rescaled to fit the labels better; --scale none prevents that."
        )
    indices = np.asarray(estimator.contradicted_, int)
    row_numbers = summary.source.get_row_numbers(indices).tolist()
    summary.facts |= {"labelled_rows": label_count, "contradicted_rows": row_numbers}
    if row_numbers:
        pairs = zip(row_numbers, np.asarray(estimator.transduction_[indices]), strict=True)
        rows = format_list(f"row {number} ({quote_text(label)})" for number, label in pairs)
        summary.warnings.append(
            f"The surrounding rows contradict {format_count(len(indices), 'label')}, kept as "
            f"typed but worth checking: {rows}."
        )


def _summarize_stability(
    summary: Summary,
    estimator: Estimator,
    records: dict[int, ClusterRecord],
    outputs: OutputOptions,
) -> None:
    with show_progress("Estimating stability", outputs.shows_progress):
        stabilities = estimator.estimate_stability()
    for label, record in records.items():
        record["stability"] = round(float(stabilities[label]), SCORE_DECIMALS)
    unstable = [record for record in records.values() if record["stability"] < _MIN_STABILITY]
    if unstable:
        share = sum(record["share"] for record in unstable)
        summary.warnings.append(
            f"The result is unstable: {format_count(len(unstable), 'cluster')} "
            f"({format_list(record['cluster'] for record in unstable)}), with {share:.0%} of the "
            f"rows, had a stability under {_MIN_STABILITY} on samples of the rows."
        )


def _summarize_truth(
    summary: Summary, estimator: Estimator, known_labels: RowValues | None
) -> None:
    column = summary.source.data.roles["truth"]
    truth = summary.source.load_labels(column, summary.warnings, is_truth=True)
    if truth is None:
        summary.warnings.append(
            f"Column {quote_text(column.name)} has no classes to score against."
        )
        return
    predicted = None
    if known_labels is not None:
        predicted = np.where(known_labels == "", estimator.transduction_, "")
    scores, sentence = score_against_truth(truth, estimator.labels_, predicted)
    summary.notes.append(f"Against {column.name} {sentence}.")
    summary.facts["truth"] = {"column": column.name} | scores


def _suggest_other_options(summary: Summary, options: ColumnOptions) -> None:
    """Point to the option or command that probably suits this table better."""
    data = summary.source.data
    if data.is_geographic:
        names = ",".join(column.name for column in data.features.columns)
        summary.notes.append(
            "These clusters are regions. For compact places that stand out from their "
            f"surroundings, run crestline hotspots with --geo {names}."
        )
    elif geo := find_coordinate_columns(data.used_columns.values()):
        summary.notes.append(f"For distances over the globe, pass --geo {geo}.")
    unused = data.features.unused_columns.items()
    texts = [column.name for column, item in unused if item.type is ColumnType.TEXT]
    if texts and options.text is None and data.has_named_features:
        has_numbers = not set(data.used_columns.values()) <= set(data.features.categorical)
        messages = summary.notes if has_numbers else summary.warnings
        messages.append(f"To cluster on the meaning of the texts, pass --text {texts[0]}.")


def _write_other_outputs(
    summary: Summary, estimator: Estimator, request: ClusterRequest, method: str
) -> None:
    outputs = request.outputs
    data = summary.source.data
    if outputs.summary is not None:
        write_cluster_table(summary, outputs.summary)
    if outputs.save is not None:
        crestline.save(_build_model(data, estimator), outputs.save, build_model_notes(data))
        summary.written_paths.append(outputs.save)
    with methods.translate_messages(summary.source.get_row_number, summary.warnings):
        if outputs.plot is not None:
            write_overview(summary, _build_model(data, estimator), outputs.plot)
        if outputs.report is not None:
            command = _build_command(request, method, data.scale)
            write_report(summary, _build_model(data, estimator), outputs.report, command)


def _build_model(data: Input, estimator: Estimator) -> Model:
    from sklearn.pipeline import Pipeline

    if data.reader.transformer is None:
        return estimator
    return Pipeline([("encoder", data.reader.transformer), ("estimator", estimator)])


def _build_command(request: ClusterRequest, method: str, scale: str) -> list[str]:
    """Return the arguments that repeat this fit, whatever cut a report adds to them."""
    excluded = _CUT_OPTIONS | vars(request.outputs).keys() - {"truth"}
    specified = request.get_specified_options().items()
    options = {name: value for name, value in specified if name not in excluded}
    if method != "seeded":
        # Otherwise a length that the report adds or drops would change the scaling.
        options |= {"method": method, "scale": scale}
    file = str(request.file)
    file = f"./{file}" if file.startswith("-") and file != "-" else file
    output = [] if request.outputs.rows_path is None else ["-o", str(request.outputs.rows_path)]
    return ["crestline", "cluster", file, *format_arguments(options), *output]
