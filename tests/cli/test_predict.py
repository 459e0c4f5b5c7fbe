"""`crestline predict`."""

import json
from pathlib import Path

import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support.command import (
    CLEAN,
    POINTS,
    format_lines,
    get_error_message,
    get_json_summary,
    read_csv_rows,
    run_command,
    write_file,
)

import crestline

FORMAT_1 = Path(__file__).parents[1] / "data" / "format-1"


def get_prediction(*arguments, input=None):
    return json.loads(run_command("predict", *arguments, "--json", input=input).stdout)


@pytest.mark.parametrize("method", ["auto", "peaks", "cdc"])
def test_columns_are_found_by_name_and_scaled_as_in_the_fit(method):
    points = POINTS * [1, 5000]
    write_file("age,income\n" + format_lines("{x},{y}", points), "in.csv")
    arguments = "--method", method, "--missing-rows", "skip", "--save", "model"
    labels = get_json_summary("in.csv", *arguments)["labels"]
    rows = format_lines("{y};{i}.5;{x}", points[::2])
    write_file(f"INCOME;extra;Age\n{rows}7;7;\n", "new.csv")
    run_command("predict", "model", "new.csv", "-o", "out.csv")
    assert [row[-1] for row in read_csv_rows("out.csv", ";")[1:]] == [*map(str, labels[::2]), ""]


def test_format_1_model_predicts_as_it_did():
    expected = json.loads((FORMAT_1 / "expected.json").read_text())["command"]["predictions"]
    summary = get_prediction(FORMAT_1 / "command.crestline", FORMAT_1 / "new_customers.csv")
    assert summary["labels"] == expected
    assert not summary["warnings"]


def test_far_rows_get_a_high_outlier_score_and_a_warning():
    run_command("cluster", "in.csv", "--save", "model")
    summary = get_prediction("model", "-", input="x,y\n2,3\n90,90\n91,90\n90,92\n")
    assert summary["outlier_score"][0] < 0.5 < min(summary["outlier_score"][1:])
    assert "75% of its rows are far" in summary["warnings"][0]


def test_unnamed_columns_are_found_by_position():
    labels = get_json_summary(write_file(format_lines("{x},{y},{g}")), "--save", "model")["labels"]
    summary = get_prediction("model", "-", input=format_lines("{x},{y}", POINTS[1:2]))
    assert summary["labels"] == labels[1:2]


@pytest.mark.parametrize(
    "shifted", [format_lines("{i}.5,{x},{y}"), "n,x,y\n" + format_lines("{i},{x},{y}")]
)
def test_another_layout_of_unnamed_columns_is_rejected(shifted):
    labels = get_json_summary(write_file(format_lines("{x},{y}")), "--save", "model")["labels"]
    assert "laid out differently" in get_error_message("predict", "model", write_file(shifted))
    assert get_prediction("model", "table.csv", "--columns", "2,3")["labels"] == labels


@pytest.mark.parametrize("X", [POINTS, pd.DataFrame(POINTS[:, ::-1], columns=["y", "x"])])
@pytest.mark.parametrize("steps", [[], [StandardScaler()]])
def test_model_saved_in_python_predicts_its_labels(X, steps):
    estimator = crestline.DensityPeaks(7)
    model = make_pipeline(*steps, estimator) if steps else estimator
    crestline.save(model.fit(X), "model")
    summary = get_prediction("model", "in.csv")
    assert summary["labels"] == estimator.labels_.tolist()
    assert not summary["warnings"]
    message = get_error_message("predict", "model", "in.csv", "--columns", "x")
    assert "fitted on 2 columns" in message


def test_file_that_does_not_match_is_rejected():
    get_json_summary(write_file("mass,y\n" + format_lines("{x} kg,{y}")), "--save", "model")
    assert 'no column "mass"' in get_error_message("predict", "model", "in.csv")
    run_command("predict", "model", "in.csv", "--columns", "x,y")
    grams = write_file("mass,y\n" + format_lines("{x} g,{y}"))
    assert "is in g," in get_error_message("predict", "model", grams)
    assert "in.csv" in get_error_message("predict", "in.csv", "table.csv")
    assert "overwrite" in get_error_message("predict", "model", "in.csv", "-o", "model", status=2)


def test_code_for_a_missing_value_is_pointed_out():
    get_json_summary("in.csv", "--save", "model")
    path = write_file(CLEAN + "s091,-999,3\n")
    assert "--missing=-999" in get_error_message("predict", "model", path)
    assert "--missing=-999" in get_json_summary(path, "--columns", "x,y")["warnings"][0]
