"""The docs' examples work, and their links lead somewhere. test_recipes.py follows the tutorial and the recipes."""

import re
import shlex
from pathlib import Path

import pytest

from streamforecast.cli import main
from streamforecast.daemon.config import load_config
from tests.fixtures.manual import ROOT, Page

PAGES = [*map(Page, ["README.md", "CHANGELOG.md", "replay_data/README.md", *sorted(ROOT.glob("docs/**/*.md"))])]
FOLLOWED = ("tutorial.md", "recipes/")


def pages_with(part, but=()):
    pages = [page for page in PAGES if part(page) and not any(name in page.name for name in but)]
    assert pages
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


@pages_with(lambda page: page.blocks("python"), but=FOLLOWED)
def test_python_examples_run(page, in_clone, caplog):
    page.run_python()
    assert not [record for record in caplog.records if record.exc_info]  # As a callback leaves, when it raises.


@pages_with(Page.commands, but=FOLLOWED)
def test_commands_on_files_run_and_the_others_parse(page, in_clone):
    for command in page.commands():
        name, *arguments = shlex.split(command.line, comments=True)
        if name in ("replay", "backtest", "inspect") and "://" not in command.line and arguments[0] != "-":
            if not command.shown:  # Any short file will do.
                source = Path(arguments[0] if "--input" in arguments else "replay_data/plant.csv")
                Path(arguments[0]).write_text("".join(source.read_text().splitlines(keepends=True)[:100]))
            command.run()
        else:
            for word in ("streamforecast.toml", *arguments):
                if word.endswith((".toml", ".csv")):
                    Path(word).touch()
            assert main.get_command(None, name).make_context(name, arguments).params, command.line


@pages_with(lambda page: page.blocks("toml"))
def test_configs_load(page, tmp_path):
    for text in page.blocks("toml"):
        (tmp_path / "example.toml").write_text(text, encoding="utf-8")
        assert load_config(tmp_path / "example.toml").model_fields_set


@pages_with(lambda page: "](" in page.text)
def test_links_lead_to_files_and_headings(page):
    prose = re.sub(r"```.*?```", "", page.text, flags=re.DOTALL)
    for target, anchor in re.findall(r"\]\((?!\w+://)([^)#]*)#?([^)]*)\)", prose):
        linked = page.path.parent / target if target else page.path
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", Page(linked).text, re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_readme_leads_to_every_page():
    readme = Page("README.md").text
    assert [page.name for page in PAGES if f"]({page.name}" not in readme] == ["README.md"]


def test_the_pages_that_the_code_names_exist():
    for folder in ("streamforecast", "connectors", "benchmarks", "deploy"):
        for path in (ROOT / folder).rglob("*"):
            if path.suffix in (".py", ".toml", ".js"):
                for name in re.findall(r"docs/[\w/-]+\.md", path.read_text(encoding="utf-8")):
                    assert (ROOT / name).exists(), path


def test_the_readmes_figures_are_those_of_the_pages_that_give_their_method():
    rows = re.findall(r"^\| \[.*?\]\((docs/\w+\.md).*\| (.*) \|$", Page("README.md").text, re.MULTILINE)
    assert rows
    for name, result in rows:
        figures = re.compile(r"\b\d[\d.]*%?")
        assert set(figures.findall(result)) <= set(figures.findall(Page(name).text)), result
