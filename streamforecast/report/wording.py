"""Numbers and spans as the terminal and the page both show them."""

from collections.abc import Sequence

from streamforecast.core.durations import DAY, HOUR, MONTH, YEAR

MOST_STEPS = 12  # Columns in a table by time ahead.
MOST_OF_A_UNIT = 120
NEAR = 1.5
_ROUND_SPANS = [
    *(count * unit for unit in (1, 60) for count in (1, 2, 5, 10, 15, 20, 30)),
    *(count * HOUR for count in (1, 2, 3, 4, 6, 8, 12, 18)),
    *(count * DAY for count in (1, 2, 3, 5, 7, 14)),
]
_UNITS = (
    (YEAR, "year", "y"),
    (MONTH, "month", "mo"),
    (DAY, "day", "d"),
    (HOUR, "hour", "h"),
    (60, "minute", "min"),
    (1, "second", "s"),
    (1e-3, "millisecond", "ms"),
)


def counted(number: float, noun: str) -> str:
    return f"{number:,.12g} {noun}{'s' * (number != 1)}"


def time_ahead(steps: int, period: float | None, short: bool = False) -> str:
    """Such as `40 minutes`, or `40 min`. An hour and a half is `90 minutes`."""
    if not period:
        return counted(steps, "step")
    seconds = float(f"{steps * period:.9g}")
    largest, *smaller = [unit for unit in _UNITS if seconds >= unit[0]] or _UNITS[-1:]
    finer = smaller and seconds % largest[0] and seconds / smaller[0][0] <= MOST_OF_A_UNIT
    size, name, sign = smaller[0] if finer else largest
    amount = float(f"{seconds / size:.3g}")
    return f"{amount:g} {sign}" if short else counted(amount, name)


def shown_steps(horizon: int, period: float | None) -> Sequence[int]:
    """Of a long horizon, steps that lie closer together at its start, each at a round time if one is near."""
    if horizon <= MOST_STEPS:
        return range(1, horizon + 1)
    round_steps = [span / period for span in _ROUND_SPANS if period and span % period == 0 and span / period < horizon]
    shown = {1, horizon}
    for k in range(1, MOST_STEPS - 1):
        step = horizon ** (k / (MOST_STEPS - 1))
        near = [other for other in round_steps if 1 / NEAR <= other / step <= NEAR]
        shown.add(round(min(near, key=lambda other: abs(other - step), default=step)))
    return sorted(shown)


def figure(value: float | None, unit: str = "") -> str:
    """Three digits, with no exponent at everyday sizes."""
    if value is None:
        return "-"
    return format(float(f"{value:.3g}"), ",.0f" if 1e3 <= abs(value) < 1e12 else "g") + unit


def share(value: float | None) -> str:
    return "-" if value is None else f"{round(100 * value):,}%"
