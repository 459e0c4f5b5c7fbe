"""The indexes for distances that the user computed: a whole matrix, or a sparse graph.

Each keeps its points' rows of the user's matrix as `points`, and each column's point, or -1, as
`column_to_point`. New rows have the same columns. A distance that is infinite, or not stored, is
*unknown*, and counts as larger than all others.
"""

from abc import abstractmethod
from functools import cached_property
from typing import NoReturn

import numpy as np
from scipy.sparse import csr_array, issparse
from scipy.sparse.csgraph import connected_components

from crestline.arrays import FloatArray, IntArray
from crestline.errors import DataError
from crestline.kernels.brute_force.heaps import NO_POINT
from crestline.kernels.sorting import argsort_stable, invert_permutation
from crestline.neighbors.brute_force.blocked_index import BlockedIndex
from crestline.neighbors.brute_force.scans import RankFilter
from crestline.neighbors.coordinates import Matrix
from crestline.neighbors.deduplicate import RowGroups, UniquePoints
from crestline.neighbors.directions import DirectionSpace
from crestline.neighbors.index import Index, Neighbors
from crestline.neighbors.neighbor_lists import (
    SparseLists,
    complete_point_lists,
    complete_query_lists,
    encode_pairs,
)

# An unknown distance counts as this multiple of the largest known one. A Gaussian whose width is a
# known distance then gives it no weight.
_FAR_FACTOR = 8
_MIN_REGULAR_FRACTION = 0.75  # In a k-NN graph, the shortest list over the median one.
_MIN_NEIGHBOR_COUNT = 15  # Short lists of a radius graph may be extended to this length.


class _PrecomputedIndex(BlockedIndex[Matrix]):
    def __init__(self, points: Matrix, weights: FloatArray, column_to_point: IntArray) -> None:
        self.points = points
        self.weights = weights
        self.column_to_point = column_to_point
        indices, first_columns = np.unique(column_to_point, return_index=True)
        self._point_to_column = first_columns[indices >= 0]

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.points, self.weights, self.column_to_point)

    def select_points(self, indices: IntArray) -> Index:
        new_indices = np.full(self.size + 1, -1, np.int32)
        new_indices[indices] = np.arange(len(indices))
        column_to_point = new_indices[self.column_to_point]
        return type(self)(self.points[indices], self.weights[indices], column_to_point)

    @cached_property
    def direction_space(self) -> DirectionSpace:
        raise DataError("Precomputed distances do not determine the directions to neighbours.")

    @cached_property
    def _far_distance(self) -> float:
        values = self.points.data if issparse(self.points) else self.points
        return _FAR_FACTOR * float(values.max(where=values < np.inf, initial=0)) or 1.0

    def _prepare_queries(self, X: Matrix | None) -> Matrix:
        if issparse(X):
            _raise_missing_pairs()
        return self.points if X is None else X

    def _replace_infinity(self, distances: FloatArray) -> FloatArray:
        """Return a float64 version of a fresh array, with unknown distances made finite."""
        distances = distances.astype(np.float64, copy=False)
        if distances.max(initial=0) == np.inf:
            distances[distances == np.inf] = self._far_distance
        return distances

    def _compute_block(self, queries: Matrix, indices: IntArray, points: IntArray) -> FloatArray:
        columns = self._point_to_column[points]
        if (np.diff(columns) == 1).all():  # A slice is several times as fast.
            return self._replace_infinity(queries[indices, columns[0] : columns[-1] + 1])
        return self._replace_infinity(queries[np.ix_(indices, columns)])

    def _convert_to_lists(self, graph: csr_array) -> SparseLists:
        rows = np.repeat(np.arange(graph.shape[0]), np.diff(graph.indptr))
        return SparseLists(graph.shape[0], rows, self.column_to_point[graph.indices], graph.data)

    def _search_matrix(self, X: Matrix | None, k: int) -> Neighbors:
        """Return the nearest in dense rows, with infinity and -1 for unknown distances."""
        distances, indices = BlockedIndex._find_k_nearest(self, X, k)
        matrix = self.points if X is None else X
        is_unknown = np.take_along_axis(matrix, self._point_to_column[indices], 1) == np.inf
        distances[is_unknown] = np.inf
        indices[is_unknown] = -1
        order = np.argsort(distances, axis=1, kind="stable")  # A new row may be farther than far.
        distances = np.take_along_axis(distances, order, 1)
        return Neighbors(distances, np.take_along_axis(indices, order, 1))

    @abstractmethod
    def _find_known_neighbors(self, k: int) -> Neighbors:
        """Return each point and its `k - 1` nearest, padded as by `SparseLists.take_nearest`."""

    def _find_k_nearest(self, X: Matrix | None, k: int) -> Neighbors:
        if X is None:
            lists = self._find_known_neighbors(k)
        elif issparse(X):
            lists = self._convert_to_lists(X).take_nearest(k)
        else:
            lists = self._search_matrix(X, k)
        if lists.indices.min() < 0:
            if X is None:
                complete_point_lists(lists, self._far_distance)
            else:
                complete_query_lists(lists, self._find_k_nearest(None, k), self._far_distance)
        return lists


