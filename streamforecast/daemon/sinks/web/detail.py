"""All that the page draws of one stream."""

import math
from datetime import datetime
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import orjson
import pydantic
from numpy.typing import NDArray

from streamforecast.daemon.sinks.base import Json
from streamforecast.daemon.sinks.web.series import Points, Series, points
from streamforecast.daemon.sinks.web.stored import StoredChannels
from streamforecast.daemon.sinks.web.trail import ROWS, Trail
from streamforecast.daemon.storage.alert_log import AlertLog, Span
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.workers.stream import Stream

CHANNELS_A_PAGE = 12
CACHED_PAGES = 4  # Each takes up to 11 MB for 100,000 rows.
ALERT_MARGIN_ROWS = 60
_AHEAD = ("point", "lower", "upper", "plan")  # A message has these for each step of the horizon.


class Selection(pydantic.BaseModel, allow_inf_nan=False):
    """The part of the page's address that chooses rows and channels. Places and spans are in the units of x."""

    stream: str
    page: int | None = pydantic.Field(None, ge=1)
    channel: str | None = None  # in place of a page
    start: float | None = pydantic.Field(None, alias="from")
    end: float | None = pydantic.Field(None, alias="to")
    alert: int | None = pydantic.Field(None, ge=0, lt=1 << 63)  # in place of those two,
    last: pydantic.PositiveFloat | Literal["all"] | None = None  # and this in place of that
    lead: Literal["next", "last"] = "last"


class Details:
    """For one thread at a time."""

    def __init__(self, journal: Journal, log: AlertLog) -> None:
        self._log = log
        self._stored = lru_cache(CACHED_PAGES)(partial(StoredChannels, journal))

    def describe(self, stream: Stream, trail: Trail, asked: Selection) -> Json:
        message: Json = orjson.loads(stream.last_known.forecast or b"{}")
        page, pages, names = _page(_names(stream, message), asked)
        stored, units = self._stored(stream, names), stream.units
        now = message.get("channels", {}) | {
            name: {**it, "input": True} for name, it in message.get("inputs", {}).items()
        }
        channels = [
            {"name": name, "unit": units.get(name), "rate": name in stored.rates} | now.get(name, {}) for name in names
        ]
        about = {"page": page, "pages": pages, "channels": channels}
        about |= {key: message.get(key) for key in ("period_seconds", "level")}
        if (series := stored.series()) is None:
            return about

        horizon = max((len(channel["point"]) for channel in message.get("channels", {}).values()), default=0)
        spans = self._log.spans(stream.id, series.timed, asked.alert)
        shown = _window(series, asked, spans, max(ROWS, 3 * horizon))
        drawn, ahead = points(shown), _ahead(series, message, horizon)
        end = _end(series, shown, asked)
        future = [step for step, x in enumerate(ahead) if series.x[-1] < x <= end]
        for c, channel in enumerate(channels):
            channel.setdefault("value", series.values[-1, c])
            channel["readings"] = drawn.mean[c]
            channel["past"] = trail.forecasts(channel["name"], asked.lead, drawn.steps)
            channel["future"] = {part: np.array(channel.pop(part), float)[future] for part in _AHEAD if part in channel}
            if drawn.lower is not None and drawn.upper is not None:
                channel["spread"] = {"lower": drawn.lower[c], "upper": drawn.upper[c]}
        return (
            about
            | _inside(message, trail, drawn)
            | {
                "timed": series.timed,
                "horizon": horizon,
                "x": drawn.x,
                "ahead": ahead[future],
                "reach": [series.x[0], ahead.max(initial=series.x[-1])],
                "spans": [span._asdict() for span in spans if span.end >= shown.x[0] and span.start <= end],
            }
        )


def _names(stream: Stream, message: Json) -> list[str]:
    """The channels and then the inputs, as the config names them now, which the last forecast may not."""
    rename, inputs = stream.setup.settings.rename, message.get("inputs", ())
    heard = dict.fromkeys(rename.get(name, name) for name in stream.channels) or message.get("channels", ())
    return [*(name for name in heard if name not in inputs), *inputs]


def _page(names: list[str], asked: Selection) -> tuple[int, int, tuple[str, ...]]:
    """Its number, the number of pages, and the names on it."""
    pages = max(math.ceil(len(names) / CHANNELS_A_PAGE), 1)
    place = names.index(asked.channel) if asked.channel in names else 0
    page = min(asked.page or 1 + place // CHANNELS_A_PAGE, pages)
    return page, pages, tuple(names[(page - 1) * CHANNELS_A_PAGE :][:CHANNELS_A_PAGE])


def _window(series: Series, asked: Selection, spans: list[Span], latest_rows: int) -> Series:
    if asked.start is not None and asked.end is not None:
        return series.between(min(asked.start, asked.end), max(asked.start, asked.end))
    if span := next((span for span in spans if span.id == asked.alert), None):
        rows = len(series.between(span.start, span.end).x)
        return series.between(span.start, span.end, max(ALERT_MARGIN_ROWS, rows // 2))
    if asked.last is None:
        return series.take(slice(-latest_rows, None))
    return series if asked.last == "all" else series.between(series.x[-1] - asked.last, math.inf, 0)


def _end(series: Series, shown: Series, asked: Selection) -> float:
    """A chart that reaches the newest row goes on into the forecast: the last hour, by no more than an hour."""
    if shown.x[-1] < series.x[-1]:
        return float(shown.x[-1])
    return series.x[-1] + asked.last if isinstance(asked.last, float) and asked.end is None else math.inf


def _ahead(series: Series, message: Json, horizon: int) -> NDArray:
    """The x of each step of the forecast. Rows may have come since it was made."""
    if series.timed and message.get("times"):
        return np.array([datetime.fromisoformat(time).timestamp() for time in message["times"]])
    if not horizon or not series.steps[-1] >= message["row"]:
        return np.empty(0)
    steps = message["row"] - series.steps[-1] + np.arange(1, horizon + 1)
    return series.x[-1] + steps * ((message["period_seconds"] or series.spacing) if series.timed else 1)


def _inside(message: Json, trail: Trail, drawn: Points) -> Json:
    """The separated sources and the experts' weights, if they are known for any of these rows."""
    experts = list(message.get("weights") or ())
    sources = trail.series("sources", min(len(message.get("sources") or ()), CHANNELS_A_PAGE), drawn.steps)
    weights = trail.series("weights", len(experts), drawn.steps)
    return {
        "sources": list(sources) if np.isfinite(sources).any() else [],
        "weights": list(zip(experts, weights, strict=True)) if np.isfinite(weights).any() else [],
    }
