"""The operations through which a driver accesses its data, in memory or on a Dask cluster.

The unique points are divided into partitions; `LocalBackend` has exactly one. A point has

- an *index*: its rank in the lexicographic order of all points, which breaks ties;
- an *offset*: its position in its partition's arrays, where indices ascend;
- an *ID*: a non-negative integer by which other points can refer to it. Locally it is the index.

A function that is applied to partitions must not modify its arguments, because Dask may run it
again, and must not capture the backend, because it is pickled.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike, NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.methods.direction_centrality.boundaries import BoundaryClusters, SweepStep
from crestline.methods.pair_sampling import PairSampler
from crestline.methods.seeded_peaks.coarsening import Graph
from crestline.neighbors.index import Index, Neighbors
from crestline.neighbors.metrics import Metric

# One value for each partition, usually an array with one entry per point: the value itself for a
# local fit, and a list of futures on Dask. Only the backend that created it may access it.
type PointArray = Any
# One entry per input row: a NumPy array for a local fit, and a lazy Dask array on Dask.
type RowArray = Any
# Validated input rows: a dense or sparse matrix for a local fit, and `InputChunks` on Dask.
type InputRows = Any
type Arrays = tuple[NDArray[Any], ...]
# Takes the offsets of a block of points and their neighbors; returns arrays for that block.
type BlockFunction = Callable[[IntArray, Neighbors], Arrays]
# Takes the index that the offsets refer to. Its block function may run on several threads.
type NeighborStage = Callable[[Index], BlockFunction]


class NeighborQuery(NamedTuple):
    """A computation on the `k` nearest fitted points of each query row.

    `function(distances, *values)` receives distances of shape (n_queries, k) and, for each of
    `arrays`, the neighbors' entries, of shape (n_queries, k, ...). It returns an array of `dtype`
    and of shape (n_queries, *shape).
    """

    k: int
    function: Callable[..., NDArray[Any]]
    arrays: tuple[PointArray, ...]
    dtype: DTypeLike = np.float64
    shape: tuple[int, ...] = ()


class RowBlock(NamedTuple):
    """Consecutive input rows."""

    first_row: int
    weights: FloatArray | None  # None if the fit has no `sample_weight`.


class Halo(Protocol):
    """The neighbors of each partition's points that are in other partitions. Locally, none."""

    def extend_values(self, values: PointArray) -> PointArray:
        """Append the halo points' entries to each partition's array."""

    def extend_neighbors(self, neighbors: PointArray) -> PointArray:
        """Append the halo points' neighbor lists to each partition's lists.

        On Dask one more row follows, for a sentinel that represents all points beyond the halo.
        """

    def sum_to_owners(self, extended_values: PointArray) -> PointArray:
        """Add the entries for halo points to those in the partitions that own the points."""


class NeighborGraph(NamedTuple):
    """The k-NN graph of all points."""

    neighbors: PointArray  # Shape (n_points, k): offsets into arrays extended by `halo`.
    halo: Halo
    outputs: tuple[PointArray, ...]  # Of the stage that ran during the search.


class DerivedPoints(NamedTuple):
    """Points that were computed from a backend's points, and the mapping back to those."""

    backend: Backend  # Its input rows are not those of the fit.
    lift: Callable[[PointArray], PointArray]  # Gives each original point its derived one's entry.
    get_original_indices: Callable[[IntArray], IntArray]  # Of a few derived points.
    is_identity: bool = False


