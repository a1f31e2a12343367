"""The values that the user says mean no reading: `-200` in every channel, or `temp=-127` in one."""

from collections import defaultdict
from collections.abc import Iterable

from streamforecast_connectors.files.options import FileError


class MissingValues:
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
