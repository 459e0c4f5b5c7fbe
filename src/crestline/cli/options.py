"""The options, in groups that commands share. A field's name is its option's name."""

import functools
import inspect
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import typer
from typer.core import TyperCommand

from crestline.cli.terminal import report_errors

# The sections of --help.
READING = "Reading the file"
COLUMNS = "Columns"
RESULTS = "Results"
METHOD = "Method"
AUTO = "--method auto"
PEAKS = "--method peaks"
CDC = "--method cdc"


class SectionedCommand(TyperCommand):
    """A command whose plain-text help lists the options by section."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections = defaultdict(list)
        for parameter in self.get_params(ctx):
            default = "Arguments" if parameter.param_type_name == "argument" else "Other"
            section = getattr(parameter, "rich_help_panel", None) or default
            sections[section].append(parameter.get_help_record(ctx))
        for section, records in sections.items():
            with formatter.section(section):
                formatter.write_dl(records)


def define_option(
    section: str, metavar: str | None, text: str, *names: str, **settings: Any
) -> Any:
    return typer.Option(
        *names, help=text, metavar=metavar, rich_help_panel=section, show_default=False, **settings
    )


def define_flag(section: str, name: str, text: str, *aliases: str) -> Any:
    return define_option(section, None, text, name, *aliases)


FileArgument = Annotated[
    Path,
    typer.Argument(
        metavar="FILE",
        help="CSV, TSV, aligned text, Excel, Parquet, JSON Lines, GeoJSON, .npy or .h5ad, gzipped "
        "or not; - for standard input.",
        show_default=False,
        readable=False,  # The reader gives a better message.
    ),
]
OutputOption = Annotated[
    Path | None,
    define_option(
        RESULTS,
        "FILE",
        "Write the rows here (.csv, .tsv, .xlsx, .parquet, .h5ad), not to standard output.",
        "--output",
        "-o",
    ),
]
SummaryOption = Annotated[
    Path | None,
    define_option(RESULTS, "FILE", "A table of the clusters; with --geo, also .geojson."),
]
PlotOption = Annotated[Path | None, define_option(RESULTS, "FILE", "A figure (.png, .svg, .pdf).")]
WeightsOption = Annotated[
    str | None, define_option(COLUMNS, "COLUMN", "How many times each row counts.")
]
QuietFlag = Annotated[
    bool, define_flag(RESULTS, "--quiet", "Print only warnings and errors.", "-q")
]
JsonFlag = Annotated[
    bool, define_flag(RESULTS, "--json", "Print the summary as JSON on standard output.")
]


@dataclass(frozen=True)
class ReadingOptions:
    sheet: Annotated[
        str | None, define_option(READING, "NAME", "A workbook's sheet, or its number.")
    ] = None
    header: Annotated[
        str | None, define_option(READING, "ROW", "The header's row from 1, or none.")
    ] = None
    delimiter: Annotated[
        str | None,
        define_option(READING, "CHAR", "The delimiter, or comma, semicolon, tab, pipe, space."),
    ] = None
    decimal: Annotated[
        str | None, define_option(READING, "MARK", "The decimal mark: point or comma.")
    ] = None
    quote: Annotated[str | None, define_option(READING, "CHAR", "The quotation mark, or none.")] = (
        None
    )
    encoding: Annotated[
        str | None, define_option(READING, "NAME", "Such as cp1251 or shift_jis.")
    ] = None
    missing: Annotated[
        list[str] | None, define_option(READING, "TEXT", "One more spelling of a missing value.")
    ] = None
    use_rep: Annotated[
        str | None, define_option(READING, "KEY", "An .h5ad file's matrix: X, or a key of obsm.")
    ] = None


@dataclass(frozen=True)
class ColumnOptions:
    """The options that decide how a table becomes points."""

    columns: Annotated[
        list[str] | None,
        define_option(
            COLUMNS, "A,B", "Cluster on these: names, numbers from 1, or ranges (2-5, a:f)."
        ),
    ] = None
    ignore: Annotated[
        list[str] | None, define_option(COLUMNS, "A,B", "Do not cluster on these.")
    ] = None
    categorical: Annotated[
        list[str] | None,
        define_option(COLUMNS, "A,B", "Use these as categories, even if they hold numbers."),
    ] = None
    id: Annotated[
        str | None, define_option(COLUMNS, "COLUMN", "The column that identifies each row.")
    ] = None
    text: Annotated[
        str | None, define_option(COLUMNS, "COLUMN", "Cluster on the meaning of these texts.")
    ] = None
    text_model: Annotated[
        str | None,
        define_option(COLUMNS, "NAME", "The sentence model: a Hugging Face name or a directory."),
    ] = None
    geo: Annotated[
        str | None, define_option(COLUMNS, "LAT,LON", "Cluster map points; lengths are in metres.")
    ] = None
    scale: Annotated[
        Literal["auto", "encode", "standard", "none"],
        define_option(
            COLUMNS,
            None,
            "encode puts numbers and categories on one scale; auto does, unless a length or a "
            "metric needs the columns' own units.",
        ),
    ] = "auto"
    missing_rows: Annotated[
        Literal["use", "skip"],
        define_option(COLUMNS, None, "What to do with a row that lacks a value; by default, use."),
    ] = "use"
    labels: Annotated[
        str | None, define_option(COLUMNS, "COLUMN", "The classes of the rows that are labelled.")
    ] = None
    metric: Annotated[
        str | None,
        define_option(
            METHOD, "NAME", "euclidean, cosine, precomputed, or any of SciPy's.", parser=str.lower
        ),
    ] = None
    metric_params: Annotated[
        list[str] | None, define_option(METHOD, "KEY=VALUE", "Such as p=3, or box=360,360.")
    ] = None


@dataclass(frozen=True)
class EstimatorOptions:
    """The estimators' parameters, under their own names. A default means not specified."""

    n_clusters: Annotated[
        int | None,
        define_option(METHOD, "N", "Find exactly this many.", "--clusters", "--n-clusters", min=1),
    ] = None
    n_neighbors: Annotated[
        int | None,
        define_option(
            METHOD, "K", "Neighbours of each row.", "--n-neighbors", "--neighbors", min=1
        ),
    ] = None
    approximate: Annotated[
        bool | None,
        define_flag(
            METHOD,
            "--approximate/--exact",
            "The neighbour search; by default approximate only for many rows of many columns.",
        ),
    ] = None
    device: Annotated[
        Literal["cpu", "cuda", "auto"] | None,
        define_option(METHOD, None, "Where to search neighbours; cuda needs the gpu extra."),
    ] = None
    n_jobs: Annotated[
        int | None, define_option(METHOD, "N", "Threads; by default, one for each core.")
    ] = None
    discover: Annotated[
        bool,
        define_flag(METHOD, "--discover", "With --labels, make a class of an unlabelled cluster."),
    ] = False

    min_cluster_size: Annotated[
        float | None, define_option(AUTO, "N", "The minimum number of rows in a cluster.")
    ] = None
    noise: Annotated[bool, define_flag(AUTO, "--noise", "Give outliers the cluster -1.")] = False

    density: Annotated[
        Literal["gaussian", "cutoff", "knn"] | None,
        define_option(PEAKS, None, "How to measure density."),
    ] = None
    cutoff: Annotated[
        float | None, define_option(PEAKS, "LENGTH", "The radius for density, in the data's units.")
    ] = None
    cutoff_quantile: Annotated[
        float | None, define_option(PEAKS, "FRACTION", "Or the fraction of pairs within it (0.02).")
    ] = None
    centers: Annotated[
        Literal["auto", "containment", "jump"] | None,
        define_option(PEAKS, None, "The rule that chooses the centres."),
    ] = None
    center_indices: Annotated[
        str | None, define_option(PEAKS, "I,J", "The centres, counted from 0 among the rows used.")
    ] = None
    min_density: Annotated[
        float | None, define_option(PEAKS, "X", "A centre's minimum density.")
    ] = None
    min_delta: Annotated[
        float | None, define_option(PEAKS, "LENGTH", "A centre's minimum distance to a denser row.")
    ] = None
    follow: Annotated[
        Literal["density", "gamma"] | None,
        define_option(PEAKS, None, "The order that links a row to its centre."),
    ] = None
    halo: Annotated[bool, define_flag(PEAKS, "--halo", "Give rows in a halo the cluster -1.")] = (
        False
    )

    ratio: Annotated[
        float | None, define_option(CDC, "FRACTION", "The fraction of interior rows.")
    ] = None
    measure: Annotated[
        Literal["auto", "angles", "mean", "hull", "gram"] | None,
        define_option(CDC, "NAME", "The boundary score: auto, angles, mean, hull or gram."),
    ] = None
    linking: Annotated[
        Literal["components", "greedy"] | None,
        define_option(CDC, None, "How interior rows are joined."),
    ] = None
    denoise: Annotated[
        Literal["lof", "rknn"] | None,
        define_option(CDC, None, "First remove noise, as cluster -1."),
    ] = None
    noise_ratio: Annotated[
        float | None, define_option(CDC, "FRACTION", "The fraction to remove (0.1).")
    ] = None


