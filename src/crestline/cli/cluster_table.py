"""The table of clusters on standard error."""

import math
import textwrap
from typing import Any

from crestline.cli.clusters import ClusterRecord
from crestline.cli.terminal import escape_controls, print_message

_MAX_CLUSTERS = 30
_MAX_CENTER_COLUMNS = 4
_MAX_CELL_WIDTH = 30
_MAX_EXAMPLE_LENGTH = 100
_MIN_DESCRIPTION_WIDTH = 40  # With less room beside the numbers, descriptions go under the table.
_FILE_WIDTH = 200
# The header and the format of a record's optional numbers.
_NUMBER_FORMATS = {
    "radius_m": ("radius (m)", ",.0f"),
    "density_ratio": ("density ratio", ",.1f"),
    "stability": ("stability", ".2f"),
}


def print_cluster_table(clusters: list[ClusterRecord]) -> None:
    from rich.cells import cell_len
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    shown = clusters[:_MAX_CLUSTERS]
    columns = [list(map(escape_controls, cells)) for cells in _format_columns(shown)]
    console = Console(stderr=True)
    if not console.is_terminal:
        console.width = _FILE_WIDTH
    table = Table(box=None, padding=(0, 0, 0, 2))
    for header, *_ in columns:  # In a Text, "[red]" is not markup.
        table.add_column(Text(header), justify="right", overflow="fold", max_width=_MAX_CELL_WIDTH)
    used_width = sum(2 + min(max(map(cell_len, cells)), _MAX_CELL_WIDTH) for cells in columns)
    descriptions = [_format_description(record) for record in shown]
    is_beside = console.width - used_width >= _MIN_DESCRIPTION_WIDTH
    if is_beside and any(descriptions):
        table.add_column("description", overflow="fold")
        columns.append(["", *("\n".join(lines) for lines in descriptions)])
    for cells in zip(*(cells[1:] for cells in columns), strict=True):
        table.add_row(*map(Text, cells))
    for line in console.render_lines(table, pad=False):
        text = Text.assemble(*((segment.text, segment.style or "") for segment in line))
        text.rstrip()
        console.print(text)
    for record, lines in zip(shown, descriptions, strict=True):
        if lines and not is_beside:
            print_message(f"  {record['cluster']}: {' '.join(lines)}")
    if len(clusters) > len(shown):
        print_message(
            f"  … and {len(clusters) - len(shown):,} more; --summary FILE lists them all."
        )


def _format_columns(records: list[Any]) -> list[list[str]]:
    """Return each column but the description, as its header and then its cells."""
    first = records[0]
    columns = [
        ["cluster", *(str(record["cluster"]) for record in records)],
        ["size", *(f"{record['size']:,}" for record in records)],
        ["share", *(f"{record['share']:.1%}" for record in records)],
    ]
    if "weight" in first:
        columns.append(["weight", *_format_numbers([record["weight"] for record in records])])
    for name in first["center"] if len(first["center"]) <= _MAX_CENTER_COLUMNS else ():
        values = [record["center"][name] for record in records]
        degrees = [f"{value:.5f}" for value in values]
        columns.append([name, *(degrees if "radius_m" in first else _format_numbers(values))])
    for key, (header, number_format) in _NUMBER_FORMATS.items():
        if key in first:
            columns.append([header, *(format(record[key], number_format) for record in records)])
    return columns


def _format_description(record: ClusterRecord) -> list[str]:
    """Return the lines of a description, with the most central text as an example."""
    examples = [
        f'"{textwrap.shorten(text, _MAX_EXAMPLE_LENGTH, placeholder="…")}"'
        for text in record.get("examples", [])[:1]
    ]
    return [escape_controls(line) for line in (record.get("description"), *examples) if line]


def _format_numbers(values: list[float]) -> list[str]:
    """Format numbers with equal decimals: enough for three digits of their range."""
    finite = [value for value in values if math.isfinite(value)] or [0.0]
    magnitude = max(finite) - min(finite) or abs(finite[0]) or 1.0
    number_format = ".4g"
    if 1e-5 < magnitude < 1e12:
        number_format = f"z,.{max(2 - math.floor(math.log10(magnitude)), 0)}f"
    return [format(value, number_format) if math.isfinite(value) else "" for value in values]
