"""Labels, confidences and probabilities for the input rows and for new rows."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import BoolArray, Float32Array, FloatArray, IntArray
from crestline.methods.backend import Backend, NeighborQuery, PointArray, RowArray, RowBlock
from crestline.methods.prediction import create_outlier_query
from crestline.methods.seeded_peaks.probabilities import TopProbabilities


def expand_classes(
    backend: Backend,
    top_labels: PointArray,
    classes: NDArray[Any],
    rows: IntArray,
    labels: IntArray,
) -> RowArray:
    """Return each row's entry of `classes`. The labeled `rows` keep their `labels`."""

    def select_classes(block: RowBlock, row_labels: IntArray) -> NDArray[Any]:
        span = _find_block_span(block, len(row_labels), rows)
        row_labels[rows[span] - block.first_row] = labels[span]
        return classes.take(row_labels)

    point_labels = backend.map_points(lambda array: array[:, 0].copy(), top_labels)
    return backend.map_rows(select_classes, point_labels, dtype=classes.dtype)


def expand_confidences(
    backend: Backend,
    top: TopProbabilities,
    class_count: int,
    certain_points: IntArray,
    rows: IntArray,
) -> RowArray:
    """Return each row's confidence, which is 1 for the labeled `rows` and at `certain_points`."""

    def set_certain_rows(
        block: RowBlock, confidences: FloatArray, is_certain: BoolArray
    ) -> FloatArray:
        if block.weights is not None:
            is_certain &= block.weights > 0  # A row of weight 0 is only near its point.
        is_certain[rows[_find_block_span(block, len(confidences), rows)] - block.first_row] = True
        confidences[is_certain] = 1
        return confidences

    confidences = backend.map_points(
        lambda *arrays: TopProbabilities(*arrays).compute_confidence(class_count), *top
    )
    return backend.map_rows(
        set_certain_rows, confidences, _mark_points(backend, certain_points), dtype=float
    )


def expand_distributions(
    backend: Backend,
    top: TopProbabilities,
    class_count: int,
    labels: RowArray,
    confidences: RowArray,
) -> RowArray:
    """Return the rows' probabilities, of shape (n_rows, class_count)."""
    distributions = backend.map_rows(
        lambda _, *arrays: TopProbabilities(*arrays).to_dense(class_count),
        *top,
        dtype=float,
        shape=(class_count,),
    )
    is_certain = confidences == 1
    if backend.is_distributed:  # Lazy arrays cannot be assigned to by a lazy mask of rows.
        return np.where(
            is_certain[:, None], labels[:, None] == np.arange(class_count), distributions
        )
    distributions[is_certain] = labels[is_certain, None] == np.arange(class_count)
    return distributions


def create_class_query(top_labels: PointArray, classes: NDArray[Any]) -> NeighborQuery:
    """Return a query for the class of each new row's nearest point."""
    return NeighborQuery(
        1, lambda _, labels: classes[labels[:, 0, 0]], (top_labels,), classes.dtype
    )


def create_probability_query(
    backend: Backend,
    top: TopProbabilities,
    class_count: int,
    certain_points: IntArray,
    discount_outliers: bool,
) -> NeighborQuery:
    """Return a query for the probabilities at each new row's nearest point.

    With `discount_outliers`, they are mixed with the uniform distribution by the outlier score.
    """
    arrays = *top, _mark_points(backend, certain_points)
    outliers = (
        create_outlier_query(backend) if discount_outliers else NeighborQuery(1, _score_zero, ())
    )
    function = partial(_compute_probabilities, class_count, outliers._replace(arrays=()))
    return NeighborQuery(outliers.k, function, arrays + outliers.arrays, shape=(class_count,))


def _find_block_span(block: RowBlock, length: int, rows: IntArray) -> slice:
    return slice(*np.searchsorted(rows, [block.first_row, block.first_row + length]))


def _mark_points(backend: Backend, indices: IntArray) -> PointArray:
    return backend.scatter_values(indices, np.ones(len(indices), bool), False)


def _score_zero(distances: FloatArray) -> FloatArray:
    return np.zeros(len(distances))


def _compute_probabilities(
    class_count: int,
    outliers: NeighborQuery,
    distances: FloatArray,
    labels: IntArray,
    probabilities: Float32Array,
    is_certain: BoolArray,
    *outlier_arrays: NDArray[Any],
) -> FloatArray:
    scores = outliers.function(distances, *outlier_arrays).astype(np.float32)
    result = TopProbabilities(labels[:, 0], probabilities[:, 0] * (1 - scores[:, None])).to_dense(
        class_count
    )
    rows = np.flatnonzero((distances[:, 0] == 0) & is_certain[:, 0])
    result[rows] = labels[rows, 0, :1] == np.arange(class_count)
    return result
