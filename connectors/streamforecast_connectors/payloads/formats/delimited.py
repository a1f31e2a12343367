"""Lines of numbers, with or without a time in front: `21.5,40.2`, `1773129600;21,5`, or collectd's `TIME:21.5`."""

import re

from ..record import Record, Value, check_count
from ..times import from_epoch
from ..values import read_quantity

_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}[T ]")
_COLLECTD = re.compile(r"[0-9]{10}(?:\.[0-9]+)?:")


def read(text: str) -> list[Record] | None:
    separator = ":" if _COLLECTD.match(text) else next((mark for mark in ";\t|, " if mark in text), None)
    if not separator:
        return None
    check_count(text.count(separator) + text.count("\n"))
    records = []
    for line in filter(str.strip, text.splitlines()):
        cells = line.split() if separator == " " else line.strip().rstrip(separator).split(separator)
        fields: dict[str, Value] = {}
        first = read_quantity(cells[0])
        if len(cells) > 1 and (_ISO_DATE.match(cells[0]) or (first and from_epoch(first[0]))):
            fields["time"] = cells.pop(0).strip()
        elif len(cells) == 1 or not first:
            return None
        if not all(read_quantity(cell) for cell in cells):
            return None
        fields.update((str(index), cell) for index, cell in enumerate(cells))
        records.append(Record(fields))
    return records
