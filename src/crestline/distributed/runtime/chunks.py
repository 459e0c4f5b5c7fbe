"""The chunks of a Dask input, and lazy results in the input's row order."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise
from typing import Any, NamedTuple, Self

import dask.array as da
import numpy as np
from dask import delayed, is_dask_collection
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.tokenize import tokenize
from dask.typing import DaskCollection
from numpy.typing import DTypeLike, NDArray

from crestline.arrays import IntArray
from crestline.distributed.runtime.shuffle import Messages, shuffle_messages
from crestline.distributed.runtime.tasks import (
    Partitioned,
    collect_partitions,
    gather_results,
    map_balanced,
    map_delayed,
    map_partitions,
    submit_delayed,
    zip_partitions,
)
from crestline.errors import CrestlineError, DataError
from crestline.methods.backend import RowBlock

type Chunk = Any  # A NumPy array, or a pandas frame or series.


class InputChunks(NamedTuple):
    """A Dask array or frame, computed on the cluster."""

    blocks: Partitioned  # Only the non-empty chunks.
    first_rows: list[int]  # Of each block.
    lengths: tuple[int, ...]  # Of all chunks, including empty ones.

    @classmethod
    def load(cls, collection: DaskCollection) -> Self:
        """Compute the chunks of `collection`, each with all its columns."""
        blocks = submit_delayed(_get_delayed_blocks(collection))
        lengths = tuple(gather_results(map_partitions(_count_rows, blocks), "Reading rows"))
        first_rows = [0, *accumulate(lengths)]
        nonempty = np.flatnonzero(lengths)
        return cls([blocks[i] for i in nonempty], [first_rows[i] for i in nonempty], lengths)

    @property
    def row_count(self) -> int:
        return sum(self.lengths)

    @property
    def row_ranges(self) -> list[tuple[int, int]]:
        return list(pairwise([*self.first_rows, self.row_count]))

    def align_column(self, column: Any, name: str) -> list[Any]:
        """Split the argument `name`, which has one value per row, to match the blocks.

        It may be None, a scalar, an in-memory sequence, or a Dask collection with any chunks.
        """
        if column is None or np.isscalar(column):
            return [column] * len(self.blocks)
        chunks = InputChunks.load(column) if is_dask_collection(column) else None
        length = len(column) if chunks is None else chunks.row_count
        if length != self.row_count:
            raise DataError(
                t"{name:parameter} must have one entry for each of the {self.row_count} rows; "
                t"it has {length}."
            )
        if chunks is None:
            values = _convert_to_array(column)
            return [values[start:stop] for start, stop in self.row_ranges]
        sources = list(zip(chunks.blocks, chunks.row_ranges, strict=True))
        slices = [
            [
                (block, max(start - block_start, 0), stop - block_start)
                for block, (block_start, block_stop) in sources
                if block_start < stop and block_stop > start
            ]
            for start, stop in self.row_ranges
        ]
        return map_partitions(_concatenate_slices, slices)


def _get_delayed_blocks(collection: Any) -> list[Delayed]:
    if not isinstance(collection, da.Array):
        return collection.to_delayed()
    rechunked = collection.rechunk(dict.fromkeys(range(1, collection.ndim), -1))
    return list(rechunked.to_delayed().ravel())


def _count_rows(block: Chunk) -> int:
    return block.shape[0]


def _concatenate_slices(slices: list[tuple[Chunk, int, int]]) -> NDArray[Any]:
    return np.concatenate([_convert_to_array(block)[start:stop] for block, start, stop in slices])


def _convert_to_array(column: Chunk) -> NDArray[Any]:
    """Use objects for extension dtypes, because NumPy converts nullable integers to floats."""
    has_numpy_dtype = isinstance(getattr(column, "dtype", None), np.dtype)
    return np.asarray(column) if has_numpy_dtype else np.array(list(column), object)


def read_chunk[T](
    block: Chunk, first_row: int, *arguments: object, read: Callable[..., T]
) -> T | Exception:
    """Return `read(block, first_row, *arguments)`, or its error with global row indices."""
    try:
        return read(block, first_row, *arguments)
    except (TypeError, ValueError) as error:
        if isinstance(error, CrestlineError):
            error.shift_rows(first_row)
        return error.with_traceback(None)


def collect_or_raise[T](results: Partitioned, summarize: Callable[[Any], T]) -> list[T]:
    """Return a summary of each result of `read_chunk`, or raise the first chunk's error."""
    summaries: list[Any] = collect_partitions(
        lambda result: result if isinstance(result, Exception) else summarize(result), results
    )
    for summary in summaries:
        if isinstance(summary, Exception):
            raise summary
    return summaries


