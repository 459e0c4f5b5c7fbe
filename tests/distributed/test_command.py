"""`crestline cluster --scheduler`."""

import json
import socket
import subprocess
import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support.command import get_error_message, run_command
from support.samples import make_three_groups

from crestline.distributed import parquet

X, GROUPS = make_three_groups(900)


@pytest.fixture(autouse=True)
def enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def scheduler_option(shared_client):
    return "--scheduler", shared_client.scheduler.address


def write_dataset(frame, **options):
    """Write whole.parquet, and parts/, which has an empty file and a part.10 after part.9."""
    table = pa.Table.from_pandas(frame, preserve_index=False)
    pq.write_table(table, "whole.parquet")
    Path("parts").mkdir()
    bounds = [(0, 300), (300, 300), (300, 700), (700, len(frame))]
    for number, (start, stop) in enumerate(bounds, 8):
        pq.write_table(table[start:stop], f"parts/part.{number}.parquet", **options)


def read_output():
    paths = sorted(Path("out").iterdir(), key=lambda path: dask.utils.natural_sort_key(path.name))
    return pd.concat(map(pd.read_parquet, paths), ignore_index=True)


def run_on_both_sources(scheduler_option, *arguments, source="parts/*.parquet"):
    """Check that the dataset and the file give the same rows, and return their summaries."""
    remote = run_command("cluster", source, *scheduler_option, "-o", "out", "--json", *arguments)
    local = run_command("cluster", "whole.parquet", "-o", "local.parquet", "--json", *arguments)
    pd.testing.assert_frame_equal(
        read_output(), pd.read_parquet("local.parquet"), check_dtype=False
    )
    return json.loads(remote.stdout), json.loads(local.stdout)


@pytest.mark.usefixtures("synchronous_client")
@pytest.mark.parametrize(("missing_rows", "used_count"), [("use", 900), ("skip", 898)])
def test_mixed_table_gives_the_result_of_one_file(
    scheduler_option, monkeypatch, missing_rows, used_count
):
    monkeypatch.setattr(parquet, "_MAX_PIECE_ROWS", 250)  # Files are read in several pieces,
    monkeypatch.setattr(parquet, "_SAMPLE_VALUE_COUNT", 1000)  # and columns chosen from a sample.
    frame = pd.DataFrame({"n": np.arange(900) + 50, "age": X[:, 0], "income": 1000 * X[:, 1]})
    frame = frame.assign(plan=np.array(["<b>é</b>", "Plus", "Max"])[GROUPS], cluster=7)
    frame.loc[[5, 500], "age"] = np.nan
    write_dataset(frame, row_group_size=100)
    remote, local = run_on_both_sources(scheduler_option, "--missing-rows", missing_rows)
    for key in "rows", "rows_left_out", "columns_left_out", "column_treatments", "n_clusters":
        assert remote[key] == local[key]
    assert (remote["rows_used"], remote["columns"]) == (used_count, ["age", "income", "plan"])
    for key in "size", "peak_row":
        assert [c[key] for c in remote["clusters"]] == [c[key] for c in local["clusters"]]
    assert all("plan = " in cluster["description"] for cluster in remote["clusters"])
    assert list(read_output().columns[-2:]) == ["previous_cluster", "cluster"]


def test_labels_and_weights_give_the_result_of_one_file(scheduler_option):
    kind = np.where(np.arange(900) % 100, None, np.array(["ash", "elm ", "oak"], object)[GROUPS])
    write_dataset(pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "kind": kind, "count": 1 + GROUPS}))
    arguments = "--labels", "kind", "--weights", "count", "--summary", "clusters.csv"
    remote, local = run_on_both_sources(scheduler_option, *arguments, source="parts")
    assert remote["labelled_rows"] == 9
    assert remote["clusters"] == local["clusters"]
    assert set(read_output().cluster) == {"ash", "elm", "oak"}


@pytest.mark.usefixtures("synchronous_client")
def test_vector_column_gives_the_result_of_one_file(scheduler_option):
    vectors = list(make_three_groups(900, 6)[0].astype(np.float32))
    vectors[400] = None
    write_dataset(pd.DataFrame({"embedding": vectors}))
    remote, _ = run_on_both_sources(scheduler_option, "--density", "cutoff", "--clusters", 3)
    assert remote["rows_used"] == 899


@pytest.mark.usefixtures("synchronous_client")
@pytest.mark.parametrize("columns", [["x", "y"], ["embedding"]])
def test_file_with_no_usable_row_is_written_unlabeled(scheduler_option, columns):
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "embedding": list(X)})[columns]
    frame.loc[700:] = None
    write_dataset(frame)
    remote, _ = run_on_both_sources(scheduler_option, "--density", "cutoff", "--clusters", 3)
    assert remote["rows_used"] == 700


@pytest.mark.parametrize(
    "arguments",
    [
        ["--report", "r.html"],
        ["--save", "m"],
        ["--truth", "x"],
        ["--text", "x"],
        ["--delimiter", ";"],
        ["--approximate"],
        ["--linking", "greedy"],
        ["--metric", "precomputed"],
    ],
)
def test_option_that_cannot_be_distributed_is_rejected_by_name(arguments):
    options = "--scheduler", "local", "-o", "out"
    message = get_error_message("cluster", "parts", *options, *arguments, status=2)
    assert f"{' '.join(arguments)} cannot be used with --scheduler" in message


def test_mistake_leaves_no_output(scheduler_option):
    frame = pd.DataFrame({"x": X[:, 0], "y": X[:, 1], "w": 1.0})
    frame.loc[2, "x"] = np.nan
    frame.loc[800, ["x", "y"]] = 0
    write_dataset(frame)
    Path("table.csv").write_text("x,y\n1,2\n")
    pq.write_table(pa.table({"z": [1.0]}), "z.parquet")

    def get_message(source, *arguments, status=1):
        return get_error_message("cluster", source, *scheduler_option, *arguments, status=status)

    assert "-o DIRECTORY" in get_message("parts", status=2)
    assert "exists already" in get_message("parts", "-o", "parts", status=2)
    assert "no Parquet file" in get_message("nothing/*.parquet", "-o", "out")
    assert "not a complete Parquet file" in get_message("table.csv", "-o", "out")
    assert "must have the same" in get_message("*.parquet", "-o", "out")
    assert "ow 801" in get_message("parts", "-o", "out", "--columns", "x,y", "--metric", "cosine")


def test_scheduler_that_does_not_answer_is_named():
    write_dataset(pd.DataFrame(X, columns=["x", "y"]))
    timeout = dask.config.set({"distributed.comm.timeouts.connect": "0.3s"})
    with socket.socket() as own_socket, timeout:
        own_socket.bind(("127.0.0.1", 0))  # Bound, so nothing else can be there, but not listening.
        address = f"tcp://127.0.0.1:{own_socket.getsockname()[1]}"
        assert address in get_error_message("cluster", "parts", "--scheduler", address, "-o", "out")


def test_local_scheduler_starts_its_own_workers():
    write_dataset(pd.DataFrame(X, columns=["x", "y"]))
    arguments = "cluster parts --scheduler local --n-jobs 1 -o out --density cutoff --clusters 3 -q"
    command = [sys.executable, "-c", "from crestline.cli import main; main()", *arguments.split()]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, "", "")
    np.testing.assert_array_equal(read_output().cluster, GROUPS)
