"""The lasting log of alerts, from Python and over HTTP."""

import http.client
import json
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime
from urllib.parse import urlsplit

import numpy as np
import pytest
from click.testing import CliRunner

from streamforecast.cli import main
from streamforecast.daemon.storage import outbox
from tests.daemon.storage.test_formats import FOLDERS, KEYS
from tests.fixtures.daemons import crash_copy
from tests.fixtures.mosquitto import wait_until

LIMITS = {"level": {"high": 100}}
DAY = 86_400
BEARER = {"Authorization": "Bearer secret"}
JSON = {"Content-Type": "application/json"}


def fill(daemon, levels, start, stream="tank"):
    """A reading a minute. Returns the time of the next."""
    daemon.feed(stream, [{"level": level} for level in levels], [start + 60 * i for i in range(len(levels))])
    daemon.flush()
    return start + 60 * len(levels)


def three_alerts(daemon):
    """One that closed ten days ago, one that closed yesterday, and one that opened a month ago and is open."""
    now = time.time()
    for stream, days in (("old", 10), ("recent", 1)):
        fill(daemon, [50] * 5 + [120] * 3 + [50] * 40, now - days * DAY, stream)
    return fill(daemon, [50] * 5 + [120] * 3, now - 30 * DAY)


def states(entries):
    return [(entry["stream"], entry["state"]) for entry in entries]


def ask(daemon, path, body=None, headers=BEARER | JSON):
    with closing(http.client.HTTPConnection(urlsplit(daemon.page_url).netloc, timeout=30)) as connection:
        text = body if body is None or isinstance(body, str) else json.dumps(body)
        connection.request("GET" if body is None else "POST", path, text, headers)
        answer = connection.getresponse()
        return answer.status, json.load(answer) if answer.status == 200 else answer.read().decode()


@pytest.fixture
def served(make_daemon, monkeypatch):
    monkeypatch.setenv("STREAMFORECAST_WEB_TOKEN", "secret")
    with make_daemon(limits=LIMITS, web={"enabled": True, "port": 0}) as daemon:
        fill(daemon, [50] * 5 + [120] * 3, time.time() - 600)
        yield daemon


def test_an_open_alert_shows_the_present_and_the_worst(make_daemon, tmp_path):
    with make_daemon(limits=LIMITS) as daemon:
        fill(daemon, [150, 130, 130], fill(daemon, [50] * 5 + [120] * 3, 1.78e9))
        [opening], [alert] = daemon.changes, daemon.alerts
        assert alert.keys() == opening.keys()
        assert (alert["message"], alert["seen"], alert["value"], alert["worst"]) == (opening["message"], 120, 130, 150)
        assert daemon.alert_log()[0].items() >= alert.items()
        wait_until(lambda: make_daemon().alert_log()[0]["worst"] == 150)  # as another process sees it
        folder = crash_copy(daemon, tmp_path / "crashed")
    with make_daemon(limits=LIMITS, state_dir=folder) as recovered:
        recovered.flush()
        assert recovered.alerts == [alert]


def test_a_channel_that_joins_an_open_alert_is_shown(served):
    rows = np.random.default_rng(0).normal(20, 1, (680, 2))
    rows[600:, 0] += 50
    rows[640:, 1] += 50
    served.feed("pump", [{"a": a, "b": b} for a, b in rows.tolist()], [1.78e9 + 60 * i for i in range(len(rows))])
    served.flush()
    [opening] = [message for message in served.changes if message["stream"] == "pump" and not message["escalated"]]
    [logged] = ask(served, "/api/alerts?stream=pump")[1]["alerts"]
    assert (opening["channels"], served.alerts[-1]["channels"], logged["channels"]) == (["a"], ["a", "b"], ["a", "b"])


def test_the_log_is_bounded_but_keeps_what_is_open(make_daemon, monkeypatch):
    monkeypatch.setattr(outbox, "KEPT_MESSAGES", 4)
    with make_daemon(limits=LIMITS) as daemon:
        fill(daemon, [120] * 8, 1.78e9, "other")
        start = fill(daemon, [50] * 5, 1.78e9)
        for _ in range(6):
            start = fill(daemon, [120] * 3, start)
            daemon.reset("tank")
        daemon.flush()
    assert [(entry["stream"], entry["id"]) for entry in daemon.alert_log()] == [("other", 1), ("tank", 6), ("tank", 5)]


def test_a_folder_of_format_1_has_a_log_before_and_after_its_upgrade(make_daemon, tmp_path):
    shutil.copytree(FOLDERS[0] / "state", tmp_path / "state")
    daemon, journal = make_daemon(**KEYS), tmp_path / "state" / "journal.sqlite"
    before, [entry] = journal.read_bytes(), daemon.alert_log(only_open=True)
    assert journal.read_bytes() == before
    assert entry["opened_time"] == entry["time"]
    with pytest.raises(ValueError, match="earlier release"):
        daemon.acknowledge("s")
    with daemon:
        assert daemon.acknowledge("s", entry["id"], "seen")[0]["message"] == entry["message"]


