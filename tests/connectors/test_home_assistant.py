import json
import re

import jinja2
import pytest
from streamforecast_connectors import home_assistant
from streamforecast_connectors.home_assistant import Discovery
from streamforecast_connectors.mqtt import Broker, Connection
from streamforecast_connectors.payloads import Decoder


def forecast(channels, stream="plant/boiler", alerts=()):
    return {
        "stream": stream,
        "time": "2026-03-10T08:00:00+00:00",
        "period_seconds": 60.0,
        "alerts": list(alerts),
        "channels": {name: {"point": point, "lower": point, "upper": point} for name, point in channels.items()},
    }


def alert(number, kind, closed=None):
    return {"stream": "plant/boiler", "id": number, "kind": kind, "closed": closed, "message": f"alert {number}"}


class Home:
    """Reads the broker's messages as Home Assistant would."""

    def __init__(self, mosquitto, connection):
        self.listener, self.connection = mosquitto.client("#"), connection
        self.discovery = Discovery(connection, "site", ["limit", "stuck"], lambda stream, channels: ["old", *channels])
        self.marks = 0

    def messages(self):
        self.marks += 1
        self.connection.publish("mark", "")
        self.listener.wait_for("mark", self.marks)
        return [(message.topic, message.payload) for message in self.listener.messages if message.topic != "mark"]

    def entities(self):
        """Each entity's config, with its `state` and `attributes`, by device and name."""
        latest = {topic: json.loads(payload) for topic, payload in self.messages()}
        entities = {}
        for topic, config in latest.items():
            if not topic.startswith("homeassistant/"):
                continue
            assert re.fullmatch(r"homeassistant/device/[a-zA-Z0-9_-]+/config", topic)
            assert config["origin"]["name"] and config["device"]["identifiers"]
            assert config["availability_topic"] == "site/status"
            for entity in config["components"].values():
                if entity.keys() == {"platform"}:
                    continue
                content = latest[entity["state_topic"]]
                state = jinja2.Template(entity["value_template"]).render(value_json=content)
                template = entity.get("json_attributes_template", "{{ value_json | tojson }}")
                attributes = json.loads(jinja2.Template(template).render(value_json=content))
                entities[config["device"]["name"], entity["name"]] = entity | {"state": state, "attributes": attributes}
        return entities


@pytest.fixture
def home(mosquitto):
    with Connection(Broker.from_url(mosquitto.url)) as connection:
        yield Home(mosquitto, connection)


def test_a_forecast_becomes_a_sensor(home):
    home.discovery.forecast(forecast({"flow": [1.0, 2.5], "new": [None, None]}), {"flow": "l/s"})
    entities = home.entities()
    flow = entities["plant/boiler", "flow forecast"]
    assert (flow["platform"], flow["state"], flow["unit_of_measurement"]) == ("sensor", "2.5", "l/s")
    assert (flow["attributes"]["seconds_ahead"], flow["attributes"]["path"]) == (120, [1.0, 2.5])
    assert not flow.keys() & {"device_class", "state_class"}
    assert entities["plant/boiler", "new forecast"]["state"] == "None"
    assert entities["plant/boiler", "new forecast"]["state_class"] == "measurement"  # With no unit, it would be text.


def test_any_names_stay_text_and_get_ids_of_their_own(home):
    names = ["a b", "a/b", "温度", "湿度", "'] }}{{ 7 * 7 }}", "alert"]
    for stream in names:
        home.discovery.forecast(forecast({name: [float(index)] for index, name in enumerate(names)}, stream))
    entities = home.entities()
    assert len({entity["unique_id"] for entity in entities.values()}) == len(names) * (len(names) + 3)
    assert [entities["温度", f"{name} forecast"]["state"] for name in names] == [f"{index}.0" for index in range(6)]


def test_a_long_horizon_fits_the_recorder(home):
    home.discovery.forecast(forecast({"flow": [-step / 7 for step in range(1, 1001)]}))
    attributes = home.entities()["plant/boiler", "flow forecast"]["attributes"]
    assert len(json.dumps(attributes)) < 16_384
    assert attributes["path"] == pytest.approx([-step / 7 for step in attributes["path_steps"]])
    assert attributes["path_steps"][-1] == 1000


def test_forecasts_are_throttled_and_the_last_is_not_forgotten(home, monkeypatch):
    monkeypatch.setattr(home_assistant, "THROTTLE_SECONDS", 1e6)
    for step in range(50):
        home.discovery.forecast(forecast({"flow": [float(step)]}))
    home.discovery.tick()
    assert len(home.messages()) == 3
    monkeypatch.setattr(home_assistant, "THROTTLE_SECONDS", 0)
    home.discovery.tick()
    assert home.entities()["plant/boiler", "flow forecast"]["state"] == "49.0"


def test_problem_sensors_follow_the_alerts_at_once(home):
    def states():
        entities = home.entities()
        assert entities["plant/boiler", "Alert"]["device_class"] == "problem"
        return [entities["plant/boiler", name]["state"] for name in ("Alert", "Limit alert", "Stuck alert")]

    home.discovery.forecast(forecast({"flow": [1.0]}))
    assert states() == ["OFF", "OFF", "OFF"]
    home.discovery.alert(alert(1, "stuck"))
    home.discovery.alert(alert(2, "stuck"))
    home.discovery.alert(alert(1, "stuck", "recovered"))
    assert states() == ["ON", "OFF", "ON"]
    assert home.entities()["plant/boiler", "Alert"]["attributes"]["messages"] == ["alert 2"]
    home.discovery.alert(alert(2, "stuck", "recovered"))
    assert states() == ["OFF", "OFF", "OFF"]
    home.discovery.forecast(forecast({"flow": [1.0]}, alerts=["limit"]))  # Opened before a restart.
    assert states() == ["ON", "ON", "OFF"]


def test_devices_are_retained_announced_again_and_never_taken_for_readings(home, mosquitto):
    home.discovery.forecast(forecast({"flow": [1.0]}))
    home.discovery.announce()
    messages = home.messages()
    assert sum(topic.endswith("/config") for topic, _ in messages) == 2
    assert mosquitto.client("#").wait_for("#", 3)
    assert not any(Decoder().decode(topic, payload).readings for topic, payload in messages)
    entity_id = home.entities()["plant/boiler", "flow forecast"]["default_entity_id"]
    assert entity_id == "sensor.streamforecast_plant_boiler_flow_forecast"
    assert not Decoder().decode(f"statestream/{entity_id.replace('.', '/')}/state", b"1.0").readings


def test_a_meter_keeps_its_last_digits_and_a_name_its_letters(home):
    home.discovery.forecast(forecast({"energy": [123456789.25]}, stream="Küche"))
    entity = home.entities()["Küche", "energy forecast"]
    assert entity["state"] == "123456789.25"
    assert entity["default_entity_id"] == "sensor.streamforecast_küche_energy_forecast"


def test_a_device_is_removed_before_its_states(home):
    home.discovery.remove("plant/boiler", lambda: None)
    cleared = [topic.rpartition("/")[2] for topic, payload in home.messages() if not payload]
    assert cleared == ["config", "forecasts", "alerts"]
