"""The instructions of the 8-bit scan that Numba does not generate from Python.

A *panel* holds the codes of `PANEL_SIZE` points, and a *group* those of `GROUP_SIZE` queries. Their
products then occupy 12 of AVX2's 16 registers.
"""

from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from crestline.kernels.simd import VECTOR_WIDTH

PANEL_SIZE = 16
GROUP_SIZE = 6
WORD_SIZE = 4  # The columns that one multiplication covers.
# The rows of a `terms` array, which has a column for each point or query.
STEP, SQUARED_NORM, ERROR, RADIUS = range(4)
# The layout of a sorted vector. Consecutive ranks are in consecutive AVX2 registers, so that
# `shift_ranks` only has to move lanes within one of the eight.
RANK_TO_LANE = tuple(rank % 8 * 4 + rank // 8 for rank in range(VECTOR_WIDTH))
_CACHE_LINE_BYTES = 64

intrinsic: Any = extending.intrinsic  # Numba's annotation includes the typing context.

_INT8, _INT16, _INT32, _INT64 = map(ir.IntType, (8, 16, 32, 64))
_BYTES = ir.VectorType(_INT8, 32)
_SHORTS = ir.VectorType(_INT16, 16)
_INTS = ir.VectorType(_INT32, 8)


def _make_indexer(context: Any, builder: Any, array_type: Any, value: Any) -> Any:
    """Return a function from a pointee type and indices to a pointer into the array."""
    array = context.make_array(array_type)(context, builder, value)

    def get_pointer(pointee: Any, *indices: Any) -> Any:
        offsets = [_INT64(index) if isinstance(index, int) else index for index in indices]
        pointer = cgutils.get_item_pointer(context, builder, array_type, array, offsets)
        return builder.bitcast(pointer, pointee.as_pointer())

    return get_pointer


def _make_indexers(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    """Return the arguments, with each array replaced by its indexer."""
    return [
        _make_indexer(context, builder, kind, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _broadcast_scalar(builder: Any, scalar: Any, count: int) -> Any:
    vector = ir.VectorType(scalar.type, count)(ir.Undefined)
    vector = builder.insert_element(vector, scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, count)([0] * count))


def _split_even_odd(builder: Any, vector: Any) -> list[Any]:
    count = vector.type.count
    masks = [ir.VectorType(_INT32, count // 2)(list(range(first, count, 2))) for first in (0, 1)]
    return [builder.shuffle_vector(vector, vector, mask) for mask in masks]


def _multiply_add_bytes(context: Any, builder: Any, unsigned: Any, signed: Any) -> Any:
    """Multiply 32 pairs of bytes, and add adjacent products into 16 shorts."""
    if "+avx2" in context.codegen().magic_tuple()[2].split(","):
        signature = ir.FunctionType(_SHORTS, [_BYTES, _BYTES])
        name = "llvm.x86.avx2.pmadd.ub.sw"
        function = cgutils.get_or_insert_function(builder.module, signature, name)
        return builder.call(function, [unsigned, signed])
    left = [builder.zext(half, _SHORTS) for half in _split_even_odd(builder, unsigned)]
    right = [builder.sext(half, _SHORTS) for half in _split_even_odd(builder, signed)]
    return builder.add(*map(builder.mul, left, right, strict=True))


def _add_adjacent_shorts(builder: Any, shorts: Any) -> Any:
    """Add 8 pairs of shorts into 32 bits. Shifts do this without moving data between lanes."""
    pairs = builder.bitcast(shorts, _INTS)
    shift = _INTS([16] * _INTS.count)
    return builder.add(builder.ashr(pairs, shift), builder.ashr(builder.shl(pairs, shift), shift))


@intrinsic
def accumulate_products(
    typing: Any, group: Any, panel: Any, offsets: Any, start: Any, stop: Any, products: Any
) -> Any:
    """Add the products of a group and a panel, over the words `start:stop`, to `products`.

    Sums wrap around in 16 bits, so they are right if their final values fit.

    group : uint8 of shape (GROUP_SIZE, padded columns)
    panel : int8 of shape (words, PANEL_SIZE * WORD_SIZE)
    offsets : int16 of shape (PANEL_SIZE * 2,), the initial values of the sums
    products : int32 of shape (GROUP_SIZE, PANEL_SIZE)
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arguments = _make_indexers(context, builder, signature, values)
        group, panel, offsets, start, stop, products = arguments
        halves = range(PANEL_SIZE // _INTS.count)
        initial = [builder.load(offsets(_SHORTS, half * _SHORTS.count), align=2) for half in halves]
        sums = [
            [cgutils.alloca_once_value(builder, value) for value in initial]
            for _ in range(GROUP_SIZE)
        ]
        with cgutils.for_range(builder, stop, start=start) as loop:
            points = [
                builder.load(panel(_BYTES, loop.index, half * _BYTES.count), align=1)
                for half in halves
            ]
            column = builder.mul(loop.index, _INT64(WORD_SIZE))
            for row in range(GROUP_SIZE):
                word = builder.load(group(_INT32, row, column), align=1)
                query = builder.bitcast(_broadcast_scalar(builder, word, _INTS.count), _BYTES)
                for total, codes in zip(sums[row], points, strict=True):
                    product = _multiply_add_bytes(context, builder, query, codes)
                    builder.store(builder.add(builder.load(total), product), total)
        for row in range(GROUP_SIZE):
            for half in halves:
                widened = _add_adjacent_shorts(builder, builder.load(sums[row][half]))
                target = products(_INTS, row, half * _INTS.count)
                builder.store(builder.add(builder.load(target, align=4), widened), target, align=4)

    return types.void(group, panel, offsets, types.intp, types.intp, products), generate_code


@intrinsic
def screen_products(
    typing: Any, products: Any, group_terms: Any, panel_terms: Any, squares: Any, masks: Any
) -> Any:
    """Return whether any pair of a group and a panel may be within either one's radius.

    Bit `j` of `masks[i]` marks such a pair of query `i` and point `j`, and `squares[i, j]` is the
    squared distance between their codes. This also clears `products`.
    """

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arguments = _make_indexers(context, builder, signature, values)
        products, group_terms, panel_terms, squares, masks = arguments
        floats = ir.VectorType(ir.FloatType(), PANEL_SIZE)
        integers = ir.VectorType(_INT32, PANEL_SIZE)
        point_terms = [builder.load(panel_terms(floats, term, 0), align=4) for term in range(4)]
        point_terms[STEP] = builder.fadd(point_terms[STEP], point_terms[STEP])  # For 2x·y.
        union = _INT16(0)
        for row in range(GROUP_SIZE):
            terms = []
            for term, points in enumerate(point_terms):
                query = builder.load(group_terms(ir.FloatType(), term, row))
                terms.append((_broadcast_scalar(builder, query, PANEL_SIZE), points))
            source = products(integers, row, 0)
            product = builder.sitofp(builder.load(source, align=4), floats)
            builder.store(integers([0] * PANEL_SIZE), source, align=4)
            product = builder.fmul(product, builder.fmul(*terms[STEP]))
            square = builder.fsub(builder.fadd(*terms[SQUARED_NORM]), product)
            builder.store(square, squares(floats, row, 0), align=4)
            radius = builder.select(builder.fcmp_ordered(">", *terms[RADIUS]), *terms[RADIUS])
            radius = builder.fadd(radius, builder.fadd(*terms[ERROR]))
            is_within = builder.fcmp_ordered("<=", square, builder.fmul(radius, radius))
            mask = builder.bitcast(is_within, _INT16)
            builder.store(mask, masks(_INT16, row))
            union = builder.or_(union, mask)
        return builder.icmp_unsigned("!=", union, _INT16(0))

    return types.boolean(products, group_terms, panel_terms, squares, masks), generate_code


@intrinsic
def shift_ranks(typing: Any, vector: Any) -> Any:
    """Move each value of a float vector to the lane of the next rank, with 0 at rank 0."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sources = dict(zip(RANK_TO_LANE, (VECTOR_WIDTH, *RANK_TO_LANE[:-1]), strict=True))
        mask = ir.VectorType(_INT32, VECTOR_WIDTH)([sources[lane] for lane in sorted(sources)])
        return builder.shuffle_vector(values[0], values[0].type(None), mask)

    return vector(vector), generate_code


@intrinsic
def prefetch_values(typing: Any, array: Any) -> Any:
    """Start to load a contiguous array into the cache."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> None:
        view = context.make_array(array)(context, builder, values[0])
        start = builder.bitcast(view.data, _INT8.as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [start.type, _INT32, _INT32, _INT32])
        prefetch = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        # One line more, because the array need not start on a line.
        size = builder.add(builder.mul(view.nitems, view.itemsize), _INT64(_CACHE_LINE_BYTES - 1))
        with cgutils.for_range_slice(builder, _INT64(0), size, _INT64(_CACHE_LINE_BYTES)) as loop:
            # The arguments mean: for reading, into the second-level cache, as data.
            builder.call(prefetch, [builder.gep(start, loop[:1]), *map(_INT32, (0, 2, 1))])

    return types.void(array), generate_code


@intrinsic
def exchange_atomically(typing: Any, flags: Any, index: Any, value: Any) -> Any:
    """Set `flags[index]`, a uint8, to `value` and return what it was."""

    def generate_code(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        flags, index, value = _make_indexers(context, builder, signature, values)
        return builder.atomic_rmw("xchg", flags(_INT8, index), value, "acq_rel")

    return types.uint8(flags, types.intp, types.uint8), generate_code
