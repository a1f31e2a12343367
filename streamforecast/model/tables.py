"""Rows from a DataFrame or an array, and a forecast as a DataFrame or a chart."""

from __future__ import annotations

from collections.abc import Sequence
from datetime import UTC, datetime, tzinfo
from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from streamforecast.core.durations import DAY, MONTH, advance
from streamforecast.core.kernel import Array
from streamforecast.extras import require_extra

if TYPE_CHECKING:
    from streamforecast.model.forecast import Forecast

SLACK = 0.1  # How far a time may be off its step, in periods. Months and days differ in length by less.
COLOUR, BAND_COLOUR, PAST_COLOUR = "#1f6feb", "rgba(31, 111, 235, 0.2)", "#57606a"


class TimedRows(NamedTuple):
    rows: Array
    steps: Array  # Counted from the model's next step.
    times: dict[int, datetime]  # By step: of the first row, the last, and any that may be off the beat.
    period: float | None


def read_rows(
    data: Any, columns: tuple[str, ...], period: float | None, last: datetime | None, zone: tzinfo | None
) -> TimedRows:
    """`last` is the time of the model's last step, and `zone` its calendar's. Raises before anything is learned."""
    frame = pd.DataFrame(data)
    if isinstance(frame.columns, pd.RangeIndex) or (isinstance(data, pd.Series) and len(columns) == 1):
        if frame.shape[1] != len(columns):
            raise ValueError(f"rows need {len(columns)} values, one for each channel and input, not {frame.shape[1]}")
    elif lacking := [name for name in columns if name not in frame]:
        raise ValueError(f"there is no column {lacking[0]!r}; there are {', '.join(map(str, frame.columns)):.300}")
    elif (frame := frame[list(columns)]).columns.has_duplicates:
        raise ValueError(f"column {frame.columns[frame.columns.duplicated()][0]!r} is named twice")
    if frame.empty:
        raise ValueError("there are no rows to learn")
    rows = frame.to_numpy(float, na_value=np.nan)
    index = frame.index.to_timestamp() if isinstance(frame.index, pd.PeriodIndex) else frame.index
    if not isinstance(index, pd.DatetimeIndex):
        return TimedRows(rows, np.arange(len(rows)), {}, period)
    if index.tz is None:
        index = index.tz_localize(zone or UTC, ambiguous="infer")
    index = index.tz_convert(zone or index.tz)
    seconds = _seconds(index)
    period = period or _usual(np.diff(seconds))
    gaps = np.diff(seconds, prepend=last.timestamp() if last else seconds[0] - (period or 1)) / (period or 1)
    if not (even := (gaps > 0.5) & (np.abs(gaps - gaps.round()) <= SLACK)).all():
        raise ValueError(
            f"the row of {index[even.argmin()]} does not come a whole number of periods after the one before: "
            "sort and resample the frame, and leave out what the model has learned already"
        )
    steps = gaps.round().astype(np.int64).cumsum() - 1
    dated = (np.abs(gaps - gaps.round()) * (period or 0) > 1e-7) | (
        not period or period % DAY == 0 or period % MONTH == 0
    )
    dated[[0, -1]] = True
    return TimedRows(rows, steps, dict(zip(steps[dated].tolist(), index[dated].to_pydatetime(), strict=True)), period)


def by_step(plan: Any, time: datetime | None, period: float | None, horizon: int) -> Any:
    """A plan that has times, on the steps after `time`. Any other is by step already."""
    if not (time and period and isinstance(getattr(plan, "index", None), pd.DatetimeIndex) and len(plan)):
        return plan
    frame = pd.DataFrame(plan).sort_index()
    times = pd.DatetimeIndex([advance(time, period, step + 1) for step in range(horizon)])
    given, wanted = _seconds(frame.index), _seconds(times if frame.index.tz else times.tz_localize(None))
    covered = np.abs(wanted - wanted.clip(given[0], given[-1])) <= SLACK * period
    if not covered.any():
        raise ValueError(
            f"the plan runs from {frame.index[0]} to {frame.index[-1]}, and the forecast from {times[0]} to "
            f"{times[-1]}: to take its rows as the next steps all the same, pass plan.to_numpy()"
        )
    columns = frame.to_numpy(float, na_value=np.nan).T
    columns = np.array([np.where(covered, np.interp(wanted, given, column), np.nan) for column in columns])
    return columns[0] if plan.ndim == 1 else dict(zip(frame.columns, columns, strict=True))


