"""Reports channel names, in the config or in what a stream has learned elsewhere, that fit none of its channels."""

import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping

from streamforecast.daemon.config import Config
from streamforecast.daemon.health import Health
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.workers.stream import Stream
from streamforecast.streams.settings import nearest_name

PATIENCE_SECONDS = 300  # after a start, for a channel that may be yet to come, and is like no other
LIKENESS = 0.7
MOST_REPORTED = 20


class NameCheck:
    """A setting that many streams share need only fit one of them. A problem ends when the channel appears."""

    def __init__(self, config: Config, router: Router, streams: Mapping[str, Stream], health: Health) -> None:
        self._config, self._router, self._streams, self._health = config, router, streams, health
        self._patient_until = time.monotonic() + PATIENCE_SECONDS
        self._lock = threading.Lock()
        self._checked: tuple[int, bool] | None = None
        self._reported: set[str] = set()
        self.outdated = False

    def check(self) -> None:
        """Call this often. It costs nothing unless a name is new."""
        with self._lock:
            patient = time.monotonic() < self._patient_until
            if self.outdated or self._checked != (self._router.offers, patient):
                self.outdated, self._checked = False, (self._router.offers, patient)
                problems = set(sorted({*self._in_settings(patient), *self._in_models()})[:MOST_REPORTED])
                for text in problems ^ self._reported:
                    self._health.set_problem(text, text if text in problems else None)
                self._reported = problems

    def _in_settings(self, patient: bool) -> Iterator[str]:
        offered, streams, shared = dict(self._router.offered), dict(self._streams), self._config.stream_keys
        fitting: Counter[tuple[str, str]] = Counter()
        unmatched: dict[tuple[str, str], tuple[str, str, bool]] = {}
        for name in sorted(offered.keys() | streams.keys()):
            stream = streams.get(name)
            settings = (stream.setup if stream else self._router.setup(name, None)).settings
            if not (named := settings.named) or not (
                sources := {*offered.get(name, ()), *(stream.channels if stream else ())}
            ):
                continue
            missing = settings.unmatched(sources)
            fitting.update(pair for pair in named if pair not in missing)
            for (key, channel), nearest in missing.items():
                may_come = patient and (settings.joined or channel in shared.get(key, ()))
                if nearest and (not may_come or nearest_name(channel, [nearest], LIKENESS)):
                    unmatched.setdefault((key, channel), (name, nearest, nearest.casefold() == channel.casefold()))
        for (key, channel), (name, nearest, plainly) in unmatched.items():
            if plainly or not fitting[key, channel]:
                yield f"{key} names {channel!r}, but {name!r} has no such channel; did you mean {nearest!r}?"

    def _in_models(self) -> Iterator[str]:
        for stream in list(self._streams.values()):
            rename = stream.setup.settings.rename
            heard = [rename.get(name, name) for name in stream.channels]
            for channel in stream.unheard:
                if heard and channel not in heard:
                    yield (
                        f"the saved model or the import of {stream.name!r} has the channel {channel!r}, but its "
                        f"readings do not; did you mean {nearest_name(channel, heard)!r}? If so, use rename"
                    )
