"""SIMD vectors of 32 lanes, as a Numba type.

LLVM maps a vector onto the registers that the processor has, so code written with vectors is
vectorized by construction and compiles once for any number of axes. Operators accept a scalar
for either operand, and comparisons give a mask. No operation is fused or reordered, so every
processor rounds alike.

Numba's typing and lowering contexts have no annotations, which is why `Any` is common here.
"""

import functools
import itertools
import math
import operator
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, extending, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike, NDArray

VECTOR_WIDTH = 32
Vector = Any  # Vectors exist only inside compiled code.
type _Emitter = Callable[..., ir.Value]
# Numba's own annotation expects callers to pass the typing context too.
intrinsic: Any = extending.intrinsic

_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_ELEMENT_TYPES: dict[types.Type, ir.Type] = {types.float64: ir.DoubleType(), types.int32: _INT32}


def _choose_mask_part_width() -> int:
    """Return the number of lanes in each separately compiled part of a mask.

    AVX has no mask registers, and LLVM narrows a 32-lane mask there with seven slow cross-lane
    shuffles. A part for each register stays in the form that the comparison gives it.
    """
    override = config.CPU_FEATURES  # type: ignore[attr-defined]
    features = get_host_cpu_features() if override is None else override
    return 4 if "+avx" in features and "+avx512f" not in features else VECTOR_WIDTH


_PART_WIDTH = _choose_mask_part_width()
_PART_STARTS = range(0, VECTOR_WIDTH, _PART_WIDTH)


def allocate_aligned(shape: tuple[int, ...], dtype: DTypeLike = np.float64) -> NDArray[Any]:
    """Return zeros that start on a cache line, so that no register load straddles two."""
    byte_count = math.prod(shape) * np.dtype(dtype).itemsize
    buffer = np.zeros(byte_count + 64, np.uint8)
    start = -buffer.ctypes.data % 64
    return buffer[start : start + byte_count].view(dtype).reshape(shape)


class _VectorType(types.Type):
    def __init__(self, dtype: types.Type) -> None:
        self.dtype = dtype
        if dtype == types.boolean:
            self.vector = ir.ArrayType(ir.VectorType(ir.IntType(1), _PART_WIDTH), len(_PART_STARTS))
        else:
            self.vector = ir.VectorType(_ELEMENT_TYPES[dtype], VECTOR_WIDTH)
        super().__init__(f"Vector({dtype})")

    def __reduce__(self) -> tuple[type, tuple[types.Type]]:
        return _VectorType, (self.dtype,)


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector_type: _VectorType) -> None:
        super().__init__(manager, vector_type, vector_type.vector)


_FLOAT_VECTOR = _VectorType(types.float64)
_MASK = _VectorType(types.boolean)


def _shuffle_lanes(
    builder: ir.IRBuilder, first: ir.Value, second: ir.Value, lanes: Iterable[int]
) -> ir.Value:
    indices = list(lanes)
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(indices))(indices))


def _split_parts(builder: ir.IRBuilder, value: ir.Value) -> list[ir.Value]:
    """Split a vector or a mask into parts of `_PART_WIDTH` lanes."""
    if isinstance(value.type, ir.ArrayType):
        return cgutils.unpack_tuple(builder, value)
    ranges = (range(start, start + _PART_WIDTH) for start in _PART_STARTS)
    return [_shuffle_lanes(builder, value, value, lanes) for lanes in ranges]


def _map_parts(builder: ir.IRBuilder, emit: _Emitter, *values: ir.Value) -> list[ir.Value]:
    return list(map(emit, *(_split_parts(builder, value) for value in values), strict=True))


def _broadcast_operands(
    context: Any, builder: ir.IRBuilder, values: Any, value_types: Any, target: _VectorType
) -> list[ir.Value]:
    """Return `values`, with each scalar among them repeated as a vector of type `target`."""
    vectors = []
    for value, value_type in zip(values, value_types, strict=True):
        if not isinstance(value_type, _VectorType):
            scalar = context.cast(builder, value, value_type, target.dtype)
            value = builder.insert_element(target.vector(ir.Undefined), scalar, _INT32(0))
            value = _shuffle_lanes(builder, value, value, [0] * VECTOR_WIDTH)
        vectors.append(value)
    return vectors


def _find_vector_type(*value_types: types.Type) -> Any:
    return next((item for item in value_types if isinstance(item, _VectorType)), None)


