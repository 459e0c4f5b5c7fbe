"""A kd-tree as flat arrays, and the kernels that build it."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from crestline.arrays import BoolArray, FloatArray, IntArray
from crestline.kernels.compiler import compile_inline, compile_kernel
from crestline.kernels.parallel import parallel_for
from crestline.kernels.simd import (
    VECTOR_WIDTH,
    allocate_aligned,
    broadcast_scalar,
    count_set_bits,
    load_vector,
    maximum,
    minimum,
    pack_mask,
    reduce_max,
    reduce_min,
    store_vector,
)
from crestline.kernels.sorting import gather_rows

# Nodes up to this size are split at an exact rank, so that their leaves are full.
_MAX_EXACT_SPLIT_SIZE = 8 * VECTOR_WIDTH
_MEDIAN_SAMPLE_SIZE = 31  # Larger nodes are split at the median of this many points.
_AXIS_SAMPLE_SIZE = 16  # The number of points from which the widest axis is estimated.
_CACHED_NODE_SIZE = 1 << 14  # The points of a node this small fit in the processor's cache.
_PIVOT_STRIDE = 7919  # A prime stride visits a sample in pseudorandom order.
_MINIMUM, _MAXIMUM, _SUM = range(3)


class KDTree(NamedTuple):
    """Node 0 is the root. A leaf has 32 slots; spare ones are padded with its first point."""

    coordinates: FloatArray  # (leaves, axes, 32)
    point_indices: IntArray  # (leaves, 32): each slot's row in the input
    occupied: IntArray  # (leaves,): a bit for each slot that is not padding
    child: IntArray  # (nodes,): the left child, which the right one follows; in a leaf, ~its index
    split_axis: IntArray  # (nodes,)
    split_value: FloatArray  # (nodes,): the left child lies at or below this
    low: FloatArray  # (nodes, axes): the corners of each node's bounding box
    high: FloatArray
    depth: int


def build_tree(points: FloatArray, unit: float) -> KDTree:
    """Build the tree of `points / unit`, shape (points, axes). Threads do not affect its shape."""
    count, axis_count = points.shape
    order = np.arange(count, dtype=np.int32)
    scratch = np.empty(count, np.int32)
    ranges = np.array([[0, count]])
    levels = []
    original_indices = None
    while len(ranges):
        if original_indices is None and _CACHED_NODE_SIZE < count <= _CACHED_NODE_SIZE * len(
            ranges
        ):
            # Make each node's points contiguous; `order` then refers to the copy.
            points = gather_rows(points, order)
            original_indices = order
            order = np.arange(count, dtype=np.int32)
        middles, axes, values = _split_level(points, order, scratch, ranges)
        levels.append((ranges, axes, values))
        halves = np.column_stack([ranges[:, 0], middles, middles, ranges[:, 1]])
        ranges = halves[axes >= 0].reshape(-1, 2)
    ranges, axes, values = (np.concatenate(arrays) for arrays in zip(*levels, strict=True))
    leaf_nodes = np.flatnonzero(axes < 0)
    leaf_nodes = leaf_nodes[np.argsort(ranges[leaf_nodes, 0])]
    child = 2 * np.cumsum(axes >= 0) - 1
    child[leaf_nodes] = ~np.arange(len(leaf_nodes))
    tree = KDTree(
        coordinates=allocate_aligned((len(leaf_nodes), axis_count, VECTOR_WIDTH)),
        point_indices=allocate_aligned((len(leaf_nodes), VECTOR_WIDTH), np.int32),
        occupied=(1 << (ranges[leaf_nodes, 1] - ranges[leaf_nodes, 0])) - 1,
        child=child,
        split_axis=axes,
        split_value=values / unit,
        low=np.empty((len(child), axis_count)),
        high=np.empty((len(child), axis_count)),
        depth=len(levels),
    )
    fill = partial(_fill_leaves, tree, points, 1 / unit, order, ranges, leaf_nodes)
    parallel_for(fill, len(leaf_nodes))
    if original_indices is not None:
        tree.point_indices.ravel()[:] = gather_rows(original_indices, tree.point_indices.ravel())
    _reduce_children(child, tree.low, _MINIMUM)
    _reduce_children(child, tree.high, _MAXIMUM)
    return tree


def _split_level(
    points: FloatArray, order: IntArray, scratch: IntArray, ranges: IntArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return each node's split position in `order`, split axis (-1 in a leaf) and split value."""
    splits = np.zeros(len(ranges), int), np.full(len(ranges), -1), np.zeros(len(ranges))

    def split_chunk(start: int, stop: int) -> None:
        keys = np.empty(_MAX_EXACT_SPLIT_SIZE + VECTOR_WIDTH)
        _split_nodes(points, order, scratch, keys, ranges, splits, start, stop)

    parallel_for(split_chunk, len(ranges), min_chunk=max(1, len(ranges) * 32_768 // len(order)))
    return splits


@compile_inline
def _find_widest_axis(points: FloatArray, order: IntArray, first: int, size: int) -> int:
    widest_axis = 0
    max_extent = -1.0
    for axis in range(points.shape[1]):
        low = np.inf
        high = -np.inf
        for i in range(_AXIS_SAMPLE_SIZE):
            point = order[np.uintp(first + (2 * i + 1) * size // (2 * _AXIS_SAMPLE_SIZE))]
            low = minimum(points[np.uintp(point), axis], low)
            high = maximum(points[np.uintp(point), axis], high)
        if high - low > max_extent:
            widest_axis = axis
            max_extent = high - low
    return widest_axis


@compile_inline
def _find_key_with_rank(keys: FloatArray, count: int, target_rank: int) -> int:
    """Return the index of the key of stable rank `target_rank`, by counting smaller keys."""
    store_vector(keys, count, broadcast_scalar(np.inf))
    lower_bound = -np.inf
    upper_bound = np.inf
    index = 0
    step = _PIVOT_STRIDE % count
    while True:
        index += step if index + step < count else step - count
        key = keys[index]
        if (lower_bound <= key) & (key <= upper_bound):
            rank = 0
            for offset in range(0, count, VECTOR_WIDTH):
                earlier = (1 << min(max(index - offset, 0), VECTOR_WIDTH)) - 1
                vector = load_vector(keys, offset)
                rank += count_set_bits(pack_mask(vector < key) | pack_mask(vector == key) & earlier)
            if rank == target_rank:
                return index
            lower_bound = key if rank < target_rank else lower_bound
            upper_bound = upper_bound if rank < target_rank else key


@compile_kernel
def _split_nodes(
    points: FloatArray,
    order: IntArray,
    scratch: IntArray,
    keys: FloatArray,
    ranges: IntArray,
    splits: tuple[IntArray, IntArray, FloatArray],
    start: int,
    stop: int,
) -> None:
    """Partition each node along its widest axis. `order` ascends in a node, and breaks ties."""
    middles, axes, values = splits
    for node in range(start, stop):
        first = ranges[node, 0]
        size = ranges[node, 1] - first
        if size <= VECTOR_WIDTH:
            continue
        axis = np.uintp(_find_widest_axis(points, order, first, size))
        if size <= _MAX_EXACT_SPLIT_SIZE:
            sample_size = size
            target_rank = (size + VECTOR_WIDTH - 1) // (2 * VECTOR_WIDTH) * VECTOR_WIDTH
        else:
            sample_size = _MEDIAN_SAMPLE_SIZE
            target_rank = _MEDIAN_SAMPLE_SIZE // 2
        stride = size // sample_size
        for i in range(sample_size):
            keys[i] = points[np.uintp(order[np.uintp(first + i * stride)]), axis]
        key_index = _find_key_with_rank(keys, sample_size, target_rank)
        split_value = keys[key_index]
        pivot = order[first + key_index * stride]

        left = right = np.uintp(first)
        for position in range(left, np.uintp(first + size)):
            point = order[position]
            value = points[np.uintp(point), axis]
            is_left = (value < split_value) | ((value == split_value) & (point < pivot))
            order[left] = scratch[right] = point
            left += np.uintp(is_left)
            right += np.uintp(not is_left)
        for position in range(left, np.uintp(first + size)):
            order[position] = scratch[position - left + np.uintp(first)]
        middles[node] = left
        axes[node] = axis
        values[node] = split_value


@compile_kernel
def _fill_leaves(
    tree: KDTree,
    points: FloatArray,
    scale: float,
    order: IntArray,
    ranges: IntArray,
    leaf_nodes: IntArray,
    start: int,
    stop: int,
) -> None:
    axis_count = points.shape[1]
    for leaf in range(start, stop):
        node = leaf_nodes[leaf]
        first = ranges[node, 0]
        for lane in range(VECTOR_WIDTH):
            point = order[first + lane if first + lane < ranges[node, 1] else first]
            tree.point_indices[leaf, lane] = point
            for axis in range(axis_count):
                tree.coordinates[leaf, axis, lane] = points[point, axis] * scale
        for axis in range(axis_count):
            values = load_vector(tree.coordinates, (leaf * axis_count + axis) * VECTOR_WIDTH)
            tree.low[node, axis] = reduce_min(values)
            tree.high[node, axis] = reduce_max(values)


@compile_kernel
def _reduce_children(child: IntArray, table: FloatArray, operation: int) -> None:
    """Fill each internal node's row of `table` from its children's rows."""
    for node in range(len(child) - 1, -1, -1):
        if child[node] >= 0:
            for column in range(table.shape[1]):
                left = table[child[node], column]
                right = table[child[node] + 1, column]
                extreme = maximum(right, left) if operation == _MAXIMUM else minimum(left, right)
                table[node, column] = left + right if operation == _SUM else extreme


def gather_to_slots(tree: KDTree, values: FloatArray | IntArray) -> FloatArray:
    """Rearrange one value for each point into the slots of the leaves, shape (leaves, 32)."""
    slots = allocate_aligned(tree.point_indices.shape)
    floats = np.asarray(values, np.float64)

    def gather_chunk(start: int, stop: int) -> None:
        floats.take(tree.point_indices[start:stop], out=slots[start:stop], mode="clip")

    parallel_for(gather_chunk, len(slots))
    return slots


def reduce_over_nodes(tree: KDTree, slots: FloatArray, ufunc: np.ufunc) -> FloatArray:
    """Return the `np.minimum`, `np.maximum` or `np.add` of the slots under each node."""
    leaf_values = ufunc.reduceat(slots.ravel(), np.arange(0, slots.size, VECTOR_WIDTH))
    return reduce_leaf_values(tree, leaf_values, ufunc)


def reduce_leaf_values(
    tree: KDTree, leaf_values: NDArray[np.number], ufunc: np.ufunc
) -> FloatArray:
    """Return `reduce_over_nodes` for one value in each leaf."""
    table = leaf_values.astype(np.float64).take(~tree.child, mode="clip")
    operation = {"minimum": _MINIMUM, "maximum": _MAXIMUM, "add": _SUM}[ufunc.__name__]
    _reduce_children(tree.child, table.reshape(-1, 1), operation)
    return table


def find_leaf_nodes(tree: KDTree) -> IntArray:
    """Return the node of each leaf, shape (leaves,)."""
    nodes = np.flatnonzero(tree.child < 0)
    return nodes[np.argsort(~tree.child[nodes])]


def unpack_occupied(occupied: IntArray) -> BoolArray:
    """Return which slots are not padding, shape (leaves, 32), given rows of `KDTree.occupied`."""
    return np.arange(VECTOR_WIDTH) < np.bitwise_count(occupied)[:, None]
