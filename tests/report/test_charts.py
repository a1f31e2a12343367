"""The charts that the report and the live page share."""

from datetime import UTC, datetime
from itertools import pairwise

import pytest

from streamforecast.report.assets import STATIC, plotly_script

NOON = datetime(2024, 5, 1, 12, tzinfo=UTC).timestamp()
AUTUMN = datetime(2024, 10, 26, 23, tzinfo=UTC).timestamp()  # Two hours before Berlin's clocks go back.
PLOT = "document.querySelector('.chart-plot')"
LINE = f"{PLOT}.data.find((line) => line.name === 'reading')"


@pytest.fixture
def draw(page):
    page.set_content("<div class='chart' style='width: 900px'></div>")
    page.add_style_tag(path=STATIC / "charts.css")
    for script in (plotly_script(), *STATIC.glob("charts*.js")):
        page.add_script_tag(path=script)

    def draw(readings, x=None, **data):
        data |= {"readings": readings, "x": x or minutes(NOON, len(readings))}
        page.evaluate("(data) => Charts.forecast(document.querySelector('.chart'), { zone: 'UTC', ...data })", data)
        return page.evaluate(f"{PLOT}.layout")

    yield draw
    assert page.problems == []


def minutes(start, count):
    return [start + 60 * i for i in range(count)]


def readout(page, share):
    box = page.locator(".chart-area").bounding_box()
    page.mouse.move(box["x"] + share * (box["width"] - 1), box["y"] + 50)
    return page.inner_text(".chart-readout").splitlines()


def test_digits_limits_and_the_readout(page, draw):
    assert "1,234,570" in draw([1_234_567 + i for i in range(10)])["yaxis"]["ticktext"]
    assert readout(page, 0) == ["2024-05-01 12:00:00 UTC", "reading 1,234,567"]
    assert "101,325.1" in draw([101_325, 101_325.3] * 5)["yaxis"]["ticktext"]
    assert "2.0e-12" in draw([1e-12, 3e-12] * 5)["yaxis"]["ticktext"]
    assert draw([0] * 10)["yaxis"]["range"] == [-0.1, 0.1]

    layout = draw([20.5, 21.5] * 5, limits=[0, 100])
    assert layout["yaxis"]["range"] == pytest.approx([20.4, 21.6])
    assert [note["text"] for note in layout["annotations"]] == ["↓ limit 0", "↑ limit 100"]
    assert [shape["y0"] for shape in draw([20.5, 21.5] * 5, limits=[None, 22])["shapes"]] == [22]

    past = {"point": [None, 1.5, 2.5], "lower": [None, 1, 2], "upper": [None, 2.25, 4]}
    draw(
        [1, 2, 3], past=past, future={"x": minutes(NOON + 180, 2), "point": [4, 5], "lower": [3, 3.5], "upper": [5, 7]}
    )
    assert readout(page, 0.25) == ["2024-05-01 12:01:00 UTC", "past forecast 1.5 (1 to 2.25)", "reading 2"]
    assert readout(page, 0.75) == ["2024-05-01 12:03:00 UTC", "newest forecast 4 (3 to 5)"]


def test_a_long_gap_and_the_autumn_hour(page, draw):
    x = [*minutes(NOON, 121), *minutes(NOON + 7 * 86400, 120)]
    axis = draw([1] * 120 + [None] + [2] * 120, x)["xaxis"]
    places = page.evaluate(f"{LINE}.x")
    assert (places[121] - places[120]) / places[-1] < 0.05
    assert {"12:00<br>2024-05-01", "13:00"} <= set(axis["ticktext"])
    assert any(text.endswith("2024-05-08") for text in axis["ticktext"])
    assert readout(page, 1) == ["2024-05-08 13:59:00 UTC", "reading 2"]

    axis = draw([*range(241)], minutes(AUTUMN, 241), zone="Europe/Berlin")["xaxis"]
    assert [text[:5] for text in axis["ticktext"]][2:7] == ["02:00", "02:30", "02:00", "02:30", "03:00"]
    assert axis["ticktext"][4].endswith("UTC+01:00")
    assert [readout(page, share)[0][11:] for share in (0.25, 0.5)] == ["02:00:00 UTC+02:00", "02:00:00 UTC+01:00"]

    days = draw([*range(142)], [AUTUMN - 3 * 86400 + 3600 * i for i in range(142)], zone="Europe/Berlin")["xaxis"]
    assert days["ticktext"] == [f"2024-10-{day}" for day in range(25, 30)]
    assert [(b - a) / 3600 for a, b in pairwise(days["tickvals"])] == [24, 24, 25, 24]


def test_many_points_keep_their_extremes_and_a_pinch_survives_new_rows(page, draw):
    readings = [9 if i == 7777 else i % 2 for i in range(20_000)]
    draw(readings)
    drawn = page.evaluate(f"{LINE}.y")
    assert (len(drawn) < 2000, drawn.count(9)) == (True, 1)

    touch = page.context.new_cdp_session(page)
    touch.send("Emulation.setTouchEmulationEnabled", {"enabled": True, "maxTouchPoints": 2})
    for kind, places in (("touchStart", (400, 500)), ("touchMove", (250, 650))):
        fingers = [{"x": x, "y": 100, "id": finger} for finger, x in enumerate(places)]
        touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    page.wait_for_function(f"() => (([a, b]) => b - a < 60 * 5100)({PLOT}.layout.xaxis.range)")
    touch.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    left, right = page.evaluate(f"{PLOT}.layout.xaxis.range")
    assert right - left == pytest.approx(60 * 5000, rel=0.01)
    assert draw([*readings, 1])["xaxis"]["range"] == [left, right]
    page.click("text=Show all")
    assert page.evaluate(f"{PLOT}.layout.xaxis.range") == [0, 60 * 20_000]
