"""`streamforecast inspect`"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import clock_options, file_options, login_options

if TYPE_CHECKING:
    from streamforecast_connectors.files import FileOptions


@click.command()
@click.argument("source", metavar="FILE_OR_BROKER")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
@clock_options
@file_options
@click.option("--topic", "topics", metavar="FILTER", multiple=True, help="Broker: what to listen to.  [default: #]")
@click.option("--seconds", type=click.FloatRange(0, min_open=True), help="Broker: how long to listen.  [default: 30]")
@click.option("--write-config", type=click.Path(path_type=Path), help="Broker: write a starter config to this file.")
@login_options
def inspect(
    source: str,
    as_json: bool,
    settings: dict[str, Any],
    options: "FileOptions",
    topics: tuple[str, ...],
    seconds: float | None,
    write_config: Path | None,
    login: dict[str, Any],
) -> None:
    """Say how a file, or a broker's messages, are understood.

    Give a file, - for standard input, or a broker such as mqtt://localhost.
    """
    if "://" in source:
        from streamforecast.cli.inspect.broker import inspect_broker

        if settings or options != type(options)(timezone=options.timezone):
            raise Mistake("the options for reading files do not apply to a broker: leave them out")
        inspect_broker(
            source,
            topics=topics or ("#",),
            seconds=seconds or 30,
            as_json=as_json,
            write_config=write_config,
            timezone=options.timezone,
            login=login,
        )
    elif topics or seconds or write_config or login:
        raise Mistake("--topic, --seconds, --write-config and the login are for a broker: give mqtt://HOST")
    else:
        from streamforecast.cli.inspect.file import inspect_file

        inspect_file(source, options, settings, as_json=as_json)
