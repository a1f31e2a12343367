"""A file as a stream's past."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import nan

import numpy as np
from streamforecast_connectors.reading import Reading

from streamforecast.streams.eras import IMPORTED
from streamforecast.streams.past import Block
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.assembler import Amendment, Assembler
from streamforecast.streams.timing.grid import Row


def read_past(
    readings: Iterable[Reading], settings: StreamSettings, names: Mapping[str, str], most_rows: int
) -> tuple[Block, list[str]]:
    """The last rows that a stream with these settings would make of a recording, and notes on what was left out.

    A column may have a channel's name from before or after renaming, or be given one by `names`.
    """
    aliases = {name: settings.source_of(name) for name in settings.rename.values() if name not in settings.rename}
    aliases |= {column: aliases.get(name, name) for column, name in names.items()}
    assembler = Assembler(replace(settings, joined=False), recorded=True)
    rows: deque[Row] = deque(maxlen=most_rows)

    def keep() -> None:
        for event in assembler.events:
            rows.extend(event.rows if isinstance(event, Amendment) else [event] if isinstance(event, Row) else ())

    for reading in readings:
        values = (
            {aliases.get(name, name): value for name, value in reading.values.items()} if aliases else reading.values
        )
        assembler.take(reading._replace(values=values))
        keep()
    assembler.flush()
    keep()
    table = np.full((len(rows), 2 + len(assembler.channels)), nan)
    for line, row in zip(table, sorted(rows, key=lambda row: row.number), strict=True):
        line[: 2 + len(row.values)] = row.number, row.time if assembler.clock == "grid" else nan, *row.values
    block = Block(list(map(settings.source_of, assembler.channels)), table, IMPORTED)
    filled = np.isfinite(table[:, 2:]).any(0)
    return block.select([name for name, has in zip(block.channels, filled, strict=True) if has]), assembler.notes()
