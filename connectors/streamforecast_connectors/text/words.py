"""Words that stand where a number would: for no reading, and for on and off. And text as it may be shown."""

import re

STATES = {"on": 1.0, "off": 0.0, "true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0, "open": 1.0, "closed": 0.0}
_MISSING = re.compile(
    r"[-+]?(nan|inf|infinity|∞)|-nan\(ind\)|-?1\.#(inf|qnan|ind)|n[./]?[ad]\.?|k\.a\.|<?(na|nil|null)>?|\\n|none"
    r"|undef(ined)?|unknown|unavailable|not available|missing|no[ _]?data|void|invalid|err|error|ovf"
    r"|[-–—_.*?#/ ]*|#[^\W\d][\w/]*[!?]|#n/?[a-z]",  # dashes, and a spreadsheet's errors
    re.IGNORECASE,
)


def is_missing(text: str) -> bool:
    return _MISSING.fullmatch(text) is not None


def printable(text: str) -> str:
    """Names and cells come from outside, and must not forge lines or steer a terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
