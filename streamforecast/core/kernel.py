"""The decorators of hot loops, and the few primitives that they share."""

from collections.abc import Callable
from functools import reduce
from typing import Any, TypeVar, cast

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from streamforecast.core.compiler import Kernel
from streamforecast.core.entries import contiguous_array
from streamforecast.core.simd import CACHE_LINE, HALF, LANES, filled, load, load_half, store, total

Array = NDArray[Any]
Single = Any  # A float32. Type checkers do not take one for a float.
Function = TypeVar("Function", bound=Callable[..., Any])

TRACE = 1e-20  # Added to what fades, which would otherwise become subnormal, and slow.


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code on disk.

    It can neither make nor return an array. Without reference counts it is quicker to compile, to call and to run.
    """
    return cast(Function, Kernel(function, allocates=False))


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make and return arrays."""
    return cast(Function, Kernel(function, allocates=True))


def _scratch(_typing: Any, shape: Any, dtype: Any) -> Any:
    """As `np.empty`, but on the stack, so that no model carries it. It lasts until the kernel that made it returns.

    Make it outside any loop, and keep it under half a megabyte.
    """
    lengths = getattr(shape, "types", [shape])
    kind = types.Array(dtype.dtype, len(lengths), "C")

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        given = cgutils.unpack_tuple(builder, values[0]) if isinstance(shape, types.BaseTuple) else values[:1]
        sizes = [context.cast(builder, *pair, types.intp) for pair in zip(given, lengths, strict=True)]
        data = builder.alloca(context.get_data_type(kind.dtype), reduce(builder.mul, sizes))
        data.align = CACHE_LINE
        return contiguous_array(context, builder, kind, data, sizes)

    return kind(shape, dtype), generate


scratch = cast(Callable[[Any, Any], Array], intrinsic(_scratch))


@kernel
def copy(source: Array, target: Array) -> None:
    """Of contiguous arrays. It compiles far sooner than `target[:] = source`."""
    for i in range(source.size):
        target.flat[i] = source.flat[i]


@kernel
def clear(array: Array) -> None:
    for i in range(array.size):
        array.flat[i] = 0


@kernel
def dot(left: Array, right: Array) -> float:
    """The inner product over `left`'s length, in float32 if both are."""
    product: Single = np.float32(0)
    for i in range(len(left)):
        product += left[i] * right[i]
    return product


@kernel
def short_dot(left: Array, right: Array) -> Single:
    """The same, and quicker, for short float32 rows of whole or half vectors."""
    products, last = filled(0), len(left) - HALF
    for i in range(0, last, LANES):
        products += load(left, i) * load(right, i)
    rest = total(load_half(left, last) * load_half(right, last)) if len(left) % LANES else np.float32(0)
    return total(products) + rest


@kernel
def fade_and_add(sums: Array, row: Array, factor: Single, keep: Single) -> None:
    """On rows of whole or half vectors."""
    for i in range(0, len(sums) - HALF, LANES):
        store(sums, i, keep * load(sums, i) + (factor * load(row, i) + TRACE))
    if len(sums) % LANES:
        i = len(sums) - HALF
        store(sums, i, keep * load_half(sums, i) + (factor * load_half(row, i) + TRACE))


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def exp_negative(x: Single) -> Single:
    """exp(-x) for a float32 or vector x >= 0, to within 1e-5, in arithmetic that vectorises. It is never zero."""
    y: Single = min(x, np.float32(32)) * np.float32(-1 / 32)
    series = np.float32(1 / 2) + y * (np.float32(1 / 6) + y * np.float32(1 / 24))
    root = np.float32(1) + y * (np.float32(1) + y * series)
    for _ in range(5):
        root = root * root
    return root
