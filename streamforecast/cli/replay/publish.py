"""The broker half of `replay`: publishes a recording as its sensors would have."""

import json
import logging
import math
import time
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import click
from streamforecast_connectors.files import Recording
from streamforecast_connectors.mqtt import Broker, Connection, escape
from streamforecast_connectors.reading import Reading

from streamforecast.cli._errors import Failure
from streamforecast.cli._terminal import with_progress
from streamforecast.report.wording import counted
from streamforecast.streams.messages import iso_time

MAX_IN_FLIGHT = 200  # messages that may await the broker's confirmation
TIMEOUT_SECONDS = 60


def publish_recording(
    recording: Recording, url: str, *, speed: float, period: float | None, login: dict[str, Any]
) -> None:
    """Rows with no time are `period` apart, or a second."""
    if math.isnan(speed):
        raise ValueError("--speed must be a number above 0")
    broker, topic, count = Broker.from_url(url, **login), topic_for(recording), 0
    origin = 0.0 if recording.dated else math.floor(time.time())  # Elapsed times count from now.
    logging.getLogger(Connection.__module__).setLevel(logging.WARNING)  # Only trouble is news here.
    with Connection(broker) as connection:
        click.echo(f"Publishing to {topic} at {broker}, at {speed:g} times real time.", err=True)
        for _, values, moment in _paced(with_progress(recording), speed, period or 1.0):
            connection.deliver(topic, payload_for(values, None if moment is None else origin + moment))
            _wait_for_broker(connection, MAX_IN_FLIGHT)
            count += 1
        _wait_for_broker(connection, 0)
    click.echo(f"Published {counted(count, 'message')} to {topic}.")


def topic_for(recording: Recording) -> str:
    return f"replay/{escape(recording.name)}"


def payload_for(values: Mapping[str, float], moment: float | None) -> str:
    message: dict[str, object] = {name: value if math.isfinite(value) else None for name, value in values.items()}
    if moment is not None:
        message = {"timestamp": iso_time(moment)} | message
    return json.dumps(message, ensure_ascii=False)


def _paced(readings: Iterable[Reading], speed: float, period: float) -> Iterator[Reading]:
    """Each is due at a time counted from the start, so that delays do not add up."""
    due, previous = time.monotonic(), None
    for index, reading in enumerate(readings):
        moment = index * period if reading.time is None else reading.time
        if previous is not None:
            due += max(moment - previous, 0) / speed
        previous = moment if previous is None else max(moment, previous)
        while (wait := due - time.monotonic()) > 0:
            time.sleep(min(wait, 3600))
        yield reading


def _wait_for_broker(connection: Connection, unconfirmed: int) -> None:
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not connection.flush(1, down_to=unconfirmed):
        if time.monotonic() > deadline:
            raise Failure(f"gave up after {TIMEOUT_SECONDS} s: {connection.problem or 'the broker does not answer'}")
        time.sleep(0.1)
    if connection.dropped:
        raise Failure(f"{connection.broker} refuses the messages: check that its access rules allow replay/#")
