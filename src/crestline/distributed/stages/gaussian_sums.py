"""Distributed Gaussian sums, through a lattice if the kernel is wider than the partitions.

Querying every partition in range would then be quadratic in their number. A Gaussian is the
convolution of two narrower ones (see `neighbors.kernel_sums`), so each partition evaluates its
points' sum at the nodes of a shared lattice, the node totals are exchanged, and each partition
evaluates the nodes' sum at its points. Both sums are ordinary index searches.
"""

import math
from itertools import product
from typing import NamedTuple

import numpy as np

from crestline.arrays import FloatArray, IntArray
from crestline.distributed.index.metric import GlobalMetric
from crestline.distributed.index.partition import Partition, PartitionedIndex, get_offsets, pack_ids
from crestline.distributed.index.queries import GaussianSumQuery
from crestline.distributed.index.routing import run_query
from crestline.distributed.index.values import RemoteLookup, send_to_owners
from crestline.distributed.runtime.tasks import Partitioned, collect_partitions, map_partitions
from crestline.methods.backend import Arrays
from crestline.neighbors.deduplicate import group_equal_rows

_MAX_DIMENSION = 3
_MAX_NODES_PER_POINT = 0.5  # With more, the kernel is narrow and few points reach other partitions.


class _Lattice(NamedTuple):
    """Nodes in cubic blocks. A point contributes only to its own block and the adjacent ones."""

    spacing: float
    block_side: int  # In nodes.
    dimension: int
    kernel_width: float  # Of each of the two narrower Gaussians.

    def compute_nodes(self, blocks: IntArray) -> FloatArray:
        """Return the node coordinates of `blocks`, which have shape (n_blocks, dimension)."""
        steps = np.indices((self.block_side,) * self.dimension).reshape(self.dimension, -1).T
        nodes = (blocks * self.block_side)[:, None] + steps
        return nodes.reshape(-1, self.dimension) * self.spacing


def sum_gaussian_weights(
    index: PartitionedIndex, width: float, tolerance: float, rows: Partitioned | None
) -> Partitioned:
    """Implement `Backend.sum_gaussian_weights`."""
    if rows is None and (lattice := _create_lattice(index, width, tolerance)):
        max_nodes = _MAX_NODES_PER_POINT * max(index.sizes)
        found = collect_partitions(
            _find_blocks, index.partitions, lattice=lattice, max_nodes=max_nodes
        )
        blocks = [entry for entry in found if entry is not None]
        if len(blocks) == len(found):
            return _sum_through_lattice(index, lattice, blocks, tolerance)
    return run_query(index, GaussianSumQuery.from_tolerance(index, width, tolerance), rows=rows)


def _create_lattice(index: PartitionedIndex, width: float, tolerance: float) -> _Lattice | None:
    dimension = index.boxes.low.shape[1]
    metric = index.metric.metric
    if metric.name != "euclidean" or not metric.is_native or dimension > _MAX_DIMENSION:
        return None
    # A spacing with few significant bits makes every node coordinate exact.
    mantissa, exponent = math.frexp(width * math.pi / (2 * math.sqrt(math.log(48 / tolerance))))
    spacing = math.ldexp(math.floor(mantissa * 32), exponent - 5)
    if not index.metric.max_coordinate / 2**45 < spacing < index.metric.max_coordinate * 2**45:
        return None
    radius = width * math.sqrt(math.log(50 * max(index.total_weight, 1) / tolerance) / 2)
    return _Lattice(spacing, math.ceil(radius / spacing), dimension, width / math.sqrt(2))


def _find_blocks(partition: Partition, lattice: _Lattice, max_nodes: float) -> IntArray | None:
    """Return the blocks to which a partition contributes, or None if they exceed `max_nodes`."""
    max_blocks = max_nodes / lattice.block_side**lattice.dimension
    blocks = np.floor(partition.index.points / np.float64(lattice.block_side * lattice.spacing))
    # The points are sorted, so most are in the same block as their predecessor.
    blocks = blocks[np.append(True, (blocks[1:] != blocks[:-1]).any(axis=1))]
    occupied = blocks[group_equal_rows(blocks).first_row].astype(np.int64)
    if len(occupied) > max_blocks:
        return None
    steps = np.array(list(product((-1, 0, 1), repeat=lattice.dimension)))
    adjacent = np.unique((occupied[:, None] + steps).reshape(-1, lattice.dimension), axis=0)
    return adjacent if len(adjacent) <= max_blocks else None


def _sum_through_lattice(
    index: PartitionedIndex, lattice: _Lattice, blocks: list[IntArray], tolerance: float
) -> Partitioned:
    count = len(index.partitions)
    numbers = group_equal_rows(np.concatenate(blocks)).inverse_indices.astype(np.int64)
    boundaries = np.cumsum(list(map(len, blocks)))[:-1]
    block_ids = np.split(pack_ids(numbers % count, numbers // count), boundaries)
    # The two sums, the spacing and the truncation each get a fraction of the tolerance. An error
    # at the nodes grows at most threefold, and every partition can contribute one.
    tables = map_partitions(
        _sum_at_nodes,
        index.partitions,
        blocks,
        block_ids,
        lattice=lattice,
        tolerance=tolerance / (16 * count),
    )
    totals = send_to_owners(tables, _sum_by_block, [int(numbers.max()) // count + 1] * count)
    node_totals = RemoteLookup(map_partitions(np.asarray, block_ids)).fetch_values(totals)
    options = {"lattice": lattice, "metric": index.metric, "tolerance": tolerance / 8}
    return map_partitions(_sum_at_points, index.partitions, blocks, node_totals, **options)


def _sum_at_nodes(
    partition: Partition, blocks: IntArray, block_ids: IntArray, lattice: _Lattice, tolerance: float
) -> Arrays:
    nodes = lattice.compute_nodes(blocks)
    sums = partition.index.sum_gaussian_weights(lattice.kernel_width, tolerance, nodes)
    return block_ids, sums.reshape(len(blocks), -1)


def _sum_by_block(table: Arrays, block_count: int) -> FloatArray:
    totals = np.zeros((block_count, table[1].shape[1]))
    np.add.at(totals, get_offsets(table[0]), table[1])
    return totals


def _sum_at_points(
    partition: Partition,
    blocks: IntArray,
    node_totals: FloatArray,
    lattice: _Lattice,
    metric: GlobalMetric,
    tolerance: float,
) -> FloatArray:
    quadrature_weight = lattice.spacing / lattice.kernel_width * math.sqrt(2 / math.pi)
    weights = node_totals.ravel() * quadrature_weight**lattice.dimension
    nonzero = np.flatnonzero(weights)
    if not len(nonzero):  # The weights are so small that every sum is within `tolerance` of 0.
        return np.zeros(partition.index.size)
    nodes = metric.build_index(lattice.compute_nodes(blocks)[nonzero], weights[nonzero])
    return nodes.sum_gaussian_weights(lattice.kernel_width, tolerance, partition.index.points)
