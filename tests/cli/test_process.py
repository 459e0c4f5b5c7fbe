"""The command as a process: what it imports, how it stops, and what it does at its limits."""

import gzip
import os
import signal
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from support.command import CLEAN, format_lines, get_error_message, write_file

from crestline.io import limits

COMMAND = [sys.executable, "-m", "crestline"]
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")


def list_imported_modules(*arguments):
    """Return the command's standard output, and the modules that it imported."""
    program = (
        "import atexit, sys; from crestline.cli import main; "
        "atexit.register(lambda: print(*sys.modules, file=sys.stderr)); main()"
    )
    command = [sys.executable, "-c", program, *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    return result.stdout, set(result.stderr.splitlines()[-1].split())


def test_help_has_examples_and_imports_nothing_heavy():
    printed, modules = list_imported_modules("cluster", "--help")
    assert "Examples" in printed
    assert "typer" in modules
    assert not modules & {"numpy", "pyarrow", "sklearn", "numba"}


def test_csv_imports_no_library_that_it_does_not_need():
    modules = list_imported_modules("cluster", "in.csv")[1]
    assert "numba" in modules
    assert not modules & {
        "pandas",
        "matplotlib",
        "python_calamine",
        "xlsxwriter",
        "anndata",
        "dask",
    }


def test_shell_completion_lists_the_choices():
    environment = os.environ | {
        "_CRESTLINE_COMPLETE": "complete_bash",
        "COMP_CWORD": "3",
        "COMP_WORDS": "crestline cluster --method p",
    }
    result = subprocess.run(COMMAND, env=environment, capture_output=True, text=True)
    assert result.stdout.split() == ["peaks"]


@linux_only
@pytest.mark.parametrize("unbuffered", ["", "1"])
def test_closed_pipe_prints_nothing(unbuffered, monkeypatch):
    monkeypatch.setenv("PYTHONUNBUFFERED", unbuffered)
    write_file(format_lines("{x},{y}") * 400, "in.csv")
    command = [*COMMAND, "cluster", "in.csv"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.read(1000)  # The write of the rows has then begun.
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


@linux_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_signal_during_a_write_leaves_no_temporary_directory(name):
    # The signal arrives at the last moment at which the temporary directory exists.
    program = (
        "import pathlib, signal; from crestline.cli import main; "
        "signal.signal(signal.SIGHUP, signal.SIG_DFL); "
        f"pathlib.Path.replace = lambda *_: signal.raise_signal(signal.{name}); main()"
    )
    result = subprocess.run([sys.executable, "-c", program, "demo"], capture_output=True)
    assert (result.returncode, result.stderr) == (128 + signal.Signals[name], b"")
    assert [path.name for path in Path().iterdir()] == ["in.csv"]


@linux_only
def test_progress_is_shown_on_a_terminal():
    import pty

    controller, terminal = pty.openpty()
    command = [*COMMAND, "cluster", "in.csv", "-o", "out.csv"]
    printed = b""
    with subprocess.Popen(command, stderr=terminal, env=os.environ | {"TERM": "xterm"}):
        os.close(terminal)
        with pytest.raises(OSError):  # How a terminal reports its end.
            while True:
                printed += os.read(controller, 4096)
    os.close(controller)
    assert b"Clustering" in printed
    assert b"Wrote out.csv" in printed


def write_gzip_bomb():
    return write_file(gzip.compress(b"1,2\n" * (4 << 20), 9) * 200, "in.csv.gz")


def write_workbook_bomb():
    with (
        zipfile.ZipFile("in.xlsx", "w", zipfile.ZIP_DEFLATED) as archive,
        archive.open("xl/sharedStrings.xml", "w") as member,
    ):
        member.write(b" " * (129 << 20))
    return "in.xlsx"


def write_far_cell():
    with xlsxwriter.Workbook("in.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, 1)
        sheet.write(1_000_000, 90, 2)
    return "in.xlsx"


def write_huge_text():
    with Path("in.csv").open("ab") as file:
        file.truncate(20 << 30)  # A hole, which takes no disk.
    return "in.csv"


def write_huge_array():
    np.lib.format.open_memmap("in.npy", "w+", float, (200_000_000, 2))
    return "in.npy"


def write_huge_parquet():
    ones = np.ones(1_000_000)
    with pq.ParquetWriter("in.parquet", pa.schema({"a": "f8", "b": "f8"})) as writer:
        for _ in range(60):
            writer.write_table(pa.table({"a": ones, "b": ones}))
    return "in.parquet"


@linux_only
@pytest.mark.parametrize(
    ("write_input", "message"),
    [
        (write_gzip_bomb, "unpacks to more than"),
        (write_workbook_bomb, "unpacks to more than"),
        (write_far_cell, "outside the table"),
        (write_huge_text, "of memory"),
        (write_huge_array, "memory"),
        (write_huge_parquet, "of memory"),
        (lambda: write_file("1," * 200_000), "limit is 100,000"),
        (lambda: write_file("1" * (20 << 20)), "longer than the limit"),
        (lambda: write_file("a," * 90_000 + "\n1,2" * 200_000), "nearly all empty"),
        (lambda: write_file("1,2,3,4,5,6,7,8\n" * 4_000_000), "of memory"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_oversized_input_is_rejected_under_a_memory_limit(write_input, message):
    assert message in get_error_under_memory_limit(write_input(), 1200)


@linux_only
def test_fit_is_rejected_without_memory_for_the_libraries():
    assert "Clustering 90 rows needs at least" in get_error_under_memory_limit("in.csv", 400)


def get_error_under_memory_limit(path, megabytes):
    import resource

    result = subprocess.run(
        [*COMMAND, "cluster", path, "-o", "out.csv"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (megabytes << 20,) * 2),
        timeout=120,
        env=os.environ | {"OPENBLAS_NUM_THREADS": "1"},  # Each thread reserves address space.
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1, result.stderr
    assert result.stderr.count("\n") == 1
    assert not Path("out.csv").exists()
    return result.stderr


def test_unpacked_size_has_a_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_UNPACKED_BYTES", 1000)
    assert "unpacks to more" in get_error_message(
        "cluster", write_file(gzip.compress(CLEAN.encode()))
    )


def test_too_many_rows_for_a_sheet_are_rejected():
    np.save("in.npy", np.zeros((1 << 20, 1), "u1"))
    assert "1,048,575 rows" in get_error_message("cluster", "in.npy", "-o", "out.xlsx")
