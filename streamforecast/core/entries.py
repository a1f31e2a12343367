"""The machine code behind a program's calls: for each kernel, an entry that reads its arguments from a table.

In the table a tuple is the places of its items, an array is its address and its shape, and a number is its address.
"""

import hashlib
import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pkgutil import resolve_name
from types import FunctionType
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types
from numba.core import cgutils

from streamforecast.core.compiler import Kernel
from streamforecast.core.simd import primitive

WORTH_A_PROCESS = 8  # So many entries to compile.


class Entry(NamedTuple):
    kernel: Any
    layout: Any  # Of the arguments: a tuple's class and its items' layouts, or an array's dtype and dimensions.
    pauses: bool  # Whether the kernel's result counts.


_addresses: dict[Entry, int] = {}
_loading = threading.Lock()


def addresses(entries: Sequence[Entry]) -> list[int]:
    """Where the machine code of each entry is. It is loaded or compiled if need be."""
    with suppress(KeyError):
        return [_addresses[entry] for entry in entries]
    with _loading:
        new = [entry for entry in dict.fromkeys(entries) if entry not in _addresses]
        with _compiling_from_the_end([entry for entry in new if _wrapper(entry).awaits_caching]):
            for entry in new:
                _addresses[entry] = _wrapper(entry).address((types.CPointer(_type(entry.layout)), types.intp))
    return addresses(entries)


@contextmanager
def _compiling_from_the_end(entries: list[Entry]) -> Iterator[None]:
    """Have a second process fill the cache from the other end of the list. If it fails, we only wait longer."""
    helper = None
    if len(entries) >= WORTH_A_PROCESS and (os.cpu_count() or 1) > 1 and sys.executable and not hasattr(sys, "frozen"):
        command = [sys.executable, "-P", "-c", f"from {__name__} import _help; _help()"]
        named = [(f"{kernel.py_func.__module__}:{kernel.py_func.__name__}", *rest) for kernel, *rest in entries[::-1]]
        with suppress(OSError):
            environment, silent = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}, subprocess.DEVNULL
            helper = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=silent, stderr=silent, env=environment)
            with helper.stdin as pipe:  # type: ignore[union-attr]
                pickle.dump(named, pipe)
    try:
        yield
    finally:
        if helper:
            helper.kill()
            helper.wait()


def _help() -> None:
    for name, layout, pauses in pickle.load(sys.stdin.buffer):
        addresses([Entry(resolve_name(name), layout, pauses)])


@cache
def _wrapper(entry: Entry) -> Kernel:
    """It is cached beside its kernel, and under a name of its own, as Numba's index is not safe for two writers."""
    origin, template = entry.kernel.py_func, _ask if entry.pauses else _enter
    code = template.__code__.replace(co_filename=origin.__code__.co_filename)
    function = FunctionType(code, {"__name__": origin.__module__, "_kernel": entry.kernel, "_unpack": _unpack})
    function.__qualname__ = f"{origin.__name__}_{hashlib.sha256(repr(entry[1:]).encode()).hexdigest()[:12]}"
    return Kernel(function, entry.kernel.allocates, no_cpython_wrapper=True)


def _type(layout: Any) -> Any:
    kind, parts = layout
    if isinstance(kind, np.dtype):
        return types.Array(numba.from_dtype(kind), parts, "C") if parts else numba.from_dtype(kind)
    return types.BaseTuple.from_types([_type(part) for part in parts], kind)


_kernel: Callable[..., bool]  # Each copy of the next two functions has its own.


def _enter(table: Any, place: int) -> bool:
    _kernel(*_unpack(table, place))  # noqa: F821
    return False


def _ask(table: Any, place: int) -> bool:
    return _kernel(*_unpack(table, place))  # noqa: F821


@primitive
def _unpack(_typing: Any, table: Any, place: Any) -> Any:
    """The value at a place in the table. The table's type says what it is."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        start = builder.bitcast(values[0], cgutils.intp_t.as_pointer())

        def read(kind: Any, place: Any) -> Any:
            items = getattr(kind, "types", ())
            count = len(items) or 1 + getattr(kind, "ndim", 0)
            words = [builder.load(builder.gep(start, [builder.add(place, place.type(i))])) for i in range(count)]
            if items:
                return context.make_tuple(builder, kind, list(map(read, items, words)))
            data = builder.inttoptr(words[0], context.get_data_type(getattr(kind, "dtype", kind)).as_pointer())
            if isinstance(kind, types.Array):
                return contiguous_array(context, builder, kind, data, words[1:])
            return context.unpack_value(builder, kind, data)

        return read(table.dtype, values[1])

    return table.dtype(table, place), generate


def contiguous_array(context: Any, builder: Any, kind: Any, data: Any, shape: list[Any]) -> Any:
    """Emit an array over memory that it does not own."""
    strides = [cgutils.intp_t(context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for length in reversed(shape):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(kind)(context, builder)
    context.populate_array(array, data=data, shape=shape, strides=strides[1:], itemsize=strides[-1], meminfo=None)
    return array._getvalue()


@primitive
def enter(_typing: Any, address: Any, table: Any, place: Any) -> Any:
    """In a kernel, call the entry at an address. True if it asks for a pause."""

    def generate(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        convention, kinds = context.call_conv, (types.voidptr, types.intp)
        entry = builder.inttoptr(values[0], convention.get_function_type(types.boolean, kinds).as_pointer())
        start = builder.bitcast(context.make_array(table)(context, builder, values[1]).data, cgutils.voidptr_t)
        status, pause = convention.call_function(builder, entry, types.boolean, kinds, (start, values[2]))
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return pause

    return types.boolean(address, table, place), generate