class MatrixIndex(_PrecomputedIndex):
    def _compute_pairs(self, first: IntArray, second: IntArray) -> FloatArray:
        return self._replace_infinity(self.points[first, self._point_to_column[second]])

    def _find_known_neighbors(self, k: int) -> Neighbors:
        return self._search_matrix(None, k)

    def _search_cached_neighbors(
        self, rank_filter: RankFilter, distances: FloatArray, ranks: IntArray
    ) -> None:
        if self.points.max() < np.inf:  # Completed lists hold path lengths, not entries.
            super()._search_cached_neighbors(rank_filter, distances, ranks)


class GraphIndex(_PrecomputedIndex):
    """Each row stores itself and its nearest others. Other pairs are infinitely far apart."""

    @cached_property
    def _lists(self) -> SparseLists:
        return self._convert_to_lists(self.points)

    @cached_property
    def _symmetric_lists(self) -> SparseLists:
        lists = self._lists
        ends = np.append(lists.rows, lists.indices), np.append(lists.indices, lists.rows)
        return SparseLists(self.size, *ends, np.tile(lists.distances, 2))

    @cached_property
    def _sorted_pairs(self) -> tuple[IntArray, FloatArray]:
        lists = self._symmetric_lists
        pairs = encode_pairs(lists.rows, lists.indices)
        order = np.argsort(pairs)
        return pairs[order], lists.distances[order]

    @property
    def max_neighbor_count(self) -> int:
        counts = self._lists.counts - 1
        if counts.min() >= max(_MIN_REGULAR_FRACTION * np.median(counts), 1):
            return int(counts.min())
        return min(max(int(counts.max()), _MIN_NEIGHBOR_COUNT), self.size - 1)

    def _find_known_neighbors(self, k: int) -> Neighbors:
        lists = self._lists if self._lists.counts.min() >= k else self._symmetric_lists
        return lists.take_nearest(k)

    def query(self, X: Matrix, k: int) -> Neighbors:
        if issparse(X) and X.shape[0] == X.shape[1]:
            with_diagonal = add_zero_diagonal(X)  # The fitted graph itself may lack one.
            fitted = with_diagonal[self._point_to_column]
            if fitted.nnz == self.points.nnz and not (fitted != self.points).nnz:
                X = with_diagonal
        return super().query(X, k)

    def _compute_pairs(self, first: IntArray, second: IntArray) -> FloatArray:
        pairs, distances = self._sorted_pairs
        keys = encode_pairs(first, second)
        positions = np.minimum(np.searchsorted(pairs, keys), len(pairs) - 1)
        return np.where(pairs[positions] == keys, distances[positions], np.inf)

    def _compute_block(self, queries: Matrix, indices: IntArray, points: IntArray) -> FloatArray:
        if queries is self.points:
            return self._compute_pairs(indices[:, None], points)
        return super()._compute_block(queries, indices, points)

    def find_nearest_below(
        self, keys: FloatArray | IntArray, limits: FloatArray | IntArray, X: Matrix | None = None
    ) -> tuple[FloatArray, IntArray]:
        if X is not None and not issparse(X):
            return super().find_nearest_below(keys, limits, X)
        lists = self._symmetric_lists if X is None else self._convert_to_lists(X)
        distances = np.full(len(limits), np.inf)
        ranks = np.full(len(limits), NO_POINT, np.int32)
        permitted = np.flatnonzero(keys[lists.indices] < limits[lists.rows])
        np.minimum.at(distances, lists.rows[permitted], lists.distances[permitted])
        best = permitted[lists.distances[permitted] == distances[lists.rows[permitted]]]
        order = argsort_stable(keys)
        np.minimum.at(ranks, lists.rows[best], invert_permutation(order)[lists.indices[best]])
        nearest = np.where(ranks == NO_POINT, -1, order.take(ranks, mode="clip"))
        return distances, nearest.astype(np.int32)

    def sum_weights_within(self, radius: float, X: Matrix | None = None) -> FloatArray:
        _raise_missing_pairs()

    def sum_gaussian_weights(
        self, width: float, tolerance: float, X: Matrix | None = None
    ) -> FloatArray:
        _raise_missing_pairs()

    def find_max_across_labels(
        self, labels: IntArray, values: FloatArray, radius: float
    ) -> FloatArray:
        _raise_missing_pairs()


