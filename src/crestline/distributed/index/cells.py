"""A kd-tree that assigns rows to partitions, and lower bounds on the distance to a partition."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.kd_tree.boxes import compute_box_distances
from crestline.kernels.norms import Norm
from crestline.neighbors.deduplicate import group_equal_rows

_ROUNDING_FACTOR = 1 + 1e-9  # An index may sum a distance in another order than the bound does.

type KeyColumns = Sequence[Any] | NDArray[Any]  # Most significant column first.


def compare_lexicographically(first: KeyColumns, second: KeyColumns) -> BoolArray:
    """Return whether each row of `first` is strictly less than its row of `second`."""
    less = first[0] < second[0]
    tied = first[0] == second[0]
    for left, right in zip(first[1:], second[1:], strict=True):
        if not tied.any():
            break
        less |= tied & (left < right)
        tied &= left == right
    return less


def count_preceding(
    columns: KeyColumns, queries: KeyColumns, order: IntArray | None = None
) -> IntArray:
    """Return `np.searchsorted` over several key columns, with `order` as its `sorter`."""
    size = len(columns[0])
    counts = np.zeros(len(queries[0]), np.int64)
    for bit in reversed(range(size.bit_length())):
        candidates = np.minimum(counts + (1 << bit), size)
        last = candidates - 1 if order is None else order[candidates - 1]
        precedes = compare_lexicographically([column[last] for column in columns], queries)
        counts = np.where(precedes, candidates, counts)
    return counts


class CellTree(NamedTuple):
    """A kd-tree with one leaf per partition. Partitions `a` to `b` split at `(a + b) // 2`.

    A split compares one axis and then the whole row, so that many equal values on the axis cannot
    unbalance it. Equal rows are always in the same cell.
    """

    axes: IntArray  # Entry `i` is the split before partition `i`; entry 0 is unused.
    pivots: NDArray[Any]  # Shape (n_partitions, n_features).

    @classmethod
    def from_sample(cls, sample: NDArray[Any], cell_count: int) -> Self:
        """Build cells that divide the distinct rows of `sample` evenly, at least one to each."""
        tree = cls(np.zeros(cell_count, int), sample[:cell_count].copy())

        def split_range(rows: NDArray[Any], start: int, stop: int) -> None:
            if stop - start == 1:
                return
            middle = (start + stop) // 2
            # Quantiles ignore outliers, and halving keeps their difference finite.
            low, high = np.quantile(rows, [0.05, 0.95], axis=0, method="nearest") / 2
            axis = tree.axes[middle] = np.argmax(high - low)
            rows = rows[group_equal_rows(np.column_stack([rows[:, axis], rows])).first_row]
            left_count = len(rows) * (middle - start) // (stop - start)
            tree.pivots[middle] = rows[left_count]
            split_range(rows[:left_count], start, middle)
            split_range(rows[left_count:], middle, stop)

        split_range(sample, 0, cell_count)
        return tree

    def assign_rows(self, keys: NDArray[Any]) -> Iterator[tuple[int, IntArray]]:
        """Yield each non-empty cell and the indices of its rows, both in ascending order."""
        stack = [(0, len(self.axes), np.arange(len(keys)))]
        while stack:
            start, stop, rows = stack.pop()
            if len(rows) and stop - start == 1:
                yield start, rows
            elif len(rows):
                middle = (start + stop) // 2
                axis = self.axes[middle]
                pivot = self.pivots[middle]
                values = keys[:, axis][rows]
                is_left = values < pivot[axis]
                tied = np.flatnonzero(values == pivot[axis])
                is_left[tied] = compare_lexicographically(keys[rows[tied]].T, pivot)
                stack.append((middle, stop, rows.compress(~is_left)))
                stack.append((start, middle, rows.compress(is_left)))


class BoundingBoxes(NamedTuple):
    """The bounding box of each partition, in the coordinates on which the metric's norm acts."""

    norm: Norm | None  # None if the metric has no bound, so that no partition is pruned.
    low: FloatArray  # Shape (n_partitions, n_axes).
    high: FloatArray

    def compute_lower_bounds(
        self, coordinates: FloatArray, low: FloatArray, high: FloatArray
    ) -> FloatArray:
        """Return a lower bound on each row's distance to the box from `low` to `high`."""
        bounds = np.zeros(len(coordinates))
        if self.norm is not None:
            arrays = (np.require(a, np.float64, ["C", "W"]) for a in (coordinates, low, high))
            compute_box_distances(self.norm, *arrays, bounds)
        return bounds / _ROUNDING_FACTOR

    def find_rows_in_range(
        self, coordinates: FloatArray, radii: FloatArray, start: int, stop: int
    ) -> IntArray:
        """Return the rows whose radius reaches the box around partitions `start` to `stop - 1`."""
        low = self.low[start:stop].min(axis=0)
        high = self.high[start:stop].max(axis=0)
        return np.flatnonzero(self.compute_lower_bounds(coordinates, low, high) <= radii)

    def iterate_partitions_in_range(
        self, coordinates: FloatArray, radii: FloatArray, owner: int
    ) -> Iterator[tuple[int, IntArray]]:
        """Yield each partition except `owner` that some radius reaches, with those rows."""
        stack = [(0, len(self.low), np.arange(len(radii)), coordinates, radii)]
        while stack:
            start, stop, rows, coordinates, radii = stack.pop()
            if not start <= owner < stop:
                kept = self.find_rows_in_range(coordinates, radii, start, stop)
                rows = rows[kept]
                coordinates = coordinates[kept]
                radii = radii[kept]
            if len(rows) and stop - start > 1:
                middle = (start + stop) // 2
                stack.append((middle, stop, rows, coordinates, radii))
                stack.append((start, middle, rows, coordinates, radii))
            elif len(rows) and start != owner:
                yield start, rows
