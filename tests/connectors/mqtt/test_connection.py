import gc
import logging
import socket
import socketserver
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from streamforecast_connectors.mqtt import PASSWORD_VARIABLE, Broker, BrokerError, Connection, unescape

from tests.fixtures.mosquitto import wait_until


@pytest.fixture
def connect():
    """Starts connections that collect their messages in `.got`."""
    connections = []

    def start(server, *filters, wait=True, **options):
        got = []
        broker = server if isinstance(server, Broker) else Broker.from_url(server.url)
        connection = Connection(broker, filters, options.pop("on_message", got.append), **options)
        connection.got = got
        connections.append(connection)
        connection.start()
        if wait:
            connection.wait_ready(60)
        return connection

    yield start
    for connection in connections:
        connection.stop()


def received(connection, count):
    wait_until(lambda: len(connection.got) >= count)
    return [message.payload for message in connection.got]


@pytest.mark.parametrize("websockets", [False, True])
@pytest.mark.parametrize("tls", [False, True])
def test_each_transport_carries_messages_both_ways(make_mosquitto, connect, monkeypatch, tls, websockets):
    server = make_mosquitto(tls=tls, websockets=websockets, password="s3cret é")
    monkeypatch.setenv(PASSWORD_VARIABLE, "s3cret é")
    connection = connect(Broker.from_url(server.url, username="tester", ca_file=server.ca_file if tls else None), "in")
    other = server.client("out")
    other.publish("in", "1")
    connection.publish("out", "2" * 100_000)
    assert received(connection, 1) == [b"1"]
    assert other.wait_for("out") == [b"2" * 100_000]


@pytest.mark.parametrize("websockets", [False, True])
def test_threads_that_publish_while_messages_arrive_garble_nothing(make_mosquitto, connect, websockets):
    server = make_mosquitto(tls=True, websockets=websockets)
    connection = connect(Broker.from_url(server.url, ca_file=server.ca_file), "in")
    other = server.client("out/#")
    other.paho.on_message = lambda client, _, message: (other.messages.append(message), client.publish("in", "x", 1))
    payloads = [str(number).encode() * (300_000 if number % 10 == 0 else 1) for number in range(40)]

    def publish(topic):
        for payload in payloads:
            connection.publish(topic, payload)
            connection.flush(60)

    with ThreadPoolExecutor() as threads:
        list(threads.map(publish, ["out/a", "out/b"]))
    assert other.wait_for("out/a", 40) == other.wait_for("out/b", 40) == payloads
    assert (len(received(connection, 80)), connection.connections) == (80, 1)


