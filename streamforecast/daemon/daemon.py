"""The daemon as an embedding program meets it."""

import asyncio
import math
import os
import time as clock
from collections.abc import Mapping
from datetime import datetime, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Self

import numpy as np
from streamforecast_connectors.mqtt import BrokerError
from streamforecast_connectors.reading import Reading

from streamforecast.daemon.callbacks import Callback, Callbacks
from streamforecast.daemon.commands import make_command
from streamforecast.daemon.config import Config, load_config
from streamforecast.daemon.intake import Event
from streamforecast.daemon.running import Running
from streamforecast.daemon.sources.routing import Routed
from streamforecast.daemon.vitals import Vitals
from streamforecast.model.rows import is_missing

Values = Mapping[str, float | None]


class Daemon:
    """Forecasts and monitors streams from a broker, from `feed`, or from both, and keeps their state on disk.

    The keys are those of the config file: `Daemon(broker="mqtt://localhost", topics=["plant/#"], horizon=6)`.
    It works on threads of its own, and leaves signals and logging to the program that embeds it.
    """

    def __init__(self, config: Config | None = None, **keys: Any) -> None:
        if config is not None and (keys or not isinstance(config, Config)):
            raise TypeError("give keys, as in Daemon(state_dir=...), or use Daemon.from_config(path)")
        self.config = config or load_config(**keys)
        self._vitals = Vitals()
        self._callbacks = Callbacks(self._vitals)
        self._started: Running | None = None

    @classmethod
    def from_config(cls, path: str | os.PathLike[str], **keys: Any) -> Self:
        """Read a TOML file. Keys given here override it."""
        return cls(load_config(path, **keys))

    def start(self) -> None:
        """Claim the state folder and begin. The broker need not be up yet."""
        if self._started:
            raise RuntimeError("the daemon is running already")
        self._started = Running(self.config, self._callbacks, self._vitals)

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
        self._callbacks.loop = asyncio.get_running_loop()
        await asyncio.to_thread(self.start)
        return self

    async def __aexit__(self, *error: object) -> None:
        await asyncio.to_thread(self.stop)
        await asyncio.gather(*map(asyncio.wrap_future, list(self._callbacks.unfinished)), return_exceptions=True)

    def on_forecast(self, callback: Callback) -> Callback:
        """Call a plain or async function with each forecast message, as a dict. Works as a decorator too."""
        self._callbacks.add("forecast", callback)
        return callback

    def on_alert(self, callback: Callback) -> Callback:
        """The same for each alert, once when it opens and once when it closes."""
        self._callbacks.add("alert", callback)
        return callback

    def feed(self, stream: str, values: Values, time: float | datetime | None = None) -> None:
        """Give a stream a reading, and return once it is in the journal. None and NaN are missing values.

        `time` is in epoch seconds, or a datetime. Raises OSError if the reading could not be stored.
        """
        intake = self._running.intake
        reading = Reading(_name(stream), _numbers(values), self._epoch(time))
        if event := intake.admit(Routed(reading), clock.time()):
            self._keep(event)

    async def afeed(self, stream: str, values: Values, time: float | datetime | None = None) -> None:
        """`feed`, without holding up the event loop while the disk works."""
        await asyncio.to_thread(self.feed, stream, values, time)

    def accept(self, stream: str) -> None:
        """Take the stream's present behaviour as normal."""
        self._command(stream, "accept")

    def mute(self, stream: str, duration: str | float | timedelta) -> None:
        """Raise no alert on the stream for a while, such as "2h" or a number of seconds."""
        self._command(stream, "mute", duration)

    def unmute(self, stream: str) -> None:
        self._command(stream, "unmute")

    def reset(self, stream: str) -> None:
        """After maintenance: close the stream's alerts, and learn afresh what is normal."""
        self._command(stream, "reset")

    def flush(self, timeout: float | None = None) -> bool:
        """Wait until all that is in the journal now has been forecast. False if time runs out."""
        self._refuse_in_callback("flush")
        schedule = self._running.schedule
        waiting = [(stream, stream.newest) for stream in schedule.all()]

        def done() -> bool:
            while waiting and (waiting[-1][0].done >= waiting[-1][1] or waiting[-1][0].refused):
                waiting.pop()
            return not waiting or schedule.closing

        return schedule.wait(done, timeout) and not waiting

    def wait_ready(self, timeout: float | None = None) -> bool:
        """Wait until subscribed. False if time runs out. Raises BrokerError if the broker turns us down."""
        connection = self._running.connection
        deadline = math.inf if timeout is None else clock.monotonic() + timeout
        while connection and not connection.ready:
            if isinstance(problem := connection.problem, BrokerError) and problem.refused:
                raise problem
            if clock.monotonic() >= deadline:
                return False
            clock.sleep(0.02)
        return True

    @property
    def streams(self) -> list[str]:
        return list(self._running.schedule.streams)

    @property
    def alerts(self) -> list[dict[str, Any]]:
        """The messages of the alerts that are open, those from before a restart too."""
        return self._running.store.reader.open_alerts()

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
    def _running(self) -> Running:
        if self._started is None:
            raise RuntimeError("the daemon is not running: use it in a `with` block, or call start()")
        return self._started

    def _command(self, stream: str, action: str, span: Any = None) -> None:
        intake, command = self._running.intake, make_command(action, span)
        self._keep(Event(intake.find(stream), command.action, clock.time(), command.seconds))

    def _keep(self, event: Event) -> None:
        running = self._running
        running.intake.record([event])
        running.store.journal.sync()

    def _refuse_in_callback(self, method: str) -> None:
        if self._callbacks.inside:
            raise RuntimeError(f"{method}() waits for the callbacks, so a callback cannot call it")

    def _epoch(self, time: Any) -> float | None:
        if isinstance(time, np.datetime64) and not np.isnat(time):
            time = time.astype("datetime64[us]").item()
        if isinstance(time, datetime):
            return (time if time.tzinfo else time.replace(tzinfo=self.config.zone)).timestamp()
        if time is not None and not (isinstance(time, Real) and math.isfinite(time)):
            raise TypeError(f"time must be a datetime or epoch seconds, not {time!r}")
        return None if time is None else float(time)


def _name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise TypeError(f"the name of a stream or a channel must be text, not {name!r}")
    name.encode()  # Half a surrogate pair could be neither stored nor published.
    return name


def _numbers(values: Any) -> dict[str, float]:
    if not hasattr(values, "items"):
        raise TypeError("values must map channels to numbers, as in {'flow': 3.1}")
    numbers = {}
    for name, value in values.items():
        value = math.nan if is_missing(value) else value
        if not isinstance(value, Real | Decimal | np.bool_):
            raise TypeError(f"the value of {name!r} must be a number or None, not {value!r}")
        try:
            numbers[_name(name)] = float(value) if math.isfinite(value) else math.nan
        except OverflowError:
            raise ValueError(f"the value of {name!r} is too large") from None
    return numbers
