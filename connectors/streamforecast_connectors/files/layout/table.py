"""Where the table is in a file: its separator, its header and its first row."""

import re
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from ..dialects import Dialect, dialect_of
from ..io.records import ONE_COLUMN, SPACES, Record, records
from ..options import FileError, FileOptions
from ..vocabulary import names_time
from .cells import TYPED, WORDS, Cell, kind_of, kind_of_column, used_width
from .header import aligned, choose_header, header_names, is_unit, label, late_header, stacked, told_apart, unique
from .wrappers import typical

SEPARATORS = {"\t": "tab", ";": "semicolon", "|": "bar", ",": "comma", SPACES: "space", ONE_COLUMN: "none"}
MAX_COLUMNS = 4096
TOO_WIDE = f"the table has more than {MAX_COLUMNS:,} columns: it needs one row for each time"
MARKUP = ('{"', "[{", "<?xml", "<!DOCTYPE", "<html")
_SETTING = re.compile(r"\s*[A-Za-z][\w ]*: ?\S")
_NO_YEAR = re.compile(r"\s*\d\d?[-/.]\d\d?\.?\s+[\d:]{4,8}")
_MOST_DETAILS, _MOST_STALE = 40, 200  # lines


class NoTable(FileError):
    """No row of numbers was found."""


@dataclass(frozen=True)
class Layout:
    separator: str
    header_line: int | None
    names: list[str]
    """One for each column; empty where the file gives none."""
    first_line: int
    rows: list[list[str]]
    """The first rows of data, stripped, each with a cell for every name."""
    preamble: list[Record]
    """The other lines above the data that are not blank."""
    ragged: bool
    """Whether rows commonly leave out their last cells."""
    by_day: bool = False
    """Whether the file has a line for each day, from which these rows were made."""

    @cached_property
    def dialect(self) -> Dialect:
        return dialect_of(self.names)

    def column(self, index: int) -> list[str]:
        return [row[index] for row in self.rows]

    def title(self, index: int) -> str:
        return self.names[index] or f"column_{index + 1}"

    def below_header(self, index: int) -> list[str]:
        """What stands between a column's name and its data, such as a unit."""
        return [cells[index] for line, cells in self.preamble if line > (self.header_line or 0) and index < len(cells)]

    def find(self, wanted: str) -> int | None:
        """The column that a flag means by its name or number."""
        titles = [self.title(index) for index in range(len(self.names))]
        for same in (str, str.casefold):
            if same(wanted) in (spelled := [same(title) for title in titles]):
                return spelled.index(same(wanted))
        return int(wanted) - 1 if wanted.isdecimal() and 0 < int(wanted) <= len(titles) else None

    def require(self, flag: str, wanted: str) -> int:
        if (index := self.find(wanted)) is None:
            titles = ", ".join(map(self.title, range(min(len(self.names), 30))))
            raise FileError(f"{flag} {wanted}: there is no such column. The columns are {titles}")
        return index


