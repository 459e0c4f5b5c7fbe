"""Files that earlier releases wrote load, and predict as they did."""

import json
from pathlib import Path

import pandas as pd
import polars as pl
import pytest

from crestline import load, save
from crestline.persistence.storage import SCHEMAS

DATA = Path(__file__).parents[1] / "data"
FORMAT_1 = DATA / "format-1"
EXPECTED = json.loads((FORMAT_1 / "expected.json").read_text())


@pytest.mark.parametrize("directory", sorted(DATA.glob("format-*")), ids=lambda path: path.name)
@pytest.mark.parametrize("class_name", SCHEMAS)
def test_model_of_each_class_predicts_and_recuts(directory, class_name):
    model = load(directory / f"{class_name}.crestline")
    expected = model.notes_["their labels"]
    new_rows = pd.DataFrame(model.notes_["new rows"], columns=["north", "east"])
    assert type(model).__name__ == class_name
    assert model.predict(new_rows).tolist() == expected
    labels = getattr(model, "transduction_", model.labels_)
    assert labels.tolist() == [expected[group] for group in model.notes_["groups"]]
    if hasattr(model, "recut"):
        assert model.recut(n_clusters=1).predict(new_rows).tolist() == [0, 0, 0]


@pytest.mark.parametrize("name", ["count_curve", "column_scaling", "gamma_forest", "noise"])
def test_format_1_record_survives_loading_and_saving(name, tmp_path):
    original = load(FORMAT_1 / f"{name}.crestline")
    save(original, tmp_path / "upgraded")
    for model in original, load(tmp_path / "upgraded"):
        assert model.labels_.tolist() == EXPECTED[name]["labels"]
        assert model.predict(EXPECTED[name]["new_rows"]).tolist() == EXPECTED[name]["predictions"]


def test_format_1_model_recuts_as_it_did():
    model = load(FORMAT_1 / "noise.crestline")
    assert model.recut(n_clusters=5).labels_.tolist() == EXPECTED["noise"]["recut_to_5"]


def test_format_1_file_of_the_command_applies_its_scaling(tmp_path):
    original = load(FORMAT_1 / "command.crestline")
    save(original, tmp_path / "upgraded")
    frame = pd.read_csv(FORMAT_1 / "new_customers.csv")
    rearranged = frame.assign(name="a")[["name", "income", "age"]].rename(columns=str.upper)
    for model in original, load(tmp_path / "upgraded"):
        for rows in frame, frame.to_numpy(), rearranged, pl.from_pandas(frame):
            assert model.predict(rows).tolist() == EXPECTED["command"]["predictions"]
        assert model.labels_.tolist() == EXPECTED["command"]["labels"]
        assert model.notes_["table"]["columns"] == ["age", "income"]
        assert set(model.recut(n_clusters=2).predict(frame)) == {0, 1}
        with pytest.raises(ValueError, match="no column 'income'"):
            model.predict(frame.rename(columns={"income": "spend"}))
