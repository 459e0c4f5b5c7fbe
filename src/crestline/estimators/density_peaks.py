"""The density-peak method of Rodriguez and Laio."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import FloatArray
from crestline.errors import ParameterError, ParameterTypeError
from crestline.estimators.base import Clusterer, MetricArgument
from crestline.estimators.validation.inputs import ArrayInput
from crestline.estimators.validation.parameters import (
    check_choice,
    check_cluster_count,
    check_count,
    check_flag,
    check_number,
)
from crestline.methods.backend import RowArray
from crestline.methods.density_peaks import driver
from crestline.methods.density_peaks.centers import compute_containment
from crestline.methods.density_peaks.cutoff import compute_cutoff
from crestline.methods.density_peaks.decision_graph import Forest, find_halo

# The mutually exclusive ways to select centers, with the defaults of their parameters.
_CENTER_RULES: tuple[dict[str, str | None], ...] = (
    {"n_clusters": None},
    {"centers": "auto"},
    {"center_indices": None},
    {"min_density": None, "min_delta": None},
)
_CENTER_DEFAULTS = {name: default for rule in _CENTER_RULES for name, default in rule.items()}


class DensityPeaks(Clusterer):
    """Clusters around the rows that are far from any denser row.

    Each row gets a density, and the distance δ to the nearest denser row. Centers are high in
    both. Every other row joins the cluster of its nearest denser row.

    Parameters
    ----------
    n_clusters : int, optional
        Take this many centers: the rows with the highest γ = density × δ.
    centers : {"auto", "containment", "jump"}, default="auto"
        The rule that chooses centers when nothing else does.
    center_indices : sequence of int, optional
        Take these rows as the centers.
    density : {"gaussian", "cutoff", "knn"}, default="gaussian"
        A Gaussian sum, the count within the cutoff, or the neighbors' weight over their radius.
    cutoff : float, optional
        The length over which density is measured. By default it follows from `cutoff_quantile`.
    cutoff_quantile : float, default=0.02
        The fraction of all pairs of distinct rows that are nearer than the cutoff.
    n_neighbors : int, optional
        The neighbors that `density="knn"` uses. By default √n, and at most 32.
    min_density, min_delta : float, optional
        Take as centers the rows at or above both.
    follow : {"density", "gamma"}, default="density"
        Whether a row follows the nearest row of higher density, or of higher γ.
    halo : bool, default=False
        Label the rows in each cluster's halo -1, and predict -1 for a row far from the data.
    metric : str or callable, default="euclidean"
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
    density_, delta_, gamma_ : ndarray of shape (n_rows,)
    parent_ : ndarray of shape (n_rows,)
        The nearest row of higher rank; -1 for the top row.
    center_indices_ : ndarray of shape (n_clusters_,)
        The row at the center of each cluster.
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)

    Examples
    --------
    >>> from crestline import DensityPeaks
    >>> model = DensityPeaks(2).fit([[0], [1], [2], [10], [11]])
    >>> model.labels_
    array([0, 0, 0, 1, 1])
    >>> model.recut(n_clusters=1).labels_
    array([0, 0, 0, 0, 0])
    """

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        centers: str = "auto",
        center_indices: Sequence[int] | None = None,
        density: str = "gaussian",
        cutoff: float | None = None,
        cutoff_quantile: float = 0.02,
        n_neighbors: int | None = None,
        min_density: float | None = None,
        min_delta: float | None = None,
        follow: str = "density",
        halo: bool = False,
        metric: MetricArgument = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: bool | Literal["auto"] = False,
        device: str = "cpu",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.centers = centers
        self.center_indices = center_indices
        self.density = density
        self.cutoff = cutoff
        self.cutoff_quantile = cutoff_quantile
        self.n_neighbors = n_neighbors
        self.min_density = min_density
        self.min_delta = min_delta
        self.follow = follow
        self.halo = halo
        self.metric = metric
        self.metric_params = metric_params
        self.approximate = approximate
        self.device = device
        self.n_jobs = n_jobs
        self.progress = progress

    def fit(self, X: ArrayInput, y: object = None, sample_weight: ArrayInput | None = None) -> Self:
        """Find the clusters.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
        y : ignored
        sample_weight : array-like of shape (n_rows,), optional
            An integer means that many copies of the row. A row of weight 0 does not affect the fit.
        """
        with self._enter_fit():
            X, weights = self._validate_fit_input(X, sample_weight)
            # A kernel density omits the row's own weight, so the lightest equal row ranks first.
            self._backend = self._create_backend(
                X, weights, prefer_light_rows=self.density != "knn"
            )
            self._check_parameters_against_data()
            state, rows = driver.fit_decision_graph(
                self._backend, self._get_options(), lambda: self.cutoff_
            )
            self.density_, self.delta_, self.parent_ = rows
            self.gamma_ = self.density_ * self.delta_
            self._extract_clusters(state)
        return self

    def recut(self, **changes: Any) -> Self:
        """A new fitted model with other centers, from the same densities and links.

        Parameters
        ----------
        **changes
            Any of `n_clusters`, `centers`, `center_indices`, `min_density`, `min_delta`, `follow`
            and `halo`. A new way of choosing centers replaces the old one.
        """
        if changes.keys() & _CENTER_DEFAULTS:
            replaced = (rule for rule in _CENTER_RULES if not changes.keys() & rule)
            changes = {name: rule[name] for rule in replaced for name in rule} | changes
        model = self._copy_with(changes, [*_CENTER_DEFAULTS, "follow", "halo"])
        model.__dict__.pop("halo_", None)
        with self._configure_threads():
            model._check_parameters_against_data()
            model._extract_clusters(self._get_state())
        return model

    @cached_property
    def cutoff_(self) -> float:
        """The cutoff in use: `cutoff`, or else the distance at `cutoff_quantile`."""
        check_is_fitted(self)
        if self.cutoff is not None:
            return float(self.cutoff)
        with self._configure_threads():
            return compute_cutoff(self._backend, self.cutoff_quantile)

    @cached_property
    def halo_(self) -> RowArray:
        """Whether each row is less dense than its cluster's border. Computed when first read."""
        check_is_fitted(self)
        with self._configure_threads():
            halo = find_halo(
                self._backend,
                self._graph.density,
                self._point_labels,
                self.n_clusters_,
                self.cutoff_,
            )
            return self._backend.expand_to_rows(halo, bool)

    @cached_property
    def containment_(self) -> FloatArray:
        """The containment ratio for 1, 2, 3… centers. Computed when first read."""
        check_is_fitted(self)
        if self._backend.is_distributed:
            raise AttributeError(
                "containment_ has an entry for each distinct row, so a model fitted on Dask does "
                'not gather it. centers="containment" works without it.'
            )
        with self._configure_threads():
            return compute_containment(self._graph, self._backend.weights, self.cutoff_)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_clusters", self.n_clusters)
        check_choice("centers", self.centers, ["auto", "containment", "jump"])
        check_choice("density", self.density, ["gaussian", "cutoff", "knn"])
        check_number("cutoff", self.cutoff)
        check_number("cutoff_quantile", self.cutoff_quantile, maximum=1, optional=False)
        check_count("n_neighbors", self.n_neighbors)
        check_number("min_density", self.min_density, allow_zero=True)
        check_number("min_delta", self.min_delta, allow_zero=True)
        check_choice("follow", self.follow, ["density", "gamma"])
        check_flag("halo", self.halo)
        if self.center_indices is not None:
            rows = np.asarray(self.center_indices)
            if rows.ndim != 1 or not len(rows) or rows.dtype.kind not in "iu":
                raise ParameterTypeError(
                    t"{'center_indices':parameter} must be a list of one or more row indices; "
                    t"got {self.center_indices!r}."
                )
        first_names = [
            next((name for name in rule if self._is_set(name)), None) for rule in _CENTER_RULES
        ]
        if len(names := sorted(filter(None, first_names))) > 1:
            raise ParameterError(
                t"{names[0]:parameter} and {names[1]:parameter} are different ways of choosing the "
                t"centers. Give only one of them."
            )

    def _is_set(self, name: str) -> bool:
        """Return whether a parameter that selects centers differs from its default."""
        return self.centers != "auto" if name == "centers" else getattr(self, name) is not None

    def _check_parameters_against_data(self) -> None:
        check_cluster_count(self.n_clusters, self._backend.point_count)
        if self.center_indices is not None:
            driver.find_center_points(self._backend, self.center_indices)

    def _is_noise_enabled(self) -> bool:
        return self.halo

    def _get_options(self) -> driver.Options:
        return driver.Options._make(getattr(self, name) for name in driver.Options._fields)

    def _get_state(self) -> driver.State:
        return driver.State(self._graph, self._gamma_forest, self._saddle_centers)

    def _get_forest(self) -> Forest:
        """Return the links along which the labels were propagated."""
        return driver.get_forest(self._get_state(), self.follow)

    def _extract_clusters(self, state: driver.State) -> None:
        state, clusters = driver.extract_clusters(
            self._backend, state, self._get_options(), lambda: self.cutoff_
        )
        self._graph, self._gamma_forest, self._saddle_centers = state
        if clusters.halo is not None:
            self.halo_ = self._backend.expand_to_rows(clusters.halo, bool)
        self._set_centers(clusters.centers)
        self._set_labels(clusters.labels, len(clusters.centers))
