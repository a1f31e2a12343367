"""Where forecasts and alerts go. A sink is a file here and a line in this table."""

from collections.abc import Callable

from streamforecast.daemon.config import Config

# "module:class" in this package, and whether a config asks for it. A module is imported only if it does.
SINKS: dict[str, Callable[[Config], object]] = {
    "mqtt:MqttSink": lambda config: config.broker,
    "callbacks:ForecastCallbackSink": lambda config: True,
    "callbacks:AlertCallbackSink": lambda config: True,
    "home_assistant:HomeAssistantSink": lambda config: config.broker and config.home_assistant,
    "plain_topics:PlainTopicsSink": lambda config: config.broker and config.plain_topics,
    "influxdb:InfluxDbSink": lambda config: config.influxdb,
    "notifications:NotificationSink": lambda config: config.notify,
    "web:WebSink": lambda config: config.web.enabled,
}
