"""Sparkplug B: Protocol Buffers whose data can be read only with the last birth message of their sender."""

from .nodes import GAP, NO_BIRTH, Nodes, Update
from .schema import rebirth_request
from .topics import NAMESPACE, address, data_topic, stream_of, whole_node

__all__ = [
    "GAP",
    "NAMESPACE",
    "NO_BIRTH",
    "Nodes",
    "Update",
    "address",
    "data_topic",
    "rebirth_request",
    "stream_of",
    "whole_node",
]
