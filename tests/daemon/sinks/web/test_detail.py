"""What the page is given to draw, through restarts, crashes and changes of the config."""

import shutil

from streamforecast.daemon.sinks.web.trail import ROWS
from streamforecast.daemon.workers import scheduler
from tests.daemon.storage.test_formats import FOLDERS, JOURNALLED, KEYS
from tests.fixtures.daemons import START, crash_copy, feed, wave


def chart(daemon, name="b", **query):
    stream = daemon.get("stream", stream="s", **query)
    return stream, next(channel for channel in stream["channels"] if channel["name"] == name)


def test_every_row_is_there_once_while_snapshots_are_taken(serve, monkeypatch):
    monkeypatch.setattr(scheduler, "SNAPSHOT_ROWS", 25)
    monkeypatch.setattr(scheduler, "SNAPSHOT_SECONDS", 0)
    daemon = serve(period=60)
    for end in range(20, 301, 20):
        daemon.feed([("s", wave(step), START + 60 * step) for step in range(end - 20, end)])
        daemon.flush()
        assert chart(daemon, last="all")[1]["readings"] == list(range(end))
    assert daemon.count("snapshots") > 3
    assert sum(len(block.table) for block in daemon._running.streams["s"].unsaved.blocks()) < 100

    stream, b = chart(daemon)
    assert b["readings"] == list(range(300 - ROWS, 300))
    assert stream["ahead"] == [START + 60 * 300, START + 60 * 301]
    made = [message["channels"]["b"] for message in daemon.forecasts]
    assert b["past"]["upper"][-2:] == [made[-4]["upper"][1], made[-3]["upper"][1]]
    assert chart(daemon, lead="next")[1]["past"]["point"][-1] == made[-2]["point"][0]
    assert chart(daemon, last=180)[1]["readings"] == [296, 297, 298, 299]
    stream, b = chart(daemon, **{"from": START + 600, "to": START + 660})
    assert (b["readings"], b["past"], stream["ahead"]) == ([9, 10, 11, 12], None, [])


def test_a_crash_loses_no_row_forecast_or_mute(serve, tmp_path):
    daemon = serve(period=60)
    feed(daemon, range(40))
    daemon.flush()
    daemon.mute("s", "1h")
    daemon.flush()
    before = daemon.get("forecasts")
    for _ in range(2):  # From the journal, and then from the snapshot.
        again = serve(period=60, state_dir=tmp_path / "crashed" if _ else crash_copy(daemon, tmp_path / "crashed"))
        again.flush()
        assert (again.forecasts, again.get("forecasts")) == ([], before)
        assert chart(again)[1]["readings"] == list(range(40))
        assert again.get("streams")["streams"][0]["health"] == "muted"
        again.stop()


def test_renamed_late_and_paged_channels_keep_their_rows(serve):
    daemon = serve(period=60, rename={"b": "old"})
    feed(daemon, range(3))
    daemon.feed("s", {"a": 0, "b": 3, **{f"c{c}": c for c in range(12)}}, START + 180)
    daemon.stop()
    daemon = serve(period=60, rename={"b": "new"})
    assert chart(daemon, "new")[1]["readings"] == [0, 1, 2, 3]
    stream, late = chart(daemon, "c11", channel="c11")
    assert (stream["page"], stream["pages"], late["readings"]) == (2, 2, [None, None, None, 11])
    feed(daemon, range(4, 9))
    daemon.flush()
    readings = chart(daemon, "new")[1]["readings"]
    assert (readings[:4], 7 in readings) == ([0, 1, 2, 3], True)


def test_a_state_folder_of_the_first_release_is_shown(serve, tmp_path):
    shutil.copytree(FOLDERS[0] / "state", tmp_path / "state")
    daemon = serve(**KEYS)
    daemon.flush()
    assert [stream["health"] for stream in daemon.get("streams")["streams"]] == ["alert", "muted"]
    stream, b = chart(daemon, last="all")
    assert b["readings"] == list(range(JOURNALLED))
    assert (START + 60 * 51, None, ["b"]) in [
        (span["start"], span["end"], span["channels"]) for span in stream["spans"]
    ]
