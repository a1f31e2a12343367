"""Readings in, rows on a time grid out; and the pipeline that replay, backtest and the daemon share."""

from streamforecast.core.durations import format_duration, parse_duration
from streamforecast.streams.assembler import Assembler
from streamforecast.streams.durations import target_times
from streamforecast.streams.export import replayable_times
from streamforecast.streams.grid import Row
from streamforecast.streams.messages import alert_message, forecast_json, forecast_message
from streamforecast.streams.outputs import AlertEvent, Result, Step
from streamforecast.streams.pipeline import Pipeline
from streamforecast.streams.settings import StreamSettings

__all__ = [
    "AlertEvent",
    "Assembler",
    "Pipeline",
    "Result",
    "Row",
    "Step",
    "StreamSettings",
    "alert_message",
    "forecast_json",
    "forecast_message",
    "format_duration",
    "parse_duration",
    "replayable_times",
    "target_times",
]
