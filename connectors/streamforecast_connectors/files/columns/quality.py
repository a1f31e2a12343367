"""Columns that say whether the readings beside them are valid."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from ..layout.table import Layout
from ..skips import SkipLog
from ..vocabulary import VALUE, words_of

_NAME = re.compile(
    r"(?P<subject>.+? )??(?:(?:data|value|opc|is) ?)?"
    r"(?:(?P<validity>valid(?:ity|e|ité|ez|o|ità)?|válido|gültig(?:keit)?|geldig|(?<=is )good)"
    r"|(?P<fault>invalid|ungültig|(?<=is )bad)"
    r"|(?P<quality>quality|integrity|qualit(?:ät|é|à)|calidad|kwaliteit)|status|qc|q)(?: code| flag)?(?: \d+)?"
)
_NO = ("0", "0.0", "false", "no", "n", "falsch", "nein", "faux", "non", "falso", "nee")
_YES = ("1", "1.0", "true", "yes", "y", "wahr", "ja", "vrai", "oui", "verdadero", "sí", "si")
_BAD = ("bad", "invalid", "schlecht", "ungültig", "mauvais", "mala", "malo", "slecht")
_NOT_BAD = ("good", "ok", "valid", "uncertain", "gut", "gültig", "bon", "buen", "goed")
_OPC_GOOD = ("192", "192.0", "128")
_OPC_UNCERTAIN = 64  # lower codes are bad
_UA_BAD = 0x8000_0000


class QualityColumn(NamedTuple):
    column: int
    is_bad: Callable[[str], bool]
    subjects: tuple[int, ...]
    """The columns that it names, as "flow_quality" does."""


def find_quality(layout: Layout, index: int) -> QualityColumn | None:
    """The name and the cells must agree: air has a quality too, and 0 is a good code as often as a bad one."""
    if not (name := _NAME.fullmatch(words := words_of(layout.names[index]))):
        return None
    names, subject = [*map(words_of, layout.names)], name["subject"] or ""
    subjects = tuple(at for at, other in enumerate(names) if subject and f"{other} " in (subject, f"{subject}value "))
    if subject and not subjects:
        return None
    cells = [cell.lower() for cell in layout.column(index) if cell]

    def mostly(test: Callable[[str], object]) -> bool:
        return 2 * sum(map(bool, map(test, cells))) > len(cells)

    if name["validity"] or name["fault"]:
        good, bad = ((*_YES, "valid"), (*_NO, "invalid")) if name["validity"] else (_NO, _YES)
        known = mostly((*good, *bad).count) and not set(good).isdisjoint(cells)
        return QualityColumn(index, bad.__contains__, subjects) if known else None
    # Beside channels with names of their own, a lone "good" or "bad" may judge the product, not the reading.
    of_readings = subjects or any(map(VALUE.fullmatch, names)) or sum(bool(_NAME.fullmatch(n)) for n in names) > 1
    if of_readings and mostly(lambda cell: cell.startswith(_BAD + _NOT_BAD)):
        return QualityColumn(index, lambda cell: cell.startswith(_BAD), subjects)
    if name["quality"] and mostly(_OPC_GOOD.count):
        return QualityColumn(index, lambda cell: _code(cell) < _OPC_UNCERTAIN, subjects)
    if of_readings and words == "status code" and mostly(("0", "0x00000000").count):
        return QualityColumn(index, lambda cell: _UA_BAD <= _code(cell) < 2 * _UA_BAD, subjects)
    return None


def judged_by(checks: list[QualityColumn], values: list[int]) -> dict[QualityColumn, list[int]]:
    """Each is for the channels that it names, or else for those since the one before it. A lone one is for all."""
    judged, before = {}, -1
    for check in checks:
        since = [index for index in values if len(checks) == 1 or before < index < check.column]
        judged[check], before = list(check.subjects) or since, check.column
    return judged


def without_bad(
    rows: Iterable[tuple[int, float | None, list[str]]], judged: dict[QualityColumn, list[int]], skips: SkipLog
) -> Iterator[tuple[int, float | None, list[str]]]:
    for row in rows:
        line, _, cells = row
        for check, columns in judged.items():
            if check.is_bad(cells[check.column].strip().lower()):
                skips.add("a reading was marked as bad, and was taken as missing", line, cells[check.column])
                for index in columns:
                    cells[index] = "NaN"
        yield row


def _code(cell: str) -> float:
    try:
        return int(cell, 16) if cell.startswith("0x") else float(cell)
    except ValueError:
        return float("nan")
