"""`streamforecast replay`"""

from typing import TYPE_CHECKING, Any

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import file_options, login_options, model_options

if TYPE_CHECKING:
    from streamforecast_connectors.files import FileOptions


@click.command()
@click.argument("file")
@click.option("--output", "-o", metavar="FILE", help="Write the forecasts to this file; - is standard output.")
@click.option("--alerts", metavar="FILE", help="Write the alerts to this file.")
@click.option(
    "--format", type=click.Choice(["csv", "jsonl", "parquet"]), help="Of both files.  [default: by their names, or csv]"
)
@click.option("--resume", metavar="MODEL", help="Start from a saved model.")
@click.option("--save", metavar="MODEL", help="Save the model at the end.")
@model_options
@file_options
@click.option("--to", "broker", metavar="URL", help="Publish the recording to this broker, under replay/, instead.")
@click.option("--speed", type=click.FloatRange(0, min_open=True), help="With --to: times real time.  [default: 1]")
@login_options
def replay(
    file: str,
    settings: dict[str, Any],
    options: "FileOptions",
    broker: str | None,
    speed: float | None,
    login: dict[str, Any],
    **files: str | None,
) -> None:
    """Forecast a recording, as if it were arriving live.

    FILE is a table as a logger exports it, or - for standard input. `inspect FILE` says how it is read.
    """
    from streamforecast.cli._terminal import print_notes
    from streamforecast.streams.recordings import open_recording, stream_settings

    if not broker and (speed or login):
        raise Mistake("--speed and the login go with `--to mqtt://HOST`: give that too, or leave them out")
    if broker and (any(files.values()) or settings.keys() - {"period", "kinds"}):
        raise Mistake("--to only publishes the readings: leave out the options for the model and its files")
    with open_recording(file, options, settings) as recording:
        stream = stream_settings(recording, settings)
        if broker:
            from streamforecast.cli.replay.publish import publish_recording

            publish_recording(recording, broker, speed=speed or 1.0, period=stream.period, login=login)
            print_notes(recording.warnings())
        else:
            from streamforecast.cli.replay.forecast import forecast_recording

            forecast_recording(recording, stream, **files)
