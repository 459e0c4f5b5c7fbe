"""The scatter plot and the bar chart of sizes, for any model."""

from collections.abc import Sequence

import numpy as np
from matplotlib import rcParams
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from crestline.arrays import FloatArray, IntArray
from crestline.estimators.density_peaks import DensityPeaks
from crestline.persistence.pipeline import Model
from crestline.visualization.figures import artists
from crestline.visualization.figures.maps import format_map_axes
from crestline.visualization.layout import Layout, Projection, compute_layout
from crestline.visualization.palette import NOISE_COLOR, PALETTE, get_cluster_color
from crestline.visualization.result import ClusteringResult, extract_result

_MAX_LABELED_ROW_MARKERS = 500


def clusters(
    model: Model,
    *,
    columns: Sequence[str] | None = None,
    coordinates: ArrayLike | None = None,
    projection: Projection = "auto",
    halo: bool = False,
    annotate: bool = True,
    ax: Axes | None = None,
) -> Axes:
    """Draw the rows, coloured by cluster.

    Rings are centres. Diamonds are the rows that you labelled, if there are at most 500, and
    crosses the labels that the others contradict. Rows with no cluster are grey, and boundary
    rows pale. More than two columns are projected, and the axis labels say how.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fitted Crestline estimator, or a Pipeline that ends in one.
    columns : list of str, optional
        The names of the columns drawn. A data frame's own names are the default.
    coordinates : array of shape (n_rows, n_columns), optional
        Where to draw the rows, such as a UMAP layout. The default is the fitted data.
    projection : {"auto", "pca"}, default="auto"
        "auto" lays out the neighbour graph of data with more than three columns, and "pca"
        draws its first two principal components.
    halo : bool, default=False
        For `DensityPeaks`, draw the rows of `halo_` pale.
    annotate : bool, default=True
        Write each cluster's number or name on it, and add a legend of the markers.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> from sklearn.datasets import load_iris
    >>> plot.clusters(DensityPeaks(3).fit(load_iris().data), projection="pca").get_xlabel()
    'Principal component 1 (92% of variance)'
    """
    result = extract_result(model)
    estimator = result.estimator
    is_dimmed = ~estimator.interior_ if hasattr(estimator, "interior_") else None
    if halo:
        if not isinstance(estimator, DensityPeaks):
            raise ValueError(f"halo=True requires DensityPeaks; got {type(estimator).__name__}.")
        is_dimmed = estimator.halo_
    layout = _rescale_tiny_layout(compute_layout(result, columns, coordinates, projection))
    ax = artists.prepare_axes(ax, layout.x_label, layout.y_label)
    artists.draw_dots(ax, layout.x, layout.y, result.labels, is_dimmed)

    legend = _draw_markers(ax, layout, result, annotate)
    if is_dimmed is not None and (is_dimmed & (result.labels >= 0)).any():
        dimmed_color = (PALETTE[0], artists.DIMMED_OPACITY)
        legend["Halo" if halo else "Boundary"] = _create_legend_handle("o", 5, dimmed_color)
    if noise_count := np.count_nonzero(result.labels < 0):
        legend[f"No cluster ({noise_count:,})"] = _create_legend_handle("o", 5, NOISE_COLOR)
    if annotate and legend:
        artists.draw_legend(ax, legend)

    if layout.kind == "map":
        format_map_axes(ax, layout)
    elif layout.aspect:
        ax.set_aspect(layout.aspect, adjustable="datalim")
    if layout.kind == "graph":
        ax.set(xticks=[], yticks=[])
    elif layout.kind == "jitter":
        ax.set_yticks([])
        ax.spines["left"].set_visible(False)
    return ax


