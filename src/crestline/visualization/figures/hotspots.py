"""The map of hot spots."""

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from crestline.methods.hotspots.driver import Hotspots
from crestline.visualization.figures.artists import draw_centers, draw_dots, prepare_axes
from crestline.visualization.figures.maps import format_map_axes
from crestline.visualization.layout import lay_out_map

_VIEW_QUANTILES = 0.01, 0.99  # A few distant rows would shrink the rest to a dot.


def hotspots(X: ArrayLike, spots: Hotspots, *, ax: Axes | None = None) -> Axes:
    """Draw a map of the rows `X`, with the `spots` that `find_hotspots(X)` returned.

    Rows in no spot are grey. The highest 60 spots are ringed, and numbered where there is room.
    The view holds every spot, and leaves out the outermost 1% of the rows on each side.
    """
    degrees = np.asarray(X, np.float64)
    if degrees.shape != (len(spots.labels), 2):
        raise ValueError(
            f"X has the shape {degrees.shape}, but spots is for {len(spots.labels):,} rows of "
            "latitude and longitude."
        )
    layout = lay_out_map(np.vstack([degrees, spots.centers]))
    x, center_x = np.split(layout.x, [len(degrees)])
    y, center_y = np.split(layout.y, [len(degrees)])
    ax = prepare_axes(ax, layout.x_label, layout.y_label)
    for rows in spots.labels < 0, spots.labels >= 0:  # Spots are drawn over the other rows.
        if rows.any():
            draw_dots(ax, x[rows], y[rows], spots.labels[rows])
    draw_centers(ax, center_x, center_y, np.arange(len(spots)))
    view = np.column_stack([np.quantile([y, x], _VIEW_QUANTILES, axis=1).T, [center_y, center_x]])
    format_map_axes(ax, lay_out_map(view.T)._replace(x=view[1]))
    return ax
