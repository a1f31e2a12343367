import base64
import json
import shutil
import socket
import subprocess
import sys
import urllib.request
from contextlib import suppress
from urllib.parse import urlencode, urlsplit

import pytest

from tests.fixtures.daemons import feed
from tests.fixtures.mosquitto import PATIENCE, free_port, wait_until

NAME = 'hall "A"/pump\\1\n<b>'
PROMETHEUS = """
scrape_configs:
  - job_name: streamforecast
    scrape_interval: 1s
    authorization: {{credentials: secret}}
    static_configs: [{{targets: ["{target}"]}}]
"""


def test_health_follows_the_daemon(serve):
    daemon = serve()
    assert daemon.ask("/healthz") == (200, '{"healthy": true, "problems": []}')
    daemon._health.set_problem("disk", "the disk is full")
    assert daemon.ask("/healthz") == (503, '{"healthy": false, "problems": ["the disk is full"]}')


def test_prometheus_scrapes_it_whatever_a_stream_is_called(serve, tmp_path):
    program = shutil.which("prometheus") or pytest.skip("Prometheus is not installed")
    daemon, address = serve(token="secret", limits={"b": [None, 20]}), f"127.0.0.1:{free_port()}"
    feed(daemon, range(30), NAME)
    daemon.flush()
    (tmp_path / "prometheus.yml").write_text(PROMETHEUS.format(target=urlsplit(daemon.page_url).netloc))
    found = {}

    def scraped():
        url = f"http://{address}/api/v1/query?" + urlencode({"query": '{job="streamforecast"}'})
        with suppress(OSError), urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as answer:
            for each in json.load(answer)["data"]["result"]:
                labels = (each["metric"].get(label) for label in ("__name__", "kind", "stream", "channel"))
                found[tuple(filter(None, labels))] = float(each["value"][1])
        return found

    options = [f"--config.file={tmp_path}/prometheus.yml", f"--storage.tsdb.path={tmp_path}/tsdb"]
    with subprocess.Popen([program, *options, f"--web.listen-address={address}", "--log.level=error"]) as process:
        try:
            wait_until(scraped)
        finally:
            process.terminate()
            process.wait(PATIENCE)
    last = daemon.forecasts[-1]
    assert (found["up",], found["streamforecast_healthy",], found["streamforecast_readings_total",]) == (1, 1, 30)
    assert found["streamforecast_open_alerts", "limit"] == found["streamforecast_stream_open_alerts", NAME] == 1
    assert found["streamforecast_stream_steps_seen", NAME] == 30
    assert found["streamforecast_stream_coverage", NAME] == last["coverage"]
    assert 0 <= found["streamforecast_stream_age_seconds", NAME] < PATIENCE
    assert found["streamforecast_forecast_upper", NAME, "a"] == last["channels"]["a"]["upper"][-1]


def test_the_latest_forecasts_are_json_and_outlast_a_restart(serve):
    daemon = serve()
    assert daemon.get("forecasts") == {}
    feed(daemon, range(3), NAME)
    feed(daemon, range(5), "b")
    daemon.flush()
    latest = {message["stream"]: message for message in daemon.forecasts}
    assert daemon.get("forecasts") == latest
    daemon.stop()
    daemon = serve()
    assert daemon.get("forecasts", stream=NAME) == latest[NAME]
    assert daemon.ask("/api/forecasts?stream=c")[0] == 404


def test_bad_requests_are_refused(serve):
    daemon = serve()
    feed(daemon, range(3))
    for query in ("page=-1", "from=nan&to=1", "last=week", "lead=x", f"alert={10**30}"):
        status, text = daemon.ask(f"/api/stream?stream=s&{query}")
        assert (status, text.partition(":")[0]) == (400, query.partition("=")[0])
    assert daemon.ask("/api/streams?days=x")[0] == 400
    assert daemon.ask("/api/stream?stream=t")[0] == 404
    assert daemon.ask("/api/forecasts", "POST")[0] == 405
    assert daemon.ask("/static/..%2Fserver.py")[0] == 404


def test_the_host_header_is_checked(serve):
    daemon = serve()
    answers = {"localhost:1": 200, "[::1]:1": 200, "example.org": 403, "127.0.0.1.example.org": 403, "[": 403, "": 403}
    assert {host: daemon.ask("/healthz", Host=host)[0] for host in answers} == answers


@pytest.mark.parametrize("host", ["0.0.0.0", "", "plant-pc"])
def test_any_other_address_needs_a_token(serve, host):
    with pytest.raises(ValueError, match="needs a token"):
        serve(web={"enabled": True, "host": host})


def test_a_token_guards_every_path(serve):
    daemon, basic = serve(token="sésame"), base64.b64encode("me:sésame".encode()).decode()
    for path in "/", "/healthz", "/metrics", "/api/streams":
        assert [daemon.ask(path, Authorization=wrong)[0] for wrong in ("", "Bearer x", "Basic é")] == [401] * 3
        assert daemon.ask(path, Authorization="Bearer sésame".encode())[0] == 200
        assert daemon.ask(path, Authorization=f"Basic {basic}", Host="plant-pc")[0] == 200


def test_a_taken_port_is_only_a_warning(serve, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert serve(web={"enabled": True, "port": taken.getsockname()[1]}).page_url is None
    assert "Forecasting goes on" in caplog.text


def test_a_client_that_never_reads_holds_up_nothing(serve):
    daemon = serve()
    feed(daemon, range(1), "large")
    daemon.flush()
    stream = daemon._running.streams["large"]
    stream.last_known = stream.last_known._replace(forecast=b" " * (20 << 20))  # More than the sockets hold.
    with socket.create_connection(("127.0.0.1", urlsplit(daemon.page_url).port)) as slow:
        slow.sendall(b"GET /api/forecasts HTTP/1.1\r\nHost: localhost\r\n\r\n")
        assert slow.recv(12) == b"HTTP/1.1 200"
        feed(daemon, range(1), "late")
        daemon.flush()
        assert daemon.get("forecasts", stream="late")["row"] == 0


def test_without_plotly_the_page_names_the_install_command(serve, monkeypatch):
    monkeypatch.setitem(sys.modules, "plotly", None)
    assert "-m pip install 'plotly>=" in serve().get("streams")["no_charts"]
