"""Embeddings: columns of lists, or of text such as "[0.1, 0.2]", and families such as PC1, PC2."""

import json
import re
from collections import defaultdict

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crestline.arrays import FloatArray
from crestline.io.cells import TEXT, is_missing, is_number_type
from crestline.io.messages import quote_text
from crestline.io.table import Column, SourceTable, TableError
from crestline.preprocessing import column_names
from crestline.preprocessing.numbers import NumberParser

# Integers in brackets are as often a range or a list of codes.
_VECTOR_TEXT = re.compile(r"\[(?=.*\.)[-+\d.eE, ]+\]")
_LIST_TYPES = pa.ListType | pa.LargeListType | pa.FixedSizeListType
_MIN_UNNAMED_LENGTH = 5  # Up to four numbers may be a range or a bounding box.


def get_vector_length(column: Column) -> int:
    """Return the length of the column's vectors, or 0 if it does not hold vectors."""
    values = column.values
    if isinstance(values.type, _LIST_TYPES) and is_number_type(values.type.value_type):
        lengths = pc.list_value_length(values).drop_null().unique().to_pylist()
        return lengths[0] if len(lengths) == 1 and lengths[0] > 1 else 0
    if values.type != TEXT or (values[0].as_py() or "[")[0].isdecimal():
        return 0
    cells = [cell for cell in values[:20].drop_null().to_pylist() if not is_missing(cell)]
    is_vector = cells and all("," in cell and _VECTOR_TEXT.fullmatch(cell) for cell in cells)
    return cells[0].count(",") + 1 if is_vector else 0


def find_embedding(parser: NumberParser, columns: list[Column]) -> list[Column]:
    """Return the first embedding among `columns`. The other columns then only describe the rows."""
    if parser.source.embedding is not None:
        return [parser.source.embedding]
    families = defaultdict(list)
    for column in columns:
        if (length := get_vector_length(column)) and not column_names.is_id_name(column.header):
            word = column_names.get_last_word(column.header)
            if length >= _MIN_UNNAMED_LENGTH or word in ("embedding", "embeddings", "vector"):
                return [column]
            numeric_count = sum(parser.estimate_number_fraction(c) >= 0.5 for c in columns)
            if column.values.type != TEXT and numeric_count < 2:
                return [column]
        # "dim" and "component" also name plain measurements.
        if (name := column_names.get_embedding_name(column.header)) not in ("dim", "component"):
            families[name].append(column)
    return next((family for name, family in families.items() if name and len(family) > 1), [])


def parse_vectors(source: SourceTable, column: Column) -> FloatArray:
    """Return an array of shape (rows, length), with NaN in the rows that have no vector."""
    if column is source.embedding:
        return source.embedding_matrix  # type: ignore[return-value]
    length = get_vector_length(column)
    if column.values.type != TEXT:
        items = column.values.flatten()
        items = items if items.type == pa.float32() else items.cast(pa.float64(), safe=False)
        vectors = items.to_numpy(zero_copy_only=False).reshape(-1, length)
        matrix = np.full((len(source), length), np.nan, vectors.dtype)
        matrix[np.asarray(column.values.is_valid())] = vectors
        return matrix
    matrix = np.full((len(source), length), np.nan)
    for row in np.flatnonzero(source.get_data_mask()):
        cell = column.values[row].as_py() or ""
        try:
            matrix[row] = np.nan if is_missing(cell) else np.reshape(json.loads(cell), length)
        except ValueError, TypeError:
            raise TableError(
                f"Column {quote_text(column.name)} has {quote_text(cell)} in row "
                f"{source.row_numbers[row]}, which is not a vector like the others. Fix it, or "
                "choose other columns."
            ) from None
    return matrix
