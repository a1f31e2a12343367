"""The demo's scoreboard: each forecast, kept until what it foretold has happened."""

import threading
from collections import deque
from dataclasses import dataclass, field
from typing import Any

AHEAD = 6  # The step at which forecasts are checked.
UNSCORED_ROWS = 200  # while the model finds its feet
KEPT_ROWS = 200


@dataclass
class Track:
    """One channel. `foretold[i]` is the forecast of `readings[i]`, made AHEAD steps before it."""

    readings: deque[float] = field(default_factory=lambda: deque(maxlen=KEPT_ROWS))
    foretold: deque[float | None] = field(default_factory=lambda: deque(maxlen=KEPT_ROWS))
    forecasts: deque[dict[str, Any]] = field(default_factory=lambda: deque(maxlen=AHEAD))
    scored: int = 0
    covered: int = 0
    error: float = 0.0
    error_of_last_value: float = 0.0

    def take(self, channel: dict[str, Any], *, score: bool) -> None:
        reading = channel["reading"]
        earlier = self.forecasts[0] if len(self.forecasts) == AHEAD else None
        point = earlier["point"][AHEAD - 1] if earlier else None
        if earlier and score:
            self.scored += 1
            self.covered += earlier["lower"][AHEAD - 1] <= reading <= earlier["upper"][AHEAD - 1]
            self.error += abs(reading - point)
            self.error_of_last_value += abs(reading - earlier["reading"])
        self.readings.append(reading)
        self.foretold.append(point)
        self.forecasts.append(channel)

    @property
    def skill(self) -> float | None:
        return 1 - self.error / self.error_of_last_value if self.error_of_last_value else None


class Scoreboard:
    """The daemon's callbacks write to it. Hold `lock` to read."""

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self.tracks: dict[str, Track] = {}
        self.alerts: list[dict[str, Any]] = []
        self.rows = 0
        self.time = ""

    def take_forecast(self, message: dict[str, Any]) -> None:
        if any(channel["reading"] is None for channel in message["channels"].values()):
            return
        with self.lock:
            self.rows, self.time = message["steps_seen"], message["time"]
            for name, channel in message["channels"].items():
                self.tracks.setdefault(name, Track()).take(channel, score=self.rows > UNSCORED_ROWS)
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
