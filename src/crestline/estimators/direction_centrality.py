"""Clustering by direction centrality (CDC), after Peng, Gui, Wang and others."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from crestline.errors import DataError, ParameterError
from crestline.estimators.base import Clusterer, MetricArgument
from crestline.estimators.validation.inputs import ArrayInput, is_dask_collection
from crestline.estimators.validation.parameters import (
    check_choice,
    check_cluster_count,
    check_count,
    check_number,
)
from crestline.methods.direction_centrality import driver
from crestline.methods.direction_centrality.centrality import MEASURES, CentralityScores
from crestline.methods.direction_centrality.count_curve import (
    CountCurve,
    RatioSweep,
    compute_count_curve,
)
from crestline.methods.direction_centrality.denoising import NOISE_SCORES


class DirectionCentrality(Clusterer):
    """Clusters as the regions that boundary rows enclose, whatever their density.

    A row inside a cluster has neighbors in all directions, and a boundary row has them on one
    side. Interior rows are linked unless the boundary separates them, and each boundary row joins
    its nearest interior row. Equal rows count once.

    Parameters
    ----------
    n_clusters : int, optional
        Find exactly this many clusters, or raise an error that gives the available counts.
    n_neighbors : int, optional
        The neighbors whose directions are scored. By default several counts are tried.
    ratio : float, optional
        The fraction of rows that are interior, above 0 and at most 1. By default it is
        chosen, and the result is corrected for repeated rows, rounding and heavy tails.
    measure : {"auto", "angles", "mean", "hull", "gram"}, default="auto"
        The score. "angles" is for 2 dimensions, "hull" and "gram" for 3 to 5, and "mean" for
        any. "auto" is "angles" where the data spans a plane, and else "mean".
    linking : {"components", "greedy"}, default="components"
        Take the connected components of the links, or follow the published loop.
    denoise : {"lof", "rknn"}, optional
        First exclude the worst rows by local outlier factor or by reverse-neighbor count.
        They are labeled -1, and so is a new row far from the data.
    noise_ratio : float, default=0.1
        The fraction of rows that `denoise` excludes, from 0 to below 1.
    metric : str or callable, default="euclidean"
        Directions need coordinates, so this cannot be "precomputed".
    metric_params : dict, optional
    approximate : bool or "auto", default=False
        Allow approximate neighbors, for speed in many dimensions. "auto" allows them only where
        an exact search would be slow.
    device : {"cpu", "cuda", "auto"}, default="cpu"
        Where to search in many dimensions. "auto" uses a GPU if there is one.
    n_jobs : int, default=-1
        The number of threads; -1 uses every core. The result does not depend on it.
    progress : bool, default=False
        Show progress bars on standard error.

    Attributes
    ----------
    labels_ : ndarray of shape (n_rows,)
        From 0, largest cluster first.
    n_clusters_ : int
    approximate_ : bool
        Whether the fit used approximate neighbors.
    n_neighbors_ : int
    ratio_ : float
        Fitting again with this and `n_neighbors_` gives the same labels, before any correction.
    measure_ : str
    centrality_ : ndarray of shape (n_rows,)
        Low inside a cluster and high at its boundary. NaN for noise; infinite for a flat hull.
    interior_ : ndarray of bool, of shape (n_rows,)
    reach_ : ndarray of shape (n_rows,)
        An interior row's distance to the nearest boundary row; 0 for the other rows.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from crestline import DirectionCentrality
    >>> X, _ = make_moons(1000, noise=0.06, random_state=0)
    >>> model = DirectionCentrality().fit(X)
    >>> model.n_clusters_
    2
    >>> model.recut(ratio=1.0).n_clusters_
    1
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        n_neighbors: int | None = None,
        ratio: float | None = None,
        measure: str = "auto",
        linking: str = "components",
        denoise: str | None = None,
        noise_ratio: float = 0.1,
        metric: MetricArgument = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: bool | Literal["auto"] = False,
        device: str = "cpu",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.ratio = ratio
        self.measure = measure
        self.linking = linking
        self.denoise = denoise
        self.noise_ratio = noise_ratio
        self.metric = metric
        self.metric_params = metric_params
        self.approximate = approximate
        self.device = device
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: ArrayInput, y: object = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            With at least two columns.
        y : ignored
        """
        with self._enter_fit():
            self._check_linking(is_dask_collection(X))
            X, weights = self._validate_fit_input(X)
            if self.n_features_in_ == 1:
                raise DataError(
                    t"{'DirectionCentrality':parameter} needs at least 2 columns, and X has "
                    t"n_features=1: along one axis, neighbors cannot surround a row. Use "
                    t"{'AutoPeaks':parameter} or {'DensityPeaks':parameter}."
                )
            self._backend = self._create_backend(X, weights)
            check_cluster_count(self.n_clusters, self._backend.point_count)
            self._curve: CountCurve | None = None
            self._find_clusters(None)
            self.n_neighbors_ = self._scores.k
            self.measure_ = self._scores.measure
        return self

    def recut(self, **changes: Any) -> Self:
        """A new fitted model from the same scores.

        Parameters
        ----------
        **changes
            Any of `ratio`, `n_clusters` and `linking`. Either of the first two replaces the other.
        """
        if changes.keys() & {"ratio", "n_clusters"}:
            changes = {"ratio": None, "n_clusters": None} | changes
        model = self._copy_with(changes, ["ratio", "n_clusters", "linking"])
        model.n_neighbors = self.n_neighbors_  # So that a clone of it fits to the same labels.
        if model.linking != self.linking:
            model._curve = None
        model._check_linking(self._backend.is_distributed)
        with self._configure_threads():
            model._find_clusters(self._scores)
        return model

    @property
    def count_curve_(self) -> CountCurve:
        """The cluster count against `ratio`, as `(ratios, counts)`. Computed when first read."""
        check_is_fitted(self)
        if self._curve is None:
            with self._configure_threads():
                sweep = RatioSweep(self._backend, self._scores.values, self.linking == "greedy")
                self._curve = compute_count_curve(sweep)
        return self._curve

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_clusters", self.n_clusters)
        check_count("n_neighbors", self.n_neighbors)
        check_number("ratio", self.ratio, maximum=1)
        check_choice("measure", self.measure, ["auto", *MEASURES])
        check_choice("linking", self.linking, ["components", "greedy"])
        check_choice("denoise", self.denoise, [None, *NOISE_SCORES])
        check_number("noise_ratio", self.noise_ratio, allow_zero=True, maximum=1, optional=False)
        if self.noise_ratio == 1:
            raise ParameterError(
                t"{'noise_ratio':parameter} must be below 1, or no row would be left to cluster."
            )
        if self.n_clusters is not None and self.ratio is not None:
            raise ParameterError(
                t"{'n_clusters':parameter} and {'ratio':parameter} are different ways of choosing "
                t"the interior rows. Give only one of them."
            )
        if self.metric == "precomputed":
            raise ParameterError(
                t'DirectionCentrality cannot use {"metric":parameter}="precomputed": it scores the '
                t"directions to neighbors, which need coordinates. Pass the coordinates, or use "
                t"AutoPeaks."
            )

    def _check_linking(self, is_distributed: bool) -> None:
        if is_distributed and self.linking == "greedy":
            from crestline.estimators.validation.dask_inputs import raise_unsupported

            raise_unsupported("linking", self.linking, "each step depends on all the previous ones")

    def _is_noise_enabled(self) -> bool:
        return self.denoise is not None

    def _get_options(self) -> driver.Options:
        return driver.Options._make(getattr(self, name) for name in driver.Options._fields)

    def _find_clusters(self, scores: CentralityScores | None) -> None:
        backend = self._backend
        result = driver.find_clusters(backend, self._get_options(), scores)
        self._scores, self.ratio_, centrality, clusters = result
        self.centrality_ = backend.expand_to_rows(centrality, np.float64)
        self.interior_ = backend.expand_to_rows(clusters.interior, bool)
        self.reach_ = backend.expand_to_rows(clusters.reach, np.float64)
        self._set_labels(clusters.labels, clusters.cluster_count)
