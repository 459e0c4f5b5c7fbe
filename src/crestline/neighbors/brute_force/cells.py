"""Partitioning dense points into k-means cells, so that a search can skip the distant ones."""

import math
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.parallel import parallel_for
from crestline.kernels.rows import sum_rows_by_label
from crestline.kernels.sorting import argsort_labels
from crestline.neighbors.brute_force.quantized_search import find_nearest_centers
from crestline.neighbors.brute_force.scaled_space import ScaledSpace
from crestline.neighbors.coordinates import Coordinates

_SAMPLES_PER_CELL = 32
_KMEANS_ITERATIONS = 4
# A point this many times as far from its centre as the cell's median would inflate the cell's
# radius, and is deferred to the next round.
_OUTLIER_RATIO = 1.5
_ROUND_COUNT = 3


class Cells(NamedTuple):
    """A partition of the points. A cell may be empty. Lengths are those of the scaled space."""

    centers: FloatArray  # (cells, columns), in the points' coordinates
    radii: FloatArray  # (cells,)
    members: list[IntArray]  # Ascending point indices, for each cell.
    point_to_cell: IntArray  # (points,)

    @property
    def sizes(self) -> IntArray:
        return np.bincount(self.point_to_cell, minlength=len(self.radii))


def group_by_label(labels: IntArray, label_count: int) -> list[IntArray]:
    """Return the ascending positions of each label from 0 to `label_count - 1`."""
    ends = np.cumsum(np.bincount(labels, minlength=label_count))
    return np.split(argsort_labels(labels, label_count), ends[:-1])


def choose_cell_size(point_count: int, min_cell_size: int) -> int:
    """With smaller cells, finding each point's centre would cost more than they save."""
    return max(min_cell_size, math.isqrt(point_count) // 2)


def build_cells(space: ScaledSpace, points: Coordinates, min_cell_size: int) -> Cells:
    """Return cells that depend on the points alone."""
    cell_size = choose_cell_size(len(points), min_cell_size)
    point_to_cell = np.empty(len(points), np.int32)
    center_distances = np.empty(len(points))
    centers = np.empty((0, points.shape[1]))
    remaining = np.arange(len(points))
    for _ in range(_ROUND_COUNT):
        new_centers = train_centers(space, points, remaining, cell_size)
        labels = find_nearest_centers(space, points, remaining, new_centers, 1)[:, 0]
        distances = compute_center_distances(space, points, remaining, new_centers, labels)
        center_distances[remaining] = distances
        point_to_cell[remaining] = labels + len(centers)
        centers = np.vstack([centers, new_centers])
        groups = group_by_label(labels, len(new_centers))
        medians = np.array([np.median(distances[group]) if len(group) else 0 for group in groups])
        remaining = remaining[distances > _OUTLIER_RATIO * medians[labels]]
        if not len(remaining):
            break
    radii = np.zeros(len(centers))
    np.maximum.at(radii, point_to_cell, center_distances)
    return Cells(centers, radii, group_by_label(point_to_cell, len(centers)), point_to_cell)


def train_centers(
    space: ScaledSpace, points: Coordinates, indices: IntArray, cell_size: int
) -> FloatArray:
    """Run k-means on a sample. Points are sorted, so evenly spaced ones are well spread."""
    count = -(-len(indices) // cell_size)
    sample = indices[:: max(len(indices) // (count * _SAMPLES_PER_CELL), 1)].copy()
    centers = points[sample[(2 * np.arange(count) + 1) * len(sample) // (2 * count)]]
    for _ in range(_KMEANS_ITERATIONS):
        labels = find_nearest_centers(space, points, sample, centers, 1)[:, 0]
        sums = np.zeros(centers.shape)  # Scaled, since a sum of the largest floats would overflow.
        sum_rows_by_label(points.rows, sample, labels, space.scale, sums)
        sizes = np.bincount(labels, minlength=count)
        centers[sizes > 0] = sums[sizes > 0] / sizes[sizes > 0, None] / space.scale
    return centers


def compute_center_distances(
    space: ScaledSpace, rows: Coordinates, indices: IntArray, centers: FloatArray, labels: IntArray
) -> FloatArray:
    """Return the scaled distance from row `indices[p]` to centre `labels[p]`."""
    distances = np.empty(len(indices))
    center_rows = Coordinates(centers)

    def compute_range(start: int, stop: int) -> None:
        distances[start:stop] = space.scale * rows.compute_pair_distances(
            space.euclidean_norm, indices[start:stop], center_rows, labels[start:stop]
        )

    parallel_for(compute_range, len(indices))
    return distances
