"""What a program or a spreadsheet wraps around each line of a table."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from streamforecast_connectors.files.cells import Kind, kind_of
from streamforecast_connectors.files.logs import log_unwrapper

_COLOURS = partial(re.compile(r"\x1b\[[\d;?]*[A-Za-z]").sub, "")
_QUOTED = re.compile(r'"((?:[^"]|"")*)"[,;\t]*')


def _unquoted(line: str) -> str:
    """A spreadsheet that expects another separator takes a line for one cell, and saves it so."""
    match = _QUOTED.fullmatch(line)
    whole_row = match and re.search("[,;\t]", match[1]) and kind_of(match[1]) is Kind.TEXT
    return match[1].replace('""', '"') if match and whole_row else line


_WRAPPERS: tuple[Callable[[str], str], ...] = (
    _unquoted,
    partial(re.compile(r'(?<![^,;\t])=("[^"]*")').sub, r"\1"),  # ="21.5"
    partial(re.compile(r"\bb'([^'\\]*)(?:\\[rn])*'").sub, r"\1"),  # b'21.5,40\r\n'
    partial(re.compile(r"^[(\[<]([^()\[\]<>]*)[)\]>]$").sub, r"\1"),  # (21.5, 40)
    partial(re.compile(r"\*[0-9A-F]{2}$").sub, ""),  # a checksum
    partial(re.compile(r"^([^;,]*,[^;,.]*[,.][^;]*);$").sub, r"\1"),  # 21.5,40.5;
    partial(re.compile(r"^([^\t,:]*\d:\d\d[^\t,]*)\t(?=[^\t]*,)(?=[^\t,]*(?:\.|,[^\t,]*[,.]))").sub, r"\1,"),  # a time
)


def typical(lines: list[str]) -> list[str]:
    """Some of the later lines that hold a digit, which are past any banner."""
    with_digits = [line for line in lines if re.search(r"\d", line)]
    later = with_digits[len(with_digits) // 2 :]
    return later[:: len(later) // 40 + 1]


class Wrappers:
    """Takes off each line what most lines of `sample` have around them."""

    def __init__(self, sample: list[str], *, time_given: bool) -> None:
        self._steps: list[Callable[[str], str]] = [_COLOURS] if any("\x1b" in line for line in sample) else []
        judged = [_COLOURS(line) for line in typical(sample)]
        if unlog := log_unwrapper(sample, judged, time_given=time_given):
            self._steps.append(unlog)
            judged = list(map(unlog, judged))
        for unwrap in _WRAPPERS:
            bare = list(map(unwrap, judged))
            if sum(map(str.__ne__, bare, judged)) > 0.8 * len(judged):
                self._steps.append(unwrap)
                judged = bare

    def __call__(self, lines: Iterator[str]) -> Iterator[str]:
        for unwrap in self._steps:
            lines = map(unwrap, lines)
        return lines
