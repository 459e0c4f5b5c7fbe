"""Compact partitions, by k-means, for groups that overlap with no valley between them."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.kmeans import average_by_label, select_centers
from crestline.methods.auto_peaks.trees import TreeLayout, merge_by_ward

_MAX_ITERATIONS = 12
_TOLERANCE = 0.003  # The fraction of the points that may still change their center.
_MAX_CENTER_UPDATES = 80  # The iterations times the centers. Ward's start needs few for many.


class Centers(NamedTuple):
    """Cluster centers. A point can only join a center of its own group."""

    positions: FloatArray  # Shape (n_centers, n_columns).
    groups: IntArray

    def find_nearest(self, points: FloatArray, groups: IntArray, is_own: bool = True) -> IntArray:
        """Return each point's nearest center in its own group, or else outside it."""
        labels = np.zeros(len(points), np.int64)
        half_squares = np.vecdot(self.positions, self.positions) / 2
        costs = np.full(len(points), np.inf)
        products = self.positions @ points.T
        select_centers(products, half_squares, self.groups, groups, is_own, costs, labels)
        return labels


def compute_centroids(points: FloatArray, labels: IntArray) -> FloatArray:
    """Return the mean of the points of each label, or zeros for a label with none."""
    counts = np.bincount(labels)
    centroids = np.zeros((len(counts), points.shape[1]))
    average_by_label(points, labels, counts, centroids)
    return centroids


def fit_centers(
    points: FloatArray, parts: IntArray, groups: IntArray, counts: Sequence[int]
) -> Iterator[Centers]:
    """Yield a k-means solution for each of `counts`, started from Ward's tree of the `parts`.

    Each part lies in one of the `groups`. The parts are numbered from 0, and none is empty.
    """
    sizes = np.bincount(parts).astype(np.float64)
    part_groups = np.empty(len(sizes), np.int64)
    part_groups[parts] = groups
    layout = TreeLayout(merge_by_ward(compute_centroids(points, parts), sizes, part_groups))
    for count in counts:
        labels = layout.label_leaves(count)[parts]
        centers = Centers(compute_centroids(points, labels), np.empty(count, np.int64))
        centers.groups[labels] = groups
        for _ in range(min(_MAX_CENTER_UPDATES // count + 1, _MAX_ITERATIONS)):
            previous = labels
            labels = centers.find_nearest(points, groups)
            if np.count_nonzero(labels != previous) <= _TOLERANCE * len(labels):
                break
            average_by_label(
                points, labels, np.bincount(labels, minlength=count), centers.positions
            )
        yield centers
