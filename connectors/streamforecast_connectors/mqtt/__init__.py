"""A connection to an MQTT broker that looks after itself."""

from .broker import OLD_PROTOCOL, PASSWORD_VARIABLE, Broker, BrokerError
from .connection import Connection
from .session import Message
from .topics import check_filter, escape, filter_pattern, unescape

__all__ = [
    "OLD_PROTOCOL",
    "PASSWORD_VARIABLE",
    "Broker",
    "BrokerError",
    "Connection",
    "Message",
    "check_filter",
    "escape",
    "filter_pattern",
    "unescape",
]
