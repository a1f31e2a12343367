"""Online forecasts and alerts for sensor feeds."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamforecast.daemon import Daemon as Daemon
    from streamforecast.model import Expert as Expert
    from streamforecast.model import Forecast as Forecast
    from streamforecast.model import Forecaster as Forecaster
    from streamforecast.monitor import Alert as Alert
    from streamforecast.monitor import Monitor as Monitor
    from streamforecast.report.frames import backtest as backtest

# Imported on first use, so that `--help` does not wait for Numba.
_HOMES = {
    "Alert": "monitor",
    "Daemon": "daemon",
    "Expert": "model",
    "Forecast": "model",
    "Forecaster": "model",
    "Monitor": "monitor",
    "backtest": "report.frames",
}
__all__ = list(_HOMES)


def __dir__() -> list[str]:
    return list({*globals(), *_HOMES})


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