@dataclass(frozen=True)
class OutputOptions:
    output: OutputOption = None
    summary: SummaryOption = None
    plot: PlotOption = None
    report: Annotated[
        Path | None, define_option(RESULTS, "FILE.html", "A page on which to explore the clusters.")
    ] = None
    save: Annotated[
        Path | None, define_option(RESULTS, "MODEL", "The model, for crestline predict.")
    ] = None
    truth: Annotated[
        str | None, define_option(RESULTS, "COLUMN", "Score against known classes.")
    ] = None
    stability: Annotated[
        bool,
        define_flag(RESULTS, "--stability", "Refit on ten samples, to see which clusters persist."),
    ] = False
    json: JsonFlag = False
    quiet: QuietFlag = False
    progress: Annotated[
        bool | None,
        define_flag(
            RESULTS, "--progress/--no-progress", "Progress bars; by default, on a terminal."
        ),
    ] = None

    @property
    def rows_path(self) -> Path | None:
        """The file for the rows, or None for standard output."""
        return None if self.output == Path("-") else self.output

    @property
    def shows_progress(self) -> bool:
        return not self.quiet if self.progress is None else self.progress


type OptionGroup = ReadingOptions | ColumnOptions | EstimatorOptions | OutputOptions


def get_option_name(field_name: str) -> str:
    return "--clusters" if field_name == "n_clusters" else "--" + field_name.replace("_", "-")


def get_specified_options(group: OptionGroup) -> dict[str, Any]:
    """Return the options of `group` that differ from their defaults, by field name."""
    values = ((field, getattr(group, field.name)) for field in fields(group))
    return {field.name: value for field, value in values if value not in (field.default, [])}


def format_arguments(options: dict[str, Any]) -> list[str]:
    """Return the command-line arguments that set `options`. None sets nothing."""
    arguments: list[str] = []
    for name, value in options.items():
        for item in value if isinstance(value, list) else [value]:
            if isinstance(item, bool):
                arguments.append(
                    get_option_name(name) if item else {"approximate": "--exact"}[name]
                )
            elif item is not None:
                arguments += [get_option_name(name), str(item)]
    return arguments


def expand_option_groups(function: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a dataclass parameter as an option, and report errors in a line."""
    groups: dict[str, Any] = {}
    parameters: list[inspect.Parameter] = []
    for name, parameter in inspect.signature(function).parameters.items():
        if is_dataclass(parameter.annotation):
            groups[name] = parameter.annotation
            parameters += inspect.signature(groups[name]).parameters.values()
        else:
            parameters.append(parameter)

    @functools.wraps(function)
    def run_command(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        with report_errors():
            function(**values)

    parameters = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command
