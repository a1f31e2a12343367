"""`streamforecast notify`: a test message to each destination."""

from pathlib import Path

import click

from streamforecast.cli._errors import Failure, Mistake


@click.command()
@click.argument("config", type=click.Path(path_type=Path))
def notify(config: Path) -> None:
    """Send a test notification.

    One goes to each [[notify]] table of CONFIG, the daemon's TOML file. The daemon need not be running.
    """
    from streamforecast.daemon.config import load_config

    if not (loaded := load_config(config)).notify:
        raise Mistake(f"{config} has no [[notify]] table, so nothing is sent")

    from streamforecast.daemon.sinks.notifications.destination import destinations

    failed = 0
    for destination in destinations(loaded):
        try:
            destination.send("Test from streamforecast", "Alerts will reach you here.")
            click.echo(f"{destination.name}: sent")
        except OSError as error:
            click.echo(f"{destination.name}: {error}")
            failed += 1
    if failed:
        raise Failure(f"{failed} of {len(loaded.notify)} not sent: check the URL, and this machine's network")
