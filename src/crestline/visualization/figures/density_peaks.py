"""The figures from which the centers of `DensityPeaks` are chosen."""

import numpy as np
from matplotlib.axes import Axes

from crestline.arrays import FloatArray, IntArray
from crestline.estimators.density_peaks import DensityPeaks
from crestline.estimators.validation.parameters import check_count
from crestline.methods.density_peaks.decision_graph import sort_by_gamma
from crestline.persistence.pipeline import Model
from crestline.visualization.figures import artists
from crestline.visualization.palette import GUIDE_COLOR
from crestline.visualization.result import get_estimator


def decision_graph(model: Model, *, log: bool = False, ax: Axes | None = None) -> Axes:
    """Draw each row's density against its distance to a denser row. Centres are top right.

    Parameters
    ----------
    model : DensityPeaks, or a Pipeline that ends in one
        Its `min_density` and `min_delta`, if any, are drawn as lines.
    log : bool, default=False
        Use logarithmic axes, which omit rows of density 0.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> model = DensityPeaks(2).fit([[0], [1], [2], [10], [11]])
    >>> plot.decision_graph(model).get_xlabel()
    'Density ρ'
    """
    estimator = get_estimator(model, DensityPeaks, "decision_graph")
    ax = artists.prepare_axes(ax, "Density ρ", "Distance δ to a denser row")
    if log:
        ax.set_xscale("log", nonpositive="mask")
        ax.set_yscale("log", nonpositive="mask")
    density = estimator.density_
    delta = estimator.delta_
    rows = estimator._backend.first_rows
    artists.draw_dots(ax, density[rows], delta[rows], estimator.labels_[rows], min_size=2.5)
    centers = estimator.center_indices_
    artists.draw_centers(ax, density[centers], delta[centers], np.arange(len(centers)))
    for draw_line, limit in [
        (ax.axvline, estimator.min_density),
        (ax.axhline, estimator.min_delta),
    ]:
        if limit:
            draw_line(limit, color=GUIDE_COLOR, linestyle="--", linewidth=1)
    ax.margins(0.05, 0.09)
    return ax


def gamma(model: Model, *, count: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the highest values of γ = ρ·δ, in order. A drop marks a natural number of clusters.

    Parameters
    ----------
    model : DensityPeaks, or a Pipeline that ends in one
    count : int, optional
        How many values to draw. By default twice the clusters, and at least 20.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> model = DensityPeaks(2).fit([[0], [1], [2], [10], [11]])
    >>> plot.gamma(model).get_ylabel()
    'γ = ρ·δ'
    """
    estimator = get_estimator(model, DensityPeaks, "gamma")
    rows = _select_rows_by_gamma(estimator, count)
    ax = artists.prepare_axes(ax, "Rank by γ", "γ = ρ·δ")
    _draw_by_rank(ax, estimator, rows, estimator.gamma_[rows])
    ax.update_datalim([(1, 0)])
    return ax


def containment(model: Model, *, count: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the share of the rows that the first 1, 2, 3… centres contain in total.

    Under 1 some rows belong to no centre, and over 1 some are counted twice.
    ``centers="containment"`` takes the last count that is not over the line.

    Parameters
    ----------
    model : DensityPeaks, or a Pipeline that ends in one
    count : int, optional
        The most centres to draw. By default twice the clusters, and at least 20.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> model = DensityPeaks(2, cutoff=1.5).fit([[0], [1], [2], [10], [11]])
    >>> plot.containment(model).lines[0].get_ydata()[:2]
    array([0.6, 1. ])
    """
    estimator = get_estimator(model, DensityPeaks, "containment")
    rows = _select_rows_by_gamma(estimator, count)
    ax = artists.prepare_axes(ax, "Centres", "Containment ratio μ")
    _draw_by_rank(ax, estimator, rows, estimator.containment_[: len(rows)])
    ax.axhline(1, color=GUIDE_COLOR, linestyle="--", linewidth=1, zorder=0)
    return ax


def _select_rows_by_gamma(estimator: DensityPeaks, count: int | None) -> IntArray:
    check_count("count", count)
    points = sort_by_gamma(estimator._graph, count or max(20, 2 * estimator.n_clusters_))
    return estimator._backend.first_rows[points]


def _draw_by_rank(ax: Axes, estimator: DensityPeaks, rows: IntArray, values: FloatArray) -> None:
    """Draw `values` against rank, with the centers among `rows` in their clusters' colors."""
    ranks = np.arange(1.0, len(rows) + 1)
    size = float(np.clip(1.2 * ax.bbox.width * 72 / ax.figure.dpi / len(rows), 3.5, 6.5))
    ax.plot(ranks, values, "o-", color=GUIDE_COLOR, linewidth=1, markersize=0.55 * size)
    _, indices, labels = np.intersect1d(rows, estimator.center_indices_, return_indices=True)
    artists.draw_outlined_markers(ax, ranks[indices], values[indices], labels, size=size)
    artists.set_integer_ticks(ax.xaxis)
    ax.margins(y=0.08)
