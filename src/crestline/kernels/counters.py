"""SIMD updates of 32 integer counters in memory, one for each lane of a vector."""

from typing import Any

from llvmlite import ir
from numba import types

from crestline.kernels.simd import VECTOR_WIDTH, emit_vector_address, intrinsic

_ZERO = ir.IntType(64)(0)


@intrinsic
def increment_counters(typing: Any, counters: Any, bits: Any, amount: Any) -> Any:
    """Add `amount` to those of 32 `counters` whose bit is set in `bits`."""

    def lower_increment(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        address = emit_vector_address(context, builder, counters, values[0], _ZERO)
        current = builder.load(address, align=1)
        zeros = current.type(None)
        scalar = context.cast(builder, values[2], amount, counters.dtype)
        amounts = builder.insert_element(zeros, scalar, _ZERO)
        first_lane = ir.VectorType(ir.IntType(32), VECTOR_WIDTH)(None)
        amounts = builder.shuffle_vector(amounts, zeros, first_lane)
        packed = builder.trunc(values[1], ir.IntType(VECTOR_WIDTH))
        mask = builder.bitcast(packed, ir.VectorType(ir.IntType(1), VECTOR_WIDTH))
        builder.store(builder.add(current, builder.select(mask, amounts, zeros)), address, align=1)

    return types.void(counters, types.int64, amount), lower_increment


@intrinsic
def flush_counters(typing: Any, counters: Any, totals: Any) -> Any:
    """Add 32 narrow `counters` to 32 wider `totals`, and reset them to 0."""

    def lower_flush(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        source = emit_vector_address(context, builder, counters, values[0], _ZERO)
        target = emit_vector_address(context, builder, totals, values[1], _ZERO)
        narrow = builder.load(source, align=1)
        wide = builder.load(target, align=1)
        builder.store(builder.add(wide, builder.zext(narrow, wide.type)), target, align=1)
        builder.store(narrow.type(None), source, align=1)

    return types.void(counters, totals), lower_flush