def test_a_wrong_password_says_so_and_is_never_shown(make_mosquitto, connect, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    server = make_mosquitto(password="right")
    with pytest.raises(BrokerError, match="wants a user name and password"):
        connect(server)
    monkeypatch.setenv(PASSWORD_VARIABLE, "hunter2")
    broker = Broker.from_url(server.url, username="tester")
    with pytest.raises(BrokerError, match="wrong user name or password") as error:
        connect(broker)
    assert error.value.refused
    assert "hunter2" not in caplog.text + str(error.value) + repr(broker) + str(broker)


def test_certificates_are_verified_both_ways(make_mosquitto, connect):
    server = make_mosquitto(client_certificates=True)
    identity = {"cert_file": server.cert_file, "key_file": server.key_file}
    with pytest.raises(BrokerError, match=r"not trusted.*CA file"):
        connect(Broker.from_url(server.url, **identity))
    with pytest.raises(BrokerError, match=r"not trusted.*host name"):
        connect(Broker.from_url(f"mqtts://localhost:{server.port}", ca_file=server.ca_file, **identity))
    with pytest.raises(BrokerError, match="client certificate"):
        connect(Broker.from_url(server.url, ca_file=server.ca_file))
    assert connect(Broker.from_url(server.url, ca_file=server.ca_file, **identity)).ready


@pytest.mark.parametrize(
    ("tls", "scheme", "advice"), [(True, "mqtt", "mqtts://"), (False, "mqtts", "TLS port"), (False, "ws", "WebSocket")]
)
def test_the_wrong_scheme_gets_advice(make_mosquitto, connect, tls, scheme, advice):
    server = make_mosquitto(tls=tls)
    with pytest.raises(BrokerError, match=advice):
        connect(Broker.from_url(f"{scheme}://127.0.0.1:{server.port}"))


@pytest.mark.parametrize("version", ["", "?version=3.1.1"])
def test_a_persistent_session_gets_again_just_what_it_did_not_acknowledge(mosquitto, connect, version):
    broker = Broker.from_url(mosquitto.url + version)
    first, device = connect(broker, "in", client_id="me"), mosquitto.client()
    device.publish("in", "stored")
    device.publish("in", "in hand")
    received(first, 2)
    first.got[0].ack()
    first.stop()
    device.publish("in", "while away")
    resumed = []
    second = connect(broker, "in", client_id="me", on_ready=resumed.append)
    assert received(second, 2) == [b"in hand", b"while away"]
    assert second.got[0].dup
    assert wait_until(lambda: resumed) == [True]


def test_a_late_acknowledgement_confirms_nothing_on_the_next_connection(mosquitto, connect):
    connection = connect(mosquitto, "in", client_id="me")
    mosquitto.client().publish("in", "1")
    received(connection, 1)
    mosquitto.restart()
    received(connection, 2)
    connection.got[0].ack()
    connection.stop()
    assert received(connect(mosquitto, "in", client_id="me"), 1) == [b"1"]


def test_filters_of_an_earlier_run_are_dropped(mosquitto, connect):
    connect(mosquitto, "old", "kept", client_id="me").stop()
    connection = connect(mosquitto, "kept", "quiet", client_id="me", old_filters=["old", "kept"])
    device = mosquitto.client()
    device.publish("old", "1")
    device.publish("kept", "2")
    assert received(connection, 1) == [b"2"]
    assert connection.silent_filters == ["quiet"]


@pytest.mark.parametrize("filters", [("a/+/c", "a/b/+"), ("a/#", "a/b/c", "a/+/c")])
@pytest.mark.parametrize("version", ["", "?version=3.1.1"])
def test_overlapping_filters_deliver_once_but_repeats_all_count(mosquitto, connect, filters, version):
    connection, device = connect(Broker.from_url(mosquitto.url + version), *filters), mosquitto.client()
    if "a/#" not in filters:
        device.publish("a/x/y", "between the filters")
    for payload in "1112":
        device.publish("a/b/c", payload)
    assert received(connection, 4) == [b"1", b"1", b"1", b"2"]


def test_a_broker_that_starts_late_gets_the_newest_forecasts_and_every_alert(make_mosquitto, connect):
    server = make_mosquitto()
    listener = server.client("out/#")
    server.stop()
    connection = connect(server, wait=False)
    with pytest.raises(BrokerError, match="cannot reach") as error:
        connection.wait_ready()
    assert not error.value.refused
    delivered = []
    for step in range(500):
        connection.publish(f"out/forecast/{step % 2}", str(step))
        connection.deliver("out/alert", str(step), lambda step=step: delivered.append(step))
    assert (connection.waiting, connection.dropped) == (502, 498)
    server.start()
    assert listener.wait_for("out/alert", 500) == [b"%d" % step for step in range(500)]
    assert listener.payloads("out/forecast/+") == [b"498", b"499"]
    assert connection.flush(60)
    assert delivered == list(range(500))


@pytest.mark.parametrize("qos", [0, 1])
def test_a_burst_arrives_whole_while_connected(mosquitto, connect, qos):
    connection, listener = connect(mosquitto), mosquitto.client("out")
    for step in range(1000):
        connection.publish("out", str(step), qos=qos)
    assert listener.wait_for("out", 1000) == [b"%d" % step for step in range(1000)]


def test_the_status_follows_the_connection(mosquitto, connect):
    listener = mosquitto.client("status")
    connection = connect(mosquitto, status_topic="status")
    assert listener.wait_for("status") == [b"online"]
    connection.stop()
    assert listener.wait_for("status", 2) == [b"online", b"offline"]
    assert mosquitto.client("status").wait_for("status") == [b"offline"]


def test_two_clients_with_one_id_are_reported(mosquitto, connect, caplog, monkeypatch):
    monkeypatch.setattr("streamforecast_connectors.mqtt.connection.LAST_RETRY_SECONDS", 0.1)
    connect(mosquitto, client_id="twin")
    connect(mosquitto, client_id="twin", wait=False)
    wait_until(lambda: "another client use the id twin" in caplog.text)
    assert sum(record.levelno >= logging.WARNING for record in caplog.records) <= 6


def test_a_callback_that_raises_stalls_nothing(mosquitto, connect, caplog):
    good = []

    def choosy(message):
        good.append(float(message.payload))

    connect(mosquitto, "in", client_id="me", on_message=choosy)
    device = mosquitto.client()
    for _ in range(1001):
        device.publish("in", "junk", wait=False)
    device.publish("in", "7")
    assert wait_until(lambda: good) == [7]
    assert sum(record.levelno >= logging.WARNING for record in caplog.records) == 1


def test_messages_that_the_broker_will_not_take_block_no_others(make_mosquitto, connect, caplog):
    server = make_mosquitto(acl="topic readwrite open", config="max_packet_size 2000")
    connection, listener, delivered = connect(server), server.client("open"), []
    connection.deliver("closed", "1", lambda: delivered.append("closed"))
    connection.deliver("open", "x" * 3000, lambda: delivered.append("large"))
    connection.deliver("open", "3", lambda: delivered.append("small"))
    assert connection.flush(60)
    assert (delivered, listener.wait_for("open"), connection.dropped) == (["small"], [b"3"], 2)
    assert "refused a message for 'closed'" in caplog.text
    assert "larger than" in caplog.text


def test_the_will_speaks_for_a_process_that_is_killed(mosquitto):
    listener = mosquitto.client("status")
    program = (
        "import sys; from streamforecast_connectors.mqtt import Broker, Connection; "
        "Connection(Broker.from_url(sys.argv[1]), status_topic='status').start(); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", program, mosquitto.url], stdin=subprocess.PIPE) as process:
        listener.wait_for("status")
        process.kill()
    assert listener.wait_for("status", 2) == [b"online", b"offline"]


