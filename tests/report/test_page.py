import json

import numpy as np
import pandas as pd
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast import backtest
from streamforecast.report import trace
from streamforecast.report.run import Backtest
from streamforecast.streams import StreamSettings


def test_the_outline_keeps_every_extreme_in_a_fixed_number_of_points(monkeypatch):
    monkeypatch.setattr(trace, "MOST_POINTS", 100)
    run = Backtest("s", StreamSettings(3, experts=["last"]), float, charts=True)
    run.run(
        Reading("s", {"a": 9999.0 if step == 777 else step} | ({"late": 5.0} if step > 500 else {}), step)
        for step in [*range(1000), *range(2000, 2600)]
    )
    charts = json.loads(json.dumps(run.charts(), allow_nan=False))

    outline, ending = charts["outline"], charts["ending"]
    a, late = outline["channels"]
    assert (outline["width"], len(outline["x"])) == (16, 101)
    assert (a["readings"][1], a["spread"]["lower"][1], a["spread"]["upper"][777 // 16]) == (23.5, 16, 9999)
    assert late["readings"] == [None] * 31 + [5] * 32 + [None] + [5] * 37  # Before it joined, and at the gap.
    assert ending["channels"][0]["readings"] == ending["x"] == list(range(2500, 2600))
    assert [past["point"][-1] for past in ending["channels"][0]["past"]] == [2598, 2596]


def test_the_page_draws_offline_fits_a_phone_and_names_stay_text(page, tmp_path):
    names = ["</script><b id='bold'>flow</b>", "$styles %{y} <!--", "7"]
    values = np.sin(np.arange(600)[:, None] / [5, 9, 13]) @ np.random.default_rng(0).normal(size=(3, 3))
    frame = pd.DataFrame(values, pd.date_range("2024", periods=600, freq="min"), names)
    backtest(frame, report=tmp_path / "report.html", limits={names[0]: (None, 0.3)})

    page.context.set_offline(True)
    page.on("request", lambda request: request.url.startswith("file:") or page.problems.append(request.url))
    page.goto((tmp_path / "report.html").as_uri())
    for chart in ("forecast", "errors", "weights", "hurst", "delay", "sources"):
        page.wait_for_selector(f"#{chart} .scatterlayer .trace", state="attached")
    assert page.locator("#channels td:first-child").all_text_contents() == names
    assert names[0] in page.text_content("#alerts")
    assert page.locator("#bold").count() == 0

    page.click("#channels tbody tr:nth-child(2)")
    page.click("text=Whole recording")
    assert page.text_content("#channel") == names[1]
    drawn = page.evaluate("document.getElementById('forecast').data.find((line) => line.name === 'readings').y")
    assert drawn == pytest.approx(values[:, 1], abs=0.01)
    assert page.problems == []

    page.set_viewport_size({"width": 375, "height": 700})
    page.wait_for_function("() => document.querySelector('#errors .main-svg').width.baseVal.value < 375")
    page.wait_for_function("() => document.querySelector('#errors .legend .bg').getBBox().height < 150")
    message = page.locator("#alerts td:last-child").first.bounding_box()
    assert message["x"] + message["width"] <= 375
