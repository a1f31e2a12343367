"""Notifications, against a server on this machine that accepts, refuses or hangs."""

import json
import logging
import socket
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from streamforecast.cli import main
from streamforecast.daemon import service
from streamforecast.daemon.config import load_config
from streamforecast.daemon.sinks import notifications
from streamforecast.daemon.sinks.notifications import outages
from streamforecast.daemon.sinks.notifications.digest import digest
from tests.fixtures.daemons import START, crash_copy, feed
from tests.fixtures.mosquitto import PATIENCE, wait_until

SECRET = "hunter2-s3cr3t"
LIMITS = {"level": {"high": 100}}


class Webhook(ThreadingHTTPServer):
    """`status` is its answer, or None to hang, or "trickle"."""

    def __init__(self, status):
        super().__init__(("127.0.0.1", 0), Hook)
        self.status, self.tried, self.taken, self.released = status, [], [], threading.Event()
        self.url = f"json://user:{SECRET}@127.0.0.1:{self.server_port}/{SECRET}"
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def __exit__(self, *error):
        self.released.set()
        self.shutdown()
        self.server_close()


class Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        server, status = self.server, self.server.status
        server.tried.append(sent := json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        if status is None:
            server.released.wait(PATIENCE)
            return
        if status == "trickle":
            self.wfile.write(b"HTTP/1.0 200 OK\r\nPadding: ")
            while not server.released.wait(0.02):
                self.wfile.write(b"x")
            return
        server.taken += [sent] * (status == 200)
        self.send_response(status)
        self.send_header("Location", self.path)
        self.end_headers()
        self.wfile.write(self.path.encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setattr(notifications, "FIRST_RETRY_SECONDS", 0.05)
    with ExitStack() as servers:
        yield lambda status=200: servers.enter_context(Webhook(status))


def to(server, **keys):
    return {"url": server.url, "group": "50ms"} | keys


def overflow(daemon, *streams):
    daemon.feed([(stream, {"level": 120}, START + 60 * step) for stream in streams for step in range(6)])
    assert daemon.flush(PATIENCE)


def titles(server):
    return [sent["title"] for sent in server.taken]


def alert(stream="tank", **fields):
    usual = {"id": 1, "kind": "limit", "severity": "warning", "closed": None, "message": "High.", "time": None}
    return usual | {"stream": stream} | fields


def test_an_opening_and_a_closing_are_sent_once(make_daemon, webhook):
    server = webhook()
    with make_daemon(limits=LIMITS, notify=[to(server)], timezone="Europe/Berlin") as daemon:
        overflow(daemon, "tank")
        wait_until(lambda: daemon.count("notifications") == 1)
        daemon.mute("tank", "1h")
    with daemon:
        pass
    assert titles(server) == ["Critical: limit alert on tank", "Closed: limit alert on tank"]
    assert [sent["type"] for sent in server.taken] == ["failure", "success"]
    assert server.taken[0]["message"] == "tank: level reads 120, above its limit of 100. (28 May 22:26 CEST)"


def test_a_url_in_the_environment_is_used_only_if_a_table_asks(make_daemon, webhook, monkeypatch):
    monkeypatch.setenv("STREAMFORECAST_NOTIFY_URL", (server := webhook()).url)
    for stream, tables in (("unsent", []), ("sent", [{}])):
        with make_daemon(limits=LIMITS, notify=tables) as daemon:
            overflow(daemon, stream)
    assert titles(server) == ["Critical: limit alert on sent"]


def test_each_destination_gets_its_severities_and_streams(make_daemon, webhook):
    grave, plant = webhook(), webhook()
    tables = [to(grave, severity="critical", group="1h"), to(plant, streams="plant/*", closed=False, group="1h")]
    with make_daemon(limits=LIMITS, notify=tables, silent_after="100ms") as daemon:
        overflow(daemon, "plant/tank", "home/tank")
        wait_until(lambda: len(daemon.alerts) == 4)
        daemon.mute("plant/tank", "1h")
    assert titles(grave) == ["Critical: 2 limit alerts on 2 streams (1 closed)"]
    assert titles(plant) == ["Critical: 2 alerts on plant/tank"]


def test_an_outage_is_one_message(make_daemon, webhook):
    server = webhook()
    with make_daemon(notify=[to(server, group="1h")], silent_after="200ms") as daemon:
        daemon.feed([(f"s{number}", {"a": 1}, START + 60 * step) for number in range(30) for step in range(2)])
        wait_until(lambda: len(daemon.alerts) == 30)
    assert titles(server) == ["Warning: 30 silent alerts on 30 streams"]
    assert server.taken[0]["message"].splitlines()[10:] == ["And 20 silent. To list them: streamforecast alerts"]


@pytest.mark.parametrize("period", [1, 60, 900])
def test_by_default_300_streams_that_fall_silent_over_a_period_share_a_message(
    make_daemon, webhook, monkeypatch, period
):
    """On a clock of the test's own. A critical alert then cuts the wait short."""
    server, now = webhook(), 0.0
    monkeypatch.setattr(notifications, "time", SimpleNamespace(monotonic=lambda: now))
    with make_daemon() as daemon:
        daemon.config.notify = load_config(notify=[{"url": server.url}]).notify
        [sink] = notifications.NotificationSink.build(daemon._running)
        since, raised = (time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + n * period)) for n in (0, 10))
        for number in range(300):
            now = number / 300 * period
            sink.alert(alert(f"s{number}", kind="silent", since_time=since, time=raised))
            sink.tick()
        sink.alert(alert(severity="critical"))
        assert not server.tried
        now += 3
        sink.tick()
    assert titles(server) == ["Critical: 301 alerts on 301 streams"]