def test_a_server_that_is_no_broker_gets_advice(connect):
    with socketserver.TCPServer(("127.0.0.1", 0), Greeter) as server:
        threading.Thread(target=server.serve_forever, args=[0.05]).start()
        try:
            with pytest.raises(BrokerError, match="right port"):
                connect(Broker.from_url(f"mqtt://127.0.0.1:{server.server_address[1]}"))
        finally:
            server.shutdown()


class Greeter(socketserver.BaseRequestHandler):
    def handle(self):
        self.request.recv(1000)
        self.request.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n" + b"<html>" * 100)


def test_ended_connections_leave_no_sockets_open(mosquitto):
    def sockets():
        return sum(type(thing) is socket.socket and thing.fileno() >= 0 for thing in gc.get_objects())

    gc.disable()
    try:
        before = sockets()
        for _ in range(3):
            with Connection(Broker.from_url(mosquitto.url), ["in"]):
                pass
        assert sockets() <= before
    finally:
        gc.enable()


@pytest.mark.parametrize("websockets", [False, True])
@pytest.mark.parametrize("tls", [False, True])
def test_more_than_the_socket_takes_at_once_arrives_whole(make_mosquitto, connect, tls, websockets):
    server = make_mosquitto(tls=tls, websockets=websockets)
    connection = connect(Broker.from_url(server.url, ca_file=server.ca_file if tls else None))
    other = server.client("out")
    connection._session._socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16_384)  # as on a slow link
    payloads = [str(number).encode() * 100_000 for number in range(5)]
    for payload in payloads:
        connection.publish("out", payload)
    assert connection.flush(60)
    assert (other.wait_for("out", 5), connection.connections) == (payloads, 1)


