"""The docs' examples work, and their links lead somewhere."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from streamforecast.cli import main
from streamforecast.daemon.config import load_config

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "replay_data/README.md", *sorted((ROOT / "docs").glob("*.md"))]
PYTHON, TOML = r"(?s)^```python\n(.*?)^```", r"(?s)^```toml\n(.*?)^```"
COMMAND = r"^(?: {4}|\$ |\$ .*\| )?streamforecast (\w.*)"


def find(pattern, page):
    return re.findall(pattern, page.read_text(encoding="utf-8"), re.MULTILINE)


def pages_with(pattern):
    pages = [page for page in PAGES if find(pattern, page)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pages_with(PYTHON)
def test_python_examples_run(page, tmp_path):
    shutil.copytree(ROOT / "replay_data", tmp_path / "replay_data")
    program = "\n".join(find(PYTHON, page))
    result = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Traceback" not in result.stderr  # As a callback leaves, when it raises.


@pages_with(COMMAND)
def test_commands_on_files_run_and_the_others_parse(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("replay_data").mkdir()
    for line in find(COMMAND, page):
        name, *arguments = shlex.split(line, comments=True)
        if name in ("replay", "backtest", "inspect") and "://" not in line and arguments[0] != "-":
            source = ROOT / arguments[0] if "--input" in arguments else ROOT / "replay_data/plant.csv"
            Path(arguments[0]).write_text("".join(source.read_text().splitlines(keepends=True)[:100]))
            result = CliRunner().invoke(main, [name, *arguments])
            assert result.exit_code == 0, (line, result.stderr)
        else:
            Path("streamforecast.toml").touch()
            assert main.get_command(None, name).make_context(name, arguments).params, line


@pages_with(TOML)
def test_configs_load(page, tmp_path):
    for text in find(TOML, page):
        (tmp_path / "example.toml").write_text(text, encoding="utf-8")
        assert load_config(tmp_path / "example.toml").model_fields_set


@pages_with(r"\]\(")
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
