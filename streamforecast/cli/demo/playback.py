"""The demo's parts, wired together, and the pace at which its recordings are played."""

import contextlib
import logging
import os
import signal
import sys
import tempfile
import threading
import time
import webbrowser
from importlib import resources
from typing import Any

from rich.console import Console
from streamforecast_connectors.files import Recording
from streamforecast_connectors.mqtt import OLD_PROTOCOL, Broker, Connection
from streamforecast_connectors.reading import Reading

from streamforecast.cli._errors import Failure
from streamforecast.cli.demo.broker import embedded_broker
from streamforecast.cli.demo.scoreboard import HEAT_PUMP, PUMP, Scoreboard
from streamforecast.cli.demo.view import DemoView, summary
from streamforecast.cli.replay.publish import payload_for
from streamforecast.daemon import Daemon
from streamforecast.streams import Pipeline, StreamSettings

INPUTS = ("outside", "set_point")
SETTINGS: dict[str, dict[str, Any]] = {
    PUMP: {"limits": {"vibration": (None, 4.0)}},
    HEAT_PUMP: {"period": "1h", "inputs": INPUTS, "totals": ["today", "tomorrow"], "units": {"power": "W"}},
}
PLANNED_HOURS = 50  # The heat pump's last hours are only a plan, so that it has one to the end.
COMPILING_ROWS = 300
# The story: up to which of the pump's rows, in how many seconds, and what to say of it.
PHASES = (
    (1300, 8.0, "Learning from cold, in fast forward"),
    (1500, 13.0, "Running normally; a fault is coming"),
    (1800, 15.0, "The pump is cavitating"),
    (2000, 10.0, "The pump has been repaired"),
    (3000, 70.0, "Running normally"),
)
STORY_SECONDS = sum(seconds for _, seconds, _ in PHASES[:-1])
MAX_SPEED = 4.0
FRAME_SECONDS = 1 / 15
TIMEOUT_SECONDS = 120


def run_demo(seconds: float | None) -> None:
    console = Console(highlight=False)
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # So that the temporary folder goes either way.
    hourly = _read("heat_pump.csv")[::2]
    recordings = {PUMP: _read("plant.csv"), HEAT_PUMP: hourly[:-PLANNED_HOURS]}
    for name in ("streamforecast", "streamforecast_connectors"):
        logging.getLogger(name).setLevel(logging.WARNING)
    console.print("Starting. The first run on a machine compiles the model, for about a minute.", style="dim")
    with console.status(""):
        _compile(recordings)
    board = Scoreboard()
    with contextlib.ExitStack() as stack:
        url = stack.enter_context(embedded_broker())
        sensors = stack.enter_context(Connection(Broker.from_url(url + OLD_PROTOCOL)))
        daemon = Daemon(
            broker=url + OLD_PROTOCOL,
            topics=list(SETTINGS),
            streams=[{"name": stream, **keys} for stream, keys in SETTINGS.items()],
            timezone="UTC",
            state_dir=stack.enter_context(tempfile.TemporaryDirectory(prefix="streamforecast-demo-")),
            mqtt={"clean_session": True},
            web={"enabled": True, "port": 0},
        )
        daemon.on_forecast(board.take_forecast)
        daemon.on_alert(board.take_alert)
        daemon.start()
        stack.callback(daemon.stop, 1)
        if not daemon.wait_ready(TIMEOUT_SECONDS):
            raise Failure("the daemon could not reach the demo's own broker")
        plan = {name: [hour.values[name] for hour in hourly] for name in INPUTS}
        daemon.plan(HEAT_PUMP, plan, times=[hour.time for hour in hourly])
        console.print(f"Forecasting two simulated machines, from [bold]replay/#[/] at {url}")
        if daemon.page_url:
            console.print(f"Live page: [bold link={daemon.page_url}]{daemon.page_url}[/]")
            _open_in_browser(daemon.page_url)
        display = stack.enter_context(DemoView(console, board))
        with contextlib.suppress(KeyboardInterrupt):
            _play(recordings, sensors, display, seconds, linger=console.is_terminal)
            if not board.wait_for_forecast(TIMEOUT_SECONDS):
                raise Failure("the daemon made no forecast")
    console.print(summary(board))


def _read(name: str) -> list[Reading]:
    with resources.as_file(resources.files("streamforecast_recordings") / name) as path, Recording(path) as recording:
        return list(recording)


def _compile(recordings: dict[str, list[Reading]]) -> None:
    """Any compiling happens here, and not while the sensors wait."""
    for stream, readings in recordings.items():
        pipeline = Pipeline(stream, StreamSettings(**SETTINGS[stream]))
        for reading in readings[:COMPILING_ROWS]:
            pipeline.take(reading)


def _play(
    recordings: dict[str, list[Reading]], sensors: Connection, display: DemoView, seconds: float | None, *, linger: bool
) -> None:
    """A short demo is played faster, so that it still reaches the fault."""
    speed = min(max(STORY_SECONDS / seconds, 1.0), MAX_SPEED) if seconds else 1.0
    began, sent, pump_rows = time.monotonic(), dict.fromkeys(recordings, 0), len(recordings[PUMP])
    while True:
        elapsed = time.monotonic() - began
        for topic, readings in recordings.items():
            for _, values, moment in readings[sent[topic] : _rows_due(elapsed * speed) * len(readings) // pump_rows]:
                sensors.deliver(topic, payload_for(values, moment))
                sent[topic] += 1
        shown = display.board.rows
        display.show(next((caption for end, _, caption in PHASES if shown < end), "The recording has ended"))
        if elapsed >= seconds if seconds else shown == pump_rows and not linger:
            return
        time.sleep(FRAME_SECONDS)


def _rows_due(elapsed: float) -> int:
    start = 0
    for end, seconds, _ in PHASES:
        if elapsed < seconds:
            return start + int((end - start) * elapsed / seconds) + 1
        start, elapsed = end, elapsed - seconds
    return start


def _open_in_browser(url: str) -> None:
    """Not without a desktop, where a text browser would take over the terminal."""
    has_desktop = sys.platform in ("darwin", "win32") or os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    if sys.stdout.isatty() and has_desktop:
        threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()
