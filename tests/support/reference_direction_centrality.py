"""A quadratic reference for direction-centrality clustering, on the full distance matrix."""

import math
from types import SimpleNamespace

import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.spatial import ConvexHull, QhullError
from scipy.spatial.distance import cdist


def find_neighbors(distances, k):
    without_self = np.where(np.eye(len(distances), dtype=bool), np.inf, distances)
    return np.argsort(without_self, axis=1, kind="stable")[:, :k]


def compute_centrality(offsets, measure):
    """Return the score of one row, given the vectors to its neighbors."""
    k = len(offsets)
    unit_vectors = offsets / np.linalg.norm(offsets, axis=1, keepdims=True)
    if measure == "mean":
        return np.linalg.norm(unit_vectors.mean(axis=0))
    if measure == "angles":
        angles = sorted(math.atan2(y, x) for x, y in offsets)
        gaps = np.diff([*angles, angles[0] + 2 * np.pi])
        return k / ((k - 1) * 4 * np.pi**2) * np.sum((gaps - 2 * np.pi / k) ** 2)
    try:
        facets = unit_vectors[ConvexHull(unit_vectors).simplices]
    except QhullError:
        return np.inf
    if measure == "hull":
        facets = facets[:, 1:] - facets[:, :1]
    volumes = np.array([math.sqrt(abs(np.linalg.det(facet @ facet.T))) for facet in facets])
    return volumes.var() / (volumes.mean() ** 2 if measure == "hull" else 1)


def select_lowest(values, fraction):
    threshold = np.sort(values)[max(math.ceil(fraction * len(values) - 1e-9), 1) - 1]
    return (values <= threshold + 1e-12) & np.isfinite(values)


def compute_noise_scores(distances, k, denoise):
    neighbors = find_neighbors(distances, k)
    if denoise == "rknn":
        return -np.array([np.sum(neighbors == row) for row in range(len(neighbors))], float)
    radii = [distances[row, others[-1]] for row, others in enumerate(neighbors)]
    reachability = [
        sum(max(distances[i, j], radii[j]) for j in others) for i, others in enumerate(neighbors)
    ]
    density = k / np.array(reachability)
    return density[neighbors].mean(axis=1) / density


def link_points(distances, radii, greedy):
    """Return a component label for each ball."""
    is_linked = distances <= radii[:, None] + radii
    if not greedy:
        return connected_components(is_linked, directed=False)[1]
    labels = np.full(len(radii), -1)
    for row in np.argsort(-radii, kind="stable"):
        if labels[row] < 0:
            is_absorbed = np.isin(labels, labels[is_linked[row] & (labels >= 0)])
            labels[is_linked[row] | is_absorbed] = row
    return labels


def cut_at_ratio(distances, scores, ratio, linking="components"):
    """Return each row's label, whether it is interior, and its reach."""
    interior = select_lowest(scores, ratio)
    labels = np.zeros(len(scores), int)
    reach = np.zeros(len(scores))
    if interior.any():
        reach[interior] = distances[interior][:, ~interior].min(axis=1, initial=np.inf)
        radii = reach[interior] * (1 + 1e-9)
        components = link_points(distances[interior][:, interior], radii, linking == "greedy")
        labels = components[distances[:, interior].argmin(axis=1)]
    return labels, interior, reach


def fit_clusters(X, k, ratio, measure, linking="components", denoise=None, metric="euclidean"):
    points, inverse_indices = np.unique(X + 0.0, axis=0, return_inverse=True)
    distances = cdist(points, points, metric)
    kept = np.ones(len(points), bool)
    if denoise:
        kept = select_lowest(compute_noise_scores(distances, min(k, len(points) - 1), denoise), 0.9)
    points = points[kept]
    distances = distances[kept][:, kept]
    neighbors = find_neighbors(distances, min(k, len(points) - 1))
    scores = np.array(
        [compute_centrality(points[j] - points[i], measure) for i, j in enumerate(neighbors)]
    )

    def expand_to_rows(values, noise_value):
        by_point = np.full(len(kept), noise_value)
        by_point[kept] = values
        return by_point[inverse_indices.ravel()]

    labels, interior, reach = cut_at_ratio(distances, scores, ratio, linking)
    return SimpleNamespace(
        labels=expand_to_rows(labels, -1),
        interior=expand_to_rows(interior, False),
        reach=expand_to_rows(reach, 0.0),
        centrality=expand_to_rows(scores, np.nan),
    )
