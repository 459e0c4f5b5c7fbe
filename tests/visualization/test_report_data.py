"""The data of the page, checked without a browser."""

import base64
import json
import re
import zlib
from decimal import ROUND_FLOOR, Context

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import cdist

import crestline
from crestline import DensityPeaks
from crestline.visualization.report.assets import bundle_script
from crestline.visualization.report.data import build_report_data
from crestline.visualization.report.encoding import quantize_for_thresholds
from crestline.visualization.report.forest import find_border_pairs
from crestline.visualization.result import get_unique_points
from crestline.visualization.sampling import sample_by_label


def test_quantized_values_reach_the_same_thresholds_as_exact_ones():
    limits = [float(f"{m}e{e}") for m in (1000, 1001, 4350, 9999) for e in (-163, -4, 0, 157)]
    random_values = 10 ** np.random.default_rng(0).uniform(-3, 3, 500)
    values = np.r_[0, limits, np.nextafter(limits, 0), np.nextafter(limits, np.inf), random_values]
    levels, codes = quantize_for_thresholds(values)
    thresholds = np.append(limits, [float(f"{value:.4g}") for value in values])[:, None]
    assert_array_equal(levels[codes] >= thresholds, values >= thresholds)
    round_down = Context(4, ROUND_FLOOR).create_decimal
    assert list(levels[codes]) == [float(round_down(repr(value))) for value in values.tolist()]


@pytest.mark.parametrize("kernel", ["gaussian", "cutoff"])
def test_border_pairs_give_the_border_density_of_any_labels(blobs, kernel):
    model = DensityPeaks(5, density=kernel, cutoff=0.9).fit(blobs)
    index = get_unique_points(model).index
    density = model._graph.density
    pairs = find_border_pairs(index, model._graph, model.cutoff_)
    assert len(pairs[0]) < 1.5 * index.size
    all_pairs = np.nonzero(cdist(index.points, index.points) < model.cutoff_)

    def compute_border_densities(labels, sources, targets):
        borders = np.full(labels.max() + 1, -np.inf)
        is_across = labels[sources] != labels[targets]
        means = (density[sources] + density[targets])[is_across] / 2
        for ends in (sources, targets):
            np.maximum.at(borders, labels[ends[is_across]], means)
        return borders

    for count in (2, 7, 300):
        labels = np.random.default_rng(count).integers(0, count, index.size)
        expected = compute_border_densities(labels, *all_pairs)
        assert_array_equal(compute_border_densities(labels, *pairs), expected)


def test_sample_includes_small_clusters_and_weights_restore_their_sizes():
    labels = np.repeat([-1, 0, 2], [500, 100_000, 5])
    indices, weights = sample_by_label(labels, 1000)
    assert 500 < len(indices) < 1100
    assert np.count_nonzero(labels[indices] == 2) == 5
    assert np.bincount(labels[indices] + 1, weights) == pytest.approx([500, 100_000, 0, 5])


def test_bundled_script_defines_no_name_twice():
    names = re.findall(r"(?m)^(?:const|let|class|function|async function) (\w+)", bundle_script())
    assert "App" in names
    assert [name for name in names if names.count(name) > 1] == []


def read_page_cells(table, **options):
    model = DensityPeaks(1).fit([[1], [2], [3]])
    encoded = build_report_data(model, table=table, **options)["table"]
    cells = {
        column["name"]: json.loads(zlib.decompress(base64.b64decode(column["blocks"][0])))
        for column in encoded["columns"]
    }
    return cells, encoded["hasId"]


@pytest.mark.parametrize("create_table", [dict, pd.DataFrame, pl.DataFrame, pa.table])
def test_each_table_type_gives_the_same_cells(create_table):
    table = {
        "x": [1, 2, 3],
        "mass": [0.1, 0.25, None],
        "note": ["a", None, "a"],
        "name": ["p", "q", "r"],
        "large": [2**53 + 1, 7, 7],
    }
    cells, has_id = read_page_cells(create_table(table), columns=["x"])
    assert has_id
    assert list(cells.items()) == [
        ("name", ["p", "q", "r"]),
        ("x", ["1", "2", "3"]),
        ("mass", ["0.1", "0.25", ""]),
        ("note", ["a", "", "a"]),
        ("large", ["9007199254740993", "7", "7"]),
    ]


def test_cells_of_each_column_type_are_formatted():
    frame = pd.DataFrame(
        {
            "single": np.float32([0.1, np.nan, 2.5]),
            "integer": pd.array([1, None, 1], "Int64"),
            "day": pd.to_datetime(["2020-01-02", None, "2020-01-02"]),
            "level": pd.Categorical(["a", None, "a"]),
            "mixed": [1, "one", 1],
            "vector": [[1, 2], None, [1, 2]],
        }
    )
    assert read_page_cells(frame)[0] == {
        "single": ["0.1", "", "2.5"],
        "integer": ["1", "", "1"],
        "day": ["2020-01-02", "", "2020-01-02"],
        "level": ["a", "", "a"],
        "mixed": ["1", "one", "1"],
        "vector": ["[1, 2]", "", "[1, 2]"],
    }


def test_word_in_a_column_of_numbers_does_not_stop_the_report(blobs, model):
    table = {"x": [*blobs[1:, 0].astype(str), "broken"], "y": blobs[:, 1]}
    columns = build_report_data(model, table=table, columns=["x", "y"])["table"]["columns"]
    assert [column["isNumeric"] for column in columns] == [False, True]


def test_invalid_arguments_are_named_and_keep_an_existing_file(blobs, model, tmp_path):
    path = tmp_path / "report.html"
    path.write_text("existing")
    for error, message, options in [
        (ValueError, "Column 'a' of table has 2 cells, but 600", {"table": {"a": [1, 2]}}),
        (TypeError, "table must be a data frame", {"table": blobs}),
        (ValueError, "row_numbers must", {"row_numbers": ["a"] * 600}),
        (ValueError, "id_column='name' is not a column", {"id_column": "name"}),
        (ValueError, "text_column='body' is not a column", {"text_column": "body"}),
        (TypeError, "'tabel'; expected one of .* table,", {"tabel": {}}),
        (TypeError, "command must be a list", {"command": "crestline cluster a.csv"}),
    ]:
        with pytest.raises(error, match=message):
            crestline.report(model, path, **options)
    with pytest.raises(FileNotFoundError, match="absent"):
        crestline.report(model, tmp_path / "absent" / "report.html")
    assert [file.read_text() for file in tmp_path.iterdir()] == ["existing"]
