import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner

from streamforecast.cli import main
from streamforecast.extras import require_extra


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


def test_a_missing_extra_gets_a_command_for_this_python_that_needs_no_clone(monkeypatch):
    monkeypatch.setitem(sys.modules, "amqtt", None)
    monkeypatch.setattr(sys, "executable", "/my tools/python")
    result = CliRunner().invoke(main, ["demo"])
    *command, requirement = shlex.split(result.stderr.split("`")[1])
    assert (result.exit_code, command) == (2, ["/my tools/python", "-m", "pip", "install"])
    assert requirement.startswith("amqtt>=")


@pytest.mark.parametrize("extra", ["charts", "demo", "fleet"])
def test_an_installed_extra_is_found_and_each_of_its_packages_is_missed(monkeypatch, extra):
    require_extra(extra)
    for package in {"charts": ["plotly"], "demo": ["plotly"], "fleet": ["cryptography", "distributed"]}[extra]:
        monkeypatch.setitem(sys.modules, package, None)
        with pytest.raises(ValueError, match=f"'{package}>="):
            require_extra(extra)
