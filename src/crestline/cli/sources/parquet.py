"""A Parquet dataset on a Dask cluster. The command holds only a sample, and workers the rows."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.atomic import write_atomically
from crestline.cli.inputs import FeatureReader, Input
from crestline.cli.sources.file import ExcludedRows, FileSource, RowValues, count_cells, map_cells
from crestline.io.messages import quote_text
from crestline.io.table import Column, ReadOptions, SourceTable, TableError
from crestline.io.writers import rename_replaced_columns
from crestline.kernels.parallel import get_thread_count, parallel_config
from crestline.preprocessing.column_types import ColumnType
from crestline.preprocessing.features import Features, select_features
from crestline.preprocessing.sampling import sample_rows

try:
    from distributed import Client, KilledWorker

    from crestline.distributed import parquet
    from crestline.distributed.index.values import MAX_GATHERED_COUNT
    from crestline.distributed.parquet import Piece
    from crestline.distributed.runtime.chunks import build_dask_array
    from crestline.distributed.runtime.tasks import (
        collect_partitions,
        create_loopback_cluster,
        map_delayed,
    )
except ModuleNotFoundError as missing:
    raise ModuleNotFoundError(
        f"--scheduler needs {missing.name}. Install it with: pip install 'crestline[dask]'"
    ) from None

_LISTED_ROW_COUNT = 8


@contextmanager
def open_parquet_source(
    path: Path,
    scheduler: str,
    worker_count: int | None,
    prepare: Callable[..., Input],
    infers_columns: bool,
) -> Iterator[ParquetSource]:
    """Connect to `scheduler`, and apply `prepare` to a sample of the dataset at `path`."""
    pieces, schema = parquet.split_files(parquet.find_files(path))

    def sample_training_rows(data: Input) -> tuple[pa.Table, FloatArray]:
        samples = collect_partitions(PieceReader.from_input(data).sample_rows, pieces)
        tables, weights = zip(*samples, strict=True)
        return parquet.concatenate_tables(tables), np.concatenate(weights)

    with _connect_scheduler(scheduler, worker_count):
        head, sample, rows = parquet.read_samples(pieces, schema)
        table = SourceTable.from_arrow(sample, rows + 1)
        id_columns = _find_id_columns(SourceTable.from_arrow(head)) if infers_columns else {}
        data = prepare(
            table,
            unused_columns={table.columns[index]: reason for index, reason in id_columns.items()},
            sample_training_rows=sample_training_rows,
        )
        yield ParquetSource(path, data, pieces)


def _find_id_columns(head: SourceTable) -> dict[int, str]:
    """Return the reason by index for each ID column. Only consecutive rows reveal a counter."""
    with suppress(TableError):  # The same error in the sample is reported with the user's options.
        unused = select_features(head, ReadOptions(), require_features=False).unused_columns
        return {
            column.index: item.reason
            for column, item in unused.items()
            if item.type is ColumnType.ID
        }
    return {}


@contextmanager
def _connect_scheduler(scheduler: str, worker_count: int | None) -> Iterator[None]:
    with ExitStack() as stack:
        address: Any = scheduler
        if scheduler == "local":
            with parallel_config(worker_count or -1):
                worker_count = get_thread_count()
            # A task's failure is reported once, by the command.
            cluster = create_loopback_cluster(worker_count, silence_logs=logging.CRITICAL)
            address = stack.enter_context(cluster)
        try:
            client = stack.enter_context(Client(address))
        except (OSError, ValueError) as error:
            raise ValueError(
                f"No Dask scheduler answers at {scheduler} ({error}). Give its address, such as "
                "tcp://HOST:8786, or --scheduler local."
            ) from None
        try:
            with client.as_current():
                yield
        except KilledWorker:
            raise ValueError(
                "Workers died repeatedly on one task, probably out of memory. Give each more, or "
                "make the partitions smaller, as with DASK_CRESTLINE__PART_ROWS=100000."
            ) from None


@dataclass(frozen=True)
class PieceReader:
    """What a worker needs to read a piece as the command read the sample."""

    reader: FeatureReader
    feature_headers: list[str]
    weights_header: str | None

    @classmethod
    def from_input(cls, data: Input) -> PieceReader:
        headers = [column.header for column in data.features.columns]
        weights = data.roles.get("weights")
        return cls(data.reader, headers, None if weights is None else weights.header)

    def read_features(self, piece: Piece) -> Features:
        has_weights = self.weights_header is not None
        headers = [*self.feature_headers, *[str(self.weights_header)] * has_weights]
        row_numbers = piece.first_row + 1 + np.arange(piece.row_count)
        table = SourceTable.from_arrow(piece.read_table(headers), row_numbers)
        columns = table.columns[: len(self.feature_headers)]
        return self.reader.read_features(table, columns, table.columns[-1] if has_weights else None)

    def sample_rows(self, piece: Piece) -> tuple[pa.Table, FloatArray]:
        features = self.read_features(piece)
        return sample_rows(features.data, features.weights)

    def find_used_rows(self, piece: Piece) -> IntArray:
        return self.read_features(piece).rows

    def count_rows(
        self, piece: Piece, sample: IntArray
    ) -> tuple[int, dict[str, ExcludedRows], IntArray]:
        """Return the used rows' count, the other rows, and `sample` as indices among the used."""
        features = self.read_features(piece)
        excluded = {
            reason: ExcludedRows(
                len(rows), (piece.first_row + 1 + rows[:_LISTED_ROW_COUNT]).tolist()
            )
            for reason, rows in features.excluded_rows.items()
        }
        return (
            len(features.rows),
            excluded,
            np.searchsorted(features.rows, sample - piece.first_row),
        )

    def read_texts(self, piece: Piece, header: str) -> pa.Array:
        column = SourceTable.from_arrow(piece.read_table([header])).columns[0]
        return column.get_text(self.find_used_rows(piece))


