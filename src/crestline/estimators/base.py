"""The base classes of the estimators: input validation, backend selection and prediction."""

import copy
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from typing import Any, ClassVar, Literal, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import IntArray
from crestline.errors import DataError, ParameterTypeError
from crestline.estimators.validation.inputs import (
    ArrayInput,
    RowTransform,
    check_graph_degree,
    is_dask_collection,
    validate_rows,
    validate_weights,
)
from crestline.estimators.validation.parameters import check_choice, check_flag, check_n_jobs
from crestline.kernels.parallel import parallel_config
from crestline.methods import prediction
from crestline.methods.backend import Backend, InputRows, NeighborQuery, PointArray, RowArray
from crestline.methods.local_backend import LocalBackend
from crestline.neighbors.device import DEVICES, resolve_device
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.metrics import Metric, parse_metric

type MetricArgument = str | Callable[..., float]


class Estimator(BaseEstimator):
    """The parameters and methods that all estimators have.

    The module `validation.dask_inputs` imports Dask, so it is imported only for Dask input.
    """

    metric: MetricArgument
    metric_params: dict[str, Any] | None
    approximate: bool | Literal["auto"]
    device: str
    n_jobs: int | None
    progress: bool

    _accepts_sparse_graph: ClassVar[bool] = False
    _metric: Metric
    _backend: Backend

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.input_tags.pairwise = self.metric == "precomputed"
        tags.input_tags.positive_only = self.metric == "precomputed"
        return tags

    def score_outliers(self, X: ArrayInput) -> RowArray:
        """Score how far each row is from the fitted data.

        A row's distance to the nearest fitted row is compared with the distances between the
        fitted rows around it, so a sparse cluster scores no higher than a dense one.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        scores : ndarray of shape (n_rows,)
            0 inside the fitted data, and near 1 far from it. A model that labels noise predicts
            -1 above 0.5.
        """
        return self._query_rows(X, lambda: prediction.create_outlier_query(self._backend))

    def _check_parameters(self) -> None:
        """Validate the parameters, before any work. Subclasses extend this."""
        if not (isinstance(self.approximate, str) and self.approximate == "auto"):
            check_flag("approximate", self.approximate, 'True, False or "auto"')
        check_choice("device", self.device, DEVICES)
        check_flag("progress", self.progress)
        if not isinstance(self.metric_params, Mapping | None):
            raise ParameterTypeError(
                t"{'metric_params':parameter} must be a dict or None; got {self.metric_params!r}."
            )
        check_n_jobs(self.n_jobs)

    def _configure_threads(self) -> AbstractContextManager[None]:
        """Return a context that applies `n_jobs` and `progress`."""
        return parallel_config(self.n_jobs, self.progress)

    @contextmanager
    def _enter_fit(self) -> Iterator[None]:
        """Return the context of `fit`, which starts unfitted and stays so if it raises."""
        self._check_parameters()
        self._clear_fitted_attributes()
        try:
            with self._configure_threads():
                yield
        except BaseException:
            self._clear_fitted_attributes()
            raise

    def _clear_fitted_attributes(self) -> None:
        # Private state is never read while the model is unfitted, and a fit replaces it.
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)

    def _validate_fit_input(
        self, X: ArrayInput, sample_weight: ArrayInput | None = None
    ) -> tuple[InputRows, RowArray | None]:
        """Validate the arguments of `fit`, and record the metric and the columns.

        For Dask input the result is `InputChunks` and a list of the chunks' weights.
        """
        self._metric = parse_metric(self.metric, self.metric_params)
        if is_dask_collection(X):
            from crestline.estimators.validation import dask_inputs

            dask_inputs.check_supported(self._metric, self.approximate, self.device)
            dask_inputs.validate_columns(self, X, reset=True)
            chunks = dask_inputs.load_chunks(X)
            return chunks, chunks.align_column(sample_weight, "sample_weight")
        resolve_device(self.device)
        X = validate_rows(X, self._metric, self, reset=True)
        if self._metric.name == "precomputed" and issparse(X):
            if not self._accepts_sparse_graph:
                raise DataError(
                    f"{type(self).__name__} needs the distance between any two rows, and a sparse "
                    "precomputed graph has only each row's nearest. Pass the full matrix, or use "
                    "AutoPeaks or SeededPeaks."
                )
            check_graph_degree(X, self.get_params()["n_neighbors"])
        return X, validate_weights(sample_weight, X.shape[0])

    def _create_backend(
        self,
        X: InputRows,
        weights: RowArray | None,
        *,
        transform: RowTransform | None = None,
        prefer_light_rows: bool = False,
    ) -> Backend:
        """Deduplicate and index the result of `_validate_fit_input`, after `transform`.

        This also sets `approximate_`.
        """
        if isinstance(weights, list):
            from crestline.estimators.validation import dask_inputs

            self.approximate_ = False
            return dask_inputs.create_backend(
                X, weights, self._metric, transform, prefer_light_rows
            )
        X = X if transform is None else transform(X)
        backend = LocalBackend(
            build_unique_points(
                X,
                weights,
                self.metric,
                self.metric_params,
                approximate=self.approximate,
                device=self.device,
            ),
            self._metric,
            self.device,
        )
        self.approximate_ = backend.approximate
        if weights is not None:
            backend.set_row_weights(X, weights, prefer_light_rows)
        return backend

    def _query_rows(
        self,
        X: ArrayInput,
        create_query: Callable[[], NeighborQuery],
        transform: RowTransform | None = None,
    ) -> RowArray:
        """Validate and transform new rows, and evaluate a query. Dask input gives a lazy result."""
        check_is_fitted(self)
        with self._configure_threads():
            if is_dask_collection(X) or self._backend.is_distributed:
                from crestline.estimators.validation import dask_inputs

                return dask_inputs.query_rows(
                    self, X, self._metric, transform, self._backend, create_query()
                )
            X = validate_rows(X, self._metric, self, reset=False)
            return self._backend.query_rows(
                X if transform is None else transform(X), create_query()
            )

    def _copy_with(self, changes: dict[str, Any], allowed_names: Collection[str]) -> Self:
        """Return a copy for `recut` that has other parameters and shares the fitted arrays."""
        check_is_fitted(self)
        for name in changes:
            if name not in allowed_names:
                raise ParameterTypeError(
                    t"recut can change {', '.join(allowed_names)}, but not {name:parameter}. "
                    t"Fit a new model for that."
                )
        model = copy.copy(self).set_params(**changes)
        model._check_parameters()
        return model


