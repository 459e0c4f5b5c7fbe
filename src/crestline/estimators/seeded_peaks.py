"""The `SeededPeaks` estimator."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import IntArray
from crestline.errors import DataError
from crestline.estimators.base import Estimator, MetricArgument
from crestline.estimators.validation.inputs import ArrayInput, RowTransform, validate_weights
from crestline.estimators.validation.parameters import check_choice, check_count, check_flag
from crestline.estimators.validation.partial_labels import (
    KnownLabels,
    append_new_classes,
    parse_known_labels,
    validate_pairs,
)
from crestline.methods.backend import InputRows, NeighborQuery, RowArray
from crestline.methods.seeded_peaks import outputs
from crestline.methods.seeded_peaks.column_scaling import (
    SCALABLE_METRICS,
    ColumnScaling,
    choose_column_scaling,
)
from crestline.methods.seeded_peaks.constraints import Constraints, build_constraints
from crestline.methods.seeded_peaks.driver import classify_points
from crestline.methods.seeded_peaks.probabilities import Seeds, TopProbabilities


class SeededPeaks(ClassifierMixin, Estimator):
    """Label a whole table from a few labelled rows of each class.

    Labels propagate along ridges of density and stop at saddles. A clear cluster takes one class
    as a whole, and a label that disagrees with those around it is outvoted there.

    Parameters
    ----------
    n_neighbors : int, optional
        The number of neighbors of each row in the graph; 10 by default.
    scale : {"auto", "none"}, default="auto"
        "auto" divides each column by its range if the columns seem to have different units, or if
        the labels show that it helps. It does not change embeddings, sparse input, or the input of
        metrics other than Euclidean, Manhattan, Chebyshev and Minkowski.
    discover : bool, default=False
        Make a new class of each clear cluster that has no label. New classes are "new 1",
        "new 2"… among strings, and continue from the largest among numbers.
    metric : str or callable, default="euclidean"
    metric_params : dict, optional
    approximate : bool or "auto", default="auto"
        Whether to use approximate neighbors. "auto" does where exact search would be slow.
    device : {"cpu", "cuda", "auto"}, default="cpu"
        Where to search for neighbors. "auto" uses a GPU if there is one.
    n_jobs : int, default=-1
        The number of threads; -1 uses every core. The result does not depend on it.
    progress : bool, default=False
        Show progress bars on standard error.

    Attributes
    ----------
    classes_ : ndarray of shape (n_clusters_,)
        The classes in `y`, sorted, and then those discovered, largest first.
    transduction_ : ndarray of shape (n_rows,)
        Each row's class. A labelled row keeps its label.
    labels_ : ndarray of shape (n_rows,)
        The index of each row's class in `classes_`.
    n_clusters_ : int
    confidence_ : ndarray of shape (n_rows,)
        The estimated probability that each row's class is correct. It falls to `1 / n_clusters_`
        far from every label, and where the labels do not predict each other.
    label_distributions_ : ndarray of shape (n_rows, n_clusters_)
        The probability of each class; its row maxima are `confidence_`. Computed on first access.
    labelled_ : ndarray of int
        The rows that `y` labels.
    contradicted_ : ndarray of int
        Those of them for which the other labels make another class 20 times as probable.
    scale_ : ndarray of shape (n_features,), or None
        The divisor of each column.
    approximate_ : bool
        Whether the fit used approximate neighbors.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import make_moons
    >>> from crestline import SeededPeaks
    >>> X, moon = make_moons(1000, noise=0.06, random_state=0)
    >>> truth = np.array(["upper", "lower"])[moon]
    >>> y = [*truth[:4], *[None] * 996]
    >>> model = SeededPeaks().fit(X, y)
    >>> bool((model.transduction_ == truth).all())
    True
    >>> model.predict([[0.0, 1.0]]).tolist()
    ['upper']
    """

    _accepts_sparse_graph = True
    _scaling: ColumnScaling | None

    def __init__(
        self,
        n_neighbors: int | None = None,
        *,
        scale: Literal["auto", "none"] = "auto",
        discover: bool = False,
        metric: MetricArgument = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: bool | Literal["auto"] = "auto",
        device: str = "cpu",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.n_neighbors = n_neighbors
        self.scale = scale
        self.discover = discover
        self.metric = metric
        self.metric_params = metric_params
        self.approximate = approximate
        self.device = device
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(
        self,
        X: ArrayInput,
        y: ArrayInput | None = None,
        must_link: ArrayInput | None = None,
        cannot_link: ArrayInput | None = None,
        sample_weight: ArrayInput | None = None,
    ) -> Self:
        """Give every row a class.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,), optional
            Integers or strings, with -1, None, NaN or "" where the class is unknown.
        must_link, cannot_link : array-like of shape (n_pairs, 2), optional
            Pairs of row indices that have the same class, and that have different ones. All are
            satisfied, or a `ValueError` names pairs that contradict each other. Without labels,
            the classes are the clusters of `AutoPeaks`, split and merged to satisfy the pairs.
        sample_weight : array-like of shape (n_rows,), optional
            An integer means that many copies of the row. A row of weight 0 has no influence: its
            label is ignored, and it gets the class that `predict` would give it.
        """
        with self._enter_fit():
            X, weights = self._validate_fit_input(X, sample_weight)
            if isinstance(weights, list):
                from crestline.estimators.validation.dask_labels import gather_known_labels

                row_count = X.row_count
                known = gather_known_labels(y, X, weights)
            else:
                row_count = X.shape[0]
                known = parse_known_labels(y, row_count, weights)
            must_link = validate_pairs("must_link", must_link, row_count)
            cannot_link = validate_pairs("cannot_link", cannot_link, row_count)
            if not (len(known.rows) or len(must_link) or len(cannot_link)):
                raise _create_unlabeled_error(y is not None, sample_weight is not None)
            seeds, seed_indices = self._index_rows(X, weights, known)
            constraints = self._build_constraints(must_link, cannot_link, known, seeds)
            result = classify_points(
                self._backend,
                self._metric,
                seeds,
                constraints,
                self.n_neighbors,
                bool(self.discover),
            )
            self._top = TopProbabilities(result.labels, result.probabilities)
            self.n_clusters_ = result.class_count
            self.contradicted_ = known.rows[result.is_contradicted[seed_indices]]
            self._set_row_attributes(known, seeds)
        return self

    def fit_predict(
        self, X: ArrayInput, y: ArrayInput | None = None, **arguments: ArrayInput
    ) -> RowArray:
        """Return `fit(X, y, **arguments).transduction_`."""
        return self.fit(X, y, **arguments).transduction_

    def predict(self, X: ArrayInput) -> RowArray:
        """Give each new row the class of the nearest fitted row of positive weight.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        classes : ndarray of shape (n_rows,)
        """
        return self._query_rows(
            X, lambda: outputs.create_class_query(self._top.labels, self.classes_)
        )

    def predict_proba(self, X: ArrayInput) -> RowArray:
        """Return the class probabilities at each new row's nearest fitted row.

        They fall toward `1 / n_clusters_` as `score_outliers` rises.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        probabilities : ndarray of shape (n_rows, n_clusters_)
            The largest entry of each row is for the class that `predict` gives.
        """
        return self._query_rows(
            X,
            lambda: outputs.create_probability_query(
                self._backend,
                self._top,
                self.n_clusters_,
                self._certain_points,
                self._discounts_outliers,
            ),
        )

    def score(self, X: ArrayInput, y: ArrayInput, sample_weight: ArrayInput | None = None) -> float:
        """Return the accuracy of `predict` on the rows that `y` labels.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : array-like of shape (n_rows,)
            As in `fit`. Rows whose class is unknown are ignored.
        sample_weight : array-like of shape (n_rows,), optional
        """
        predicted = np.asarray(self.predict(X))
        has_marker = "-1" in self.classes_.tolist() or "nan" in self.classes_.tolist()
        weights = validate_weights(sample_weight, len(predicted))
        known = parse_known_labels(y, len(predicted), weights, has_marker)
        if not len(known.rows):
            raise DataError(t"{'y':parameter} has no labelled row of positive weight to score.")
        is_correct = predicted[known.rows].astype(object) == known.classes[known.labels].astype(
            object
        )
        return float(np.average(is_correct, weights=known.weights))

    @cached_property
    def label_distributions_(self) -> RowArray:
        check_is_fitted(self)
        with self._configure_threads():
            return outputs.expand_distributions(
                self._backend, self._top, self.n_clusters_, self.labels_, self.confidence_
            )

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_neighbors", self.n_neighbors)
        check_choice("scale", self.scale, ["auto", "none"])
        check_flag("discover", self.discover)

    def _query_rows(
        self,
        X: ArrayInput,
        create_query: Callable[[], NeighborQuery],
        transform: RowTransform | None = None,
    ) -> RowArray:
        check_is_fitted(self)
        return super()._query_rows(
            X, create_query, self._scaling.transform if self._scaling else None
        )

    def _index_rows(
        self, X: InputRows, weights: RowArray | None, known: KnownLabels
    ) -> tuple[Seeds, IntArray]:
        """Create the backend, with scaled columns if that helps. Return `known.create_seeds`."""
        metric = self._metric
        self._scaling = None
        self._backend = self._create_backend(X, weights)
        seeds, seed_indices = known.create_seeds(self._backend.find_row_points(known.rows))
        if (
            self.scale == "auto"
            and metric.is_native
            and metric.name in SCALABLE_METRICS
            and not issparse(X)
        ):
            self._scaling = choose_column_scaling(self._backend, seeds, metric, self.n_neighbors)
        if self._scaling is None:
            return seeds, seed_indices
        self._backend = self._create_backend(X, weights, transform=self._scaling.transform)
        return known.create_seeds(self._backend.find_row_points(known.rows))

    def _build_constraints(
        self, must_link: IntArray, cannot_link: IntArray, known: KnownLabels, seeds: Seeds
    ) -> Constraints:
        pairs = np.concatenate([must_link, cannot_link])
        rows, positions = np.unique(pairs.ravel(), return_inverse=True)
        points = self._backend.find_row_points(rows)[positions] if len(rows) else rows
        if len(invalid := np.flatnonzero(points < 0) // 2):
            name = "must_link" if invalid[0] < len(must_link) else "cannot_link"
            first, second = pairs[invalid[0]]
            raise DataError(
                t"{name:parameter} has the pair ({first:row}, {second:row}), with a row whose "
                t"{'sample_weight':parameter} is 0. Give that row a weight, or drop the pair."
            )
        labels = known.get_row_labels(pairs.ravel(), points, seeds)
        return build_constraints(must_link, cannot_link, points, labels, known.classes.tolist())

    def _set_row_attributes(self, known: KnownLabels, seeds: Seeds) -> None:
        backend = self._backend
        points, class_counts = np.unique(seeds.nodes, return_counts=True)
        self._certain_points = points[class_counts == 1]
        self._discounts_outliers = True
        self.scale_ = None if self._scaling is None else self._scaling.ranges
        self.labelled_ = known.rows
        self.classes_ = append_new_classes(known.classes, self.n_clusters_ - len(known.classes))
        self.labels_, self.transduction_ = (
            outputs.expand_classes(backend, self._top.labels, classes, known.rows, known.labels)
            for classes in (np.arange(self.n_clusters_), self.classes_)
        )
        self.confidence_ = outputs.expand_confidences(
            backend, self._top, self.n_clusters_, self._certain_points, known.rows
        )


def _create_unlabeled_error(has_y: bool, has_weights: bool) -> DataError:
    problem = t"SeededPeaks requires {'y':parameter} to be passed, but the target y is None"
    if has_y:
        problem = t"{'y':parameter} has no label{' on a row of positive weight' * has_weights}"
    return DataError(
        problem + t", and there is no must_link or cannot_link. Label a row or two of each class "
        t"(crestline.suggest chooses them), or use AutoPeaks, which needs no labels."
    )