class ParquetSource(FileSource):
    """The rows of a dataset. Each array has one chunk for each piece."""

    def __init__(self, path: Path, data: Input, pieces: list[Piece]) -> None:
        self.path = path
        self.data = data
        self.row_count = pieces[-1].first_row + pieces[-1].row_count
        self.is_sampled = len(data.table) < self.row_count
        self._pieces = pieces
        self._reader = PieceReader.from_input(data)
        sample = data.table.row_numbers[data.features.rows] - 1
        samples = np.split(sample, np.searchsorted(sample, [p.first_row for p in pieces[1:]]))
        results = collect_partitions(self._reader.count_rows, pieces, samples)
        self._chunk_sizes, exclusions, sample_indices = zip(*results, strict=True)
        self._chunk_starts = np.cumsum([0, *self._chunk_sizes])
        offsets = np.repeat(self._chunk_starts[:-1], list(map(len, sample_indices)))
        self._sample_indices = np.concatenate(sample_indices) + offsets
        self.used_row_count = int(self._chunk_starts[-1])
        self.excluded_rows = {}
        for reason, rows in (item for exclusion in exclusions for item in exclusion.items()):
            row_count, row_numbers = self.excluded_rows.get(reason, (0, []))
            row_numbers = (row_numbers + rows.row_numbers)[:_LISTED_ROW_COUNT]
            self.excluded_rows[reason] = ExcludedRows(row_count + rows.row_count, row_numbers)

    def _map_pieces(self, read_chunk: Callable[[Piece], Any], empty: NDArray[Any]) -> RowValues:
        chunks = (self._chunk_sizes, *((size,) for size in empty.shape[1:]))
        return build_dask_array(map_delayed(read_chunk, self._pieces), chunks, empty)

    def load_points(self, shows_progress: bool) -> RowValues:
        reader = self._reader  # A task must not capture `self`, which holds the sample.
        empty = self.data.reader.compute_points(self.data.features)[:0].copy()

        def read_points(piece: Piece) -> NDArray[Any]:
            features = reader.read_features(piece)
            points = reader.reader.compute_points(features) if len(features.rows) else empty
            if points.shape[1] != empty.shape[1]:
                raise ValueError(f"The vectors in {piece.path} differ in length from the others.")
            return points.astype(empty.dtype, copy=False)

        return self._map_pieces(read_points, empty)

    def load_weights(self) -> RowValues | None:
        reader = self._reader
        if reader.weights_header is None:
            return None
        return self._map_pieces(lambda piece: reader.read_features(piece).weights, np.empty(0))

    def _count_cells(self, column: Column) -> Mapping[str, int]:
        reader = self._reader
        header = column.header
        max_cell_count = MAX_GATHERED_COUNT // len(self._pieces)

        def count_piece_cells(piece: Piece) -> Counter[str]:
            counts = Counter(count_cells(reader.read_texts(piece, header)))
            if len(counts) > max_cell_count:
                raise ValueError(f'Column "{header}" has too many different values to be labels.')
            return counts

        return sum(collect_partitions(count_piece_cells, self._pieces), Counter())

    def _map_cells(self, column: Column, mapping: Mapping[str, str]) -> RowValues:
        reader = self._reader
        header = column.header
        return self._map_pieces(
            lambda piece: map_cells(reader.read_texts(piece, header), mapping), np.empty(0, object)
        )

    def get_row_numbers(self, indices: IntArray) -> IntArray:
        indices = np.asarray(indices)
        row_numbers = indices + 1
        if self.used_row_count == self.row_count or not len(indices):
            return row_numbers
        reader = self._reader
        owners = np.searchsorted(self._chunk_starts, indices, side="right") - 1
        masks = {owner: owners == owner for owner in np.unique(owners)}
        results = collect_partitions(
            lambda piece, local: piece.first_row + 1 + reader.find_used_rows(piece)[local],
            [self._pieces[owner] for owner in masks],
            [indices[mask] - self._chunk_starts[owner] for owner, mask in masks.items()],
        )
        for mask, numbers in zip(masks.values(), results, strict=True):
            row_numbers[mask] = numbers
        return row_numbers

    def gather_sample(self, values: RowValues) -> NDArray[Any]:
        return np.asarray(values[self._sample_indices])

    def write_rows(
        self, path: Path | None, added: Mapping[str, RowValues], sheets: Mapping[str, pa.Table]
    ) -> list[str]:
        assert path is not None
        old_names = self.data.table.data.column_names
        new_names = rename_replaced_columns(old_names, added)
        names = [new_names.get(index, name) for index, name in enumerate(old_names)]
        with write_atomically(path) as directory:
            parquet.write_pieces(self._pieces, directory, names, added, self._reader.find_used_rows)
        return [
            f"The input's column {quote_text(old_names[index])} is kept as {quote_text(name)}."
            for index, name in new_names.items()
        ]