class Clusterer(ClusterMixin, Estimator):
    """An estimator whose result is a cluster label for each point."""

    _point_labels: PointArray

    def predict(self, X: ArrayInput) -> RowArray:
        """Give each new row the label of the nearest fitted row of positive weight.

        If the model labels noise, a row with `score_outliers` above 0.5 gets -1.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        labels : ndarray of shape (n_rows,)
        """
        return self._query_rows(X, self._create_label_query)

    def _is_noise_enabled(self) -> bool:
        """Return whether the parameters ask for noise labels."""
        return False

    def _create_label_query(self) -> NeighborQuery:
        query = prediction.create_nearest_value_query(self._point_labels, np.int64)
        if self._is_noise_enabled():
            return prediction.mask_outliers(self._backend, query, -1)
        return query

    def _set_labels(self, point_labels: PointArray, cluster_count: int) -> None:
        self._point_labels = point_labels
        self.n_clusters_ = cluster_count
        predicted = None
        if self._is_noise_enabled() and self._backend.zero_weight_rows is not None:
            predicted = self._backend.query_zero_weight_rows(self._create_label_query())
        self.labels_ = self._backend.expand_to_rows(point_labels, np.int64, predicted)

    def _set_centers(self, point_indices: IntArray) -> None:
        backend = self._backend
        self.center_indices_, self.cluster_centers_ = backend.gather_points(
            point_indices, backend.first_rows, backend.coordinates
        )
