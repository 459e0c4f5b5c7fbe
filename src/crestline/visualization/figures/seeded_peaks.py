"""The histogram of the confidence of `SeededPeaks`."""

import numpy as np
from matplotlib.axes import Axes

from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.persistence.pipeline import Model
from crestline.visualization.figures import artists
from crestline.visualization.palette import PALETTE
from crestline.visualization.result import get_estimator

_BIN_COUNT = 20
_BIN_WIDTH = 100 / _BIN_COUNT


def confidence(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw how many rows have each `confidence_`, by class. Check the rows on the left.

    If the last bar holds nearly all rows, it is clipped and shows its count.

    Parameters
    ----------
    model : SeededPeaks, or a Pipeline that ends in one
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import SeededPeaks, plot
    >>> model = SeededPeaks().fit([[0], [1], [2], [10], [11]], ["a", None, None, "b", None])
    >>> int(sum(bar.get_height() for bar in plot.confidence(model).patches))
    5
    """
    estimator = get_estimator(model, SeededPeaks, "confidence")
    ax = artists.prepare_axes(ax, "Confidence in the predicted class (%)", "Rows")
    row_bins = np.minimum(estimator.confidence_ * _BIN_COUNT, _BIN_COUNT - 1).astype(int)
    keys = estimator.labels_ % len(PALETTE) * _BIN_COUNT + row_bins
    counts = np.bincount(keys, minlength=len(PALETTE) * _BIN_COUNT).reshape(-1, _BIN_COUNT)
    color_indices, bins = bars = np.nonzero(counts)
    bottoms = counts.cumsum(axis=0) - counts
    colors = [PALETTE[index] for index in color_indices]
    ax.bar((bins + 0.5) * _BIN_WIDTH, counts[bars], 0.9 * _BIN_WIDTH, bottoms[bars], color=colors)

    totals = counts.sum(axis=0)
    if 0 < (y_max := 2 * int(totals[:-1].max())) < totals[-1]:
        ax.set_ylim(0, y_max)
        text = f"{totals[-1]:,} rows ↑"
        ax.annotate(text, (99 - _BIN_WIDTH, y_max), ha="right", va="top", size="small")
    ax.set_xlim(0, 100)
    artists.set_integer_ticks(ax.yaxis)
    return ax
