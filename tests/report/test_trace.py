import json

from streamforecast_connectors.reading import Reading

from streamforecast.report import trace
from streamforecast.report.run import Backtest
from streamforecast.streams import StreamSettings


def test_the_outline_keeps_every_extreme_in_a_fixed_number_of_points(monkeypatch):
    monkeypatch.setattr(trace, "MOST_POINTS", 100)
    settings, drawn = StreamSettings(3, experts=["last"]), trace.Trace()
    readings = (
        Reading("s", {"a": step + 5 * (step == 783)} | ({"late": 5.0} if step > 500 else {}), step)
        for step in [*range(1000), *range(2000, 2600)]
    )
    Backtest("s", settings, float).run(readings, drawn.add)
    charts = json.loads(json.dumps(drawn.charts(settings), allow_nan=False))

    outline, ending = charts["outline"], charts["ending"]
    a, late = (channel["readings"] for channel in outline["channels"])
    assert (outline["width"], len(outline["x"])) == (16, 101)
    assert (a["point"][1], a["lower"][1], a["upper"][783 // 16]) == (23.5, 16, 788)
    assert late["point"] == [None] * 31 + [5] * 32 + [None] + [5] * 37  # Before it joined, and at the gap.
    assert ending["channels"][0]["readings"]["point"] == ending["x"] == list(range(2575, 2600))
    assert [past["point"][-1] for past in ending["channels"][0]["past"]] == [2598, 2596]
