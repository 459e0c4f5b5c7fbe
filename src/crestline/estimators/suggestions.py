"""The `suggest` function."""

from typing import Any

import numpy as np

from crestline.arrays import IntArray
from crestline.errors import DataError, ParameterTypeError
from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.estimators.validation.inputs import ArrayInput, is_dask_collection
from crestline.estimators.validation.parameters import check_count
from crestline.estimators.validation.partial_labels import parse_known_labels
from crestline.methods.seeded_peaks.suggestions import suggest_points


def suggest(
    X: ArrayInput,
    count: int,
    y: ArrayInput | None = None,
    *,
    sample_weight: ArrayInput | None = None,
    **parameters: Any,
) -> IntArray:
    """Return the rows that are most worth labelling next, for `SeededPeaks`.

    First come the peaks of clusters that have no label, largest cluster first. Then come the rows
    that represent the most rows whose class is still uncertain.

    Parameters
    ----------
    X : array-like of shape (n_rows, n_features)
    count : int
        The number of rows to return, unless fewer are unlabelled.
    y : array-like of shape (n_rows,), optional
        The labels so far, as in `SeededPeaks.fit`.
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight 0 is never returned.
    **parameters
        Those of `SeededPeaks`, such as `metric`, `scale` and `n_jobs`.

    Returns
    -------
    rows : ndarray of int
        Unlabelled rows, the most useful first. Copies of a labelled or returned row come last.

    Examples
    --------
    >>> from sklearn.datasets import make_blobs
    >>> import crestline
    >>> X, blob = make_blobs(600, centers=[[0, 0], [12, 0], [0, 12]], random_state=0)
    >>> sorted(blob[crestline.suggest(X, 3)].tolist())
    [0, 1, 2]
    """
    if count is None:
        raise ParameterTypeError(t"{'count':parameter} must be an integer; got None.")
    check_count("count", count)
    if is_dask_collection(X):
        raise DataError("suggest does not accept a Dask collection. Pass a sample of its rows.")
    model = SeededPeaks(**parameters)
    with model._enter_fit():
        X, weights = model._validate_fit_input(X, sample_weight)
        row_count = X.shape[0]
        count = min(int(count), row_count)
        known = parse_known_labels(y, row_count, weights)
        seeds, _ = model._index_rows(X, weights, known)
        points = suggest_points(model._backend, model._metric, seeds, count, model.n_neighbors)
        rows = model._backend.first_rows[points]
    is_free = np.ones(row_count, bool) if weights is None else weights > 0
    is_free[known.rows] = False
    is_free[rows] = False
    return np.append(rows, np.flatnonzero(is_free)[: count - len(rows)])
