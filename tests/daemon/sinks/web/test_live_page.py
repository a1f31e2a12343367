"""The page in a browser."""

import re
import time
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlencode, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.fixtures.daemons import wave

STREAM, CHANNEL = "<img src=x onerror=alert(1)>&#/+", "<b>flow</b>"
PLOT = "document.querySelector('.channel .chart-plot')"
READINGS = f"{PLOT}?.data?.find((trace) => trace.name == 'reading').y"
START = datetime(2026, 5, 28, 20, 26, tzinfo=UTC).timestamp()
LAST_NIGHT = (time.time() // 86400 - 1) * 86400
expect.set_options(timeout=60_000)


@pytest.fixture(autouse=True)
def no_script_errors(request):
    browser = request.getfixturevalue("firefox" if "firefox" in request.fixturenames else "page")
    yield
    assert [problem for problem in browser.problems if "ERR_CONNECTION" not in problem] == []


def feed(daemon, stream, rows, start=START, period=60):
    daemon.feed(stream, rows, [start + period * step for step in range(len(rows))])
    daemon.flush()


def visit(page, daemon, **keys):
    page.goto(f"{daemon.page_url}#{urlencode({'zone': 'UTC', **keys})}")


def address(page):
    page.evaluate("new Promise((done) => setTimeout(done, 500))")  # The address follows the view after a pause.
    return {key: value for key, (value,) in parse_qs(urlsplit(page.url).fragment).items()}


def until(page, script):
    page.wait_for_function(f"() => {script}")


def readout(page, share, card=0):
    (area := page.locator(".chart-area").nth(card)).scroll_into_view_if_needed()
    box = area.bounding_box()
    page.mouse.move(box["x"] + share * (box["width"] - 1), box["y"] + 50)
    return page.locator(".chart-readout").nth(card).inner_text().splitlines()


def night(faulty):
    """A reading a minute from midnight. A faulty freezer is too warm from 02:05 to 03:49."""
    return [{"door": 0, "temp": 5 if faulty and 125 <= minute < 229 else -18} for minute in range(600 if faulty else 5)]


def test_the_chart_moves_and_names_stay_text(page, serve):
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    daemon = serve(experts=["last", "separated_svr"], period=1, limits={CHANNEL: [None, 50]})
    page.goto(daemon.page_url)
    page.get_by_text("Waiting for the first reading").wait_for()
    rows = [{CHANNEL: flow, "heat": heat} for flow, heat in np.random.default_rng(0).uniform(size=(150, 2)).tolist()]
    feed(daemon, STREAM, rows, period=1)
    until(page, f"{READINGS}?.length == 150")
    assert address(page) == {"stream": STREAM}  # The only stream is shown at once.

    daemon.feed(STREAM, {CHANNEL: 99, "heat": 0.1}, time=START + 150)
    until(page, f"{READINGS}.at(-1) == 99")
    assert page.inner_text("#stream .message") == f"{CHANNEL} reads 99, above its limit of 50."
    assert (page.inner_text("#name"), page.inner_text(".channel h2")) == (STREAM, CHANNEL)
    page.wait_for_selector("#sources .scatterlayer .trace", state="attached")
    page.wait_for_selector("#weights .scatterlayer .trace", state="attached")
    assert not page.locator("button:visible", has_text=re.compile("Acknowledge|Mute|Accept")).count()
    assert "set web.token_file" in page.inner_text("footer")
    assert all(url.startswith(daemon.page_url) for url in requested)
    daemon.stop()
    page.get_by_text("disconnected").wait_for()


def test_the_morning_after_a_fault_and_a_restart(page, serve):
    keys = {"period": 60, "limits": {"temp": [None, -12]}}
    daemon = serve(**keys)
    for number in range(20):
        feed(daemon, f"freezer {number}", night(number == 17), LAST_NIGHT)
    daemon.stop()
    daemon = serve(**keys)
    day = "{0:%a} {0.day} {0:%b}".format(datetime.fromtimestamp(LAST_NIGHT, UTC))

    visit(page, daemon)
    expect(page.locator("#streams a")).to_have_count(20)
    first = page.locator("#streams a").first
    assert first.get_attribute("data-health") == "recovered"
    assert re.fullmatch(rf"freezer 17\n\d alerts?, until {day}( \d+)? 0[34]:\d\d", first.inner_text())
    assert page.inner_text("#troubled .name") == "freezer 17"
    assert page.locator("#zone option:checked").inner_text() == "Times in UTC"
    alert = page.locator("#overview .closed .alert", has_text="its limit")
    assert re.search(rf"{day}( \d+)? 02:05 to 0[34]:\d\d", alert.inner_text())

    alert.locator("a").click()
    expect(page.locator(".channel[aria-current] h2")).to_have_text("temp")
    page.wait_for_selector(".channel[aria-current] .trace", state="attached")
    assert "above its limit" in page.inner_text(".channel[aria-current] .linked")
    assert [readout(page, share, 1)[1] for share in (0, 0.5, 1)] == ["reading -18", "reading 5", "reading -18"]
    assert "00:30" < readout(page, 0, 1)[0][11:16] < "02:00"
    page.click("#ranges >> text=All")
    until(page, f"{READINGS}.length == 600")

    page.click("#streams >> text=freezer 3")
    until(page, f"{READINGS}.length == 5")
    visit(page, daemon, stream="freezer 33")
    expect(page.locator("#missing")).to_contain_text("no stream called “freezer 33”")
    assert daemon.gauge("streams_in_memory") == 0


def test_an_open_alert_shows_its_present_state_and_all_its_channels(page, serve):
    daemon, noise = serve(period=60, limits={"p": [None, 8.5]}), np.random.default_rng(0).normal(0, 0.1, (700, 3))
    rise = np.clip(np.arange(700) - 600, 0, None)
    table = noise + np.column_stack([6 + 0.1 * rise, 30 * (rise > 40), 0 * rise])
    table[679, 0] = 14
    rows = [dict(zip("pqr", row, strict=True)) for row in table.tolist()]
    feed(daemon, "s", rows[:635])
    visit(page, daemon, stream="s")
    expect(page.locator(".channel.alerting h2")).to_have_text(["p"])
    feed(daemon, "s", rows[635:680], START + 60 * 635)
    limit = page.locator("#stream .open .alert").first
    expect(limit.locator(".present")).to_have_text("now 14")
    assert "above its limit of 8.5" in limit.inner_text()
    assert "likely" not in limit.inner_text()
    expect(page.locator(".channel.alerting h2")).to_have_text(["p", "q"])
    expect(page.locator("#stream .open .alert", has_text="anomaly")).to_contain_text("on p, q")


def test_acknowledge_accept_and_mute(page, serve):
    daemon = serve(token="secret", period=60, limits={"temp": [None, -12]})
    feed(daemon, "s", night(True)[:130], LAST_NIGHT)
    page.goto(daemon.page_url.replace("//", "//anyone:secret@"))
    page.locator("#stream .alert", has_text="its limit").get_by_text("Acknowledge").click()
    page.fill("dialog input", "<door> ajar")
    page.click("#confirm")
    expect(page.locator("#stream .open")).to_contain_text(re.compile("acknowledged .*: <door> ajar"))

    page.click("#mute")
    page.select_option("dialog select", "8h")
    page.click("#confirm")
    expect(page.locator("#health")).to_contain_text("muted until")
    assert page.inner_text("#streams .note").startswith("muted until")
    assert daemon._running.streams["s"].last_known.muted_until == pytest.approx(time.time() + 8 * 3600, abs=300)
    assert daemon.alerts == []
    page.click("#unmute")
    page.click("#confirm")
    expect(page.locator("#health")).not_to_contain_text("muted")

    daemon.feed("s", {"door": 0, "temp": 6}, LAST_NIGHT + 60 * 130)
    page.click("#accept")
    page.click("#confirm")
    expect(page.locator("dialog")).to_be_hidden()
    assert daemon._running.store.reader.query("SELECT count(*) FROM entries WHERE kind = 'accept'") == [(1,)]

    page.evaluate("document.body.append(Object.assign(document.createElement('iframe'), { src: location.href }))")
    framed = page.frame_locator("iframe")
    expect(framed.locator("footer")).to_contain_text("a tab of its own")
    assert not framed.locator("#mute").is_visible()

    other = page.context.new_page()  # Another origin, in a browser that remembers the password.
    other.set_content(f"""<form method=post enctype=text/plain action={daemon.page_url}api/control>
        <button name='{{"stream": "s", "action": "reset", "for": "' value='"}}'></button></form>""")
    other.click("button")
    other.get_by_text("Another site may not make changes here").wait_for()


def test_a_pinch_fetches_finer_rows_and_survives_new_rows_and_a_reload(page, serve):
    daemon = serve(period=60)
    feed(daemon, "s", [{"b": step} for step in range(2000)])
    page.set_viewport_size({"width": 390, "height": 800})
    visit(page, daemon, stream="s", last="all")
    until(page, f"{READINGS}?.at(-1) == 1999")
    assert re.fullmatch(r"reading [\d.]+ \(0 to 3\)", readout(page, 0)[1])
    touch, y = page.context.new_cdp_session(page), page.locator(".chart-area").first.bounding_box()["y"] + 60
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})

    def pinch(before, after):
        url = page.url
        for kind, places in (("touchStart", before), ("touchMove", after)):
            fingers = [{"x": x, "y": y, "id": finger} for finger, x in enumerate(places)]
            touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
        until(page, f"location.href != {url!r}")
        touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
        return (float(address(page)["to"]) - float(address(page)["from"])) / 60

    assert pinch((200, 220), (110, 310)) == pytest.approx(200, abs=1)
    until(page, f"{READINGS}[1] - {READINGS}[0] == 1 && {READINGS}.length > 199")
    zoomed = page.evaluate(READINGS)
    daemon.feed("s", {"b": 2000}, START + 60 * 2000)
    expect(page.locator(".channel .value")).to_have_text("2,000")
    assert page.evaluate(READINGS) == zoomed
    page.reload()
    until(page, f"{READINGS}?.[0] == {zoomed[0]} && {READINGS}.length == {len(zoomed)}")
    assert pinch((110, 310), (160, 260)) == pytest.approx(400, abs=2)  # Past the rows that it had.
    page.click(".channel >> text=Zoom out")
    until(page, f"{READINGS}.at(-1) == 2000")
    assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_like_names_can_be_told_apart_and_the_search_is_in_the_address(page, serve):
    daemon, names = serve(), [f"fleet/site-north/building-seven/floor-two/room-{n}" for n in range(300)]
    for name in names:  # Known streams are enough for the list, and take no time to make.
        daemon._running.store.journal.describe(name, {"topic": None, "channels": {}, "settings": {}, "model": None})
    daemon.stop()
    visit(page, serve())
    expect(page.locator("#streams .name")).to_have_text(names[:60])
    assert page.eval_on_selector_all("#streams .name", "all => all.every((n) => n.scrollWidth <= n.clientWidth)")
    page.click("#more-streams")
    expect(page.locator("#streams .name")).to_have_count(300)
    page.fill("#search", "room-277")
    until(page, "location.hash.includes('277')")
    page.reload()
    expect(page.locator("#streams .name")).to_have_text([names[277]])


