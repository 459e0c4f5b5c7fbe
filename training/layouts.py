"""Plane layouts of wide data in the manner of UMAP, which is how single cells often arrive.

Their classes are lumpy islands, unlike any that the shape generators draw.
"""

import numba
import numpy as np
from sklearn.decomposition import PCA

from crestline.arrays import FloatArray, IntArray
from crestline.neighbors.factory import build_unique_points

# The parameters of the attraction 1 / (1 + a·d^(2b)) for a minimum distance of 0.1, 0.3 and 0.5.
_CURVES = (1.577, 0.895), (0.992, 1.112), (0.583, 1.334)
_EPOCH_COUNT = 150
_REPULSION_COUNT = 5


def make_layout(rng: np.random.Generator, rows: FloatArray) -> FloatArray:
    """Return a position in the plane for each row."""
    index, inverse_indices, _ = build_unique_points(rows)
    k = min(rng.choice([14, 29]), index.size - 1)
    distances, neighbors = index.find_neighbors(k)
    excess = distances - distances[:, :1]
    low = np.zeros((index.size, 1))
    high = 3 * excess[:, -1:] + 1e-9
    for _ in range(12):  # Bisect for the bandwidth at which a point's weights sum to log₂ k.
        bandwidth = (low + high) / 2
        weights = np.exp(-excess / bandwidth)
        is_too_wide = weights.sum(axis=1, keepdims=True) > np.log2(k + 1)
        low = np.where(is_too_wide, low, bandwidth)
        high = np.where(is_too_wide, bandwidth, high)
    positions = PCA(2, random_state=0).fit_transform(index.points).astype(np.float64)
    positions *= 10 / np.abs(positions).max()
    _optimize_positions(positions, neighbors, weights, *_CURVES[rng.integers(3)], rng)
    return positions[inverse_indices]


@numba.njit(fastmath=True, cache=True)
def _optimize_positions(
    positions: FloatArray,
    neighbors: IntArray,
    weights: FloatArray,
    a: float,
    b: float,
    rng: np.random.Generator,
) -> None:
    for epoch in range(_EPOCH_COUNT):
        rate = 1 - epoch / _EPOCH_COUNT
        draws = rng.random(weights.shape)
        strangers = rng.integers(0, len(positions), 4099)
        draw_count = 0
        for point, rank in np.ndindex(*weights.shape):
            if draws[point, rank] > weights[point, rank]:
                continue
            for step in range(1 + _REPULSION_COUNT):
                draw_count += 1
                other = strangers[draw_count % 4099] if step else neighbors[point, rank]
                x = positions[point, 0] - positions[other, 0]
                y = positions[point, 1] - positions[other, 1]
                square = x * x + y * y + 1e-9
                power = a * np.float32(square) ** np.float32(b)
                force = 2 * b / (1 + power) * (1 / (square + 1e-3) if step else -power / square)
                for axis, offset in enumerate((x, y)):
                    shift = rate * min(max(force * offset, -4.0), 4.0)
                    positions[point, axis] += shift
                    positions[other, axis] -= 0 if step else shift
