"""Finds the streams that a name or a pattern stands for, and deletes all that is stored of them."""

import re
from collections.abc import Collection, Mapping
from fnmatch import fnmatchcase

from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.streams.settings import nearest_name

FORGOTTEN = "forgotten"  # the fact with the names that Home Assistant has yet to be told of
_TABLES = ("records", "entries", "chunks", "imports", "alerts", "alert_log", "last_known")


def matching(pattern: str, names: Collection[str]) -> list[str]:
    """A stream of this very name, or else those that fit it, with * for any text. Raises ValueError if none does."""
    if not isinstance(pattern, str):
        raise TypeError(f"give the name of a stream, or a pattern such as 'plant/*', not {pattern!r:.40}")
    wildcards = re.sub(r"[?[]", r"[\g<0>]", pattern)  # The others are common in names.
    if found := [pattern] if pattern in names else [name for name in list(names) if fnmatchcase(name, wildcards)]:
        return found
    if not set("+#").isdisjoint(pattern):
        hint = "; in a pattern, * stands for any text"
    else:
        hint = f"; did you mean {nearest!r}?" if (nearest := nearest_name(pattern, list(names))) else ""
    raise ValueError(f"there is no stream called {pattern!r}, and none that fits it as a pattern{hint}")


def remove_streams(folder: StateFolder, journal: Journal, streams: Mapping[str, int], announce: bool) -> None:
    """`streams` has the id of each. With `announce`, their names are kept for Home Assistant."""
    if not streams:
        return
    numbers = set(streams.values())
    for number, entry in folder.stored_snapshots():  # First, or a start would take the stream up again.
        if number in numbers:
            folder.snapshot(number, entry).unlink()
    if announce:
        journal.set_fact(FORGOTTEN, sorted({*journal.fact(FORGOTTEN, []), *streams}), sync=False)
    ids = ", ".join(map(str, numbers))
    with journal.transaction():
        journal.query(f"DELETE FROM commands WHERE stream IN (SELECT name FROM streams WHERE id IN ({ids}))")
        journal.query(f"DELETE FROM streams WHERE id IN ({ids})")
        for table in _TABLES:
            journal.query(f"DELETE FROM {table} WHERE stream IN ({ids})")
