"""MQTT messages in, readings out."""

from .decoder import Decoder
from .devices import Device
from .record import MAX_PAYLOAD_BYTES
from .selection import Decoded

__all__ = ["MAX_PAYLOAD_BYTES", "Decoded", "Decoder", "Device"]
