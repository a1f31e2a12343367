"""Which of a device's texts are quantities, and which are labels."""

import math
import re

from ..text.numbers import match_number, value_of
from ..text.words import is_missing

_LONGEST = 64
_LIST = re.compile(r"\d+(?:(?:,\d+){2,}|(?:\.\d+){2,}|(?:\s[\d.]+)+)")  # 100,200,300 is three readings
# With no space before it, only a known unit counts: "12AB" and "3rd" are not quantities.
_KNOWN_UNIT = re.compile(
    r"[%°º‰℃℉].*|(?:[µμumchdkM]?(?:V|A|W|Wh|Ah|VA|var|Hz|Pa|bar|g|m|l|L|s|J|N|Nm|S|Ω|ohm)"
    r"|[CFKth]|ppm|ppb|rpm|RPM|psi|lx|lux|dB[mA]?|deg[CF]?|min|mph|kmh|kn|in|inHg|mmHg|ft|kwh|hpa|v|w)[²³23]?(?:/.+)?"
)


def read_quantity(text: str) -> tuple[float, str] | None:
    """The number and the unit in "61,5 °C"; NaN for a word that means missing; None for other text."""
    text = text.strip()
    if len(text) > _LONGEST:
        return None
    if text.removeprefix("-").replace(".", "", 1).isdecimal():
        return float(text), ""
    if not (match := match_number(text)):
        return (math.nan, "") if is_missing(text) else None
    label, _, digits, _, gap, unit = match.groups("")
    if label or text[-1] in ")-" or _LIST.fullmatch(digits):  # "(5)" is negative only in accounts
        return None
    if unit and (" " in unit.removeprefix("° ") or not (gap or _KNOWN_UNIT.fullmatch(unit))):
        return None
    return None if (number := value_of(match)) is None else (number, unit)


def is_serial_number(text: str) -> bool:
    """Digits that are padded, or too many for a measurement."""
    return text.isdigit() and (len(text) > 14 or (len(text) > 6 and text[0] == "0"))


def as_label(value: object) -> str:
    """A field's value as part of a name."""
    text = f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)
    return text if text.isprintable() else text.encode("unicode_escape").decode()