def sizes(model: Model, *, ax: Axes | None = None) -> Axes:
    """Draw the number of rows in each of the first 30 clusters.

    Parameters
    ----------
    model : estimator or Pipeline
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> ax = plot.sizes(DensityPeaks(2).fit([[0], [1], [2], [10], [11]]))
    >>> [int(bar.get_height()) for bar in ax.patches]
    [3, 2]
    """
    result = extract_result(model)
    labels = range(min(result.cluster_count, len(PALETTE)))
    x_label = "Class" if result.class_names else "Cluster"
    if result.cluster_count > len(labels):
        x_label += f" (the first {len(labels)} of {result.cluster_count:,})"
    ax = artists.prepare_axes(ax, x_label, "Rows")
    row_counts = np.bincount(result.labels + 1, minlength=result.cluster_count + 1)[1:]
    ax.bar(labels, row_counts[labels], color=[get_cluster_color(label) for label in labels])
    artists.set_integer_ticks(ax.yaxis)
    if result.class_names:
        names = [artists.escape_text(_get_cluster_name(result, label)) for label in labels]
        ax.set_xticks(labels, names, rotation=40, ha="right", rotation_mode="anchor")
    else:
        ax.set_xticks(labels[:: 1 if len(labels) <= 12 else 5])
    return ax


def _rescale_tiny_layout(layout: Layout) -> Layout:
    """Change the unit of coordinates too small for Matplotlib to keep their aspect ratio."""
    span = max(np.ptp(layout.x), np.ptp(layout.y))
    if not 0 < span < 1e-20 or layout.kind == "map":
        return layout
    unit = 10 ** np.floor(np.log10(span))
    return layout._replace(
        x=layout.x / unit,
        y=layout.y / unit,
        x_label=f"{layout.x_label} (× {unit:.0e})",
        y_label=f"{layout.y_label} (× {unit:.0e})",
    )


def _draw_markers(
    ax: Axes, layout: Layout, result: ClusteringResult, annotate: bool
) -> dict[str, Line2D]:
    """Draw the centers, labeled rows and cluster names, and return their legend handles."""
    legend = {}
    x = layout.x
    y = layout.y
    labeled_rows = np.setdiff1d(result.labeled_rows, result.contradicted_rows)
    if len(result.labeled_rows) > _MAX_LABELED_ROW_MARKERS:
        labeled_rows = labeled_rows[:0]
    for name, rows, marker, size in [
        ("Labelled", labeled_rows, "D", 5.5),
        ("Contradicted", result.contradicted_rows[:_MAX_LABELED_ROW_MARKERS], "X", 8.5),
    ]:
        if len(rows):
            artists.draw_outlined_markers(ax, x[rows], y[rows], result.labels[rows], marker, size)
            legend[name] = _create_legend_handle(marker, size)
    labels = result.nonempty_labels[: artists.MAX_LABELED_CLUSTERS]
    if result.center_rows is not None:
        rows = result.center_rows[labels]
        artists.draw_centers(ax, x[rows], y[rows], labels, annotate=annotate)
        legend["Centre"] = _create_legend_handle("o", 7)
    elif annotate:
        members = (np.flatnonzero(result.labels == label) for label in labels)
        rows = np.array([_find_middle_row(x, y, member_rows) for member_rows in members], int)
        ax.scatter(x[rows], y[rows], 12, [get_cluster_color(label) for label in labels], lw=0)
        names = [_get_cluster_name(result, label) for label in labels]
        artists.draw_cluster_labels(ax, x[rows], y[rows], names)
    return legend


def _find_middle_row(x: FloatArray, y: FloatArray, rows: IntArray) -> int:
    """Return the one of `rows` nearest to their mean, which may itself lie in another cluster."""
    dx, dy = ((values - values.mean()) / (np.ptp(values) or 1) for values in (x[rows], y[rows]))
    return int(rows[np.hypot(dx, dy).argmin()])


def _get_cluster_name(result: ClusteringResult, label: int) -> str:
    return artists.abbreviate_text(result.class_names[label]) if result.class_names else str(label)


def _create_legend_handle(marker: str, size: float, color: ColorType = "none") -> Line2D:
    edge_color = rcParams["text.color"] if color == "none" else "none"
    return Line2D([], [], linestyle="", marker=marker, markersize=size, mfc=color, mec=edge_color)
