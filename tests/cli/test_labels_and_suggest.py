"""The loop of `crestline suggest` and `crestline cluster --labels`."""

import csv
from pathlib import Path

import numpy as np
import pytest
from support.command import (
    CLEAN,
    GROUPS,
    POINTS,
    format_lines,
    get_error_message,
    get_json_summary,
    read_csv_rows,
    run_command,
    write_file,
)

CLASSES = np.array(["Rose", "Tulip", "<b>Iris</b>"])


def write_labeled_table(labels, unlabeled=""):
    cells = [*labels, *[unlabeled] * (90 - len(labels))]
    rows = zip(format_lines("{x},{y}").splitlines(), cells, strict=True)
    return write_file("x,y,kind\n" + "".join(f"{point},{cell}\n" for point, cell in rows), "in.csv")


def label_suggested_rows(path):
    """Type the right class beside each suggested row, and return their number."""
    header, *rows = read_csv_rows(path)
    indices = [index for index, row in enumerate(rows) if row[header.index("suggested")]]
    for index in indices:
        assert rows[index][header.index("label")] == ""
        rows[index][header.index("label")] = CLASSES[GROUPS[index]]
    with Path(path).open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return len(indices)


def test_suggest_and_labels_classify_every_row():
    advice = run_command("suggest", "in.csv", "--count", 6, "-o", "todo.csv").stderr
    assert "crestline cluster todo.csv --labels label" in advice
    assert read_csv_rows("todo.csv")[0] == ["sample", "x", "y", "suggested", "label"]
    assert label_suggested_rows("todo.csv") == 6
    run_command("suggest", "todo.csv", "--count", 80, "--labels", "label", "-o", "more.csv")
    assert label_suggested_rows("more.csv") == 80
    for path in ("todo.csv", "more.csv"):
        assert get_json_summary(path, "--labels", "label", "-o", "out.csv")["columns"] == ["x", "y"]
        header, *rows = read_csv_rows("out.csv")
        assert header[-2:] == ["confidence", "cluster"]
        assert [row[-1] for row in rows] == CLASSES[GROUPS].tolist()
        assert all(0.333 <= float(row[-2]) <= 1 for row in rows)
    assert get_json_summary("out.csv")["columns"] == ["x", "y"]


def test_suggest_does_not_overwrite_typed_labels():
    for _ in range(2):
        run_command("suggest", "in.csv", "--count", 6, "-o", "todo.csv")
    label_suggested_rows("todo.csv")
    message = get_error_message("suggest", "in.csv", "-o", "todo.csv", status=2)
    assert "6 labels that would be lost" in message


def test_count_above_the_row_count_suggests_every_row():
    run_command("suggest", "in.csv", "--count", 500, "-o", "todo.csv")
    assert label_suggested_rows("todo.csv") == 90


@pytest.mark.parametrize(
    ("labels", "unlabeled"),
    [
        (["01", "1", "2"], ""),
        (["NA", "-1", "=EU"], ""),
        (["0", "1", "2"], "-1"),
        (["a", "b", "c"], "NA"),
    ],
)
def test_classes_are_written_as_typed(labels, unlabeled):
    summary = get_json_summary(write_labeled_table(labels * 2, unlabeled), "--labels", "kind")
    assert summary["labels"] == np.array(labels)[GROUPS].tolist()


def test_similar_spellings_get_a_warning():
    path = write_labeled_table(["Rose", "Tulip", "AA", "rose", "Tulip ", "AA"])
    summary = get_json_summary(path, "--labels", "kind")
    assert set(summary["labels"]) == {"Rose", "rose", "Tulip", "AA"}
    case, spacing = summary["warnings"][:2]
    assert '"Rose" (1 row) and "rose" (1 row)' in case
    assert "separate" in case
    assert '"Tulip " (1 row)' in spacing
    assert "one class" in spacing