class Backend(Protocol):
    """The unique points of a fit, their mapping to the input rows, and operations on them."""

    is_distributed: bool
    approximate: bool  # Whether neighbor searches are approximate.
    metric: Metric | None  # None if points cannot be derived, as for a sparse precomputed graph.
    point_count: int
    row_count: int
    total_weight: float
    max_neighbor_count: int
    first_rows: PointArray  # The input row that represents each point.
    # With `prefer_light_rows` and sample weights, that row's weight, capped at 1. Otherwise None.
    first_row_weights: PointArray | None
    zero_weight_rows: InputRows | None  # They are not points. None if there are none.

    @property
    def has_squared_distances(self) -> bool:
        """As `Index.has_squared_distances`."""

    @property
    def coordinates(self) -> PointArray:
        """Shape (n_points, n_features)."""

    @property
    def weights(self) -> PointArray:
        """The total sample weight of each point's rows."""

    @property
    def point_indices(self) -> PointArray:
        """Each point's index."""

    @property
    def point_ids(self) -> PointArray:
        """Each point's ID."""

    @property
    def neighbor_radii(self) -> PointArray:
        """Shape (n_points, 2); see `compute_neighbor_radii`. Only valid in a `NeighborQuery`."""

    # Computation on partitions.

    @abstractmethod
    def map_points(
        self, function: Callable[..., object], /, *arrays: PointArray, **options: object
    ) -> PointArray:
        """Apply `function(*arrays, **options)` to each partition."""

    @abstractmethod
    def unzip_arrays(self, tuples: PointArray, length: int) -> tuple[PointArray, ...]:
        """Split the result of a function that returned a tuple for each partition."""

    @abstractmethod
    def collect_points[T](
        self, function: Callable[..., T], /, *arrays: PointArray, **options: object
    ) -> list[T]:
        """Apply `function` as `map_points` does, and return each partition's small result."""

    @abstractmethod
    def reduce_points[T](
        self, function: Callable[..., T], results: PointArray, /, **options: object
    ) -> T:
        """Return `function(list of all partitions' results, **options)`, run on one worker."""

    def sum_points[T](
        self, function: Callable[..., T], /, *arrays: PointArray, **options: object
    ) -> T:
        """Return the sum of `function` over the partitions."""
        results: list[Any] = self.collect_points(function, *arrays, **options)
        return sum(results[1:], results[0])

    def sum_groups(self, labels: PointArray, group_count: int, values: PointArray) -> FloatArray:
        """Return the sum of `values` for each label. Points with label -1 are skipped."""
        totals = np.zeros(group_count)
        for groups, sums in self.collect_points(_sum_by_label, labels, values):
            totals[groups] += sums
        return totals

    @abstractmethod
    def select_order_statistics(self, array: PointArray, ranks: Sequence[int]) -> FloatArray:
        """Return the values at these zero-based ranks of the sorted values. NaN sorts last."""

    # Transfer of a few points to and from the caller.

    @abstractmethod
    def gather_points(self, indices: IntArray, *arrays: PointArray) -> Arrays:
        """Return each array's entries for the points at `indices`, in that order."""

    @abstractmethod
    def gather_index(self, indices: IntArray) -> Index:
        """Return an in-memory index of the points at `indices`, which must ascend."""

    def select_points(self, select: Callable[..., IntArray], *arrays: PointArray) -> Arrays:
        """Return the indices, ascending, and entries of the points at offsets `select(*arrays)`."""
        selections = self.collect_points(_take_selected, self.point_indices, *arrays, select=select)
        columns = [np.concatenate(parts) for parts in zip(*selections, strict=True)]
        order = np.argsort(columns[0])
        return tuple(column[order] for column in columns)

    def scatter_values(self, indices: IntArray, values: NDArray[Any], fill: float) -> PointArray:
        """Return an array with `values` at the points `indices`, and `fill` at all others."""
        return self.map_points(
            _scatter_values, self.point_indices, indices=indices, values=values, fill=fill
        )

    def check_gathered_count(self, count: int, description: str) -> None:
        """Raise `ParameterError` if `count` items are too many to gather from the partitions."""

    # References between points.

    @abstractmethod
    def lookup_values(self, ids: PointArray, *arrays: PointArray) -> tuple[PointArray, ...]:
        """Return each array's entries at `ids`, of any shape. An ID of -1 gives any value."""

    @abstractmethod
    def follow_pointers(self, parent_ids: PointArray) -> PointArray:
        """Return the ID of each point's root. A root is its own parent."""

    @abstractmethod
    def propagate_labels(
        self, order: PointArray, parent_ids: PointArray, labels: PointArray
    ) -> PointArray:
        """Replace each int32 label of -1 by the parent's final label; `labels` is consumed.

        `order` lists each partition's offsets with parents before their children.
        """

    # Searches among the points.

    @abstractmethod
    def map_neighbors(
        self, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
    ) -> tuple[PointArray, ...]:
        """Run `stage` on each point's `k` nearest other points, and return its outputs.

        There is one output for each of `dtypes`; `(np.float64, (3,))` means three columns.
        """

    @abstractmethod
    def build_neighbor_graph(
        self, k: int, stage: NeighborStage, dtypes: Sequence[DTypeLike]
    ) -> NeighborGraph:
        """Run `map_neighbors`, and keep the neighbor lists."""

    @abstractmethod
    def query_points(self, indices: IntArray, k: int) -> Neighbors:
        """Return the `k` nearest other points of each of a few points. `indices` must ascend."""

    @abstractmethod
    def query_sample(self, indices: IntArray, k: int) -> tuple[PointArray, PointArray]:
        """Find each point's `k` nearest among the few points at `indices`, which must ascend.

        Returns their distances and their positions in `indices`, each of shape (n_points, k).
        """

    @abstractmethod
    def compute_distances_from(self, index: int) -> PointArray:
        """Return each point's distance from the point at `index`."""

    @abstractmethod
    def sum_weights_within(self, radius: float, rows: InputRows | None = None) -> PointArray:
        """As `Index.sum_weights_within`. `rows` is None or `zero_weight_rows`."""

    @abstractmethod
    def sum_gaussian_weights(
        self, width: float, tolerance: float, rows: InputRows | None = None
    ) -> PointArray:
        """As `Index.sum_gaussian_weights`. `rows` is None or `zero_weight_rows`."""

    @abstractmethod
    def find_nearest_higher(self, *keys: PointArray) -> tuple[PointArray, PointArray, PointArray]:
        """Rank the points by descending `keys`, then by index, and link each to a higher one.

        Returns each partition's offsets in rank order, and the distance to and ID of each point's
        nearest point of higher rank. The top point has infinity and -1.
        """

    @abstractmethod
    def find_max_across_labels(
        self, labels: PointArray, array: PointArray, radius: float
    ) -> PointArray:
        """As `Index.find_max_across_labels`."""

    # Stages whose distributed algorithm differs from the local one.

    @abstractmethod
    def create_pair_sampler(self) -> PairSampler:
        """Return a sampler of point pairs that does not depend on the partitioning."""

    @abstractmethod
    def estimate_direction_basis(self) -> tuple[FloatArray | None, int]:
        """Return `DirectionSpace.basis` and `DirectionSpace.dimension` for all the points."""

    @abstractmethod
    def map_subset[T](
        self, mask: PointArray, function: Callable[[Backend], tuple[T, PointArray]]
    ) -> tuple[T, PointArray]:
        """Run `function` on a backend that can search only the points in `mask`.

        Its second result, one float for each such point, is returned with NaN for the others.
        """

    @abstractmethod
    def sweep_boundaries(
        self, scores: PointArray, thresholds: FloatArray, greedy: bool, sample: IntArray
    ) -> Iterator[SweepStep]:
        """As `boundaries.sweep_boundaries`."""

    @abstractmethod
    def cut_at_boundaries(
        self, scores: PointArray, threshold: float, greedy: bool
    ) -> BoundaryClusters:
        """As `boundaries.cut_at_boundaries`."""

    @abstractmethod
    def coarsen_graph(
        self, graphs: PointArray, root_ids: PointArray, halo: Halo, max_node_count: int
    ) -> tuple[Graph, PointArray]:
        """As `coarsening.coarsen_basins`, for each partition's `create_directed_graph`."""

    # Derived points. These require `metric`.

    @abstractmethod
    def merge_points(self, root_ids: PointArray) -> DerivedPoints:
        """Move each point's weight to its root, which has the lowest index of its group."""

    @abstractmethod
    def move_points(self, coordinates: PointArray) -> DerivedPoints:
        """Replace the coordinates of the points."""

    # Input rows and new rows.

    @abstractmethod
    def map_rows(
        self,
        function: Callable[..., NDArray[Any]],
        *arrays: PointArray,
        dtype: DTypeLike,
        shape: tuple[int, ...] = (),
        zero_weight_values: Sequence[PointArray | None] = (),
    ) -> RowArray:
        """Return `function(RowBlock, *arrays expanded to rows)`, of shape (n_rows, *shape).

        A row of weight 0 has its nearest point's entries, except for the leading arrays that have
        a replacement in `zero_weight_values`. `function` may modify the expanded arrays.
        """

    def expand_to_rows(
        self, values: PointArray, dtype: DTypeLike, zero_weight_values: PointArray | None = None
    ) -> RowArray:
        """Return the entry of each input row's point."""
        return self.map_rows(
            lambda _, expanded: expanded,
            values,
            dtype=dtype,
            zero_weight_values=[zero_weight_values],
        )

    @abstractmethod
    def find_row_points(self, rows: IntArray) -> IntArray:
        """Return the point index of each of a few ascending rows; -1 for a row of weight 0."""

    @abstractmethod
    def query_rows(self, rows: InputRows, query: NeighborQuery) -> RowArray:
        """Evaluate `query` for new rows."""

    @abstractmethod
    def query_zero_weight_rows(self, query: NeighborQuery) -> PointArray | None:
        """Evaluate `query` for `zero_weight_rows`, as `zero_weight_values`; None without any."""


