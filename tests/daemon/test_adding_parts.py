"""The source, the sink and the detector that docs/architecture.md shows, added as it says."""

import re
import sys
from pathlib import Path
from types import ModuleType

from streamforecast.daemon.sinks import SINKS
from streamforecast.daemon.sources import SOURCES
from streamforecast.monitor import monitor
from streamforecast.monitor.detectors import DETECTORS
from tests.fixtures.daemons import START
from tests.fixtures.mosquitto import wait_until

PAGE = Path(__file__).parents[2] / "docs/architecture.md"
PART = r"(?s)\*\*A \w+\*\*: `([\w/]+)\.py`, and `\"(\w+:\w+)\".*?```py\n(.*?)```"


def test_they_work_together(make_daemon, monkeypatch, capsys):
    source, sink, detector = parts = re.findall(PART, PAGE.read_text(encoding="utf-8"))
    for path, _, code in parts:
        module = ModuleType(f"streamforecast.{path.replace('/', '.')}")
        exec(code, vars(module))
        monkeypatch.setitem(sys.modules, module.__name__, module)
    name, kind = detector[1].split(":")
    monkeypatch.setitem(SOURCES, source[1], lambda config: True)
    monkeypatch.setitem(SINKS, sink[1], lambda config: True)
    monkeypatch.setitem(DETECTORS, name, getattr(module, kind))
    monkeypatch.setattr(monitor, "_ALL_KINDS", monitor._ALL_KINDS | {name})  # It was made at import.
    with make_daemon() as daemon:
        daemon.feed("tank", [{"level": level} for level in (5, 6, 2000, 5, 6)], [START + 60 * i for i in range(5)])
        wait_until(lambda: "machine" in daemon.streams)
    printed = capsys.readouterr().out.splitlines()
    closed = "closed Recovered after 1m: level had an alert. It is now at 5."
    assert {"machine 1", "open level is above 1,000.", closed} <= set(printed)