def _register_operator(function: Any, emit: _Emitter, result_type: Any = None) -> None:
    """Register a binary operator on vectors, either operand of which may be a scalar."""

    def infer_type(left: types.Type, right: types.Type) -> Any:
        vector_type = _find_vector_type(left, right)
        return vector_type and (result_type or vector_type)

    def lower_operator(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        target = _find_vector_type(*signature.args)
        return emit(builder, *_broadcast_operands(context, builder, values, signature.args, target))

    type_callable(function)(lambda context: infer_type)
    lower_builtin(function, _VectorType, _VectorType)(lower_operator)
    lower_builtin(function, _VectorType, types.Number)(lower_operator)
    lower_builtin(function, types.Number, _VectorType)(lower_operator)


def _emit_comparison(symbol: str, builder: ir.IRBuilder, *operands: ir.Value) -> ir.Value:
    is_integer = isinstance(operands[0].type.element, ir.IntType)
    compare = functools.partial(builder.icmp_signed if is_integer else builder.fcmp_ordered, symbol)
    return cgutils.pack_array(builder, _map_parts(builder, compare, *operands))


def _emit_mask_logic(method: str, builder: ir.IRBuilder, *masks: ir.Value) -> ir.Value:
    return cgutils.pack_array(builder, _map_parts(builder, getattr(builder, method), *masks))


_register_operator(operator.add, ir.IRBuilder.fadd)
_register_operator(operator.sub, ir.IRBuilder.fsub)
_register_operator(operator.mul, ir.IRBuilder.fmul)
for _name in "and_", "or_":
    _register_operator(getattr(operator, _name), functools.partial(_emit_mask_logic, _name))
for _name, _symbol in {"lt": "<", "le": "<=", "gt": ">", "eq": "==", "ne": "!="}.items():
    _emit = functools.partial(_emit_comparison, _symbol)
    _register_operator(getattr(operator, _name), _emit, _MASK)


def _type_elementwise(emit: _Emitter, *value_types: types.Type) -> tuple[Any, _Emitter]:
    """Type a function of floats: it returns a vector if any argument is one, else a float."""
    is_vector = _FLOAT_VECTOR in value_types

    def lower_call(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        if is_vector:
            values = _broadcast_operands(context, builder, values, value_types, _FLOAT_VECTOR)
        else:
            pairs = zip(values, value_types, strict=True)
            values = [context.cast(builder, *pair, types.float64) for pair in pairs]
        return emit(builder, *values)

    return (_FLOAT_VECTOR if is_vector else types.float64)(*value_types), lower_call


def _define_unary(emit: _Emitter) -> Any:
    return intrinsic(lambda typing, value: _type_elementwise(emit, value))


def _define_binary(emit: _Emitter) -> Any:
    return intrinsic(lambda typing, left, right: _type_elementwise(emit, left, right))


def _emit_llvm_call(name: str, builder: ir.IRBuilder, *values: ir.Value) -> ir.Value:
    value_type = values[0].type
    suffix = f"v{value_type.count}f64" if isinstance(value_type, ir.VectorType) else "f64"
    signature = ir.FunctionType(value_type, [value_type] * len(values))
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, values)


def _emit_minimum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered("<", left, right), left, right)


def _emit_maximum(builder: ir.IRBuilder, left: ir.Value, right: ir.Value) -> ir.Value:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _emit_exp(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Emit e^x for a vector x ≤ 0, to a relative 2e-14. Results under 1e-304 become 1e-304."""

    def make_constant(value: float) -> ir.Constant:
        return x.type([value] * VECTOR_WIDTH)

    x = _emit_maximum(builder, x, make_constant(-700.0))
    # Adding this rounds to an integer, and leaves it in the low bits as a biased exponent.
    bias = make_constant(1.5 * 2**52 + 1023)
    biased = builder.fadd(builder.fmul(x, make_constant(1 / math.log(2))), bias)
    multiple = builder.fmul(builder.fsub(biased, bias), make_constant(math.log(2)))
    remainder = builder.fsub(x, multiple)
    series = make_constant(1 / math.factorial(11))
    for degree in range(10, -1, -1):
        coefficient = make_constant(1 / math.factorial(degree))
        series = builder.fadd(builder.fmul(series, remainder), coefficient)
    integers = ir.VectorType(_INT64, VECTOR_WIDTH)
    power_of_two = builder.shl(builder.bitcast(biased, integers), integers([52] * VECTOR_WIDTH))
    return builder.fmul(series, builder.bitcast(power_of_two, x.type))


# `minimum` and `maximum` return their second argument if either is NaN.
minimum = _define_binary(_emit_minimum)
maximum = _define_binary(_emit_maximum)
power = _define_binary(functools.partial(_emit_llvm_call, "pow"))
absolute = _define_unary(functools.partial(_emit_llvm_call, "fabs"))
sqrt = _define_unary(functools.partial(_emit_llvm_call, "sqrt"))
exp_nonpositive = _define_unary(_emit_exp)


def _define_reduction(combine: _Emitter) -> Any:
    def lower_reduction(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        vector = values[0]
        while (half := vector.type.count // 2) > 0:
            low = _shuffle_lanes(builder, vector, vector, range(half))
            high = _shuffle_lanes(builder, vector, vector, range(half, 2 * half))
            vector = combine(builder, low, high)
        return builder.extract_element(vector, _INT32(0))

    return intrinsic(lambda typing, vector: (types.float64(vector), lower_reduction))


reduce_sum = _define_reduction(ir.IRBuilder.fadd)
reduce_min = _define_reduction(_emit_minimum)
reduce_max = _define_reduction(_emit_maximum)


def emit_vector_address(
    context: Any, builder: ir.IRBuilder, array_type: Any, array: ir.Value, offset: ir.Value
) -> ir.Value:
    """Emit a pointer to the 32 values at a flat offset of a C-ordered array."""
    start = builder.gep(context.make_array(array_type)(context, builder, array).data, [offset])
    stored_type = ir.VectorType(context.get_data_type(array_type.dtype), VECTOR_WIDTH)
    return builder.bitcast(start, stored_type.as_pointer())


@intrinsic
def load_vector(typing: Any, array: Any, offset: Any) -> Any:
    """Load 32 values at a flat offset of a C-ordered array. float32 is widened to float64."""
    is_float32 = array.dtype == types.float32

    def lower_load(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        vector = builder.load(emit_vector_address(context, builder, array, *values), align=4)
        return builder.fpext(vector, _FLOAT_VECTOR.vector) if is_float32 else vector

    return (_FLOAT_VECTOR if is_float32 else _VectorType(array.dtype))(
        array, types.int64
    ), lower_load


@intrinsic
def store_vector(typing: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Store a vector at a flat offset of a C-ordered array of the same element type."""

    def lower_store(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], emit_vector_address(context, builder, array, *values[:2]), align=4)

    return types.void(array, types.int64, vector), lower_store


