"""Tables with categories and missing values, and their saved models."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score
from sklearn.pipeline import make_pipeline
from support.command import get_json_summary, read_csv_column, read_csv_rows, run_command

import crestline
from crestline.io.readers import read_table
from crestline.io.table import ReadOptions
from crestline.preprocessing.table_encoder import TableEncoder

SEGMENTS = np.arange(300) % 3
INCOMPLETE_ROWS = np.arange(0, 300, 10)


@pytest.fixture
def customers():
    generator = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "customer_id": generator.permutation(300) + 7000,
            "age": generator.normal(np.array([25, 45, 65])[SEGMENTS], 3).round(),
            "spend": generator.normal(np.array([900, 300, 600])[SEGMENTS], 40).round(2),
            "plan": np.array(["Basic", "Plus", "Family"])[SEGMENTS],
            "store": np.array([40, 10, 20])[SEGMENTS],
        }
    )
    frame.loc[INCOMPLETE_ROWS, "age"] = np.nan
    frame.to_csv("in.csv", index=False)
    return frame


def test_categories_and_incomplete_rows_are_used_by_default(customers):
    summary = get_json_summary("in.csv", "--ignore", "store")
    assert summary["columns"] == list(summary["column_treatments"]) == ["age", "spend", "plan"]
    assert "missing" in summary["column_treatments"]["age"]
    assert adjusted_rand_score(SEGMENTS, summary["labels"]) == 1
    assert len({cluster["description"] for cluster in summary["clusters"]} - {""}) == 3


def test_missing_rows_skip_leaves_incomplete_rows_unlabeled(customers):
    summary = get_json_summary("in.csv", "--missing-rows", "skip")
    assert [i for i, label in enumerate(summary["labels"]) if label is None] == [*INCOMPLETE_ROWS]
    assert summary["rows_left_out"][0]["rows"] == [*(INCOMPLETE_ROWS + 2)]
    assert summary["columns_left_out"][0]["name"] == "customer_id"


def test_standard_scale_and_skip_cluster_the_standardized_numbers(customers):
    arguments = "--scale", "standard", "--missing-rows", "skip", "--method", "peaks"
    summary = get_json_summary("in.csv", *arguments, "--clusters", 7)
    numbers = customers[["age", "spend", "store"]].dropna()
    expected = crestline.DensityPeaks(7).fit_predict(
        (numbers - numbers.mean()) / numbers.std(ddof=0)
    )
    assert [label for label in summary["labels"] if label is not None] == expected.tolist()


def test_categorical_option_makes_levels_of_numbers(customers):
    summary = get_json_summary("in.csv", "--categorical", "store", "--ignore", "plan")
    assert "store" in summary["columns"]
    assert list(summary["clusters"][0]["center"]) == ["age", "spend"]


def test_workbook_gains_a_sheet_of_profiles(customers):
    summary = get_json_summary("in.csv", "-o", "out.xlsx")
    sheet = read_table(Path("out.xlsx"), ReadOptions(sheet="profiles"))
    descriptions = sheet.find_column("description").get_text().to_pylist()
    assert descriptions == [cluster["description"] for cluster in summary["clusters"]]


@pytest.mark.parametrize("arguments", [[], ["--categorical", "store"], ["--scale", "standard"]])
def test_saved_model_predicts_the_same_in_python_and_in_the_command(customers, arguments):
    labels = get_json_summary("in.csv", "--save", "model", "--clusters", 8, *arguments)["labels"]
    assert crestline.load("model").predict(customers.iloc[:, ::-1]).tolist() == labels
    result = run_command("predict", "model", "in.csv", "-o", "out.csv", "-q")
    assert list(map(int, read_csv_column("out.csv"))) == labels
    assert read_csv_rows("out.csv")[0][-2:] == ["outlier_score", "cluster"]
    assert result.stderr == ""


@pytest.mark.parametrize("has_vectors", [False, True])
def test_command_predicts_with_a_pipeline_saved_in_python(customers, has_vectors):
    if has_vectors:
        customers["embedding"] = list(np.random.default_rng(0).normal(SEGMENTS, 0.2, (6, 300)).T)
    customers.to_parquet("in.parquet")
    pipeline = make_pipeline(TableEncoder(), crestline.AutoPeaks(8)).fit(customers)
    crestline.save(pipeline, "model")
    summary = json.loads(run_command("predict", "model", "in.parquet", "--json").stdout)
    assert summary["labels"] == pipeline[-1].labels_.tolist()


def test_predict_warns_of_money_in_cents(customers):
    run_command("cluster", "in.csv", "--save", "model")
    customers.assign(spend=customers.spend * 100).to_csv("cents.csv", index=False)
    warning = run_command("predict", "model", "cents.csv", "-q").stderr
    assert "does not resemble" in warning
    assert "spend" in warning
