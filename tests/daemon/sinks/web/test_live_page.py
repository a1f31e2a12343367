import numpy as np

from streamforecast import Daemon
from streamforecast.daemon.sinks.web import Board, WebServer

STREAM, CHANNEL = "<img src=x onerror=alert(1)>&#/+", "<b>flow</b>"
NEWEST = "document.querySelector('.channel .chart-plot')?.data?.find((trace) => trace.name == 'reading').y.at(-1)"


def test_the_chart_moves_and_an_alert_appears(page, tmp_path):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    options = {"experts": ["last", "separated_svr"], "period": 1, "silent_after": "1h", "limits": {CHANNEL: [None, 50]}}
    with Daemon(state_dir=tmp_path, web={"enabled": True, "port": 0}, **options) as daemon:
        page.goto(daemon.page_url)
        page.get_by_text("Waiting for the first reading").wait_for()
        for t, (flow, heat) in enumerate(np.random.default_rng(0).uniform(size=(150, 2))):
            daemon.feed(STREAM, {CHANNEL: 0.5 if t == 149 else flow, "heat": heat}, time=1.7e9 + t)
        page.wait_for_function(f"() => {NEWEST} == 0.5")
        assert page.locator("#alerts .alert").count() == 0

        daemon.feed(STREAM, {CHANNEL: 99, "heat": 0.1}, time=1.7e9 + 150)
        page.wait_for_function(f"() => {NEWEST} == 99")
        assert page.inner_text("#alerts .message") == f"{CHANNEL} reads 99, above its limit of 50."
        assert (page.inner_text("#name"), page.inner_text(".channel h2")) == (STREAM, CHANNEL)
        page.wait_for_selector("#sources .scatterlayer .trace", state="attached")
        page.wait_for_selector("#weights .scatterlayer .trace", state="attached")
        assert page.problems == []
        assert all(url.startswith(daemon.page_url) for url in requested)
    page.get_by_text("disconnected").wait_for()


def test_a_thousand_streams_on_a_phone(page):
    board = Board()
    channel = {"point": [1], "lower": [0], "upper": [2], "reading": 1}
    for n in range(1000):
        board.forecast({"stream": f"pump {n}", "row": 0, "time": None, "channels": {"flow": channel}})
    board.alert({"stream": "pump 900", "id": 1, "kind": "stuck", "closed": None})
    server = WebServer(board, lambda: {"problems": []}, port=0)
    assert server.start()
    try:
        page.set_viewport_size({"width": 375, "height": 700})
        page.goto(server.url)
        assert page.inner_text(".stream .name") == "pump 900"
        assert page.locator(".stream").count() < 100
        page.fill("#search", "777")
        page.click(".stream")
        page.wait_for_function(f"() => {NEWEST} == 1")
        assert page.inner_text("#name") == "pump 777"
        assert page.evaluate("document.documentElement.scrollWidth") <= 375
        assert page.problems == []
    finally:
        server.stop()
