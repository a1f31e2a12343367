import base64
import http.client
import json
import socket
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamforecast.daemon.sinks.web import Board, WebServer
from streamforecast.daemon.sinks.web.board import ROWS

NAME = 'hall "A"/pump\\1\n<b>'


def message(stream, row=0, channels=("flow",)):
    channel = {"point": [row + 1, row + 2], "lower": [0, 0], "upper": [9, None], "reading": row}
    return {"stream": stream, "row": row, "time": None, "skill": 0.25, "channels": dict.fromkeys(channels, channel)}


def ask(server, path, method="GET", **headers):
    connection = http.client.HTTPConnection(server.url.split("/")[2], timeout=60)
    try:
        connection.request(method, path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


@pytest.fixture
def board():
    board = Board()
    board.forecast(message(NAME))
    return board


@pytest.fixture
def status():
    return {"healthy": True, "problems": [], "counters": {"readings": 7}, "gauges": {"streams": 1}}


@pytest.fixture
def serve(board, status):
    servers = []

    def serve(**options):
        servers.append(WebServer(board, lambda: status, port=0, **options))
        assert servers[-1].start()
        return servers[-1]

    yield serve
    for server in servers:
        server.stop()


def test_health_follows_the_daemon(serve, status):
    server = serve()
    assert ask(server, "/healthz")[0] == 200
    status.update(healthy=False, problems=["the disk is full"])
    assert ask(server, "/healthz") == (503, '{"healthy": false, "problems": ["the disk is full"]}')


def test_metrics_parse_whatever_a_stream_is_called(serve, board):
    board.alert({"stream": NAME, "id": 1, "kind": "stuck", "closed": None})
    families = text_string_to_metric_families(ask(serve(), "/metrics")[1])
    samples = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert samples["streamforecast_readings_total",] == 7
    assert samples["streamforecast_stream_skill", NAME] == 0.25
    assert samples["streamforecast_open_alerts", "stuck"] == 1
    assert [samples.get((f"streamforecast_forecast_{key}", "flow", NAME)) for key in ("next", "point", "upper")] == [
        1,
        2,
        None,
    ]


def test_the_latest_forecasts_are_json(serve, board):
    server = serve()
    board.forecast(message("b", 0))
    board.forecast(message("b", 1))
    assert json.loads(ask(server, "/api/forecasts")[1]) == {NAME: message(NAME), "b": message("b", 1)}
    assert json.loads(ask(server, "/api/forecasts?stream=b")[1]) == message("b", 1)
    assert ask(server, "/api/forecasts?stream=c")[0] == 404
    assert ask(server, "/api/stream?name=b&page=-1")[0] == 400


def test_history_is_bounded_and_a_late_channel_has_none_before_it_joined(board):
    for row in range(1000):
        board.forecast(message("b", row, ["flow", "heat"][: 1 + (row >= 998)]))
    flow, heat = board.detail("b", 0)["channels"]
    assert flow["past"]["reading"] == list(range(1000 - ROWS, 1000))
    assert heat["past"]["last_point"][-3:] == [None, 1000, 1001]


def test_it_is_read_only_and_serves_only_its_own_files(serve):
    server = serve()
    assert ask(server, "/api/forecasts", "POST")[0] == 405
    assert ask(server, "/static/..%2Fserver.py")[0] == 404


@pytest.mark.parametrize(
    ("host", "expected"),
    [
        ("localhost:1", 200),
        ("[::1]:1", 200),
        ("example.org", 403),
        ("127.0.0.1.example.org", 403),
        ("[", 403),
        ("", 403),
    ],
)
def test_the_host_header_is_checked(serve, host, expected):
    assert ask(serve(), "/healthz", Host=host)[0] == expected


@pytest.mark.parametrize("host", ["0.0.0.0", "", "plant-pc"])
def test_any_other_address_needs_a_token(board, host):
    with pytest.raises(ValueError, match="needs a token"):
        WebServer(board, dict, host=host)


def test_a_token_guards_every_path(serve):
    server, basic = serve(token="sésame"), base64.b64encode("me:sésame".encode()).decode()
    for path in "/", "/healthz", "/metrics", "/api/streams":
        assert [ask(server, path, Authorization=wrong)[0] for wrong in ("", "Bearer x", "Basic é")] == [401] * 3
        assert ask(server, path, Authorization="Bearer sésame".encode())[0] == 200
        assert ask(server, path, Authorization=f"Basic {basic}", Host="plant-pc")[0] == 200


def test_a_taken_port_is_only_a_warning(board, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert not WebServer(board, dict, port=taken.getsockname()[1]).start()
    assert "Forecasting goes on" in caplog.text


def test_a_client_that_never_reads_holds_up_nothing(serve, board):
    server = serve()
    for stream in range(1000):
        board.forecast(message(str(stream), channels=[f"channel {c}" for c in range(100)]))
    with socket.create_connection(("127.0.0.1", int(server.url.split(":")[2][:-1]))) as slow:
        slow.sendall(b"GET /api/forecasts HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert slow.recv(12) == b"HTTP/1.1 200"
        board.forecast(message("late"))
        assert ask(server, "/api/forecasts?stream=late")[0] == 200


def test_without_plotly_the_page_names_the_install_command(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert "-m pip install 'plotly>=" in json.loads(ask(serve(), "/api/streams")[1])["no_charts"]
