"""A stream's model and monitor, kept in line with its settings, channels and period."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from itertools import repeat
from math import nan
from typing import Any

import numpy as np
from streamforecast_connectors.files.times.zones import find_zone

from streamforecast.core.durations import DAY
from streamforecast.core.limits import MAX_HORIZON
from streamforecast.core.state import State
from streamforecast.model import Forecaster
from streamforecast.model.plans import Plan
from streamforecast.model.rows import STORED_ROWS
from streamforecast.monitor import Alert, Monitor, Report
from streamforecast.streams.newcomers import Newcomers
from streamforecast.streams.past import Block
from streamforecast.streams.planning.hindsight import as_known_then
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.pace import REVIEW
from streamforecast.streams.timing.timeline import ELAPSED

Planned = dict[str, float] | None

_DEFAULTS: State = {"horizon": 12, "level": 0.9, "window": None, "experts": None, "kinds": {}, "bounds": {}}
_DEFAULTS |= {"inputs": (), "holidays": None}
YOUNG_ROWS = 2 * REVIEW  # Until then the period may be a guess.
YOUNG_VALUES = 16_384  # Rows times channels that can be learned again in about two seconds.
RELEARNING_SHARE = 4  # Rows learned again for late ones, at most, for each new row.
MOST_RELEARNED = 16_384  # Rows of a past. Earlier ones would be forgotten by its end.
SKIMMED_AT_ONCE = 1024
LONGEST_GAP = 10**12  # Steps.


class Learner:
    """`base` holds what applies where the settings are silent: the defaults, a saved model's, and devices' hints."""

    def __init__(self, settings: StreamSettings, model: Forecaster | None = None) -> None:
        self._settings = settings
        self._zone = find_zone(settings.timezone)
        self.monitor = None if model is None else Monitor(model)
        self.base = dict(_DEFAULTS)
        if model is not None:
            self.base = _choices(model) | {"period": model.period}
        self.inputs = tuple(settings.inputs or self.base["inputs"])
        self.amended, self.relearned = False, 0  # Whether it has yet to learn from late rows; rows relearned for such.
        self._fitted: tuple[int, float | None, float | None] | None = None
        self.muted = False  # A monitor that is made from now on is muted too.
        self.newcomers = Newcomers()
        self._in_order = True
        self._next_time: float | None = None

    def state(self) -> State:
        """Besides the monitor's. Experts of the user's own are given again."""
        experts = self.base["experts"] and [e for e in self.base["experts"] if isinstance(e, str)]
        return self.base | {"experts": experts, "amended": self.amended, "relearned": self.relearned}

    def restore(self, state: State) -> None:
        self.base = _DEFAULTS | state
        self.inputs = tuple(self._settings.inputs or self.base["inputs"])
        self.amended, self.relearned = self.base.pop("amended", False), self.base.pop("relearned", 0)

    @property
    def young(self) -> bool:
        return not self.monitor or self.monitor.model.steps_seen <= YOUNG_ROWS

    def hint(self, kinds: Mapping[str, str]) -> Mapping[str, str]:
        """Take kinds for channels that are yet to join, and give all that apply where the settings are silent."""
        self.base["kinds"] = dict(kinds) | self.base["kinds"]
        return self.base["kinds"]

    def forget(self) -> None:
        """Drop the model, and what was to join it."""
        self.monitor, self._fitted, self.newcomers = None, None, Newcomers()

    def update(
        self, row: Row, missed: int, channels: Sequence[str], dated: bool, plan: Plan = None, planned: Planned = None
    ) -> Report:
        """Of the row's values, only those of `channels` count. With `dated`, the model is told the row's time.

        `planned` has the present value of each input that comes from its plan alone.
        """
        assert self.monitor
        _, time, values, held, period = row
        if not self._in_order or len(values) > len(channels):
            # A saved model has its own order, and perhaps channels that this stream lacks.
            values = self._ordered(channels, values, nan, planned)
            held = held and self._ordered(channels, held, False)[: len(self.monitor.model.channels)]
        if self.amended:
            self._learn_amendments()
        if missed:
            self.monitor.skip(min(missed, LONGEST_GAP))
        if dated and (missed or time != self._next_time):
            self._tell_time(self.monitor.model, time)
        self._next_time = time + period if dated and time and period else None
        return self.monitor.update(values, plan, held=held, time=time, period=period)

    def steps_since_saved(self, time: float | None) -> int:
        """Those between a saved model's last row and one at `time`. If that is earlier, as many as keep the seasons."""
        model = self.monitor and self.monitor.model
        if not (model and model.time and model.period and time and abs(time) > ELAPSED):
            return 0
        missed = round((time - model.time.timestamp()) / model.period) - 1
        return missed if missed >= 0 else missed % max(round(7 * DAY / model.period), 1)

    def amend(self, rows: Sequence[Row], offset: int, channels: Sequence[str], planned: Sequence[Planned]) -> Block:
        """Take rows for steps that have passed, whose numbers lie `offset` below the model's steps."""
        assert self.monitor
        model = self.monitor.model
        table = [
            [row.number + offset, row.time, *self._ordered(channels, row.values, nan, own)]
            for row, own in zip(rows, planned, strict=True)
        ]
        block = Block(model.settings.columns, np.array(table, float))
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
        self.monitor = self.monitor or Monitor(self._new_model(channels, period, pace))
        known = {*self.monitor.model.settings.columns, *self.inputs}
        if joining := [name for name in channels if name not in known]:
            self._grow(joining)
        self._adjust(period, pace, grown=bool(joining))
        self.monitor.set_virtual(str(self._settings.virtual) if self._settings.virtual else None)
        names = self.monitor.model.channels
        if (rules := self._settings.rules.among(self.monitor.model.settings.columns)) != self.monitor.rules:
            self.monitor.set_rules(rules)
        if self.muted and not self.monitor.muted:
            self.monitor.mute()
        self._fitted, self._in_order = (len(channels), period, pace), names == tuple(channels) and not self.inputs

    def relearn(
        self, past: Block, period: float | None, pace: float | None, dated: bool, name_now: Callable[[str], str]
    ) -> Iterator[float]:
        """Start again from these rows, and yield the share that is done. Old ones are skimmed. None alerts."""
        old, model = self.monitor, self._new_model(past.channels, period, pace)
        table = past.select(model.settings.columns).table[-MOST_RELEARNED:]
        steps = np.minimum(np.diff(table[:, 0], prepend=table[0, 0]), LONGEST_GAP).cumsum().astype(np.int64)
        steps += max(old.model.steps - 1 - steps[-1], 0) if old else 0  # Row numbers never go back.
        times, rows, skimmed = table[:, 1].tolist(), table[:, 2:], max(len(table) - STORED_ROWS, 0)
        for start in range(0, skimmed, SKIMMED_AT_ONCE):
            part = slice(start, min(start + SKIMMED_AT_ONCE, skimmed))
            model.skip(int(steps[start]) - model.steps)
            self._tell_time(model, times[start] if dated else None)
            model.skim(steps[part].tolist(), rows[part])
            yield part.stop / len(table)
        plans: Iterator[Plan] = repeat(None)
        if old and old.model.inputs and dated:
            plans = as_known_then(old.model, list(map(name_now, old.model.inputs)), model, times[skimmed:])
        limits = self._settings.rules.among(model.settings.columns).limits  # Warnings learn how forecasts err there.
        monitor = Monitor(model, limits, virtual=str(self._settings.virtual) if self._settings.virtual else None)
        monitor.mute()
        for index, step in enumerate(steps[skimmed:].tolist(), skimmed):
            if missed := step - model.steps:
                monitor.skip(missed)
            if dated and (missed or index == skimmed or times[index] - times[index - 1] != period):
                self._tell_time(model, times[index])
            monitor.update(rows[index], next(plans))
            yield (index + 1) / len(table)
        monitor.accept()
        monitor.unmute()
        if old:
            monitor.adopt_alerts([_renamed(alert, name_now) for alert in old.alerts], old.issued)
        self.forget()
        self.monitor, self.amended, self._next_time = monitor, False, None

    def _grow(self, joining: Sequence[str]) -> None:
        assert self.monitor
        wanted = self._wanted(joining, None)
        self.monitor.add_channels(joining, wanted["kinds"], wanted["bounds"])
        model = self.monitor.model
        if len(waited := self.newcomers.block(model.settings.columns).table):
            model.amend(waited[:, 0].astype(np.int64), waited[:, 2:])
        self.newcomers.join(model.steps, set(joining))

    def _new_model(self, columns: Sequence[str], period: float | None, pace: float | None) -> Forecaster:
        channels = [name for name in columns if name not in self.inputs]
        return Forecaster(channels, period=period, inputs=self.inputs, **self._wanted(channels, pace))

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

    def _ordered(
        self, channels: Sequence[str], values: Sequence[Any], absent: Any, planned: Planned = None
    ) -> list[Any]:
        assert self.monitor
        by_name = dict(zip(channels, values, strict=False)) | (planned or {})
        return [by_name.get(name, absent) for name in self.monitor.model.settings.columns]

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
            "holidays": settings.holidays or base["holidays"],
            "experts": list(settings.experts) if settings.experts else base["experts"],
            "kinds": _among({**base["kinds"], **settings.kinds}, channels),
            "bounds": _pairs(_among({**base["bounds"], **settings.bounds}, channels)),
        }


def _renamed(alert: Alert, name_now: Callable[[str], str]) -> Alert:
    channel = alert.channel and name_now(alert.channel)
    return replace(alert, channel=channel, channels=tuple(map(name_now, alert.channels)))


def _choices(model: Forecaster) -> State:
    choices = {key: getattr(model.settings, key) for key in _DEFAULTS if key != "experts"}
    return choices | {"experts": model.experts, "bounds": _pairs(choices["bounds"])}


def _pairs(ranges: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tuple(ends) for name, ends in ranges.items()}


def _among(by_channel: Mapping[str, Any], channels: Sequence[str]) -> dict[str, Any]:
    return {name: by_channel[name] for name in channels if name in by_channel}
