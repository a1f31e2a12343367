import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamforecast.cli import main
from streamforecast.cli._errors import Mistake, require_extra


def test_help_lists_the_commands_and_imports_nothing_heavy():
    code = (
        "import sys; from streamforecast.cli import main; main(['--help'], standalone_mode=False); print(*sys.modules)"
    )
    words = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split())
    assert {"replay", "inspect", "backtest", "run"} <= words
    assert words.isdisjoint({"numpy", "numba", "pandas", "pydantic", "paho", "rich", "charset_normalizer"})


def test_version():
    assert "streamforecast, version" in CliRunner().invoke(main, ["--version"]).output


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["forecast"], "No such command"),
        (["replay"], "Missing argument"),
        (["replay", "x.csv", "--horizn", "3"], "--horizon"),
        (["replay", "x.csv", "--limit", "flow"], "NAME=LOW:HIGH"),
        (["replay", "x.csv", "--speed", "3"], "--to"),
        (["replay", "no-such-file.csv"], "no-such-file.csv: No such file"),
        (["inspect", "."], "directory"),
        (["inspect", "x.csv", "--topic", "a"], "for a broker"),
    ],
)
def test_a_mistake_gets_one_line_and_status_2(arguments, said):
    result = CliRunner().invoke(main, arguments)
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert said in result.stderr


def test_a_missing_extra_names_its_installation():
    with pytest.raises(Mistake, match=r'pip install "\.\[charts\]"'):
        require_extra("charts", "click", "no_such_module")