@pytest.mark.parametrize(("keys", "sent"), [({}, "finished cycle"), ({"severity": "info"}, "2 alerts")])
def test_by_default_the_only_information_sent_is_a_finished_cycle(make_daemon, webhook, keys, sent):
    server = webhook()
    with make_daemon(notify=[to(server, group="1h", **keys)]) as daemon:
        cycle, spike = alert(kind="finished", severity="info"), alert(id=2, kind="anomaly", severity="info")
        daemon._running.store.outbox.add([(1, 1, cycle), (1, 2, spike), (1, 3, cycle | {"closed": "ended"})])
        for runner in daemon._running.sinks:
            runner.put([])
    assert titles(server) == [f"Info: {sent} on tank"]


@pytest.mark.parametrize("status", [503, 401, 302])
def test_what_is_refused_is_tried_again_and_the_url_is_told_nowhere(make_daemon, webhook, caplog, status):
    caplog.set_level(1)
    server = webhook(status)
    with make_daemon(limits=LIMITS, notify=[to(server)]) as daemon:
        overflow(daemon, "first")
        wait_until(lambda: len(server.tried) > 1)
        [problem] = daemon.status()["problems"]
        assert problem == f"notifications to JSON wait, and are tried again: the service answered with status {status}"
        stored = b"".join(path.read_bytes() for path in daemon.config.state_dir.rglob("*") if path.is_file())
        server.status = 200
        wait_until(lambda: daemon.status()["healthy"])
    assert titles(server) == ["Critical: limit alert on first"]
    assert SECRET not in caplog.text + repr(daemon.config) + daemon.config.model_dump_json() + repr(stored)
    logging.getLogger("urllib3.connectionpool").debug("the program's own")
    assert "the program's own" in caplog.text


@pytest.mark.parametrize("crash", [False, True])
def test_a_hanging_server_delays_nothing_else_and_loses_nothing(make_daemon, webhook, tmp_path, monkeypatch, crash):
    monkeypatch.setattr(service, "STEP_SECONDS", 0.5)
    hanging, sound, mended = webhook(None), webhook(), webhook()
    with make_daemon(limits=LIMITS, notify=[to(hanging), to(sound)]) as first:
        overflow(first, "first")
        wait_until(lambda: hanging.tried and sound.taken)
        overflow(first, "second")
        feed(first, range(50))
        wait_until(lambda: sum(m["stream"] == "s" for m in first.forecasts) >= 49 and len(sound.taken) == 2)
        assert len(hanging.tried) == 1
        folder = crash_copy(first, tmp_path / "crashed") if crash else first.config.state_dir
    with make_daemon(limits=LIMITS, notify=[to(mended, group="1s"), to(sound)], state_dir=folder):
        wait_until(lambda: mended.taken)
    assert titles(mended) == ["Critical: 2 limit alerts on 2 streams"]
    assert crash or len(sound.taken) == 2


@pytest.mark.parametrize("status", [None, "trickle"])
def test_a_server_that_never_answers_is_given_up_on_and_asked_again(make_daemon, webhook, status):
    server = webhook(status)
    with make_daemon(limits=LIMITS, notify=[to(server, url=f"{server.url}?rto=0.2&cto=0.2")]) as daemon:
        overflow(daemon, "tank")
        wait_until(lambda: daemon.status()["problems"])
        server.status = 200
        wait_until(lambda: server.taken)


