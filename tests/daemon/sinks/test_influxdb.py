import http.server
import logging
import re
import threading
from pathlib import Path
from urllib.parse import unquote

import pytest

from streamforecast.daemon.config import INFLUXDB_TOKEN_VARIABLE, load_config
from streamforecast.daemon.sinks import influxdb as sink
from streamforecast.daemon.sinks.backlog import Backlog
from tests.fixtures.daemons import START, feed
from tests.fixtures.mosquitto import wait_until

QUERIES = re.findall(r"```sql\n(.*?)```", (Path(__file__).parents[3] / "docs/outputs.md").read_text(), re.DOTALL)
FIRST = START - START % 60


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setattr(sink, "WRITE_SECONDS", 0.05)
    monkeypatch.setattr(sink, "LAST_RETRY_SECONDS", 0.1)


@pytest.fixture
def writer(make_daemon, influxdb, monkeypatch):
    monkeypatch.setenv(INFLUXDB_TOKEN_VARIABLE, influxdb.password)
    settings = {"url": influxdb.url, "database": "plant", "username": influxdb.username}
    return lambda **keys: make_daemon(influxdb=settings, **keys)


def test_forecasts_are_read_back_at_their_target_times_after_both_restart(writer, influxdb):
    def send(daemon, steps):
        for step in steps:
            daemon.feed("plant/pump", {"flow": float(step)}, time=FIRST + 60 * step)
        daemon.flush()

    def drawn(query):
        rows = influxdb.query(query.replace("$timeFilter", "time < now() + 9000d"))
        return {(row.pop("time") - FIRST) / 60: [*row.values()][:2] for row in rows}

    with writer(period="1m", horizon=3) as daemon:
        send(daemon, range(10))
        wait_until(lambda: drawn(QUERIES[0]).get(12) == [None, 9])
        influxdb.stop()
        send(daemon, range(10, 20))
        wait_until(lambda: "InfluxDB takes no forecasts" in str(daemon.status()["problems"]))
    with writer(period="1m", horizon=3) as daemon:
        send(daemon, range(20, 30))
        influxdb.start()
        wait_until(lambda: drawn(QUERIES[0]).get(32) == [None, 29] and daemon.status()["healthy"])
    for query, ahead in zip(QUERIES, (1, 3), strict=True):
        assert drawn(query) == {
            step: [step if step < 30 else None, min(step - ahead, 29) if step >= ahead else None] for step in range(33)
        }


def test_any_name_stays_a_name(writer, influxdb):
    names = ["a b,c=d", 'quote"\\', "line\nforecast reading=1", "Küche %41 50%", "\\,"]
    with writer(period="1m") as daemon:
        for stream in names:
            daemon.feed(stream, dict.fromkeys(names, 1.0), time=FIRST)
    rows = influxdb.query("SELECT reading, stream, channel FROM /.*/")
    assert sorted((unquote(row["stream"]), unquote(row["channel"])) for row in rows) == [
        (stream, channel) for stream in sorted(names) for channel in sorted(names)
    ]


class Answering(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"])).decode()
        self.server.requests.append((self.path, self.headers["Authorization"], body))
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()
        self.wfile.write(f"no, {self.headers['Authorization']}".encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """It answers with its `status`, and repeats the token."""
    monkeypatch.setenv(INFLUXDB_TOKEN_VARIABLE, "hunter2")
    with http.server.HTTPServer(("127.0.0.1", 0), Answering) as server:
        server.requests, server.status = [], 200
        server.settings = {"url": f"http://127.0.0.1:{server.server_port}/db/", "bucket": "a&b", "org": "o"}
        threading.Thread(target=server.serve_forever, args=[0.02]).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("status", [307, 400, 401])
def test_a_refusal_is_told_and_the_token_is_not(make_daemon, server, caplog, status):
    caplog.set_level(logging.DEBUG)
    server.status = status
    with make_daemon(influxdb=server.settings) as daemon:
        feed(daemon, range(3))
        wait_until(lambda: f"{status} no, Token ***" in caplog.text)
        assert daemon.status()["healthy"] == (status == 400)  # Bad points are passed over; others wait.
        assert "hunter2" not in caplog.text + str(daemon.status()) + repr(daemon.config)
    assert {request[:2] for request in server.requests} == {
        ("/db/api/v2/write?bucket=a%26b&org=o&precision=ms", "Token hunter2")
    }


def test_an_outage_keeps_the_newest_points_in_bounded_space(make_daemon, server, monkeypatch):
    monkeypatch.setattr(sink, "BACKLOG_CHARACTERS", 5000)
    server.status = 503
    with make_daemon(influxdb=server.settings) as daemon:
        feed(daemon, range(100))
        daemon.flush()
        assert daemon.count("dropped_points") > 0
        server.status = 200
    assert max(len(body) for _, _, body in server.requests) <= 5000


def test_an_outage_is_on_the_disk_before_any_stop_and_leaves_nothing_there(make_daemon, server):
    server.status = 503
    with make_daemon(influxdb=server.settings) as daemon:
        feed(daemon, range(3))
        path = Path(daemon.config.state_dir) / "journal.sqlite-for-influxdb"
        wait_until(lambda: path.exists() and path.read_text().count("reading=") >= 3)
        server.status = 200
        wait_until(lambda: not path.exists())


def test_a_backlog_outlasts_a_crash_in_a_file_of_bounded_size(tmp_path):
    path = tmp_path / "lines"
    before, after = Backlog(path, 12), Backlog(path, 12)
    for number in range(100, 200):
        before.add([f"{number}\n"])
        before.save()
        assert path.stat().st_size <= 24
    path.write_text(path.read_text() + "20")
    after.load()
    after.add(["201\n"])
    after.save()
    assert path.read_text() == "198\n199\n201\n"


def test_off_a_grid_each_forecast_replaces_the_last_ones_points():
    assert [sink._nearest([10.0, 20.0], target, 5) for target in (4.0, 11.0, 19.0, 26.0)] == [4, 10, 20, 26]


@pytest.mark.parametrize("url", ["http://me:hunter2@host", "http://host?p=hunter2", "host:8086", "http://host:x"])
def test_a_bad_url_is_refused_and_not_repeated(url):
    with pytest.raises(ValueError, match=r"^influxdb\.url: write") as error:
        load_config(influxdb={"url": url, "database": "d"})
    assert "hunter2" not in str(error.value)
