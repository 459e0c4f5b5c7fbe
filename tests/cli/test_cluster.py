"""`crestline cluster` and `crestline demo`."""

import json
import re
import shlex
from dataclasses import fields
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score
from support.command import (
    CLEAN,
    GROUPS,
    POINTS,
    format_lines,
    get_error_message,
    get_json_summary,
    is_same_partition,
    read_csv_column,
    read_csv_rows,
    run_command,
    write_file,
)

import crestline
from crestline.cli import methods
from crestline.cli.options import ColumnOptions, EstimatorOptions, OutputOptions

AGE_AND_INCOME = "age,income\n" + format_lines("{x},{y}", POINTS * [1, 5000])


def test_file_alone_gives_rows_and_summary():
    result = run_command("cluster", "in.csv")
    rows = [line.split(",") for line in result.stdout.splitlines()]
    assert [row[:-1] for row in rows] == read_csv_rows("in.csv")
    assert rows[0][-1] == "cluster"
    assert is_same_partition([row[-1] for row in rows[1:]], GROUPS)
    for expected in ["90 rows and 2 columns: x, y", "Not used: sample", "3 clusters"]:
        assert expected in result.stderr


def test_standard_input_gives_the_same_rows():
    piped = run_command("cluster", "-", "-q", input=CLEAN)
    assert piped.stdout == run_command("cluster", "in.csv", "-o", "-").stdout
    assert piped.stderr == ""


def test_row_that_lacks_a_coordinate_is_kept_and_reported_under_quiet():
    write_file(re.sub(r"(s00[58]),[^,]+", r"\1,", CLEAN), "in.csv")
    result = run_command("cluster", "in.csv", "-o", "out.csv", "--quiet")
    assert "2 rows with no cluster (no value in x): rows 6, 9" in result.stderr
    assert [index for index, cell in enumerate(read_csv_column("out.csv")) if not cell] == [4, 7]
    summary = get_json_summary("in.csv")
    assert (summary["rows"], summary["rows_used"], summary["labels"][4]) == (90, 88, None)


def test_unused_numeric_column_is_reported_under_quiet():
    path = write_file("customer_id,x,y\n" + format_lines("{i}7,{x},{y}"))
    assert "Warning: Not used: customer_id" in run_command("cluster", path, "-q").stderr
    for option in "--ignore", "--id":
        assert run_command("cluster", path, "-q", option, "customer_id").stderr == ""


def test_second_run_keeps_the_first_cluster_column():
    run_command("cluster", "in.csv", "-o", "one.csv")
    run_command("cluster", "one.csv", "-o", "two.csv")
    result = run_command("cluster", "two.csv", "-o", "out.csv", "--clusters", 2)
    assert read_csv_rows("out.csv")[0][3:] == ["previous_cluster", "previous_cluster_2", "cluster"]
    assert read_csv_column("out.csv", 4) == read_csv_column("one.csv")
    assert "2 columns: x, y" in result.stderr
    assert 'kept as "previous_cluster_2"' in result.stderr


def test_columns_are_scaled_unless_a_length_is_given():
    write_file(AGE_AND_INCOME, "in.csv")
    summary = get_json_summary("in.csv")
    assert summary["standardised"]
    assert is_same_partition(summary["labels"], GROUPS)
    incomes = sorted(cluster["center"]["income"] for cluster in summary["clusters"])
    assert incomes == pytest.approx([5000 * POINTS[g == GROUPS, 1].mean() for g in range(3)])
    assert not get_json_summary("in.csv", "--cutoff", 900)["standardised"]
    assert not get_json_summary("in.csv", "--scale", "none")["standardised"]
    for scale in "standard", "encode":
        assert get_json_summary("in.csv", "--cutoff", 0.3, "--scale", scale)["standardised"]


@pytest.mark.parametrize(
    ("arguments", "class_name", "parameters"),
    [
        ("--clusters 2 --device auto", "AutoPeaks", {"n_clusters": 2, "device": "auto"}),
        ("--noise --neighbors 7", "AutoPeaks", {"noise": True, "n_neighbors": 7}),
        ("--exact", "AutoPeaks", {"approximate": False}),
        ("--method peaks --clusters 5", "DensityPeaks", {"n_clusters": 5}),
        ("--cutoff-quantile 0.1 --halo", "DensityPeaks", {"cutoff_quantile": 0.1, "halo": True}),
        ("--center-indices 0,1", "DensityPeaks", {"center_indices": [0, 1]}),
        ("--min-density 0 --min-delta 1", "DensityPeaks", {"min_density": 0, "min_delta": 1}),
        ("--ratio 0.8 --n-neighbors 9", "DirectionCentrality", {"ratio": 0.8, "n_neighbors": 9}),
        ("--metric cosine", "AutoPeaks", {"metric": "cosine"}),
        (
            "--metric periodic --metric-params box=10,20",
            "AutoPeaks",
            {"metric": "periodic", "metric_params": {"box": [10, 20]}},
        ),
    ],
)
def test_options_give_the_labels_of_the_library(arguments, class_name, parameters):
    summary = get_json_summary("in.csv", *arguments.split())
    expected = getattr(crestline, class_name)(**parameters).fit_predict(POINTS)
    assert summary["labels"] == expected.tolist()
    assert parameters.items() <= summary["parameters"].items()


