"""An account of how a file was read, so that nothing is dropped or guessed in silence."""

import shlex
from collections.abc import Mapping
from typing import Any

from .columns.schema import Schema
from .columns.sentinels import SentinelCounter
from .io.records import ONE_COLUMN
from .io.source import TextSource
from .layout.cells import Cell
from .layout.header import may_be_title
from .layout.table import SEPARATORS
from .skips import SkipLog
from .times.positional import flags_for

_MOST_SHOWN = 10
_SKIPPED_KEYS = ("reason", "count", "first_line", "example")


def describe(
    schema: Schema, source: TextSource, skips: SkipLog, sentinels: SentinelCounter, *, sorted_by_time: bool
) -> dict[str, Any]:
    layout, axis = schema.layout, schema.axis
    marks = sorted({mark for index in schema.values if (mark := schema.decimals.of(index))})
    above = [
        {"reason": "a line above the data was skipped", "count": 1, "first_line": line, "example": text[:70]}
        for line, cells in layout.preamble
        if (text := layout.separator.replace(ONE_COLUMN, "").join(cells))
    ]
    return {
        "format": source.format,
        "encoding": source.encoding,
        "gzip": source.compressed,
        "separator": SEPARATORS.get(layout.separator, layout.separator),
        "decimal": " and ".join(marks) or ".",
        "header_line": layout.header_line,
        "first_data_line": layout.first_line,
        "shape": "long" if schema.entities else "wide",
        "time_format": axis.format.description if axis else None,
        "timezone": str(axis.zone_in_force) if axis and axis.format.dated else None,
        "sorted": sorted_by_time,
        "columns": [_column(schema, index) for index in range(len(layout.names))],
        "skipped": above + [{key: getattr(entry, key) for key in _SKIPPED_KEYS} for entry in skips.values()],
        "sentinels": [{"value": value, "counts": counts} for value, counts in sentinels.likely().items()],
        "warnings": _doubts(schema, source, sentinels),
    }


def warnings(
    schema: Schema, source: TextSource, skips: SkipLog, sentinels: SentinelCounter, glitches: Mapping[str, int] | None
) -> list[str]:
    layout = schema.layout
    asked_for = schema.options.channels or schema.options.ignore
    left_out = [
        f"{layout.title(index)} ({reason.partition(':')[0]})"
        for index, reason in sorted(schema.skipped.items())
        if schema.kinds[index] is not Cell.EMPTY and not (asked_for and "--" in reason.partition(":")[0])
    ]
    notes = [f"Columns left out: {_some(left_out)}"] if left_out else []
    if layout.preamble:
        notes.append(f"Lines skipped above the data: {_some([str(line) for line, _ in layout.preamble])}")
    entries = [str(entry) for entry in skips.values() if not entry.harmless]
    notes += [entry[0].upper() + entry[1:] for entry in entries[:_MOST_SHOWN]]
    if len(entries) > _MOST_SHOWN:
        notes.append(f"{len(entries) - _MOST_SHOWN} more such notes: `streamforecast inspect` lists them")
    return notes + _doubts(schema, source, sentinels, glitches)


def _column(schema: Schema, index: int) -> dict[str, Any]:
    if index in schema.time_columns and schema.axis:
        role, detail = "time", schema.axis.format.description
    elif schema.entities and index in schema.entities.columns:
        role, detail = "entity", "names each row's sensor"
    elif index in schema.values:
        role, detail = ("value", "of each sensor") if schema.entities else ("channel", "")
    else:
        role, detail = "skipped", schema.skipped[index]
    return {"number": index + 1, "name": schema.layout.title(index), "role": role, "detail": detail}


def _doubts(
    schema: Schema, source: TextSource, sentinels: SentinelCounter, glitches: Mapping[str, int] | None = None
) -> list[str]:
    doubts = []
    for value, counts in sentinels.likely(glitches).items():
        shared = sentinels.is_ordinary_somewhere(value)
        flags = [f"--missing {shlex.quote(f'{name}={value:.10g}')}" for name in counts] if shared else []
        doubts.append(
            f"{value:.10g} looks like a sentinel for no reading ({sum(counts.values()):,} in {_some(list(counts))}): "
            f"if it is, give `{' '.join(flags[:_MOST_SHOWN]) or f'--missing {value:.10g}'}`"
        )
    if schema.entities and schema.entities.slips:
        slips = [f"{slip!r} as {name!r}" for slip, name in schema.entities.slips.items()]
        doubts.append(f"Rare spellings of a sensor's name were read as the usual one: {_some(slips)}")
    if schema.unread_date:
        doubts.append(f"Some columns look like a date in parts, and were left out: {flags_for(schema.unread_date)}")
    if schema.layout.by_day:
        doubts.append(
            "Each line was read as a day, with a column for each time of day: "
            "if the columns are channels, name the date's column with --time"
        )
    axis = schema.axis
    if axis and axis.format.doubt:
        doubts.append(axis.format.doubt)
    if axis and axis.zone_in_force is not axis.zone:
        doubts.append(
            f"The times run through an hour that {axis.zone} skips, so from there on they were read as "
            f"{axis.zone_in_force}: name the logger's zone with --timezone"
        )
    layout = schema.layout
    unnamed = not all(layout.names[index] for index in schema.values)
    titled = may_be_title(layout.names, layout.separator, schema.time_columns)
    if layout.header_line and not schema.options.header and (unnamed or titled):
        flaw = "does not name every channel" if unnamed else "reads like a title"
        doubts.append(
            f"Line {layout.header_line} was taken as the header, though it {flaw}: "
            "check that each name stands over its column, or give `--header 0`"
        )
    if schema.times_across:
        doubts.append(
            "The columns are named like times, and each was taken as a channel: "
            "to forecast them as one, give each time a row"
        )
    if schema.decimals.in_doubt:
        doubts.append("Numbers like 1.234 were read with a decimal point: if it groups thousands, give `--decimal ,`")
    if schema.coarse:
        doubts.append(
            "Many rows share a time, so each is a step unless --period or --clock is given: "
            "if they are from different sensors, name the column that says so with --entity"
        )
    if source.other_sheets:
        doubts.append(f"Only the fullest sheet was read: --sheet chooses one of {_some(source.other_sheets)}")
    if source.cut_off:
        doubts.append("The gzip data ends too early: the file was read as far as it goes")
    return doubts


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_SHOWN} more" if len(items) > _MOST_SHOWN else ""
    return ", ".join(items[:_MOST_SHOWN]) + more
