"""One figure with the clusters and the plots that explain them."""

from collections.abc import Callable, Sequence
from functools import partial

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from crestline.estimators.auto_peaks import AutoPeaks
from crestline.estimators.base import Estimator
from crestline.estimators.density_peaks import DensityPeaks
from crestline.estimators.seeded_peaks import SeededPeaks
from crestline.io.messages import format_count
from crestline.persistence.pipeline import Model
from crestline.preprocessing.frames import TableLike
from crestline.visualization.figures import artists
from crestline.visualization.figures.auto_peaks import tree
from crestline.visualization.figures.clusters import clusters, sizes
from crestline.visualization.figures.density_peaks import containment, decision_graph, gamma
from crestline.visualization.figures.direction_centrality import ratio_curve
from crestline.visualization.figures.heatmap import draw_heatmap, profile_features
from crestline.visualization.figures.seeded_peaks import confidence
from crestline.visualization.layout import Projection
from crestline.visualization.result import extract_result
from crestline.visualization.table import select_heatmap_features

_PANELS_HEIGHT = 6.2  # In inches.


def overview(
    model: Model,
    *,
    table: TableLike | None = None,
    columns: Sequence[str] | None = None,
    coordinates: ArrayLike | None = None,
    projection: Projection = "auto",
    title: str | None = None,
    figure: Figure | None = None,
) -> Figure:
    """Draw the clusters beside the plots that explain them.

    With `table`, or with more than two fitted columns, the `heatmap` goes below them.

    Parameters
    ----------
    model : estimator or Pipeline
        Any fitted Crestline estimator, or a Pipeline that ends in one.
    table
        As for `heatmap`.
    columns, coordinates, projection
        As for `clusters`.
    title : str, optional
        The name of the data.
    figure : Figure, optional
        An empty figure to resize and fill. Pass ``matplotlib.figure.Figure()`` to avoid pyplot,
        as a server or a thread should.

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> figure = plot.overview(DensityPeaks(2).fit([[0], [1], [2], [10], [11]]))
    >>> figure.axes[0].get_title("left")
    '2 clusters in 5 rows'
    """
    result = extract_result(model)
    noun = "class" if result.class_names else "cluster"
    cluster_count = format_count(len(result.nonempty_labels), noun)
    headline = f"{cluster_count} in {format_count(len(result.labels), 'row')}"
    panels: dict[str, Callable[..., Axes]] = {
        headline: partial(
            clusters, columns=columns, coordinates=coordinates, projection=projection
        ),
        **_choose_method_panels(result.estimator),
    }
    is_wide = len(panels) == 4
    mosaic, widths = ("abb;acd", [8, 3, 3]) if is_wide else ("ab;ac", [8, 5])
    profiles = None
    if table is not None or result.unique_points.index.points.shape[1] > 2:
        profiles = profile_features(result, table, columns if coordinates is None else None)
    heatmap_height = 0 if profiles is None else 1.2 + 0.21 * len(select_heatmap_features(profiles))

    figure = artists.create_figure() if figure is None else figure
    figure.set_size_inches(12 if is_wide else 11, _PANELS_HEIGHT + heatmap_height)
    figure.set_layout_engine("constrained", w_pad=0.08, h_pad=0.08)
    # Subfigures keep the heatmap's long tick labels from narrowing the panels above it.
    grid = (
        figure.add_gridspec(2, height_ratios=[_PANELS_HEIGHT, heatmap_height]) if profiles else None
    )
    upper = figure if grid is None else figure.add_subfigure(grid[0])
    axes = upper.subplot_mosaic(mosaic, width_ratios=widths, height_ratios=[3, 2]).values()
    titled_axes = {
        name: draw_panel(model, ax=ax)
        for ax, (name, draw_panel) in zip(axes, panels.items(), strict=True)
    }
    if profiles is not None and grid is not None:
        ax = draw_heatmap(profiles, figure.add_subfigure(grid[1]).add_subplot(), noun.title())
        titled_axes[f"Medians and shares by {noun}"] = ax
    for name, ax in titled_axes.items():
        ax.set_title(name, loc="left", size="medium", weight="bold")
    if title:
        figure.suptitle(artists.escape_text(title), x=0.01, ha="left", size="large")
    return figure


def _choose_method_panels(estimator: Estimator) -> dict[str, Callable[..., Axes]]:
    match estimator:
        case DensityPeaks():
            return {"Decision graph": decision_graph, "Sorted γ": gamma, "Containment": containment}
        case AutoPeaks():
            return {"Tree of peaks": tree, "Sizes": sizes}
        case SeededPeaks():
            return {"Confidence": confidence, "Sizes": sizes}
    return {"Clusters against ratio": ratio_curve, "Sizes": sizes}
