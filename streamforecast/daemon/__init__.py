"""The daemon: sources → journal → workers → sinks. docs/architecture.md follows a reading through it."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamforecast.daemon.daemon import Daemon

__all__ = ["Daemon"]


def __getattr__(name: str) -> Any:
    """Imported on first use, so that reading a config or a journal does not wait for Numba."""
    if name != "Daemon":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from streamforecast.daemon.daemon import Daemon

    return Daemon
