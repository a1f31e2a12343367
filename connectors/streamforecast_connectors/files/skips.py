"""What was set aside while reading, and why."""

from dataclasses import dataclass

_MAX_REASONS = 2000


@dataclass
class Skip:
    reason: str
    count: int
    first_line: int
    example: str
    harmless: bool
    """No reading can have been lost, so only `inspect` tells of it."""

    def __str__(self) -> str:
        where = (
            f"line {self.first_line}" if self.count == 1 else f"{self.count:,} times, first on line {self.first_line}"
        )
        return f"{self.reason} ({where}{f': {self.example!r}' if self.example else ''})"


class SkipLog(dict[str, Skip]):
    def add(self, reason: str, line: int, example: str = "", *, harmless: bool = False) -> None:
        if reason not in self and len(self) >= _MAX_REASONS:
            reason = "other cells were set aside"
        if reason not in self:
            self[reason] = Skip(reason, 0, line, example if len(example) < 70 else f"{example[:67]}...", harmless)
        self[reason].count += 1
