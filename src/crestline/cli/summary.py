"""The summary of a run: for a person on standard error, and for a script as JSON."""

import json
import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from crestline.cli.cluster_table import print_cluster_table
from crestline.cli.clusters import ClusterRecord
from crestline.cli.inputs import Input, list_unused_columns
from crestline.cli.options import OutputOptions
from crestline.cli.sources.file import FileSource
from crestline.cli.terminal import print_message
from crestline.io.messages import format_count, format_list
from crestline.io.table import DELIMITER_NAMES

_MAX_LISTED_ROWS = 8


@dataclass
class Summary:
    """What a command found. `facts` are JSON keys, and `notes` say the same in sentences."""

    source: FileSource
    headline: str = ""
    clusters: list[ClusterRecord] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    written_paths: list[Path] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.warnings += self.source.data.features.warnings

    def set_clusters(self, clusters: Iterable[ClusterRecord]) -> None:
        """Record the clusters, and count the used rows that are in none."""
        self.clusters = list(clusters)
        noise_count = self.source.used_row_count - sum(record["size"] for record in self.clusters)
        if noise_count:
            self.notes.append(f"{format_count(noise_count, 'row')} in no cluster, marked -1.")
        self.facts |= {"n_clusters": len(self.clusters), "noise": noise_count}

    def print_summary(self, outputs: OutputOptions) -> None:
        if outputs.json:
            print(json.dumps(self._build_json(), indent=2, allow_nan=False))
        if outputs.quiet:
            # A script still needs to know what its result leaves out.
            omissions = _describe_unused_numbers(self.source.data) + describe_excluded_rows(
                self.source
            )
            for warning in self.warnings + omissions:
                print_message(f"Warning: {warning}")
            return
        for line in [*_describe_input(self.source), "", self.headline]:
            print_message(line)
        if self.clusters:
            print_cluster_table(self.clusters)
        for line in self.notes + [f"Warning: {warning}" for warning in self.warnings]:
            print_message(line)
        if self.written_paths:
            print_message(f"Wrote {format_list(self.written_paths)}.")

    def _build_json(self) -> dict[str, Any]:
        source = self.source
        data = source.data
        return {
            "file": str(source.path),
            "rows": source.row_count,
            "rows_used": source.used_row_count,
            "rows_left_out": [
                {"reason": reason, "count": excluded.row_count, "rows": excluded.row_numbers}
                for reason, excluded in source.excluded_rows.items()
            ],
            "columns": [column.name for column in data.used_columns.values()],
            "column_treatments": _list_treatments(data),
            "columns_left_out": [
                {"name": column.name, "reason": unused.reason}
                for column, unused in list_unused_columns(data).items()
            ],
            "standardised": data.is_scaled,
            # Release 0.1 called the description "marks".
            "clusters": [
                replace_nan(record) | {"marks": record.get("description", "")}
                for record in self.clusters
            ],
            **self.facts,
            "notes": data.table.notes + self.notes,
            "warnings": self.warnings,
            "written": [str(path) for path in self.written_paths],
        }


def replace_nan(value: Any) -> Any:
    """Return `value` with None for each NaN or infinity in it, which JSON cannot hold."""
    if isinstance(value, dict):
        return {key: replace_nan(item) for key, item in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _list_treatments(data: Input) -> dict[str, str]:
    """Return what the encoder did to each used column, or nothing if it changed none."""
    if data.encoder is None or data.encoder.is_identity_:
        return {}
    return {item.name: item.treatment for item in data.encoder.describe_columns() if item.is_used}


def _group_names(name_to_text: Iterable[tuple[str, str]]) -> dict[str, str]:
    """Return the list of the names that have each text."""
    groups = defaultdict(list)
    for name, text in name_to_text:
        groups[text].append(name)
    return {text: format_list(names, 8) for text, names in groups.items()}


def _describe_input(source: FileSource) -> list[str]:
    data = source.data
    table = data.table
    details = []
    if table.dialect is not None:
        delimiter = table.dialect.delimiter
        details.append(f"{DELIMITER_NAMES.get(delimiter, repr(delimiter))}-separated")
        if not table.dialect.encoding.startswith("utf-8"):
            details.append(table.dialect.encoding)
    if data.features.decimal == ",":
        details.append("decimal commas")
    suffix = f" ({format_list(details)})" if details else ""
    lines = [f"Read {format_count(source.row_count, 'row')} from {source.name}{suffix}."]
    lines += [f"  {note}" for note in table.notes]

    columns = data.used_columns.values()
    names = format_list((column.name for column in columns), 30)
    if not table.has_header:
        names = _format_ranges([column.index + 1 for column in columns])
    width = len(data.features.names) if data.features.is_vector else len(columns)
    lines.append(
        f"Used {format_count(source.used_row_count, 'row')} and "
        f"{format_count(width, 'column')}: {names}."
    )
    if treatments := _list_treatments(data):
        lines += [f"  {names}: {text}." for text, names in _group_names(treatments.items()).items()]
    elif data.reader.is_text:
        lines.append(f"  Embedded with {data.scale_reason}.")
    else:
        lines.append(
            f"  {'Standardised' if data.is_scaled else 'Not scaled'}: {data.scale_reason}."
        )
    unused = [(column.name, item.reason) for column, item in list_unused_columns(data).items()]
    if unused:
        groups = (f"{names} ({reason})" for reason, names in _group_names(unused).items())
        lines.append(f"  Not used: {'; '.join(groups)}.")
    return lines + [f"  {line}" for line in describe_excluded_rows(source)]


def _format_ranges(numbers: list[int]) -> str:
    """Format 1, 2, 3, 4, 7 as "1-4, 7", which --columns also takes."""
    runs = [
        [number for _, number in run]
        for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    ]
    return format_list(f"{run[0]}-{run[-1]}" if len(run) > 2 else format_list(run) for run in runs)


def _describe_unused_numbers(data: Input) -> list[str]:
    unused = list_unused_columns(data).items()
    numeric = ((column.name, item.reason) for column, item in unused if item.is_numeric)
    return [f"Not used: {names} ({reason})." for reason, names in _group_names(numeric).items()]


def describe_excluded_rows(source: FileSource) -> list[str]:
    lines = []
    for reason, (row_count, row_numbers) in source.excluded_rows.items():
        listed = row_numbers[:_MAX_LISTED_ROWS]
        more = f" and {row_count - len(listed):,} more" if row_count > len(listed) else ""
        lines.append(
            f"Left {format_count(row_count, 'row')} with no cluster ({reason}): "
            f"row{'s' * (row_count > 1)} {format_list(listed)}{more}."
        )
    return lines
