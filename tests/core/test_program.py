import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest

from streamforecast.core.kernel import Array, copy, kernel, scratch
from streamforecast.core.program import Program, call


class Tally(NamedTuple):
    cells: Array
    step: int
    weight: float
    counting: bool


@kernel
def add(tally, table):
    """Returns whether the total has passed 100."""
    doubled = scratch(table.shape, np.float32)
    for i in range(table.size):
        doubled.flat[i] = 2 * table.flat[i]
    tally.cells[0].total += tally.weight * doubled[tally.step, -1]
    tally.cells[0].count += tally.counting
    return tally.cells[0].total > 100


@kernel
def refuse(number):
    if number:
        raise ValueError("refused")


def test_a_program_does_what_the_calls_would_and_reads_cells_afresh():
    cells, step, table = np.zeros(1, [("count", "i8"), ("total", "f8")]), np.array(0), np.arange(60).reshape(20, 3)
    seen, target = [], np.zeros_like(table)
    adding = call(add, Tally(cells, step, 0.5, True), table).then(lambda: seen.append("past 100"))
    program = Program([adding, lambda: seen.append(cells["total"][0]), call(copy, table, target)])
    for step[...] in (3, 19, 10):
        program.run()
    assert seen == [11, 70, "past 100", 102]
    assert cells["count"] == 3
    assert (target == table).all()


def test_a_program_keeps_its_arrays_alive_and_passes_on_errors():
    target, number = np.zeros(10**6), np.array(0)
    program = Program([call(copy, np.arange(1e6), target), call(refuse, number)])
    program.run()
    assert target[-1] == 999_999
    number[...] = 1
    with pytest.raises(ValueError, match="refused"):
        program.run()


def test_an_array_with_gaps_is_refused():
    with pytest.raises(ValueError, match="contiguous"):
        Program([call(copy, np.zeros(8)[::2], np.zeros(4))])


def test_many_new_entries_are_compiled_by_two_processes_and_then_cached(tmp_path):
    kernels = "".join(f"@kernel\ndef set{i}(out): out[{i}] = {i}\n" for i in range(8))
    (tmp_path / "many.py").write_text(f"from streamforecast.core.kernel import kernel\n{kernels}")
    script = (
        "import many, numpy, subprocess; from streamforecast.core.program import Program, call;"
        "out, start = numpy.zeros(8, int), subprocess.Popen;"
        "subprocess.Popen = lambda *a, **k: print('helped', end=' ') or start(*a, **k);"
        "Program(call(getattr(many, f'set{i}'), out) for i in range(8)).run(); print(*out)"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) for _ in range(2)]
    assert runs == ["helped " * (os.cpu_count() > 1) + "0 1 2 3 4 5 6 7\n", "0 1 2 3 4 5 6 7\n"]
