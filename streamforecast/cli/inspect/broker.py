"""The broker half of `inspect`: listens on a clean session, publishes nothing, and stores nothing."""

import contextlib
import json
import textwrap
import time
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from streamforecast_connectors.mqtt import PASSWORD_VARIABLE, Broker, Connection

from streamforecast.cli._errors import Mistake
from streamforecast.cli._terminal import printable, table
from streamforecast.cli.inspect.survey import Survey
from streamforecast.daemon.config import MAX_NAME_LENGTH, load_config
from streamforecast.daemon.sources.patterns import STREAM
from streamforecast.report.wording import counted
from streamforecast.streams import format_duration

_MOST_NAMES, _MOST_TOPICS, _MOST_TABLES = 12, 3, 200


def inspect_broker(
    url: str,
    *,
    topics: tuple[str, ...],
    seconds: float,
    as_json: bool,
    write_config: Path | None,
    timezone: str | None,
    login: dict[str, Any],
) -> None:
    broker = Broker.from_url(url, **login)
    if write_config and write_config.exists():
        raise Mistake(f"{write_config} exists already: give --write-config another name")
    if write_config and not write_config.parent.is_dir():
        raise Mistake(f"there is no folder {write_config.parent} to write the config in")
    config = load_config(topics=list(topics), timezone=timezone)
    survey = Survey(config)
    with Connection(broker, config.filters, survey.take) as connection:
        listened = _listen(survey, broker, seconds)
    facts = {"broker": str(broker), "seconds": listened, "silent_filters": connection.silent_filters}
    facts |= survey.facts(listened)
    click.echo(json.dumps(facts, indent=2) if as_json else _as_text(facts))
    if write_config:
        with write_config.open("x", encoding="utf-8") as file:
            file.write(_starter_config(broker, topics, timezone, login, facts))
        click.echo(f"\nWrote {write_config}. Start forecasting with: streamforecast run {write_config}", err=True)


def _listen(survey: Survey, broker: Broker, seconds: float) -> float:
    """Return how long it lasted."""
    click.echo(f"Listening to {broker} for {seconds:g} s. Ctrl-C ends it sooner.", err=True)
    began = time.monotonic()
    with contextlib.suppress(KeyboardInterrupt), Console(stderr=True).status("") as status:
        while (left := began + seconds - time.monotonic()) > 0:
            status.update(
                f"{counted(survey.messages, 'message')}, {counted(len(survey), 'stream')}; {left:.0f} s to go"
            )
            time.sleep(min(left, 0.25))
    return time.monotonic() - began


def _as_text(facts: dict[str, Any]) -> str:
    streams = facts["streams"]
    parts = [f"{counted(facts['messages'], 'message')} in {facts['seconds']:.0f} s: {counted(len(streams), 'stream')}."]
    parts += map(_stream_text, streams)
    if facts["alarms"]:
        lines = [(f"  {name}", f"alarms = {_toml(contacts)}") for name, contacts in facts["alarms"].items()]
        parts.append(
            "Alarm contacts. For an alert while one is on, put its line in the stream's table\n" + table(lines, "<<")
        )
    if facts["ignored"]:
        rows = [
            (f"  {some['messages']:,}", some["reason"], _some(some["topics"], _MOST_TOPICS))
            for some in facts["ignored"]
        ]
        parts.append("Ignored\n" + table(rows, "><<"))
    notes = [
        f"Nothing came on {text}: listen for longer with --seconds, and check the broker's access rules."
        for text in facts["silent_filters"]
    ]
    if unsafe := sum(not stream["qos"] for stream in streams):
        notes.append(
            f"{counted(unsafe, 'stream')} came at QoS 0, which the broker does not keep while a daemon is down."
        )
    return "\n\n".join([*parts, *notes])


def _stream_text(stream: dict[str, Any]) -> str:
    channels = []
    for name, kind in stream["kinds"].items():
        words = [name, f"{stream['latest'][name]:.6g}", stream["units"].get(name), kind != "gauge" and f"({kind})"]
        channels.append(" ".join(filter(None, words)))
    period = stream["period_seconds"]
    pace = f"one step every {format_duration(float(f'{period:.3g}'))}" if period else "too few to tell the period"
    times = "the device's timestamps" if stream["timestamped"] else "no timestamps"
    skipped = defaultdict(list)
    for name, reason in stream["skipped"].items():
        skipped[reason].append(name)
    rows = [
        ("  Channels", _some(channels)),
        ("  Rate", f"{counted(stream['readings'], 'reading')}, {pace}"),
        ("  Clock", f"{stream['clock']}, with {times}"),
        *(("  Skipped", f"{_some(names)}: {reason}") for reason, names in skipped.items()),
        *(("  Set aside", note) for note in stream["set_aside"]),
    ]
    return f"{printable(stream['stream'])}\n{table(rows, '<<')}"


def _starter_config(
    broker: Broker, topics: tuple[str, ...], timezone: str | None, login: dict[str, Any], facts: dict[str, Any]
) -> str:
    lines = [
        "# Written by `streamforecast inspect`. Every device on these topics is forecast, listed below or not.",
        f"broker = {_toml(str(broker))}",
        f"topics = {_toml(topics)}",
        *([f"timezone = {_toml(timezone)}"] if timezone else []),
        '# horizon = "30m"',
        "# home_assistant = true",
    ]
    files = {key: str(Path(path).resolve()) for key, path in login.items() if key.endswith("_file")}
    if access := ({"username": broker.username} if broker.username else {}) | files:
        lines += ["", "[mqtt]", *(f"{key} = {_toml(value)}" for key, value in access.items())]
    if broker.password and "password_file" not in files:
        lines.append(f"# The password comes from {PASSWORD_VARIABLE}, or from a password_file.")
    streams = {stream["stream"]: stream for stream in facts["streams"]}
    for name in list(facts["alarms"] | streams)[:_MOST_TABLES]:
        if 0 < len(name) <= MAX_NAME_LENGTH and STREAM not in name:
            lines += ["", "[[streams]]", f"name = {_toml(name)}"]
            lines += [f"# alarms = {_toml(facts['alarms'][name])}"] if name in facts["alarms"] else []
            lines += _channel_lines(streams[name]) if name in streams else []
    return "\n".join(lines) + "\n"


def _channel_lines(stream: dict[str, Any]) -> Iterator[str]:
    yield f"# channels = {_toml(stream['channels'])}"
    yield f"# limits = {{ {_toml(stream['channels'][0])} = {{ high = 100 }} }}"
    if optional := [field for field, reason in stream["skipped"].items() if "does not name" in reason]:
        note = f"Taken only if listed in channels: {_some([_toml(field) for field in optional])}"
        yield from textwrap.wrap(note, 120, initial_indent="# ", subsequent_indent="# ")


def _toml(value: object) -> str:
    """JSON's strings and arrays are TOML's too, but for one control character."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", r"\u007f")


def _some(names: list[str], most: int = _MOST_NAMES) -> str:
    return ", ".join(names[:most]) + " and more" * (len(names) > most)
