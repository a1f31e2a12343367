"""Topic patterns such as `plant/{stream}/{channel}`: a filter whose levels can carry names."""

from typing import NamedTuple

from streamforecast_connectors.mqtt import check_filter, filter_pattern

STREAM, CHANNEL = "{stream}", "{channel}"
_VARYING = (STREAM, CHANNEL, "+", "#")


class Match(NamedTuple):
    stream: str  # the levels at {stream}
    channel: str  # the levels at {channel}
    rest: str  # the levels at + and #


class Pattern:
    def __init__(self, text: str) -> None:
        self._levels = text.split("/")
        if any(mark in level and level != mark for level in self._levels for mark in (STREAM, CHANNEL)):
            raise ValueError(f"in {text!r}, {STREAM} and {CHANNEL} must each be a whole level")
        for level in self._levels:
            if level not in (STREAM, CHANNEL) and level.startswith("{") and level[1:-1].isalpha():
                raise ValueError(f"{text!r} holds {level}; a pattern knows only {STREAM} and {CHANNEL}")
        self.filter = check_filter("/".join("+" if level in (STREAM, CHANNEL) else level for level in self._levels))
        self.names_stream = STREAM in self._levels
        self.names_channel = CHANNEL in self._levels
        self.literals = [level for level in self._levels if level not in _VARYING]
        self.gathers = self.names_channel or "+" in self._levels or "#" in self._levels
        self.spells_out_channel = not self.gathers and self._levels[-1] != STREAM
        self._regex = filter_pattern(self.filter)

    def match(self, topic: str) -> Match | None:
        if not self._regex.match(topic):
            return None
        pairs = list(zip(self._levels, topic.split("/", len(self._levels) - 1), strict=False))

        def at(*marks: str) -> str:
            return "/".join(level for mark, level in pairs if mark in marks)

        return Match(at(STREAM), at(CHANNEL), at("+", "#"))
