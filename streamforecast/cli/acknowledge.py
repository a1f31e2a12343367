"""`streamforecast acknowledge`: note in the log that someone has seen an alert."""

from pathlib import Path

import click

from streamforecast.cli._options import state_options
from streamforecast.cli._terminal import printable


@click.command()
@click.argument("stream")
@click.argument("id", type=int, required=False)
@click.option("--note", metavar="TEXT", help="What was found or done.")
@state_options
def acknowledge(stream: str, id: int | None, note: str | None, state_dir: Path) -> None:
    """Note that an alert has been seen.

    ID is as `streamforecast alerts` lists it. Without it, all open alerts of STREAM are acknowledged. They stay open.
    """
    from streamforecast.daemon.storage.alert_log import stored_alert_log

    with stored_alert_log(state_dir, write=True) as log:
        for entry in log.acknowledge(stream, id, note):
            click.echo(printable(f"Acknowledged {stream} {entry['id']}: {entry['message']}"))
