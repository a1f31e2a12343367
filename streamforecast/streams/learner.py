"""A stream's model and monitor, kept in line with its settings, channels and period."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from math import nan
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import tzlocal

from streamforecast.core.durations import DAY
from streamforecast.core.state import State
from streamforecast.model import Forecaster
from streamforecast.monitor import Monitor, Report
from streamforecast.streams.past import Block
from streamforecast.streams.settings import MAX_HORIZON, StreamSettings
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.pace import REVIEW
from streamforecast.streams.timing.timeline import ELAPSED

_DEFAULTS: State = {"horizon": 12, "level": 0.9, "window": None, "experts": None, "kinds": {}, "bounds": {}}
YOUNG_ROWS = 2 * REVIEW  # Until then the period may be a guess.
YOUNG_VALUES = 16_384  # Rows times channels that can be learned again in about two seconds.
RELEARNING_SHARE = 4  # Rows learned again for late ones, at most, for each new row.
MOST_RELEARNED = 16_384  # Rows of a past. Earlier ones would be forgotten by its end.
LONGEST_GAP = 10**12  # Steps.


class Learner:
    """`base` holds what applies where the settings are silent: the defaults, a saved model's, and devices' hints."""

    def __init__(self, settings: StreamSettings, model: Forecaster | None = None) -> None:
        self._settings = settings
        self._zone = ZoneInfo(settings.timezone) if settings.timezone else tzlocal.get_localzone()
        self.monitor = None if model is None else Monitor(model)
        self.base = dict(_DEFAULTS)
        if model is not None:
            self.base = _choices(model) | {"period": model.period}
        self.amended, self.relearned = False, 0  # Whether it has yet to learn from late rows; rows relearned for such.
        self._fitted: tuple[int, float | None, float | None] | None = None
        self.muted = False  # A monitor that is made from now on is muted too.
        self._in_order = True
        self._next_time: float | None = None

    def state(self) -> State:
        """Besides the monitor's. Experts of the user's own are given again."""
        experts = self.base["experts"] and [e for e in self.base["experts"] if isinstance(e, str)]
        return self.base | {"experts": experts, "amended": self.amended, "relearned": self.relearned}

    def restore(self, state: State) -> None:
        self.base = dict(state)
        self.amended, self.relearned = self.base.pop("amended", False), self.base.pop("relearned", 0)

    @property
    def young(self) -> bool:
        return not self.monitor or self.monitor.model.steps_seen <= YOUNG_ROWS

    def hint(self, kinds: Mapping[str, str]) -> Mapping[str, str]:
        """Take kinds for channels that are yet to join, and give all that apply where the settings are silent."""
        self.base["kinds"] = dict(kinds) | self.base["kinds"]
        return self.base["kinds"]

    def forget(self) -> None:
        """None of the model's channels is left."""
        self.monitor, self._fitted = None, None

    def update(self, row: Row, missed: int, channels: Sequence[str], dated: bool) -> Report:
        """Of the row's values, only those of `channels` count. With `dated`, the model is told the row's time."""
        assert self.monitor
        values, held = row.values[: len(channels)], row.held and row.held[: len(channels)]
        if not self._in_order:  # A saved model has its own order, and perhaps channels that this stream lacks.
            values, held = self._ordered(channels, values, nan), self._ordered(channels, held or (), False)
        if self.amended:
            self._learn_amendments()
        if missed:
            self.monitor.skip(min(missed, LONGEST_GAP))
        if dated and (missed or row.time != self._next_time):
            self._tell_time(self.monitor.model, row.time)
        self._next_time = row.time + row.period if dated and row.time and row.period else None
        return self.monitor.update(values, held=held, time=row.time, period=row.period)

    def steps_since_saved(self, time: float | None) -> int:
        """Those between a saved model's last row and one at `time`. If that is earlier, as many as keep the seasons."""
        model = self.monitor and self.monitor.model
        if not (model and model.time and model.period and time and abs(time) > ELAPSED):
            return 0
        missed = round((time - model.time.timestamp()) / model.period) - 1
        return missed if missed >= 0 else missed % max(round(7 * DAY / model.period), 1)

    def amend(self, rows: Sequence[Row], offset: int, channels: Sequence[str]) -> Block:
        """Take rows for steps that have passed, whose numbers lie `offset` below the model's steps."""
        assert self.monitor
        model = self.monitor.model
        table = [[row.number + offset, row.time, *self._ordered(channels, row.values, nan)] for row in rows]
        block = Block(model.channels, np.array(table, float))
        model.amend(block.table[:, 0].astype(np.int64), block.table[:, 2:])
        self.amended = True
        return block

    def align(self, time: float | None, missed: int) -> None:
        """Date a young model's rows back from the next, as if its steps had been known from the start."""
        model = self.monitor and self.monitor.model
        if self.monitor and model and model.period and model.time and time and self.young:
            if abs(time - model.time.timestamp() - (missed + 1) * model.period) > 1e-3 * model.period > 0:
                start = datetime.fromtimestamp(time - (model.steps + missed) * model.period, self._zone)
                self.monitor.set_model(model.relearn(start=start))
            self._next_time = None

    def fit(self, channels: Sequence[str], period: float | None, pace: float | None) -> None:
        """Have a model for these channels and this period. `pace` turns a horizon that is a span into steps."""
        if self._fitted == (len(channels), period, pace):
            return
        if self.monitor is None:
            self.monitor = Monitor(Forecaster(channels, period=period, **self._wanted(channels, pace)))
        if joining := [name for name in channels if name not in self.monitor.model.channels]:
            wanted = self._wanted(joining, None)
            self.monitor.add_channels(joining, wanted["kinds"], wanted["bounds"])
        self._adjust(period, pace, grown=bool(joining))
        self.monitor.set_virtual(str(self._settings.virtual) if self._settings.virtual else None)
        names = self.monitor.model.channels
        if (limits := _among(self._settings.limits, names)) != self.monitor.limits:
            self.monitor.set_limits(limits)
        if self.muted and not self.monitor.muted:
            self.monitor.mute()
        self._fitted, self._in_order = (len(channels), period, pace), names == tuple(channels)

    def relearn(self, past: Block, period: float | None, pace: float | None, dated: bool) -> Iterator[float]:
        """Start again from these rows, and yield the share that is done after each. They raise no alert."""
        old, table = self.monitor, past.table[-MOST_RELEARNED:]
        model = Forecaster(past.channels, period=period, **self._wanted(past.channels, pace))
        monitor = Monitor(model, virtual=str(self._settings.virtual) if self._settings.virtual else None)
        monitor.mute()
        if old and len(table):  # Row numbers never go back.
            monitor.skip(max(old.model.steps - int(table[-1, 0] - table[0, 0]) - 1, 0))
        for index, row in enumerate(table):
            monitor.skip(min(int(row[0] - table[index - 1, 0]) - 1, LONGEST_GAP) if index else 0)
            if dated:
                self._tell_time(model, row[1])
            monitor.update(row[2:])
            yield (index + 1) / len(table)
        monitor.accept()
        monitor.unmute()
        if old:
            monitor.adopt_alerts(old.alerts, old.state()["alerts"]["issued"])
        self.monitor, self.amended, self._fitted, self._next_time = monitor, False, None, None

    def _tell_time(self, model: Forecaster, time: float | None) -> None:
        if model.period and time and abs(time) > ELAPSED:
            model.set_time(datetime.fromtimestamp(time, self._zone))

    def _learn_amendments(self) -> None:
        """A small model starts again, and ends up as if the rows had come in time. A large one has only its history."""
        assert self.monitor
        model = self.monitor.model
        most = YOUNG_VALUES // len(model.channels)
        if model.steps_seen > min(most, len(model.row_steps())):
            self.amended = False
        elif self.relearned + model.steps_seen <= most + RELEARNING_SHARE * model.steps_seen:
            self.amended, self.relearned = False, self.relearned + model.steps_seen
            self.monitor.set_model(model.relearn())

    def _ordered(self, channels: Sequence[str], values: Sequence[Any], absent: Any) -> list[Any]:
        assert self.monitor
        by_name = dict(zip(channels, values, strict=False))
        return [by_name.get(name, absent) for name in self.monitor.model.channels]

    def _adjust(self, period: float | None, pace: float | None, grown: bool) -> None:
        assert self.monitor
        model = self.monitor.model
        present = _choices(model)
        changes = {key: value for key, value in self._wanted(model.channels, pace).items() if value != present[key]}
        # A young model starts again, so that it ends up as if it had known the period and the channels all along.
        if (
            changes
            or (period != model.period and self.young)
            or (grown and model.steps_seen * len(model.channels) <= YOUNG_VALUES)
        ):
            self.monitor.set_model(model.relearn(**changes, period=period))
        elif period != model.period:
            model.set_period(period)
        self._next_time = None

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
    return choices | {"experts": model.experts, "bounds": _pairs(choices["bounds"])}


def _pairs(ranges: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(ends) for name, ends in ranges.items()}


def _among(by_channel: Mapping[str, Any], channels: Sequence[str]) -> dict[str, Any]:
    return {name: by_channel[name] for name in channels if name in by_channel}
