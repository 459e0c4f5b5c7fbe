"""Clustering by centroids: Lloyd's iteration and Ward's method, each within given groups."""

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel


@compile_kernel
def average_by_label(
    points: FloatArray, labels: IntArray, counts: IntArray, means: FloatArray
) -> None:
    """Set each row of `means` to the mean of its `counts` points. A row with none is unchanged."""
    for center in range(len(means)):
        for column in range(means.shape[1] if counts[center] else 0):
            means[center, column] = 0.0
    for row in range(len(points)):
        label = np.uint64(labels[row])
        weight = 1.0 / counts[label]
        for column in range(points.shape[1]):
            means[label, column] += weight * points[row, column]


@compile_kernel
def select_centers(
    products: FloatArray,
    half_squares: FloatArray,
    center_keys: IntArray,
    point_keys: IntArray,
    is_same_key: bool,
    costs: FloatArray,
    labels: IntArray,
) -> None:
    """Fill `labels` with each point's nearest center among those with its key, or with another.

    `products` (n_centers, n_points) are inner products, and `half_squares` half of the centers'
    squared norms. `costs` starts at infinity.
    """
    for center in range(len(products)):
        half_square = half_squares[center]
        key = center_keys[center]
        row = products[center]
        for point in range(len(labels)):
            cost = half_square - row[point]
            is_nearer = (cost < costs[point]) & ((point_keys[point] == key) == is_same_key)
            labels[point] += is_nearer * (center - labels[point])
            costs[point] = min(costs[point], cost if is_nearer else np.inf)


@compile_kernel
def merge_centroids(
    centroids: FloatArray, weights: FloatArray, groups: IntArray, costs: FloatArray, edges: IntArray
) -> None:
    """Fill `edges` with the pairs that Ward's method joins, within groups and then between them.

    `centroids` (n_nodes, n_columns), within the unit ball, and the positive `weights`, which sum to
    at most 1, are modified. `costs` starts at 0 and holds a lower bound for each node's next merge.
    """
    merge_count = 0
    while merge_count < len(edges):
        node = 0
        for other in range(len(costs)):
            if costs[other] < costs[node]:
                node = other
        nearest = node
        best_cost = np.inf
        for other in range(len(costs)):
            if other != node and weights[other] > 0:
                cost = 0.0
                for column in range(centroids.shape[1]):
                    offset = centroids[node, column] - centroids[other, column]
                    cost += offset * offset
                cost *= weights[node] / (weights[node] + weights[other]) * weights[other]
                cost += 4.0 * (groups[node] != groups[other])
                if cost < best_cost:
                    best_cost = cost
                    nearest = other
        if best_cost <= costs[node]:
            edges[merge_count, 0] = node
            edges[merge_count, 1] = nearest
            merge_count += 1
            weights[node] += weights[nearest]
            for column in range(centroids.shape[1]):
                offset = centroids[nearest, column] - centroids[node, column]
                centroids[node, column] += offset * (weights[nearest] / weights[node])
            weights[nearest] = 0.0
            costs[nearest] = np.inf
        costs[node] = best_cost