def find_layout(lines: list[str], options: FileOptions) -> Layout:
    if not any(line.strip() for line in lines):
        raise NoTable("the file is empty: export it again")
    if next(line for line in lines if line.strip()).lstrip().startswith(MARKUP):
        raise FileError("the file is JSON or markup, not a table: export it as CSV")
    separator = _given_separator(options.separator) if options.separator else _find_separator(lines)
    split = dict(records(lines, separator))
    filled = [(line, cells) for line, cells in split.items() if used_width(cells)]
    below = [record for record in filled if record[0] > (options.header or 0)]
    kinds = _body_kinds([cells for _, cells in below])
    if len(kinds) > MAX_COLUMNS:
        raise FileError(TOO_WIDE)
    banner = set() if options.header else _banner(filled)
    first_line = _first_data_line([record for record in below if record[0] not in banner], kinds)
    while len(kinds) == 1 and split.get(first_line - 1) == [""]:  # the "" with which a single column marks a blank
        first_line -= 1
    above = [record for record in filled if record[0] < first_line]
    body = [cells for line, cells in below if line >= first_line and not _is_heading(cells, kinds)]
    headings = [record for record in above if record[0] not in banner]
    header = choose_header(headings, kinds, separator, options.header)
    if header is None and options.header is None:
        header = late_header([record for record in below if record[0] > first_line][:_MOST_STALE], kinds, separator)
    names = header_names(header[1] if header else [], separator)
    if header and separator == SPACES and header[0] > 1:
        names = stacked(names, lines[header[0] - 1], lines[header[0] - 2])
    if header:
        under = split.get(header[0] + 1, []) if header[0] + 1 < first_line else []
        names = told_apart(names, split.get(header[0] - 1, []), [] if any(map(is_unit, under)) else under)
    widths = sorted(map(used_width, body))
    names = aligned(names, max(widths[len(widths) * 9 // 10], len(names)), body, kinds)
    lengths = Counter(map(len, body))
    ragged = sum(count for length, count in lengths.items() if length < len(names)) > len(body) / 10
    whole = [cells for cells in body if ragged or len(cells) >= len(names)]
    rows = [[cell.strip() for cell in (cells + [""] * len(names))[: len(names)]] for cells in whole]
    names = [name or label(rows[len(rows) // 2], index) for index, name in enumerate(names)]
    if marker := dialect_of(names).marker:
        rows = [row for row in rows if not re.fullmatch(marker, row[0])] or rows
    preamble = [record for record in above if record is not header]
    return Layout(separator, header[0] if header else None, unique(names), first_line, rows, preamble, ragged)


def _given_separator(text: str) -> str:
    separator = {"\\t": "\t", **{name: mark for mark, name in SEPARATORS.items()}}.get(text, text)
    if len(separator) != 1 or separator in '"\r\n':
        raise FileError(f"--separator {text}: give one character, or tab or space")
    return separator


def _find_separator(lines: list[str]) -> str:
    """The separator that leaves most of the text as numbers and times."""
    if declared := re.fullmatch(r'"?sep=(.)"?[,;]*', lines[0], re.IGNORECASE):
        return _given_separator(declared[1])
    judged, scores = typical(lines), {}
    for separator in SEPARATORS:
        rows = [cells for _, cells in records(judged, separator)]
        if separator == SPACES and len(judged) == 1 and re.search("[,;]", judged[0]):
            continue  # a header alone, with a number among its words
        if separator == ONE_COLUMN or 2 * sum(len(cells) > 1 for cells in rows) >= len(rows):
            typed = (cell for cells in rows for cell in cells if kind_of(cell) in TYPED or _NO_YEAR.fullmatch(cell))
            scores[separator] = sum(character.isdigit() for cell in typed for character in cell)
    best = next(separator for separator, score in scores.items() if score >= 0.9 * max(scores.values()))
    if best == "," and scores[ONE_COLUMN] >= scores[best] and all(line.count(",") <= 1 for line in judged):
        # "1,5" is one number if the header is one name, or if other lines are just "2".
        headings = [line for line in lines[: len(lines) // 2 + 1] if kind_of(line) is Cell.TEXT]
        if not all("," in line for line in headings[-1:] or judged):
            return ONE_COLUMN
    return best


def _body_kinds(rows: list[list[str]]) -> list[Cell]:
    """The kind of each column, from the later rows of the width that holds the most data."""
    typed = [(cells, count) for cells in rows if (count := sum(map(TYPED.count, map(kind_of, cells))))]
    if not typed:
        raise NoTable("no row of numbers was found: check that the export holds data, or give --separator or --header")
    weights: Counter[int] = Counter()
    for position, (cells, count) in enumerate(typed, 1):
        weights[len(cells)] += count * position
    width = max(weights, key=lambda length: weights[length])
    body = [cells for cells, _ in typed if len(cells) == width]
    return [kind_of_column(column) for column in zip(*body[len(body) // 3 :], strict=True)]


def _fit(cells: list[str], kinds: list[Cell]) -> tuple[int, int]:
    """How many cells hold what their column does, and how many hold words where it holds numbers or times."""
    pairs = [(kind_of(cell), kind) for cell, kind in zip(cells, kinds, strict=False) if kind in TYPED]
    return sum(found in (kind, Cell.MISSING) for found, kind in pairs), sum(found in WORDS for found, _ in pairs)


def _is_heading(cells: list[str], kinds: list[Cell]) -> bool:
    pairs = ((kind_of(cell), kind) for cell, kind in zip(cells, kinds, strict=False) if kind in TYPED)
    return not any(found in (kind, Cell.MISSING) for found, kind in pairs) and _fit(cells, kinds)[1] > 0


def _is_data(cells: list[str], kinds: list[Cell]) -> bool:
    if len(cells) == 1 < len(kinds):
        return False
    if Cell.TIME in kinds:
        names = [cell for cell, kind in zip(cells, kinds, strict=False) if kind is Cell.NUMBER]
        if len(set(names)) == len(names) > 1 and all(kind_of(name) is Cell.TEXT for name in names):
            return False  # a header that was given a time, as every line of a log is
        found = (kind_of(cell) for cell, kind in zip(cells, kinds, strict=False) if kind is Cell.TIME)
        return Cell.TIME in found and not (cells[0].startswith("#") and kind_of(cells[0]) is Cell.TEXT)
    agree, words = _fit(cells, kinds)
    if all(is_unit(cell.strip()) for cell in cells) and not any(kind_of(cell) in TYPED for cell in cells):
        return False
    return agree > words and (kind_of(cells[0]) is not Cell.TEXT or not _could_head(cells, kinds))


def _could_head(cells: list[str], kinds: list[Cell]) -> bool:
    """Whether this is a comment, or a header like "time,10,20" whose other names are numbers."""
    return cells[0].startswith("#") or (kinds[0] is Cell.NUMBER and names_time(cells[0]))


def _first_data_line(filled: list[Record], kinds: list[Cell]) -> int:
    """The first row of data that has no fuller header close below it, as a row of export details has."""
    widest = 0
    for position, (line, cells) in enumerate(filled):
        if not _is_data(cells, kinds) or (position == 0 and _counts_columns(cells, filled[1:4])):
            widest = max(widest, _fit(cells, kinds)[1])
            continue
        details = takewhile(lambda record: _is_detail(record[1], kinds), filled[position : position + _MOST_DETAILS])
        if any(_is_heading(row, kinds) for _, row in details):
            continue
        following = [_fit(row, kinds)[1] for _, row in filled[position + 1 : position + 4] if _is_heading(row, kinds)]
        if max(following, default=0) <= max(widest, sum(kind in TYPED for kind in kinds) - 1, 1):
            return line
    raise NoTable("no row of numbers was found under the header: give --header or --separator")


def _banner(filled: list[Record]) -> set[int]:
    """Lines like "mode:DIO, clock div:1" above rows that have no labels, as a board prints when it boots."""
    lines = {line for line, cells in filled if len(cells) > 1 and all(map(_SETTING.match, cells))}
    return lines if len(lines) > 1 and max(lines) < filled[len(filled) // 2][0] else set()


def _is_detail(cells: list[str], kinds: list[Cell]) -> bool:
    """Whether a row starts with a key, as "Samples,60,60" does, in a column that holds no words."""
    return kinds[0] in (Cell.NUMBER, Cell.EMPTY) and kind_of(cells[0]) is Cell.TEXT


def _counts_columns(cells: list[str], following: list[Record]) -> bool:
    """Whether this is the "0,1,2" with which pandas heads unnamed columns."""
    names = cells[1:] if cells[0] == "" else cells
    fractions = any("." in cell for _, row in following for cell in row)
    return len(names) > 1 and fractions and names == [str(index) for index in range(len(names))]
