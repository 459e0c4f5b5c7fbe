"""Corrections to automatically selected clusters, for what directions alone cannot show.

In a heavy tail, a few points are interior by chance and form tiny clusters, called fragments. A
frequently repeated row has no directions at all, although it is a cluster if it is isolated.
"""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from crestline.arrays import BoolArray, IntArray
from crestline.methods.backend import Backend, PointArray
from crestline.methods.neighbor_stages import RADIUS_NEIGHBOR_COUNT
from crestline.methods.prediction import OUTLIER_THRESHOLD, compute_outlier_scores

_EDGE_COUNT = 32  # Per point of a tiny cluster.
_MAX_RELATIVE_EDGE_LENGTH = 3  # Over the fifth neighbor's distance. A longer edge spans a gap.
_MAX_FRAGMENT_SIZE = 0.02  # Relative to the size of the median point's cluster.
_MIN_FRAGMENT_CONDUCTANCE = 0.03
_MIN_RELATIVE_WEIGHT = 10  # Of a repeated row, over the weight of the typical point.
_MAX_REPEATED_POINTS = 1000
MAX_POINTS_WITHOUT_INTERIOR = 12  # Twice the smallest neighbor count that is tried.


def merge_fragments(
    backend: Backend, labels: PointArray, cluster_count: int
) -> tuple[PointArray, int]:
    """Merge each tiny cluster that is not isolated into an adjacent cluster."""
    sizes = backend.sum_groups(labels, cluster_count, backend.map_points(np.ones_like, labels))
    median_size = np.quantile(sizes, 0.5, weights=sizes, method="inverted_cdf")
    is_small = np.append(sizes < _MAX_FRAGMENT_SIZE * median_size, False)  # The last is for noise.
    if not is_small.any():
        return labels, cluster_count
    points, sources = backend.select_points(lambda own: np.flatnonzero(is_small[own]), labels)
    distances, neighbors = backend.query_points(
        points, min(_EDGE_COUNT, backend.max_neighbor_count)
    )
    unique_neighbors, positions = np.unique(neighbors, return_inverse=True)
    targets = backend.gather_points(unique_neighbors, labels)[0][positions]
    is_short = distances <= _MAX_RELATIVE_EDGE_LENGTH * distances[:, 4, None]
    is_cut = is_short & (targets != sources[:, None]) & (targets >= 0)
    # As in `separation`, weighting by density discounts the edges that leave a sparse fringe.
    spacing = distances.mean(axis=1)
    density = np.maximum(spacing.min() / spacing, 1e-150) ** 2
    cut_weights = np.bincount(sources, density * is_cut.mean(axis=1), cluster_count)
    total_weights = np.bincount(sources, density, cluster_count)
    is_fragment = cut_weights > _MIN_FRAGMENT_CONDUCTANCE * total_weights
    edges = np.broadcast_to(sources[:, None], targets.shape)[is_cut], targets[is_cut]
    merged_count, merged = _merge_along_edges(*edges, is_fragment)
    return backend.map_points(np.append(merged, -1).take, labels), merged_count


def _merge_along_edges(
    sources: IntArray, targets: IntArray, is_fragment: BoolArray
) -> tuple[int, IntArray]:
    """Grow the other clusters into the fragments. Returns the count and each cluster's new label.

    Fragments that have no path to another cluster merge with each other.
    """
    count = len(is_fragment)
    roots = np.where(is_fragment, -1, np.arange(count))
    while (is_frontier := (roots[sources] < 0) & (roots[targets] >= 0)).any():
        pairs = np.column_stack([sources[is_frontier], roots[targets[is_frontier]]])
        pairs, edge_counts = np.unique(pairs, axis=0, return_counts=True)
        pairs = pairs[np.argsort(-edge_counts, kind="stable")]
        fragments, strongest = np.unique(pairs[:, 0], return_index=True)
        roots[fragments] = pairs[strongest, 1]
    resolved = np.flatnonzero(roots >= 0)
    is_unresolved = roots[sources] < 0
    ends = (
        np.append(resolved, sources[is_unresolved]),
        np.append(roots[resolved], targets[is_unresolved]),
    )
    return connected_components(coo_array((np.ones(len(ends[0])), ends), (count, count)), False)


def find_repeated_points(backend: Backend) -> IntArray:
    """Return the points that have many equal rows and are far from their neighbors."""
    count = backend.point_count
    if backend.total_weight < count + _MIN_RELATIVE_WEIGHT - 1:
        return np.empty(0, np.int64)
    if count <= MAX_POINTS_WITHOUT_INTERIOR:
        (weights,) = backend.gather_points(np.arange(count), backend.weights)
        return np.flatnonzero(weights >= _MIN_RELATIVE_WEIGHT)
    ranks = [count // 2, max(count - _MAX_REPEATED_POINTS, 0)]
    median, limit = backend.select_order_statistics(backend.weights, ranks)
    points, _ = backend.select_points(
        lambda own: np.flatnonzero((own >= _MIN_RELATIVE_WEIGHT * median) & (own > limit)),
        backend.weights,
    )
    if not len(points):
        return points
    distances, neighbors = backend.query_points(points, RADIUS_NEIGHBOR_COUNT)
    unique_neighbors, positions = np.unique(neighbors, return_inverse=True)
    radii = backend.query_points(unique_neighbors, RADIUS_NEIGHBOR_COUNT).distances[:, [0, -1]]
    return points[compute_outlier_scores(distances, radii[positions]) > OUTLIER_THRESHOLD]


def split_off_points(
    backend: Backend, labels: PointArray, cluster_count: int, points: IntArray
) -> tuple[PointArray, int]:
    """Make each of `points` a cluster. If there are few other points, they join the nearest."""
    if backend.point_count <= MAX_POINTS_WITHOUT_INTERIOR:
        nearest = backend.query_sample(points, 1)[1]
        return backend.map_points(np.ravel, nearest), len(points)
    new_labels = backend.scatter_values(points, cluster_count + np.arange(len(points)), -1)
    return backend.map_points(np.maximum, labels, new_labels), cluster_count + len(points)
