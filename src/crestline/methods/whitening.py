"""Local whitening: a linear map that shrinks the directions in which near neighbors differ.

Those directions vary within clusters (the lighting of a face, the slant of a digit), so distances
in the whitened space depend more on the directions that separate clusters.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.parallel import parallel_for
from crestline.kernels.projection import project_rows
from crestline.neighbors.brute_force.products import limit_blas_threads

type Points = NDArray[np.floating] | csr_array

MAX_COMPONENTS = 64
OFFSET_NEIGHBOR_COUNT = 5
_OVERSAMPLING = 32
_POWER_ITERATIONS = 3
_BLOCK_ROWS = 1024
_MAX_COORDINATE = 1e15  # Squared distances stay within the range of float32.
_SPHERE_HEIGHT = 0.3  # Relative to the root mean square norm of the whitened points.


class Whitening(NamedTuple):
    """An affine map under which the fitted sample has mean 0 and a root mean square norm of 1."""

    center: FloatArray  # Shape (n_features,).
    matrix: FloatArray  # Shape (n_features, n_components).

    def transform(self, points: Points) -> NDArray[np.float32]:
        """Project dense or CSR rows. Each result depends only on its own row.

        Distinct rows can have equal results. The shape is (n_rows, n_components).
        """
        result = np.empty((points.shape[0], self.matrix.shape[1]), np.float32)
        origin = np.zeros((1, self.matrix.shape[1]))
        project_rows(np.zeros((1, len(self.center))), self.center, self.matrix, origin)

        def project_block(start: int, stop: int) -> None:
            if issparse(points):
                block = points[start:stop] @ self.matrix + origin
            else:
                block = np.zeros((stop - start, self.matrix.shape[1]))
                rows = np.require(points[start:stop], np.float64, ["C", "W"])
                project_rows(rows, self.center, self.matrix, block)
            result[start:stop] = block.clip(-_MAX_COORDINATE, _MAX_COORDINATE)

        parallel_for(project_block, len(result), min_chunk=_BLOCK_ROWS, max_chunk=_BLOCK_ROWS)
        return result


def fit_whitening(points: Points, neighbor_indices: IntArray) -> Whitening:
    """Fit a whitening to a sample of at least two distinct points, and at most some thousands.

    `points` is dense or CSR, of shape (n_points, n_features). `neighbor_indices`, of shape
    (n_points, k), lists each point's nearest others in the sample; the first 5 are used.
    """
    points = points.astype(np.float64)
    unit = np.ldexp(1.0, np.frexp(abs(points).max())[1] - 1)  # A power of two is exact.
    points = points / unit
    center = np.asarray(points.mean(axis=0)).ravel()
    # Sparse rows are centered implicitly, which keeps them sparse.
    points, shift = (points, center) if issparse(points) else (points - center, 0 * center)
    with limit_blas_threads():
        axes = _find_principal_axes(points, shift)
        projected = points @ axes - shift @ axes
        offsets = projected[:, None] - projected[neighbor_indices[:, :OFFSET_NEIGHBOR_COUNT]]
        directions = normalize_rows(offsets.reshape(-1, axes.shape[1]))
        variances, rotation = np.linalg.eigh(directions.T @ directions)
        # Adding the mean variance keeps a direction without local variance from dominating.
        scaling = rotation / np.sqrt(variances + max(variances.mean(), 1e-12))
        scaling /= np.linalg.norm(projected @ scaling) / np.sqrt(len(projected))
        return Whitening(center * unit, np.ascontiguousarray(axes @ scaling / unit))


def project_to_sphere(whitened: NDArray[np.float32]) -> NDArray[np.float32]:
    """Map whitened rows one-to-one onto a unit hemisphere, in one more column.

    Far from the center only the direction matters, as under the cosine metric. That keeps rows of
    small norm from being everyone's neighbors.
    """
    heights = np.full((len(whitened), 1), _SPHERE_HEIGHT, np.float32)
    return normalize_rows(np.hstack([whitened, heights]))


def normalize_rows[T: np.floating](rows: NDArray[T]) -> NDArray[T]:
    """Return the rows scaled to unit length. A zero row stays zero."""
    norms = np.linalg.norm(rows, axis=1, keepdims=True)
    return rows / np.where(norms > 0, norms, 1)


def _find_principal_axes(points: Points, mean: FloatArray) -> FloatArray:
    """Return the leading axes of `points - mean`, by subspace iteration from a fixed start."""
    column_count = points.shape[1]
    if column_count <= MAX_COMPONENTS:
        return np.eye(column_count)
    basis = np.random.default_rng(0).standard_normal((column_count, MAX_COMPONENTS + _OVERSAMPLING))
    for _ in range(_POWER_ITERATIONS):
        # The product has zero column sums, so the transposed product needs no centering.
        basis = np.linalg.qr(points.T @ (points @ basis - mean @ basis)).Q
    projected = points @ basis - mean @ basis
    return basis @ np.linalg.eigh(projected.T @ projected).eigenvectors[:, -MAX_COMPONENTS:]
