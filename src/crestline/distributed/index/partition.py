"""Partitions of the points, and point IDs. `methods.backend` defines index, offset and ID."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.cells import BoundingBoxes, CellTree
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.runtime.tasks import Partitioned
from crestline.methods.backend import Arrays
from crestline.neighbors.index import Index

OFFSET_BITS = 40  # A point ID has the partition ID above this many bits of offset.


def pack_ids(partition_ids: int | IntArray, offsets: IntArray) -> IntArray:
    """Return point IDs. An offset of -1 gives -1."""
    shifted = np.asarray(partition_ids, np.int64) << OFFSET_BITS
    return shifted | offsets.astype(np.int64, copy=False)


def get_partition_ids(ids: IntArray) -> IntArray:
    return ids >> OFFSET_BITS


def get_offsets(ids: IntArray) -> IntArray:
    return ids & ((1 << OFFSET_BITS) - 1)


def take_rows(columns: Arrays, rows: IntArray | slice) -> Arrays:
    return tuple(column[rows] for column in columns)


def concatenate_columns(tables: list[Arrays] | tuple[Arrays, ...]) -> Arrays:
    """Concatenate the corresponding arrays of several tuples."""
    return tuple(map(np.concatenate, zip(*tables, strict=True)))


@dataclass(frozen=True)
class Partition:
    """The points of one cell, in index order."""

    partition_id: int
    index: Index
    point_indices: IntArray

    def get_ids(self, offsets: IntArray | None = None) -> IntArray:
        """Return the IDs of the points at `offsets`, or of all points."""
        offsets = np.arange(self.index.size) if offsets is None else offsets
        return pack_ids(self.partition_id, offsets)

    def take_points(self, offsets: IntArray) -> tuple[NDArray[Any], FloatArray]:
        """Return the coordinates and weights of the points at `offsets`."""
        return self.index.points[offsets], self.index.weights[offsets]

    def __sizeof__(self) -> int:
        # Dask spills by this estimate. A kd-tree stores the coordinates a second time.
        return 2 * self.index.points.nbytes + 48 * self.index.size


class PartitionedIndex(NamedTuple):
    """All points of a fit. The client holds only futures and a few numbers per partition."""

    partitions: Partitioned
    sizes: list[int]
    total_weight: float
    metric: GlobalMetric
    cells: CellTree
    boxes: BoundingBoxes

    @property
    def size(self) -> int:
        return sum(self.sizes)

    @property
    def partition_ids(self) -> range:
        return range(len(self.partitions))
