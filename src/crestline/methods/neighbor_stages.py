"""Running a `NeighborStage` on one index, and the stages that several methods use."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import DTypeLike

from crestline.arrays import IntArray
from crestline.methods.backend import Arrays, Backend, BlockFunction, NeighborStage, PointArray
from crestline.neighbors.index import Index, Neighbors

RADIUS_NEIGHBOR_COUNT = 10


def run_neighbor_stage(
    index: Index, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
) -> Arrays:
    """Return the outputs of `stage` for all points of `index`, one for each of `dtypes`."""
    outputs = tuple(np.empty(index.size, dtype) for dtype in dtypes)
    compute_block = stage(index)

    def store_block(offsets: IntArray, neighbors: Neighbors) -> None:
        for output, values in zip(outputs, compute_block(offsets, neighbors), strict=True):
            output[offsets] = values

    index.map_neighbors(k, store_block)
    return outputs


def append_neighbor_indices(stage: NeighborStage) -> NeighborStage:
    """Return `stage` with one more output: the neighbor indices, of shape (n_points, k)."""

    def create_extended_stage(index: Index) -> BlockFunction:
        compute_block = stage(index)
        return lambda offsets, neighbors: (*compute_block(offsets, neighbors), neighbors.indices)

    return create_extended_stage


def create_distance_stage(index: Index) -> BlockFunction:
    """Return a stage whose output is the neighbor distances, of shape (n_points, k)."""
    return lambda _, neighbors: (neighbors.distances,)


def compute_neighbor_radii(backend: Backend) -> PointArray:
    """Return each point's distances to its nearest and its tenth neighbor: (n_points, 2)."""
    k = min(RADIUS_NEIGHBOR_COUNT, backend.max_neighbor_count)
    if k < 1:
        return backend.map_points(lambda weights: np.zeros((len(weights), 2)), backend.weights)
    return backend.map_neighbors(k, _create_radius_stage, [(np.float64, (2,))])[0]


def _create_radius_stage(index: Index) -> BlockFunction:
    return lambda _, neighbors: (neighbors.distances[:, [0, -1]],)


def remove_self(neighbors: Neighbors, indices: IntArray) -> Neighbors:
    """Remove the points at `indices` from the results of a query for their own coordinates."""
    is_other = neighbors.indices != indices[:, None]
    is_other[is_other.all(axis=1), -1] = False  # Under some metrics other points are at distance 0.
    shape = len(indices), is_other.shape[1] - 1
    return Neighbors._make(array[is_other].reshape(shape) for array in neighbors)
