"""What a payload format produces, and the limits on it."""

from collections.abc import Mapping
from typing import NamedTuple

MAX_PAYLOAD_BYTES = 1 << 20
MAX_TOPIC_LENGTH = 1024
MAX_DEPTH = 16
MAX_FIELD_LENGTH = 256
MAX_UNIT_LENGTH = 32
MAX_MESSAGE_CHANNELS = 1024
MAX_NAMES = 4 * MAX_MESSAGE_CHANNELS
MAX_VALUES = 50_000

BARE = "value"  # The name of a value that came with none.

Value = float | bool | str | None


class Unreadable(ValueError):
    """A malformed payload, or one past a limit. Messages are counted by this text, so it never quotes the payload."""


class Record(NamedTuple):
    """The fields that a message gives for one moment, before any is judged to be a channel."""

    fields: Mapping[str, Value]
    time: float | None = None  # Epoch seconds, where the format itself has a place for the time.
    units: Mapping[str, str] = {}
    envelope: Mapping[str, Value] | None = None  # For one of a batch: the fields around it, which name the device.
    age: float | None = None  # Seconds before now, where the time is relative.
    key: tuple[Value, ...] = ()  # What tells its device from others on the topic. None stands for a secret part.
    series: str = ""  # The start of each name, which says where a field was measured and not what it is.
    named_by_unit: bool = False  # Whether one name with another unit is another channel.


def checked_name(name: str) -> str:
    if len(name) > MAX_FIELD_LENGTH:
        raise Unreadable(f"a field's name is longer than {MAX_FIELD_LENGTH} characters")
    return name


def check_count(values: int) -> None:
    if values > MAX_VALUES:
        raise Unreadable(f"more than {MAX_VALUES:,} values in one message")
