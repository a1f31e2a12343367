"""Every public class has a docstring with its parameters, and an example that runs."""

import doctest
import inspect
import re
from pathlib import Path
from pkgutil import resolve_name

import pytest

import streamforecast

DOCS = Path(__file__).parents[1] / "docs"
NOT_IMPORTED = [
    "streamforecast.monitor:Report",
    "streamforecast.model.forecast:Total",
    "streamforecast.model.regressions.base:Regression",
    "streamforecast.streams:Assembler",
    "streamforecast.model.regressions:Regression",
]


def public():
    """What the package exports, the classes that the manual's examples import, and those that it only names."""
    examples = (re.findall(r"(?s)```python\n(.*?)```", page.read_text("utf-8")) for page in DOCS.rglob("*.md"))
    imports = re.findall(r"from (streamforecast\S*) import (.*)", "".join(map("".join, examples)))
    named = [*NOT_IMPORTED, *(f"{module}:{name}" for module, names in imports for name in names.split(", "))]
    found = {getattr(streamforecast, name) for name in streamforecast.__all__}
    return sorted(found.union(filter(inspect.isclass, map(resolve_name, named))), key=lambda thing: thing.__name__)


@pytest.mark.parametrize("thing", public())
def test_the_docstring_explains_each_parameter(thing):
    [table] = re.findall(r"(?s)\n(?:Parameters|Attributes)\n-+\n(.*?)\n\n", inspect.getdoc(thing))
    explained = {name for names in re.findall(r"(?m)^(\w+(?:, \w+)*)  +\S", table) for name in names.split(", ")}
    internal = {name for name, field in getattr(thing, "__dataclass_fields__", {}).items() if not field.repr}
    parameters = {name for name in inspect.signature(thing).parameters if not name.startswith("_")}
    assert parameters - internal <= explained <= parameters | set(dir(thing))


@pytest.mark.parametrize("thing", public())
def test_the_docstrings_example_runs(thing, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runner = doctest.DocTestRunner()
    for example in doctest.DocTestFinder().find(thing):
        runner.run(example)
    assert ">>>" in thing.__doc__
    assert runner.tries and not runner.failures