def test_digits_a_week_of_silence_the_readout_and_the_autumn_hour(page, serve):
    daemon = serve(period=60, horizon=12, limits={"room": [0, 100]})
    rows = [{"count": 1_234_567 + step, "air": 101_325.25 + step % 2, "room": 20.5 + step % 2} for step in range(100)]
    feed(daemon, "s", rows[:50])
    feed(daemon, "s", rows[50:], START + 7 * 86400)
    visit(page, daemon, stream="s", zone="Asia/Tokyo")
    page.wait_for_selector("#weights .trace", state="attached")
    assert page.locator(".channel .value").all_inner_texts() == ["1,234,666", "101,326.25", "21.5"]
    assert readout(page, 0) == ["2026-05-29 05:26:00 UTC+09:00", "reading 1,234,567"]
    assert [readout(page, share)[0][:10] for share in (0.4, 0.5)] == ["2026-05-29", "2026-06-05"]
    assert re.fullmatch(r"newest forecast [\d.]+ \([\d.]+ to [\d.]+\)", "".join(readout(page, 1, 2)[1:]))
    low, high = page.evaluate("document.querySelectorAll('.chart-plot')[2].layout.yaxis.range")
    assert 19 < low < high < 23

    feed(daemon, "autumn", rows[:89], datetime(2024, 10, 27, 0, 10, tzinfo=UTC).timestamp())
    visit(page, daemon, stream="autumn", zone="Europe/Berlin")
    until(page, f"{READINGS}.length == 89")
    hours = [readout(page, share)[0][11:] for share in (0, 0.6)]
    assert hours == ["02:10:00 UTC+02:00", "02:10:00 UTC+01:00"]


