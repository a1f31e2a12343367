"""The forecasting half of `replay`."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from math import isfinite

import click
from streamforecast_connectors.files import Recording

from streamforecast.cli._errors import Mistake
from streamforecast.cli._terminal import print_notes, table, with_progress
from streamforecast.cli.replay.interruption import Interruption
from streamforecast.cli.replay.outputs import OutputFiles, check_paths
from streamforecast.model import Forecaster
from streamforecast.report.gains import KNOWN_FUTURE, InputGains, gain_rows
from streamforecast.report.scores import Scores, measures
from streamforecast.report.screening import GlitchFilter, ScreenedRow, glitch_notes
from streamforecast.streams import Pipeline, Result, StreamSettings, format_duration
from streamforecast.streams.recordings import check_names

_FORECASTS_IN_BATCH = 8192


def forecast_recording(
    recording: Recording,
    settings: StreamSettings,
    *,
    output: str | None,
    alerts: str | None,
    format: str | None,
    resume: str | None,
    save: str | None,
) -> None:
    check_paths(recording, resume, output=output, alerts=alerts, save=save)
    model = _load(resume, recording) if resume else None
    pipeline = Pipeline(recording.name, settings, model, recorded=not recording.live)
    summary = _Summary(pipeline)
    with Interruption() as interruption, closing(with_progress(recording)) as readings:
        results = pipeline.replay(interruption.ends(readings))
        first = list(islice(results, 1))  # by now any mistake has shown, and no earlier output is lost to it
        with OutputFiles(recording, settings, output, alerts, format) as outputs:
            for result in chain(first, results if recording.source.piped else _gathered(results)):
                outputs.write(result)
                summary.add(result)
        if save and pipeline.model and pipeline.assembler.rows:
            pipeline.model.save(save)
    summary.show(recording, err="-" in (output, alerts))
    if interruption.happened:
        saved = f", and the model of those is in {save}" if save and pipeline.assembler.rows else ""
        print_notes([f"Interrupted after {pipeline.assembler.rows:,} rows{saved}"])
        raise KeyboardInterrupt
    if not pipeline.assembler.rows:
        raise Mistake("the file holds no readings: `streamforecast inspect` says how it was read")
    check_names(settings, pipeline.assembler.channels if settings.inputs else pipeline.channels)


class _Summary:
    """What replay ends with: each channel's error beside the last value's, the alerts, and what was left out."""

    def __init__(self, pipeline: Pipeline) -> None:
        self._pipeline, self._screen, self._scores = pipeline, GlitchFilter(), Scores()
        self._gains = InputGains()
        self._alerts: Counter[str] = Counter()

    def add(self, result: Result) -> None:
        self._score(filter(None, map(self._screen.add, result.steps)))
        if result.alerts:
            self._alerts.update(event.alert.kind for event in result.alerts if not event.alert.closed)

    def show(self, recording: Recording, *, err: bool) -> None:
        self._score(self._screen.held)
        if self._scores.channels:
            click.echo(f"{self._heading()}\n\n{self._table()}", err=err)
        if gains := self._gains.by_input():
            click.echo(f"\n{KNOWN_FUTURE}\n\n{table(list(gain_rows(gains)), '<' + '>' * len(gains))}", err=err)
        if self._alerts:
            counts = ", ".join(f"{count:,} {kind}" for kind, count in self._alerts.most_common())
            click.echo(f"\nAlerts: {counts}. --alerts FILE lists them.", err=err)
        pipeline = self._pipeline
        print_notes(recording.warnings(pipeline.glitch_counts) + pipeline.assembler.notes())
        print_notes(glitch_notes(pipeline, recording.sentinels()))

    def _score(self, rows: Iterable[ScreenedRow]) -> None:
        for row in rows:
            assert self._pipeline.model
            self._scores.add(row, self._pipeline.model.kinds)
            self._gains.add(row, self._pipeline.model)

    def _heading(self) -> str:
        period, horizon = self._pipeline.period, self._scores.horizon
        rows = f"{self._pipeline.assembler.rows:,} rows" + (f", {format_duration(period)} apart" if period else "")
        return f"{rows}. Mean absolute error, {f'1 to {horizon} steps' if horizon > 1 else '1 step'} ahead:"

    def _table(self) -> str:
        styles = {"mae": ".4g", "last_value_mae": ".4g", "skill": "+.0%", "net_skill": "+.0%", "coverage": ".0%"}
        rows = [["channel", "forecast", "last value", "skill", "net skill", "in interval"]]
        for c, name in enumerate(self._scores.channels):
            found = measures(self._scores.totals.of(c), pooled=True)
            cells = (format(found[key], style) if isfinite(found[key]) else "-" for key, style in styles.items())
            rows.append([name, *cells])
        return table(rows, "<>>>>>")


def _gathered(results: Iterator[Result]) -> Iterator[Result]:
    """The model and the writer each run faster with the cache to themselves."""
    batch = Result([], [], [])
    for steps, alerts, _ in results:
        batch.steps.extend(steps)
        batch.alerts.extend(alerts)
        if steps and len(batch.steps) * steps[-1].forecast.point.size >= _FORECASTS_IN_BATCH:
            yield batch
            batch = Result([], [], [])
    yield batch


def _load(path: str, recording: Recording) -> Forecaster:
    try:
        model = Forecaster.load(path)
    except ValueError as error:
        raise Mistake(f"--resume {path}: {error}") from None
    if not recording.long and set(model.channels).isdisjoint(recording.channels):
        raise Mistake(f"--resume {path}: the file has none of that model's channels ({', '.join(model.channels[:10])})")
    return model
