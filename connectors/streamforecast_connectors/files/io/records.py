"""Lines split into cells."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator

Record = tuple[int, list[str]]
"""A line's number, from 1, and its cells."""

SPACES = " "
ONE_COLUMN = "\x1f"  # a separator that no table holds
_MAX_LINES_IN_CELL = 20
_TERMINAL_TIME = re.compile(r"([\d:.]{12}) -> |\[([\w :./-]{0,20}\d:\d\d:\d\d[\d. ]{0,12})\] ")  # before each line
_FORMULA = re.compile(r"'*\s*[=+\-@]|'*[\t\r]")


def as_text(name: str) -> str:
    """A name that a spreadsheet will not run as a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def from_text(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def records(lines: Iterable[str], separator: str) -> Iterator[Record]:
    """Split each line. A quoted cell may span lines, but a quote that is never closed spoils only its own line."""
    numbered = enumerate(lines, 1)
    plain = None if separator == SPACES else separator
    between_quotes = f'"{separator}"'
    dialect = csv.reader((), delimiter=separator, skipinitialspace=True, strict=True).dialect
    for number, line in numbered:
        if (" -> " in line or "] " in line) and (prefix := _TERMINAL_TIME.match(line)):
            line = f"{prefix[1] or prefix[2]}{separator}{line[prefix.end() :]}"
        if '"' not in line:
            yield number, line.split(plain) if line else []
            continue
        cells = line[1:-1].split(between_quotes)
        if line[0] == '"' == line[-1] and line.count('"') == 2 * len(cells):  # every cell quoted, and no more to it
            yield number, cells
            continue
        waiting = deque([(number, line.strip() if plain is None else line)])
        while waiting:
            number, line = waiting.popleft()
            borrowed: list[tuple[int, str]] = []
            try:
                cells = next(csv.reader(_continued(line, waiting, numbered, borrowed), dialect), [])
            except csv.Error:
                waiting.extendleft(reversed(borrowed))
                cells = [cell.strip(' "') for cell in line.split(plain)]
            yield number, cells


def _continued(
    line: str, waiting: deque[tuple[int, str]], rest: Iterator[tuple[int, str]], borrowed: list[tuple[int, str]]
) -> Iterator[str]:
    yield line
    while len(borrowed) < _MAX_LINES_IN_CELL and (following := waiting.popleft() if waiting else next(rest, None)):
        borrowed.append(following)
        yield f"\n{following[1]}"
