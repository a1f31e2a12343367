"""Shows each stream in Home Assistant as a device: a sensor for each forecast, and problem sensors for alerts."""

import hashlib
import json
import re
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .mqtt import Connection

BIRTH_TOPIC = "homeassistant/status"
_CONFIG_TOPIC = "homeassistant/device/{}/config"
THROTTLE_SECONDS = 30.0  # Home Assistant's recorder writes a row for each change.
# It records no attributes past 16 kB.
MAX_POINTS, MAX_MESSAGES, MAX_TEXT = 100, 10, 200


@dataclass
class _DeviceState:
    name: str
    id: str
    units: dict[str, str | None] = field(default_factory=dict)  # By channel.
    totals: dict[str, str | None] = field(default_factory=dict)  # The units of those that it shows, by their titles.
    gone: list[str] = field(default_factory=list)  # Channels that it no longer has.
    open_kinds: list[str] | None = None
    open_alerts: dict[int, tuple[str, str]] = field(default_factory=dict)  # Kind and message, by id.
    shown_at: float = -THROTTLE_SECONDS


class Discovery:
    """Takes the daemon's forecast and alert messages, all on one thread.

    Call `announce()` after each connection and when BIRTH_TOPIC says `online`, and `tick()` every few seconds.
    `remember(stream, channels)` returns these channels and all that the stream had before, also in earlier runs.
    """

    def __init__(
        self,
        connection: Connection,
        prefix: str,
        alert_kinds: Iterable[str],
        remember: Callable[[str, list[str]], list[str]],
    ) -> None:
        self._connection, self._prefix, self._kinds = connection, prefix, tuple(alert_kinds)
        self._remember = remember
        self._streams: dict[str, _DeviceState] = {}
        self._held: dict[str, Mapping[str, Any]] = {}

    def forecast(self, message: Mapping[str, Any], units: Mapping[str, str] | None = None) -> None:
        """`units` are by channel, and are remembered."""
        stream = self._stream(message["stream"])
        known = {name: (units or {}).get(name) or stream.units.get(name) for name in message["channels"]}
        totals = {title: total["unit"] for title, total in _totals(message).items()}
        if (known, totals) != (stream.units, stream.totals):
            shown = [*known, *totals]
            stream.gone = [name for name in self._remember(stream.name, shown) if name not in shown]
            stream.units, stream.totals, stream.shown_at = known, totals, -THROTTLE_SECONDS
            self._describe(stream)
        if stream.open_kinds != (kinds := sorted(message["alerts"])):
            stream.open_kinds = kinds
            self._show_alerts(stream)
        self._held[stream.name] = message
        self._show_forecast(stream)

    def alert(self, message: Mapping[str, Any]) -> None:
        """Alerts are never throttled."""
        stream, kind = self._stream(message["stream"]), message["kind"]
        if message["closed"]:
            stream.open_alerts.pop(message["id"], None)
        else:
            stream.open_alerts[message["id"]] = (kind, message["message"][:MAX_TEXT])
        others = set(stream.open_kinds or ()) - {kind}
        stream.open_kinds = sorted(others | {kind for kind, _ in stream.open_alerts.values()})
        self._show_alerts(stream)

    def tick(self) -> None:
        """Show the forecasts that the throttle has held for long enough."""
        for name in list(self._held):
            self._show_forecast(self._streams[name])

    def announce(self) -> None:
        """Say everything again, for a broker or a Home Assistant that has forgotten it."""
        for stream in self._streams.values():
            stream.shown_at = -THROTTLE_SECONDS
            if stream.units:
                self._describe(stream)
            self._show_alerts(stream)

    def remove(self, name: str, on_removed: Callable[[], object]) -> None:
        """Clear what the broker retains of a stream, upon which Home Assistant removes its device."""
        stream = self._stream(name)
        del self._streams[name]
        self._held.pop(name, None)
        # The device goes first, or its templates would log errors about the empty states.
        self._connection.deliver(_CONFIG_TOPIC.format(stream.id), b"", retain=True)
        self._connection.deliver(self._topic(stream, "forecasts"), b"", retain=True)
        self._connection.deliver(self._topic(stream, "alerts"), b"", on_removed, retain=True)

    def _stream(self, name: str) -> _DeviceState:
        if name not in self._streams:
            self._streams[name] = _DeviceState(name, f"streamforecast_{_identifier(name, self._prefix)}")
        return self._streams[name]

    def _topic(self, stream: _DeviceState, part: str) -> str:
        return f"{self._prefix}/home-assistant/{stream.id}/{part}"

    def _describe(self, stream: _DeviceState) -> None:
        """Only identifiers go into templates, so no name can be run as one."""
        forecasts, alerts = self._topic(stream, "forecasts"), self._topic(stream, "alerts")
        problem = {"platform": "binary_sensor", "device_class": "problem", "state_topic": alerts}
        components: dict[str, dict[str, Any]] = {}
        for channel, unit in (stream.units | stream.totals).items():
            key = _identifier(channel)
            components[key] = {
                "platform": "sensor",
                "name": "Forecast" if channel == "value" else f"{channel} forecast",
                "icon": "mdi:chart-timeline-variant",
                "state_topic": forecasts,
                "value_template": f"{{{{ value_json['{key}'].state }}}}",
                "json_attributes_topic": forecasts,
                "json_attributes_template": f"{{{{ value_json['{key}'].attributes | tojson }}}}",
            }
            # With neither of these, a sensor counts as text: it gets no line, and each change enters the logbook.
            components[key] |= {"unit_of_measurement": unit} if unit else {"state_class": "measurement"}
        for title, unit in stream.totals.items():
            # With no state class, so that a forecast cannot be counted as use in the energy dashboard.
            energy = {"device_class": "energy"} if unit == "kWh" else {}
            components[_identifier(title)] |= {"name": title.removeprefix("value "), "icon": "mdi:sigma", **energy}
        components["alert"] = problem | {
            "name": "Alert",
            "value_template": "{{ 'ON' if value_json.kinds else 'OFF' }}",
            "json_attributes_topic": alerts,
        }
        for kind in self._kinds:
            components[f"alert_{kind}"] = problem | {
                "name": f"{kind.capitalize()} alert",
                "value_template": f"{{{{ 'ON' if '{kind}' in value_json.kinds else 'OFF' }}}}",
                "enabled_by_default": False,
            }
        for key, entity in components.items():
            # The payload table knows this prefix, so that forecasts republished by Home Assistant are not forecast.
            # Home Assistant spells the letters of other alphabets in ASCII by itself.
            words = _slug(f"{stream.name} {entity['name']}", re.UNICODE)
            entity_id = f"{entity['platform']}.streamforecast_{words}"
            entity |= {"unique_id": f"{stream.id}_{key}", "default_entity_id": entity_id}
        # A platform alone removes an entity. It stays in the description, for a Home Assistant that is away just now.
        components |= {_identifier(channel): {"platform": "sensor"} for channel in stream.gone}
        description = {
            "device": {"identifiers": [stream.id], "name": stream.name, "manufacturer": "streamforecast"},
            "origin": {"name": "streamforecast"},
            "availability_topic": f"{self._prefix}/status",
            "components": components,
        }
        self._publish(_CONFIG_TOPIC.format(stream.id), description)

    def _show_alerts(self, stream: _DeviceState) -> None:
        kinds = stream.open_kinds or []
        messages = [text for kind, text in stream.open_alerts.values() if kind in kinds]
        self._publish(self._topic(stream, "alerts"), {"kinds": kinds, "messages": messages[:MAX_MESSAGES]})

    def _show_forecast(self, stream: _DeviceState) -> None:
        if (now := time.monotonic()) - stream.shown_at < THROTTLE_SECONDS:
            return
        message, stream.shown_at = self._held.pop(stream.name), now
        sensors = {_identifier(name): _sensor(message, channel) for name, channel in message["channels"].items()}
        sensors |= {_identifier(title): _total_sensor(total) for title, total in _totals(message).items()}
        self._publish(self._topic(stream, "forecasts"), sensors)

    def _publish(self, topic: str, content: object) -> None:
        self._connection.publish(topic, json.dumps(content), retain=True)


