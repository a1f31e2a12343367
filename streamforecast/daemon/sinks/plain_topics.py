"""Publishes one number on each topic, for flows and SCADA tags that would rather not parse JSON."""

from collections import defaultdict

from streamforecast_connectors.mqtt import escape

from streamforecast.daemon.sinks.base import Json, Sink


def single_numbers(channel: Json) -> dict[str, float]:
    """A channel's forecast in a few numbers, of those that are known."""
    numbers = {
        "next": channel["point"][0],
        "point": channel["point"][-1],
        "lower": channel["lower"][-1],
        "upper": channel["upper"][-1],
        "crossing_probability": channel.get("crossing_probability"),
    }
    return {name: number for name, number in numbers.items() if number is not None}


class PlainTopicsSink(Sink):
    durable = False

    def start(self) -> None:
        self._open: defaultdict[str, set[int]] = defaultdict(set)

    def offer(self, forecasts: list[tuple[str, bytes]]) -> list[bytes]:
        return [message for stream, message in forecasts if self._is_chosen(stream)]

    def _is_chosen(self, stream: str) -> bool:
        chosen = self.service.config.plain_topics
        return chosen if isinstance(chosen, bool) else stream in chosen

    def forecast(self, message: Json) -> None:
        stream = message["stream"]
        for name, channel in message["channels"].items():
            level = escape(name).replace("/", "%2F")  # One level, so that it cannot pass for a part of the stream.
            for key, number in single_numbers(channel).items():
                self._publish(stream, f"{level}/{key}", number)
        self._publish(stream, "open_alerts", len(self._open.get(stream, ())))

    def forget(self, stream: str) -> None:
        self._open.pop(stream, None)

    def alert(self, message: Json) -> None:
        if self._is_chosen(stream := message["stream"]):
            (self._open[stream].discard if message["closed"] else self._open[stream].add)(message["id"])
            self._publish(stream, "open_alerts", len(self._open[stream]))

    def _publish(self, stream: str, rest: str, number: float) -> None:
        assert self.service.connection
        self.service.connection.publish(f"{self.service.config.prefix}/plain/{escape(stream)}/{rest}", repr(number))
