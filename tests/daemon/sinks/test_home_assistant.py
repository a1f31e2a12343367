import json

from tests.fixtures.mosquitto import wait_until


def test_units_come_from_the_table_or_the_config_and_a_renamed_channel_loses_its_entity(make_daemon, mosquitto):
    client = mosquitto.client("homeassistant/device/#")

    def sensors(**keys):
        client.messages.clear()
        with make_daemon(broker=mosquitto.url, topics="zigbee2mqtt/#", home_assistant=True, **keys) as daemon:
            daemon.wait_ready(60)
            client.publish("zigbee2mqtt/hall", '{"temperature": 20, "humidity": 40}')
            config = json.loads(wait_until(client.payloads)[-1])
        return {key[:-11]: entity for key, entity in config["components"].items() if entity["platform"] == "sensor"}

    first = sensors(units={"humidity": "%rH"})
    assert {name: entity["unit_of_measurement"] for name, entity in first.items()} == {
        "temperature": "°C",
        "humidity": "%rH",
    }
    second = sensors(rename={"temperature": "air"})
    assert (second["temperature"], second["air"]["unit_of_measurement"]) == ({"platform": "sensor"}, "°C")
