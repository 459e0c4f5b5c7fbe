"""Conversion of data frames and arrays to Arrow, and of Arrow columns to NumPy."""

from collections import Counter
from collections.abc import Mapping

import narwhals as nw
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike
from scipy.sparse import issparse

from crestline.arrays import FloatArray, IntArray
from crestline.errors import DataError, ParameterTypeError
from crestline.io.cells import is_number_type
from crestline.io.table import Column, ReadOptions, SourceTable
from crestline.preprocessing.column_types import (
    ColumnType,
    has_mixed_levels,
    infer_column_type,
    parse_categories,
)
from crestline.preprocessing.numbers import NumberParser, ParsedNumbers

type TableLike = pa.Table | nw.typing.IntoDataFrame | Mapping[str, ArrayLike] | ArrayLike

MAX_TYPED_CELLS = 4096
_NULL_TEXTS = ("None", "nan", "<NA>", "NaT")


def has_column_names(table: TableLike) -> bool:
    """Return whether `table` is a data frame or a mapping, as opposed to an array."""
    return isinstance(table, Mapping) or nw.dependencies.is_into_dataframe(table)


def convert_to_arrow(table: TableLike) -> pa.Table:
    """Return `table` as an Arrow table. An array's columns are named "column 1", "column 2"..."""
    if issparse(table) or hasattr(table, "__dask_graph__") or hasattr(table, "sink_parquet"):
        raise ParameterTypeError(
            f"Expected a dense table in memory, but got a sparse or lazy {type(table).__name__}. "
            "Convert it with toarray(), compute() or collect()."
        )
    if isinstance(table, Mapping) or nw.dependencies.is_pandas_dataframe(table):
        names = [str(name) for name in table]
        arrays = [convert_to_arrow_column(values) for _, values in table.items()]
        result = pa.table(arrays, names=names)
    elif has_column_names(table):
        result = pa.table(table)
        result = pa.table(list(map(convert_to_arrow_column, result.columns)), result.column_names)
    else:
        result = _convert_matrix(table)
    repeated = [name for name, count in Counter(result.column_names).items() if count > 1]
    if repeated:
        raise DataError(f"Column names must be distinct, but {repeated[0]!r} is repeated.")
    return result


def _convert_matrix(values: TableLike) -> pa.Table:
    matrix = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
    if matrix.ndim != 2:
        raise DataError(
            f"Expected a table or a 2-D array, but got shape {matrix.shape}. Reshape your data "
            "with reshape(-1, 1) if it is one column, or reshape(1, -1) if it is one row."
        )
    if not matrix.shape[1]:
        raise DataError(
            f"Found 0 feature(s) (shape={matrix.shape}) while a minimum of 1 is required."
        )
    if np.iscomplexobj(matrix):
        raise DataError("Complex data not supported.")
    columns = enumerate(matrix.T, 1)
    return pa.table({f"column {index}": convert_to_arrow_column(cells) for index, cells in columns})


def convert_to_arrow_column(values: TableLike) -> pa.ChunkedArray:
    """Return a sequence as an Arrow column, with NaN as null, and mixed Python objects as text."""
    try:
        array = (
            values if isinstance(values, pa.ChunkedArray) else pa.array(values, from_pandas=True)
        )
    except pa.ArrowInvalid, pa.ArrowTypeError:
        texts = map(str, np.asarray(values, dtype=object))
        array = pa.array([None if text in _NULL_TEXTS else text for text in texts], pa.string())
    # Polars exports string views, which few Arrow functions accept.
    if pa.types.is_string_view(array.type):
        array = array.cast(pa.large_string())
    elif pa.types.is_dictionary(array.type) and pa.types.is_string_view(array.type.value_type):
        array = array.cast(pa.dictionary(pa.int32(), pa.large_string()))
    return array if isinstance(array, pa.ChunkedArray) else pa.chunked_array([array])


