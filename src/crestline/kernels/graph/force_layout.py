"""A two-dimensional layout of a neighbor graph, by stochastic gradient descent."""

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.compiler import compile_kernel

_NEGATIVE_SAMPLE_COUNT = 5
_MAX_STEP = 4.0


@compile_kernel
def optimize_layout(positions: FloatArray, neighbors: IntArray, epoch_count: int) -> None:
    """Move `positions`, of shape (n_points, 2), so that graph neighbors are near each other.

    The similarity of two positions at distance d is 1 / (1 + d²). Each edge of `neighbors`, of
    shape (n_points, k), raises it for its two ends and lowers it for a few random pairs. Farther
    neighbors are visited in fewer epochs. The result is deterministic.
    """
    point_count, neighbor_count = neighbors.shape
    random_state = 1
    for epoch in range(epoch_count):
        learning_rate = 1 - epoch / epoch_count
        for point in range(point_count):
            for rank in range(neighbor_count):
                if (epoch + point) % (1 + rank // 3):
                    continue
                neighbor = neighbors[point, rank]
                dx = positions[point, 0] - positions[neighbor, 0]
                dy = positions[point, 1] - positions[neighbor, 1]
                attraction = 2 * learning_rate / (1 + dx * dx + dy * dy)
                positions[neighbor, 0] += attraction * dx
                positions[neighbor, 1] += attraction * dy
                x = positions[point, 0] - attraction * dx
                y = positions[point, 1] - attraction * dy
                for _ in range(_NEGATIVE_SAMPLE_COUNT):
                    random_state = (random_state * 1664525 + 1013904223) & 0xFFFFFFFF
                    other = (random_state * point_count) >> 32
                    if other == point:
                        continue
                    dx = x - positions[other, 0]
                    dy = y - positions[other, 1]
                    squared_distance = dx * dx + dy * dy
                    repulsion = 2 / ((0.001 + squared_distance) * (1 + squared_distance))
                    x += learning_rate * min(max(repulsion * dx, -_MAX_STEP), _MAX_STEP)
                    y += learning_rate * min(max(repulsion * dy, -_MAX_STEP), _MAX_STEP)
                positions[point, 0] = x
                positions[point, 1] = y
