"""What a user can say about a file. Whatever is left unset is worked out from the file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass


class FileError(ValueError):
    """A file that cannot be read, or that can be read in two ways. The message names the cause and the cure."""


@dataclass(frozen=True)
class FileOptions:
    """What you know of a file. Each field is the command-line flag of the same name.

    Columns are given by name, or by number from 1. Whatever is left unset is worked out from the file.

    Parameters
    ----------
    encoding, separator, decimal  How the text is written, such as "cp1251", ";" and ",".
    header       The line that holds the column names; 0 if there is none.
    time         The column or columns that hold the time; ("none",) to take the rows as steps.
    time_format  How times are written, such as "day-first", "epoch" or a `strptime` format.
    timezone     The zone of times that name none.
    missing      Numbers or words that mean no reading: "-200" in every channel, "temp=-127" in one.
    channels     The columns to take, if not all that hold numbers.
    ignore       Columns to leave out.
    states       Channels of on and off to take as 1 and 0; the flag is `--kind NAME=state`.
    entity       The columns that say which sensor a row is from; ("none",) for a wide table.
    order        "file" to take the rows as they stand, "time" to sort them.
    sheet        A workbook's sheet, by name or by number from 1.

    Examples
    --------
    >>> FileOptions(time_format="day-first", missing=("temp=-127",)).missing
    ('temp=-127',)
    """

    encoding: str | None = None
    separator: str | None = None
    decimal: str | None = None
    header: int | None = None
    time: tuple[str, ...] = ()
    time_format: str | None = None
    timezone: str | None = None
    missing: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    ignore: tuple[str, ...] = ()
    states: tuple[str, ...] = ()
    entity: tuple[str, ...] = ()
    order: str | None = None
    sheet: str | None = None


class MissingValues:
    """`FileOptions.missing`, channel by channel."""

    def __init__(self, given: Iterable[str]) -> None:
        self._everywhere: set[str] = set()
        self.by_name: defaultdict[str, set[str]] = defaultdict(set)
        for text in map(str, given):
            name, _, value = map(str.strip, text.rpartition("="))
            if not any(map(str.isalnum, name)):
                self._everywhere.add(text.strip().lower())
            elif "," in value:
                raise FileError(f"--missing {text}: repeat the flag for each value, and write decimals with a point")
            else:
                self.by_name[name].add(value.lower())

    def of(self, names: Iterable[str]) -> frozenset[str]:
        """Those of a channel that goes by any of `names`, in lower case."""
        return frozenset(self._everywhere.union(*(self.by_name.get(name, ()) for name in names)))
