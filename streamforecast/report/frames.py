"""Backtests of a DataFrame or an array."""

import os
import warnings
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from typing import Any

import numpy as np
import pandas as pd
from streamforecast_connectors.files.columns.entities import takes_turns
from streamforecast_connectors.files.columns.sentinels import SentinelCounter
from streamforecast_connectors.files.vocabulary import VAGUE, names_entity, names_time
from streamforecast_connectors.reading import Reading

from streamforecast.report.assets import plotly_script
from streamforecast.report.forecast_log import ForecastLog
from streamforecast.report.page import Charted, write_page
from streamforecast.report.run import Backtest
from streamforecast.report.trace import Trace
from streamforecast.streams import StreamSettings

_CHUNK = 4096  # Rows that are Python objects at a time.


def backtest(
    data: Any,
    horizon: int | str | timedelta | None = None,
    *,
    report: str | os.PathLike[str] | None = None,
    warm_up: int = 0,
    return_forecasts: bool = False,
    **settings: Any,
) -> Any:
    """Forecast `data` row by row from cold, and score it: one row of the table for each channel and step ahead.

    The table's `attrs["summary"]` holds all that `backtest --json` prints.

    Parameters
    ----------
    data              A DataFrame, a Series, or an array of shape (rows,) or (rows, channels). Times come from the index
                      or from a column of them.
    horizon           Steps to forecast, or a span.
    report            An HTML file to write.
    warm_up           Score only the forecasts made after this many rows.
    return_forecasts  Return a pair: the table, and one of every forecast beside the reading that came.
    settings          A stream's, such as level, period, kinds, limits, inputs and holidays. The future of `inputs` is
                      taken as known, and the table has what each gains.

    Examples
    --------
    >>> scores = backtest(pd.DataFrame({"level": np.arange(40.0)}), horizon=2, experts=["last"])
    >>> scores[["step", "mae"]].to_numpy().tolist()
    [[1.0, 1.0], [2.0, 2.0]]
    """
    if report is not None:
        plotly_script()
    frame, times, notes = _read(data)
    zone = getattr(times, "tz", None)
    settings.setdefault("timezone", getattr(zone, "key", "UTC"))
    settings["horizon"] = horizon
    stream = StreamSettings(**settings)
    _check_names(stream, list(frame.columns))
    dated = isinstance(times, pd.DatetimeIndex)
    run = Backtest("data", stream, (lambda time: _iso(time, zone)) if dated else float, warm_up)
    trace, log = Trace(), ForecastLog()
    observers = [trace.add] * (report is not None) + [log.add] * return_forecasts
    run.run(_readings(frame, times, sentinels := SentinelCounter()), *observers)
    notes += [
        f"{value:g} in {', '.join(channels)} looks like a code for a missing value: if so, replace it with NaN"
        for value, channels in sentinels.likely(run.glitch_counts).items()
    ]

    summary = run.summary(notes, [stream.rename.get(name, name) for name in stream.channels or frame.columns])
    for warning in summary["warnings"]:
        warnings.warn(warning, stacklevel=2)
    if report is not None:
        write_page(report, [Charted(summary, trace.charts(stream))])
    table = pd.DataFrame(
        {"channel": name, **step, **{f"skill_{e}": own["steps"][h]["skill"] for e, own in scores["experts"].items()}}
        for name, scores in summary["channels"].items()
        for h, step in enumerate(scores["steps"])
    )
    table = table.astype(dict.fromkeys(table.columns[3:], float))
    for name, gains in summary["input_gains"].items():
        table[f"gain_{name}"] = table["channel"].map(gains).astype(float)
    table["verdict"] = table["channel"].map({name: scores["verdict"] for name, scores in summary["channels"].items()})
    table.attrs["summary"] = summary
    return (table, log.to_frame(warm_up, times)) if return_forecasts else table


