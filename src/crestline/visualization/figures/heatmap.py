"""The heatmap of each feature's typical value in each cluster."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm

from crestline.description.profiles import ClusterProfiles
from crestline.persistence.pipeline import Model
from crestline.preprocessing.frames import TableLike
from crestline.visualization.figures import artists
from crestline.visualization.result import ClusteringResult, extract_result
from crestline.visualization.table import (
    build_feature_table,
    read_table,
    sample_table,
    select_heatmap_features,
)

_MAX_CLUSTER_COUNT = 30
_SATURATED_SCORE = 2
_MIN_CELL_POINTS = 22  # Narrower cells have no room for their values.


def heatmap(
    model: Model,
    table: TableLike | None = None,
    *,
    columns: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw each feature's median, or each category's share, in each of the first 30 clusters.

    Red is above the whole table and blue below it. Of more than 24 features, those that differ
    most between the clusters are drawn.

    Parameters
    ----------
    model : estimator or Pipeline
    table : data frame or dict of columns, optional
        The fitted rows in their own units, with any other columns. The default is the fitted data.
    columns : list of str, optional
        The names of the fitted columns. A data frame's own names are the default.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import DensityPeaks, plot
    >>> model = DensityPeaks(2).fit([[0], [1], [2], [10], [11]])
    >>> ax = plot.heatmap(model, {"age": [20, 21, 22, 60, 62]})
    >>> [text.get_text() for text in ax.texts]
    ['21', '61']
    """
    result = extract_result(model)
    profiles = profile_features(result, table, columns)
    if profiles is None:
        raise ValueError(
            "heatmap has no column of numbers or categories to draw. Pass the rows as table."
        )
    return draw_heatmap(profiles, ax, "Class" if result.class_names else "Cluster")


def profile_features(
    result: ClusteringResult, table: TableLike | None, columns: Sequence[str] | None
) -> ClusterProfiles | None:
    """Return the profiles of the fitted clusters, or None if they have no feature."""
    row_count = len(result.labels)
    data = build_feature_table(result, columns) if table is None else read_table(table, row_count)
    sample = sample_table(result, data, columns, None)
    if sample.describer is None or not sample.separations:
        return None
    labels = result.labels[sample.rows]
    profiles = sample.describer.describe(labels, sample.weights, result.class_names)
    return profiles if profiles.features and profiles.clusters else None


def draw_heatmap(profiles: ClusterProfiles, ax: Axes | None, x_label: str) -> Axes:
    features = select_heatmap_features(profiles)
    names = [artists.abbreviate_text(str(name)) for name in profiles.clusters[:_MAX_CLUSTER_COUNT]]
    if len(names) < len(profiles.clusters):
        x_label += f" (the first {len(names)} of {len(profiles.clusters):,})"
    ax = artists.prepare_axes(ax, x_label, "")
    scores = profiles.scores[: len(names), features].T
    norm = CenteredNorm(halfrange=_SATURATED_SCORE)
    image = ax.imshow(scores, "RdBu_r", norm, aspect="auto", interpolation="nearest")
    colorbar = ax.figure.colorbar(image, ax=ax, pad=0.01, fraction=0.03, ticks=[-2, 0, 2])
    colorbar.set_ticklabels(["low", "typical", "high"], size="small")
    ax.set_xticks(range(len(names)), map(artists.escape_text, names))
    if max(map(len, names)) * len(names) > 90:
        ax.tick_params(axis="x", labelrotation=40, labelrotation_mode="xtick")
    feature_names = (artists.abbreviate_text(profiles.features[index], 36) for index in features)
    ax.set_yticks(range(len(features)), map(artists.escape_text, feature_names), size="small")
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0)
    if ax.bbox.width * 72 / ax.figure.dpi < _MIN_CELL_POINTS * len(names):
        return ax
    for (row, cluster), score in np.ndenumerate(scores):
        value = float(profiles.values[cluster, features[row]])
        text = f"{value:.0%}" if profiles.is_fraction[features[row]] else _format_median(value)
        color = "white" if abs(score) > 0.6 * _SATURATED_SCORE else "black"
        if not np.isnan(value):
            ax.text(cluster, row, text, ha="center", va="center", size="x-small", color=color)
    return ax


def _format_median(value: float) -> str:
    if 1000 <= abs(value) < 1e6:
        return f"{value:,.0f}" if abs(value) >= 10_000 else f"{value:.0f}"
    return f"{value:z.3g}"
