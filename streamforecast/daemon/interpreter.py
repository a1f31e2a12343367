"""What an MQTT message means for the streams: readings, a device going offline, or a command."""

from streamforecast_connectors.home_assistant import BIRTH_TOPIC
from streamforecast_connectors.mqtt import Message, unescape

from streamforecast.daemon.commands import read_command
from streamforecast.daemon.config import Config
from streamforecast.daemon.intake import Event, Intake
from streamforecast.daemon.sources.routing import Router
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.vitals import Vitals

_FIRST_DEVICE = "first device on "


class Interpreter:
    def __init__(self, config: Config, router: Router, intake: Intake, journal: Journal, vitals: Vitals) -> None:
        self._router, self._intake, self._vitals = router, intake, vitals
        self._journal, self._most_topics = journal, config.capacity.channels
        self._first_devices = journal.facts(_FIRST_DEVICE)
        router.decoder.first_device = self._first_device
        self._commands = f"{config.prefix}/command/" if config.mqtt.commands else None
        self.home_assistant_starts = 0
        own = {f"{self._commands}#": config.mqtt.commands, BIRTH_TOPIC: config.home_assistant}
        self.own_filters = [text for text, wanted in own.items() if wanted]

    def events(self, message: Message, receipt: int | None) -> list[Event]:
        """Raises only OSError: whatever is wrong with the message is counted and logged."""
        if (message.topic, message.payload) == (BIRTH_TOPIC, b"online"):
            self.home_assistant_starts += 1
        try:
            if self._commands and message.topic.startswith(self._commands):
                return self._command(message, unescape(message.topic.removeprefix(self._commands)), receipt)
            return self._readings(message, receipt)
        except OSError:
            raise
        except Exception as error:
            text = f"bad message on {message.topic!r}: {error}"
            self._vitals.complain("bad_messages", text, key=message.topic, exc_info=not isinstance(error, ValueError))
            return []

    def _first_device(self, topic: str, device: str) -> str:
        """This decides which stream a reading goes to, so it must outlast a restart."""
        if topic not in self._first_devices and len(self._first_devices) < self._most_topics:
            self._journal.set_fact(_FIRST_DEVICE + topic, device)
            self._first_devices[topic] = device
        return str(self._first_devices.get(topic, device))

    def _command(self, message: Message, name: str, receipt: int | None) -> list[Event]:
        if message.retained:
            raise ValueError("a retained command would be repeated at every start, so it is not obeyed")
        action, seconds = read_command(message.payload)
        return [Event(self._intake.find(name), action, message.arrival, seconds, receipt)]

    def _readings(self, message: Message, receipt: int | None) -> list[Event]:
        decoded, readings = self._router.route(message.topic, message.payload, message.retained, message.arrival)
        if decoded.bad and not readings:
            raise ValueError(decoded.ignored)
        events = list(self._intake.offline(decoded.offline, message.arrival, receipt)) if decoded.offline else []
        for routed in readings:
            try:
                if event := self._intake.admit(routed, message.arrival, receipt):
                    events.append(event)
            except ValueError as error:
                self._vitals.complain("refused_readings", f"refused on {message.topic!r}: {error}", key=str(error))
        if not events:
            self._vitals.count("ignored_messages")
        return events