@pytest.mark.parametrize(
    ("options", "text"), [("", "<b>*x*</b>"), ("?format=html", "&lt;b&gt;*x*"), ("?format=markdown", r"\*x\*")]
)
def test_names_stay_text(make_daemon, webhook, options, text):
    server = webhook()
    with make_daemon(limits=LIMITS, notify=[to(server, url=server.url + options)]) as daemon:
        overflow(daemon, "<b>*x*</b> @everyone :fire:\u202e")
    [sent] = server.taken
    assert sent["title"] == "Critical: limit alert"
    assert text in sent["message"]
    assert not any(part in sent["message"] for part in ("@everyone", "\u202e", "\N{FIRE}"))


def test_a_digest_fits_its_service_and_puts_the_gravest_first():
    messages = [alert("a"), alert("a", closed="recovered"), *(alert(f"s{n}") for n in range(20))]
    title, body, _ = digest([*messages, alert("z\nz", severity="critical")], None, 140)
    assert title == "Critical: 22 limit alerts on 22 streams (1 closed)"
    assert body.splitlines() == [
        r"z\nz: High.",
        "s0: High.",
        "And 19 limit, 1 closed. To list them: streamforecast alerts",
    ]


def test_the_test_message(webhook, tmp_path):
    good, refusing = webhook(), webhook(403)
    (tmp_path / "url").write_text(f"\ufeffntfy://127.0.0.1:{good.server_port}/{SECRET}?mode=private\r\n", "utf-8")
    (config := tmp_path / "sf.toml").write_text("[[notify]]\nurl_file = 'url'")
    result = CliRunner().invoke(main, ["notify", str(config)])
    assert (result.exit_code, result.output, titles(good)) == (0, "ntfy: sent\n", ["Test from streamforecast"])
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        urls = [refusing.url, f"json://127.0.0.1:{closed.getsockname()[1]}/{SECRET}", good.url]
        config.write_text("".join(f"[[notify]]\nurl = '{url}'\n" for url in urls))
        result = CliRunner().invoke(main, ["notify", str(config)])
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        "JSON: the service answered with status 403",
        "JSON 2: the service could not be reached, did not answer, or turned us down",
        "JSON 3: sent",
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no [[notify]] table"),
        ("[[notify]]", "notify[1]: give a url_file"),
        ("[[notify]]\nurl = 'nosuch://SECRET'", "notify[1]: Apprise cannot use"),
        ("[[notify]]\nurl = 'SECRET'", "notify[1]: Apprise cannot use"),
        ("[[notify]]\nurl = 'json://127.0.0.1/SECRET json://127.0.0.1'", "one URL alone"),
        ("[[notify]]\nurl = ['json://127.0.0.1/SECRET']", "notify[1].url"),
        ("[[notify]]\nurl_file = 'json://127.0.0.1/SECRET'", "the key is url"),
        ("[notify]\nurl = 'json://127.0.0.1/SECRET'", "double brackets"),
    ],
)
def test_a_mistake_is_named_and_the_url_is_not(tmp_path, caplog, text, cause):
    caplog.set_level(1)
    (config := tmp_path / "sf.toml").write_text(text.replace("SECRET", SECRET))
    result = CliRunner().invoke(main, ["notify", str(config)])
    assert (result.exit_code, cause in result.output) == (2, True), result.output
    assert SECRET not in result.output + caplog.text


def test_a_broker_that_is_away_is_one_message_and_one_more_on_its_return(make_daemon, webhook, mosquitto, monkeypatch):
    monkeypatch.setattr(outages, "GRACE_SECONDS", 0.3)
    server = webhook()
    keys = {"broker": mosquitto.url, "topics": ["plant/#"], "notify": [to(server, severity="critical", streams="x")]}
    with make_daemon(**keys) as daemon:
        assert daemon.wait_ready(PATIENCE)
        mosquitto.stop()
        wait_until(lambda: daemon.count("notifications") == 1)
    with make_daemon(**keys):  # It knows that it has said so.
        time.sleep(0.8)
        mosquitto.start()
        wait_until(lambda: len(server.taken) > 1)
    assert titles(server) == ["Critical: the MQTT broker is away", "Closed: the MQTT broker is back"]
    assert mosquitto.url in server.taken[0]["message"]


def test_an_outage_that_could_not_be_told_is_told_after_a_restart(make_daemon, webhook, monkeypatch):
    monkeypatch.setattr(outages, "GRACE_SECONDS", 0)
    server = webhook(503)
    with make_daemon(notify=[to(server)]) as daemon:
        daemon._running.store.failing.add("readings")
        wait_until(lambda: server.tried)
    assert server.tried[0]["title"] == "Critical: readings cannot be stored"
    server.status = 200
    with make_daemon(notify=[to(server)]):
        wait_until(lambda: server.taken)
    assert titles(server) == ["Closed: readings are stored again"]