def _check_names(settings: StreamSettings, columns: list[str]) -> None:
    """A stream waits for a channel that its settings name. A table has all its channels, so that is a mistake."""
    lacking = [("inputs", name) for name in settings.inputs if settings.source_of(name) not in columns]
    for key, name in (*settings.unmatched(columns), *lacking):
        raise ValueError(f"{key}: there is no channel {name!r}; there are {', '.join(columns):.300}")


def _readings(frame: pd.DataFrame, times: Any, sentinels: SentinelCounter) -> Iterator[Reading]:
    if isinstance(times, pd.DatetimeIndex):
        times = times.as_unit("us") - pd.Timestamp(0, tz=times.tz and UTC).as_unit("us")
    names, seconds = list(frame.columns), None if times is None else times.total_seconds().to_numpy()
    for start in range(0, len(frame), _CHUNK):
        rows = frame.iloc[start : start + _CHUNK].to_numpy(float, na_value=float("nan")).tolist()
        stamps = [None] * len(rows) if seconds is None else seconds[start : start + _CHUNK].tolist()
        for row, time in zip(rows, stamps, strict=True):
            sentinels.watch(values := dict(zip(names, row, strict=True)))
            yield Reading("data", values, time)


def _read(data: Any) -> tuple[pd.DataFrame, Any, list[str]]:
    """The columns of numbers, oldest first; their times, if any; and what was left out."""
    if not isinstance(data, pd.DataFrame | pd.Series | np.ndarray | list | tuple | dict):
        raise TypeError(f"backtest takes a DataFrame or an array, not {type(data).__name__}")
    frame = pd.DataFrame(data).infer_objects().rename(columns=str)
    if frame.columns.has_duplicates:
        raise ValueError(f"column {frame.columns[frame.columns.duplicated()][0]!r} is named twice")
    numbers, times, others = frame.select_dtypes(["number", "bool"], "timedelta"), _as_times(frame.index), []
    for name in frame.columns.difference(numbers.columns, sort=False):
        if times is not None or (times := _as_times(pd.Index(frame[name]))) is None:
            others.append(name)
    _check_wide(frame, numbers)
    if numbers.empty:
        raise ValueError("there is nothing to forecast: the data needs rows, and a column of numbers")
    notes = [f"left out, as they do not hold numbers: {', '.join(others)}"] if others else []
    if times is None and (clock := next(filter(names_time, numbers.columns), None)):
        notes.append(f"{clock} was taken as a channel: if it is the time, convert it with pd.to_datetime")
    if times is not None and not times.is_monotonic_increasing:
        order = times.argsort(kind="stable")
        order = order[times[order].notna()]
        if len(order) < len(times):
            notes.append(f"left out, as they have no time: {len(times) - len(order):,} rows")
        numbers, times = numbers.iloc[order], times[order]
    return numbers, times, notes


def _check_wide(frame: pd.DataFrame, numbers: pd.DataFrame) -> None:
    """The rows of several sensors must not pass for one channel."""
    for name in filter(names_entity, frame.columns):
        named = name not in numbers and (frame[name].value_counts() > 1).sum() > 1 and not VAGUE.fullmatch(name.lower())
        if named or takes_turns(frame[name].head(_CHUNK).astype(str).tolist()):
            raise ValueError(
                f"column {name} names several sensors: give each a column, as with "
                f"`data.pivot(index=TIME, columns={name!r}, values=VALUE)`, or drop it to take them as one"
            )


def _as_times(index: pd.Index) -> Any:
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex | pd.TimedeltaIndex):
        return index
    if index.inferred_type not in ("string", "date", "datetime"):
        return None
    times = pd.to_datetime(index, format="ISO8601", utc=True, errors="coerce")
    return times if times.notna().sum() > 0.9 * index.notna().sum() else None


def _iso(time: float, zone: tzinfo | None) -> str:
    moment = datetime.fromtimestamp(0, UTC) + timedelta(seconds=time)
    return (moment.astimezone(zone) if zone else moment.replace(tzinfo=None)).isoformat()
