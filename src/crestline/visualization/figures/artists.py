"""Dots, centers and labels on Matplotlib axes."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.backend_bases import RendererBase
from matplotlib.colors import to_rgba_array
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from matplotlib.text import Annotation
from matplotlib.ticker import AutoLocator, MaxNLocator

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.visualization.palette import NOISE_COLOR, PALETTE, get_cluster_color

MAX_LABELED_CLUSTERS = 60
MAX_VECTOR_DOTS = 20_000  # More make a PDF slow to open, so they are rasterized.
DIMMED_OPACITY = 0.35  # Relative to the opacity of other rows.
_MAX_DRAWING_PASSES = 8


def escape_text(text: str) -> str:
    """Escape dollar signs, between which Matplotlib would parse a formula."""
    return text.replace("$", r"\$")


def abbreviate_text(text: str, max_length: int = 18) -> str:
    """Shorten `text` in the middle, because names often differ only at the end."""
    if len(text) <= max_length:
        return text
    return f"{text[: (max_length - 1) // 2]}…{text[-(max_length // 2) :]}"


def create_figure() -> Figure:
    """Return a figure that is registered with pyplot, so that notebooks show it."""
    from matplotlib import pyplot  # Callers that pass their own axes never load a backend.

    return pyplot.figure(layout="constrained")


def prepare_axes(ax: Axes | None, x_label: str, y_label: str) -> Axes:
    """Return `ax`, or new axes, with these labels and without the top and right spines."""
    ax = create_figure().add_subplot() if ax is None else ax
    ax.set(xlabel=escape_text(x_label), ylabel=escape_text(y_label))
    for locator in (ax.xaxis.get_major_locator(), ax.yaxis.get_major_locator()):
        if isinstance(locator, AutoLocator):
            locator.set_params(steps=[1, 2, 5, 10])  # Steps of 2.5 add a digit to every tick.
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def set_integer_ticks(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10], min_n_ticks=1))
    axis.set_major_formatter("{x:,.0f}")


def draw_dots(
    ax: Axes,
    x: FloatArray,
    y: FloatArray,
    labels: IntArray,
    is_dimmed: BoolArray | None = None,
    min_size: float = 0.5,
) -> None:
    """Draw a dot for each row in its cluster's color. All arrays have shape (n_rows,)."""
    area = ax.bbox.width * ax.bbox.height * (72 / ax.figure.dpi) ** 2
    size = float(np.clip(0.75 * (area / len(x)) ** 0.34, min_size, 6))
    normal_colors = to_rgba_array(PALETTE, alpha=float(np.clip(0.1 + 0.35 * size, 0.3, 0.9)))
    dimmed_colors = normal_colors * [1, 1, 1, DIMMED_OPACITY]
    colors = np.vstack([to_rgba_array(NOISE_COLOR), dimmed_colors, normal_colors])
    is_normal = True if is_dimmed is None else ~is_dimmed
    color_indices = 1 + labels % len(PALETTE) + len(PALETTE) * is_normal
    color_indices[labels < 0] = 0

    # The order is random, so that no cluster covers another that it overlaps.
    random = np.random.default_rng(0)
    if len(x) <= MAX_VECTOR_DOTS:
        order = np.lexsort([random.random(len(x)), color_indices > len(PALETTE)])
        ax.scatter(x[order], y[order], s=size**2, c=colors[color_indices[order]], linewidths=0)
        return
    # The markers of a line, which have one color, draw many times faster than a scatter. Each
    # pass goes through all colors, and has half the rows of the previous pass.
    passes = np.minimum(random.geometric(0.5, len(x)), _MAX_DRAWING_PASSES)
    batches = (passes * len(colors) + color_indices).astype(np.uint16)
    order = np.argsort(batches, kind="stable")
    for rows in np.split(order, np.flatnonzero(np.diff(batches[order])) + 1):
        color = colors[color_indices[rows[0]]]
        ax.plot(x[rows], y[rows], "o", ms=size, mew=0, color=color, rasterized=True, zorder=1)


def draw_outlined_markers(
    ax: Axes, x: FloatArray, y: FloatArray, labels: IntArray, marker: str = "o", size: float = 7.5
) -> None:
    """Draw markers above the dots, for centers or labeled rows."""
    colors = [get_cluster_color(label) for label in labels]
    edge_color = rcParams["text.color"]
    ax.scatter(x, y, size**2, colors, marker=marker, ec=edge_color, lw=size / 6.5, zorder=3)


def draw_centers(
    ax: Axes, x: FloatArray, y: FloatArray, labels: IntArray, *, annotate: bool = True
) -> None:
    """Draw the first `MAX_LABELED_CLUSTERS` centers, whose clusters are `labels`."""
    shown = slice(MAX_LABELED_CLUSTERS)
    draw_outlined_markers(ax, x[shown], y[shown], labels[shown])
    if annotate:
        draw_cluster_labels(ax, x, y, [str(label) for label in labels[shown]])


def draw_cluster_labels(ax: Axes, x: FloatArray, y: FloatArray, texts: Sequence[str]) -> None:
    """Write each text beside its position, so that color alone does not identify a cluster."""
    annotations = [
        ax.annotate(
            escape_text(text),
            (anchor_x, anchor_y),
            (0, 0),
            textcoords="offset points",
            ha="center",
            va="center",
            size="small",
            weight="bold",
            path_effects=[withStroke(linewidth=2.5, foreground=ax.get_facecolor())],
            in_layout=False,
            zorder=4,
        )
        for anchor_x, anchor_y, text in zip(x, y, texts[:MAX_LABELED_CLUSTERS], strict=False)
    ]
    ax.add_artist(_LabelPlacer(ax, annotations)).set_in_layout(False)


class _LabelPlacer(Artist):
    """Resolves overlaps between labels at draw time, when the figure's size is known."""

    def __init__(self, ax: Axes, annotations: list[Annotation]) -> None:
        super().__init__()
        self.ax = ax
        self.annotations = annotations

    def draw(self, renderer: RendererBase) -> None:
        scale = 72 / self.ax.figure.dpi
        anchors = [self.ax.transData.transform(label.xy) * scale for label in self.annotations]
        boxes = [(x, y, 2.0) for x, y in anchors]
        for label, (x, y) in zip(self.annotations, anchors, strict=True):
            height = float(label.get_fontsize())
            half_width = 0.5 + 0.34 * height * len(label.get_text())
            offsets = [(0, height + 2), (half_width + 6, 0), (-half_width - 6, 0), (0, -height - 3)]
            free_offsets = [
                (dx, dy)
                for dx, dy in offsets
                if all(
                    abs(x + dx - box_x) > half_width + box_width or abs(y + dy - box_y) > height
                    for box_x, box_y, box_width in boxes
                )
            ]
            label.set_visible(bool(free_offsets))
            if free_offsets:
                dx, dy = label.xyann = free_offsets[0]
                boxes.append((x + dx, y + dy, half_width))


def draw_legend(ax: Axes, handles: Mapping[str, Artist]) -> None:
    """Draw a legend in one line above the axes, where it covers no row."""
    ax.legend(
        handles.values(),
        handles.keys(),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=len(handles),
        frameon=False,
        fontsize="small",
        borderaxespad=0,
        handletextpad=0,
        columnspacing=0.8,
    )
