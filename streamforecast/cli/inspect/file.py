"""The file half of `inspect`: the reader and the time grid, with no model."""

import json
from itertools import chain
from math import isfinite
from typing import Any

import click
from streamforecast_connectors.files import FileOptions

from streamforecast.cli._terminal import printable, table, with_progress
from streamforecast.streams import Assembler, Row, format_duration
from streamforecast.streams.recordings import open_recording, stream_settings

_MOST_SKIPPED = 40


def inspect_file(path: str, options: FileOptions, settings: dict[str, Any], *, as_json: bool) -> None:
    facts = _facts(path, options, settings)
    click.echo(json.dumps(facts, indent=2) if as_json else _as_text(facts))


def _facts(path: str, options: FileOptions, settings: dict[str, Any]) -> dict[str, Any]:
    with open_recording(path, options, settings) as recording:
        assembler = Assembler(stream_settings(recording, settings), recorded=not recording.live)
        end, readings, only_held = None, 0, 0
        for reading in chain(with_progress(recording), [None]):
            readings += reading is not None
            for row in assembler.take(reading) if reading else assembler.flush():
                end, only_held = row.time, only_held + _is_only_held(row)
    start = assembler.start
    return {
        "rows": assembler.rows - only_held,
        "held_rows": only_held,
        "channels": list(assembler.channels),
        "start": recording.format_time(start) if recording.dated and start is not None else None,
        "end": recording.format_time(end) if recording.dated and end is not None else None,
        "period_seconds": assembler.period,
        "clock": assembler.clock,
        "gaps": assembler.gaps,
        "steps_in_gaps": assembler.missed,
        "held": assembler.held,
        "readings": readings,
        "set_aside": assembler.notes(),
        **recording.describe(),
    }


def _is_only_held(row: Row) -> bool:
    if not row.held:
        return False
    return {held for value, held in zip(row.values, row.held, strict=True) if isfinite(value)} == {True}


def _as_text(facts: dict[str, Any]) -> str:
    header = f"names on line {facts['header_line']}" if facts["header_line"] else "no header"
    dialect = (
        f"{'gzip, ' * facts['gzip']}{facts['encoding']}, separator {facts['separator']}, decimal {facts['decimal']}"
    )
    time = facts["time_format"] or "none, so each row is a step"
    held = f", and {facts['held_rows']:,} more only held values" if facts["held_rows"] else ""
    summary = [
        ("Rows", f"{facts['rows']:,} steps hold a reading{held}"),
        ("Channels", f"{len(facts['channels']):,}"),
        ("Format", dialect if facts["format"] == "text" else facts["format"]),
        ("Table", f"{facts['shape']}, {header}, data from line {facts['first_data_line']}"),
        ("Time", time + f", in {facts['timezone']}" * bool(facts["timezone"]) + ", sorted" * facts["sorted"]),
        ("Span", f"{facts['start']} to {facts['end']}" if facts["start"] else ""),
        ("Period", format_duration(facts["period_seconds"]) if facts["period_seconds"] else "unknown"),
        ("Clock", facts["clock"]),
        ("Gaps", f"{facts['gaps']:,}, of {facts['steps_in_gaps']:,} steps in all" if facts["gaps"] else "none"),
        ("Held", ", ".join(facts["held"])),
    ]
    columns = [
        (str(c["number"]), c["name"], ": ".join(filter(None, (c["role"], c["detail"])))) for c in facts["columns"]
    ]
    skipped = [_skipped(entry) for entry in facts["skipped"]]
    if len(skipped) > _MOST_SKIPPED:
        skipped[_MOST_SKIPPED:] = [f"and {len(skipped) - _MOST_SKIPPED:,} more, which --json lists"]
    parts = [table([row for row in summary if row[1]], "<<"), table([("#", "Column", "Read as"), *columns], "><<")]
    for title, lines in (
        ("Channels", facts["channels"] if facts["shape"] == "long" else []),
        ("Skipped", skipped + facts["set_aside"]),
        ("Check", facts["warnings"]),
    ):
        if lines:
            parts.append("\n  ".join([title, *map(printable, lines)]))
    return "\n\n".join(parts)


def _skipped(entry: dict[str, Any]) -> str:
    more = f" and {entry['count'] - 1:,} more" if entry["count"] > 1 else ""
    return f"line {entry['first_line']}{more}: {entry['reason']}" + f": {entry['example']}" * bool(entry["example"])
