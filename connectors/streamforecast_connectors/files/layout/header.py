"""Which line names the columns, and what it calls them."""

import re
from collections.abc import Sequence
from itertools import pairwise

from ...text.numbers import NumberReader, label_of
from .. import vocabulary
from ..dialects import BANNER, STATUS
from ..io.records import SPACES, Record, from_text
from ..options import FileError
from ..vocabulary import names_time, words_of
from .cells import TYPED, Cell, is_blank, kind_of, used_width

_COMMENT_MARK = re.compile(r"^\s*(?:#+|//|%|;)\s*(?=\w)")
_PROPER_NAME = re.compile(r"[A-Z][a-z]{2,}(?: [A-Za-z]+)*")
_SENTENCE = re.compile(r"[A-Z][a-z]{2,}[,:]? [a-z]{3,}\b")


def header_names(cells: list[str], separator: str) -> list[str]:
    names = ["" if is_blank(cell) else from_text(" ".join(cell.strip().splitlines())) for cell in cells]
    if separator == SPACES:  # "# time flow (l/s)" names two columns
        names = re.findall(r"[^\0]+(?:\0[(\[][^\0]*)?", "\0".join(names[1:] if names[:1] == ["#"] else names))
        names = [name.replace("\0", " ") for name in names]
    if names and (separator == SPACES or re.match(r"#\s", names[0]) or names_time(_COMMENT_MARK.sub("", names[0]))):
        names[0] = _COMMENT_MARK.sub("", names[0])
    return names[: used_width(names)]