def _raise_missing_pairs() -> NoReturn:
    raise DataError(
        "This method requires the distance between any two rows, and a sparse precomputed graph "
        "has only each row's nearest. Pass the whole matrix, or use AutoPeaks or SeededPeaks."
    )


def add_zero_diagonal(graph: Matrix) -> csr_array:
    """Return a CSR copy that stores 0 on the diagonal, keeps other zeros, and drops infinities."""
    entries = graph.tocoo()
    diagonal = np.arange(graph.shape[0])
    is_kept = (entries.row != entries.col) & (entries.data < np.inf)
    ends = np.append(entries.row[is_kept], diagonal), np.append(entries.col[is_kept], diagonal)
    return csr_array((np.append(entries.data[is_kept], np.zeros(len(diagonal))), ends), graph.shape)


def build_precomputed_points(matrix: Matrix, weights: FloatArray | None) -> UniquePoints:
    """Index the rows of positive weight of a validated matrix or graph, merging those at 0."""
    row_count = matrix.shape[0]
    kept = np.arange(row_count) if weights is None else np.flatnonzero(weights)
    labels = _connect_zero_distances(
        matrix if len(kept) == row_count else matrix[np.ix_(kept, kept)]
    )
    _, firsts, inverse = np.unique(labels, return_index=True, return_inverse=True)
    groups = RowGroups(invert_permutation(np.argsort(firsts))[inverse], np.sort(firsts))
    first_row = kept[groups.first_row]
    inverse_indices = np.full(row_count, -1, np.int32)
    inverse_indices[kept] = groups.inverse_indices
    index = (GraphIndex if issparse(matrix) else MatrixIndex)(
        matrix if len(first_row) == row_count else matrix[first_row],
        groups.sum_weights(None if weights is None else weights[kept]),
        inverse_indices.copy(),
    )
    if len(weightless := np.flatnonzero(inverse_indices < 0)):
        inverse_indices[weightless] = index.query(matrix[weightless], 1).indices[:, 0]
    return UniquePoints(index, inverse_indices, first_row)


def _connect_zero_distances(matrix: Matrix) -> IntArray:
    row_count = matrix.shape[0]
    if issparse(matrix):
        entries = matrix.tocoo()
        ends = entries.row[entries.data == 0], entries.col[entries.data == 0]
    else:  # Equal rows all have their first 0 in the same column.
        ends = np.arange(row_count), matrix.argmin(axis=1)
    edges = csr_array((np.ones(len(ends[0]), bool), ends), (row_count, row_count))
    return connected_components(edges, directed=False)[1]
