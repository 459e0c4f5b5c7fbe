"""`crestline hotspots`."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import crestline
from crestline.arrays import FloatArray
from crestline.cli.clusters import ClusterRecord
from crestline.cli.coordinates import find_coordinate_columns
from crestline.cli.inputs import prepare_input
from crestline.cli.methods import check_fit_memory, translate_messages
from crestline.cli.options import ColumnOptions, OutputOptions, ReadingOptions
from crestline.cli.output_paths import check_output_paths
from crestline.cli.outputs import save_figure, write_cluster_table, write_rows
from crestline.cli.reading import parse_read_options, read_input_table
from crestline.cli.sources.file import FileSource
from crestline.cli.summary import Summary
from crestline.cli.terminal import UsageError, show_progress
from crestline.io.messages import format_count
from crestline.io.writers.geojson import make_polygon

if TYPE_CHECKING:
    from crestline.methods.hotspots.driver import Hotspots

_DEGREE_DECIMALS = 7  # About a centimetre.


def run_hotspots(
    file: Path,
    geo: str | None,
    radius: float | None,
    weights: str | None,
    reading: ReadingOptions,
    outputs: OutputOptions,
) -> None:
    read_options = parse_read_options(reading, is_geographic=True)
    check_output_paths([file], outputs, is_geographic=True)
    table = read_input_table(file, read_options, outputs)
    geo = geo or find_coordinate_columns(table.columns)
    if geo is None:
        raise UsageError("No columns are named as a latitude and a longitude. Pass --geo LAT,LON.")
    data = prepare_input(table, read_options, ColumnOptions(geo=geo), weights=weights)
    source = FileSource(file, data)
    summary = Summary(source)
    degrees = data.features.get_matrix()
    check_fit_memory(len(degrees))
    from crestline.estimators.hotspots import find_hotspots  # Slow, so after the input checks.

    with (
        show_progress("Finding hot spots", outputs.shows_progress),
        translate_messages(source.get_row_number, summary.warnings),
    ):
        spots = find_hotspots(degrees, radius, sample_weight=source.load_weights())
    _summarize_spots(summary, spots, is_default_radius=radius is None)

    # The rows come first if they go to a file, and last if they go to a pipe that may close.
    if outputs.rows_path is not None:
        write_rows(summary, {"cluster": spots.labels}, outputs)
    if outputs.summary is not None:
        polygons = (make_polygon(*outline.T) for outline in spots.outlines.round(_DEGREE_DECIMALS))
        write_cluster_table(summary, outputs.summary, polygons)
    if outputs.plot is not None:
        _write_map(summary, degrees, spots, outputs.plot)
    if outputs.rows_path is None:
        write_rows(summary, {"cluster": spots.labels}, outputs)
    summary.print_summary(outputs)


def _summarize_spots(summary: Summary, spots: Hotspots, is_default_radius: bool) -> None:
    source = summary.source
    records = []
    for label, center in enumerate(spots.centers.round(_DEGREE_DECIMALS).tolist()):
        size = int(spots.counts[label])
        record = ClusterRecord(cluster=label, size=size, share=size / source.used_row_count)
        if source.load_weights() is not None:
            record["weight"] = float(spots.weights[label])
        record["center"] = dict(zip(("latitude", "longitude"), center, strict=True))
        record["radius_m"] = round(float(spots.radii[label]), 1)
        record["max_radius_m"] = round(float(spots.max_radii[label]), 1)
        record["density_ratio"] = round(float(spots.density_ratios[label]), 2)
        records.append(record)
    summary.set_clusters(records)
    summary.facts |= {"method": "hotspots", "radius": spots.radius}
    found = format_count(len(spots), "hot spot") if len(spots) else "no hot spot"
    summary.headline = (
        f"Found {found} with --radius {np.format_float_positional(spots.radius, trim='-')}."
    )
    if is_default_radius and len(spots):
        summary.notes.append(
            "The radius, in metres, was chosen from the data. A larger one gives broader spots."
        )
    elif is_default_radius:
        summary.headline = "Found no hot spot at any radius that suits the data."
    elif not len(spots):
        summary.notes.append("Leave out --radius to have it chosen from the data.")


def _write_map(summary: Summary, degrees: FloatArray, spots: Hotspots, path: Path) -> None:
    from matplotlib.figure import Figure  # Without pyplot, no window system is loaded.

    figure = Figure(figsize=(9, 8), layout="constrained")
    ax = crestline.plot.hotspots(degrees, spots, ax=figure.add_subplot())
    ax.set_title(f"{summary.source.name}: {format_count(len(spots), 'hot spot')}", parse_math=False)
    save_figure(summary, figure, path)