@intrinsic
def broadcast_scalar(typing: Any, value: Any) -> Any:
    """Return a float vector with `value` in every lane."""

    def lower_broadcast(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return _broadcast_operands(context, builder, values, [value], _FLOAT_VECTOR)[0]

    return _FLOAT_VECTOR(value), lower_broadcast


@intrinsic
def select_lanes(typing: Any, mask: Any, if_true: Any, if_false: Any) -> Any:
    """Choose lane by lane, as `np.where` does. One of the two choices may be a scalar."""
    target = _find_vector_type(if_true, if_false)

    def lower_select(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        choices = _broadcast_operands(context, builder, values[1:], (if_true, if_false), target)
        parts = _map_parts(builder, builder.select, values[0], *choices)
        while len(parts) > 1:
            lanes = range(2 * parts[0].type.count)
            pairs = itertools.batched(parts, 2, strict=True)
            parts = [_shuffle_lanes(builder, low, high, lanes) for low, high in pairs]
        return parts[0]

    return target(mask, if_true, if_false), lower_select


@intrinsic
def extract_lane(typing: Any, vector: Any, lane: Any) -> Any:
    """Return the value in one lane."""
    return vector.dtype(vector, lane), lambda _, builder, __, args: builder.extract_element(*args)


def _emit_barrier(builder: ir.IRBuilder, value: ir.Value) -> ir.Value:
    """Emit an empty assembly statement, which hides an integer's origin from the optimizer."""
    return builder.asm(ir.FunctionType(_INT64, [_INT64]), "", "=r,0", [value], side_effect=False)


@intrinsic
def increment_without_unrolling(typing: Any, counter: Any) -> Any:
    """Return `counter + 1`, such that LLVM cannot count the loop's iterations and unroll it.

    A vector takes 8 of the 16 AVX2 registers, so an unrolled loop over vectors spills.
    """

    def lower_increment(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> Any:
        return _emit_barrier(builder, builder.add(values[0], _INT64(1)))

    return types.int64(types.int64), lower_increment


@intrinsic
def pack_mask(typing: Any, mask: Any) -> Any:
    """Convert a mask to an integer, with bit `i` for lane `i`."""

    def lower_pack(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        packed = _INT64(0)
        for start, part in zip(_PART_STARTS, _split_parts(builder, values[0]), strict=True):
            bits = builder.zext(builder.bitcast(part, ir.IntType(_PART_WIDTH)), _INT64)
            # Without the barrier, LLVM concatenates the parts again with shuffles.
            packed = builder.or_(packed, builder.shl(_emit_barrier(builder, bits), _INT64(start)))
        return packed

    return types.int64(mask), lower_pack


@intrinsic
def unpack_mask(typing: Any, bits: Any) -> Any:
    """Convert an integer to a mask: the inverse of `pack_mask`."""

    def lower_unpack(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        shifted = (builder.lshr(values[0], _INT64(start)) for start in _PART_STARTS)
        truncated = (builder.trunc(value, ir.IntType(_PART_WIDTH)) for value in shifted)
        parts = [builder.bitcast(value, _MASK.vector.element) for value in truncated]
        return cgutils.pack_array(builder, parts)

    return _MASK(types.int64), lower_unpack


@intrinsic
def count_trailing_zeros(typing: Any, bits: Any) -> Any:
    """Return the index of the lowest set bit. `bits &= bits - 1` then clears that bit."""
    signature = types.int64(types.int64)
    return signature, lambda _, builder, __, args: builder.cttz(*args, cgutils.true_bit)


@intrinsic
def count_set_bits(typing: Any, bits: Any) -> Any:
    """Return the number of set bits."""
    return types.int64(types.int64), lambda _, builder, __, args: builder.ctpop(*args)
