"""A Parquet dataset that workers read and write in pieces, with its own columns unchanged."""

import glob
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import dask.array as da
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from dask.utils import natural_sort_key

from crestline.arrays import IntArray
from crestline.distributed.runtime.tasks import (
    collect_partitions,
    gather_results,
    map_delayed,
    submit_delayed,
)

# A piece joins row groups up to about this size, and a task holds one piece.
_MAX_PIECE_ROWS = 1_000_000
_MAX_PIECE_BYTES = 64_000_000
_SAMPLE_VALUE_COUNT = 200_000
_ASSUMED_LIST_LENGTH = 100


@dataclass(frozen=True)
class Piece:
    """Consecutive row groups of one file."""

    path: Path
    row_groups: list[int]
    first_row: int  # Counted from 0 through all the files.
    row_count: int

    def read_table(self, columns: Sequence[str] | None = None) -> pa.Table:
        try:
            with pq.ParquetFile(self.path) as file:
                return file.read_row_groups(self.row_groups, columns, use_threads=False)
        except (pa.ArrowInvalid, OSError) as error:
            raise ValueError(f"A worker cannot read {self.path}: {error}") from None


def find_files(source: Path) -> list[Path]:
    """Return a file, the Parquet files under a directory, or those that a pattern matches."""
    if source.is_dir():
        found = [
            path
            for path in source.rglob("*.parquet")
            if not any(name.startswith(("_", ".")) for name in path.relative_to(source).parts)
        ]
    elif source.exists():
        found = [source]
    else:
        found = list(map(Path, glob.iglob(str(source), recursive=True)))  # noqa: PTH207
    # Workers have their own working directories. In natural order, part.10 follows part.9.
    paths = [Path(os.path.abspath(path)) for path in found if path.is_file()]  # noqa: PTH100
    if not paths:
        raise ValueError(f"There is no Parquet file at {source}. --scheduler reads only those.")
    return sorted(paths, key=lambda path: natural_sort_key(str(path)))


def split_files(paths: Sequence[Path]) -> tuple[list[Piece], pa.Schema]:
    """Return the pieces that hold rows, in order, and the schema, whose names all files share."""
    pieces: list[Piece] = []
    schema = None
    first_row = 0
    for path in paths:
        try:
            with pq.ParquetFile(path) as file:
                metadata = file.metadata
                file_schema = file.schema_arrow
        except pa.ArrowInvalid:
            raise ValueError(f"{path} is not a complete Parquet file.") from None
        schema = file_schema if schema is None else schema
        if file_schema.names != schema.names:
            raise ValueError(
                f"{path} has the columns {', '.join(file_schema.names)}, and {paths[0]} has "
                f"{', '.join(schema.names)}. All the files must have the same."
            )
        piece_bytes = float("inf")  # So that a file starts a new piece.
        for index in range(metadata.num_row_groups):
            group = metadata.row_group(index)
            if not group.num_rows:
                continue
            piece_bytes += group.total_byte_size
            if (
                piece_bytes > _MAX_PIECE_BYTES
                or pieces[-1].row_count + group.num_rows > _MAX_PIECE_ROWS
            ):
                pieces.append(Piece(path, [], first_row, 0))
                piece_bytes = group.total_byte_size
            pieces[-1].row_groups.append(index)
            pieces[-1] = replace(pieces[-1], row_count=pieces[-1].row_count + group.num_rows)
            first_row += group.num_rows
    if schema is None or not pieces:
        raise ValueError("The files have no rows.")
    if len(set(schema.names)) < len(schema.names):
        raise ValueError(f"{paths[0]} has two columns of the same name. Rename one.")
    return pieces, schema


def concatenate_tables(tables: Sequence[pa.Table]) -> pa.Table:
    try:
        return pa.concat_tables(tables, promote_options="permissive")
    except pa.ArrowException as error:
        raise ValueError(f"The files' columns have different types: {error}") from None


def read_samples(pieces: list[Piece], schema: pa.Schema) -> tuple[pa.Table, pa.Table, IntArray]:
    """Return the first rows; random rows with each column's extremes; and the latter's indices."""
    width = sum(_ASSUMED_LIST_LENGTH if pa.types.is_nested(kind) else 1 for kind in schema.types)
    count = max(_SAMPLE_VALUE_COUNT // width, 100)
    fraction = count / (pieces[-1].first_row + pieces[-1].row_count)
    (head,) = collect_partitions(
        lambda piece: piece.read_table().take(np.arange(min(count, piece.row_count))), pieces[:1]
    )
    tables, rows = zip(*collect_partitions(_sample_piece, pieces, fraction=fraction), strict=True)
    return head, concatenate_tables(tables), np.concatenate(rows)


def _sample_piece(piece: Piece, fraction: float) -> tuple[pa.Table, IntArray]:
    table = piece.read_table()
    count = min(int(np.ceil(fraction * piece.row_count)), piece.row_count)
    rows = [np.random.default_rng(piece.first_row).choice(piece.row_count, count, replace=False)]
    # Extremes reveal a column that only seems constant, and a code for a missing value.
    numeric = [
        c for c in table.columns if pa.types.is_integer(c.type) or pa.types.is_floating(c.type)
    ]
    for column in numeric[: max(count, 32)]:
        values = column.to_numpy()
        if len(finite := np.flatnonzero(np.isfinite(values))):
            rows.append(finite[[values[finite].argmin(), values[finite].argmax()]])
    sample = np.unique(np.concatenate(rows))
    return table.take(sample), piece.first_row + sample


def write_pieces(
    pieces: list[Piece],
    directory: Path,
    names: list[str],
    added: Mapping[str, da.Array],
    find_used_rows: Callable[[Piece], IntArray],
) -> None:
    """Write the files again under `directory`, with the column `names` and the `added` columns.

    An added column has one chunk for each piece, with a value for each of `find_used_rows(piece)`.
    """
    targets = [directory / path for path in _build_relative_paths(pieces)]
    for parent in {target.parent for target in targets}:
        parent.mkdir(parents=True, exist_ok=True)
    added_names = list(added)

    def write_piece(piece: Piece, target: str, *columns: Any) -> None:
        table = piece.read_table()
        if names != table.column_names:  # Renaming drops the schema's metadata.
            table = table.rename_columns(names)
        used_rows = find_used_rows(piece)
        indices = np.full(piece.row_count, -1)
        indices[used_rows] = np.arange(len(used_rows))
        for name, values in zip(added_names, columns, strict=True):
            array = pa.array(values, pa.string() if values.dtype.kind in "OU" else None)
            table = table.append_column(name, array.take(pa.array(indices, mask=indices < 0)))
        pq.write_table(table, target)

    chunks = (column.to_delayed() for column in added.values())
    tasks = map_delayed(write_piece, pieces, list(map(str, targets)), *chunks)
    gather_results(submit_delayed(tasks), "Writing")
    if missing := [target for target in targets if not target.exists()]:
        raise ValueError(f"A worker wrote {missing[0]}, but not to a disk that is shared here.")


def _build_relative_paths(pieces: list[Piece]) -> list[Path]:
    """Each file keeps its name and subdirectory. If it has several pieces, they are numbered."""
    root = os.path.commonpath([piece.path.parent for piece in pieces])
    split_paths = {piece.path for piece in pieces if piece.row_groups[0]}
    paths = [
        piece.path.with_stem(f"{piece.path.stem}.{piece.row_groups[0]:06}")
        if piece.path in split_paths
        else piece.path
        for piece in pieces
    ]
    if len(set(paths)) < len(paths):
        raise ValueError("Two files would be written under one name. Rename the numbered one.")
    return [path.relative_to(root) for path in paths]
