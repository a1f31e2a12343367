"""Sparkplug B: Protocol Buffers whose data can be read only with the last birth message of their sender."""

from .nodes import NO_BIRTH, RESTORED, Nodes, Update
from .schema import rebirth_request
from .topics import NAMESPACE, address, data_topic, stream_of, whole_node

__all__ = [
    "NAMESPACE",
    "NO_BIRTH",
    "RESTORED",
    "Nodes",
    "Update",
    "address",
    "data_topic",
    "rebirth_request",
    "stream_of",
    "whole_node",
]
