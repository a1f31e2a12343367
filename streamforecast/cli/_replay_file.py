"""The forecasting half of `replay`."""

from collections.abc import Iterator

from streamforecast.cli._errors import Mistake
from streamforecast.cli._outputs import Outputs, check_paths
from streamforecast.cli._recording import check_names, print_notes, with_progress
from streamforecast.model import Forecaster
from streamforecast.streams import Pipeline, Result, StreamSettings
from streamforecast_connectors.files import Recording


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
    with Outputs(recording, settings, output, alerts, format) as outputs:
        for result in _results(recording, pipeline):
            outputs.write(result)
    print_notes(recording.warnings() + pipeline.assembler.notes())
    if pipeline.model is None or not pipeline.steps_seen:
        raise Mistake("the file holds no readings: `streamforecast inspect` says how it was read")
    if save:
        pipeline.model.save(save)
    check_names(settings, pipeline.channels)


def _results(recording: Recording, pipeline: Pipeline) -> Iterator[Result]:
    yield from map(pipeline.take, with_progress(recording))
    yield pipeline.flush()


def _load(path: str, recording: Recording) -> Forecaster:
    try:
        model = Forecaster.load(path)
    except ValueError as error:
        raise Mistake(f"--resume {path}: {error}") from None
    if not recording.long and set(model.channels).isdisjoint(recording.channels):
        raise Mistake(f"--resume {path}: the file has none of that model's channels ({', '.join(model.channels[:10])})")
    return model
