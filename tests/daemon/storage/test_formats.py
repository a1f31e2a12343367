"""What a release stored must open in every later one.

`python -m tests.daemon.storage.test_formats` writes the folder of the present format. Once that format is released,
never write it again.
"""

import json
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from streamforecast import Forecaster
from streamforecast.daemon.storage.schema import JOURNAL_FORMAT
from streamforecast.daemon.workers.history import read_history
from tests.fixtures.daemons import START, Collecting, crash_copy, feed, wave

FOLDERS = [Path(__file__).parent / f"format_{number}" for number in range(1, JOURNAL_FORMAT + 1)]
KEYS = {"experts": ["last"], "horizon": 2, "limits": {"b": {"high": 50}}}
SAVED, JOURNALLED = 500, 510


def write(folder):
    """What a crash leaves, and a saved model.

    `s` has a snapshot, baselines, an open alert and a tail in the journal. `untimed` has only entries, with a mute.
    """
    shutil.rmtree(folder, ignore_errors=True)
    with tempfile.TemporaryDirectory() as scratch:
        with Collecting(state_dir=scratch, **KEYS) as daemon:
            feed(daemon, range(SAVED))
        with Collecting(state_dir=scratch, **KEYS) as daemon:
            feed(daemon, range(SAVED, JOURNALLED))
            for step in range(3):
                daemon.feed("untimed", {"a": None if step == 1 else step, "c": 1})
            daemon.mute("untimed", "999y")
            crash_copy(daemon, folder / "state")
    read_history(folder / "state", "s")  # Closing the journal folds its write-ahead log in.
    (folder / "state" / "lock").unlink()
    model = Forecaster(["a", "b"], 2, period=60, kinds={"b": "counter"}, bounds={"a": (-2, None)}, experts=["last"])
    for step in range(SAVED):
        model.update(wave(step))
    model.skip(5)
    model.save(folder / "forecaster.model")


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_state_folder_goes_on(make_daemon, tmp_path, folder):
    shutil.copytree(folder / "state", tmp_path / "state")
    with make_daemon(**KEYS) as daemon:
        assert "limit" in [alert["kind"] for alert in daemon.alerts]
        feed(daemon, [JOURNALLED])
        daemon.feed("untimed", {"a": 3, "c": 1})
    newest = {message["stream"]: message for message in daemon.forecasts}
    assert (newest["untimed"]["steps_seen"], newest["untimed"]["mode"]) == (4, "muted")
    last = newest["s"]
    assert last["mode"] == "watching"
    assert (last["steps_seen"], last["period_seconds"], "limit" in last["alerts"]) == (JOURNALLED + 1, 60, True)
    assert "limit" not in [alert["kind"] for alert in daemon.changes]
    rows = read_history(tmp_path / "state", "s").past.table
    assert [tuple(row[1:]) for row in rows] == [
        (START + 60 * step, *wave(step).values()) for step in range(JOURNALLED + 1)
    ]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_state_folder_can_be_exported_before_a_daemon_has_run_on_it(tmp_path, folder):
    shutil.copytree(folder / "state", tmp_path / "state")
    assert read_history(tmp_path / "state", "s").past.table[:, 3].tolist() == list(range(JOURNALLED))
    assert (tmp_path / "state" / "journal.sqlite").read_bytes() == (folder / "state" / "journal.sqlite").read_bytes()


def test_alerts_that_format_1_still_owed_are_delivered(make_daemon, mosquitto, tmp_path):
    """The open alert has not reached the broker. One that was published, closed and pruned has not been called back."""
    shutil.copytree(FOLDERS[0] / "state", tmp_path / "state")
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as journal, journal:
        [(number, text)] = journal.execute('SELECT id, message FROM alerts WHERE message LIKE \'%"kind": "limit%\'')
        journal.execute("UPDATE alerts SET published = 0 WHERE id = ?", [number])
        pruned = json.loads(text) | {"id": 99, "state": "closed", "closed": "recovered"}
        journal.execute("INSERT INTO uncalled VALUES (1000, ?)", [json.dumps(pruned)])
    client = mosquitto.client("streamforecast/alert/#")
    with make_daemon(broker=mosquitto.url, **KEYS) as daemon:
        assert json.loads(client.wait_for()[0]) == json.loads(text)
        assert 99 not in [alert["id"] for alert in daemon.alerts]
    assert daemon.changes[0] == pruned
    with closing(sqlite3.connect(tmp_path / "state" / "journal.sqlite")) as journal:
        assert journal.execute("PRAGMA user_version").fetchall() == [(JOURNAL_FORMAT,)]


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_a_saved_forecaster_goes_on(folder):
    model = Forecaster.load(folder / "forecaster.model")
    assert (model.channels, model.horizon, model.period, model.kinds) == (("a", "b"), 2, 60, {"b": "counter"})
    assert (model.steps, model.steps_seen) == (SAVED + 5, SAVED)
    np.testing.assert_array_equal(model.rows(), [list(wave(step).values()) for step in range(SAVED)])
    np.testing.assert_allclose(model.update(wave(SAVED + 5)).point[:, 0], wave(SAVED + 5)["a"])


if __name__ == "__main__":
    write(FOLDERS[-1])
