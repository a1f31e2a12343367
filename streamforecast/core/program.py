"""Kernel calls whose arguments never change, made one after another in a single call from Python.

Calling a kernel from Python costs a microsecond or two, and a step of the model makes fifty calls. A program notes the
addresses of all their arrays once, in a table of machine words, and a compiled loop then goes through the calls.
"""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, NoReturn, ParamSpec

import numpy as np

from streamforecast.core.entries import Entry, addresses, enter
from streamforecast.core.kernel import Array, kernel

Parameters = ParamSpec("Parameters")
Cell = Any  # An array of no dimensions. A kernel gets the number that it holds at the time of each call.


class Call(NamedTuple):
    kernel: Any
    arguments: tuple[Any, ...]
    handler: Callable[[], object] | None = None

    def then(self, handler: Callable[[], object]) -> "Call":
        """Go back to Python for this, whenever the kernel returns True."""
        return self._replace(handler=handler)


Steps = Iterable[Call | Callable[[], object]]


def call(function: Callable[Parameters, Any], *arguments: Parameters.args, **_: Parameters.kwargs) -> Call:
    """Arguments are contiguous arrays, numbers, cells, and tuples of these. Change the arrays only in place."""
    return Call(function, arguments)


class Program:
    """Steps are kernel calls, or Python functions without arguments.

    The table starts with two words for each step: the address of its code, and the place of its arguments. The
    arguments follow, as core/entries.py reads them.
    """

    def __init__(self, steps: Steps) -> None:
        steps = list(steps)
        self._handlers: list[Any] = [step.handler if isinstance(step, Call) else step for step in steps]
        self._arrays: list[Array] = []  # Kept alive, as the table has only their addresses.
        words, known, entries = [0] * (2 * len(steps)), dict[int, tuple[int, Any]](), {}
        for index, step in enumerate(steps):
            if isinstance(step, Call):
                words[2 * index + 1], layout = self._pack(step.arguments, words, known)
                entries[2 * index] = Entry(step.kernel, layout, step.handler is not None)
        self._table = np.array(words, np.intp)
        self._table[list(entries)] = addresses(list(entries.values()))

    def __reduce__(self) -> NoReturn:
        raise TypeError("a program holds the addresses of arrays, so its owner must be copied by way of its state")

    def run(self) -> None:
        handlers, step = self._handlers, 0
        while (step := _run_from(self._table, step, len(handlers))) < len(handlers):
            handlers[step]()
            step += 1

    def _pack(self, value: Any, words: list[int], known: dict[int, tuple[int, Any]]) -> tuple[int, Any]:
        """Add a value to the table, once. Returns its place and its layout, from which its type follows."""
        if id(value) not in known:
            if isinstance(value, tuple):
                own, layouts = zip(*(self._pack(item, words, known) for item in value), strict=True)
                layout: Any = type(value), layouts
            else:
                self._arrays.append(array := np.asarray(value))
                if not array.flags.c_contiguous:
                    raise ValueError("a program takes only contiguous arrays")
                own, layout = (array.ctypes.data, *array.shape), (array.dtype, array.ndim)
            known[id(value)] = len(words), layout
            words += own
        return known[id(value)]


@kernel
def _run_from(table: Array, first: int, count: int) -> int:
    """Returns the first step that needs Python, or `count`."""
    for step in range(first, count):
        if table[2 * step] == 0 or enter(table[2 * step], table, table[2 * step + 1]):
            return step
    return count
