"""Each use of paho's private parts. Run these before allowing a newer paho."""

import socket

import paho.mqtt.client as paho
import pytest
from streamforecast_connectors.mqtt import Broker, Connection

from tests.fixtures.mosquitto import wait_until


def test_a_packet_is_read_in_one_system_call(mosquitto, monkeypatch):
    got, reads, receive = [], [], paho.Client._sock_recv
    device = mosquitto.client()

    def counted(client, size):
        data = receive(client, size)
        if client is not device.paho:
            reads.append(data)
        return data

    with Connection(Broker.from_url(mosquitto.url), ["in"], got.append):
        monkeypatch.setattr(paho.Client, "_sock_recv", counted)
        device.publish("in", "21.5")
        wait_until(lambda: got)
        assert len(reads) == 1


def test_a_packet_of_which_nothing_could_be_sent_is_sent_later(mosquitto, monkeypatch):
    listener, refusals, send = mosquitto.client("out"), [0, 0], paho.Client._sock_send
    with Connection(Broker.from_url(mosquitto.url)) as connection:
        monkeypatch.setattr(
            paho.Client, "_sock_send", lambda client, data: refusals.pop() if refusals else send(client, data)
        )
        connection.publish("out", "1")
        assert connection.flush(60)
        assert (listener.wait_for("out"), refusals, connection.connections) == ([b"1"], [], 1)


@pytest.mark.parametrize("websockets", [False, True])
def test_small_packets_are_sent_at_once(make_mosquitto, websockets):
    with Connection(Broker.from_url(make_mosquitto(websockets=websockets).url)) as connection:
        assert connection._session._socket.getsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY)
