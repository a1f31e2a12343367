"""The daemon's status and each stream's health, in Prometheus' terms."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from streamforecast.daemon.sinks.base import Json
from streamforecast.daemon.sinks.plain_topics import single_numbers
from streamforecast.monitor import KINDS

PER_STREAM = {
    "skill": "Share of the last value's recent one-step error that the forecast saves",
    "coverage": "Share of recent readings inside the one-step interval",
    "age_seconds": "Seconds since the last forecast",
    "steps_seen": "Rows with a reading that the model has taken",
}
PER_CHANNEL = {
    "next": "The forecast for one step ahead",
    "point": "The forecast for the end of the horizon",
    "lower": "The lower end of that forecast's interval",
    "upper": "The upper end of that forecast's interval",
    "crossing_probability": "The probability of passing a limit within the horizon",
}


@dataclass
class Metrics:
    status: Json
    streams: list[Json]
    forecasts: Iterable[Json]

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("streamforecast_healthy", "1 if /healthz is 200", self.status["healthy"])
        for name, count in self.status["counters"].items():
            yield CounterMetricFamily(f"streamforecast_{name}", name.replace("_", " "), count)
        for name, value in self.status["gauges"].items():
            yield GaugeMetricFamily(f"streamforecast_{name}", name.replace("_", " "), value)

        kinds = Counter(kind for stream in self.streams for kind in stream["alerts"])
        yield _gauges("open_alerts", "Alerts open now", "kind", {kind: kinds[kind] for kind in KINDS})
        counts = {stream["name"]: len(stream["alerts"]) for stream in self.streams}
        yield _gauges("stream_open_alerts", "Alerts open now", "stream", counts)
        for key, meaning in PER_STREAM.items():
            yield _gauges(f"stream_{key}", meaning, "stream", {stream["name"]: stream[key] for stream in self.streams})

        families = {
            key: GaugeMetricFamily(f"streamforecast_forecast_{key}", meaning, labels=["stream", "channel"])
            for key, meaning in PER_CHANNEL.items()
        }
        for message in self.forecasts:
            for name, channel in message["channels"].items():
                for key, number in single_numbers(channel).items():
                    families[key].add_metric([message["stream"], name], number)
        yield from families.values()


def _gauges(name: str, meaning: str, label: str, values: Json) -> Metric:
    family = GaugeMetricFamily(f"streamforecast_{name}", meaning, labels=[label])
    for key, value in values.items():
        if value is not None:
            family.add_metric([key], value)
    return family
