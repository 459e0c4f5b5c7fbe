"""Validation of Dask collections. This module imports Dask, so it is imported only on demand."""

from functools import partial
from typing import Any, NoReturn

import dask.array as da
import numpy as np
from numpy.typing import NDArray
from scipy.sparse import issparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import validate_data

from crestline.arrays import FloatArray
from crestline.distributed.backend import DaskBackend, QueryChunks
from crestline.distributed.index.build import partition_rows
from crestline.distributed.runtime.chunks import Chunk, InputChunks, map_chunks
from crestline.distributed.runtime.tasks import get_active_client
from crestline.errors import DataError, ParameterError
from crestline.estimators.validation.inputs import (
    ArrayInput,
    RowTransform,
    is_dask_collection,
    validate_rows,
    validate_weights,
)
from crestline.methods.backend import Backend, InputRows, NeighborQuery, RowArray
from crestline.neighbors.brute_force.function_index import estimate_metric_variances
from crestline.neighbors.metrics import Metric


def raise_unsupported(parameter: str, value: object, reason: str) -> NoReturn:
    """Raise `ParameterError` for a parameter value that a fit on Dask does not support."""
    text = f'"{value}"' if isinstance(value, str) else value
    raise ParameterError(
        t"{parameter:parameter}={text} cannot be used with Dask input, because {reason}. Omit it, "
        t"or pass X.compute()."
    )


def check_supported(metric: Metric, approximate: bool | str, device: str) -> None:
    """Validate the parameters that all estimators have, for a fit on Dask."""
    if metric.name == "precomputed":
        raise_unsupported("metric", metric.name, "a distance matrix has no spatial partitioning")
    if estimate_metric_variances(metric, np.eye(2), np.ones(2)) is not metric:
        key = "VI" if metric.name == "mahalanobis" else "V"
        raise ParameterError(
            t"{'metric':parameter}={metric.name!r} requires metric_params[{key!r}] when X is a "
            t"Dask collection, because it is not estimated across partitions. Pass {key}, or call "
            t"X.compute()."
        )
    if approximate and approximate != "auto":
        raise_unsupported("approximate", True, "the neighbors would depend on the partitioning")
    if device == "cuda":
        raise_unsupported("device", device, "the workers search on their CPUs")


def validate_columns(estimator: BaseEstimator, X: ArrayInput, *, reset: bool) -> None:
    """Record the columns of a Dask collection on `estimator`, or compare them with the record."""
    if X.ndim != 2:
        raise DataError(
            f"X must have rows and columns, and has {X.ndim} dimensions. For a single column, "
            "use X[:, None] on an array or X.to_frame() on a series."
        )
    if isinstance(X, da.Array) and not isinstance(X._meta, np.ndarray):
        _raise_not_dense(f"An array of {type(X._meta).__name__} chunks")
    empty = np.empty((0, X.shape[1])) if isinstance(X, da.Array) else X._meta
    validate_data(estimator, empty, reset=reset, skip_check_array=True)


def _raise_not_dense(description: str) -> NoReturn:
    raise DataError(
        f"{description} cannot be used with a fit on Dask, which partitions only NumPy arrays. "
        "Convert X to a dense array, or fit on rows that are in memory."
    )


def load_chunks(X: ArrayInput) -> InputChunks:
    """Compute the chunks of `X` on the active cluster."""
    get_active_client()
    chunks = InputChunks.load(X)
    if not chunks.blocks:
        raise DataError("X has no rows, and at least 1 is needed.")
    return chunks


def create_backend(
    chunks: InputChunks,
    weights: list[Any],
    metric: Metric,
    transform: RowTransform | None,
    prefer_light_rows: bool,
) -> DaskBackend:
    """Validate each chunk on its worker, and partition the rows."""
    validate = partial(_validate_chunk, metric=metric, transform=transform, reset=True)
    return DaskBackend(partition_rows(chunks, weights, validate, metric, prefer_light_rows))


def _validate_chunk(
    block: Chunk, weights: Chunk | None, metric: Metric, transform: RowTransform | None, reset: bool
) -> tuple[InputRows, FloatArray | None]:
    if issparse(block):
        _raise_not_dense("A sparse chunk")
    X = validate_rows(block, metric, reset=reset)
    X = X if transform is None else transform(X)
    return X, validate_weights(weights, len(X), allow_all_zero=True)


def query_rows(
    estimator: BaseEstimator,
    X: ArrayInput,
    metric: Metric,
    transform: RowTransform | None,
    backend: Backend,
    query: NeighborQuery,
) -> RowArray:
    """Evaluate `query` when the new rows, the fitted rows or both are on Dask."""
    validate = partial(_validate_chunk, metric=metric, transform=transform, reset=False)
    if not is_dask_collection(X):
        rows = validate_rows(X, metric, estimator, reset=False)
        if issparse(rows):
            _raise_not_dense("A sparse X")
        chunks = load_chunks(da.from_array(rows, ("auto", -1)))
        return backend.query_rows(QueryChunks(chunks, validate), query).compute()
    validate_columns(estimator, X, reset=False)
    if backend.is_distributed:
        return backend.query_rows(QueryChunks(load_chunks(X), validate), query)

    def query_chunk(block: Chunk) -> NDArray[Any]:
        rows = validate_rows(block, metric, reset=False)
        return backend.query_rows(rows if transform is None else transform(rows), query)

    return map_chunks(X, query_chunk, np.empty((0, *query.shape), query.dtype))
