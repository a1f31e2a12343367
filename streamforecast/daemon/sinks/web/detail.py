"""All that the page draws of one stream."""

import math
from functools import lru_cache, partial
from typing import Literal

import numpy as np
import orjson
import pydantic

from streamforecast.daemon.sinks.base import Json
from streamforecast.daemon.sinks.web.series import Series, points
from streamforecast.daemon.sinks.web.stored import StoredChannels
from streamforecast.daemon.sinks.web.trail import ROWS, Trail
from streamforecast.daemon.storage.alert_log import AlertLog, Span
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.workers.stream import Stream

CHANNELS_A_PAGE = 12
CACHED_PAGES = 4  # Each takes up to 11 MB for 100,000 rows.
ALERT_MARGIN_ROWS = 60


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
        names, units = _names(stream, message), stream.units
        pages = max(math.ceil(len(names) / CHANNELS_A_PAGE), 1)
        page = min(
            asked.page or 1 + (names.index(asked.channel) if asked.channel in names else 0) // CHANNELS_A_PAGE, pages
        )
        chosen = tuple(names[(page - 1) * CHANNELS_A_PAGE :][:CHANNELS_A_PAGE])
        series = (stored := self._stored(stream, chosen)).series()
        now = message.get("channels", {})
        channels = [
            {"name": name, "unit": units.get(name), "rate": name in stored.rates, **now.get(name, {})}
            for name in chosen
        ]
        about = {"name": stream.name, "page": page, "pages": pages, "channels": channels}
        about |= {key: message.get(key) for key in ("period_seconds", "level")}
        if series is None:
            return about

        horizon = max((len(channel["point"]) for channel in now.values()), default=0)
        spans = self._log.spans(stream.id, series.timed, asked.alert)
        shown = _window(series, asked, spans, max(ROWS, 3 * horizon))
        drawn = points(shown)
        for c, channel in enumerate(channels):
            channel.setdefault("value", float(series.values[-1, c]))
            channel["readings"] = drawn.mean[c]
            channel["past"] = trail.forecasts(channel["name"], asked.lead, drawn.steps)
            if drawn.lower is not None and drawn.upper is not None:
                channel["spread"] = {"lower": drawn.lower[c], "upper": drawn.upper[c]}
        experts = list(message.get("weights") or ())
        sources = trail.series("sources", min(len(message.get("sources") or ()), CHANNELS_A_PAGE), drawn.steps)
        weights = trail.series("weights", len(experts), drawn.steps)
        ahead = _ahead(series, message, horizon)
        end = math.inf if shown.x[-1] == series.x[-1] else shown.x[-1]
        return about | {
            "timed": series.timed,
            "horizon": horizon,
            "x": drawn.x,
            "reach": [series.x[0], max([series.x[-1], *ahead])],
            "ahead": ahead if end == math.inf else [],
            "spans": [span._asdict() for span in spans if span.end >= shown.x[0] and span.start <= end],
            "sources": list(sources) if np.isfinite(sources).any() else [],
            "weights": list(zip(experts, weights, strict=True)) if np.isfinite(weights).any() else [],
        }


def _names(stream: Stream, message: Json) -> list[str]:
    """As the config names them now, which the last forecast may not."""
    rename = stream.setup.settings.rename
    return list(dict.fromkeys(rename.get(name, name) for name in stream.channels) or message.get("channels", ()))


def _window(series: Series, asked: Selection, spans: list[Span], latest_rows: int) -> Series:
    if asked.start is not None and asked.end is not None:
        return series.between(*sorted((asked.start, asked.end)))
    if span := next((span for span in spans if span.id == asked.alert), None):
        return series.between(
            span.start, span.end, max(ALERT_MARGIN_ROWS, len(series.between(span.start, span.end).x) // 2)
        )
    if asked.last is None:
        return series.take(slice(-latest_rows, None))
    return series if asked.last == "all" else series.between(series.x[-1] - asked.last, math.inf, 0)


def _ahead(series: Series, message: Json, horizon: int) -> list[float]:
    """The x of the last steps of the forecast: those that no row has come for since it was made."""
    if not horizon or not series.steps[-1] >= message["row"]:
        return []
    spacing = (message["period_seconds"] if series.timed else 1) or series.spacing
    return (series.x[-1] + spacing * np.arange(1, horizon + 1 - (series.steps[-1] - message["row"]))).tolist()
