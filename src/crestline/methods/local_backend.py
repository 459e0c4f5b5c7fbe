"""The backend for data in memory: one partition, whose arrays are plain NumPy arrays."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.graph.forest import propagate_labels_down
from crestline.kernels.parallel import parallel_for
from crestline.kernels.sorting import gather_rows, invert_permutation
from crestline.methods import neighbor_stages
from crestline.methods.backend import (
    Arrays,
    Backend,
    DerivedPoints,
    Halo,
    InputRows,
    NeighborGraph,
    NeighborQuery,
    NeighborStage,
    RowBlock,
)
from crestline.methods.direction_centrality import boundaries
from crestline.methods.labels import (
    argsort_descending,
    compute_row_priorities,
    follow_pointers,
    select_representatives,
)
from crestline.methods.pair_sampling import LocalPairSampler
from crestline.methods.seeded_peaks.coarsening import Graph, coarsen_basins
from crestline.neighbors.deduplicate import UniquePoints
from crestline.neighbors.factory import build_unique_points
from crestline.neighbors.index import Index, Neighbors
from crestline.neighbors.metrics import Metric
from crestline.neighbors.precomputed import GraphIndex, MatrixIndex

_MAX_QUERY_BLOCK_ROWS = 4096  # Bounds the temporary arrays of a `NeighborQuery`.
_MAX_MATRIX_BLOCK_SIZE = 1 << 18
_MIN_POINTS_TO_RELEASE = 500_000
_MAX_PROBE_COUNT = 256  # For so few queries, a pass over all points costs less than k-means cells.


class LocalBackend(Backend):
    """A `Backend` over one in-memory index."""

    is_distributed = False

    def __init__(
        self, unique_points: UniquePoints, metric: Metric | None = None, device: str = "cpu"
    ) -> None:
        self.index, self.inverse_indices, self.first_rows = unique_points
        self.approximate = bool(self.index.approximate)
        # The metric of an index has the variances that were estimated from all rows.
        self.metric = (
            None if isinstance(self.index, GraphIndex) else getattr(self.index, "metric", metric)
        )
        self.device = device
        self.point_count = self.index.size
        self.row_count = len(self.inverse_indices)
        self.total_weight = float(self.index.weights.sum())
        self.max_neighbor_count = self.index.max_neighbor_count
        self.row_weights: FloatArray | None = None
        self.first_row_weights: FloatArray | None = None
        self.zero_weight_indices: IntArray = np.empty(0, np.int64)
        self.zero_weight_rows = None

    @classmethod
    def from_index(cls, index: Index, metric: Metric | None = None) -> Self:
        """Return a backend whose input rows are the points of `index`."""
        indices = np.arange(index.size)
        return cls(UniquePoints(index, indices, indices), metric)

    def set_row_weights(self, X: InputRows, weights: FloatArray, prefer_light_rows: bool) -> None:
        """Record the sample weights of the input rows `X`.

        With `prefer_light_rows`, the lightest row with a weight below 1 represents its point.
        """
        self.row_weights = weights.copy()
        self.zero_weight_indices = np.flatnonzero(weights == 0)
        if len(self.zero_weight_indices):
            self.zero_weight_rows = X[self.zero_weight_indices]
        if prefer_light_rows:
            priorities = compute_row_priorities(weights, prefer_light_rows)
            self.first_rows = select_representatives(
                self.inverse_indices, self.first_rows, priorities
            )
            self.first_row_weights = priorities[self.first_rows]

    @property
    def unique_points(self) -> UniquePoints:
        return UniquePoints(self.index, self.inverse_indices, self.first_rows)

    @property
    def has_squared_distances(self) -> bool:
        return self.index.has_squared_distances

    @property
    def coordinates(self) -> InputRows:
        return self.index.points

    @property
    def weights(self) -> FloatArray:
        return self.index.weights

    @property
    def point_indices(self) -> IntArray:
        return np.arange(self.point_count, dtype=np.int32)

    @property
    def point_ids(self) -> IntArray:
        return self.point_indices

    @cached_property
    def neighbor_radii(self) -> FloatArray | _LazyNeighborRadii:
        k = min(neighbor_stages.RADIUS_NEIGHBOR_COUNT, self.max_neighbor_count)
        if k < 1 or self._is_precomputed:
            return neighbor_stages.compute_neighbor_radii(self)
        return _LazyNeighborRadii(self.index, k)

    @property
    def _is_precomputed(self) -> bool:
        """Whether `index.points` holds distances, which `index.query` does not accept."""
        return isinstance(self.index, MatrixIndex | GraphIndex)

    def map_points[T](self, function: Callable[..., T], /, *arrays: object, **options: object) -> T:
        return function(*arrays, **options)

    def unzip_arrays(self, tuples: Arrays, length: int) -> Arrays:
        return tuple(tuples)

    def collect_points[T](
        self, function: Callable[..., T], /, *arrays: object, **options: object
    ) -> list[T]:
        return [function(*arrays, **options)]

    def reduce_points[T](
        self, function: Callable[..., T], results: object, /, **options: object
    ) -> T:
        return function([results], **options)

    def select_order_statistics(self, array: FloatArray, ranks: Sequence[int]) -> FloatArray:
        return (np.partition(array, ranks[0]) if len(ranks) == 1 else np.sort(array)).take(ranks)

    def gather_points(self, indices: IntArray, *arrays: NDArray[Any]) -> Arrays:
        return tuple(array[indices] for array in arrays)

    def gather_index(self, indices: IntArray) -> Index:
        return self.index if len(indices) == self.point_count else self.index.select_points(indices)

    def check_gathered_count(self, count: int, description: str) -> None:
        """Accept any count, because the points are already in memory."""

    def lookup_values(self, ids: IntArray, *arrays: NDArray[Any]) -> Arrays:
        return tuple(array.take(ids, axis=0) for array in arrays)

    def follow_pointers(self, parent_ids: IntArray) -> IntArray:
        return follow_pointers(parent_ids)

    def propagate_labels(self, order: IntArray, parent_ids: IntArray, labels: IntArray) -> IntArray:
        propagate_labels_down(order, parent_ids, labels)
        return labels

    def map_neighbors(self, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]) -> Arrays:
        return neighbor_stages.run_neighbor_stage(self.index, k, stage, dtypes)

    def build_neighbor_graph(
        self, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
    ) -> NeighborGraph:
        stage = neighbor_stages.append_neighbor_indices(stage)
        outputs = self.map_neighbors(k, stage, [*dtypes, (np.int32, (k,))])
        if self.point_count >= _MIN_POINTS_TO_RELEASE:  # The graph stages have the peak memory.
            self.index.release_search_structure()
        return NeighborGraph(outputs[-1], _EmptyHalo(), outputs[:-1])

    def query_points(self, indices: IntArray, k: int) -> Neighbors:
        if self._is_precomputed:
            neighbors = self._search_matrix(indices, self.point_indices, k + 1)
        elif len(indices) <= _MAX_PROBE_COUNT:
            neighbors = self.index.probe_neighbors(indices, k + 1)
        else:
            neighbors = self.index.query(self.index.points[indices], k + 1)
        return neighbor_stages.remove_self(neighbors, indices)

    def query_sample(self, indices: IntArray, k: int) -> Neighbors:
        if self._is_precomputed:
            return self._search_matrix(self.point_indices, indices, k)
        return self.gather_index(indices).query(self.index.points, k)

    def _search_matrix(self, queries: IntArray, candidates: IntArray, k: int) -> Neighbors:
        """Return each query point's `k` nearest, as positions in `candidates`."""
        distances = np.empty((len(queries), k))
        positions = np.empty((len(queries), k), np.int32)
        block_rows = _MAX_MATRIX_BLOCK_SIZE // len(candidates) + 1
        for start in range(0, len(queries), block_rows):
            rows = slice(start, start + block_rows)
            block = self.index.compute_distance_matrix(queries[rows], candidates)
            positions[rows] = np.argsort(block, axis=1, kind="stable")[:, :k]
            distances[rows] = np.take_along_axis(block, positions[rows], axis=1)
        return Neighbors(distances, positions)

    def compute_distances_from(self, index: int) -> FloatArray:
        return self.index.compute_distance_matrix(np.array([index]), np.arange(self.point_count))[0]

    def sum_weights_within(self, radius: float, rows: InputRows | None = None) -> FloatArray:
        return self.index.sum_weights_within(radius, rows)

    def sum_gaussian_weights(
        self, width: float, tolerance: float, rows: InputRows | None = None
    ) -> FloatArray:
        return self.index.sum_gaussian_weights(width, tolerance, rows)

    def find_nearest_higher(self, *keys: FloatArray) -> tuple[IntArray, FloatArray, IntArray]:
        order = argsort_descending(*keys)
        return order, *self.index.find_nearest_higher_rank(invert_permutation(order))

    def find_max_across_labels(
        self, labels: IntArray, array: FloatArray, radius: float
    ) -> FloatArray:
        return self.index.find_max_across_labels(labels, array, radius)

    def create_pair_sampler(self) -> LocalPairSampler:
        return LocalPairSampler(self.index)

    def estimate_direction_basis(self) -> tuple[FloatArray | None, int]:
        return self.index.direction_space.basis, self.index.direction_space.dimension

    def map_subset[T](
        self, mask: BoolArray, function: Callable[[Backend], tuple[T, FloatArray]]
    ) -> tuple[T, FloatArray]:
        values = np.full(self.point_count, np.nan)
        result, values[mask] = function(self.from_index(self.gather_index(np.flatnonzero(mask))))
        return result, values

    def sweep_boundaries(
        self, scores: FloatArray, thresholds: FloatArray, greedy: bool, sample: IntArray
    ) -> Iterator[boundaries.SweepStep]:
        return boundaries.sweep_boundaries(self.index, scores, thresholds, greedy, sample)

    def cut_at_boundaries(
        self, scores: FloatArray, threshold: float, greedy: bool
    ) -> boundaries.BoundaryClusters:
        return boundaries.cut_at_boundaries(self.index, scores, threshold, greedy)

    def coarsen_graph(
        self, graphs: Graph, root_ids: IntArray, halo: Halo, max_node_count: int
    ) -> tuple[Graph, IntArray]:
        return coarsen_basins(graphs, root_ids, max_node_count)

    def merge_points(self, root_ids: IntArray) -> DerivedPoints:
        roots, groups = np.unique(root_ids, return_inverse=True)
        X = (
            self.index.compute_distance_matrix(roots, roots)
            if self._is_precomputed
            else self.index.points[roots]
        )
        return self._derive_points(X, np.bincount(groups, self.weights), roots, groups)

    def move_points(self, coordinates: FloatArray) -> DerivedPoints:
        indices = self.point_indices
        return self._derive_points(coordinates, self.weights, indices, indices)

    def _derive_points(
        self, X: InputRows, weights: FloatArray, sources: IntArray, rows: IntArray
    ) -> DerivedPoints:
        """Index `X`, whose rows are the points `sources`. `rows` has each point's row of `X`."""
        assert self.metric is not None
        points = build_unique_points(
            X,
            weights,
            self.metric.name,
            self.metric.params,
            approximate=self.approximate,
            device=self.device,
        )
        return DerivedPoints(
            LocalBackend(points, self.metric, self.device),
            partial(np.take, indices=points.inverse_indices[rows], axis=0),
            sources[points.first_row].astype(np.int64).take,
        )

    def map_rows(
        self,
        function: Callable[..., NDArray[Any]],
        *arrays: NDArray[Any],
        dtype: DTypeLike,
        shape: tuple[int, ...] = (),
        zero_weight_values: Sequence[NDArray[Any] | None] = (),
    ) -> NDArray[Any]:
        expanded = [gather_rows(array, self.inverse_indices) for array in arrays]
        for array, replacement in zip(expanded, zero_weight_values, strict=False):
            if replacement is not None:
                array[self.zero_weight_indices] = replacement
        return np.asarray(function(RowBlock(0, self.row_weights), *expanded), dtype)

    def find_row_points(self, rows: IntArray) -> IntArray:
        return np.where(np.isin(rows, self.zero_weight_indices), -1, self.inverse_indices[rows])

    def query_rows(self, rows: InputRows, query: NeighborQuery) -> NDArray[Any]:
        distances, indices = self.index.query(rows, query.k)
        result = np.empty((len(indices), *query.shape), query.dtype)

        def evaluate_block(start: int, stop: int) -> None:
            values = (array[indices[start:stop]] for array in query.arrays)
            result[start:stop] = query.function(distances[start:stop], *values)

        parallel_for(evaluate_block, len(result), max_chunk=_MAX_QUERY_BLOCK_ROWS)
        return result

    def query_zero_weight_rows(self, query: NeighborQuery) -> NDArray[Any] | None:
        rows = self.zero_weight_rows
        return None if rows is None else self.query_rows(rows, query)


class _EmptyHalo:
    def extend_values(self, values: NDArray[Any]) -> NDArray[Any]:
        return values

    def extend_neighbors(self, neighbors: IntArray) -> IntArray:
        return neighbors

    def sum_to_owners(self, extended_values: NDArray[Any]) -> NDArray[Any]:
        return extended_values


class _LazyNeighborRadii:
    """Neighbor radii computed on first access, so that a few queries do not search all points."""

    def __init__(self, index: Index, k: int) -> None:
        self._index = index
        self._k = k
        self._radii = np.full((index.size, 2), np.nan)

    def __getitem__(self, indices: IntArray) -> FloatArray:
        missing = np.unique(indices[np.isnan(self._radii[indices]).any(axis=-1)])
        if len(missing):  # Threads may compute the same entries; they store equal values.
            distances = self._index.query(self._index.points[missing], self._k + 1).distances
            self._radii[missing] = distances[:, [1, -1]]
        return self._radii[indices]
