"""A stream's model and monitor, kept in line with its settings, channels and period."""

from collections.abc import Mapping, Sequence
from math import nan
from typing import Any

from streamforecast.model import Forecaster
from streamforecast.monitor import Monitor, Report
from streamforecast.streams.grid import Row
from streamforecast.streams.pace import REVIEW
from streamforecast.streams.settings import MAX_HORIZON, StreamSettings
from streamforecast.streams.stored import State

_DEFAULTS: State = {"horizon": 12, "level": 0.9, "window": None, "experts": None, "kinds": {}, "bounds": {}}
YOUNG_VALUES = 16_384  # Rows times channels that can be learned again in about two seconds.


class Learner:
    """`base` holds what applies where the settings are silent: the defaults, a saved model's, and devices' hints."""

    def __init__(self, settings: StreamSettings, model: Forecaster | None = None) -> None:
        self._settings = settings
        self.monitor = None if model is None else Monitor(model)
        self.base = dict(_DEFAULTS)
        if model is not None:
            self.base = _choices(model) | {"period": model.period}
        self._fitted: tuple[int, float | None, float | None] | None = None
        self._in_order = True

    def hint(self, kinds: Mapping[str, str]) -> None:
        """Kinds for channels that are yet to join."""
        self.base["kinds"] = dict(kinds) | self.base["kinds"]

    def update(self, row: Row, missed: int, channels: Sequence[str], period: float | None) -> Report:
        """Of the row's values, only those of `channels` count. The rest have yet to join."""
        assert self.monitor
        values, held = row.values[: len(channels)], row.held and row.held[: len(channels)]
        if not self._in_order:  # A saved model has its own order, and perhaps channels that this stream lacks.
            names = self.monitor.model.channels
            by_name, holding = dict(zip(channels, values, strict=True)), dict(zip(channels, held or (), strict=False))
            values, held = [by_name.get(name, nan) for name in names], [holding.get(name, False) for name in names]
        if missed:
            self.monitor.skip(missed)
        return self.monitor.update(values, held=held, time=row.time, period=period)

    def fit(self, channels: Sequence[str], period: float | None, pace: float | None) -> None:
        """Have a model for these channels and this period. `pace` turns a horizon that is a span into steps."""
        if self._fitted == (len(channels), period, pace):
            return
        if self.monitor is None:
            self.monitor = Monitor(Forecaster(channels, period=period, **self._wanted(channels, pace)))
        if joining := [name for name in channels if name not in self.monitor.model.channels]:
            self._widen(joining)
        self._adjust(period, pace, grown=bool(joining))
        self._choose_virtual()
        names = self.monitor.model.channels
        if (limits := _among(self._settings.limits, names)) != self.monitor.limits:
            self.monitor.set_limits(limits)
        self._fitted, self._in_order = (len(channels), period, pace), names == tuple(channels)

    def adopt_alerts(self, alerts: Sequence[State], issued: int) -> None:
        """Make these the open alerts, of `issued` so far. The next row closes or opens whatever differs."""
        if self.monitor:
            state = self.monitor.state()
            own = {_identity(alert): alert for alert in state["alerts"]["open"]}
            ledger = {
                "open": [own.get(_identity(alert), alert) for alert in alerts],
                "issued": max(issued, state["alerts"]["issued"]),
            }
            self.monitor = Monitor.from_state(state | {"alerts": ledger}, model=self.monitor.model)

    def _widen(self, joining: Sequence[str]) -> None:
        """All at once, since `add_channel` would copy the model for each."""
        assert self.monitor
        state, wanted = self.monitor.state(), self._wanted(joining, None)
        settings = state["model"]["settings"]
        settings["channels"] = [*settings["channels"], *joining]
        settings["kinds"] |= wanted["kinds"]
        settings["bounds"] |= wanted["bounds"]
        self.monitor = Monitor.from_state(state, self.monitor.model.experts)

    def _adjust(self, period: float | None, pace: float | None, grown: bool) -> None:
        assert self.monitor
        model = self.monitor.model
        present = _choices(model) | ({"experts": model.experts} if self._settings.experts else {})
        changes = {key: value for key, value in self._wanted(model.channels, pace).items() if value != present[key]}
        # A young model starts again, so that it ends up as if it had known the period and the channels all along.
        if (
            changes
            or (period != model.period and model.steps_seen <= 2 * REVIEW)
            or (grown and model.steps_seen * len(model.channels) <= YOUNG_VALUES)
        ):
            self.monitor = Monitor.from_state(self.monitor.state(), model=model.relearn(**changes, period=period))
        elif period != model.period:
            model.set_period(period)

    def _choose_virtual(self) -> None:
        """What one regression has learned means nothing to another."""
        assert self.monitor
        if (virtual := self._settings.virtual or None) != self.monitor.virtual:
            state = self.monitor.state()
            state["baselines"].pop("disagreement", None)
            self.monitor = Monitor.from_state(state | {"virtual": virtual}, model=self.monitor.model)

    def _wanted(self, channels: Sequence[str], pace: float | None) -> State:
        settings, base = self._settings, self.base
        return {
            "horizon": min(settings.horizon_steps(pace) or base["horizon"], MAX_HORIZON),
            "level": settings.level or base["level"],
            "window": settings.window or base["window"],
            "experts": list(settings.experts) if settings.experts else base["experts"],
            "kinds": _among({**base["kinds"], **settings.kinds}, channels),
            "bounds": _pairs(_among({**base["bounds"], **settings.bounds}, channels)),
        }


def _choices(model: Forecaster) -> State:
    choices = {key: getattr(model.settings, key) for key in _DEFAULTS if key != "experts"}
    return choices | {"experts": model.state()["experts"], "bounds": _pairs(choices["bounds"])}


def _identity(alert: State) -> tuple[Any, ...]:
    return alert["id"], alert["kind"], alert["channel"], alert["limit"]


def _pairs(ranges: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(ends) for name, ends in ranges.items()}


def _among(by_channel: Mapping[str, Any], channels: Sequence[str]) -> dict[str, Any]:
    return {name: by_channel[name] for name in channels if name in by_channel}
