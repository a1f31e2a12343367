"""Readings in, rows on a time grid out; and the pipeline that replay, backtest and the daemon share."""

from streamforecast.core.durations import format_duration, parse_duration
from streamforecast.streams.messages import alert_message, forecast_json, forecast_message
from streamforecast.streams.outputs import AlertEvent, Result, Step
from streamforecast.streams.past import Block, replayable_times
from streamforecast.streams.pipeline import Pipeline
from streamforecast.streams.settings import StreamSettings
from streamforecast.streams.timing.assembler import NOTES, Assembler
from streamforecast.streams.timing.grid import Row
from streamforecast.streams.timing.lattice import target_times

__all__ = [
    "NOTES",
    "AlertEvent",
    "Assembler",
    "Block",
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
