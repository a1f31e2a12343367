"""The demo's scoreboard: each forecast, kept until what it predicted has happened."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any

AHEAD = 6  # The step at which forecasts are shown beside the readings.
KEPT_ROWS = 200


@dataclass
class ChannelHistory:
    """One channel. `past_forecasts[i]` is the forecast of `readings[i]`, made AHEAD steps before it."""

    readings: deque[float] = field(default_factory=lambda: deque(maxlen=KEPT_ROWS))
    past_forecasts: deque[float | None] = field(default_factory=lambda: deque(maxlen=KEPT_ROWS))
    forecasts: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=AHEAD))

    def take(self, channel: dict[str, Any]) -> None:
        self.readings.append(channel["reading"])
        self.past_forecasts.append(self.forecasts[0]["point"][AHEAD - 1] if len(self.forecasts) == AHEAD else None)
        self.forecasts.append(channel)


class Scoreboard:
    """The daemon's callbacks write to it. Hold `lock` to read."""

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self.tracks: dict[str, ChannelHistory] = {}
        self.alerts: list[dict[str, Any]] = []
        self.rows = 0
        self.time = ""

    def take_forecast(self, message: dict[str, Any]) -> None:
        if any(channel["reading"] is None for channel in message["channels"].values()):
            return
        with self.lock:
            self.rows, self.time = message["steps_seen"], message["time"]
            for name, channel in message["channels"].items():
                self.tracks.setdefault(name, ChannelHistory()).take(channel)
            self.lock.notify_all()

    def take_alert(self, message: dict[str, Any]) -> None:
        with self.lock:
            self.alerts.append(message)

    def wait_for_forecast(self, timeout: float) -> bool:
        with self.lock:
            return self.lock.wait_for(lambda: self.rows > 0, timeout)

    @property
    def open_alerts(self) -> list[dict[str, Any]]:
        latest = {alert["id"]: alert for alert in self.alerts}
        return [alert for alert in latest.values() if not alert["closed"]]
