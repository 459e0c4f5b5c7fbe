"""Statistics of partitions of a small sample."""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel


@compile_kernel
def count_joined_pairs(
    labels: IntArray, orders: IntArray, counters: IntArray, counts: FloatArray
) -> None:
    """Count the ordered pairs of points that both partitions `i` and `j` join, for `j >= i`.

    `labels` has a row for each partition, and `orders[i]` sorts `labels[i]`. `counters` has a 0
    for each label, and is left so. A point and itself are a pair.
    """
    partition_count, point_count = labels.shape
    for first in range(partition_count):
        order = orders[first]
        start = 0
        for stop in range(1, point_count + 1):
            if stop < point_count and labels[first, order[stop]] == labels[first, order[start]]:
                continue
            for second in range(first, partition_count):
                total = 0
                for position in range(start, stop):
                    label = np.uint32(labels[second, np.uint32(order[position])])
                    total += 2 * counters[label] + 1
                    counters[label] += 1
                for position in range(start, stop):
                    counters[np.uint32(labels[second, np.uint32(order[position])])] = 0
                counts[first, second] += total
            start = stop


@compile_kernel
def measure_triangles(
    points: FloatArray,
    centers: FloatArray,
    labels: IntArray,
    rivals: IntArray,
    own_squares: FloatArray,
    rival_squares: FloatArray,
    gap_squares: FloatArray,
) -> None:
    """Fill the squared distances between each point, its own center and a rival center."""
    for row in range(len(points)):
        own_total = rival_total = gap_total = 0.0
        for column in range(points.shape[1]):
            own = points[row, column] - centers[np.uint64(labels[row]), column]
            rival = points[row, column] - centers[np.uint64(rivals[row]), column]
            own_total += own * own
            rival_total += rival * rival
            gap_total += (own - rival) * (own - rival)
        own_squares[row] = own_total
        rival_squares[row] = rival_total
        gap_squares[row] = gap_total
