"""How hot loops are compiled, and the few primitives that they share."""

import hashlib
import logging
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numpy.typing import NDArray

from streamforecast.core.simd import LANES, filled, load, store, total

Array = NDArray[Any]
Single = Any  # A float32. Type checkers do not take one for a float.
Function = TypeVar("Function", bound=Callable[..., Any])

TRACE = 1e-20  # Added to what fades, which would otherwise become subnormal, and slow.

# Sums may be reordered, so that they vectorise, but NaN and infinity keep their meaning. One trap: with
# reordering, `np.isfinite(a + b)` compiles to True. Test a stored value, or use `np.isnan`.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


@cache
def _source_hash(module: str) -> str:
    """A hash of a module's source, and of each module of its package from which it takes a name, however indirectly."""
    package, sources, waiting = module.partition(".")[0], {}, [module]
    while waiting:
        if (name := waiting.pop()) not in sources and (path := getattr(sys.modules.get(name), "__file__", None)):
            sources[name] = Path(path).read_bytes()
            waiting += (imported for imported in _imports(sources[name]) if imported.startswith(f"{package}."))
    return hashlib.sha256(b"".join(source for _, source in sorted(sources.items()))).hexdigest()


@cache
def _imports(source: bytes) -> list[str]:
    """The modules that top-level `from` statements may name."""
    found = re.findall(r"(?m)^from ([\w.]+) import (?:\(([^)]*)|(.*))", source.decode())
    return [
        name
        for module, wrapped, plain in found
        for name in (module, *(f"{module}.{part}" for part in re.findall(r"\w+", wrapped + plain)))
    ]


def _compile(function: Function, allocates: bool) -> Any:
    """`_nrt` and the cache's stamp are private to Numba: pyproject.toml bounds its version, and both are tested."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": _FAST_MATH, "no_cfunc_wrapper": True}
    # Each caller optimises its own copy of a kernel, which may order a sum differently. Unless that copy is inlined,
    # Numba runs whichever one the process loaded first, and a compiling run would differ from a cached one.
    compiled = numba.njit(_nrt=allocates, forceinline=True, **options)(function)  # type: ignore[call-overload]
    with suppress(RuntimeError, AttributeError):  # No folder is writable, or NUMBA_DISABLE_JIT is set.
        compiled.enable_caching()
        # Numba looks for changes only in a kernel's own file, and would keep old copies of the kernels that it calls.
        compiled._cache._cache_file._source_stamp = _source_hash(function.__module__)
    return compiled


def kernel(function: Function) -> Function:
    """Compile on first use, release the GIL, and cache the machine code on disk.

    It can neither make nor return an array. Without reference counts it is quicker to compile, to call and to run.
    """
    return cast(Function, _compile(function, allocates=False))


def allocating_kernel(function: Function) -> Function:
    """A kernel that may make and return arrays."""
    return cast(Function, _compile(function, allocates=True))


def entry_kernel(function: Function) -> Function:
    """A kernel that Python calls with named tuples, always of the same types. Other kernels cannot call it.

    Numba takes 2 µs to work out a named tuple's type, so this does it on the first call alone. Every later call must
    pass arrays of the same dtype and dimensions, all contiguous. Tests set `call.run` to check that.
    """

    @wraps(function)
    def call(*args: Any) -> Any:
        return entry.run(*args)

    def first_run(*args: Any) -> Any:
        entry.run = function if compiled is function else compiled.compile(tuple(map(numba.typeof, args)))
        return entry.run(*args)

    compiled, entry = _compile(function, allocates=False), cast(Any, call)
    entry.run = first_run
    return cast(Function, call)


class _CompilationNotice(event.Listener):
    """Explains the one long wait that a new installation has."""

    given = False

    def on_start(self, compilation: Any) -> None:
        if not self.given and str(compilation.data["dispatcher"].py_func.__module__).startswith("streamforecast."):
            self.given = True
            logging.getLogger(__name__).info("Compiling the model for this machine; this takes up to a minute, once.")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())


@kernel
def dot(left: Array, right: Array) -> float:
    """The inner product over `left`'s length, in float32 if both are."""
    product: Single = np.float32(0)
    for i in range(len(left)):
        product += left[i] * right[i]
    return product


@kernel
def short_dot(left: Array, right: Array) -> Single:
    """The same, and quicker, for short float32 rows of whole vectors."""
    products = filled(0)
    for i in range(0, len(left), LANES):
        products += load(left, i) * load(right, i)
    return total(products)


@kernel
def fade_and_add(sums: Array, row: Array, factor: Single, keep: Single) -> None:
    """On rows of whole vectors."""
    for i in range(0, len(sums), LANES):
        store(sums, i, keep * load(sums, i) + (factor * load(row, i) + TRACE))


@kernel
def clip(value: float, limit: float) -> float:
    return min(max(value, -limit), limit)


@kernel
def exp_negative(x: Single) -> Single:
    """exp(-x) for a float32 x >= 0, to within 1e-5, in arithmetic that vectorises. It never reaches zero."""
    y: Single = min(x, np.float32(32)) * np.float32(1 / 16)
    series = np.float32(1 / 6) + y * (np.float32(1 / 24) + y * np.float32(1 / 120))
    root = np.float32(1) / (np.float32(1) + y * (np.float32(1) + y * (np.float32(1 / 2) + y * series)))
    root *= root
    root *= root
    root *= root
    return root * root
