"""What each input gains: the error of a second model that lacks it, beside that of the model with them all."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from math import isfinite
from typing import Any

from streamforecast.model import Forecast, Forecaster
from streamforecast.report.scores import Scores, measures
from streamforecast.report.screening import ScreenedRow
from streamforecast.report.wording import share
from streamforecast.streams import Step

Gains = Mapping[str, Mapping[str, float | None]]

KNOWN_FUTURE = (
    "The inputs' future is taken from the recording, as if it had been known. Real plans err, and so gain less.\n"
    "An input's gain is the share of the error without it that it saves."
)


class InputGains:
    def __init__(self, warm_up: int = 0) -> None:
        self._warm_up = warm_up
        self._shape: tuple[int, float | None] | None = None
        self._next_time: float | None = None  # That which the twins expect.
        self._scores: dict[str | None, Scores] = {}  # By the input that is left out.
        self._twins: dict[str | None, Forecaster] = {}

    def add(self, row: ScreenedRow, model: Forecaster) -> None:
        step = row.step
        if step.plan is None:
            return
        if self._shape != (shape := (len(step.plan), model.period and step.period)):
            self._shape, self._next_time = shape, None
            self._start(step, model)
        inputs, time = step.inputs, step.forecast.time if step.time != self._next_time else None
        self._next_time = step.time and step.period and step.time + step.period
        for name, scores in self._scores.items():
            twin = self._twins.get(name)
            scores.add(row, model.kinds, _follow(twin, step, inputs, time, model) if twin else None)

    def by_input(self) -> Gains:
        """By input and channel."""
        errors = {
            name: {channel: measures(own.totals.of(c), pooled=True)["mae"] for c, channel in enumerate(own.channels)}
            for name, own in self._scores.items()
        }
        return {
            name: {channel: _saved(errors[None][channel], error) for channel, error in own.items()}
            for name, own in errors.items()
            if name is not None
        }

    def _start(self, step: Step, model: Forecaster) -> None:
        self._scores = {name: Scores(self._warm_up) for name in (None, *step.inputs)}
        settings: dict[str, Any] = asdict(model.settings)
        settings |= {"channels": step.channels, "horizon": len(step.forecast.point)}
        settings |= _known_of(model, step.channels) | {"experts": model.experts}
        # A model that has a head start, as a saved one has, is no fair match for twins that start now.
        for name in self._scores if step.steps_seen > 1 else step.inputs:
            settings["inputs"] = [other for other in step.inputs if other != name]
            self._twins[name] = Forecaster(**settings)


def gain_rows(gains: Gains) -> Iterator[list[str]]:
    """A table's heading, and a line for each channel."""
    yield ["gain from", *gains]
    for channel in next(iter(gains.values())):
        yield [channel, *(share(own[channel]) for own in gains.values())]


def _follow(
    twin: Forecaster, step: Step, inputs: Mapping[str, float], time: datetime | None, model: Forecaster
) -> Forecast:
    assert step.plan is not None
    if joining := step.channels[len(twin.channels) :]:
        twin.add_channels(joining, **_known_of(model, joining))
    twin.skip(step.row - twin.steps)
    if time:
        twin.set_time(time)
    row = [*step.forecast.row.tolist(), *map(inputs.get, twin.inputs)]
    return twin.update(row, step.plan[:, [name in twin.inputs for name in inputs]])


def _known_of(model: Forecaster, channels: tuple[str, ...]) -> dict[str, Any]:
    by_key: dict[str, Any] = {"kinds": model.kinds, "bounds": model.bounds}
    return {key: {name: own[name] for name in channels if name in own} for key, own in by_key.items()}


def _saved(error: Any, without: Any) -> float | None:
    return float(1 - error / without) if isfinite(error) and without > 0 else None
