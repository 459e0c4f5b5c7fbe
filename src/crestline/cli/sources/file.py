"""A table that is in memory."""

import copy
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crestline.arrays import IntArray
from crestline.cli.inputs import Input
from crestline.cli.labels import interpret_labels
from crestline.cli.terminal import show_progress
from crestline.io.table import Column
from crestline.io.writers import write_table

type RowValues = Any  # One value or point for each used row: a NumPy or a Dask array.


class ExcludedRows(NamedTuple):
    """The rows that one reason leaves with no cluster."""

    row_count: int
    row_numbers: list[int]  # Of a dataset, only the first few.


def count_cells(texts: pa.Array) -> dict[str, int]:
    """Return how often each distinct text occurs."""
    counts = pc.value_counts(texts)
    return dict(zip(*(field.to_pylist() for field in counts.flatten()), strict=True))


def map_cells(texts: pa.Array, mapping: Mapping[str, str]) -> NDArray[np.object_]:
    indices = pc.index_in(texts, pa.array(list(mapping), texts.type))
    return np.array(list(mapping.values()), object)[indices.to_numpy()]


class FileSource:
    """The rows of a file. `ParquetSource` has the same methods, over rows that workers hold."""

    is_sampled = False  # Whether `data` holds only some of the rows.

    def __init__(self, path: Path, data: Input) -> None:
        self.path = path
        self.data = data
        self.row_count = len(data.table)
        self.used_row_count = len(data.features.rows)
        self.excluded_rows = {
            reason: ExcludedRows(len(rows), data.table.row_numbers[rows].tolist())
            for reason, rows in data.features.excluded_rows.items()
        }

    @property
    def name(self) -> str:
        return "standard input" if self.path == Path("-") else self.path.name

    def load_points(self, shows_progress: bool) -> RowValues:
        reader = self.data.reader
        with show_progress("Embedding", shows_progress and reader.is_text) as update_progress:
            if reader.is_text and reader.transformer is not None:
                embedder = copy.copy(reader.transformer).set_params(progress=update_progress)
                reader = replace(reader, transformer=embedder)
            return reader.compute_points(self.data.features)

    def load_weights(self) -> RowValues | None:
        return self.data.features.weights

    def load_labels(
        self, column: Column, warnings: list[str], is_truth: bool = False
    ) -> RowValues | None:
        """Return each used row's label in `column`, with "" for none; None if no row has one."""
        labels = interpret_labels(column.name, self._count_cells(column), warnings, is_truth)
        return self._map_cells(column, labels) if any(labels.values()) else None

    def _count_cells(self, column: Column) -> Mapping[str, int]:
        return count_cells(column.get_text(self.data.features.rows))

    def _map_cells(self, column: Column, mapping: Mapping[str, str]) -> RowValues:
        return map_cells(column.get_text(self.data.features.rows), mapping)

    def get_row_numbers(self, indices: IntArray) -> IntArray:
        """Return the file's row numbers for `indices` among the used rows."""
        return self.data.table.row_numbers[self.data.features.rows[indices]]

    def get_row_number(self, index: int) -> int:
        return int(self.get_row_numbers(np.array([index]))[0])

    def gather_sample(self, values: RowValues) -> NDArray[Any]:
        """Return `values` at the rows of `data.features`."""
        return values

    def write_rows(
        self, path: Path | None, added: Mapping[str, RowValues], sheets: Mapping[str, pa.Table]
    ) -> list[str]:
        """Write every row with the `added` columns, and return notes on renamed columns."""
        features = self.data.features
        coordinates = None
        if self.data.is_geographic:
            degrees = np.full((self.row_count, 2), np.nan)
            degrees[features.rows] = features.get_matrix()
            coordinates = degrees[:, 0], degrees[:, 1]
        return write_table(
            self.data.table,
            path,
            {name: features.expand_to_rows(values) for name, values in added.items()},
            decimal=features.decimal,
            parsed=features.parsed,
            sheets=sheets,
            coordinates=coordinates,
        )
