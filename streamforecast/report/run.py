"""One backtest: a pipeline's results in, a summary of plain values out."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.core.kernel import Array
from streamforecast.report.scores import Scores, expert_measures, measures, widened
from streamforecast.report.trace import Label, Trace
from streamforecast.report.verdicts import verdict
from streamforecast.streams import AlertEvent, Pipeline, Step, StreamSettings, target_times

Summary = dict[str, Any]

MOST_ALERTS = 1000  # That are listed. All are counted.
WEIGHTS_EVERY = 7  # Rows between samples of the weights, which move slowly.


class Backtest:
    """`label` gives a time as it is to be shown: ISO 8601, or a number of seconds."""

    def __init__(
        self, name: str, settings: StreamSettings, label: Label, warm_up: int = 0, charts: bool = False
    ) -> None:
        if warm_up < 0:
            raise ValueError(f"the warm-up must be 0 rows or more, not {warm_up}")
        self._pipeline = Pipeline(name, settings, recorded=True)
        self._label, self._warm_up, self._with_charts = label, warm_up, charts
        self._scores = Scores(warm_up, by_expert=True)
        self._newest: Step | None = None
        self._trace: Trace | None = None
        self._alerts: dict[int, AlertEvent] = {}
        self._alert_counts: Counter[str] = Counter()
        self._rows = 0

    def run(self, readings: Iterable[Reading]) -> None:
        for steps, events in self._pipeline.replay(readings):
            for step in steps:
                self._step(step)
            for event in events:
                self._alert_counts[event.alert.kind] += not event.alert.closed
                if event.alert.id in self._alerts or (len(self._alerts) < MOST_ALERTS and not event.alert.closed):
                    self._alerts[event.alert.id] = event

    def summary(self, warnings: list[str]) -> Summary:
        """Strict JSON values."""
        pipeline, newest = self._pipeline, self._newest
        if newest is None or pipeline.model is None:
            raise ValueError("there are no rows to forecast")
        channels = {name: self._channel(c) for c, name in enumerate(newest.channels)}
        scored = [channel for channel in channels.values() if channel["skill"] is not None]
        warnings = warnings + pipeline.assembler.notes()
        if (stride := self._scores.stride) > 1:
            warnings.append(f"one forecast in {stride} was scored, to bound memory at this horizon")
        return {
            "name": pipeline.stream,
            "rows": pipeline.assembler.rows,
            "start": self._shown(pipeline.assembler.start),
            "end": self._shown(newest.time),
            "period_seconds": pipeline.period,
            "horizon": self._scores.horizon,
            "level": pipeline.model.level,
            "warm_up": self._warm_up,
            "skill": _mean([channel["skill"] for channel in scored]),
            "coverage": _mean([channel["coverage"] for channel in scored]),
            "channels": channels,
            "experts": {
                name: {key: _mean([channel["experts"][name][key] for channel in scored]) for key in ("skill", "weight")}
                for name in self._experts
            },
            "alert_counts": dict(self._alert_counts),
            "alerts": [self._alert(event) for event in self._alerts.values()],
            "warnings": warnings,
        }

    def charts(self) -> dict[str, Any]:
        """What the page draws, beside the summary."""
        newest, trace, settings = self._newest, self._trace, self._pipeline.settings
        assert newest and trace
        forecast, horizon = newest.forecast, len(newest.forecast.point)
        label: Label = int if newest.time is None else self._label
        if newest.time is None:
            ahead = target_times(newest.row, 1, horizon)
        else:
            ahead = target_times(newest.time, newest.period or 1, horizon, settings.timezone)
        parts = {"point": forecast.point, "lower": forecast.lower, "upper": forecast.upper}
        return {
            "outline": trace.outline(label),
            "ending": trace.ending(label),
            "future_x": [label(time) for time in ahead],
            "future": [
                {key: [_number(value) for value in part[:, c]] for key, part in parts.items()}
                for c in range(len(newest.channels))
            ],
            "limits": [settings.limits.get(name, ()) for name in newest.channels],
        }

    def _step(self, step: Step) -> None:
        forecast, model = step.forecast, self._pipeline.model
        assert model
        if self._newest is None:
            self._experts = list(forecast.experts)
            sizes = (len(forecast.point), len(step.channels), len(self._experts))
            self._weights = np.zeros((len(self._experts), 0))
            self._readings = np.zeros(0, np.int64)
            self._trace = Trace(*sizes) if self._with_charts else None
        if len(step.channels) > len(self._readings):
            self._weights = widened(self._weights, len(step.channels), 0.0)
            self._readings = widened(self._readings, len(step.channels), 0)
        self._scores.add(step, model.kinds)
        self._readings += np.isfinite(step.values)
        if self._rows >= self._warm_up and (self._rows - self._warm_up) % WEIGHTS_EVERY == 0:
            self._weights += np.nan_to_num(np.mean(list(forecast.weights.values()), axis=1))
        if self._trace:
            self._trace.add(step, step.report.observed)
        self._newest, self._rows = step, self._rows + 1

    def _channel(self, c: int) -> dict[str, Any]:
        by_step = self._scores.sums[:, :, c]
        in_all, weights = by_step.sum(axis=1), self._weights[:, c] / (self._weights[:, c].sum() or math.nan)
        overall, steps = _numbers(measures(in_all)), _by_step(measures(by_step))
        experts = {
            name: _numbers(expert_measures(in_all, e))
            | {"weight": _number(weights[e]), "steps": _by_step(expert_measures(by_step, e))}
            for e, name in enumerate(self._experts)
        }
        readings = int(self._readings[c])
        forecastable, words = verdict(readings, overall, steps)
        return {"readings": readings, "forecastable": forecastable, "verdict": words, **overall} | {
            "steps": steps,
            "experts": experts,
        }

    def _alert(self, event: AlertEvent) -> dict[str, Any]:
        alert = event.alert
        opening = alert.message.partition(": ")[2] if alert.closed else alert.message
        return alert.as_dict() | {
            "message": opening,
            "since_time": self._shown(alert.since_time),
            "until_time": self._shown(alert.until_time),
        }

    def _shown(self, time: float | None) -> str | float | None:
        return None if time is None else self._label(time)


def _number(value: Any) -> float | None:
    return value.item() if np.isfinite(value) else None


def _numbers(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: _number(value) for name, value in named.items()}


def _by_step(named: Mapping[str, Array]) -> list[dict[str, Any]]:
    columns = zip(*named.values(), strict=True)
    return [{"step": step, **_numbers(dict(zip(named, row, strict=True)))} for step, row in enumerate(columns, 1)]


def _mean(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) / len(known) if known else None
