"""InfluxDB line protocol: `pump,site=north flow=18.25,rpm=1460i 1773129600000000000`."""

import re

from ..devices import tells_position
from ..record import Record, Unreadable, Value, check_count, checked_name
from ..times import from_epoch

_KEY = r"(?:[^\\,= ]|\\.){1,256}"
_VALUE = r'"(?:[^\\"]|\\.)*+"|[^," ]+'
_SERIES = re.compile(rf"({_KEY})((?:,{_KEY}={_KEY}){{0,64}}) +(?={_KEY}=)")
_TAG = re.compile(rf",{_KEY}={_KEY}")
_FIELD = re.compile(rf"({_KEY})=({_VALUE})(,?)")
_END = re.compile(r"(?: +(-?[0-9]+))?\s*")
_INTEGER = re.compile(r"-?[0-9]+[iu]")
_ESCAPE = re.compile(r"\\([,= \\])")
_BOOLEANS = {"t": True, "true": True, "f": False, "false": False}


def read(text: str) -> list[Record] | None:
    lines = [line for line in map(str.strip, text.split("\n")) if line and line[0] != "#"]
    if not lines or not _SERIES.match(lines[0]):
        return None
    check_count(max(len(lines), text.count("=") // 4))  # Tags, which are not values, hold most of the signs.
    return [_read_line(line) for line in lines]


def _read_line(line: str) -> Record:
    if not (series := _SERIES.match(line)):
        raise Unreadable("malformed InfluxDB line protocol")
    # Names go out with the forecasts, so a position must not become part of one.
    tags = sorted(tag for tag in _TAG.findall(series[2]) if not tells_position(*tag[1:].split("=", 1)))
    prefix = checked_name(_ESCAPE.sub(r"\1", series[1] + "".join(tags)))
    fields: dict[str, Value] = {}
    position, more = series.end(), True
    while more and (field := _FIELD.match(line, position)):
        key = _ESCAPE.sub(r"\1", field[1])
        fields[checked_name(f"{prefix}.{key}")] = _read_value(field[2])
        position, more = field.end(), bool(field[3])
    if more or not (end := _END.fullmatch(line, position)):
        raise Unreadable("malformed InfluxDB line protocol")
    return Record(fields, from_epoch(float(end[1])) if end[1] else None, series=f"{prefix}.")


def _read_value(text: str) -> Value:
    if text[0] == '"':
        return text[1:-1]
    try:
        return float(text[:-1] if _INTEGER.fullmatch(text) else text)
    except ValueError:
        return _BOOLEANS.get(text.lower(), text)
