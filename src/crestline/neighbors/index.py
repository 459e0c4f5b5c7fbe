"""The queries that a method may make about its data."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.norms import SquaredEuclidean
from crestline.neighbors.coordinates import Matrix
from crestline.neighbors.directions import DirectionSpace
from crestline.neighbors.kd_tree.components import connect_balls_blockwise, connect_balls_greedily


class Neighbors(NamedTuple):
    """Arrays of shape (queries, k), nearest first; equally near points are in index order."""

    distances: FloatArray
    indices: IntArray


NeighborCallback = Callable[[IntArray, Neighbors], object]


class Index(ABC):
    """Searches over *points*: distinct rows, each with a positive weight.

    Points are indexed in the lexicographic order of their rows, so a tie that goes to the lower
    index does not depend on the order of the input. Distances are in the user's units. `X` is
    always validated input of the kind that `fit` takes.
    """

    points: Any  # A dense or sparse row for each point, as the user passed it.
    weights: FloatArray  # (size,)
    approximate = False  # Whether `find_neighbors`, `map_neighbors` and `query` may miss points.

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def max_neighbor_count(self) -> int:
        """The largest `k` to pass to `find_neighbors`."""
        return self.size - 1

    @cached_property
    def has_squared_distances(self) -> bool:
        """Whether distances are proportional to squared Euclidean ones, as cosine's are."""
        return isinstance(getattr(self, "norm", None), SquaredEuclidean)

    @abstractmethod
    def map_neighbors(self, k: int, callback: NeighborCallback, /) -> None:
        """Call `callback(indices, their k nearest other points)` on blocks, from several threads.

        Blocks come in any order and in any size. `k` is from 1 to `size - 1`.
        """

    @abstractmethod
    def query(self, X: Matrix, k: int) -> Neighbors:
        """Return the `k` nearest points to each row of `X`. `k` is from 1 to `size`."""

    @abstractmethod
    def sum_weights_within(self, radius: float, X: Matrix | None = None) -> FloatArray:
        """Return the weight nearer than `radius` to each point (itself included) or row of `X`."""

    @abstractmethod
    def sum_gaussian_weights(
        self, width: float, tolerance: float, X: Matrix | None = None
    ) -> FloatArray:
        """Return `Σ w·exp(-(d/width)²)` at each point or row, within `tolerance·max(sum, 1)`."""

    @abstractmethod
    def find_nearest_below(
        self, keys: FloatArray | IntArray, limits: FloatArray | IntArray, X: Matrix | None = None, /
    ) -> tuple[FloatArray, IntArray]:
        """Return the distance to, and index of, each point's nearest `j` with `keys[j] < limit`.

        A tie goes to the lowest key. Where there is no such point, the result is infinity and -1.
        With `X`, its rows are the queries, and `limits` has an entry for each.
        """

    @abstractmethod
    def find_max_across_labels(
        self, labels: IntArray, values: FloatArray, radius: float
    ) -> FloatArray:
        """Return for each point the highest value within `radius` under another label, or -inf."""

    @abstractmethod
    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        """Return the distance from `first[p]` to `second[p]`, for each `p`."""

    @abstractmethod
    def compute_distance_matrix(self, rows: IntArray, columns: IntArray) -> FloatArray:
        """Return a block of the distance matrix, of shape (len(rows), len(columns))."""

    @abstractmethod
    def select_points(self, indices: IntArray, /) -> Index:
        """Return an index of only the points `indices`, which ascend; they are renumbered."""

    def release_search_structure(self) -> None:  # noqa: B027
        """Free what the next search can build again."""

    def find_neighbors(self, k: int) -> Neighbors:
        """Return every point's `k` nearest other points. `k` is from 1 to `size - 1`."""
        result = Neighbors(np.empty((self.size, k)), np.empty((self.size, k), np.int32))

        def store_block(indices: IntArray, block: Neighbors) -> None:
            result.distances[indices] = block.distances
            result.indices[indices] = block.indices

        self.map_neighbors(k, store_block)
        return result

    def probe_neighbors(self, indices: IntArray, k: int) -> Neighbors:
        """Return the exact `query` of a few points, without preparing for a search of all."""
        return self.query(self.points[indices], k)

    def find_nearest_higher_rank(self, rank: IntArray) -> tuple[FloatArray, IntArray]:
        """Return each point's nearest point of higher rank; rank 0 is the highest."""
        return self.find_nearest_below(rank, rank)

    def find_nearest_member(
        self, is_member: BoolArray, is_query: BoolArray
    ) -> tuple[FloatArray, IntArray]:
        """Return each query point's nearest member; other points get infinity and -1."""
        keys = np.where(is_member, np.arange(self.size), np.inf)
        return self.find_nearest_below(keys, np.where(is_query, np.inf, -np.inf))

    def connect_overlapping_balls(
        self, radii: FloatArray, known: IntArray | None = None, /, greedy: bool = False
    ) -> IntArray:
        """Label each point's component by one of its points, joining those with `d ≤ rᵢ + rⱼ`.

        A radius is finite, or -inf for a point that joins nothing. `known` is a result for radii
        that were no larger, and saves work. With `greedy`, points are visited by decreasing radius,
        and only those that are still alone add their edges; `known` is then None.
        """
        if greedy:
            return connect_balls_greedily(self.compute_distance_matrix, radii)
        return connect_balls_blockwise(self.compute_distance_matrix, radii, known)

    @cached_property
    def direction_space(self) -> DirectionSpace:
        """The directions from points to other points."""
        return DirectionSpace(self.points)
