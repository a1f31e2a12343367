"""Which decimal mark each column uses."""

import math
from collections import Counter
from contextlib import suppress
from functools import cached_property

from ...text.numbers import NumberReader, decimal_marks
from ..options import FileError
from .table import Layout

_CELLS_JUDGED = 200


class Decimals:
    """A column's own numbers decide. Where all of them read both ways, as 1,234 does, the other columns do."""

    def __init__(self, layout: Layout, given: str | None) -> None:
        self._layout, self._given = layout, given

    @cached_property
    def _votes(self) -> list[Counter[str]]:
        rows = self._layout.rows
        return [decimal_marks(set(column)) for column in zip(*rows[:: len(rows) // _CELLS_JUDGED + 1], strict=True)]

    @cached_property
    def _all_votes(self) -> Counter[str]:
        return sum(self._votes, Counter())

    @property
    def in_doubt(self) -> bool:
        """Whether semicolons suggest a decimal comma, and every point might group thousands."""
        return not self._given and self._layout.separator == ";" and set(self._all_votes) == {"?."}

    def numbers(self, index: int) -> list[float]:
        """Those of a column's first cells that are numbers."""
        read, values = NumberReader(self.of(index)), []
        for cell in self._layout.column(index):
            with suppress(ValueError):
                values.append(read(cell))
        return [value for value in values if not math.isnan(value)]

    def of(self, index: int) -> str | None:
        """None while the file has shown only whole numbers."""
        if self._given:
            return self._given
        own = self._votes[index]
        for votes in (own, self._all_votes):
            if votes["."] or votes[","]:
                return "." if votes["."] >= votes[","] else ","
        whole = any(cell.isdecimal() and 100 <= int(cell[:4]) < 1000 for cell in self._layout.column(index))
        semicolons = self._layout.separator == ";"
        if own["?,"] and semicolons and not whole:
            return ","
        if own["?,"] or (own["?."] and semicolons and whole):
            example = next(cell for cell in self._layout.column(index) if "," in cell or "." in cell)
            raise FileError(
                f"{example!r} in column {self._layout.title(index)} may have decimals or thousands: "
                "name the decimal mark with `--decimal ,` or `--decimal .`"
            )
        return "." if own["?."] else None
