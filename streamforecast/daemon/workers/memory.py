"""The memory budget: what the streams take of it, and which of them leave when it is used up."""

import math
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path, PurePosixPath

import psutil

from streamforecast.daemon.config import Config
from streamforecast.daemon.health import Health
from streamforecast.daemon.workers.scheduler import Scheduler
from streamforecast.daemon.workers.stream import Request, Stream

DEFAULT_SHARE = 0.75  # of what the machine allows
PROCESS_BYTES = 350 << 20  # what a process takes with no stream: libraries, compiled code and queues
LEAST_SHARE = 0.25  # of the budget, that the streams get however small it is
STREAM_BYTES = 4000  # what the daemon keeps of a stream that is out of memory, besides its last forecast
SLACK = 0.05  # of the room, which is freed ahead of need
TURN_SECONDS = 120  # for which a stream waits for room before a busy one must leave, since each swap wears the disk

_CURE = "narrow the topics, forget streams, or raise capacity.memory_mb"
_CGROUPS, _OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def allowed_bytes() -> int:
    """The machine's memory, or less if a control group says so, as in a container or a systemd unit."""
    return min([psutil.virtual_memory().total, *_cgroup_limits()])


def _cgroup_limits() -> Iterator[int]:
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers in ("", "memory"):  # version 2, and version 1
            group = PurePosixPath(path.lstrip("/"))
            for folder in (group, *group.parents):
                for name in ("memory.max", "memory.high", "memory.limit_in_bytes"):
                    with suppress(OSError, ValueError):  # No limit is written as "max".
                        yield int((_CGROUPS / controllers / folder / name).read_text())


class MemoryBudget:
    def __init__(self, config: Config, scheduler: Scheduler, health: Health) -> None:
        self._scheduler, self._health = scheduler, health
        given = config.capacity.memory_mb
        self.total = given << 20 if given else int(DEFAULT_SHARE * allowed_bytes())
        self._processes = min(PROCESS_BYTES * (1 + (config.workers or 0)), (1 - LEAST_SHARE) * self.total)
        self._room = self.total - self._processes
        self._holds_models = not config.scheduler  # Those on a cluster take none of this machine's memory.
        self._kept = 0  # bytes, of all streams apart from their models
        self._busy = 0  # bytes, of the models of streams that are not idle, in memory or not

    @property
    def used(self) -> int:
        return int(self._processes + self._kept + self._scheduler.loaded_bytes * self._holds_models)

    @property
    def is_full(self) -> bool:
        """Whether it would be even if every idle stream left."""
        return self._kept + max(self._busy, self._room / 2) > self._room

    @property
    def takes_turns(self) -> bool:
        """Whether the busy streams do not all fit."""
        return self._busy > self._room_for_models

    @property
    def _room_for_models(self) -> float:
        return max(self._room - self._kept, self._room / 2)

    def admit_stream(self) -> None:
        """Raises ValueError if there is no room for another."""
        if self.is_full:
            raise ValueError(f"the memory budget of {self.total >> 20:,} MB is used up; {_CURE}")
        self._kept += STREAM_BYTES

    def review(self, patience: float | None = None) -> None:
        """Call this often. `patience` replaces TURN_SECONDS."""
        scheduler, now = self._scheduler, time.monotonic()
        streams = scheduler.all()
        self._kept = sum(STREAM_BYTES + len(stream.last_known.forecast or b"") for stream in streams)
        if not self._holds_models:
            return
        self._busy = sum(stream.size for stream in streams if not stream.is_idle(now))
        room = self._room_for_models
        waiting = scheduler.set_room(room)
        excess = scheduler.loaded_bytes + sum(stream.size for stream in waiting) - room
        if excess > -SLACK * room and (waiting or sum(stream.loaded for stream in streams) > 1):  # One alone may stay.
            waited = now - min(waiting.values(), default=math.inf)
            is_overdue = waited >= (TURN_SECONDS if patience is None else patience)
            # Models grow, so the busy ones may come to need more than there is with none waiting.
            self._unload(streams, now, excess + SLACK * room, excess if is_overdue else scheduler.loaded_bytes - room)
        text = f"the busy streams need more than the memory budget of {self.total >> 20:,} MB, so they take turns"
        self._health.set_problem("memory", f"{text}, and forecasts are late; {_CURE}" if self.takes_turns else None)

    def _unload(self, streams: list[Stream], now: float, wanted: float, needed: float) -> None:
        """Free the `wanted` bytes if idle streams have them, and the `needed` ones if any have."""

        def rank(stream: Stream) -> tuple[bool, bool, bool, float]:
            """The longest idle first, and of the busy ones those whose next reading is furthest off."""
            is_idle, stays = stream.is_idle(now), stream.request < Request.UNLOAD
            return stays, stream.behind, not is_idle, stream.active_at if is_idle else -stream.interval

        leaving, freed = [], 0
        for stream in sorted((stream for stream in streams if stream.loaded), key=rank):
            if stream.request < Request.UNLOAD and freed >= (wanted if stream.is_idle(now) else needed):
                break
            leaving.append(stream)
            freed += stream.size
        self._scheduler.request(leaving, Request.UNLOAD)