def is_vector_type(data_type: pa.DataType) -> bool:
    """Return whether each cell of this type is a list of numbers."""
    list_types = (pa.ListType, pa.LargeListType, pa.FixedSizeListType)
    return isinstance(data_type, list_types) and is_number_type(data_type.value_type)


def _parse_column(values: pa.ChunkedArray, name: str) -> tuple[Column, ParsedNumbers]:
    source = SourceTable.from_arrow(pa.table([values], [name]))
    [column] = source.columns
    return column, NumberParser(source, ReadOptions()).parse(column)


def classify_column(name: str, column: pa.ChunkedArray) -> ColumnType:
    """Return what a data frame's column holds. Unlike in a file, vectors must be lists."""
    if is_vector_type(column.type):
        return ColumnType.VECTOR
    is_text = not is_number_type(column.type)
    if is_text and len(column) > MAX_TYPED_CELLS:
        column = column.take(
            np.random.default_rng(0).choice(len(column), MAX_TYPED_CELLS, replace=False)
        )
    column_type = infer_column_type(name, column)
    if (
        column_type is ColumnType.NUMERIC
        and is_text
        and has_mixed_levels(*_parse_column(column, name))
    ):
        return ColumnType.CATEGORY
    return ColumnType.OTHER if column_type is ColumnType.VECTOR else column_type


def read_numbers(column: pa.ChunkedArray, name: str) -> FloatArray:
    """Return numbers or vectors with shape (n_rows, width), and NaN where missing or infinite."""
    if column.type in (pa.float32(), pa.float64()):
        values = column.to_numpy()[:, None]
        return np.where(np.isinf(values), np.nan, values)
    if not is_vector_type(column.type):
        numbers = _parse_column(column, name)[1]
        for row in numbers.invalid_rows[:1].tolist():
            raise DataError(
                t"Column {name!r} holds numbers, but has {column[row].as_py()!r} in row {row:row}. "
                t"Fix the cell, or list the column in {'categorical':parameter}."
            )
        return numbers.values[:, None]
    lengths = pc.list_value_length(column).fill_null(0).to_numpy()
    width = int(lengths.max(initial=0))
    ragged_rows = np.flatnonzero((lengths != width) & (lengths != 0))
    if len(ragged_rows):
        row = ragged_rows[0]
        raise DataError(
            t"Column {name!r} has {lengths[row]} numbers in row {row:row}, but {width} in others."
        )
    values = pc.list_flatten(column).to_numpy()
    dtype = np.float32 if values.dtype == np.float32 else np.float64
    matrix = np.full((len(column), width), np.nan, dtype)
    matrix[lengths > 0] = values.reshape(np.count_nonzero(lengths), width)
    matrix[np.isinf(matrix)] = np.nan
    return matrix


def read_levels(column: pa.ChunkedArray) -> tuple[IntArray, list[str]]:
    """Return each row's index into the sorted levels (-1 if missing), and those levels.

    A level is spelled the same whatever the column's type: 7, 7.0 and "7" are all "7".
    """
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type) or not len(column):
        return np.full(len(column), -1), []
    encoded = column.dictionary_encode().combine_chunks()
    spellings = parse_categories(encoded.dictionary)
    spellings = pc.replace_substring_regex(spellings, r"^(-?\d+)\.0$", r"\1")
    levels = spellings.drop_null().unique().sort()
    level_indices = np.append(pc.index_in(spellings, levels).fill_null(-1).to_numpy(), -1)
    return level_indices[encoded.indices.fill_null(-1).to_numpy()], levels.to_pylist()


def read_texts(column: pa.ChunkedArray) -> pa.ChunkedArray:
    """Return a column as trimmed strings, with "" for a missing cell."""
    if pa.types.is_nested(column.type):
        raise DataError(f"Expected texts, but got cells of type {column.type}.")
    return pc.utf8_trim_whitespace(column.cast(pa.large_string()).fill_null(""))
