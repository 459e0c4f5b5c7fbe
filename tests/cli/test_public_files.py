"""The command on the public files beside the checkout."""

from pathlib import Path

import numpy as np
import pytest
from support.command import get_json_summary, is_same_partition

from crestline.io.readers import read_table


def read_cells(path):
    return [column.get_text().to_pylist() for column in read_table(Path(path)).columns]


def test_table_saved_in_many_ways_gives_the_same_groups(shared):
    directory = shared / "data/files/saved"
    groups = np.loadtxt(directory / "groups.txt")
    for path in sorted(set(directory.iterdir()) - {directory / "groups.txt"}):
        summary = get_json_summary(path, "-o", "out.csv")
        *cells, labels = read_cells("out.csv")
        assert cells == read_cells(path), path.name
        is_labeled = np.array(labels) != ""
        assert (~is_labeled).sum() == (3 if path.name == "missing.csv" else 0), path.name
        assert is_same_partition(np.array(labels)[is_labeled], groups[is_labeled]), path.name
        assert summary["standardised"] or path.name != "mixed-units.csv"
        assert len(summary["columns"]) == 2, path.name


@pytest.mark.parametrize(
    ("name", "row_count", "column_count", "is_scaled"),
    [
        ("pbmc3k.csv", 2700, 2, False),
        ("Baron-Human.csv", 8569, 2, False),
        ("hubei-20000.csv", 20_000, 2, False),
        ("Wine.txt", 178, 13, True),
        ("DS11.txt", 2930, 2, False),
    ],
)
def test_published_file_is_read_as_saved(shared, name, row_count, column_count, is_scaled):
    summary = get_json_summary(shared / "data/files" / name)
    assert (summary["rows_used"], len(summary["columns"])) == (row_count, column_count)
    assert summary["standardised"] == is_scaled


def test_structure_regressions_are_labeled_correctly(shared):
    for path in sorted((shared / "data/files/regressions/structure").glob("*.csv")):
        summary = get_json_summary(path, "--truth", "truth", "-o", "out.csv")
        assert summary["rows_used"] == summary["rows"], path.name
        assert summary["truth"]["adjusted_rand_index"] >= 0.95, path.name
