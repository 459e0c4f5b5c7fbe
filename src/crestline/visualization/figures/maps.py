"""The limits, ticks and scale bar of a map."""

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patheffects import withStroke
from matplotlib.ticker import Formatter
from mpl_toolkits.axes_grid1.anchored_artists import AnchoredSizeBar

from crestline.neighbors.metrics import EARTH_RADIUS
from crestline.visualization.layout import Layout

_MIN_SPAN_DEGREES = 1e-4
_MAX_UNIFORM_SCALE_DEGREES = 10  # On a taller map, the scale bar names its latitude.


def format_map_axes(ax: Axes, layout: Layout) -> None:
    """Set true-to-scale limits within ±90° of latitude, label ticks, and add a scale bar."""
    aspect = layout.aspect or 1
    width = 1.1 * max(np.ptp(layout.x), _MIN_SPAN_DEGREES)
    height = 1.1 * max(np.ptp(layout.y), _MIN_SPAN_DEGREES)
    middle_x, middle_y = ((values.min() + values.max()) / 2 for values in (layout.x, layout.y))
    half_width = max(width, min(height * aspect, 360)) / 2
    half_height = max(height, width / aspect / 2) / 2
    south, north = np.clip([middle_y - half_height, middle_y + half_height], -90, 90)
    ax.set(xlim=(middle_x - half_width, middle_x + half_width), ylim=(south, north))
    ax.set_aspect(aspect, adjustable="box")  # "datalim" would extend the latitudes past the poles.
    ax.xaxis.set_major_formatter(lambda x, _: _format_degrees(x - 360 * np.ceil(x / 360 - 0.5)))
    ax.yaxis.set_major_formatter(lambda y, _: _format_degrees(y))
    ax.locator_params(axis="x", nbins=6)

    latitude = (south + north) / 2
    meters_per_degree = EARTH_RADIUS * np.radians(1) * np.cos(np.radians(latitude))
    min_meters = meters_per_degree * half_width / 5
    power = 10 ** np.floor(np.log10(min_meters))
    meters = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_meters)
    text = f"{meters:g} m" if meters < 1000 else f"{meters / 1000:,g} km"
    if north - south >= _MAX_UNIFORM_SCALE_DEGREES:
        text += f" at {abs(latitude):.0f}°{'S' if latitude < 0 else 'N'}"
    bar = AnchoredSizeBar(
        ax.transData,
        meters / meters_per_degree,
        text,
        "lower left",
        pad=0.5,
        sep=3,
        frameon=False,
        color=rcParams["text.color"],
        label_top=True,
        fontproperties=FontProperties(size="small"),
    )
    bar.size_bar.get_children()[0].set_linewidth(2)
    outline = withStroke(linewidth=2.5, foreground=ax.get_facecolor())
    bar.txt_label.get_children()[0].set_path_effects([outline])
    ax.add_artist(bar)


def _format_degrees(value: float) -> str:
    return Formatter.fix_minus(f"{round(value, 9) + 0:.10g}°")
