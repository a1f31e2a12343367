"""`streamforecast control`: commands for a stream, left in the state folder for its daemon."""

import time
from contextlib import closing
from pathlib import Path

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import state_options
from streamforecast.cli._terminal import printable

_PATIENCE_SECONDS = 3
_POLL_SECONDS = 0.1


@click.command()
@click.argument("action", metavar="ACTION", type=click.Choice(["accept", "mute", "unmute", "reset", "forget"]))
@click.argument("stream")
@click.option("--for", "span", metavar="SPAN", help="How long to mute, such as 2h.")
@state_options
def control(action: str, stream: str, span: str | None, state_dir: Path) -> None:
    """Accept, mute, reset or forget one of the daemon's streams.

    \b
    accept  Take the present behaviour as normal.
    mute    Raise no alert --for a while; unmute ends that early.
    reset   After maintenance: close the alerts, and learn afresh what is normal.
    forget  Delete the stream with its model and rows. The daemon must be stopped.
    """
    from streamforecast.daemon.commands import make_command
    from streamforecast.daemon.storage.folder import FolderInUse, StateFolder
    from streamforecast.daemon.storage.journal import Journal

    if (action == "mute") != (span is not None):
        raise Mistake("mute, and only mute, needs a span of time: streamforecast control mute STREAM --for 2h")
    folder = StateFolder(state_dir)
    with closing(Journal(folder.journal)) as journal:
        journal.stream(stream)
        if action == "forget":
            try:
                folder.claim()
            except FolderInUse:
                raise Mistake("the daemon is running: stop it first, and then forget the stream") from None
            with closing(folder), closing(Journal(folder.journal, create=True)) as owned:
                stored = owned.stream(stream)
                for number, entry in folder.stored_snapshots():  # First, or a start would take the stream up again.
                    if number == stored.id:
                        folder.snapshot(number, entry).unlink()
                owned.forget(stored)
            click.echo(f"Forgot {printable(stream)}.")
            return
        journal.add_command(stream, *make_command(action, span))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while journal.commands() and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS)
        taken = not journal.commands()
    click.echo("The daemon has taken the command." if taken else "Stored: the daemon will take it when it next runs.")
