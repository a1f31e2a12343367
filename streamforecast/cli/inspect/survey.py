"""What a daemon would make of a broker's messages, found with its routing and time grid but no model."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

from streamforecast_connectors.mqtt import Message
from streamforecast_connectors.payloads.devices import TIME

from streamforecast.daemon.config import Config
from streamforecast.daemon.sources.routing import Routed, Router
from streamforecast.streams import Assembler

MAX_EXAMPLES, MAX_SKIPPED = 20, 200


@dataclass
class _SurveyedStream:
    topic: str
    assembler: Assembler
    readings: int = 0
    timestamped: bool = False
    qos: int = 1
    channels: dict[str, dict[str, Any]] = field(default_factory=dict)
    skipped: dict[str, str] = field(default_factory=dict)


@dataclass
class _Ignored:
    messages: int = 0
    topics: list[str] = field(default_factory=list)


class Survey:
    """Bounded by the daemon's own capacity."""

    def __init__(self, config: Config) -> None:
        self._router, self._capacity = Router(config), config.capacity
        self._streams: dict[str, _SurveyedStream] = {}
        self._ignored: defaultdict[str, _Ignored] = defaultdict(_Ignored)
        self._alarms: defaultdict[str, set[str]] = defaultdict(set)  # by stream
        self.messages = 0

    def __len__(self) -> int:
        return len(self._streams)

    def take(self, message: Message) -> None:
        self.messages += 1
        decoded, readings = self._router.route(message.topic, message.payload, message.retained, message.arrival)
        if decoded.ignored:
            self._ignore(decoded.ignored, message.topic)
        for name, contact in decoded.alarms if len(self._alarms) < self._capacity.streams else ():
            if len(self._alarms[name]) < MAX_SKIPPED:
                self._alarms[name].add(contact)
        for routed in readings:
            if not routed.historical and (stream := self._add(routed, message)):
                stream.qos = min(stream.qos, message.qos)
                if len(stream.skipped) < MAX_SKIPPED:
                    stream.skipped |= {name: why for name, why in decoded.skipped.items() if why != TIME}

    def facts(self, seconds: float) -> dict[str, Any]:
        ignored = sorted(self._ignored.items(), key=lambda item: -item[1].messages)
        return {
            "messages": self.messages,
            "streams": [self._describe(name, seconds) for name in sorted(self._streams)],
            "alarms": {name: sorted(self._alarms[name]) for name in sorted(self._alarms)},
            "ignored": [{"reason": why, "messages": some.messages, "topics": some.topics} for why, some in ignored],
        }

    def _ignore(self, reason: str, topic: str) -> None:
        ignored = self._ignored[reason]
        ignored.messages += 1
        if len(ignored.topics) < MAX_EXAMPLES and topic not in ignored.topics:
            ignored.topics.append(topic)

    def _add(self, routed: Routed, message: Message) -> _SurveyedStream | None:
        name, values, time = routed.reading
        measured = {channel: value for channel, value in values.items() if math.isfinite(value)}
        if measured and name not in self._streams:
            if len(self._streams) >= self._capacity.streams:
                self._ignore(f"past the first {self._capacity.streams:,} streams", message.topic)
                return None
            self._streams[name] = _SurveyedStream(
                message.topic, Assembler(self._router.setup(name, message.topic).settings)
            )
        if not (stream := self._streams.get(name)):
            return None
        room = self._capacity.channels_per_stream
        for channel, value in measured.items():
            if channel in stream.channels or len(stream.channels) < room:
                kind, unit = routed.kinds.get(channel, "gauge"), routed.units.get(channel)
                stream.channels[channel] = {"kind": kind, "unit": unit, "latest": value}
            elif len(stream.skipped) < MAX_SKIPPED:
                stream.skipped[channel] = f"past the first {room} channels"
        known = {channel: value for channel, value in values.items() if channel in stream.channels}
        stream.assembler.take(routed.reading._replace(values=known), message.arrival, routed.on_change)
        stream.readings += 1
        stream.timestamped |= time is not None
        return stream

    def _describe(self, name: str, seconds: float) -> dict[str, Any]:
        stream = self._streams[name]
        assembler, channels = stream.assembler, stream.channels
        return {
            "stream": name,
            "topic": stream.topic,
            "channels": list(channels),
            "kinds": {channel: facts["kind"] for channel, facts in channels.items()},
            "units": {channel: facts["unit"] for channel, facts in channels.items() if facts["unit"]},
            "latest": {channel: facts["latest"] for channel, facts in channels.items()},
            "readings": stream.readings,
            "readings_per_second": stream.readings / seconds,
            "period_seconds": assembler.period,
            "clock": assembler.clock,
            "timestamped": stream.timestamped,
            "qos": stream.qos,
            "held": assembler.held,
            "skipped": stream.skipped,
            "set_aside": assembler.notes(),
        }
