"""Counts, standing problems, and a log that bad input cannot flood."""

import logging
import threading
import time
from collections import Counter

from streamforecast_connectors.text.words import printable

log = logging.getLogger("streamforecast.daemon")

QUIET_SECONDS = 600
LINES_PER_QUIET = 10  # for each counter
_MAX_LINE = 400

COUNTERS = (
    "messages",
    "duplicates",
    "ignored_messages",
    "bad_messages",
    "bad_plans",
    "dropped_messages",
    "refused_readings",
    "dropped_streams",
    "readings",
    "irregular_readings",
    "missed_steps",
    "error_values",
    "forecasts",
    "dropped_forecasts",
    "dropped_points",
    "alerts",
    "notifications",
    "snapshots",
    "rebuilt_snapshots",
    "journal_repairs",
    "stream_errors",
    "callback_errors",
    "sink_errors",
    "lost_sessions",
    "lost_workers",
    "sparkplug_gaps",
    "sparkplug_unknown_metrics",
)


class Health:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._counts = Counter(dict.fromkeys(COUNTERS, 0))
        self._problems: dict[str, str] = {}
        self._said: dict[str, set[str]] = {}
        self._unsaid = 0
        self._since = time.monotonic()

    @property
    def counts(self) -> dict[str, int]:
        with self._lock:
            return dict(self._counts)

    @property
    def problems(self) -> list[str]:
        with self._lock:
            return list(self._problems.values())

    def count(self, counter: str, amount: int = 1) -> None:
        with self._lock:
            self._counts[counter] += amount

    def warn(
        self, counter: str, text: str, *, key: str | None = None, amount: int = 1, exc_info: bool | str = False
    ) -> None:
        """Count a mishap, and log it unless its like, or too much else, was logged in the last ten minutes.

        `exc_info` may be the text of a traceback, as from another process.
        """
        key = key or text
        with self._lock:
            self._counts[counter] += amount
            said = self._said.setdefault(counter, set())
            if key in said or len(said) >= LINES_PER_QUIET:
                self._unsaid += 1
                return
            said.add(key)
        trace = exc_info.splitlines() if isinstance(exc_info, str) else []
        log.warning("%s", "\n  ".join(map(one_line, [text, *trace])), exc_info=exc_info is True)

    def summarise(self) -> None:
        """Call this often. Every ten minutes it says how much was kept out of the log."""
        with self._lock:
            if time.monotonic() < self._since + QUIET_SECONDS:
                return
            unsaid, self._unsaid, self._said, self._since = self._unsaid, 0, {}, time.monotonic()
        if unsaid:
            log.warning("%d more warnings in the last ten minutes were counted but not logged", unsaid)

    def set_problem(self, subject: str, text: str | None, *, exc_info: bool = False) -> None:
        """Log a state of affairs when it begins and when it ends (None). Until then, the daemon is unhealthy."""
        with self._lock:
            before = self._problems.pop(subject, None)
            if text:
                self._problems[subject] = text = one_line(text)
        if text and not before:
            log.warning("%s", text, exc_info=exc_info)
        elif before and not text:
            log.info("over: %s", before)


def describe_error(error: Exception) -> str:
    return "the daemon is out of memory" if isinstance(error, MemoryError) else str(error) or repr(error)


def one_line(text: str) -> str:
    return printable(text if len(text) <= _MAX_LINE else f"{text[: _MAX_LINE // 2]}...{text[-_MAX_LINE // 2 :]}")
