"""Readings that a program prints with their names, as "Temp: 21.5 C", on one line or on several in turn."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ...text.numbers import is_number
from ..io.records import ONE_COLUMN, Record
from ..skips import SkipLog
from .header import is_unit, unique
from .table import MARKUP, Layout
from .wrappers import typical

_STAMP = re.compile(
    r"\[?((?:\d[\d./-]{5,9}[ T_])?\d\d?:\d\d(?::\d\d)?(?:[.,]\d+)?(?:Z|[-+]\d\d:?\d\d| [AP]M)?)\]?(?: ->)?[\s,;:]"
)
_VALUE = re.compile(r"(?<=[^:=])[:=]\s*([-+]?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?|(?i:-?nan|-?inf|ovf|null)\b)")
_BETWEEN = re.compile(r'[,;|\t{}>"]|\s\s|\s-\s|:\s')
_CLOCK = re.compile(r"(?<![\w.])\d\d?:\d\d(?![\w.])")
_LONGEST_LINE, _MOST_IN_TURN = 2000, 20


class _KeyValueLine(NamedTuple):
    stamp: str
    readings: dict[str, str]
    rest: str
    """The text that is no stamp, name, value or unit."""


@dataclass(frozen=True)
class KeyValues:
    labels: list[str]
    stamped: bool

    def layout(self, sample: list[str]) -> Layout:
        rows = list(self.records(sample, SkipLog()))
        names = unique(["time"] * self.stamped + self.labels)
        return Layout(ONE_COLUMN, None, names, 1, [row for _, row in rows], [], False)

    def records(self, lines: Iterable[str], skips: SkipLog) -> Iterator[Record]:
        """A row ends with its last name, or where a name comes again. Its time is that of its last line."""
        row: dict[str, str] = {}
        stamp, number = "", 0
        for number, text in enumerate(lines, 1):
            line = _parse(text)
            known = {label: value for label, value in line.readings.items() if label in self.labels}
            if text.strip() and (not known or known != line.readings or re.search(r"\d", line.rest)):
                skips.add("text that is none of the usual readings was skipped", number, text)
            elif line.rest:
                skips.add("text beside the readings was left out", number, line.rest, harmless=True)
            if not row.keys().isdisjoint(known):
                yield number - 1, self._cells(stamp, row)
                row = {}
            if known:
                stamp, row = line.stamp, row | known
            if self.labels[-1] in row:
                yield number, self._cells(stamp, row)
                row = {}
        if row:
            yield number, self._cells(stamp, row)

    def _cells(self, stamp: str, row: dict[str, str]) -> list[str]:
        return [stamp] * self.stamped + [row.get(label, "NaN") for label in self.labels]


def find_key_values(sample: list[str]) -> KeyValues | None:
    """None unless the lines hold nothing but named readings: other text that varies may say whose they are."""
    judged = [_parse(line) for line in typical(sample) if not line.lstrip().startswith(MARKUP)]
    if sum(bool(line.readings) and not re.search(r"\d", line.rest) for line in judged) <= 0.8 * len(judged):
        return None
    lines = [line for line in map(_parse, sample) if line.readings]
    counts = Counter(label for line in lines for label in line.readings)
    usual = [label for label, count in counts.items() if count > max(max(counts.values()) / 50, 1)] or list(counts)
    if len(lines) > _MOST_IN_TURN and len(usual) > len(lines) * max(len(line.readings) for line in lines) / 2:
        return None  # as with "Reading 1:", "Reading 2:"
    forms = Counter((tuple(line.readings), line.rest) for line in lines if not line.readings.keys().isdisjoint(usual))
    in_forms = [label for (labels, _), count in forms.items() if count > len(lines) / 10 for label in labels]
    if len(set(in_forms)) < len(in_forms):
        return None
    return KeyValues(usual, 2 * sum(bool(line.stamp) for line in lines) > len(lines))


def _parse(text: str) -> _KeyValueLine:
    stamp = _STAMP.match(text)
    body = text[stamp.end() if stamp else 0 :]
    before, *pieces = [body] if len(body) > _LONGEST_LINE or _CLOCK.search(body) else _VALUE.split(body)
    readings: dict[str, str] = {}
    rest: list[str] = []
    if pieces:
        pieces[-1] += "\t"  # no name follows the last number
    for value, after in zip(pieces[::2], pieces[1::2], strict=True):
        *others, label = _BETWEEN.split(before.rstrip(' "'))
        unit, before = _split_unit(after)
        if not re.match(r"[^\W\d]", label := label.strip()) or label in readings:
            return _KeyValueLine("", {}, text)
        readings[label] = value + unit if is_number(value + unit) else value
        rest += others
    return _KeyValueLine(stamp[1] if stamp else "", readings, " ".join(" ".join([*rest, before]).split()))


def _split_unit(text: str) -> tuple[str, str]:
    """What follows a number: its unit, if any, and the rest, which ends with the next name."""
    word = re.match(r" ?(?:[^\W\d]|[*°%])[^\s,;|}]*", text)
    if word is None:
        return "", text
    rest = text[word.end() :]
    attached, alone = not word[0].startswith(" "), _BETWEEN.match(rest)
    is_one = attached or alone or (rest.strip() and (is_unit(word[0].strip()) or word[0][1] == "*"))
    return (word[0], rest) if is_one else ("", text)