def test_contradicted_label_is_kept_with_a_warning():
    labels = CLASSES[GROUPS[:30]]
    labels[9] = "Tulip"
    summary = get_json_summary(write_labeled_table(labels), "--labels", "kind")
    assert summary["labels"][9] == "Tulip"
    assert summary["contradicted_rows"] == [11]
    assert 'row 11 ("Tulip")' in summary["warnings"][0]


def test_discover_adds_a_class():
    path = write_labeled_table(["a", "b", ""] * 3)
    summary = get_json_summary(path, "--labels", "kind", "--discover")
    assert summary["labels"] == np.array(["a", "b", "new 1"])[GROUPS].tolist()


def test_column_with_no_labels_is_rejected():
    path = write_labeled_table([])
    assert "has no labels" in get_error_message("cluster", path, "--labels", "kind")


def test_labels_are_escaped_in_the_figure_and_the_report():
    path = write_labeled_table(CLASSES)
    get_json_summary(path, "--labels", "kind", "--plot", "a.svg", "--report", "a.html")
    assert "<b>Iris" not in Path("a.html").read_text() + Path("a.svg").read_text()


def test_predict_gives_the_classes_and_their_confidence():
    path = write_labeled_table(CLASSES)
    run_command("cluster", path, "--labels", "kind", "--save", "model", "-o", "fitted.csv")
    run_command("predict", "model", path, "-o", "out.csv")
    rows = read_csv_rows("out.csv")
    assert rows[0][-3:] == ["confidence", "outlier_score", "cluster"]
    assert [row[:-2] + row[-1:] for row in rows] == read_csv_rows("fitted.csv")


def test_predicted_class_does_not_become_a_formula():
    path = write_labeled_table(["=1+1", "b", "c"])
    run_command("cluster", path, "--labels", "kind", "--save", "model")
    run_command("predict", "model", write_file(CLEAN), "-o", "out.csv")
    assert read_csv_rows("out.csv")[4][-1] == "'=1+1"


def test_class_codes_stay_unused_after_output_columns_are_added():
    run_command("suggest", write_file(format_lines("{x},{y},{g}")), "-o", "todo.csv")
    assert get_json_summary("todo.csv", "-o", "out.csv")["columns"] == ["column 1", "column 2"]
    assert get_json_summary("out.csv")["columns"] == ["column 1", "column 2"]


def test_next_command_repeats_the_missing_option():
    result = run_command("suggest", "in.csv", "--missing", 0, "-o", "todo.csv")
    assert "--missing 0" in result.stderr


def test_labels_option_treats_na_and_empty_cells_as_unlabeled():
    path = write_labeled_table(["a", "b", "c", ""], unlabeled="NA")
    assert get_json_summary(path, "--labels", "kind")["labelled_rows"] == 3


def test_labels_that_pandas_wrote_as_floats_match_the_truth():
    rows = format_lines("{x},{y},{g},").splitlines()
    rows[:3] = [f"{row}{index}.0" for index, row in enumerate(rows[:3])]
    path = write_file("\n".join(["x,y,known,kind", *rows]))
    assert get_json_summary(path, "--labels", "kind", "--truth", "known")["truth"]["accuracy"] == 1


def test_minus_one_is_a_class_in_a_binary_truth():
    path = write_labeled_table([1, -1, -1] * 30)
    assert get_json_summary(path, "--truth", "kind")["truth"]["rows"] == 90


@pytest.mark.parametrize("path", ["in.jsonl", "in.h5ad"])
def test_suggest_keeps_the_embedding_for_the_next_command(path):
    if path == "in.h5ad":
        anndata = pytest.importorskip("anndata")
        anndata.AnnData(POINTS, obs={"reads": np.arange(90) / 7}).write_h5ad(path)
    else:
        write_file(format_lines('{{"reads": {i}.5, "X": [{x}, {y}, 0, 0, 1]}}'), path)
    advice = run_command("suggest", path, "--count", 6, "-o", "todo.csv").stderr
    label_suggested_rows("todo.csv")
    summary = get_json_summary(*advice.split("crestline cluster ")[1].splitlines()[0].split())
    assert summary["columns"] == ["X"]
    assert summary["labels"] == CLASSES[GROUPS].tolist()
