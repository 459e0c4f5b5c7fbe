"""The dendrogram of `AutoPeaks`."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from crestline.estimators.auto_peaks import AutoPeaks
from crestline.estimators.validation.parameters import check_count
from crestline.persistence.pipeline import Model
from crestline.visualization.dendrogram import (
    build_dendrogram,
    choose_leaf_count,
    count_cut_branches,
)
from crestline.visualization.figures import artists
from crestline.visualization.palette import GUIDE_COLOR, get_cluster_color
from crestline.visualization.result import get_estimator


def tree(model: Model, *, count: int | None = None, ax: Axes | None = None) -> Axes:
    """Draw the tree of peaks, cut at the model's number of clusters, each in its colour.

    Reading down, it shows which cluster splits next as ``n_clusters`` grows.
    Thicker branches hold more rows, and a leaf represents all the peaks under it.

    Parameters
    ----------
    model : AutoPeaks, or a Pipeline that ends in one
    count : int, optional
        How many leaves to draw. By default twice the clusters, from 24 to 200.
    ax : Axes, optional

    Examples
    --------
    >>> from crestline import AutoPeaks, plot
    >>> from sklearn.datasets import make_moons
    >>> model = AutoPeaks().fit(make_moons(300, noise=0.05, random_state=0)[0])
    >>> plot.tree(model).get_ylabel()
    'Clusters'
    """
    estimator = get_estimator(model, AutoPeaks, "tree")
    check_count("count", count)
    cut_depth = count_cut_branches(estimator)
    dendrogram = build_dendrogram(estimator, count or choose_leaf_count(estimator, cut_depth))
    children, x, depths, row_counts, peak_rows = dendrogram
    leaf_count = dendrogram.leaf_count
    ax = artists.prepare_axes(ax, "Peaks", "Clusters")

    nodes = np.arange(len(x))
    parents = nodes.copy()
    parents[children] = nodes[leaf_count:, None]
    parent_depths = np.append(depths[parents[:-1]], 0.5)
    is_crossed = (parent_depths < cut_depth) & (cut_depth < depths)
    labels = np.where(is_crossed, estimator.labels_[peak_rows], -1)
    for node in nodes[parent_depths > cut_depth][::-1]:
        labels[node] = labels[parents[node]]
    colors = np.array([GUIDE_COLOR if label < 0 else get_cluster_color(label) for label in labels])
    sizes = np.sqrt(row_counts / row_counts[-1])

    # A branch is gray above the cut, and has its cluster's color below it.
    split_depths = np.clip(cut_depth, parent_depths, depths)
    upper_lines = [[x[parents], x, x], [parent_depths, parent_depths, split_depths]]
    upper_colors = np.where(parent_depths < cut_depth, GUIDE_COLOR, colors)
    lower_lines = [[x, x], [split_depths, depths]]
    for lines, line_colors in ((upper_lines, upper_colors), (lower_lines, colors)):
        segments = list(np.transpose(lines))
        ax.add_collection(
            LineCollection(segments, colors=line_colors, lw=0.8 + 2.4 * sizes, capstyle="round")
        )
    leaves = nodes[:leaf_count]
    ax.scatter(x[leaves], depths[leaves], 6 + 90 * sizes[leaves], colors[leaves], lw=0, zorder=3)
    if cut_depth <= leaf_count:
        ax.axhline(cut_depth, color=GUIDE_COLOR, linestyle="--", linewidth=1, zorder=0)
        ax.scatter(x[is_crossed], np.full(cut_depth, cut_depth), 22, colors[is_crossed], zorder=3)
        roots = sorted(nodes[is_crossed & (labels >= 0)], key=labels.item)
        texts = [str(label) for label in labels[roots]]
        artists.draw_cluster_labels(ax, x[roots], np.full(len(roots), cut_depth), texts)
    ax.set(xticks=[], ylim=(1.04 * leaf_count + 0.6, 0.4))
    artists.set_integer_ticks(ax.yaxis)
    ax.spines["bottom"].set_visible(False)
    return ax
