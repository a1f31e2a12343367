"""What is particular to each logger's files, as dialects.toml lists it."""

import re
import tomllib
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple


class Dialect(NamedTuple):
    name: str = ""
    columns: Sequence[str] = ()  # A file is of this dialect if each of these is the name of one of its columns.
    entity: Sequence[str] = ()  # Columns that number sensors.
    indexes: Sequence[str] = ()  # Columns that number rows or series.
    missing: Mapping[str, float] = {}  # What means no reading, in the columns that each pattern names.
    marker: str = ""  # The first cell of a line that is no reading.
    section: str = ""  # A line that names, by its groups, the sensor of the days below it.
    banner: str = ""  # Found in a line that is never a header.
    status: str = ""  # Found in a line that is no header, unless it parts at separators or names a time.
    unwrap: Sequence[str] = ()  # What to find in each line, and what to put in its place.


_TABLE = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
DIALECTS = [Dialect(**row) for row in _TABLE["dialects"]]
BANNER = re.compile("|".join(row.banner for row in DIALECTS if row.banner))
STATUS = re.compile("|".join(row.status for row in DIALECTS if row.status))
SECTIONS = [re.compile(row.section) for row in DIALECTS if row.section]
UNWRAPPERS: list[Callable[[str], str]] = [
    partial(re.compile(row.unwrap[0]).sub, row.unwrap[1]) for row in DIALECTS if row.unwrap
]


def dialect_of(names: list[str]) -> Dialect:
    for row in DIALECTS:
        if row.columns and all(any(map(re.compile(pattern).fullmatch, names)) for pattern in row.columns):
            return row
    return Dialect()
