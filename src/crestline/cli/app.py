"""The commands and their help. Each imports its implementation only when it runs."""

from pathlib import Path
from typing import Annotated, Literal

import typer

import crestline
from crestline.cli.options import (
    COLUMNS,
    METHOD,
    RESULTS,
    ColumnOptions,
    EstimatorOptions,
    FileArgument,
    JsonFlag,
    OutputOption,
    OutputOptions,
    PlotOption,
    QuietFlag,
    ReadingOptions,
    SectionedCommand,
    SummaryOption,
    WeightsOption,
    define_option,
    expand_option_groups,
)


def _format_examples(*lines: str) -> str:
    # The backspace tells Click not to rewrap the paragraph.
    return "\n".join(["\b", "Examples:", *(f"  crestline {line}" for line in lines)])


app = typer.Typer(
    help="Find clusters of any shape in a table, without being told how many.",
    epilog=_format_examples("cluster customers.xlsx -o clustered.xlsx", "cluster --help", "demo"),
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # Rich would double the time of --help.
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 120},
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"crestline {crestline.__version__}")
        raise typer.Exit


@app.callback()
def _define_global_options(
    version: Annotated[
        bool,
        typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version."),
    ] = False,
) -> None:
    pass


@app.command(
    "cluster",
    cls=SectionedCommand,
    epilog=_format_examples(
        "cluster customers.xlsx -o clustered.xlsx --report clusters.html",
        "cluster tickets.csv --text body -o topics.csv",
        "cluster cells.csv --method peaks --clusters 8 -o out.csv --plot out.png",
        "cluster todo.csv --labels label -o classes.csv",
    ),
)
@expand_option_groups
def cluster_table(
    file: FileArgument,
    *,
    outputs: OutputOptions,
    column_options: ColumnOptions,
    weights: WeightsOption = None,
    method: Annotated[
        Literal["auto", "peaks", "cdc"] | None,
        define_option(METHOD, None, "auto needs no setting. A method's own option implies it."),
    ] = None,
    scheduler: Annotated[
        str | None,
        define_option(
            METHOD,
            "ADDRESS",
            "Run on this Dask scheduler, or on local. FILE is then Parquet files, as a directory "
            "or a pattern, and -o is a directory.",
        ),
    ] = None,
    estimator_options: EstimatorOptions,
    reading: ReadingOptions,
) -> None:
    """Give each row of a table a cluster, and describe them."""
    from crestline.cli.commands.cluster import ClusterRequest, run_cluster

    run_cluster(
        ClusterRequest(
            file, reading, column_options, estimator_options, outputs, weights, method, scheduler
        )
    )


@app.command(
    "predict",
    cls=SectionedCommand,
    epilog=_format_examples(
        "cluster january.csv -o out.csv --save model.crestline",
        "predict model.crestline february.csv -o new.csv",
    ),
)
@expand_option_groups
def predict_rows(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="From cluster --save.")],
    file: FileArgument,
    *,
    output: OutputOption = None,
    columns: Annotated[
        list[str] | None,
        define_option(COLUMNS, "A,B", "The model's columns in order, if their names differ here."),
    ] = None,
    json: JsonFlag = False,
    quiet: QuietFlag = False,
    reading: ReadingOptions,
) -> None:
    """Assign new rows to the clusters of a saved model."""
    from crestline.cli.commands.predict import run_predict

    run_predict(model, file, reading, columns or [], OutputOptions(output, json=json, quiet=quiet))


@app.command(
    "suggest",
    cls=SectionedCommand,
    epilog=_format_examples(
        "suggest plants.csv --count 20 -o todo.csv",
        "cluster todo.csv --labels label -o classes.csv",
        "suggest todo.csv --count 10 --labels label -o more.csv",
    ),
)
@expand_option_groups
def suggest_rows(
    file: FileArgument,
    *,
    count: Annotated[int, define_option(RESULTS, "N", "How many rows to mark.", min=1)] = 20,
    output: OutputOption = None,
    quiet: QuietFlag = False,
    column_options: ColumnOptions,
    reading: ReadingOptions,
) -> None:
    """Mark the rows that are most useful to label."""
    from crestline.cli.commands.suggest import run_suggest

    run_suggest(file, reading, column_options, count, OutputOptions(output, quiet=quiet))


@app.command(
    "hotspots",
    cls=SectionedCommand,
    epilog=_format_examples(
        "hotspots pickups.csv -o rows.csv --summary spots.geojson",
        "hotspots crashes.csv --geo y,x --radius 200 -o rows.csv --plot map.png",
    ),
)
@expand_option_groups
def find_map_hotspots(
    file: FileArgument,
    *,
    geo: Annotated[
        str | None,
        define_option(COLUMNS, "LAT,LON", "The columns of degrees; by default, found by name."),
    ] = None,
    weights: WeightsOption = None,
    radius: Annotated[
        float | None,
        define_option(
            METHOD,
            "METRES",
            "The size of a hot spot; by default, chosen from the data.",
            min=0.01,
            max=1_000_000,
        ),
    ] = None,
    output: OutputOption = None,
    summary: SummaryOption = None,
    plot: PlotOption = None,
    json: JsonFlag = False,
    quiet: QuietFlag = False,
    reading: ReadingOptions,
) -> None:
    """Find compact, dense places on a map."""
    from crestline.cli.commands.hotspots import run_hotspots

    outputs = OutputOptions(output, summary, plot, json=json, quiet=quiet)
    run_hotspots(file, geo, radius, weights, reading, outputs)


@app.command("demo")
@expand_option_groups
def show_demo(
    directory: Annotated[
        Path,
        typer.Option(
            "--directory", "--folder", metavar="PATH", help="Where to write the demo's files."
        ),
    ] = Path(),
) -> None:
    """Make a small table, cluster it, and draw the result."""
    from crestline.cli.commands.demo import run_demo

    run_demo(directory)
