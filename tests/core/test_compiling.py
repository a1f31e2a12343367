import subprocess
import sys

import numba
import numpy as np
import pytest

from streamforecast.core.kernel import kernel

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
