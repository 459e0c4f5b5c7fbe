"""Clusters of any shape, with nothing to tune."""

from typing import Any, Literal, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from crestline.arrays import FloatArray, IntArray
from crestline.errors import ParameterError
from crestline.estimators.base import Clusterer, MetricArgument
from crestline.estimators.validation.inputs import ArrayInput
from crestline.estimators.validation.parameters import (
    check_cluster_count,
    check_count,
    check_flag,
    check_number,
)
from crestline.methods.auto_peaks import driver
from crestline.methods.auto_peaks.stability import estimate_cluster_stability
from crestline.methods.backend import NeighborQuery, RowArray
from crestline.methods.local_backend import LocalBackend
from crestline.methods.prediction import mask_outliers


class AutoPeaks(Clusterer):
    """Clusters of any shape, and their number, from the data alone.

    The rows are merged along their neighbor graph into one tree. A small trained network predicts
    which merges join rows of one cluster, and a second one chooses among the cuts of that tree
    and some compact partitions. Data without structure is one cluster.

    Parameters
    ----------
    n_clusters : int, optional
        Give exactly this many clusters. By default the data decides.
    min_cluster_size : float, optional
        The fewest rows, or least weight, that a cluster may have, its noise included. A smaller
        group joins the nearest cluster.
    n_neighbors : int, optional
        The neighbours that describe a row's surroundings. By default from 14 to 24.
    noise : bool, default=False
        Label the rows of the sparse background -1. Unless `n_clusters` is given, a cluster that
        is nothing but background goes with them.
    metric : str or callable, default="euclidean"
    metric_params : dict, optional
    approximate : bool or "auto", default="auto"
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
    candidate_n_clusters_ : list of int
        Up to four counts worth looking at with `recut`, ascending. The default is one of them.
    approximate_ : bool
        Whether the fit used approximate neighbors.
    density_ : ndarray of shape (n_rows,)
        In units of one over a length, whatever the number of columns.
    probabilities_ : ndarray of shape (n_rows,)
        A row's density over its cluster's typical density, at most 1; 0 for noise.
    center_indices_ : ndarray of shape (n_clusters_,)
        The densest row of each cluster.
    cluster_centers_ : ndarray of shape (n_clusters_, n_features)
    linkage_ : ndarray of shape (n_peaks - 1, 4)
        The tree over the peaks, in SciPy's format. Undoing its last `c - 1` merges gives the
        clusters of `recut(n_clusters=c)`.
    peak_indices_ : ndarray of shape (n_peaks,)
        The row at each leaf of `linkage_`.
    leaves_ : ndarray of shape (n_rows,)
        The leaf of `linkage_` that each row belongs to. In small data each distinct row is one.
    n_neighbors_ : int

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from crestline import AutoPeaks
    >>> X, _ = make_moons(500, noise=0.05, random_state=0)
    >>> model = AutoPeaks().fit(X)
    >>> model.n_clusters_
    2
    >>> model.recut(n_clusters=3).n_clusters_
    3
    """

    _accepts_sparse_graph = True

    def __init__(
        self,
        n_clusters: int | None = None,
        *,
        min_cluster_size: float | None = None,
        n_neighbors: int | None = None,
        noise: bool = False,
        metric: MetricArgument = "euclidean",
        metric_params: dict[str, Any] | None = None,
        approximate: bool | Literal["auto"] = "auto",
        device: str = "cpu",
        n_jobs: int | None = -1,
        progress: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.min_cluster_size = min_cluster_size
        self.n_neighbors = n_neighbors
        self.noise = noise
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
            A whole number means that many copies of the row. A row of weight 0 shapes nothing.
        """
        with self._enter_fit():
            self._backend = self._create_backend(*self._validate_fit_input(X, sample_weight))
            self._fit_hierarchy()
            self._extract_clusters()
        return self

    def recut(self, **changes: Any) -> Self:
        """A new fitted model with other clusters from the same tree, as a new fit would give.

        Nothing is searched again, unless there are to be more clusters than the data has peaks.

        Parameters
        ----------
        **changes
            Any of `n_clusters`, `min_cluster_size` and `noise`.
        """
        model = self._copy_with(changes, ["n_clusters", "min_cluster_size", "noise"])
        with self._configure_threads():
            basins = self._basins
            if not basins.rejected_count < (model.n_clusters or 1) <= len(basins.peaks):
                model._fit_hierarchy()
            model._extract_clusters()
        return model

    def estimate_stability(self, n_resamples: int = 10) -> FloatArray:
        """Measure how well each cluster recurs in fits on random 80% samples of the rows.

        Parameters
        ----------
        n_resamples : int, default=10
            The number of fits. The samples are the same in every call.

        Returns
        -------
        stability : ndarray of shape (n_clusters_,)
            Each cluster's mean Jaccard index with the most similar cluster of a sample. Above
            0.85 a cluster is stable, and below 0.6 it should not be relied on.
        """
        check_is_fitted(self)
        check_count("n_resamples", 0 if n_resamples is None else n_resamples)
        with self._configure_threads():
            return estimate_cluster_stability(
                self._backend, self._point_labels, self.n_clusters_, n_resamples, self._refit_labels
            )

    def predict_proba(self, X: ArrayInput) -> RowArray:
        """Each cluster's share of the weight among a new row's nearest fitted rows.

        The nearest row's cluster always has the largest share, as in `predict`. A row that
        `predict` calls noise has a share in none.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)

        Returns
        -------
        shares : ndarray of shape (n_rows, n_clusters_)
        """
        return self._query_rows(X, self._create_vote_query)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_count("n_clusters", self.n_clusters)
        check_number("min_cluster_size", self.min_cluster_size)
        check_count("n_neighbors", self.n_neighbors, minimum=2)
        check_flag("noise", self.noise)

    def _is_noise_enabled(self) -> bool:
        return self.noise

    def _create_vote_query(self) -> NeighborQuery:
        backend = self._backend
        query = driver.create_vote_query(
            backend, self._point_labels, self.n_clusters_, self.n_neighbors_
        )
        return mask_outliers(backend, query, 0) if self.noise else query

    def _fit_hierarchy(self) -> None:
        backend = self._backend
        check_cluster_count(self.n_clusters, backend.point_count)
        basins, self._hierarchy = driver.fit_hierarchy(
            backend, self.n_neighbors, self.n_clusters or 1
        )
        self._basins = basins
        self.n_neighbors_ = basins.neighbor_count
        self.density_ = backend.expand_to_rows(basins.densities, np.float64) / basins.unit
        (self.peak_indices_,) = backend.gather_points(basins.peaks, backend.first_rows)
        self.leaves_ = backend.expand_to_rows(basins.labels, np.int32)

    def _extract_clusters(self) -> None:
        fitted = self._backend, self._basins
        hierarchy = driver.limit_cluster_size(*fitted, self._hierarchy, self.min_cluster_size)
        if self.min_cluster_size is not None and (self.n_clusters or 1) > hierarchy.max_count:
            raise ParameterError(
                t"{'n_clusters':parameter}={self.n_clusters} cannot be met with "
                t"{'min_cluster_size':parameter}={self.min_cluster_size}: the data divides into "
                t"at most {hierarchy.max_count} of that size. Lower one or the other."
            )
        clusters = driver.extract_clusters(*fitted, hierarchy, self.n_clusters, self.noise)
        self.linkage_ = driver.build_linkage(hierarchy)
        self.candidate_n_clusters_ = hierarchy.candidate_counts.tolist()
        self.probabilities_ = self._backend.expand_to_rows(clusters.membership_strengths, float)
        self._set_centers(clusters.center_points)
        self._set_labels(clusters.labels, len(clusters.center_points))

    def _refit_labels(self, subset: LocalBackend) -> IntArray:
        """Return the labels that a fit with these parameters gives to a subset of the points."""
        count = self.n_clusters and min(self.n_clusters, subset.point_count)
        fraction = subset.total_weight / self._backend.total_weight
        min_size = self.min_cluster_size and self.min_cluster_size * fraction
        basins, hierarchy = driver.fit_hierarchy(subset, self.n_neighbors, count or 1)
        hierarchy = driver.limit_cluster_size(subset, basins, hierarchy, min_size)
        return driver.extract_clusters(subset, basins, hierarchy, count, self.noise).labels
