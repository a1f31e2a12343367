"""Names and values on one line: `temp=21.5,hum=40`, `field1=3&field2=4`, `T: 21.5; H: 40`."""

import re
from urllib.parse import parse_qsl

from ..record import Record, check_count, checked_name

_NAME = r"[^\W\d][\w.\-]{0,255}"
_PAIR = re.compile(rf"({_NAME}) ?[=:] ?(.*)", re.DOTALL)
_BETWEEN = re.compile(rf"[,;\s](?={_NAME} ?[=:])")


def read(text: str) -> list[Record] | None:
    if not _PAIR.match(text):
        return None
    check_count(text.count("=") + text.count(":"))
    if "&" in text:
        return [Record({checked_name(name): value for name, value in parse_qsl(text)})]
    pairs = [_PAIR.match(part) for part in _BETWEEN.split(text)]
    return [Record({pair[1]: pair[2].rstrip(",; \r\n") for pair in pairs if pair})]
