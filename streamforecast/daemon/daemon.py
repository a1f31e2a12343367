"""The daemon as an embedding program meets it."""

import asyncio
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from datetime import datetime, timedelta
from time import monotonic, sleep
from typing import Any, Self

from streamforecast_connectors.mqtt import BrokerError

from streamforecast.daemon.config import Config, load_config
from streamforecast.daemon.health import Health
from streamforecast.daemon.service import Service
from streamforecast.daemon.sinks.callbacks import Callback, Callbacks
from streamforecast.daemon.sources.feed import make_readings
from streamforecast.daemon.sources.plans import given_plans
from streamforecast.daemon.sources.routing import Routed
from streamforecast.daemon.storage.alert_log import AlertLog, Since, stored_alert_log
from streamforecast.daemon.storage.journal import DamagedJournal

Values = Mapping[str, float | None]
Time = float | datetime | None
Times = Time | Sequence[Time]
Batch = Iterable[tuple[str, Values] | tuple[str, Values, Time]]


class Daemon:
    """Forecasts and monitors streams from a broker, from `feed`, or from both, and keeps their state on disk.

    It works on threads of its own, and leaves signals and logging to the program that embeds it.

    Parameters
    ----------
    config  A config that has been loaded already. To read a file, use `from_config`.
    keys    In its place, the keys of the config file, such as `state_dir`, `broker`, `topics`, `horizon` and `limits`.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as folder, Daemon(state_dir=folder, limits={"flow": (None, 5)}) as daemon:
    ...     daemon.feed("pump", {"flow": 7.5})
    ...     _ = daemon.flush()
    ...     print(daemon.streams, daemon.alerts[0]["message"])
    ['pump'] flow reads 7.5, above its limit of 5.
    """

    def __init__(self, config: Config | None = None, **keys: Any) -> None:
        if config is not None and (keys or not isinstance(config, Config)):
            raise TypeError("give keys, as in Daemon(state_dir=...), or use Daemon.from_config(path)")
        self.config = config or load_config(**keys)
        self._health = Health()
        self._callbacks = {event: Callbacks(event, self._health) for event in ("forecast", "alert")}
        self._started: Service | None = None

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **keys: Any) -> Self:
        """Read a TOML file. Keys given here override it."""
        return cls(load_config(path, **keys))

    def start(self) -> None:
        """Claim the state folder and begin. The broker need not be up yet."""
        if self._started:
            raise RuntimeError("the daemon is running already")
        try:
            self._started = Service(self.config, self._callbacks, self._health)
        except DamagedJournal:  # Now that it is known, a start repairs it.
            self._started = Service(self.config, self._callbacks, self._health)

    def stop(self, timeout: float | None = None) -> None:
        """Forecast what has been journalled, save, and let go. What `timeout` cuts short is done at the next start."""
        self._refuse_in_callback("stop")
        try:
            if self._started:
                self._started.stop(timeout)
        finally:
            self._started = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *error: object) -> None:
        self.stop()

    async def __aenter__(self) -> Self:
        for callbacks in self._callbacks.values():
            callbacks.loop = asyncio.get_running_loop()
        await asyncio.to_thread(self.start)
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self.stop)
        unfinished = [call for callbacks in self._callbacks.values() for call in callbacks.unfinished]
        await asyncio.gather(*map(asyncio.wrap_future, unfinished), return_exceptions=True)

    def on_forecast(self, callback: Callback) -> Callback:
        """Call a plain or async function with each forecast message, as a dict. Works as a decorator too."""
        self._callbacks["forecast"].add(callback)
        return callback

    def on_alert(self, callback: Callback) -> Callback:
        """The same for each alert, once when it opens and once when it closes."""
        self._callbacks["alert"].add(callback)
        return callback

    def feed(self, stream: str | Batch, values: Values | Sequence[Values] | None = None, time: Times = None) -> None:
        """Give a stream a reading, and return once it is in the journal. None and NaN are missing values.

        `time` is in epoch seconds, or a datetime. Raises OSError if the reading could not be stored.
        A batch costs one sync, and is taken whole or not at all: `feed([(stream, values, time), ...])`, or
        `feed(stream, [values, ...], [time, ...])`.
        """
        ingest, now = self._running.ingest, self._running.clock.now()
        readings = make_readings(stream, values, time, self.config.zone)
        if events := [event for reading in readings if (event := ingest.reading(Routed(reading), now))]:
            ingest.keep(events)

    async def afeed(
        self, stream: str | Batch, values: Values | Sequence[Values] | None = None, time: Times = None
    ) -> None:
        """`feed`, without holding up the event loop while the disk works."""
        await asyncio.to_thread(self.feed, stream, values, time)

    def plan(self, stream: str, values: Any, times: Sequence[Time] | None = None, *, hold: bool | None = None) -> None:
        """Give inputs their future values, and return once those are in the journal. An empty plan withdraws the last.

        `values` is `{input: [value, ...]}` with `times`, or `{input: {time: value}}`, or a DataFrame with a time index.
        With `hold`, each value stands until the next; without, it runs evenly to the next. None goes by the values.
        """
        ingest = self._running.ingest
        ingest.keep(ingest.plans(stream, dict(given_plans(values, times, hold, self.config.zone))))

    def accept(self, stream: str) -> None:
        """Take the stream's present behaviour as normal."""
        self._running.command(stream, "accept")

    def mute(self, stream: str, duration: str | float | timedelta) -> None:
        """Raise no alert on the stream for a while, such as "2h" or a number of seconds."""
        self._running.command(stream, "mute", duration)

    def unmute(self, stream: str) -> None:
        self._running.command(stream, "unmute")

    def reset(self, stream: str) -> None:
        """After maintenance: close the stream's alerts, and learn afresh what is normal."""
        self._running.command(stream, "reset")

    def forget(self, pattern: str) -> list[str]:
        """Delete a stream with its model, rows and alerts, and return the names of those that were deleted.

        If no stream has this very name, it is a shell pattern such as "plant/test-*". Raises ValueError if none fits.
        """
        return self._running.forget(pattern)

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until all that is in the journal now has been forecast and delivered. False if time runs out."""
        self._refuse_in_callback("flush")
        return self._running.flush(timeout)

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Wait until subscribed. False if time runs out. Raises BrokerError if the broker turns us down."""
        connection = self._running.connection
        deadline = math.inf if timeout is None else monotonic() + timeout
        while connection and not connection.ready:
            if isinstance(problem := connection.problem, BrokerError) and problem.refused:
                raise problem
            if monotonic() >= deadline:
                return False
            sleep(0.02)
        return True

    @property
    def streams(self) -> list[str]:
        return list(self._running.streams)

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """The messages of the alerts that are open, those from before a restart too, with their present values."""
        return self._running.store.alert_log.open_messages()

    def alert_log(
        self, since: Since = None, stream: str | None = None, *, only_open: bool = False, limit: int | None = None
    ) -> list[dict[str, Any]]:
        """The open alerts, and then those that closed `since` a span such as "7d" or a datetime; newest first.

        Like `acknowledge`, it works whether or not the daemon is running.
        """
        with self._alert_log() as log:
            return log.find(since, stream, only_open, limit)

    def acknowledge(self, stream: str, id: int | None = None, note: str | None = None) -> list[dict[str, Any]]:
        """Note that someone has seen an alert, or all of the stream's open ones. Returns their entries in the log."""
        with self._alert_log(write=True) as log:
            return log.acknowledge(stream, id, note)

    @property
    def page_url(self) -> str | None:
        return self._running.page_url

    @property
    def responsive(self) -> bool:
        """For a watchdog: False only if a restart would help."""
        return self._running.responsive

    def status(self) -> dict[str, Any]:
        """`healthy`, `problems` in words, `counters` since the start, and `gauges`."""
        return self._running.status()

    @property
    def _running(self) -> Service:
        if self._started is None:
            raise RuntimeError("the daemon is not running: use it in a `with` block, or call start()")
        return self._started

    def _alert_log(self, write: bool = False) -> AbstractContextManager[AlertLog]:
        if started := self._started:
            return nullcontext(started.store.alert_log)
        return stored_alert_log(self.config.state_dir, write=write)

    def _refuse_in_callback(self, method: str) -> None:
        if any(callbacks.inside for callbacks in self._callbacks.values()):
            raise RuntimeError(f"{method}() waits for the callbacks, so a callback cannot call it")