class SentRows(NamedTuple):
    """A chunk's record of the rows that it sent to the partitions."""

    positions: IntArray  # Of each row in the concatenation of the partitions' replies.
    block: RowBlock


class ReceivedRows(NamedTuple):
    """A partition's record of the rows that it received."""

    offsets: IntArray  # Of each row's point. Zero-weight rows are numbered after the points.
    chunk_counts: dict[int, int]  # The number of rows from each chunk.


class InverseShuffle(NamedTuple):
    """The mapping from the partitions back to the input rows."""

    sent: Partitioned  # `SentRows` for each non-empty chunk.
    received: Partitioned  # `ReceivedRows` for each partition.
    lengths: tuple[int, ...]

    def map_rows(
        self,
        function: Callable[..., NDArray[Any]],
        arrays: Sequence[object],
        dtype: DTypeLike,
        shape: tuple[int, ...] = (),
    ) -> da.Array:
        """Return `function(RowBlock, *arrays in row order)` lazily, chunked like the input.

        `arrays` has a tuple of arrays for each partition.
        """
        tasks = iter(
            map_delayed(
                _restore_row_order,
                self._send_back(arrays),
                self.sent,
                function=function,
                dtype=dtype,
            )
        )
        blocks = [next(tasks) if length else None for length in self.lengths]
        chunks = (self.lengths, *((size,) for size in shape))
        return build_dask_array(blocks, chunks, np.empty((0, *shape), dtype))

    def restore_chunks(self, values: Partitioned) -> Partitioned:
        """Compute each non-empty chunk's entries of `values`, in row order."""
        inboxes = self._send_back(zip_partitions(values))
        return map_balanced(
            _restore_row_order, inboxes, self.sent, function=lambda _, array: array, dtype=None
        )

    def _send_back(self, arrays: Sequence[object]) -> list[Delayed]:
        return shuffle_messages(map_delayed(_split_by_chunk, self.received, arrays), len(self.sent))


def _split_by_chunk(received: ReceivedRows, arrays: tuple[NDArray[Any], ...]) -> Messages:
    boundaries = np.cumsum(list(received.chunk_counts.values()))[:-1]
    chunks = zip(received.chunk_counts, np.split(received.offsets, boundaries), strict=False)
    return {chunk: tuple(array.take(offsets, 0) for array in arrays) for chunk, offsets in chunks}


def _restore_row_order(
    inbox: Messages, sent: SentRows, function: Callable[..., NDArray[Any]], dtype: DTypeLike
) -> NDArray[Any]:
    columns = zip(*inbox.values(), strict=True)
    arrays = [np.concatenate(parts).take(sent.positions, 0) for parts in columns]
    return np.asarray(function(sent.block, *arrays), dtype)


def build_dask_array(
    blocks: Sequence[Delayed | None], chunks: tuple[tuple[float, ...], ...], empty: NDArray[Any]
) -> da.Array:
    """Stack lazy blocks along the first axis, with `empty` for each block that is None.

    `da.concatenate` would drop the empty chunks, so its result would not align with a frame.
    """
    dependencies = [block for block in blocks if block is not None]
    name = f"rows-{tokenize([block.key for block in dependencies], chunks)}"
    layer: dict[Any, Any] = {
        (name, position, *[0] * (len(chunks) - 1)): empty if block is None else block.key
        for position, block in enumerate(blocks)
    }
    graph = HighLevelGraph.from_collections(name, layer, dependencies)
    return da.Array(graph, name, chunks, meta=empty)


def map_chunks(
    X: DaskCollection, function: Callable[[Chunk], NDArray[Any]], empty: NDArray[Any]
) -> da.Array:
    """Apply `function` lazily to each non-empty chunk of `X`. This needs no cluster."""
    blocks = _get_delayed_blocks(X)
    lengths = X.chunks[0] if isinstance(X, da.Array) else (np.nan,) * len(blocks)
    # As a task of its own, the function and the fitted data in it are in the graph only once.
    function_task = delayed(function, name="predict", traverse=False, pure=False)
    results = map_delayed(
        _apply_to_chunk, [function_task] * len(blocks), blocks, range(len(blocks)), empty=empty
    )
    return build_dask_array(results, (lengths, *((size,) for size in empty.shape[1:])), empty)


def _apply_to_chunk(
    function: Callable[[Chunk], NDArray[Any]], block: Chunk, chunk: int, empty: NDArray[Any]
) -> NDArray[Any]:
    try:
        return function(block) if _count_rows(block) else empty
    except ValueError as error:
        raise DataError(f"In chunk {chunk}, with rows counted from its start: {error}") from None
