"""Projections of points with many columns, or of distances, to two dimensions."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import dijkstra
from sklearn.decomposition import PCA

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.graph.force_layout import optimize_layout
from crestline.neighbors.index import Index
from crestline.visualization.result import Matrix
from crestline.visualization.sampling import sample_by_label

# Only landmarks are laid out by force; the other points are placed by a search among them.
MAX_GRAPH_LANDMARKS = 10_000
_MIN_GRAPH_LANDMARKS = 2_000
_MAX_SEARCHED_PAIRS = 1_000_000_000
_GRAPH_NEIGHBOR_COUNT = 12
_INTERPOLATION_NEIGHBOR_COUNT = 4
_EPOCH_COUNT = 200
_MAX_SCALING_LANDMARKS = 200
_MAX_LANDMARK_DISTANCES = 10_000_000
_MAX_PATH_NEIGHBOR_COUNT = 30


def project_principal_components(points: Matrix) -> tuple[FloatArray, FloatArray]:
    """Return two principal components, of shape (n_points, 2), and their variance fractions."""
    points = points.astype(np.float64)
    if not sparse.issparse(points):
        points -= points[0]
    magnitude = max(points.max(), -points.min())  # Squares near 1e±160 overflow or underflow.
    if magnitude == 0 or points.shape[0] < 2:
        return np.zeros((points.shape[0], 2)), np.zeros(2)
    points /= magnitude
    if sparse.issparse(points) and points.shape[0] == 2:
        points = sparse.csr_array(points).toarray()  # The solver needs more rows than components.
    analysis = PCA(2, random_state=0)
    return analysis.fit_transform(points) * magnitude, analysis.explained_variance_ratio_


def project_neighbor_graph(index: Index, point_labels: IntArray) -> FloatArray:
    """Return positions of shape (n_points, 2) in which nearest neighbors are near each other.

    `point_labels` only gives small clusters enough landmarks; it exerts no force.
    """
    target_size = max(_MAX_SEARCHED_PAIRS // index.size, _MIN_GRAPH_LANDMARKS)
    landmarks = sample_by_label(point_labels, min(target_size, MAX_GRAPH_LANDMARKS))[0]
    is_sample = len(landmarks) < index.size
    landmark_index = index.select_points(landmarks.astype(np.int32)) if is_sample else index
    neighbors = landmark_index.find_neighbors(min(_GRAPH_NEIGHBOR_COUNT, len(landmarks) // 5))

    # Ranks keep the global arrangement of the components, whatever their outliers.
    components = project_principal_components(landmark_index.points)[0]
    ranks = components.argsort(axis=0).argsort(axis=0)
    positions = np.ascontiguousarray(ranks * (20 / len(landmarks)), np.float64)
    optimize_layout(positions, neighbors.indices, _EPOCH_COUNT)
    if not is_sample:
        return positions

    nearby = positions[landmark_index.query(index.points, _INTERPOLATION_NEIGHBOR_COUNT).indices]
    # A landmark that is laid out far from the nearest one would pull the point into a gap.
    weights = 1 / (1 + np.square(nearby - nearby[:, :1]).sum(axis=2, keepdims=True)) ** 2
    weights *= np.random.default_rng(0).exponential(size=weights.shape)  # Separates equal means.
    return (weights * nearby).sum(axis=1) / weights.sum(axis=1)


def project_distances(index: Index) -> FloatArray:
    """Return positions of shape (n_points, 2) by landmark multidimensional scaling."""
    landmark_count = np.clip(_MAX_LANDMARK_DISTANCES // index.size, 10, _MAX_SCALING_LANDMARKS)
    landmarks = np.unique(np.linspace(0, index.size - 1, landmark_count).astype(np.int32))
    if sparse.issparse(index.points) and index.size > 1:
        distances = _compute_path_lengths(index, landmarks)
    else:
        distances = index.compute_distance_matrix(np.arange(index.size, dtype=np.int32), landmarks)
    magnitude = distances.max(where=np.isfinite(distances), initial=0)
    positions = np.zeros((index.size, 2))
    if magnitude == 0:
        return positions
    squares = np.minimum(distances / magnitude, 1) ** 2
    squares -= squares[landmarks].mean(axis=0)
    gram = -0.5 * (squares - squares.mean(axis=1, keepdims=True))
    eigenvalues, eigenvectors = np.linalg.eigh(gram[landmarks])
    for axis, rank in enumerate((-1, -2)):
        if eigenvalues[rank] > 1e-12 * eigenvalues[-1] > 0:
            positions[:, axis] = gram @ eigenvectors[:, rank] / np.sqrt(eigenvalues[rank])
    return positions * magnitude


def _compute_path_lengths(index: Index, landmarks: IntArray) -> FloatArray:
    """Return shortest paths of shape (n_points, n_landmarks): a graph stores no long distance."""
    distances, indices = index.find_neighbors(
        min(index.max_neighbor_count, _MAX_PATH_NEIGHBOR_COUNT)
    )
    row_starts = np.arange(0, indices.size + 1, indices.shape[1])
    graph = sparse.csr_array((distances.ravel(), indices.ravel(), row_starts), (index.size,) * 2)
    return dijkstra(graph, directed=False, indices=landmarks).T
