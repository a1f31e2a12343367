"""From one MQTT message to the readings in it."""

import contextlib
import dataclasses
import json
import math
import re
import time
from collections.abc import Callable, Container, Iterable
from datetime import tzinfo

from ..reading import Reading
from .devices import Device, DeviceTable
from .formats import FORMATS
from .plans import LOOKS_AHEAD, is_forecast
from .record import BARE, MAX_PAYLOAD_BYTES, MAX_TOPIC_LENGTH, MAX_UNIT_LENGTH, Record, Unreadable
from .selection import TEXT, Decoded, FieldSelector
from .signatures import name_format
from .sparkplug import NAMESPACE, Nodes, Update
from .values import as_label

_CONTROL = re.compile(r"[\x01-\x08\x0e-\x1a]")
_TIME_ARRAY = re.compile(r'"time"\s*:\s*\[')
_LONGEST_STATUS = 256
_SPARKPLUG = f"{NAMESPACE}/"


class Decoder:
    """Turns MQTT messages into readings.

    `first_device(topic, id)` returns the first id ever given for the topic. Replace it to keep these on disk.
    `nodes` holds the births of Sparkplug nodes.

    Parameters
    ----------
    timezone      The zone of times that name none; by default the machine's.
    own_prefixes  Topics under these are a daemon's output, and are ignored.
    devices       More rows for the table of device families.

    Examples
    --------
    >>> decoded = Decoder().decode("zigbee2mqtt/cellar", b'{"temperature": 11.4, "linkquality": 104}')
    >>> decoded.readings[0].values, list(decoded.skipped)
    ({'temperature': 11.4}, ['linkquality'])
    """

    def __init__(
        self,
        *,
        timezone: tzinfo | None = None,
        own_prefixes: Iterable[str] = ("streamforecast",),
        devices: Iterable[Device] = (),
    ) -> None:
        self._zone = timezone
        self._own = tuple(prefix.rstrip("/") + "/" for prefix in own_prefixes)
        self._table = DeviceTable(devices)
        self.first_device: Callable[[str, str], str] = dict[str, str]().setdefault
        self.nodes = Nodes()

    def decode(
        self,
        topic: str,
        payload: bytes,
        retained: bool = False,
        arrival: float | None = None,
        named: Container[str] = (),
    ) -> Decoded:
        """Never raises for what a message holds. States, positions and diagnostics become channels only if `named`."""
        try:
            return self._decode(topic, payload, retained, time.time() if arrival is None else arrival, named)
        except Unreadable as error:
            return Decoded(ignored=str(error), bad=True)

    def _decode(self, topic: str, payload: bytes, retained: bool, arrival: float, named: Container[str]) -> Decoded:
        if topic.startswith(self._own):
            return Decoded(ignored="our own output")
        if len(topic) > MAX_TOPIC_LENGTH:
            raise Unreadable(f"a topic longer than {MAX_TOPIC_LENGTH:,} characters")
        rules = self._table.rules(topic)
        if rules.availability and (verdict := _availability(topic, payload, rules.availability)):
            return verdict
        if rules.ignore:
            return Decoded(ignored=rules.ignore)
        if len(payload) > MAX_PAYLOAD_BYTES:
            raise Unreadable(f"a payload larger than {MAX_PAYLOAD_BYTES >> 20} MiB")
        selection = FieldSelector(self._table, self._zone, topic, retained, arrival, named, self.first_device)
        if topic.startswith(_SPARKPLUG):
            return _from_sparkplug(self.nodes.read(topic, payload, retained, arrival), selection)
        text = _as_text(payload)
        if not text:
            return Decoded(ignored="an empty payload", missing=(Reading(topic, {BARE: math.nan}),))
        if rules.unit_of:
            sibling = f"{topic.rpartition('/')[0]}/{rules.unit_of}"
            return Decoded(ignored="the unit of another topic", units={(sibling, BARE): _unit(text)})
        for read in FORMATS:
            if (records := read(text)) is not None:
                if _may_look_ahead(text, records, arrival) and is_forecast(payload, self._zone, arrival):
                    return Decoded(ignored="timed future values, which a stream can take by `plans`")
                return selection.run(records, topic)
        if name_format(payload) or _CONTROL.search(text):
            raise _not_read(payload)
        return Decoded(ignored=TEXT)


def _may_look_ahead(text: str, records: list[Record], now: float) -> bool:
    """A quick test, since looking for a plan means reading the payload again."""
    if len(records) <= 2:
        return bool(_TIME_ARRAY.search(text))
    return any(record.time is None or record.time > now + LOOKS_AHEAD for record in records)


def _from_sparkplug(update: Update, selection: FieldSelector) -> Decoded:
    if update.records:
        decoded = selection.run(update.records, update.stream)
    elif update.died:
        decoded = Decoded(ignored="availability", offline=update.stream)
    else:
        decoded = Decoded(ignored=update.left_out or "no number in it")
    if update.history:
        decoded.history = dataclasses.replace(selection, decoded=Decoded()).run(update.history, update.stream).readings
        decoded.ignored = None if decoded.readings else "historical values, which only fill gaps"
    decoded.doubt = (update.node, update.doubt) if update.doubt else None
    return decoded


def _as_text(payload: bytes) -> str:
    try:
        text = payload.decode().strip("\ufeff\0 \t\r\n")
    except UnicodeDecodeError:
        raise _not_read(payload) from None
    if "\0" in text:
        raise _not_read(payload)
    return text


def _not_read(payload: bytes) -> Unreadable:
    if name := name_format(payload):
        return Unreadable(f"{name}, a format that is not read")
    return Unreadable("not UTF-8 text: another encoding, or binary data such as Protocol Buffers")


def _availability(topic: str, payload: bytes, rows: list[Device]) -> Decoded | None:
    if len(payload) > _LONGEST_STATUS:
        return None
    for row in rows:
        word = _status_word(payload.decode(errors="replace"), row.status_field)
        if word in row.offline:
            return Decoded(ignored="availability", offline=topic.rsplit("/", row.levels_up)[0])
        if word in row.online:
            return Decoded(ignored="availability")
    return None


def _status_word(text: str, field: str) -> str:
    """The word is alone, or the one field of an object, or in the field that the table names."""
    if field and (match := re.search(rf'"{re.escape(field)}"\s*:([^,]*)', text)):
        text = match[1]
    return "" if "," in text else text.rpartition(":")[2].strip('"} \r\n\0').lower()


def _unit(text: str) -> str:
    """A unit that was published as a JSON string may have its degree sign escaped."""
    if text.startswith('"'):
        with contextlib.suppress(ValueError):
            text = json.loads(text)
    return as_label(text[:MAX_UNIT_LENGTH])
