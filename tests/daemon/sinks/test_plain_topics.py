from streamforecast_connectors.payloads import Decoder

from tests.fixtures.daemons import START
from tests.fixtures.mosquitto import wait_until


def test_the_chosen_streams_get_a_topic_for_each_number(make_daemon, mosquitto):
    client = mosquitto.client("site/plain/#")
    keys = {"prefix": "site", "plain_topics": ["tank#1"], "limits": {"in/flow": {"high": 5}}, "period": "1m"}
    with make_daemon(broker=mosquitto.url, **keys) as daemon:
        daemon.wait_ready(60)
        for step, value in enumerate([1.0, 2.0, 9.5, 9.5, 9.5]):
            for stream in ("other", "tank#1"):
                daemon.feed(stream, {"in/flow": value}, time=START + 60 * step)
        wait_until(lambda: len(client.payloads("site/plain/+/+/point")) == 5)
        wait_until(lambda: client.payloads("site/plain/+/open_alerts")[-1] == b"1")
    assert {message.topic.split("/")[2] for message in client.messages} == {"tank%231"}
    assert client.payloads("site/plain/tank%231/in%2Fflow/next") == [b"1.0", b"2.0", b"9.5", b"9.5", b"9.5"]
    assert not any(Decoder().decode(message.topic, message.payload).readings for message in client.messages)