def test_over_http(served):
    assert ask(served, "/api/alerts?since=7d") == (200, {"alerts": served.alert_log(), "more": False, "can_act": True})
    _, answer = ask(served, "/api/acknowledge", {"stream": "tank", "id": 1, "note": "<b>Tür</b>"})
    assert answer["alerts"] == served.alert_log()
    assert answer["alerts"][0]["note"] == "<b>Tür</b>"
    assert ask(served, "/api/control", {"stream": "tank", "action": "mute", "for": "1h"}) == (200, {})
    served.flush()
    assert ask(served, "/api/alerts?state=open")[1]["alerts"] == []
    assert [(e["closed"], e["note"]) for e in ask(served, "/api/alerts")[1]["alerts"]] == [("muted", "<b>Tür</b>")]


def test_bad_requests_are_told_why(served):
    for query in ("since=soon", "since=0001-01-01", "limit=0", "limit=x", "state=shut", "stream=none"):
        assert ask(served, f"/api/alerts?{query}")[0] == 400, query
    tank = {"stream": "tank"}
    wrong = [{"id": 9}, {"id": True}, {"id": 10**30}, {"note": 1}, {"note": "x" * 2001}, {"notes": ""}]
    for body in ("{", "[" * 100_000, [], {}, {"stream": "\ud800"}, *(tank | each for each in wrong)):
        assert ask(served, "/api/acknowledge", body)[0] == 400, body
    for body in ({}, {"action": "forget"}, {"action": []}, {"action": "mute"}, {"action": "mute", "for": 10**400}):
        assert ask(served, "/api/control", tank | body)[0] == 400, body
    assert served.alert_log()[0]["acknowledged_time"] is None


def test_no_other_site_can_make_a_change(served):
    refused = [
        (JSON, 401),
        (BEARER | {"Content-Type": "text/plain"}, 415),
        (BEARER | JSON | {"Origin": "http://elsewhere.example"}, 403),
        (BEARER | JSON | {"Origin": "null"}, 403),
        (BEARER | JSON | {"Sec-Fetch-Site": "same-site"}, 403),
    ]
    for headers, status in refused:
        assert ask(served, "/api/acknowledge", {"stream": "tank"}, headers)[0] == status
        assert ask(served, "/api/control", {"stream": "tank", "action": "reset"}, headers)[0] == status
    served.flush()
    assert [(entry["state"], entry["acknowledged_time"]) for entry in served.alert_log()] == [("open", None)]
    own = BEARER | JSON | {"Origin": served.page_url.rstrip("/")}
    assert ask(served, "/api/acknowledge", {"stream": "tank"}, own)[0] == 200


def test_without_a_token_nothing_can_be_changed(make_daemon):
    with make_daemon(limits=LIMITS, web={"enabled": True, "port": 0}) as daemon:
        fill(daemon, [120] * 8, 1.78e9)
        assert ask(daemon, "/api/alerts")[1]["can_act"] is False
        for path in ("/api/acknowledge", "/api/control"):
            status, text = ask(daemon, path, {"stream": "tank"})
            assert (status, "need a token" in text) == (403, True)


def test_an_empty_token_file_is_an_error(make_daemon, tmp_path):
    (tmp_path / "token").write_text("\n")
    with pytest.raises(ValueError, match=r"web\.token_file: .* is empty"):
        make_daemon(web={"enabled": True, "port": 0, "token_file": tmp_path / "token"}).start()


def test_closed_alerts_and_notes_outlast_a_restart(make_daemon):
    with make_daemon(limits=LIMITS) as daemon:
        three_alerts(daemon)
        daemon.acknowledge("tank", note="pump ordered")
    for running in (False, True):
        daemon.start() if running else None
        assert states(daemon.alert_log()) == [("tank", "open"), ("recent", "closed"), ("old", "closed")]
        assert states(daemon.alert_log("7d")) == [("tank", "open"), ("recent", "closed")]
        assert states(daemon.alert_log(datetime.now(UTC))) == states(daemon.alert_log(limit=1)) == [("tank", "open")]
        assert states(daemon.alert_log(stream="old")) == [("old", "closed")]
        first = daemon.alert_log()[0]
        assert first["note"] == "pump ordered"
        assert daemon.acknowledge("tank", 1) == [first]


@pytest.mark.parametrize("running", [False, True])
def test_from_the_command_line(make_daemon, running):
    def run(*arguments):
        return CliRunner().invoke(main, [*arguments, "--state-dir", str(daemon.config.state_dir)])

    daemon = make_daemon(limits=LIMITS)
    daemon.start()
    fill(daemon, [150, 130, 130], three_alerts(daemon))
    if not running:
        daemon.stop()
    assert run("acknowledge", "tank", "--note", "pump\x1b[2J ordered").exit_code == 0
    assert daemon.alert_log()[0]["note"] == "pump\x1b[2J ordered"
    wait_until(lambda: "Now 130. Worst 150." in run("alerts", "--open").output)
    _, recent, tank = run("alerts", "--since", "7d").output.splitlines()
    assert "Recovered" in recent
    assert tank.endswith(r": pump\x1b[2J ordered]")
    assert list(map(json.loads, run("alerts", "--json").output.splitlines())) == daemon.alert_log()[::-1]
    assert run("alerts", "old", "--since", "7d").output == "No alerts.\n"
    for wrong in (["acknowledge", "old"], ["acknowledge", "tank", "7"], ["alerts", "no"], ["alerts", "--since", "x"]):
        assert run(*wrong).exit_code == 2
