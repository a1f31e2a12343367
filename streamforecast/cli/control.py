"""`streamforecast control`: commands for a stream, left in the state folder for its daemon."""

import math
import time
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import state_options
from streamforecast.cli._terminal import printable

if TYPE_CHECKING:
    from streamforecast.daemon.storage.folder import StateFolder
    from streamforecast.daemon.storage.journal import Journal

_NAMES_SHOWN = 5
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
    forget  Delete the stream with its model and rows. STREAM may be a pattern, such as 'plant/test-*'.
    """
    from streamforecast.daemon.commands import make_command
    from streamforecast.daemon.storage.folder import StateFolder
    from streamforecast.daemon.storage.journal import Journal

    if (action == "mute") != (span is not None):
        raise Mistake("mute, and only mute, needs a span of time: streamforecast control mute STREAM --for 2h")
    folder = StateFolder(state_dir)
    with closing(Journal(folder.journal)) as journal:
        if action == "forget":
            click.echo(_forget(folder, journal, stream))
            return
        journal.stream(stream)
        journal.add_command([stream], *make_command(action, span))
        taken = _is_taken(journal)
    click.echo("The daemon has taken the command." if taken else "Stored: the daemon will take it when it next runs.")


def _forget(folder: "StateFolder", journal: "Journal", pattern: str) -> str:
    from streamforecast.daemon.storage.batches import unpack_all
    from streamforecast.daemon.storage.folder import FolderInUse
    from streamforecast.daemon.storage.journal import RECEIPTS, Journal
    from streamforecast.daemon.storage.removal import matching, remove_streams

    names = matching(pattern, journal.streams())
    shown = printable(", ".join(names[:_NAMES_SHOWN]))
    shown += f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    try:
        folder.claim()
    except FolderInUse:
        journal.add_command(names, "forget")
        return f"Forgot {shown}." if _is_taken(journal) else f"Stored: the daemon will forget {shown}."
    with closing(folder), closing(Journal(folder.journal, create=True)) as owned:
        unpack_all(owned, RECEIPTS)
        stored = owned.streams()
        remove_streams(folder, owned, {name: stored[name].id for name in names if name in stored}, announce=True)
    return f"Forgot {shown}."


def _is_taken(journal: "Journal") -> bool:
    """Wait for as long as the daemon makes headway."""
    waiting, deadline = math.inf, 0.0
    while count := len(journal.commands()):
        if count < waiting:
            waiting, deadline = count, time.monotonic() + _PATIENCE_SECONDS
        if time.monotonic() >= deadline:
            return False
        time.sleep(_POLL_SECONDS)
    return True
