"""What the daemon's benchmarks share: a broker, `streamforecast run` in a process, and sensor-like rows."""

import itertools
import json
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.fixtures.mosquitto import Mosquitto, wait_until

START = 1_780_000_000
_ADVISED = "max_inflight_messages 100"  # as in docs/durability.md
_CONNECT, _PUBLISH, _SUBSCRIBE, _QOS_1 = 0x10, 0x30, 0x82, 2


def signals(rows: int, channels: int) -> list[dict[str, float]]:
    """Mixed, noisy waves."""
    chance = np.random.default_rng(0)
    waves = np.sin(np.arange(rows)[:, None] / chance.uniform(3, 30, channels))
    values = waves @ chance.normal(size=(channels, channels)) + chance.normal(0, 0.1, (rows, channels))
    return [{f"sensor_{number}": value for number, value in enumerate(row)} for row in values.round(3).tolist()]


def payload(row: dict[str, float], stamp: float) -> str:
    return json.dumps(row | {"time": stamp})


class BulkClient:
    """Just enough of MQTT 3.1.1 to stand for a fleet, at a tenth of paho's CPU. It sends at QoS 1 and listens at 0."""

    def __init__(self, broker: Mosquitto, topic_filter: str) -> None:
        self._socket, self._ids = (
            socket.create_connection((broker.host, broker.port)),
            itertools.cycle(range(1, 65_536)),
        )
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._input = self._socket.makefile("rb", 1 << 20)
        self._socket.sendall(_packet(_CONNECT, _text("MQTT") + b"\4\2\0\0" + _text("bulk")))
        self._socket.sendall(_packet(_SUBSCRIBE, b"\0\1" + _text(topic_filter) + b"\0"))

    def publish(self, messages: Iterable[tuple[str, str]]) -> None:
        bodies = (_text(topic) + next(self._ids).to_bytes(2) + text.encode() for topic, text in messages)
        self._socket.sendall(b"".join(_packet(_PUBLISH | _QOS_1, body) for body in bodies))

    def messages(self) -> Iterator[tuple[bytes, bytes]]:
        """Topics and payloads, until the broker stops."""
        with suppress(ConnectionError):
            while head := self._input.read(2):
                length, byte, shift = head[1] & 127, head[1], 7
                while byte > 127:
                    [byte] = self._input.read(1)
                    length, shift = length | (byte & 127) << shift, shift + 7
                body = self._input.read(length)
                if head[0] == _PUBLISH:
                    end = 2 + int.from_bytes(body[:2])
                    yield body[2:end], body[end:]


def _text(text: str) -> bytes:
    return len(text).to_bytes(2) + text.encode()


def _packet(kind: int, body: bytes) -> bytes:
    """Of under 16 kB."""
    high, low = divmod(len(body), 128)
    return bytes([kind, low | 128, high] if high else [kind, low]) + body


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
            for process in self.processes() if how == signal.SIGKILL else [self.daemon]:
                process.send_signal(how)
            self.daemon.wait()
            self.daemon = None
        return time.perf_counter() - began


@contextmanager
def rig() -> Iterator[Rig]:
    """The state folder is under TMPDIR, which should be on a real disk."""
    with tempfile.TemporaryDirectory() as folder, Mosquitto(Path(folder, "broker"), config=_ADVISED) as broker:
        made = Rig(Path(folder), broker)
        try:
            yield made
        finally:
            made.stop(signal.SIGKILL)
