"""Vectorized assembly of text, shared by the CSV and XML writers."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
import pyarrow.compute as pc

from crestline.io.cells import TEXT


def concatenate_cells(
    *parts: pa.Array | str, separator: str = "", nulls: str = "emit_null"
) -> pa.Array:
    """Join the parts of each row. A null part makes the row null, unless `nulls` is "replace"."""
    arrays = [pa.scalar(part, TEXT) if isinstance(part, str) else part for part in parts]
    return pc.binary_join_element_wise(*arrays, pa.scalar(separator, TEXT), null_handling=nulls)


def concatenate_rows(rows: pa.Array) -> str:
    whole = pa.LargeListArray.from_arrays([0, len(rows)], rows)
    return pc.binary_join(whole, pa.scalar("", TEXT))[0].as_py()


def iterate_batches(arrays: Sequence[pa.Array]) -> Iterator[tuple[int, list[pa.Array]]]:
    """Yield each batch's first row index and its columns, to bound the memory of the text."""
    step = max(500_000 // len(arrays), 2_000)
    for start in range(0, len(arrays[0]), step):
        yield start, [array.slice(start, step) for array in arrays]
