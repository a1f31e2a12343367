"""Vectors of eight float32 lanes in a kernel, with the usual arithmetic. A plain number counts for all eight.

LLVM vectorises a plain loop for long rows: it checks for overlap, takes up to 64 numbers a turn, and finishes one by
one. On rows of a few dozen numbers that costs more than the arithmetic does, so the hottest such loops use these.
"""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.cgutils import int32_t
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 8
Vector = Any  # For annotations.
_LLVM_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_FUSED = ("contract",)  # A product and a sum may become one instruction.


class _VectorType(types.Type):
    pass


_VECTOR = _VectorType("vector")
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _LLVM_VECTOR))


primitive: Any = intrinsic  # Callers leave out the first argument, which a type checker cannot tell.


def padded(length: int) -> int:
    """The least length of whole vectors that holds so many numbers."""
    return -(-length // LANES) * LANES


@primitive
def load(_typing: Any, row: Any, start: Any) -> Any:
    """row[start : start + LANES] of a contiguous float32 row. Like any index in a kernel, it is not checked."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, row, *values), align=4, typ=_LLVM_VECTOR)

    return (_VECTOR(row, types.intp), generate) if _is_row(row) else None


@primitive
def store(_typing: Any, row: Any, start: Any, value: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, row, *values[:2]), align=4)
        return context.get_dummy_value()

    return (types.void(row, types.intp, _VECTOR), generate) if _is_row(row) else None


@primitive
def filled(_typing: Any, number: Any) -> Any:
    return _VECTOR(number), lambda context, builder, _signature, values: _widen(context, builder, number, values[0])


@primitive
def total(_typing: Any, value: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums = values[0]
        for distance in (4, 2, 1):
            partners = ir.VectorType(int32_t, LANES)([lane ^ distance for lane in range(LANES)])
            sums = builder.fadd(sums, builder.shuffle_vector(sums, sums, partners))
        return builder.extract_element(sums, int32_t(0))

    return types.float32(_VECTOR), generate


@primitive
def tagged(_typing: Any, value: Any, tag: Any, bits: Any) -> Any:
    """With a small number in place of the last `bits` of each lane, so that a minimum also says which it was."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        number, shift = (
            _repeat(builder, context.cast(builder, *pair, types.int32))
            for pair in zip(values[1:], (tag, bits), strict=True)
        )
        cleared = builder.shl(builder.lshr(builder.bitcast(values[0], number.type), shift), shift)
        return builder.bitcast(builder.or_(cleared, number), _LLVM_VECTOR)

    return _VECTOR(_VECTOR, tag, bits), generate


def _is_row(array: Any) -> bool:
    return array.dtype == types.float32 and array.ndim == 1 and array.layout == "C"


def _address(context: Any, builder: Any, kind: Any, row: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, row).data, [start])
    return builder.bitcast(first, _LLVM_VECTOR.as_pointer())


def _widen(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    return value if kind == _VECTOR else _repeat(builder, context.cast(builder, value, kind, types.float32))


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, LANES)(None), value, int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(int32_t, LANES)(None))


def _define(operation: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_widen(context, builder, *pair) for pair in zip(signature.args, values, strict=True)))

    type_callable(operation)(lambda _context: lambda left, right: _VECTOR if _VECTOR in (left, right) else None)
    for operands in ((_VECTOR, _VECTOR), (_VECTOR, types.Number), (types.Number, _VECTOR)):
        lower_builtin(operation, *operands)(generate)


for _operation in (operator.add, operator.iadd):
    _define(_operation, partial(ir.IRBuilder.fadd, flags=_FUSED))
_define(operator.sub, partial(ir.IRBuilder.fsub, flags=_FUSED))
_define(operator.mul, partial(ir.IRBuilder.fmul, flags=_FUSED))
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(max, lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
_define(min, lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))
