"""An account of how a file was read, so that nothing is dropped or guessed in silence."""

from typing import Any

from streamforecast_connectors.files.cells import Kind
from streamforecast_connectors.files.header import may_be_title
from streamforecast_connectors.files.layout import SEPARATORS
from streamforecast_connectors.files.records import ONE_COLUMN
from streamforecast_connectors.files.sentinels import Sentinels
from streamforecast_connectors.files.source import Source
from streamforecast_connectors.files.table import Table
from streamforecast_connectors.files.tally import Tally

_MOST_SHOWN = 10


def describe(
    table: Table, source: Source, tally: Tally, sentinels: Sentinels, *, sorted_by_time: bool
) -> dict[str, Any]:
    layout, timeline = table.layout, table.timeline
    marks = sorted({mark for index in table.values if (mark := table.decimals.of(index))})
    above = [
        {"reason": "a line above the data was skipped", "count": 1, "first_line": line, "example": text[:70]}
        for line, cells in layout.preamble
        if (text := layout.separator.replace(ONE_COLUMN, "").join(cells))
    ]
    return {
        "encoding": source.encoding,
        "gzip": source.compressed,
        "separator": SEPARATORS.get(layout.separator, layout.separator),
        "decimal": " and ".join(marks) or ".",
        "header_line": layout.header_line,
        "first_data_line": layout.first_line,
        "shape": "long" if table.entities else "wide",
        "time_format": timeline.format.description if timeline else None,
        "timezone": str(timeline.zone_in_force) if timeline and timeline.format.dated else None,
        "sorted": sorted_by_time,
        "columns": [_column(table, index) for index in range(len(layout.names))],
        "skipped": above + [entry.as_dict() for entry in tally.values()],
        "sentinels": [{"value": value, "counts": counts} for value, counts in sentinels.likely().items()],
        "warnings": _doubts(table, source, sentinels),
    }


def warnings(table: Table, source: Source, tally: Tally, sentinels: Sentinels) -> list[str]:
    layout = table.layout
    asked_for = table.options.channels or table.options.ignore
    left_out = [
        f"{layout.title(index)} ({reason.partition(':')[0]})"
        for index, reason in sorted(table.skipped.items())
        if table.kinds[index] is not Kind.EMPTY and not (asked_for and "--" in reason.partition(":")[0])
    ]
    notes = [f"Columns left out: {_some(left_out)}"] if left_out else []
    if layout.preamble:
        notes.append(f"Lines skipped above the data: {_some([str(line) for line, _ in layout.preamble])}")
    entries = [str(entry) for entry in tally.values() if not entry.harmless]
    notes += [entry[0].upper() + entry[1:] for entry in entries[:_MOST_SHOWN]]
    if len(entries) > _MOST_SHOWN:
        notes.append(f"{len(entries) - _MOST_SHOWN} more such notes: `streamforecast inspect` lists them")
    return notes + _doubts(table, source, sentinels)


def _column(table: Table, index: int) -> dict[str, Any]:
    if index in table.time_columns and table.timeline:
        role, detail = "time", table.timeline.format.description
    elif table.entities and index in table.entities.columns:
        role, detail = "entity", "names each row's sensor"
    elif index in table.values:
        role, detail = ("value", "of each sensor") if table.entities else ("channel", "")
    else:
        role, detail = "skipped", table.skipped[index]
    return {"number": index + 1, "name": table.layout.title(index), "role": role, "detail": detail}


def _doubts(table: Table, source: Source, sentinels: Sentinels) -> list[str]:
    doubts = []
    for value, counts in sentinels.likely().items():
        doubts.append(
            f"{value:.10g} looks like a sentinel for no reading ({sum(counts.values()):,} in {_some(list(counts))}): "
            f"if it is, give `--missing {value:.10g}`"
        )
    timeline = table.timeline
    if timeline and timeline.format.doubt:
        doubts.append(timeline.format.doubt)
    if timeline and timeline.zone_in_force is not timeline.zone:
        doubts.append(
            f"The times run through an hour that {timeline.zone} skips, so from there on they were read as "
            f"{timeline.zone_in_force}: name the logger's zone with --timezone"
        )
    layout = table.layout
    unnamed = not all(layout.names[index] for index in table.values)
    if layout.header_line and not table.options.header and (unnamed or may_be_title(layout.names, layout.separator)):
        flaw = "does not name every channel" if unnamed else "reads like a title"
        doubts.append(
            f"Line {layout.header_line} was taken as the header, though it {flaw}: "
            "check that each name stands over its column, or give `--header 0`"
        )
    if table.times_across:
        doubts.append(
            "The columns are named like times, and each was taken as a channel: "
            "to forecast them as one, give each time a row"
        )
    if table.decimals.in_doubt:
        doubts.append("Numbers like 1.234 were read with a decimal point: if it groups thousands, give `--decimal ,`")
    if table.coarse:
        doubts.append(
            "Many rows share a time, so each is a step unless --period or --clock is given: "
            "if they are from different sensors, name the column that says so with --entity"
        )
    if source.cut_off:
        doubts.append("The gzip data ends too early: the file was read as far as it goes")
    return doubts


def _some(items: list[str]) -> str:
    more = f" and {len(items) - _MOST_SHOWN} more" if len(items) > _MOST_SHOWN else ""
    return ", ".join(items[:_MOST_SHOWN]) + more
