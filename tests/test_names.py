"""No name means two things."""

import ast
from collections import defaultdict
from pathlib import Path

from streamforecast_connectors.files import recording
from streamforecast_connectors.text import times

from streamforecast.core import durations

ROOT = Path(__file__).parents[1]


def test_no_class_name_is_defined_twice():
    homes = defaultdict(list)
    for path in (*ROOT.glob("streamforecast/**/*.py"), *ROOT.glob("connectors/**/*.py")):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ClassDef):
                homes[node.name].append(str(path.relative_to(ROOT)))
    assert "Forecaster" in homes
    assert {name: paths for name, paths in homes.items() if len(paths) > 1} == {}


def test_the_connectors_which_cannot_import_the_core_have_its_day_and_month():
    assert (durations.DAY, durations.MONTH) == (times.DAY, recording.MONTH)
