"""What one update of a monitor returns."""

from collections.abc import Mapping
from dataclasses import dataclass

from streamforecast.core.kernel import Array
from streamforecast.model import Forecast
from streamforecast.model.settings import Bounds
from streamforecast.monitor.alerts import Alert
from streamforecast.monitor.table import COVERAGE, CROSSING, CROSSING_STEPS, ESTIMATE, OBSERVED, READING, SKILL, VALUE


@dataclass(eq=False, slots=True)
class Report:
    """What came of one row, as `Monitor.update` returns it. The arrays among its properties are (channels,).

    Attributes
    ----------
    forecast  The model's `Forecast`.
    alerts    The alerts that are open now.
    events    Those that this row closed, escalated or opened.
    limits    (low, high) by channel.
    mode      "warming_up", "muted" or "watching".

    Examples
    --------
    >>> from streamforecast import Forecaster, Monitor
    >>> report = Monitor(Forecaster(["temp"]), limits={"temp": (None, 80)}).update([85])
    >>> report.mode, len(report.opened), report.crossing.tolist()
    ('warming_up', 1, [1.0])
    """

    forecast: Forecast
    alerts: tuple[Alert, ...]
    events: tuple[Alert, ...]
    limits: Mapping[str, Bounds]
    mode: str
    _table: Array

    @property
    def changes(self) -> tuple[Alert, ...]:
        """The alerts that this row opened or closed."""
        return tuple(alert for alert in self.events if alert.closed or not alert.escalated)

    @property
    def opened(self) -> tuple[Alert, ...]:
        return tuple(alert for alert in self.changes if not alert.closed)

    @property
    def closed(self) -> tuple[Alert, ...]:
        return tuple(alert for alert in self.changes if alert.closed)

    @property
    def readings(self) -> Array:
        return self._table[READING]

    @property
    def observed(self) -> Array:
        """The readings in the forecast's units: for a rate, the increase."""
        return self._table[OBSERVED]

    @property
    def estimates(self) -> Array:
        """Each channel's virtual sensor: its value as estimated from the other channels."""
        return self._table[ESTIMATE]

    @property
    def values(self) -> Array:
        """The readings in the forecast's units, with the estimate for a sensor that is missing or stuck."""
        return self._table[VALUE]

    @property
    def crossing(self) -> Array:
        """The probability of being past a limit at some step of the horizon; 1 for a reading that is past it now."""
        return self._table[CROSSING]

    @property
    def crossing_steps(self) -> Array:
        """In how many steps the limit will be crossed, if it is."""
        return self._table[CROSSING_STEPS]

    @property
    def skill(self) -> Array:
        """The share of the last value's recent error that the forecast has saved, one step ahead. 0 is no skill."""
        return self._table[SKILL]

    @property
    def coverage(self) -> Array:
        """The share of recent readings that fell within the interval given one step before."""
        return self._table[COVERAGE]