def test_inputs_plans_and_totals(page, serve):
    daemon = serve(period="1h", timezone="UTC", inputs=["outside"], totals=["tomorrow"], units={"power": "kW"})
    feed(daemon, "s", [{"outside": 5, "power": 2}] * 59, LAST_NIGHT, 3600)
    daemon.plan("s", {"outside": [-7] * 100}, [LAST_NIGHT + 3600 * hour for hour in range(59, 159)])
    feed(daemon, "s", [{"outside": 5, "power": 2}], LAST_NIGHT + 3600 * 59)
    visit(page, daemon, stream="s")
    page.wait_for_selector("#weights .trace", state="attached")
    assert page.locator(".channel .head").all_inner_texts() == ["power\n2 kW", "outside\n5"]
    assert page.inner_text(".totals").startswith("Tomorrow: 48 kWh (")
    assert page.locator(".about").last.inner_text() == "input, with its plan"
    assert [readout(page, share, 1)[1:] for share in (0, 1)] == [["reading 5"], ["plan -7"]]


def test_firefox_lists_draws_zooms_and_mutes(firefox, serve):
    daemon = serve(token="secret", period=60, limits={"b": [None, 250]})
    feed(daemon, "s", [wave(step) for step in range(300)])
    firefox.goto(f"{daemon.page_url.replace('//', '//anyone:secret@')}#days=7")
    firefox.wait_for("document.querySelector('#overview .open .alert') !== null")
    firefox.mouse("#overview .alert a", 0.3, "down", "up")
    firefox.wait_for("document.querySelector('#weights .trace') !== null")
    firefox.mouse("#ranges a:last-child", 0.5, "down", "up")
    firefox.wait_for(f"{READINGS}.length === 300")
    firefox.mouse(".channel .chart-area", 0.2, "down", 0.3, 0.4, "up")
    firefox.wait_for(f"{READINGS}.length < 70 && location.hash.includes('from=')")
    firefox.evaluate("history.back()")
    firefox.wait_for(f"location.hash.includes('alert=') && {READINGS}.length > 100")
    for button in "#mute", "#confirm":
        firefox.mouse(button, 0.5, "down", "up")
    firefox.wait_for("document.querySelector('#health').textContent.startsWith('muted until')")
