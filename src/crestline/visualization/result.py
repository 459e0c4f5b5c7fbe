"""The result of any fitted model, in one form."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
from scipy import sparse
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import FloatArray, IntArray
from crestline.estimators.base import Estimator
from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.deduplicate import UniquePoints
from crestline.persistence.migrations import ColumnScaler
from crestline.persistence.pipeline import Model, split_model
from crestline.preprocessing.table_encoder import TableEncoder

type Matrix = FloatArray | sparse.csr_array

_AFFINE_SCALERS = (MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler, ColumnScaler)


class ClusteringResult(NamedTuple):
    """A fitted estimator, the transformers before it, and its clusters."""

    estimator: Estimator
    transformer: Pipeline | None
    unique_points: UniquePoints
    labels: IntArray  # From 0, or -1 for a row with no cluster.
    cluster_count: int
    center_rows: IntArray | None = None
    class_names: list[str] | None = None
    labeled_rows: IntArray = np.empty(0, int)
    contradicted_rows: IntArray = np.empty(0, int)

    @property
    def nonempty_labels(self) -> IntArray:
        """The labels that some row has. A cluster of `DensityPeaks` can be all halo."""
        return np.flatnonzero(np.bincount(self.labels + 1)[1:])

    @property
    def is_geographic(self) -> bool:
        return self.estimator.metric in ("geographic", "haversine")

    @property
    def is_weighted(self) -> bool:
        """Whether the fit had sample weights that changed the weight of any point."""
        index, inverse_indices, _ = self.unique_points
        return not np.array_equal(np.bincount(inverse_indices), index.weights)

    @property
    def has_input_units(self) -> bool:
        """Whether `unscale_columns` gives values in the units of the model's input."""
        return all(
            isinstance(step, _AFFINE_SCALERS) or getattr(step, "is_identity_", False)
            for step in self.transformer or ()
        )

    def get_feature_names(self, columns: Sequence[str] | None = None) -> list[str]:
        """Return a name for each column of the estimator's input; `columns` takes precedence."""
        width = self.unique_points.index.points.shape[1]
        names = getattr(self.estimator, "feature_names_in_", None)
        if self.transformer is not None:
            first, last = (self.transformer[position] for position in (0, -1))
            if isinstance(last, TableEncoder) or not self.has_input_units:
                names = getattr(last, "get_feature_names_out", lambda: None)()
            else:
                names = getattr(first, "feature_names_in_", getattr(first, "columns", None))
        if names is not None and len(names) != width:  # One column of vectors.
            names = None
        return resolve_column_names(names if columns is None else columns, width)

    def unscale_columns(self, columns: IntArray) -> FloatArray:
        """Return `columns` of the unique points, without any scaling that can be undone."""
        points = self.unique_points.index.points
        values = points[:, columns]
        values = values.toarray() if sparse.issparse(values) else values
        # Each scaling is affine in each column, so the inverses of 0 and 1 determine it.
        probes = np.repeat([[0.0], [1.0]], points.shape[1], axis=1)
        if isinstance(self.estimator, SeededPeaks) and self.estimator._scaling is not None:
            probes = self.estimator._scaling.inverse_transform(probes)
        steps = list(self.transformer or ()) if self.has_input_units else []
        for step in reversed(steps):
            if isinstance(step, ColumnScaler):
                probes = probes if step.mean is None else probes * step.scale + step.mean
            elif isinstance(step, _AFFINE_SCALERS):
                probes = step.inverse_transform(probes)
        offsets, ends = probes[:, columns]
        if not offsets.any() and (ends == 1).all():
            return values
        values = offsets + values * (ends - offsets)
        # Rounding removes the error of the round trip, which would show as 41.99999999999999.
        magnitudes = np.maximum(np.abs(values).max(axis=0), np.finfo(float).tiny)
        precision = 12 if points.dtype == np.float64 else 6
        decimals = np.clip(precision - np.ceil(np.log10(magnitudes)), -300, 300).astype(int)
        return np.column_stack([*map(np.round, values.T, decimals, strict=True)])


def resolve_column_names(names: Sequence[str] | None, width: int) -> list[str]:
    """Return `names` as strings after checking that there are `width`, or default names."""
    if names is None:
        return [f"Column {number}" for number in range(1, width + 1)]
    if isinstance(names, str) or len(names) != width:
        raise ValueError(f"columns must name each of the {width} columns drawn; got {names!r}.")
    return [str(name) for name in names]


def get_estimator[T: Estimator](model: Model, estimator_type: type[T], caller: str) -> T:
    """Return the fitted estimator of `model`, which `caller` requires to be an `estimator_type`."""
    estimator = split_model(model)[1]
    if not isinstance(estimator, estimator_type):
        raise TypeError(
            f"{caller} requires a fitted {estimator_type.__name__}; got {type(estimator).__name__}."
        )
    check_is_fitted(estimator)
    if estimator._backend.is_distributed:
        raise ValueError(
            f"{caller} requires the rows in memory, but the model was fitted on a Dask collection. "
            "Fit a sample of the rows to see its clusters."
        )
    return estimator


def get_unique_points(estimator: Estimator) -> UniquePoints:
    """Return the points of an estimator that `get_estimator` has accepted."""
    return cast(LocalBackend, estimator._backend).unique_points


def extract_result(model: Model) -> ClusteringResult:
    """Return the result of a fitted estimator, or of a Pipeline that ends in one."""
    estimator = get_estimator(model, Estimator, "Drawing")
    result = ClusteringResult(
        estimator,
        split_model(model)[0],
        get_unique_points(estimator),
        estimator.labels_,
        int(estimator.n_clusters_),
        getattr(estimator, "center_indices_", None),
    )
    if not isinstance(estimator, SeededPeaks):
        return result
    return result._replace(
        class_names=[str(name) for name in estimator.classes_],
        labeled_rows=estimator.labelled_,
        contradicted_rows=estimator.contradicted_,
    )
