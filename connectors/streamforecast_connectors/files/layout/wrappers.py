"""What a program or a spreadsheet wraps around each line of a table."""

import re
from collections.abc import Callable
from functools import partial

from ..dialects import UNWRAPPERS
from .cells import Cell, kind_of
from .logs import log_unwrapper

Unwrap = Callable[[str], str]

_COLOURS = partial(re.compile(r"\x1b\[[\d;?]*[A-Za-z]").sub, "")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"[,;\t]*')


def _unquoted(line: str) -> str:
    """A spreadsheet that expects another separator takes a line for one cell, and saves it so."""
    match = _QUOTED.fullmatch(line)
    whole_row = match and re.search("[,;\t]", match[1]) and kind_of(match[1]) is Cell.TEXT
    return match[1].replace('""', '"') if match and whole_row else line


def typical(lines: list[str]) -> list[str]:
    """Some of the later lines that hold a digit, which are past any banner."""
    with_digits = [line for line in lines if re.search(r"\d", line)]
    later = with_digits[len(with_digits) // 2 :]
    return later[:: len(later) // 40 + 1]


def find_unwrappers(sample: list[str], *, time_given: bool) -> list[Unwrap]:
    """What takes off each line, in turn, that which most lines of `sample` have around them."""
    steps: list[Unwrap] = [_COLOURS] if any("\x1b" in line for line in sample) else []
    judged = [_COLOURS(line) for line in typical(sample)]
    if unlog := log_unwrapper(sample, judged, time_given=time_given):
        steps.append(unlog)
        judged = list(map(unlog, judged))
    for unwrap in (_unquoted, *UNWRAPPERS):
        bare = list(map(unwrap, judged))
        if sum(map(str.__ne__, bare, judged)) > 0.8 * len(judged):
            steps.append(unwrap)
            judged = bare
    return steps
