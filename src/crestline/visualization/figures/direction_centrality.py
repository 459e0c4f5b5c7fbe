"""The figure from which the ratio of `DirectionCentrality` is chosen."""

from matplotlib.axes import Axes
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from crestline.estimators.direction_centrality import DirectionCentrality
from crestline.io.messages import format_count
from crestline.persistence.pipeline import Model
from crestline.visualization.figures import artists
from crestline.visualization.palette import GUIDE_COLOR, PALETTE
from crestline.visualization.result import get_estimator


def ratio_curve(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw the number of clusters against `ratio`. A count that holds for long is reliable.

    Parameters
    ----------
    model : DirectionCentrality, or a Pipeline that ends in one
        Its own ratio is marked.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DirectionCentrality, plot
    >>> from sklearn.datasets import make_moons
    >>> model = DirectionCentrality().fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> plot.ratio_curve(model).get_ylabel()
    'Clusters'
    """
    estimator = get_estimator(model, DirectionCentrality, "ratio_curve")
    ratios, counts = estimator.count_curve_
    ax = artists.prepare_axes(ax, "Ratio: the share of rows that are interior", "Clusters")
    ax.step(ratios, counts, where="mid", color=GUIDE_COLOR, linewidth=1.5)
    ax.axvline(estimator.ratio_, color=PALETTE[0], linestyle="--", linewidth=1)
    [marker] = ax.plot(estimator.ratio_, estimator.n_clusters_, "o", color=PALETTE[0])
    label = f"{format_count(estimator.n_clusters_, 'cluster')} at {estimator.ratio_:g}"
    artists.draw_legend(ax, {label: marker})
    if counts.max() > 30:
        ax.set_yscale("log")
        ax.yaxis.set_major_formatter(StrMethodFormatter("{x:,.0f}"))
        ax.yaxis.set_minor_formatter(NullFormatter())
    else:
        artists.set_integer_ticks(ax.yaxis)
        ax.set_ylim(bottom=0)
    return ax
