"""Which columns of a table are encoded, and whether they already form a space of their own."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from crestline.arrays import FloatArray
from crestline.io.cells import is_number_type
from crestline.preprocessing.column_names import (
    are_generic_names,
    get_embedding_name,
    is_axis_name,
    split_words,
)
from crestline.preprocessing.column_types import ColumnType
from crestline.preprocessing.frames import (
    classify_column,
    is_vector_type,
    read_levels,
    read_numbers,
)

ANSWER_REASON = "named like a label or an outcome"
# Without names, a long thin shape is likelier than a change of unit, up to this ratio.
MAX_DEVIATION_RATIO = 10.0

# "Payment type" and "blood group" are features, so the first set must match a whole name.
_ANSWER_NAMES = frozenset(
    {"y", "y true", "group", "kind", "cell type", "celltype", "ident", "variety", "cultivar"}
    | {"survived", "alive", "exited", "converted", "default", "response", "klasse", "gruppe"}
    | {"classe", "groupe", "clase", "grupo", "类别", "标签", "分类"}
)
_ANSWER_WORDS = frozenset(
    {"class", "classes", "label", "labels", "cluster", "clusters", "target", "truth", "outcome"}
    | {"species", "diagnosis", "prediction", "leiden", "louvain", "kmeans", "segment"}
    | {"churn", "churned", "attrition", "fraud", "defaulted"}
)
_TYPE_REASONS = {
    ColumnType.TEXT: "free text",
    ColumnType.ID: "an ID",
    ColumnType.DATE: "a date",
    ColumnType.LABEL: ANSWER_REASON,
    ColumnType.OTHER: "neither numbers nor categories",
}


class ColumnSelection(NamedTuple):
    numbers: list[str]  # Including vectors.
    categories: list[str]
    unused: dict[str, str]  # The reason for each other column.
    unscaled_reason: str  # Why the numbers must not be scaled, or "".
    is_coordinates: bool  # Whether a row with a missing value has no position.


def is_answer_name(name: str) -> bool:
    """Return whether a category with this name is probably what clustering should recover."""
    words = [word for word in split_words(name) if not word.isdecimal()]
    return " ".join(words) in _ANSWER_NAMES or bool(_ANSWER_WORDS.intersection(words[-1:]))


def _infer_type(name: str, column: pa.ChunkedArray, is_requested: bool) -> ColumnType:
    column_type = classify_column(name, column)
    if column_type is ColumnType.VECTOR:
        return ColumnType.NUMERIC
    is_usable = not pa.types.is_nested(column.type) and not pa.types.is_temporal(column.type)
    if column_type is ColumnType.OTHER and is_usable and not read_levels(column)[1]:
        return ColumnType.CATEGORY  # It is reported as empty.
    if column_type not in _TYPE_REASONS or not (is_requested and is_usable):
        return column_type
    try:
        read_numbers(column, name)
    except ValueError:
        return ColumnType.CATEGORY
    return ColumnType.NUMERIC


def select_columns(
    table: pa.Table,
    sample: pa.Table,
    requested: Collection[str] | None,
    categorical: Collection[str],
) -> ColumnSelection:
    """Choose the columns of `table` to encode, from a `sample` of its rows.

    The columns in `requested` and `categorical` are exempt from the rules that go by name.
    """
    numbers = []
    categories = []
    unused = {}
    for name, column in zip(sample.column_names, sample.columns, strict=True):
        if name in categorical:
            categories.append(name)
        elif requested is not None and name not in requested:
            unused[name] = "not selected"
        elif (column_type := _infer_type(name, column, requested is not None)) in _TYPE_REASONS:
            unused[name] = _TYPE_REASONS[column_type]
        elif requested is None and _is_answer(name, column, column_type):
            unused[name] = ANSWER_REASON
        elif column_type is ColumnType.CATEGORY:
            categories.append(name)
        else:
            if not is_number_type(column.type):
                read_numbers(table[name], name)  # An error must give the table's row index.
            if requested is None and np.isnan(read_numbers(column, name)).mean() > 0.5:
                unused[name] = "mostly empty"
            else:
                numbers.append(name)
    space, reason, is_coordinates = _find_space(sample, numbers, len(categories))
    others = [name for name in numbers + categories if name not in space]
    if not space or (others and (requested is not None or categorical)):
        return ColumnSelection(numbers, categories, unused, "", False)
    unused |= dict.fromkeys(others, f"not used, because {reason}")
    return ColumnSelection(space, [], unused, reason, is_coordinates)


def _is_answer(name: str, column: pa.ChunkedArray, column_type: ColumnType) -> bool:
    if is_vector_type(column.type) or not is_answer_name(name):
        return False
    is_flag = len(column.drop_null().unique()) <= 2 and not is_axis_name(name)
    return column_type is ColumnType.CATEGORY or is_flag


def _find_space(
    sample: pa.Table, numbers: list[str], category_count: int
) -> tuple[list[str], str, bool]:
    """Return the columns whose distances mean something as they are, why, and if all are needed."""
    vectors = [name for name in numbers if is_vector_type(sample[name].type)]
    if vectors:
        return vectors[:1], "the columns are an embedding", True
    embeddings = [get_embedding_name(name) for name in numbers]
    first = next((item for item in embeddings if item and embeddings.count(item) > 1), None)
    if first:
        members = [name for name, item in zip(numbers, embeddings, strict=True) if item == first]
        return members, "the columns are an embedding", True
    if len(numbers) > 1 and all(map(is_axis_name, numbers)):
        return numbers, "the columns are coordinates", True
    if len(numbers) == 1 and not category_count:
        return numbers, "there is one column", True
    # One text column beside unnamed numbers is their class, as in most benchmark files.
    if len(numbers) > 1 and category_count <= 1 and are_generic_names(numbers):
        matrix = np.hstack([read_numbers(sample[name], name) for name in numbers])
        if _share_one_unit(matrix):
            return numbers, "the columns are unnamed and seem to share one unit", False
    return [], "", False


def _share_one_unit(matrix: FloatArray) -> bool:
    """Return whether unnamed columns look like pixels, coordinates or principal components."""
    masked = np.ma.masked_invalid(matrix.astype(np.float64))
    masked /= np.abs(masked).max() or 1.0
    deviations = masked.std(axis=0).filled(0)
    varying = np.sort(deviations[deviations > 0])
    # The lower quartile, because a few nearly constant columns are usual among pixels or counts.
    if len(varying) < 2 or varying[-1] <= MAX_DEVIATION_RATIO * varying[len(varying) // 4]:
        return True
    is_centered = np.abs(masked.mean(axis=0).filled(0)) <= 0.25 * deviations
    return bool(is_centered.all() and (deviations[1:] <= 1.1 * deviations[:-1]).all())
