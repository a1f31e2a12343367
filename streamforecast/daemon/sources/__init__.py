"""Where readings come from. A source is a file here and a line in this table."""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from streamforecast.daemon.config import Config

# "module:class" in this package, and whether a config asks for it. A module is imported only if it does.
SOURCES: dict[str, Callable[["Config"], object]] = {
    "mqtt:MqttSource": lambda config: config.broker,
}
