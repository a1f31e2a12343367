import subprocess
import sys
from inspect import isfunction

import numba
import numpy as np
import pytest

from streamforecast import Forecaster, Monitor
from streamforecast.core.kernel import kernel
from tests.model.signals import waves

HEAD = "from streamforecast.core.kernel import kernel\n"


def test_an_edit_to_a_called_kernel_reaches_its_cached_callers(tmp_path):
    (package := tmp_path / "kernels").mkdir()
    (package / "caller.py").write_text(f"{HEAD}from kernels.called import one\n@kernel\ndef two(): return one()")
    command = [sys.executable, "-B", "-c", "from kernels.caller import two; print(two())"]
    for value in (1, 22):
        (package / "called.py").write_text(f"{HEAD}@kernel\ndef one(): return {value}")
        assert int(subprocess.check_output(command, cwd=tmp_path)) == value


def test_the_hosts_own_kernels_compile_as_before():
    generated = {}
    exec("def middle(a, b, c): return max(min(a, b), min(max(a, b), c), -9) + min([0, 1]) * 2", generated)
    assert numba.njit(generated["middle"])(3, 1, 2) == 2


def _new_array():
    return np.zeros(2)


def test_a_plain_kernel_has_no_reference_counts_and_so_cannot_allocate():
    with pytest.raises(Exception, match=r"NRT required|Only accept returning of array"):
        kernel(_new_array)()
    assert numba.njit(_new_array)().tolist() == [0, 0]


def test_entry_kernels_get_the_same_types_from_every_model(monkeypatch):
    types = {}

    def watch(entry, run):
        def checked(*args):
            types.setdefault(entry, set()).add(tuple(map(numba.typeof, args)))
            return run(*args)

        monkeypatch.setattr(entry, "run", checked)

    def run(channels, horizon, inputs, period):
        model = Forecaster(list("abcdefghij")[:channels], horizon, inputs=list("xyz")[:inputs], period=period)
        monitor = Monitor(model, limits={"a": (None, 1.5)})
        for row in waves(200, channels + inputs):
            monitor.update(row)

    run(2, 4, 1, "1h")
    modules = [module for name, module in sys.modules.items() if name.startswith("streamforecast.")]
    entries = {each for module in modules for each in vars(module).values() if isfunction(each) and "run" in vars(each)}
    for entry in entries:
        watch(entry, entry.run)
    for shape in ((1, 1, 0, None), (3, 40, 1, "1m"), (10, 2, 3, "1h")):
        run(*shape)
    assert types
    assert [entry.__name__ for entry, seen in types.items() if len(seen) > 1] == []
