"""Topics such as `spBv1.0/GROUP/DDATA/NODE/DEVICE`."""

import functools
import re
from typing import NamedTuple

NAMESPACE = "spBv1.0"
_TOPIC = re.compile(r"spBv1\.0/([^/]+)/(?:N|(D))(BIRTH|DATA|DEATH)/([^/]+)(?(2)/([^/]+))")


class Address(NamedTuple):
    action: str  # BIRTH, DATA or DEATH
    node: str  # GROUP/NODE
    stream: str  # the node, or GROUP/NODE/DEVICE


@functools.lru_cache(8192)
def address(topic: str) -> Address | None:
    if not (match := _TOPIC.fullmatch(topic)):
        return None
    group, _, action, node, device = match.groups()
    return Address(action, f"{group}/{node}", f"{group}/{node}/{device}" if device else f"{group}/{node}")


def stream_of(topic: str) -> str:
    """The name of a topic's stream. Outside Sparkplug, that is the topic."""
    return found.stream if (found := address(topic)) else topic


def data_topic(topic: str) -> str:
    """The one topic that stands for a sender's births, data and deaths. Any other topic stands for itself."""
    if not (found := address(topic)) or found.action == "DATA":
        return topic
    namespace, group, kind, rest = topic.split("/", 3)
    return f"{namespace}/{group}/{kind[0]}DATA/{rest}"


def whole_node(topic_filter: str) -> str:
    """Widen a filter to all that its nodes send, since births, deaths and sequence numbers are on other topics."""
    levels = topic_filter.split("/")
    if levels[0] != NAMESPACE or len(levels) < 4:
        return topic_filter
    return f"{NAMESPACE}/{levels[1]}/+/{'' if levels[3] == '#' else levels[3] + '/'}#"
