import re

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from streamforecast import backtest
from streamforecast.cli import main

NAMES = ["</script><b id='bold'>flow</b>", "{{ 7 * 7 }} %{y} <!--", "7"]
PLOT = "document.querySelector('#forecast .chart-plot')"
READINGS = f"{PLOT}?.data?.find((line) => line.name === 'reading').y"
ALERTS = 151


@pytest.fixture(scope="module")
def waves(tmp_path_factory):
    values = np.sin(np.arange(600)[:, None] / [5, 9, 13]) * [1, 10, 1] + [0, 1_234_567, 0]
    path = tmp_path_factory.mktemp("report") / "waves.html"
    frame = pd.DataFrame(values, pd.date_range("2024", periods=600, freq="min", tz="Asia/Tokyo"), NAMES)
    backtest(frame, report=path, limits={NAMES[0]: (None, 0.3)})
    return path.as_uri(), values


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Two files of one name, of which one has 21 channels and the other 151 alerts, and a file that is not there."""
    folder = tmp_path_factory.mktemp("site")
    random, paths = np.random.default_rng(0), [folder / hall / "log.csv" for hall in ("north", "south")]
    wide = pd.DataFrame(
        random.normal(size=(40, 21)) * np.arange(1, 22) / 100, columns=["level", *"abcdefghijklmnopqrst"]
    )
    pulses = pd.DataFrame(
        {"other": random.normal(size=40 * ALERTS), "level": np.tile([1, 2] * 18 + [3, 11, 11, 3], ALERTS)}
    )
    for path, frame in zip(paths, (wide, pulses), strict=True):
        path.parent.mkdir()
        frame.to_csv(path, index=False)
    options = ["--experts", "last", "--horizon", "2", "--limit", "level=:10", "--report", folder / "site.html"]
    CliRunner().invoke(main, ["backtest", *map(str, [*paths, folder / "absent.csv", *options])], catch_exceptions=False)
    return (folder / "site.html").as_uri()


def shows(page, heading, points=None):
    page.wait_for_function("(text) => document.getElementById('channel').textContent === text", arg=heading)
    page.wait_for_function(f"() => {READINGS}?.length {f'=== {points}' if points else '> 0'}")


def drag(page, start, end):
    page.locator("#forecast").scroll_into_view_if_needed()
    box = page.locator("#forecast .chart-area").bounding_box()
    page.mouse.move(box["x"] + start * box["width"], box["y"] + 100)
    page.mouse.down()
    page.mouse.move(box["x"] + end * box["width"], box["y"] + 100, steps=3)
    page.mouse.up()


def test_the_charts_draw_and_zoom_and_names_stay_text(page, waves):
    url, values = waves
    page.on("request", lambda asked: asked.url.startswith(("file:", "data:")) or page.problems.append(asked.url))
    page.goto(url)
    page.click("text=Inside the model")
    for chart in ("forecast", "skill", "errors", "experts", "weights", "hurst", "delay", "sources"):
        page.wait_for_selector(f"#{chart} .scatterlayer .trace", state="attached")
    assert page.locator("#channels tbody th").all_text_contents() == NAMES
    assert NAMES[0] in page.text_content(".alerts")
    assert page.locator("#bold").count() == 0
    assert "times in Asia/Tokyo" in page.text_content("#forecast")

    page.click("#channels tbody tr:nth-child(2) .words")
    shows(page, NAMES[1], 600)
    drag(page, 0.2, 0.4)
    page.wait_for_function(f"() => {READINGS}.length < 130")
    page.reload()
    shows(page, NAMES[1])
    assert len(page.evaluate(READINGS)) < 130, "the address holds the zoom"
    page.dblclick("#forecast .chart-area")
    shows(page, NAMES[1], 600)
    assert page.evaluate(READINGS) == pytest.approx(values[:, 1], abs=0.01)
    assert page.evaluate(f"{PLOT}.layout.yaxis.range") == pytest.approx([1_234_555, 1_234_579], abs=3)
    assert page.problems == []


def test_many_files_are_compared_sorted_and_returned_to(page, site):
    page.goto(site)
    assert page.locator("#files tbody th").all_text_contents()[1:] == ["north/log.csv", "south/log.csv"]
    assert "No such file" in page.text_content("#files .failed")
    page.click("#channels th >> text=MAE")
    errors = [float(text) for text in page.locator("#channels [data-title=MAE]").all_text_contents()]
    assert (len(errors), errors) == (23, sorted(errors, reverse=True))

    page.click("#channels a >> text='t'")
    shows(page, "north/log.csv: t", 40)
    page.click("#leads button >> nth=0")
    page.click("#files >> text=south/log.csv")
    page.wait_for_selector(".chosen >> text=south/log.csv")
    page.go_back()
    shows(page, "north/log.csv: t", 40)
    assert page.locator(".file:visible h2").all_text_contents() == ["north/log.csv"]
    assert page.text_content("#leads [aria-pressed=true]") == "1 step ahead"
    assert page.text_content("#channels [aria-sort=descending]") == "MAE"


def test_every_alert_is_shaded_and_leads_to_its_chart(page, site):
    page.goto(f"{site}#file=1&channel=1")
    shows(page, "south/log.csv: level")
    alerts = page.locator(".chosen .alerts tbody tr", has_text="level")
    assert page.evaluate(f"{PLOT}.data[1].x.filter((x) => x === null).length") == alerts.count() >= ALERTS

    page.click("#channels a >> text=other")
    shows(page, "south/log.csv: other")
    alert = alerts.filter(has_text="limit").nth(140)
    alert.locator(".words").click()
    shows(page, "south/log.csv: level")
    left, right = page.evaluate(f"{PLOT}.layout.xaxis.range")
    assert left < int(re.sub(r"\D", "", alert.locator("th").inner_text())) < right < left + 200
    assert page.problems == []


def test_the_summary_reads_without_scripts_on_a_phone_and_whole_on_paper(page, site):
    phone = page.context.browser.new_page(java_script_enabled=False, viewport={"width": 375, "height": 700})
    phone.goto(site)
    assert "of 23" in phone.inner_text("#headline")
    assert phone.locator(".file:visible").count() == 2
    for words in ("#channels .words", ".alerts .words", "#files .failed .words"):
        box = phone.locator(words).first.bounding_box()
        assert box["x"] + box["width"] <= 375

    page.goto(site)
    page.wait_for_selector("#errors .trace", state="attached")
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 700, "height": 1000})
    assert page.locator("#channels tbody tr:visible").count() == 23
    assert page.locator(".alerts tbody tr:visible").count() >= ALERTS
    for part in page.locator(".scroll:visible, .main-svg:visible").all():
        assert part.evaluate("(part) => part.getBoundingClientRect().right") <= 700
    whole = "(all) => all.every((one) => one.scrollHeight <= one.clientHeight && one.scrollWidth <= one.clientWidth)"
    assert page.locator(".scroll").evaluate_all(whole)


def test_firefox_draws_reads_out_zooms_and_goes_back(firefox, waves):
    firefox.goto(f"{waves[0]}#inside=1")
    firefox.wait_for("document.querySelector('#sources .trace') !== null")
    firefox.mouse("#channels tbody tr:nth-child(2) a", 0.1, "down", "up")
    firefox.wait_for(f"{READINGS}[0] > 1e6")
    firefox.mouse("#forecast .chart-area", 0.5)
    assert "reading 1,234,5" in firefox.evaluate("document.querySelector('#forecast .chart-readout').innerText")
    firefox.mouse("#forecast .chart-area", 0.2, "down", 0.3, 0.4, "up")
    firefox.wait_for(f"{READINGS}.length < 130")
    firefox.mouse("#forecast .chart-area", 0.5, "down", "up", "down", "up")
    firefox.wait_for(f"{READINGS}.length === 600")
    firefox.evaluate("history.back()")
    firefox.wait_for(f"{READINGS}[0] < 1")
    assert firefox.problems == []
