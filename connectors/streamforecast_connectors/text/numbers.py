"""Numbers as people and loggers write them: with decimal commas, grouped thousands and units."""

import math
import re
from collections import Counter
from collections.abc import Iterable
from itertools import filterfalse

from .words import STATES, is_missing

_NUMBER = re.compile(
    r"(?:(?P<label>[^\W\d][\w .()/%°-]{0,40}?) ?[:=] ?)?"
    r"(?P<sign>[-+\u2212]?) {0,3}[$€£]?(?P<digits>[.,]?\d(?:[\d.,'’\s]{0,400}\d)?\.?)(?P<exponent>[eE][-+]?\d+)?"
    r"(?P<gap>\s?)(?P<unit>(?:[^\W\d_]|[°%‰€$℃℉]|(?<=\s)1/(?=[a-z]))(?:[^\W\d]|[°%/*·.^ ]|(?<=[msHO^])[23]){0,12})?"
)
_GROUPED = {
    ".": re.compile(r"[1-9]\d{0,2}(?:(?:,\d\d)*(?:[,'’\s]\d{3})+)(?:\.\d*)?"),
    ",": re.compile(r"[1-9]\d{0,2}(?:[.'’\s]\d{3})+(?:,\d*)?"),
}
_FULL_WIDTH = {code + 0xFEE0: code for code in range(0x21, 0x7F)}
_DEBIT = re.compile(r"\(([\d.,]+)\)|([\d.,]+)-")  # a negative number, as in accounts
_PLAIN = re.compile(r"\d*[.,]?\d*")
_TWO_WAYS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
_PREFIXES = {"": 1.0, "n": 1e-9, "µ": 1e-6, "μ": 1e-6, "m": 1e-3, "h": 1e2, "k": 1e3, "M": 1e6, "G": 1e9, "T": 1e12}
_PREFIXES |= {"Ki": 2.0**10, "Mi": 2.0**20, "Gi": 2.0**30, "Ti": 2.0**40}


def match_number(cell: str) -> re.Match[str] | None:
    """The parts of "Temp: -1,234.5e3 kW": its label, sign, digits, exponent, gap and unit."""
    if cell.endswith((")", "-")) and (debit := _DEBIT.fullmatch(cell)):
        cell = f"-{debit[1] or debit[2]}"
    return _NUMBER.fullmatch(cell if cell.isascii() else cell.translate(_FULL_WIDTH))


def value_of(match: re.Match[str], decimal: str | None = None) -> float | None:
    """None if the digits are no number, as in 1.2.3. NaN if it is too large."""
    if not (digits := _without_groups(match["digits"], decimal)):
        return None
    value = float(digits + (match["exponent"] or "")) * (1 if match["sign"] in "+" else -1)
    return value if math.isfinite(value) else math.nan


def is_number(cell: str) -> bool:
    return (match := match_number(cell)) is not None and value_of(match) is not None


def label_of(cell: str) -> str | None:
    """The "Temp" of "Temp:21.5", as serial plotters print it."""
    match = match_number(cell)
    return match["label"] if match else None


def decimal_marks(cells: Iterable[str]) -> Counter[str]:
    """Votes for "." and ",". A number that reads both ways, such as 1,234, votes for "?,"."""
    votes: Counter[str] = Counter()
    for cell in cells:
        match = match_number(cell)
        digits = match["digits"] if match else ""
        mark = max(".,", key=digits.rfind)
        if mark not in digits:
            continue
        if digits.count(mark) > 1:
            votes["." if mark == "," else ","] += 1
        elif _TWO_WAYS.fullmatch(digits) and not (match and match["exponent"]):
            votes[f"?{mark}"] += 1
        else:
            votes[mark] += 1
    return votes


class NumberReader:
    """Reads the cells of one channel. Its first number fixes the unit; later ones are converted, as kW to W."""

    def __init__(self, decimal: str | None, missing: frozenset[str] = frozenset(), *, states: bool = False) -> None:
        self.decimal = decimal
        self.suffix = ""
        """The unit as it follows a number, space and all."""
        self.sentinels = frozenset(map(NumberReader(None), filter(is_number, missing))) if missing else frozenset()
        self._words = dict.fromkeys({"", *filterfalse(is_number, missing)}, math.nan) | (STATES if states else {})

    def __call__(self, cell: str) -> float:
        """NaN for a missing value; ValueError for what is not a number."""
        value = self._read(cell.strip())
        return math.nan if value in self.sentinels else value

    def _read(self, cell: str) -> float:
        value: float | None
        if (word := self._words.get(cell.lower())) is not None:
            return word
        if "_" not in cell and not (self.decimal == "," and "." in cell):
            try:
                value = float(cell.replace(",", ".") if self.decimal == "," else cell)
            except ValueError:
                pass
            else:
                return value if math.isfinite(value) else math.nan
        if is_missing(cell):
            return math.nan
        if not (match := match_number(cell)) or (value := value_of(match, self.decimal)) is None:
            raise ValueError(cell)
        if unit := match["unit"]:
            self.suffix = self.suffix or cell[max(match.end("digits"), match.end("exponent")) :]
            if (factor := _factor(unit, self.suffix.translate(_FULL_WIDTH).strip())) != 1:
                value = float(f"{value * factor:.15g}")  # 950 W is 0.95 kW, not 0.9500000000000001
        return value if math.isfinite(value) else math.nan


def _without_groups(digits: str, decimal: str | None) -> str | None:
    """The digits as Python spells them. The column's decimal mark decides only where they read both ways."""
    if decimal and _GROUPED[decimal].fullmatch(digits):
        return re.sub(rf"[^\d{decimal}]", "", digits).replace(",", ".")
    if _PLAIN.fullmatch(digits):
        return digits.replace(",", ".")
    return next((_without_groups(digits, mark) for mark in ".," if _GROUPED[mark].fullmatch(digits)), None)


def _factor(unit: str, wanted: str) -> float:
    if unit == wanted:
        return 1.0
    for prefix, size in _PREFIXES.items():
        base = unit.removeprefix(prefix)
        if base and unit.startswith(prefix) and wanted.endswith(base) and wanted[: -len(base)] in _PREFIXES:
            return size / _PREFIXES[wanted[: -len(base)]]
    raise ValueError(unit)
