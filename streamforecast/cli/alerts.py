"""`streamforecast alerts`: the daemon's log of alerts."""

import json
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from streamforecast.cli._options import state_options
from streamforecast.cli._terminal import table


@click.command()
@click.argument("stream", required=False)
@click.option("--since", metavar="WHEN", help="Leave out what closed before this: a span such as 7d, or a date.")
@click.option("--open", "only_open", is_flag=True, help="Only the alerts that are open.")
@click.option("--json", "as_json", is_flag=True, help="A line of JSON for each alert, with all its fields.")
@state_options
def alerts(stream: str | None, since: str | None, only_open: bool, as_json: bool, state_dir: Path) -> None:
    """List the daemon's alerts, open and closed.

    All streams' are listed unless STREAM is given, with the open ones last. The daemon need not be running.
    """
    from streamforecast.daemon.storage.alert_log import stored_alert_log

    with stored_alert_log(state_dir) as log:
        entries = log.find(since, stream, only_open)[::-1]
    if as_json:
        click.echo("".join(f"{json.dumps(entry)}\n" for entry in entries), nl=False)
    elif entries:
        header = ["Opened", "Closed", "Severity", "Stream", "ID", "Alert"]
        click.echo(table([header, *map(_row, entries)], "<<<<><"))
    else:
        click.echo("No alerts.")


def _row(entry: dict[str, Any]) -> list[str]:
    text = entry["message"]
    warns = not entry["closed"] and entry.get("steps_ahead")
    if entry.get("value") is not None and not entry["closed"] and entry["kind"] != "alarm":
        text += f" Now {entry['value']:.6g}."
    if warns and entry.get("crossing_time"):
        text += f" A crossing is {min(entry['probability'], 0.99):.0%} likely, around {_local(entry['crossing_time'])}."
    elif entry.get("worst") is not None and not entry.get("opening"):  # A closing sentence has it.
        text += f" Worst {entry['worst']:.6g}."
    if joined := [name for name in entry["channels"] if name not in entry["message"]]:
        text += f" Also {', '.join(joined)}."
    if entry["acknowledged_time"]:
        text += f" [Acknowledged {_local(entry['acknowledged_time'])}{': ' + entry['note'] if entry['note'] else ''}]"
    closed = _local(entry["time"]) if entry["closed"] else "open"
    return [_local(entry["opened_time"]), closed, entry.get("severity", ""), entry["stream"], str(entry["id"]), text]


def _local(time: str | None) -> str:
    with suppress(ValueError, OverflowError):
        return f"{datetime.fromisoformat(time or '').astimezone():%Y-%m-%d %H:%M}"
    return "unknown"