def _seconds(index: pd.DatetimeIndex) -> Array:
    return np.asarray((index - pd.Timestamp(0, tz=UTC if index.tz else None)).total_seconds())


def _usual(intervals: Array) -> float | None:
    if not len(intervals) or not (usual := float(np.median(intervals))) > 0:
        return None
    months = round(usual / MONTH)
    by_month = months and abs(usual - months * MONTH) < 3 * DAY and intervals.max() - intervals.min() > DAY / 2
    return months * MONTH if by_month else round(usual, 6)


def later_inputs(table: TimedRows, row: int, inputs: int, horizon: int, ahead: Array) -> Array:
    """The plan of a row: the inputs of the rows after it, and beyond the last those of `ahead`."""
    plan, step = np.full((horizon, inputs), np.nan), table.steps[row]
    later = slice(row + 1, np.searchsorted(table.steps, step + horizon, "right"))
    plan[table.steps[later] - step - 1] = table.rows[later, -inputs:]
    beyond = plan[table.steps[-1] - step :]
    beyond[:] = ahead[: len(beyond)]
    return plan


def to_frame(forecast: Forecast, quantiles: Sequence[float]) -> pd.DataFrame:
    steps, channels = np.arange(1, len(forecast.point) + 1), len(forecast.channels)
    parts = {"point": forecast.point, "lower": forecast.lower, "upper": forecast.upper}
    if len(quantiles):
        parts |= {f"q{share:g}": values for share, values in zip(quantiles, forecast.quantiles(quantiles), strict=True)}
    frame = pd.DataFrame(
        {"channel": np.repeat(forecast.channels, len(steps)), "step": np.tile(steps, channels)}
        | {name: values.T.ravel() for name, values in parts.items()}
    )
    if forecast.times is None:
        return frame.set_index("step")
    return frame.set_axis(pd.DatetimeIndex(forecast.times * channels, name="time"))


def plot(forecast: Forecast, past: pd.DataFrame | None) -> Any:
    require_extra("charts")
    from plotly.subplots import make_subplots

    figure = make_subplots(len(forecast.channels), shared_xaxes=True)
    for row, (name, own) in enumerate(to_frame(forecast, ()).groupby("channel", sort=False), 1):
        shared = {"row": row, "col": 1, "mode": "lines", "showlegend": False}
        if past is not None:
            times = _past_axis(past.index, forecast.time)
            figure.add_scatter(x=times, y=past[name], name="reading", line_color=PAST_COLOUR, **shared)
        shared["x"] = own.index
        figure.add_scatter(y=own["upper"], name="upper", line_width=0, **shared)
        figure.add_scatter(y=own["lower"], name="lower", line_width=0, fill="tonexty", fillcolor=BAND_COLOUR, **shared)
        figure.add_scatter(y=own["point"], name="forecast", line_color=COLOUR, **shared)
        figure.update_yaxes(title_text=escape(str(name)), row=row, col=1)
    height = max(360, 220 * len(forecast.channels))
    return figure.update_layout(template="plotly_white", hovermode="x unified", height=height)


def _past_axis(index: pd.Index, now: datetime | None) -> Any:
    if now is None:
        return np.arange(1 - len(index), 1)
    if not isinstance(index, pd.DatetimeIndex):
        raise ValueError("this forecast has times, so the past needs a DatetimeIndex")
    return index.tz_convert(now.tzinfo) if index.tz else index
