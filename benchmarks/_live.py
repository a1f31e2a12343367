"""What the daemon's benchmarks share: a broker, `streamforecast run` in a process, and sensor-like rows."""

import json
import signal
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.fixtures.mosquitto import Mosquitto, wait_until

START = 1_780_000_000


def signals(rows: int, channels: int) -> list[dict[str, float]]:
    """Mixed, noisy waves."""
    chance = np.random.default_rng(0)
    waves = np.sin(np.arange(rows)[:, None] / chance.uniform(3, 30, channels))
    values = waves @ chance.normal(size=(channels, channels)) + chance.normal(0, 0.1, (rows, channels))
    return [{f"sensor_{number}": value for number, value in enumerate(row)} for row in values.round(3).tolist()]


def payload(row: dict[str, float], stamp: float) -> str:
    return json.dumps(row | {"time": stamp})


class Rig:
    def __init__(self, folder: Path, broker: Mosquitto) -> None:
        self.state, self.broker = folder / "state", broker
        self._status = broker.client("streamforecast/status")
        self.daemon: psutil.Popen | None = None

    def start(self, *options: str) -> None:
        """With the defaults, so the page is on too."""
        command = [sys.executable, "-m", "streamforecast", "run", "--broker", self.broker.url, "--topic", "plant/#"]
        self._status.messages.clear()
        self.daemon = psutil.Popen([*command, "--state-dir", self.state, "--port", "0", *options])
        wait_until(lambda: b"online" in self._status.payloads())

    def processes(self) -> list[psutil.Process]:
        return [self.daemon, *self.daemon.children(recursive=True)]

    def stop(self, how: signal.Signals = signal.SIGTERM) -> float:
        """Return the seconds that it took."""
        began = time.perf_counter()
        if self.daemon:
            self.daemon.send_signal(how)
            self.daemon.wait()
            self.daemon = None
        return time.perf_counter() - began


@contextmanager
def rig() -> Iterator[Rig]:
    """The state folder is under TMPDIR, which should be on a real disk."""
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder, "broker")) as broker:
        made = Rig(Path(folder), broker)
        try:
            yield made
        finally:
            made.stop()
