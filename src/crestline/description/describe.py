"""`describe_clusters`: what sets each cluster of a fitted model apart."""

import narwhals as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import FloatArray
from crestline.description.profiles import ClusterProfiles, profile_clusters
from crestline.estimators.base import Estimator
from crestline.methods.local_backend import LocalBackend
from crestline.persistence.pipeline import Model, list_steps, split_model
from crestline.preprocessing.frames import TableLike, convert_to_arrow, has_column_names
from crestline.preprocessing.text_embedder import TextEmbedder

TEXT_COLUMN = "text"  # The name for texts that are passed as a bare sequence.


def describe_clusters(
    model: Model | ArrayLike, table: TableLike, *, text_column: str | None = None
) -> TableLike:
    """Return one row for each cluster, saying what sets it apart from the others.

    Parameters
    ----------
    model : estimator, Pipeline or array of shape (n_rows,)
        A fitted model, or integer labels such as the result of `predict`. Noise is left out.
    table : data frame, 2-D array or sequence of texts
        The rows that were clustered, in their own units. It may have more columns than were used.
    text_column : str, optional
        The column that keywords come from. By default, the one that the model embedded, or else
        the first column of free text.

    Returns
    -------
    data frame
        pandas or Polars if `table` is, and otherwise Arrow. Its columns are `cluster`, `size`,
        `share` and `description`; for texts, `keywords` and `examples`; then the median of each
        numeric column, and the fraction of rows with each level of each category.
    """
    profiles = profile_model(model, table, text_column=text_column).to_table()
    if not nw.dependencies.is_into_dataframe(table):
        return profiles
    return nw.from_arrow(profiles, backend=nw.get_native_namespace(table)).to_native()


def profile_model(
    model: Model | ArrayLike, table: TableLike, *, text_column: str | None = None
) -> ClusterProfiles:
    """Return the profiles behind `describe_clusters`, which takes the same parameters."""
    if not has_column_names(table) and _is_sequence_of_texts(table):
        table = {TEXT_COLUMN: table}
        text_column = TEXT_COLUMN
    if not hasattr(model, "fit"):
        return profile_clusters(table, model, text_column=text_column)
    estimator = split_model(model)[1]
    check_is_fitted(estimator)
    first_step = list_steps(model)[0][1]
    points = None
    if isinstance(first_step, TextEmbedder):
        text_column = text_column or first_step.column or convert_to_arrow(table).column_names[0]
    if text_column is not None:
        points = _get_fitted_points(estimator)
    return profile_clusters(
        table,
        estimator.labels_,
        cluster_names=estimator.classes_.tolist() if hasattr(estimator, "classes_") else None,
        text_column=text_column,
        points=points,
    )


def _is_sequence_of_texts(values: TableLike) -> bool:
    cells = np.asarray(values, dtype=None if hasattr(values, "__array__") else object)
    return cells.ndim == 1 and any(isinstance(cell, str) for cell in cells)


def _get_fitted_points(estimator: Estimator) -> FloatArray | None:
    """Return the rows that `estimator` was fitted on, if it holds them as a dense matrix."""
    if not isinstance(estimator._backend, LocalBackend) or estimator.metric == "precomputed":
        return None
    unique_points = estimator._backend.unique_points
    points = unique_points.index.points
    return points[unique_points.inverse_indices] if isinstance(points, np.ndarray) else None
