"""Validation of the output paths, before any work is done."""

import os
import tempfile
from itertools import combinations
from pathlib import Path

from crestline.cli.options import OutputOptions
from crestline.cli.terminal import UsageError

FIGURE_SUFFIXES = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps", ".tif", ".tiff", ".webp")
GEOJSON_SUFFIXES = (".geojson", ".json")
# Delimited text under one of these names would mislead whatever opens it.
_UNSUPPORTED_TABLE_SUFFIXES = (
    *(".xls", ".xlsm", ".xlsb", ".ods", ".jsonl", ".ndjson", ".npy", ".npz", ".h5", ".feather"),
    *(".zip", ".bz2", ".xz", ".zst", ".html", ".xlsx.gz", ".parquet.gz", ".h5ad.gz", ".json"),
    *FIGURE_SUFFIXES,
)


def check_output_paths(
    input_paths: list[Path], outputs: OutputOptions, is_geographic: bool = False
) -> None:
    """Raise `UsageError` unless each output can be written, and overwrites no input or other."""
    options = {
        "-o": outputs.rows_path,
        "--summary": outputs.summary,
        "--plot": outputs.plot,
        "--report": outputs.report,
        "--save": outputs.save,
    }
    paths = {option: path for option, path in options.items() if path is not None}
    for option, path in paths.items():
        if path == Path("-"):
            raise UsageError(f"{option} needs a file name. Only -o can be standard output.")
        if any(_is_same_file(path, input_path) for input_path in input_paths):
            raise UsageError(f"{option} {path} would overwrite the input. Choose another name.")
        if problem := _find_write_problem(path):
            raise UsageError(f"Cannot write {path}: {problem}.")
        _check_suffix(option, path, is_geographic)
    for first, second in combinations(paths, 2):
        if _is_same_file(paths[first], paths[second]):
            raise UsageError(f"{first} and {second} both name {paths[first]}. Give each its own.")


def check_output_directory(path: Path | None) -> None:
    """Raise `UsageError` unless `path` can become the directory of a Parquet dataset."""
    if path is None:
        raise UsageError("With --scheduler the rows go to Parquet files. Pass -o DIRECTORY.")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise UsageError(f"-o {path} exists already. Name a new directory, or an empty one.")
    if problem := _find_parent_problem(path):
        raise UsageError(f"Cannot write {path}: {problem}.")


def _is_same_file(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.is_file() and first.samefile(second)
    return first.resolve() == second.resolve()


def _find_write_problem(path: Path) -> str | None:
    if path.is_dir():
        return "it is a directory"
    if path.exists() and not os.access(path, os.W_OK):
        return "it is read-only"
    return None if path.is_char_device() or path.is_fifo() else _find_parent_problem(path)


def _find_parent_problem(path: Path) -> str | None:
    directory = path.resolve().parent
    if not directory.is_dir():
        return f"there is no directory {path.parent}"
    try:  # Permissions do not show a read-only file system.
        tempfile.TemporaryFile(dir=directory).close()
    except OSError as error:
        return f"no file can be created in its directory ({error.strerror})"
    return None


def _check_suffix(option: str, path: Path, is_geographic: bool) -> None:
    name = path.name.lower()
    if option == "--plot" and not name.endswith(FIGURE_SUFFIXES):
        raise UsageError(f"--plot {path} needs one of the suffixes {', '.join(FIGURE_SUFFIXES)}.")
    if option == "--report" and not name.endswith((".html", ".htm")):
        raise UsageError(f"--report {path} needs the suffix .html.")
    if option not in ("-o", "--summary"):
        return
    if name.endswith(GEOJSON_SUFFIXES if option == "--summary" else ".geojson"):
        if not is_geographic:
            raise UsageError(f"{option} {path} is GeoJSON, which needs --geo. Or use --json.")
    elif name.endswith(_UNSUPPORTED_TABLE_SUFFIXES) or (option, path.suffix) == (
        "--summary",
        ".h5ad",
    ):
        raise UsageError(f"Cannot write {path}: the formats are .csv, .tsv, .xlsx and .parquet.")
