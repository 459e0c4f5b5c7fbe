"""The index for points with few columns: one kd-tree serves every query."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crestline.arrays import FloatArray, IntArray
from crestline.kernels.kd_tree import nearest, within
from crestline.kernels.kd_tree.build import (
    KDTree,
    build_tree,
    gather_to_slots,
    reduce_over_nodes,
    unpack_occupied,
)
from crestline.kernels.kd_tree.traversal import allocate_stack
from crestline.kernels.norms import Euclidean, Norm
from crestline.kernels.parallel import parallel_for
from crestline.kernels.selection import allocate_candidate_buffers
from crestline.kernels.simd import VECTOR_WIDTH, allocate_aligned
from crestline.neighbors.directions import DirectionSpace
from crestline.neighbors.index import Index, NeighborCallback, Neighbors
from crestline.neighbors.kd_tree.components import BallConnector
from crestline.neighbors.kd_tree.pair_counts import count_points_within
from crestline.neighbors.kernel_sums.gaussian_grid import GaussianKernel, sum_dense_tiles

_MIN_LEAVES_PER_CHUNK = 8
_NEIGHBORS_PER_BLOCK = 1 << 17  # A block of results then stays in the processor's cache.


def convert_to_coordinates(X: ArrayLike) -> FloatArray:
    """Convert rows to the one array type that the kernels are compiled for."""
    return np.require(X, np.float64, ["C", "W", "E"])


class Geometry(NamedTuple):
    """A metric expressed as a norm on coordinates that are computed from the rows."""

    norm: type[Norm]
    embed: Callable[[Any], FloatArray] = convert_to_coordinates
    constants: tuple[float, ...] = ()
    # Coordinates are scaled to below 2^headroom: their squares then cannot overflow, and are as
    # far from underflow as possible.
    headroom: int = 400
    largest: float = 0.0  # Scale as for a coordinate this large, so that separate indexes agree.

    def create_norm(self, max_magnitude: float) -> Norm:
        """Create the norm, with a unit that suits coordinates up to `max_magnitude`."""
        exponent = math.frexp(max(max_magnitude, self.largest))[1]
        unit = math.ldexp(1.0, max(exponent - self.headroom, -1000))
        return self.norm(unit, np.array(self.constants, np.float64))


class KDTreeIndex(Index):
    def __init__(self, points: Any, weights: FloatArray, geometry: Geometry) -> None:
        self.points = points
        self.weights = weights
        self.geometry = geometry
        self.coordinates = geometry.embed(points)
        self.norm = geometry.create_norm(max(self.coordinates.max(), -self.coordinates.min()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.points, self.weights, self.geometry)  # The tree is rebuilt.

    @cached_property
    def tree(self) -> KDTree:
        return build_tree(self.coordinates, self.norm.unit)

    def release_search_structure(self) -> None:
        vars(self).pop("tree", None)

    @cached_property
    def _slot_weights(self) -> FloatArray:
        """The weights by slot, shape (leaves, 32), with 0 in the padding."""
        slots = gather_to_slots(self.tree, self.weights)
        padded = np.flatnonzero(self.tree.occupied != 2**VECTOR_WIDTH - 1)
        slots[padded] *= unpack_occupied(self.tree.occupied[padded])
        return slots

    def _build_query_tree(self, X: Any) -> tuple[KDTree, int]:
        """Return the tree of the queries and their count. With X=None they are the points."""
        if X is None:
            return self.tree, self.size
        coordinates = self.geometry.embed(X)
        return build_tree(coordinates, self.norm.unit), len(coordinates)

    def _reduce_radius(self, radius: float) -> float:
        """Convert a radius to a reduced distance; never 0, so a point is within its own ball."""
        return max(self.norm.to_reduced(float(radius)), math.ulp(0.0))

    def _run_search(
        self,
        kernel: Callable[..., None],
        leaf_count: int,
        title: str,
        scratch_shape: tuple[int, ...] = (VECTOR_WIDTH,),
    ) -> None:
        """Run `kernel(stack, scratch, start, stop)` over `leaf_count` leaves of queries."""

        def search_chunk(start: int, stop: int) -> None:
            kernel(allocate_stack(self.tree), allocate_aligned(scratch_shape), start, stop)

        parallel_for(search_chunk, leaf_count, min_chunk=_MIN_LEAVES_PER_CHUNK, title=title)

    def _search_k_nearest(
        self, queries: KDTree, output_rows: IntArray, out: Neighbors, start: int, stop: int
    ) -> None:
        k = out.indices.shape[1]
        max_count = k + k // 2 + 1
        nearest.find_k_nearest(
            self.norm,
            self.tree,
            queries,
            queries is self.tree,
            output_rows,
            (out.distances, out.indices),
            max_count,
            allocate_candidate_buffers(VECTOR_WIDTH, max_count + VECTOR_WIDTH),
            np.empty(VECTOR_WIDTH, np.int64),
            allocate_stack(self.tree),
            allocate_aligned((2, VECTOR_WIDTH)),
            start,
            stop,
        )

    def find_neighbors(self, k: int) -> Neighbors:
        return self.query(None, k)

    def query(self, X: Any, k: int) -> Neighbors:
        self.tree  # noqa: B018 (built here, on all threads, and not inside the first chunk)
        queries, count = self._build_query_tree(X)
        out = _allocate_neighbors(count, k)

        def search_chunk(start: int, stop: int) -> None:
            self._search_k_nearest(queries, queries.point_indices[start:stop], out, start, stop)

        parallel_for(
            search_chunk,
            len(queries.occupied),
            min_chunk=_MIN_LEAVES_PER_CHUNK,
            title="Finding neighbours",
        )
        return out

    def map_neighbors(self, k: int, callback: NeighborCallback) -> None:
        tree = self.tree

        def search_chunk(start: int, stop: int) -> None:
            is_occupied = unpack_occupied(tree.occupied[start:stop])
            point_indices = tree.point_indices[start:stop][is_occupied]
            output_rows = np.cumsum(is_occupied, dtype=np.int32).reshape(is_occupied.shape) - 1
            neighbors = _allocate_neighbors(len(point_indices), k)
            self._search_k_nearest(tree, output_rows, neighbors, start, stop)
            callback(point_indices, neighbors)

        parallel_for(
            search_chunk,
            len(tree.occupied),
            min_chunk=_MIN_LEAVES_PER_CHUNK,
            max_chunk=_NEIGHBORS_PER_BLOCK // (VECTOR_WIDTH * k) + 1,
            title="Finding neighbours",
        )

    def sum_weights_within(self, radius: float, X: Any = None) -> FloatArray:
        limit = self._reduce_radius(radius)
        is_unweighted = bool((self.weights == 1).all())
        if is_unweighted and X is None:
            return count_points_within(self.norm, self.tree, limit)
        queries, count = self._build_query_tree(X)
        out = np.empty(count)
        node_weights = reduce_over_nodes(self.tree, self._slot_weights, np.add)
        sources = self.norm, self.tree, self._slot_weights, node_weights, is_unweighted
        kernel = partial(within.sum_weights_within, *sources, queries, limit, out)
        self._run_search(kernel, len(queries.occupied), "Counting neighbours")
        return out

    def sum_gaussian_weights(self, width: float, tolerance: float, X: Any = None) -> FloatArray:
        queries, count = self._build_query_tree(X)
        out = np.empty(count)
        # Beyond this many widths, the total weight adds less than a tenth of the tolerance.
        truncation = math.sqrt(math.log(10 * max(self.weights.sum(), 1) / tolerance))
        blocks = np.arange(len(queries.occupied))
        rate = 0.0
        if type(self.norm) is Euclidean:
            gaussian = GaussianKernel(width / self.norm.unit, truncation, tolerance)
            blocks = sum_dense_tiles(self.tree, self.weights, queries, gaussian, out)
            rate = -1 / max(self._reduce_radius(width), 1e-308)
        if len(blocks):
            sources = self.norm, self.tree, self._slot_weights
            shape = float(width), rate, self._reduce_radius(truncation * width)
            kernel = partial(within.sum_gaussian_weights, *sources, queries, blocks, *shape, out)
            self._run_search(kernel, len(blocks), "Summing densities")
        return out

    def find_nearest_below(
        self, key: FloatArray | IntArray, limit: FloatArray | IntArray, X: Any = None
    ) -> tuple[FloatArray, IntArray]:
        keys = gather_to_slots(self.tree, key)
        queries, count = self._build_query_tree(X)
        limits = keys if limit is key and X is None else gather_to_slots(queries, limit)
        sources = self.norm, self.tree, keys, reduce_over_nodes(self.tree, keys, np.minimum)
        out = np.empty(count), np.empty(count, np.int32)
        kernel = partial(nearest.find_nearest_below, *sources, queries, limits, out)
        self._run_search(kernel, len(queries.occupied), "Linking rows", (5, VECTOR_WIDTH))
        return out

    def find_max_across_labels(
        self, labels: IntArray, values: FloatArray, radius: float
    ) -> FloatArray:
        tree = self.tree
        slot_labels = gather_to_slots(tree, labels)
        node_labels = reduce_over_nodes(tree, slot_labels, np.minimum)
        node_labels[node_labels != reduce_over_nodes(tree, slot_labels, np.maximum)] = -np.inf
        slot_values = gather_to_slots(tree, values)
        node_maxima = reduce_over_nodes(tree, slot_values, np.maximum)
        sources = self.norm, tree, slot_labels, node_labels, slot_values, node_maxima
        out = np.empty(self.size)
        kernel = partial(within.find_max_across_labels, *sources, self._reduce_radius(radius), out)
        self._run_search(kernel, len(tree.occupied), "Finding borders")
        return out

    @cached_property
    def _ball_connector(self) -> BallConnector:
        return BallConnector(self.norm, self.tree)

    def connect_overlapping_balls(
        self, radius: FloatArray, known: IntArray | None = None, greedy: bool = False
    ) -> IntArray:
        return self._ball_connector.find_components(radius, known, greedy)

    @cached_property
    def direction_space(self) -> DirectionSpace:
        return DirectionSpace(self.coordinates, self.norm.periods, self.norm.spherical)

    def _compute_distances(self, first: IntArray, second: IntArray, all_pairs: bool) -> FloatArray:
        pairs = [np.require(indices, np.int64, ["C", "W"]) for indices in (first, second)]
        out = np.empty((len(first), len(second) if all_pairs else 1))
        arguments = self.norm, self.coordinates, *pairs, all_pairs, out
        kernel = partial(nearest.compute_pair_distances, *arguments)
        min_chunk = 1 + 65_536 // (1 + out.shape[1] * self.coordinates.shape[1])
        parallel_for(kernel, len(out), min_chunk=min_chunk)
        return out

    def compute_pair_distances(self, first: IntArray, second: IntArray) -> FloatArray:
        return self._compute_distances(first, second, all_pairs=False).ravel()

    def compute_distance_matrix(self, rows: IntArray, columns: IntArray) -> FloatArray:
        return self._compute_distances(rows, columns, all_pairs=True)

    def select_points(self, indices: IntArray) -> Index:
        return KDTreeIndex(self.points[indices], self.weights[indices], self.geometry)


def _allocate_neighbors(count: int, k: int) -> Neighbors:
    return Neighbors(np.empty((count, k)), np.empty((count, k), np.int32))