@pytest.mark.parametrize("method", methods.ESTIMATOR_NAMES)
def test_every_parameter_has_an_option(method):
    parameters = set(getattr(crestline, methods.ESTIMATOR_NAMES[method])().get_params())
    groups = EstimatorOptions, ColumnOptions, OutputOptions
    options = {field.name for group in groups for field in fields(group)}
    assert methods.METHOD_OPTIONS[method] - {"labels", "stability"} <= parameters <= options


def test_constant_column_is_used_only_where_it_changes_distances():
    write_file("x,y,z\n" + format_lines("{x},{y},5"), "in.csv")
    assert get_json_summary("in.csv")["columns"] == ["x", "y"]
    assert get_json_summary("in.csv", "--metric", "Cosine")["columns"] == ["x", "y", "z"]


def test_weights_are_passed_to_the_estimator():
    write_file("x,y,n\n" + format_lines("{x},{y},{g}"), "in.csv")
    summary = get_json_summary("in.csv", "--weights", "n", "--method", "peaks", "--clusters", 2)
    expected = crestline.DensityPeaks(2).fit_predict(POINTS, sample_weight=GROUPS)
    assert summary["columns"] == ["x", "y"]
    assert summary["labels"] == expected.tolist()
    assert [cluster["weight"] for cluster in summary["clusters"]] == [60, 30]


def test_truth_is_scored_and_not_clustered_on():
    write_file("x,y,answer\n" + format_lines("{x},{y},{g}"), "in.csv")
    summary = get_json_summary("in.csv", "--truth", "answer", "--clusters", 2)
    score = adjusted_rand_score(GROUPS, summary["labels"])
    assert summary["columns"] == ["x", "y"]
    assert 0 < score < 1
    assert summary["truth"]["adjusted_rand_index"] == pytest.approx(score)


def test_summary_file_has_a_row_for_each_cluster():
    write_file("x,y,shop\n" + format_lines("{x},{y},A{g}"), "in.csv")
    run_command("cluster", "in.csv", "-o", "out.csv", "--summary", "clusters.csv")
    header, *rows = read_csv_rows("clusters.csv")
    assert header[:5] == ["cluster", "size", "share", "x", "y"]
    assert len(rows) == 3
    for record in (dict(zip(header, row, strict=True)) for row in rows):
        is_member = np.array(read_csv_column("out.csv")) == record["cluster"]
        assert int(record["size"]) == int(record["count"]) == is_member.sum()
        assert is_member[int(record["peak_row"]) - 2]
        assert [float(record["x"]), float(record["y"])] == pytest.approx(POINTS[is_member].mean(0))
        assert f"shop = A{GROUPS[is_member][0]}" in record["description"] == record["marks"]


def test_summary_lists_the_candidate_counts():
    model = crestline.AutoPeaks(2).fit(POINTS)
    summary = get_json_summary("in.csv", "--clusters", 2)
    assert summary["candidate_n_clusters"] == model.candidate_n_clusters_
    assert re.search(r"Other counts to try with --clusters: .*3", " ".join(summary["notes"]))


def test_summary_explains_a_single_cluster():
    np.save("cloud.npy", np.random.default_rng(0).normal(size=(400, 2)))
    assert "one cluster" in run_command("cluster", "cloud.npy").stderr


def test_stability_warns_only_of_an_arbitrary_division():
    summary = get_json_summary("in.csv", "--stability")
    assert all(cluster["stability"] > 0.9 for cluster in summary["clusters"])
    assert not summary["warnings"]
    np.save("cloud.npy", np.random.default_rng(0).uniform(size=(400, 2)))
    assert (
        "unstable" in get_json_summary("cloud.npy", "--stability", "--clusters", 9)["warnings"][0]
    )


def test_summary_names_an_approximate_search():
    np.save("wide.npy", np.random.default_rng(0).normal(size=(25_000, 40)).astype("f4"))
    summary = get_json_summary("wide.npy", "--approximate", "-o", "out.parquet")
    assert summary["approximate"]
    assert "--exact" in " ".join(summary["notes"])
    assert not get_json_summary("in.csv")["approximate"]


def test_cluster_that_is_all_halo_is_not_counted():
    summary = get_json_summary("in.csv", "--halo", "--clusters", 12, "--cutoff", 2)
    assert summary["n_clusters"] == len(set(summary["labels"]) - {-1}) < 12


def test_names_are_escaped_on_a_terminal():
    write_file("[/b][red]x,y\x1b[2J\n" + format_lines("{x},{y}"), "in.csv")
    printed = run_command("cluster", "in.csv").stderr
    assert printed.count("[/b][red]x") > 2
    assert r"y\x1b[2J" in printed
    assert "\x1b" not in printed