def sample_indices(point_count: int, max_count: int) -> IntArray:
    """Return a fixed random sample of indices, ascending. A fixed stride would alias on a grid."""
    if point_count <= max_count:
        return np.arange(point_count)
    return np.sort(np.random.default_rng(0).choice(point_count, max_count, replace=False))


def locate_points(point_indices: IntArray, indices: IntArray) -> tuple[IntArray, IntArray]:
    """Return the positions in `indices` of one partition's points, and those points' offsets."""
    offsets = np.searchsorted(point_indices, indices.astype(point_indices.dtype))
    positions = np.flatnonzero(point_indices.take(offsets, mode="clip") == indices)
    return positions, offsets[positions]


def _sum_by_label(labels: IntArray, values: FloatArray) -> tuple[IntArray, FloatArray]:
    sums = np.bincount(labels + 1, values)[1:].astype(np.float64, copy=False)
    groups = np.flatnonzero(sums)
    return groups, sums[groups]


def _take_selected(
    point_indices: IntArray, *arrays: NDArray[Any], select: Callable[..., IntArray]
) -> Arrays:
    offsets = select(*arrays)
    return point_indices[offsets].astype(np.int64), *(array[offsets] for array in arrays)


def _scatter_values(
    point_indices: IntArray, indices: IntArray, values: NDArray[Any], fill: float
) -> NDArray[Any]:
    result = np.full((len(point_indices), *values.shape[1:]), fill, values.dtype)
    positions, offsets = locate_points(point_indices, indices)
    result[offsets] = values[positions]
    return result
