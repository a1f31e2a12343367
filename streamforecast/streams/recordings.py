"""A file on its way into a stream."""

from collections.abc import Iterable
from dataclasses import replace
from datetime import timezone, tzinfo
from typing import Any

from streamforecast_connectors.files import FileOptions, Recording

from streamforecast.streams.settings import StreamSettings


def open_recording(path: str, options: FileOptions, settings: dict[str, Any]) -> Recording:
    """An input, or a channel that is declared a state, may be written as on and off."""
    states = tuple(name for name, kind in settings.get("kinds", {}).items() if kind == "state")
    inputs = tuple(settings.get("inputs", ()))
    channels = tuple(dict.fromkeys([*options.channels, *inputs])) if options.channels else ()
    return Recording(path, replace(options, states=states + inputs, channels=channels))


def stream_settings(recording: Recording, given: dict[str, Any]) -> StreamSettings:
    """What the user gave, over what the file itself says."""
    implied: dict[str, Any] = {
        "period": recording.period,
        "clock": "sequence" if recording.coarse and "period" not in given else None,
        "hold": recording.of_changes or None,
        "timezone": _zone_name(recording.zone),
    }
    try:
        settings = StreamSettings(**implied | given)
    except ValueError as error:
        key, _, cause = str(error).partition(":")
        raise ValueError(f"{_flag(key)}:{cause}") from None
    if not recording.long:
        check_names(settings, recording.value_columns)
    return settings


def check_names(settings: StreamSettings, channels: Iterable[str]) -> None:
    """A misspelt name must not leave a limit unwatched."""
    known = list(channels)
    for name in settings.inputs:
        if name not in known:
            raise ValueError(f"--input {name}: there is no such column. Choose from {', '.join(known[:30])}")
    if known and set(known) <= set(settings.inputs):
        raise ValueError("--input: every column is an input, so nothing is left to forecast")
    for (key, name), nearest in settings.unmatched(known).items():
        choices = f"Did you mean {nearest}? Choose from {', '.join(known[:30])}"
        raise ValueError(f"{_flag(key)} {name}: there is no such channel. {choices}")


def _flag(key: str) -> str:
    singular = key in ("kinds", "limits", "inputs", "alarms", "cycles")
    return "--no-alert" if key == "ignore_alerts" else f"--{key[:-1] if singular else key}"


def _zone_name(zone: tzinfo | None) -> str | None:
    if not isinstance(zone, timezone):
        return getattr(zone, "key", None)
    hours, rest = divmod(zone.utcoffset(None).total_seconds(), 3600)
    return f"Etc/GMT{-hours:+.0f}" if hours and not rest and -12 <= hours <= 14 else "UTC"
