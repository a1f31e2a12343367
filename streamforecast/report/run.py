"""One backtest: readings in, a summary of plain values out."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from statistics import fmean, median
from typing import Any

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.core.kernel import Array
from streamforecast.report.baselines import widened
from streamforecast.report.gains import InputGains
from streamforecast.report.scores import Scores, expert_measures, measures
from streamforecast.report.screening import GlitchFilter, ScreenedRow, Sentinels, glitch_notes
from streamforecast.report.verdicts import Verdict, best_baseline, judge, p_values
from streamforecast.streams import AlertEvent, Pipeline, StreamSettings

Summary = dict[str, Any]
Label = Callable[[float], str | float]
Observer = Callable[[ScreenedRow], None]

MOST_ALERTS = 1000  # That are listed. All are counted.
WEIGHTS_EVERY = 7  # Rows between samples of the weights, which move slowly.
# A channel has stopped if its last silence is this share of all rows, and this many times any silence before.
STOPPED_SHARE, STOPPED_RATIO = 0.1, 2


class Backtest:
    """`label` gives a time as it is to be shown: ISO 8601, or a number of seconds."""

    def __init__(self, name: str, settings: StreamSettings, label: Label, warm_up: int = 0) -> None:
        if warm_up < 0:
            raise ValueError(f"the warm-up must be 0 rows or more, not {warm_up}")
        self._pipeline = Pipeline(name, settings, recorded=True)
        self._label, self._warm_up = label, warm_up
        self._scores = Scores(warm_up, by_expert=True)
        self._gains = InputGains(warm_up)
        self._alerts: dict[int, AlertEvent] = {}
        self._alert_counts: Counter[str] = Counter()
        self._rows = 0
        self._readings, self._silence, self._longest_silence = np.zeros((3, 0), int)

    def run(self, readings: Iterable[Reading], *observers: Observer) -> None:
        """Each of `observers` is shown every row."""
        for row in self._screened(readings):
            for take in (self._add, *observers):
                take(row)
        if not self._rows:
            raise ValueError("there are no rows to forecast")

    @property
    def glitch_counts(self) -> Mapping[str, int]:
        return self._pipeline.glitch_counts

    def summary(self, warnings: list[str], columns: Iterable[str] = (), sentinels: Sentinels | None = None) -> Summary:
        """Strict JSON values. Those of `columns` that never had a reading are named in a warning."""
        pipeline, newest = self._pipeline, self._newest
        channels = {name: self._channel(c) for c, name in enumerate(newest.channels)}
        scored = [channel for channel in channels.values() if channel["skill"] is not None]
        return {
            "name": pipeline.stream,
            "rows": pipeline.assembler.rows,
            "start": self._shown(pipeline.assembler.start),
            "end": self._shown(newest.time),
            "period_seconds": pipeline.period,
            "horizon": self._scores.horizon,
            "level": newest.level,
            "warm_up": self._warm_up,
            "forecastable": sum(channel["forecastable"] for channel in channels.values()),
            "skill": _over(scored, "skill", median),
            "net_skill": _over(scored, "net_skill", median),
            "coverage": _over(scored, "coverage", fmean),
            "channels": channels,
            "experts": {
                name: {"skill": _over(own, "skill", median), "weight": _over(own, "weight", fmean)}
                for name in self._experts
                for own in [[channel["experts"][name] for channel in scored]]
            },
            "input_gains": self._gains.by_input(),
            "alert_counts": dict(self._alert_counts),
            "alerts": [self._alert(event) for event in self._alerts.values()],
            "warnings": [*warnings, *pipeline.assembler.notes(), *self._notes(columns, sentinels)],
        }

    def _screened(self, readings: Iterable[Reading]) -> Iterator[ScreenedRow]:
        screen = GlitchFilter()
        for steps, events, _ in self._pipeline.replay(readings):
            yield from filter(None, map(screen.add, steps))
            for event in events:
                self._alert_counts[event.alert.kind] += not event.alert.closed
                if event.alert.id in self._alerts or (len(self._alerts) < MOST_ALERTS and not event.alert.closed):
                    self._alerts[event.alert.id] = event
        yield from screen.held

    def _add(self, row: ScreenedRow) -> None:
        step, model = row.step, self._pipeline.model
        assert model
        if not self._rows:
            self._experts = list(step.forecast.experts)
            self._weights = np.zeros((len(self._experts), 0))
        if len(step.channels) > len(self._readings):
            tallies = self._weights, self._readings, self._silence, self._longest_silence
            self._weights, self._readings, self._silence, self._longest_silence = (
                widened(tally, len(step.channels), 0) for tally in tallies
            )
        self._scores.add(row, model.kinds)
        self._gains.add(row, model)
        read = np.isfinite(step.values)
        self._longest_silence = np.maximum(self._longest_silence, self._silence * read)
        self._readings, self._silence = self._readings + read, np.where(read, 0, self._silence + 1)
        if self._rows >= self._warm_up and (self._rows - self._warm_up) % WEIGHTS_EVERY == 0:
            self._weights += np.nan_to_num(np.mean(list(step.forecast.weights.values()), axis=1))
        self._newest, self._rows = step, self._rows + 1

    def _channel(self, c: int) -> dict[str, Any]:
        totals, period = self._scores.totals.of(c), self._pipeline.period
        weights = self._weights[:, c] / (self._weights[:, c].sum() or math.nan)
        verdict, (p, p_by_step) = self._verdict(c), p_values(totals)
        return {
            "readings": int(self._readings[c]),
            **verdict._asdict(),
            "useful_seconds": period and period * verdict.useful_steps,
            "best_simple": best_baseline(totals) if totals.rows else None,
            **_numbers(measures(totals, pooled=True) | {"p_value": np.float64(p)}),
            "steps": _by_step(measures(totals, pooled=False) | {"p_value": p_by_step}),
            "experts": {
                name: _numbers(expert_measures(totals, e, pooled=True) | {"weight": weights[e]})
                | {"steps": _by_step(expert_measures(totals, e, pooled=False))}
                for e, name in enumerate(self._experts)
            },
        }

    def _verdict(self, c: int) -> Verdict:
        if not self._readings[c]:
            return Verdict(False, 0, "cannot be forecast: it has no readings")
        verdict = judge(self._scores.totals.of(c), self._pipeline.period)
        if self._silence[c] > max(STOPPED_SHARE * self._rows, STOPPED_RATIO * self._longest_silence[c]):
            stop = f"stops early, with no reading in the last {self._silence[c]:,} rows"
            return Verdict(False, 0, f"{stop}; until then, {verdict.verdict}")
        return verdict

    def _notes(self, columns: Iterable[str], sentinels: Sentinels | None) -> Iterator[str]:
        if empty := [name for name in columns if name not in self._newest.columns]:
            yield f"left out, as they have no readings: {', '.join(empty)}"
        yield from glitch_notes(self._pipeline, sentinels)
        if (stride := self._scores.stride) > 1:
            yield f"one forecast in {stride} was scored, to bound memory at this horizon"

    def _alert(self, event: AlertEvent) -> dict[str, Any]:
        alert = event.alert
        return alert.as_dict() | {
            "message": alert.opening or alert.message,
            "since_time": self._shown(alert.since_time),
            "until_time": self._shown(alert.until_time),
        }

    def _shown(self, time: float | None) -> str | float | None:
        return None if time is None else self._label(time)


def _numbers(named: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value.item() if np.isfinite(value) else None for name, value in named.items()}


def _by_step(named: Mapping[str, Array]) -> list[dict[str, Any]]:
    columns = zip(*named.values(), strict=True)
    return [{"step": step, **_numbers(dict(zip(named, row, strict=True)))} for step, row in enumerate(columns, 1)]


def _over(channels: list[dict[str, Any]], key: str, average: Callable[[list[float]], float]) -> float | None:
    known = [channel[key] for channel in channels if channel[key] is not None]
    return average(known) if known else None
