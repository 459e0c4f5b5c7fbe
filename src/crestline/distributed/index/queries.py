"""The radius and k-NN searches of `Index`, as distributed queries."""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray
from crestline.distributed.index.cells import BoundingBoxes
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import (
    Partition,
    PartitionedIndex,
    concatenate_columns,
    take_rows,
)
from crestline.distributed.index.routing import Query
from crestline.methods.backend import Arrays
from crestline.neighbors.index import Neighbors


@dataclass
class RadiusQuery(Query[Any]):
    """`Index.sum_weights_within`."""

    radius: float
    title = "Counting neighbors"
    output_count = 1

    def evaluate_block(
        self, partition: Partition, state: Any, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        return (partition.index.sum_weights_within(self.radius, X),)

    def compute_bounds(self, results: Arrays, parameters: Arrays) -> FloatArray:
        return np.full(len(results[0]), self.radius)

    def merge_results(self, results: Arrays, remote_results: Arrays) -> Arrays:
        return (results[0] + remote_results[0],)


@dataclass
class GaussianSumQuery(RadiusQuery):
    """`Index.sum_gaussian_weights`."""

    width: float
    partition_tolerance: float
    title = "Summing densities"

    @classmethod
    def from_tolerance(cls, index: PartitionedIndex, width: float, tolerance: float) -> Self:
        """Allot half of `tolerance` to the partitions, and a tenth to points beyond the radius."""
        radius = width * math.sqrt(math.log(10 * max(index.total_weight, 1) / tolerance))
        return cls(radius, width, tolerance / (2 * len(index.partitions)))

    def evaluate_block(
        self, partition: Partition, state: Any, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        return (partition.index.sum_gaussian_weights(self.width, self.partition_tolerance, X),)


@dataclass
class MaxAcrossLabelsQuery(RadiusQuery):
    """`Index.find_max_across_labels`. The state is a partition's labels and values."""

    metric: GlobalMetric
    boxes: BoundingBoxes
    title = "Finding borders"

    def get_parameters(self, partition: Partition, state: Arrays) -> Arrays:
        return state

    def evaluate_block(
        self, partition: Partition, state: Arrays, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        if X is None:
            return (partition.index.find_max_across_labels(state[0], state[1], self.radius),)
        lower_bounds = bound_distances_to_rows(partition, X, self.metric, self.boxes)
        candidates = np.flatnonzero(lower_bounds <= self.radius)
        labels, values = concatenate_columns([parameters, take_rows(state, candidates)])
        combined = self.metric.build_index(np.concatenate([X, partition.index.points[candidates]]))
        return (combined.find_max_across_labels(labels, values, self.radius)[: len(X)],)

    def merge_results(self, results: Arrays, remote_results: Arrays) -> Arrays:
        return (np.maximum(results[0], remote_results[0]),)


def bound_distances_to_rows(
    partition: Partition, X: NDArray[Any], metric: GlobalMetric, boxes: BoundingBoxes
) -> FloatArray:
    """Return a lower bound on the distance from each of the partition's points to the rows `X`."""
    rows = metric.embed_rows(X)
    points = metric.embed_rows(partition.index.points)
    return boxes.compute_lower_bounds(points, rows.min(axis=0), rows.max(axis=0))


@dataclass
class NearestNeighborsQuery(Query[None]):
    """`Index.query`. The results are distances, IDs and indices, of shape (n_queries, k)."""

    k: int
    title = "Finding neighbors"
    output_count = 2

    def evaluate_block(
        self, partition: Partition, state: None, X: NDArray[Any] | None, parameters: Arrays
    ) -> Arrays:
        neighbors = partition.index.query(X, min(self.k, partition.index.size))
        return self.convert_neighbors(partition, neighbors)

    def convert_neighbors(self, partition: Partition, neighbors: Neighbors) -> Arrays:
        """Return `neighbors` as results, padded to `k` columns with infinity and -1."""
        padding = (0, 0), (0, self.k - neighbors.indices.shape[1])
        offsets = np.pad(neighbors.indices, padding, constant_values=-1)
        distances = np.pad(neighbors.distances, padding, constant_values=np.inf)
        return distances, partition.get_ids(offsets), partition.point_indices[offsets]

    def compute_bounds(self, results: Arrays, parameters: Arrays) -> FloatArray:
        return results[0][:, -1]

    def merge_results(self, results: Arrays, remote_results: Arrays) -> Arrays:
        combined = [np.hstack(pair) for pair in zip(results, remote_results, strict=True)]
        nearest = np.lexsort((combined[2], combined[0]))[:, : self.k]
        return tuple(np.take_along_axis(column, nearest, 1) for column in combined)
