"""Numbers and on-off states, as devices spell them."""

import math
import re

MISSING = {"", "-", "--", "---", "nan", "-nan", "inf", "-inf", "+inf", "infinity", "-infinity", "ovf"}
MISSING |= {"null", "none", "nil", "n/a", "na", "unavailable", "unknown", "undefined", "undef"}
STATES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0, "open": 1.0, "closed": 0.0, "yes": 1.0, "no": 0.0}

_LONGEST = 64
_QUANTITY = re.compile(
    r"""(?P<sign>[-+\u2212]?)
    (?: (?P<point>[0-9]*\.?[0-9]+|[0-9]+\.)
      | (?P<comma>[0-9]+,[0-9]+|[0-9]{1,3}(?:[.\s][0-9]{3})+,[0-9]+)
      | (?P<grouped>[0-9]{1,3}(?:,[0-9]{3})+\.[0-9]+) )
    (?P<exponent>[eE][-+]?[0-9]+)?
    (?: (?P<gap>\s*) (?P<unit>(?:[^\W\d_]|[%°‰℃℉])[\w%°/·^*]{0,11}|°\ [CF]|1/\w{1,3}) )?""",
    re.VERBOSE,
)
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
    if not (match := _QUANTITY.fullmatch(text)):
        return (math.nan, "") if text.lower() in MISSING else None
    sign, point, comma, grouped, exponent, gap, unit = match.groups("")
    if unit and not gap and not _KNOWN_UNIT.fullmatch(unit):
        return None
    digits = point or grouped.replace(",", "") or re.sub(r"[.\s]", "", comma).replace(",", ".")
    number = float(digits + exponent)
    if not math.isfinite(number):
        return math.nan, unit
    return (number if sign in ("", "+") else -number), unit


def is_serial_number(text: str) -> bool:
    """Digits that are padded, or too many for a measurement."""
    return text.isdigit() and (len(text) > 14 or (len(text) > 6 and text[0] == "0"))


def as_label(value: object) -> str:
    """A field's value as part of a name."""
    text = f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value)
    return text if text.isprintable() else text.encode("unicode_escape").decode()
