"""Dates and times of day in text. Which of day and month comes first is for the caller to say."""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime
from functools import lru_cache

DAY = 86_400
WALL_EPOCH = datetime(1970, 1, 1)
EPOCH_UNITS = {"seconds": 1, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}  # in a second
ORDERS = {"day-first": "dmy", "month-first": "mdy", "year-first": "ymd"}

_EPOCH = WALL_EPOCH.toordinal()
_LATEST_YEAR = date.today().year + 10  # that two digits can mean, since a recording lies in the past
_MONTHS = (
    "january januar janner janvier enero gennaio januari janeiro",
    "february februar fevrier febrero febbraio februari fevereiro",
    "march marz mrz mars marzo maart mrt marco marts",
    "april avril abril aprile",
    "may mai mayo maggio mei maio maj",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus augusti",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro desember",
)
_MONTH_OF = {
    name[:length]: number
    for number, names in enumerate(_MONTHS, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
}
_FILLER = re.compile(r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|nd|rd|th|of|at|de|um|[tm年月日년월일]")
# Abbreviations that mean one thing the world over; IST, CST and the like are left to --timezone.
_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "MEZ": 1, "MESZ": 2}
_ZONE_HOURS |= {"EET": 2, "EEST": 3, "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_OFFSET = re.compile(r"([-+\u2212])(\d\d?):?(\d\d)?")
_ZONE = r"(?P<zone>(?:UTC|GMT)? ?[-+]\d\d?(?::?\d\d)?(?: [A-Z]{3,4}| \(.*\)|\[.*\])?|[Zz]|[A-Z]{3,4})?"
_HALF_DAY = r"\s?(?:(?P<half>[AaPp])(?:\.?\s?[Mm])?\b\.?)?\s?"
_MORNING = ("上午", "午前", "오전")
_HALF_DAY_FIRST = re.compile(r"(上午|下午|午前|午後|오전|오후) ?([\d:.]+)")
_INTERVAL = re.compile(r" (?:-|–|to|bis) |/(?=\d{4}-\d\d-)")
_DAYS = re.compile(r"(\d{1,5}) days?,? ")
_CLOCKS = [
    re.compile(pattern + _HALF_DAY + _ZONE + end)
    for pattern, end in (
        (r"(?<![\d.])(?P<h>\d{1,3}):(?P<m>\d\d?)(?::(?P<s>\d\d?))?(?:[.,:](?P<part>\d+))?", r"(?=$|[\s,\]])"),
        (r"(?<=\d[\sT_])(?P<h>\d\d?)[-.h](?P<m>\d\d)(?:[-.](?P<s>\d\d)(?:[.,](?P<part>\d+))?)?", "$"),
        (r"(?:(?<=^\d{8})|(?<=^\d{8}:)|(?<=\d[-\sT_]))(?P<h>\d\d)(?P<m>\d\d)(?P<s>\d\d)?(?:[.,](?P<part>\d+))?", "$"),
        (r"(?:(?<=^\d{8})(?=\d\d)|(?<=\d\d[\sT]))(?P<h>\d\d?)(?P<m>)(?P<s>)(?P<part>)", "$"),
    )
]
_TWO_PARTS = re.compile(r"\d{4}[-/M]\d\d?|\d\d?[-/]\d{4}|\d{6}|\d{4}|\d{4}[- ]?Q[1-4]|.*[^\W\d]{3}.*")

Stamp = tuple[str, float | None, int | None]
"""The text of the date, the seconds since midnight, and the zone's offset in seconds."""


def split_stamp(text: str) -> Stamp:
    text = text.strip(" '[]").partition("/P")[0]  # ISO 8601 may give an interval as its start and its length.
    if len(ends := _INTERVAL.split(text)) == 2 and all(":" in end for end in ends):  # it counts from its start
        text = ends[0]
    if not text.isascii():
        text = _HALF_DAY_FIRST.sub(lambda match: f" {match[2]} {'AM' if match[1] in _MORNING else 'PM'}", text)
    for clock in _CLOCKS:
        match = clock.search(text)
        if match is None:
            continue
        day = text[: match.start()] + text[match.end() :]
        if clock is not _CLOCKS[0] and not _is_whole_date(day):
            continue
        hours, minutes, seconds, part, half, zone = match.groups()
        if part and not seconds:  # a stopwatch's mm:ss.f
            hours, minutes, seconds = "0", hours, minutes
        hour, minute, second = int(hours), int(minutes or 0), int(seconds or 0)
        if (day and (hour > 24 or minute > 59)) or second > 60:
            raise ValueError(text)
        if half and hour <= 12:
            hour = hour % 12 + (12 if half in "Pp" else 0)
        since_midnight = hour * 3600 + minute * 60 + second + (float(f".{part}") if part else 0)
        if "day" in day and (days := _DAYS.fullmatch(day)):  # a duration
            return "", int(days[1]) * DAY + since_midnight, None
        return day, since_midnight, zone_offset(zone.upper()) if zone else None
    return text, None, None


@lru_cache(maxsize=256)
def zone_offset(text: str) -> int | None:
    """Seconds east of Greenwich for "+01:00", "GMT-8" or "CEST"."""
    if match := _OFFSET.search(text):
        sign, hours, minutes = match.groups()
        if int(hours) > 23:
            raise ValueError(text)
        return (int(hours) * 3600 + int(minutes or 0) * 60) * (1 if sign == "+" else -1)
    return _ZONE_HOURS[text] * 3600 if text in _ZONE_HOURS else None


@lru_cache(maxsize=4096)
def midnight(text: str, order: str) -> int | None:
    """Seconds from 1970 to the start of a date, or None. `order` counts only where the text leaves it open."""
    parts = _date_parts(text, order)
    if parts is None:
        return None
    year = int(parts["y"])
    if len(parts["y"]) == 2:
        year += 2000 if 2000 + year <= _LATEST_YEAR else 1900
    elif len(parts["y"]) != 4 or not 1000 < year < 3000:
        return None
    try:
        return (date(year, int(parts["m"]), int(parts.get("d", 1))).toordinal() - _EPOCH) * DAY
    except (ValueError, OverflowError):
        return None


def month_number(name: str) -> int | None:
    return _MONTH_OF.get(_unaccented(name).strip(" ."))


def is_suffix(text: str) -> bool:
    """Whether this belongs after a time of day, though it has a column of its own."""
    return text.upper() in ("AM", "PM") or text in _ZONE_HOURS


def is_stamp(text: str) -> bool:
    if len(text) > 80 or not any(character.isdigit() for character in text):
        return False
    try:
        day, clock, _ = split_stamp(text)
    except ValueError:
        return False
    return (not day and clock is not None) or any(midnight(day, order) is not None for order in ORDERS.values())


@lru_cache(maxsize=4096)
def _is_whole_date(text: str) -> bool:
    return any("d" in (_date_parts(text, order) or ()) for order in ORDERS.values())


def _unaccented(text: str) -> str:
    return unicodedata.normalize("NFC", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text.lower())))


