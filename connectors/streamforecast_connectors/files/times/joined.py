"""A row's date and time of day as one text, without what a spreadsheet or a meter puts around them."""

import re
from collections.abc import Callable
from operator import itemgetter

Text = Callable[[list[str]], str]

DAY_ZERO = re.compile(r"(?:1899-12-3[01]|12/3[01]/1899|3[01][./]12[./]1899)[ T]")  # given to a time that has no date
_MIDNIGHT = re.compile(r"[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? AM)(?= \d)")  # given to a date that has no time
_INTERVAL_END = re.compile(r"(?:(?<=\d:\d\d)|(?<=[AP]M)) ?[-–~] ?\d\d?:\d\d(?::\d\d)?(?: ?[AP]M)?$")


def stamp_text(columns: tuple[int, ...], rows: list[list[str]]) -> Text:
    """`rows` are the first of the table. The function that is returned must be given rows in order."""
    pick = itemgetter(*columns)
    text: Text = pick if len(columns) == 1 else lambda cells: " ".join(map(str.strip, pick(cells)))
    dates = [row[columns[0]] for row in rows]
    if len(columns) > 1 and dates[0] and 2 * dates.count("") > len(dates):
        text = _with_last_date(text, columns[0])
    for padding in (DAY_ZERO, _MIDNIGHT):
        if padding.search(text(rows[0])):
            text = _without(padding, text)
    # 09:00-10:00 is an interval, and no offset from UTC, if its end moves from row to row.
    if len({end[0] for row in rows[:100] if (end := _INTERVAL_END.search(text(row)))}) > 2:
        text = _without(_INTERVAL_END, text)
    return text


def _without(pattern: re.Pattern[str], text: Text) -> Text:
    return lambda cells: pattern.sub("", text(cells))


def _with_last_date(text: Text, column: int) -> Text:
    """For a date that is written only when it changes."""
    date = ""

    def dated(cells: list[str]) -> str:
        nonlocal date
        stamp, own = text(cells), cells[column].strip()
        if own[-1:].isdigit():
            date = own
        return stamp if own or not stamp.strip() else date + stamp

    return dated