def choose_header(above: list[Record], kinds: list[Cell], separator: str, given: int | None) -> Record | None:
    """Of the lines above the data, the one that names most columns; the last of equals."""
    if given is not None:
        header = next((record for record in above if record[0] == given), None)
        if given and header is None:
            raise FileError(f"--header {given}: that line is blank. Lines count from 1")
        return header
    used = [index for index, kind in enumerate(kinds) if kind is not Cell.EMPTY]

    def worth(record: Record) -> float:
        cells = [cell.strip() for cell in record[1]]
        filled = [cells[index] for index in used if index < len(cells) and not is_blank(cells[index])]
        names = set(filled)
        if len(filled) < min(len(used) - 1, len(used) // 2 + 1) or _is_title(cells, kinds, separator):
            return 0
        weak = sum(
            len(name) > 200 or bool(re.search(r" \d+[.,]\d+$", name)) or kind_of(name) in TYPED or bool(is_unit(name))
            for name in names
        )
        timed = any(names_time(name) and not is_unit(name) for name in (*names, cells[0]))
        misnames_time = not timed and kinds[0] is Cell.TIME and cells[0] in names and not _hints_at_time(cells[:1])
        return len(names) - misnames_time - 0.6 * weak + 2 * timed - bool(re.match(r"#[a-z]+ ", cells[0]))

    return max((record for record in reversed(above) if worth(record)), key=worth, default=None)


def _is_title(cells: list[str], kinds: list[Cell], separator: str) -> bool:
    """Whether a line is a title or a program's message, though it may split into as many parts as a row."""
    line, names = " ".join(cells).strip(), header_names(cells, separator)
    columns = sum(kind is not Cell.EMPTY for kind in kinds)
    if BANNER.search(line) or (separator == SPACES and re.search(r"\w{5}\.$", line)):
        return True
    if len(cells) == 1 < columns and " " in line:
        return True
    if _names_a_time(names):
        return False
    if separator == SPACES:
        misfit = len(names) > len(kinds) or (len(names) < len(kinds) and _SENTENCE.match(line))
        return bool(misfit or STATUS.search(line))
    padded = columns > 1 and " " in line  # to the table's width, by a spreadsheet
    return len(names) == 1 and (padded or bool(STATUS.search(line)))


def may_be_title(names: list[str], separator: str, time_columns: Sequence[int]) -> bool:
    """Whether a header that fits the table reads as prose or as proper names, as "Boiler house" and "Acme,North" do."""
    phrase = len(names) > 1 and (separator == SPACES or (" " in names[0] and names[1].islower()))
    if phrase and _SENTENCE.match(" ".join(names)) and not _names_a_time(names):
        return True
    proper = all(map(_PROPER_NAME.fullmatch, names))
    return proper and bool(time_columns) and not _hints_at_time([names[index] for index in time_columns])


def _hints_at_time(names: list[str]) -> bool:
    patterns = (vocabulary.SLOT, vocabulary.END, *vocabulary.TIME_PARTS.values())
    words = [words_of(name) for name in names]
    return any(vocabulary.TIME_HINT.search(word) or any(one.fullmatch(word) for one in patterns) for word in words)


def _names_a_time(names: list[str]) -> bool:
    words = {words_of(name) for name in names} - {"data"}  # Italian for a date, but also English
    return any(names_time(word) or vocabulary.CALENDAR.fullmatch(word) for word in words)


def late_header(rows: list[Record], kinds: list[Cell], separator: str) -> Record | None:
    """A terminal's log may start with a board's stale rows, before it restarts and prints its header."""

    def heads(cells: list[str]) -> bool:
        plain = all(kind_of(cell) is Cell.TEXT and len(words_of(cell).split()) < 3 for cell in cells)
        return plain and (len(cells) in (len(kinds), len(kinds) - 1) if len(cells) > 2 else pair(cells))

    def pair(cells: list[str]) -> bool:
        return len(cells) == len(kinds) == 2 and names_time(cells[0])

    return next((record for record in rows if heads(record[1]) and not _is_title(record[1], kinds, separator)), None)


def told_apart(names: list[str], above: list[str], below: list[str]) -> list[str]:
    """Where names repeat, a line beside them may hold their other halves: "Hi" and "Low" over "Temp" and "Temp".

    A name above may span the blank cells to its right, as a merged cell does.
    """
    named = [name for name in names if name]
    spanned: list[str] = []
    for cell in (above + [""] * len(names))[: len(names)]:
        spanned.append(cell.strip() or "".join(spanned[-1:]))
    spanned = spanned if len(set(spanned) - {""}) > 1 else []  # One alone is a title.
    for firsts, seconds in ((above, names), (spanned, names), (names, below)):
        halves = zip(firsts, seconds, names, strict=False)
        whole = [f"{first.strip()} {second.strip()}".strip() if name else "" for first, second, name in halves]
        better = len(set(whole) - {""}) == len(named) > len(set(named))
        if better and not any(map(names_time, set(names) - set(whole))):
            return whole
    return names


def stacked(names: list[str], line: str, above: str) -> list[str]:
    """In columns that are lined up with spaces, a word right above a name is its first half."""
    words, tops = ([*re.finditer(r"\S+", text.expandtabs())] for text in (line, above))
    if len(words) != len(names) or len(tops) > len(names) or "  " not in above.strip():
        return names
    below = [
        [at for at, word in enumerate(words) if word.start() < top.end() and top.start() < word.end()] for top in tops
    ]
    halves = {ats[0]: top[0] for ats, top in zip(below, tops, strict=True) if len(ats) == 1}
    if len(halves) < max(len(tops), len(names) / 3) or not all(re.match(r"[^\W\d]", top) for top in halves.values()):
        return names
    return [f"{halves[at]} {name}" if at in halves and not names_time(name) else name for at, name in enumerate(names)]


def is_unit(name: str) -> bool:
    return len(name) < 22 and " " not in name.strip("[]()") and vocabulary.UNIT.fullmatch(name) is not None


def aligned(names: list[str], width: int, body: list[list[str]], kinds: list[Cell]) -> list[str]:
    """A name for each column. A header that is one short leaves out the first, if that holds labels or times."""
    whole = all(
        re.fullmatch(r"\s*-?\d*", cell) for row in body[:50] for cell in row[1:] if kind_of(cell) is Cell.NUMBER
    )
    numeric = kinds.count(Cell.NUMBER)
    if names and whole and numeric == 2 * (width - len(names)) > 0 and kinds[0] is not Cell.NUMBER:
        raise FileError(
            "rows have more fields than the header, as if commas were both decimal marks and separators: "
            "export with semicolons, or give --header 0 if the fields are whole numbers"
        )
    if names and len(names) == width - 1:
        first = [NumberReader(None)(row[0]) for row in body if kind_of(row[0]) is Cell.NUMBER]
        steps = [after - before for before, after in pairwise(first)]
        up, down = sum(step > 0 for step in steps), sum(step < 0 for step in steps)
        in_ticks = up > max(len(steps) / 10, 20) and down < up / 50  # rows may come faster than the clock counts
        rising = len(first) > len(body) / 2 and (up >= 0.9 * len(steps) or in_ticks)
        in_place = names_time(names[0]) and Cell.TIME not in kinds[1:2] and set(steps) != {1}
        if not in_place and (rising or kinds[0] in (Cell.TIME, Cell.TEXT)):
            return ["", *names]
    return names + [""] * (width - len(names))


def label(row: list[str], index: int) -> str:
    """The name that a row gives its own number: "Temp:21.5", or "Temp:" in the cell before."""
    before = row[index - 1] if index and row[index - 1].endswith((":", "=")) else ""
    return label_of(before + row[index]) or ""


def unique(names: list[str]) -> list[str]:
    taken: set[str] = set()
    unique = []
    for index, name in enumerate(names):
        while name and name in taken:
            name = f"{name}_{index + 1}"
        taken.add(name)
        unique.append(name)
    return unique