def test_a_callback_may_publish(mosquitto, connect):
    connection = connect(mosquitto, "in", on_message=lambda message: connection.publish("out", message.payload, qos=0))
    other = mosquitto.client("out")
    other.publish("in", "1")
    assert other.wait_for("out") == [b"1"]
    other.publish("in", "2")
    assert other.wait_for("out", 2) == [b"1", b"2"]


@pytest.mark.parametrize("config", ["retain_available false", "max_qos 0", "retain_available false\nmax_qos 0"])
def test_a_broker_without_retain_or_qos_1_carries_everything(make_mosquitto, connect, config):
    server, delivered = make_mosquitto(config=config), []
    other = server.client("out/#")
    connection = connect(server, "in", client_id="me", status_topic="out/status")
    connection.deliver("out/alert", "1", lambda: delivered.append(1), retain=True)
    other.publish("in", "2", qos=0)
    assert (other.wait_for("out/#", 2), received(connection, 1)) == ([b"online", b"1"], [b"2"])
    assert (wait_until(lambda: delivered), connection.connections) == ([1], 1)


def test_the_brokers_keep_alive_is_obeyed(make_mosquitto, connect):
    server = make_mosquitto(config="max_keepalive 10\nlog_type all")
    connection = connect(server, "in")
    wait_until(lambda: "Received PINGREQ" in server.log_file.read_text(), 25)
    assert (connection.ready, connection.connections) == (True, 1)


def test_a_certificate_from_the_future_is_worth_waiting_for(make_mosquitto, connect):
    server = make_mosquitto(tls=True, valid_from=datetime.now(UTC) + timedelta(days=1))
    with pytest.raises(BrokerError, match="clock") as error:
        connect(Broker.from_url(server.url, ca_file=server.ca_file))
    assert not error.value.refused


def test_a_short_session_is_reported(make_strict_broker, connect, caplog):
    connect(make_strict_broker(expiry=3600), "in", client_id="me")
    assert "only 3,600 s" in caplog.text


@pytest.mark.parametrize("explains", [False, True])
def test_too_deep_or_long_a_topic_is_shortened_and_blocks_nothing(make_strict_broker, connect, explains, monkeypatch):
    monkeypatch.setattr("streamforecast_connectors.mqtt.connection.LAST_RETRY_SECONDS", 0.1)
    server = make_strict_broker(forbids=lambda topic: topic.count("/") > 9 or len(topic) > 256, explains=explains)
    connection = connect(server)
    topics = ["out/" + "a/" * 9 + "b", "out/" + "x" * 300, "out/1/2/3/4/5/6/7/8", "out/" + "c/" * 12 + "d"]
    for number, topic in enumerate(topics):
        connection.deliver(topic, str(number))
    wait_until(lambda: not connection.waiting)
    sent = {int(payload): topic for topic, payload in server.published}
    assert [unescape(sent[number]) == topic for number, topic in enumerate(topics)] == [True, False, True, True]
    assert (sent[2], sent[1][:100]) == (topics[2], topics[1][:100])


def test_a_forbidden_topic_waits_while_others_pass(make_strict_broker, connect, caplog):
    server = make_strict_broker(forbids="closed".__eq__)
    connection = connect(server)
    for number, topic in enumerate(["closed", "open", "closed", "open"]):
        connection.deliver(topic, str(number))
    wait_until(lambda: not connection.waiting)
    assert (server.published, connection.held_topics) == ([("open", b"1"), ("open", b"3")], ["closed"])
    assert "hangs up on 'closed'" in caplog.text
    server.forbids = lambda topic: False
    connection._sender.quarantine.held["closed"] = time.monotonic()
    wait_until(lambda: server.published[2:] == [("closed", b"0"), ("closed", b"2")])


def test_the_brokers_window_is_learned(make_strict_broker, connect):
    server = make_strict_broker(window=32)
    connection = connect(server, "in", client_id="me")
    for _ in range(50):
        server.send("in", "1")
    wait_until(lambda: connection._session.window == 32)
    assert connection.window_is_full
    for message in connection.got[:32]:
        message.ack()
    received(connection, 50)
    assert not connection.window_is_full
