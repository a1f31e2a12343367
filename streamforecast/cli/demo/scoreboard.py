"""The demo's scoreboard: each forecast, kept until what it predicted has happened."""

import threading
from collections import deque
from typing import Any, NamedTuple

PUMP, HEAT_PUMP = "replay/plant", "replay/heat_pump"
AHEAD, DAY_AHEAD = 6, 24  # The steps at which their forecasts are shown beside the readings.
KEPT_ROWS = 200


class ChannelHistory:
    """One channel. `past_forecasts[i]` is the forecast of `readings[i]`, made `ahead` steps before it."""

    def __init__(self, ahead: int) -> None:
        self.ahead = ahead
        self.readings: deque[float] = deque(maxlen=KEPT_ROWS)
        self.past_forecasts: deque[float | None] = deque(maxlen=KEPT_ROWS)
        self.forecasts: deque[dict[str, Any]] = deque(maxlen=ahead)

    def take(self, channel: dict[str, Any]) -> None:
        self.readings.append(channel["reading"])
        due = len(self.forecasts) == self.ahead
        self.past_forecasts.append(self.forecasts[0]["point"][self.ahead - 1] if due else None)
        self.forecasts.append(channel)


class DailyEnergy(NamedTuple):
    """In kWh: what was forecast for a day before it began, and what it took."""

    forecast: float
    used: float


class Scoreboard:
    """The daemon's callbacks write to it. Hold `lock` to read. `tracks`, `rows` and `time` are the pump's."""

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self.tracks: dict[str, ChannelHistory] = {}
        self.alerts: list[dict[str, Any]] = []
        self.rows = self.forecasts = 0
        self.time = ""
        self.power = ChannelHistory(DAY_AHEAD)
        self.days: list[DailyEnergy] = []
        self.tomorrow: dict[str, Any] | None = None
        self.outside_tomorrow = 0.0

    def take_forecast(self, message: dict[str, Any]) -> None:
        if any(channel["reading"] is None for channel in message["channels"].values()):
            return
        with self.lock:
            self.forecasts += 1
            if message["stream"] == HEAT_PUMP:
                self._take_heat_pump(message)
                return
            self.rows, self.time = message["steps_seen"], message["time"]
            for name, channel in message["channels"].items():
                self.tracks.setdefault(name, ChannelHistory(AHEAD)).take(channel)
            self.lock.notify_all()

    def _take_heat_pump(self, message: dict[str, Any]) -> None:
        """A day's last row settles that day, and its forecast is the one that counts for the next."""
        self.power.take(power := message["channels"]["power"])
        if message["time"][11:13] == "23":
            if self.tomorrow:
                self.days.append(DailyEnergy(self.tomorrow["point"], power["totals"]["today"]["so_far"]))
            self.tomorrow = power["totals"]["tomorrow"]
            self.outside_tomorrow = sum(message["inputs"]["outside"]["plan"][:DAY_AHEAD]) / DAY_AHEAD

    def take_alert(self, message: dict[str, Any]) -> None:
        with self.lock:
            self.alerts.append(message)

    def wait_for_forecast(self, timeout: float) -> bool:
        with self.lock:
            return self.lock.wait_for(lambda: self.rows > 0, timeout)

    @property
    def open_alerts(self) -> list[dict[str, Any]]:
        latest = {(alert["stream"], alert["id"]): alert for alert in self.alerts}
        return [alert for alert in latest.values() if not alert["closed"]]
