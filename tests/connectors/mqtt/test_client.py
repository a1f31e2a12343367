"""Each use of paho's private parts. Run these before allowing a newer paho."""

import socket
from itertools import pairwise

import paho.mqtt.client as paho
import pytest
from hypothesis import given
from hypothesis import strategies as st
from streamforecast_connectors.mqtt import Broker, Connection
from streamforecast_connectors.mqtt.client import Client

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


@pytest.mark.parametrize("websockets", [False, True])
def test_acknowledgements_in_a_row_are_sent_together(make_mosquitto, monkeypatch, websockets):
    broker, got, sent, send = make_mosquitto(websockets=websockets), [], [], paho.Client._sock_send
    with Connection(Broker.from_url(broker.url), ["in"], got.append, client_id="us") as connection:
        with Connection(Broker.from_url(broker.url)) as device:
            for _ in range(3):
                device.deliver("in", "1")
        wait_until(lambda: len(got) == 3)
        monkeypatch.setattr(paho.Client, "_sock_send", lambda client, data: sent.append(data) or send(client, data))
        with connection._session.client._writing:
            for message in got:
                message.ack()
        wait_until(lambda: sent)
        assert sent == [b"".join(b"\x40\2" + message.packet_id.to_bytes(2) for message in got)]


@pytest.mark.parametrize("flags", [0x30, 0x31, 0x32, 0x3B])
@pytest.mark.parametrize("rest", [b"\0", b"\0\0payload", b"\2\x0b\7payload"])
def test_a_message_is_read_as_paho_reads_it(flags, rest):
    def read(kind):
        client, got = kind(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, manual_ack=True), []
        client.on_message = lambda _client, _data, message: got.append(message)
        client._in_packet |= {"command": flags, "packet": bytearray(b"\0\3a/b" + b"\1\2" * (flags >> 1 & 1) + rest)}
        client._handle_publish()
        [message] = got
        number = getattr(message.properties, "SubscriptionIdentifier", None)
        return message.topic, message.payload, message.mid, message.qos, message.dup, message.retain, number

    assert read(Client) == read(paho.Client)


def reading_from(*pieces):
    """What a client makes of these reads: its last result, and the payloads."""
    client, got = Client(paho.CallbackAPIVersion.VERSION2, protocol=paho.MQTTv5, manual_ack=True), []
    client.on_message = lambda _client, _data, message: got.append(message.payload)
    client._sock, sender = socket.socketpair()
    with client._sock, sender:
        results = [sender.sendall(piece) or client._packet_read() for piece in pieces]
    return results[-1], got


@given(st.lists(st.integers(1, 412), unique=True).map(sorted))
def test_packets_may_be_cut_anywhere(cuts):
    payloads = [b"", b"x" * 200, b"y" * 195]
    data = b"\x30\4\0\1t\0" + b"\x30\xcc\1\0\1t\0" + payloads[1] + b"\x30\xc7\1\0\1t\0" + payloads[2]
    pieces = [data[start:stop] for start, stop in pairwise([0, *cuts, len(data)])]
    assert reading_from(*pieces) == (paho.MQTT_ERR_SUCCESS, payloads)


def test_a_malformed_greeting_is_an_error_of_the_protocol():
    assert reading_from(b"\x20\7\0\0\4\x24\1\x24\1") == (paho.MQTT_ERR_PROTOCOL, [])