def _sensor(message: Mapping[str, Any], channel: Mapping[str, Any]) -> dict[str, Any]:
    """The state is the forecast at the end of the horizon. None shows as unknown."""
    point, period = channel["point"], message["period_seconds"]
    stride = -(-len(point) // MAX_POINTS)
    steps = list(range(len(point), 0, -stride))[::-1]
    attributes = {
        "made_at": message["time"],
        "seconds_ahead": period and _short(period * len(point)),
        "lower": _short(channel["lower"][-1]),
        "upper": _short(channel["upper"][-1]),
        "path": [_short(point[step - 1]) for step in steps],
        "path_steps": steps,
    }
    attributes |= {name: _short(channel.get(name)) for name in ("skill", "coverage", "crossing_probability")}
    return {"state": _short(point[-1]), "attributes": attributes}


def _totals(message: Mapping[str, Any]) -> dict[str, Mapping[str, Any]]:
    """By title. The means of a plug's voltage and the like would only be clutter."""
    return {
        f"{name} total {window}": total
        for name, channel in message["channels"].items()
        for window, total in channel.get("totals", {}).items()
        if total["method"] != "mean"
    }


def _total_sensor(total: Mapping[str, Any]) -> dict[str, Any]:
    attributes = {name: _short(total[name]) for name in ("lower", "upper", "so_far")}
    return {
        "state": _short(total["point"]),
        "attributes": attributes | {name: total[name] for name in ("start", "end")},
    }


def _short(number: float | None) -> float | None:
    """Seven digits, or three decimals where that is more: a meter's forecast differs in its last digits."""
    if number is None:
        return None
    return round(number, 3) if abs(number) >= 10_000 else float(f"{number:.7g}")


def _identifier(name: str, scope: str = "") -> str:
    """Readable, of the characters that Home Assistant allows, and different for different names."""
    digest = hashlib.sha256(json.dumps([scope, name]).encode()).hexdigest()
    return f"{_slug(name, re.ASCII)[:40]}_{digest[:10]}"


def _slug(name: str, letters: re.RegexFlag) -> str:
    return re.sub(r"[\W_]+", "_", name.lower(), flags=letters)[:200].strip("_")
