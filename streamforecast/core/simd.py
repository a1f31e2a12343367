"""Vectors of sixteen float32 lanes in a kernel, with the usual arithmetic. A plain number counts for all lanes.

LLVM vectorises a plain loop for long rows: it checks for overlap, takes up to 64 numbers a turn, and finishes one by
one. On rows of a few dozen numbers that costs more than the arithmetic does, so the hottest such loops use these.
A vector is one register with AVX-512, and two or four elsewhere. Half vectors serve rows that would waste a whole one.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core.cgutils import int32_t
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable
from numpy.typing import NDArray

LANES, HALF = 16, 8
CACHE_LINE = 64
Vector = Any  # For annotations.
_FUSED = ("contract",)  # A product and a sum may become one instruction.


class _VectorType(types.Type):
    def __init__(self, lanes: int) -> None:
        super().__init__(f"vector{lanes}")
        self.lanes = lanes

    @property
    def llvm(self) -> Any:
        return ir.VectorType(ir.FloatType(), self.lanes)


_WHOLE = _VectorType(LANES)
register_model(_VectorType)(lambda manager, kind: models.PrimitiveModel(manager, kind, kind.llvm))


primitive: Any = intrinsic  # Callers leave out the first argument, which a type checker cannot tell.


def padded(length: int, lanes: int = LANES) -> int:
    """The least length of whole vectors that holds so many numbers."""
    return -(-length // lanes) * lanes


def aligned(shape: tuple[int, ...], values: Any = 0) -> NDArray[np.float32]:
    """A float32 array that starts on a cache line, as a load that straddles two lines counts twice."""
    count = math.prod(shape)
    spare = np.empty(count + CACHE_LINE // 4, np.float32)
    start = -spare.ctypes.data % CACHE_LINE // 4
    array = spare[start : start + count].reshape(shape)
    array[...] = values
    return array


def _loader(vector: _VectorType) -> Any:
    def load(_typing: Any, row: Any, start: Any) -> Any:
        """From `start` on in a contiguous float32 row. Like any index in a kernel, it is not checked."""

        def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            return builder.load(_address(context, builder, row, vector, *values), align=4, typ=vector.llvm)

        return (vector(row, types.intp), generate) if _is_row(row) else None

    return primitive(load)


load, load_half = _loader(_WHOLE), _loader(_VectorType(HALF))


@primitive
def filled(_typing: Any, number: Any) -> Any:
    return _WHOLE(number), lambda context, builder, _, values: _widen(context, builder, _WHOLE, number, values[0])


@primitive
def store(_typing: Any, row: Any, start: Any, vector: Any) -> Any:
    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        builder.store(values[2], _address(context, builder, row, vector, *values[:2]), align=4)
        return context.get_dummy_value()

    return (types.void(row, types.intp, vector), generate) if _is_row(row) else None


@primitive
def total(_typing: Any, vector: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        sums, lanes = values[0], vector.lanes
        while lanes := lanes // 2:
            halves = (ir.VectorType(int32_t, lanes)(list(range(first, first + lanes))) for first in (0, lanes))
            sums = builder.fadd(*[builder.shuffle_vector(sums, sums, half) for half in halves])
        return builder.extract_element(sums, int32_t(0))

    return types.float32(vector), generate


@primitive
def tagged(_typing: Any, vector: Any, tag: Any, bits: Any) -> Any:
    """With a small number in place of the last `bits` of each lane, so that a minimum also says which it was."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        number, shift = (
            _repeat(builder, vector, context.cast(builder, *pair, types.int32))
            for pair in zip(values[1:], (tag, bits), strict=True)
        )
        cleared = builder.shl(builder.lshr(builder.bitcast(values[0], number.type), shift), shift)
        return builder.bitcast(builder.or_(cleared, number), vector.llvm)

    return vector(vector, tag, bits), generate


def _is_row(array: Any) -> bool:
    return array.dtype == types.float32 and array.ndim == 1 and array.layout == "C"


def _address(context: Any, builder: Any, kind: Any, vector: _VectorType, row: Any, start: Any) -> Any:
    first = builder.gep(context.make_array(kind)(context, builder, row).data, [start])
    return builder.bitcast(first, vector.llvm.as_pointer())


def _widen(context: Any, builder: Any, vector: _VectorType, kind: Any, value: Any) -> Any:
    return value if kind == vector else _repeat(builder, vector, context.cast(builder, value, kind, types.float32))


def _repeat(builder: Any, vector: _VectorType, value: Any) -> Any:
    first = builder.insert_element(ir.VectorType(value.type, vector.lanes)(None), value, int32_t(0))
    return builder.shuffle_vector(first, first, ir.VectorType(int32_t, vector.lanes)(None))


def _define(operation: Any, emit: Callable[[Any, Any, Any], Any]) -> None:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        pairs = zip(signature.args, values, strict=True)
        return emit(builder, *(_widen(context, builder, signature.return_type, *pair) for pair in pairs))

    def result(left: Any, right: Any) -> Any:
        return next((kind for kind in (left, right) if isinstance(kind, _VectorType)), None)

    type_callable(operation)(lambda _context: result)
    for operands in ((_VectorType, _VectorType), (_VectorType, types.Number), (types.Number, _VectorType)):
        lower_builtin(operation, *operands)(generate)


for _operation in (operator.add, operator.iadd):
    _define(_operation, partial(ir.IRBuilder.fadd, flags=_FUSED))
_define(operator.sub, partial(ir.IRBuilder.fsub, flags=_FUSED))
_define(operator.mul, partial(ir.IRBuilder.fmul, flags=_FUSED))
_define(operator.truediv, ir.IRBuilder.fdiv)
_define(max, lambda builder, left, right: builder.select(builder.fcmp_ordered(">", left, right), left, right))
_define(min, lambda builder, left, right: builder.select(builder.fcmp_ordered("<", left, right), left, right))
