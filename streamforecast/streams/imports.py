"""A file as a stream's past."""

from collections import deque
from collections.abc import Iterable, Mapping
from dataclasses import replace
from math import nan
from operator import itemgetter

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

    def renamed(reading: Reading) -> Reading:
        return reading._replace(values={aliases.get(name, name): value for name, value in reading.values.items()})

    for event in assembler.replay(map(renamed, readings) if aliases else readings):
        if isinstance(event, Row):
            rows.append(event)
        elif isinstance(event, Amendment):
            rows.extend(event.rows)
    timed, blank = assembler.clock == "grid", [nan] * len(assembler.channels)
    lines = [[number, time if timed else nan, *values, *blank[len(values) :]] for number, time, values, *_ in rows]
    table = np.array(sorted(lines, key=itemgetter(0)), float).reshape(-1, 2 + len(blank))
    block = Block(list(map(settings.source_of, assembler.channels)), table, IMPORTED)
    filled = np.isfinite(table[:, 2:]).any(0)
    return block.select([name for name, has in zip(block.channels, filled, strict=True) if has]), assembler.notes()