def _date_parts(text: str, order: str) -> dict[str, str] | None:
    plain = _unaccented(text)
    numbers, words = re.findall(r"[0-9]+", plain), re.findall(r"[^\W\d_]+", plain)
    months = [str(_MONTH_OF[word]) for word in words if word in _MONTH_OF]
    if words == ["q"] and len(numbers) == 2:
        quarter, year = sorted(numbers, key=len)
        return {"y": year, "m": str(int(quarter) * 3 - 2)}
    if words == ["w"] and [len(number) for number in numbers] == [4, 2]:
        with suppress(ValueError):
            monday = date.fromisocalendar(int(numbers[0]), int(numbers[1]), 1)
            return dict(zip("ymd", str(monday).split("-"), strict=True))
    if not numbers or any(word not in _MONTH_OF and not _FILLER.fullmatch(word) for word in words):
        return None
    if months:
        if len(numbers) > 2:
            return None
        year_first = len(numbers) == 1 or len(numbers[0]) == 4
        return dict(zip("yd" if year_first else "dy", numbers, strict=False)) | {"m": months[-1]}
    if len(numbers) == 1 and len(digits := numbers[0]) in (6, 8):
        numbers = [part for part in (digits[:4], digits[4:6], digits[6:]) if part]
    if len(numbers) == 3:
        if re.search(r"\d[,;|\t]\s*\d", plain):  # fields that were not split
            return None
        if len(numbers[0]) == 4:
            return dict(zip("ymd", numbers, strict=True))
        return dict(zip(order, numbers, strict=True))
    if len(numbers) > 3 or not _TWO_PARTS.fullmatch(text.strip()):
        return None
    year, month = sorted([*numbers, "1"], key=len, reverse=True)[:2]
    return {"y": year, "m": month}