@pytest.mark.parametrize("rows", ["1.5,2\n", "1.5,2\n3,4\n", "1.5,2\n" * 9])
@pytest.mark.parametrize("method", ["auto", "peaks", "cdc"])
def test_tiny_table_is_clustered(rows, method):
    write_file("x,y\n" + rows, "in.csv")
    labels = get_json_summary("in.csv", "--method", method, "--summary", "clusters.csv")["labels"]
    assert len(labels) == rows.count("\n")
    assert labels[0] == 0


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        ("nowhere.csv", 1, "nowhere.csv: No such file"),
        (".", 1, "directory"),
        ("in.csv --columns x,yy", 1, 'no column "yy". Did you mean "y"?'),
        ("in.csv --geo sample,x", 1, '"s001" in row 2'),
        ("in.csv --ignore x,y", 1, "no column"),
        ("in.csv --clusters 500", 1, "--clusters=500 is more than"),
        ("in.csv --method cdc --columns x", 1, "--method cdc"),
        ("in.csv -o out.h5ad", 1, "only from one"),
        ("in.csv -o ./in.csv", 2, "overwrite the input"),
        ("in.csv --save in.csv", 2, "overwrite the input"),
        ("in.csv --save -", 2, "needs a file name"),
        ("in.csv -o a.csv --summary a.csv", 2, "both name"),
        ("in.csv -o nowhere/out.csv", 2, "no directory nowhere"),
        ("in.csv -o .", 2, "it is a directory"),
        ("in.csv -o out.xls", 2, ".xlsx"),
        ("in.csv -o out.csv --plot out.bmp", 2, ".png"),
        ("in.csv --summary spots.geojson", 2, "needs --geo"),
        ("in.csv --method cdc --halo", 2, "--method cdc and --halo belong to different"),
        ("in.csv --cutoff 1 --ratio 0.5", 2, "--cutoff and --ratio"),
        ("in.csv --cutoff 1 --stability", 2, "--cutoff and --stability"),
        ("in.csv --cutoff -1", 2, "--cutoff must be"),
        ("in.csv --ratio 7", 2, "--ratio must be"),
        ("in.csv --clusters 2 --min-delta 1", 2, "--min-delta and --clusters"),
        ("in.csv --metric eucledian", 2, "eucledian"),
        ("in.csv --metric-params p", 2, "p=3"),
        ("in.csv --method cdc --weights x", 2, "--weights"),
        ("in.csv --discover", 2, "--labels"),
        ("in.csv --text-model any", 2, "--text COLUMN"),
        ("in.csv --geo x,y --categorical sample", 2, "Leave out --categorical"),
        ("in.csv --sheet 2", 2, "workbooks"),
        ("in.csv --encoding martian", 2, "no encoding martian"),
        ("in.csv --delimiter ab", 2, "one character"),
        ("in.csv --header top", 2, "--header"),
    ],
)
def test_mistake_gets_one_line_and_leaves_no_file(arguments, status, message):
    assert message in get_error_message("cluster", *arguments.split(), status=status)
    assert Path("in.csv").read_text() == CLEAN


def test_link_to_the_input_is_not_overwritten():
    Path("link.csv").symlink_to("in.csv")
    assert "overwrite" in get_error_message("cluster", "in.csv", "-o", "link.csv", status=2)


def test_estimator_error_gives_the_row_number_of_the_file():
    write_file("A title\n\nx,y\n,1\n" + format_lines("{x},{y}") + "0,0\n", "in.csv")
    assert "ow 95" in get_error_message("cluster", "in.csv", "--metric", "cosine")


def test_estimator_warning_names_the_option():
    assert "--min-delta=99" in get_json_summary("in.csv", "--min-delta", 99)["warnings"][0]


@pytest.mark.parametrize("method", ["auto", "peaks", "cdc"])
def test_command_in_the_report_repeats_the_fit(method):
    path = write_file(AGE_AND_INCOME, "my data.csv")
    summary = get_json_summary(path, "--method", method, "--plot", "a.png", "--report", "a.html")
    assert Path("a.png").read_bytes().startswith(b"\x89PNG")
    command = json.loads(re.search(r'"command": ?(".*?")', Path("a.html").read_text())[1])
    repeated = get_json_summary(*shlex.split(command)[2:], "-o", "-")
    assert repeated["labels"] == summary["labels"]
    assert repeated["standardised"]


def test_demo_finds_its_shapes():
    run_command("demo")
    created = {path.name for path in Path().iterdir()} - {"in.csv"}
    assert len(created) == 4
    assert all(name.startswith("crestline-demo") for name in created)
    shapes = read_csv_column("crestline-demo-clusters.csv", 2)
    assert adjusted_rand_score(shapes, read_csv_column("crestline-demo-clusters.csv")) > 0.98
