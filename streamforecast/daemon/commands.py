"""What a user can ask of a stream: accept the present as normal, mute it, or reset it after maintenance."""

import json
from datetime import timedelta
from typing import Any, NamedTuple

from streamforecast.streams import parse_duration

ACTIONS = ("accept", "mute", "unmute", "reset")
FORGET = "forget"  # It is no entry of a stream, and the page does not offer it.
_MAX_PAYLOAD_BYTES = 1000


class Command(NamedTuple):
    action: str
    seconds: float | None = None


def make_command(action: Any, span: str | float | timedelta | None = None) -> Command:
    if action not in ACTIONS:
        raise ValueError(f"the action must be one of {', '.join(ACTIONS)}")
    if action == "unmute":
        return Command("mute", 0.0)
    if action != "mute":
        return Command(action)
    if span is None:
        raise ValueError("say how long to mute the stream, such as '2h'")
    return Command("mute", parse_duration(span))


def read_command(payload: bytes) -> Command:
    """`accept`, `mute 2h`, or `{"action": "mute", "for": "2h"}`."""
    if len(payload) > _MAX_PAYLOAD_BYTES:
        raise ValueError("this is too long for a command")
    text = payload.decode().strip()
    try:
        fields = json.loads(text) if text.startswith("{") else None
    except RecursionError as error:
        raise ValueError(str(error)) from None
    action, span = text.partition(" ")[::2] if fields is None else (fields.get("action"), fields.get("for"))
    if action != FORGET:
        return make_command(action, None if span == "" else span)
    if span:
        raise ValueError("forget takes its stream or pattern from the topic, and nothing after it")
    return Command(FORGET)
