"""Small tables, and helpers that run the command on them."""

import csv
import json
from pathlib import Path

import numpy as np
from typer.testing import CliRunner

from crestline.cli.app import app

_generator = np.random.default_rng(7)
GROUPS = np.arange(90) % 3
POINTS = np.array([[2, 3], [12, 4], [7, 14]])[GROUPS] + _generator.normal(0, 0.8, (90, 2))
POINTS = POINTS.round(3)


def format_lines(template="s{i:03},{x:.3f},{y:.3f}", points=POINTS):
    """Return one line for each point. `template` may use i (from 1), x, y and g (the group)."""
    rows = enumerate(zip(points, GROUPS, strict=False), 1)
    return "".join(template.format(i=i, x=x, y=y, g=g) + "\n" for i, ((x, y), g) in rows)


CLEAN = "sample,x,y\n" + format_lines()


def write_file(content, name="table.csv", encoding="utf-8"):
    """Write a file in the working directory, and return its path."""
    Path(name).write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return Path(name)


def run_command(*arguments, status=0, input=None):
    result = CliRunner().invoke(app, list(map(str, arguments)), input=input, catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    return result


def get_json_summary(*arguments):
    """Return the JSON summary of `crestline cluster`."""
    return json.loads(run_command("cluster", *arguments, "--json").stdout)


def get_error_message(*arguments, status=1):
    """Return the one line with which the command fails, and check that it wrote nothing."""
    paths_before = set(Path().iterdir())
    result = run_command(*arguments, status=status)
    assert result.stdout == ""
    assert result.stderr.count("\n") == 1
    assert set(Path().iterdir()) == paths_before
    return result.stderr


def read_csv_rows(path, delimiter=",", encoding="utf-8-sig"):
    with Path(path).open(encoding=encoding, newline="") as file:
        return list(csv.reader(file, delimiter=delimiter))


def read_csv_column(path, index=-1):
    """Return the cells under the header in one column."""
    return [row[index] for row in read_csv_rows(path)[1:]]


def is_same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))
