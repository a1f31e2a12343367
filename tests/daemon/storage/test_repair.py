"""A state folder with damage in it."""

import errno
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from streamforecast.daemon.storage import repair, snapshots
from streamforecast.daemon.workers import scheduler
from streamforecast.daemon.workers.history import read_history
from tests.fixtures.daemons import START, Collecting, crash_copy, wave
from tests.fixtures.mosquitto import wait_until

NAMES, SAVED, JOURNALLED, PAGE = "xyz", 60, 80, 512


def feed_all(daemon, steps, names=NAMES):
    daemon.feed((name, wave(step), START + 60 * step) for name in names for step in steps)


def steps_seen(daemon):
    return {message["stream"]: message["steps_seen"] for message in daemon.forecasts}


@pytest.fixture(scope="module")
def crashed(tmp_path_factory):
    """Three streams, each with a snapshot, stored rows and a tail in the journal."""
    keys = {"state_dir": tmp_path_factory.mktemp("live"), "experts": ["last"], "horizon": 2}
    with Collecting(**keys) as daemon:
        feed_all(daemon, range(SAVED))
    with Collecting(**keys) as daemon:
        feed_all(daemon, range(SAVED, JOURNALLED))
        folder = crash_copy(daemon, tmp_path_factory.mktemp("crashed") / "state")
    read_history(folder, "x")  # Closing the journal folds its write-ahead log in.
    return folder


@pytest.fixture
def journal(crashed, tmp_path):
    return shutil.copytree(crashed, tmp_path / "state") / "journal.sqlite"


def zero_page(journal, page):
    with journal.open("r+b") as file:
        file.seek(page * PAGE)
        file.write(bytes(PAGE))


def page_with(journal, text):
    return journal.read_bytes().index(text) // PAGE


def test_whichever_page_is_zeroed_every_stream_goes_on_and_is_saved(make_daemon, crashed, tmp_path):
    pages = range((crashed / "journal.sqlite").stat().st_size // PAGE)
    for page in [*pages[:16], *random.Random(0).sample(pages[16:], 14)]:
        folder = shutil.copytree(crashed, tmp_path / str(page))
        zero_page(folder / "journal.sqlite", page)
        daemon = make_daemon(state_dir=folder)
        try:
            daemon.start()
        except OSError as error:  # SQLite's list of tables
            assert "move it away" in str(error)
            assert "restart" not in str(error)
            (folder / "journal.sqlite").rename(tmp_path / "away")
            daemon.start()
        feed_all(daemon, [JOURNALLED])
        daemon.stop()
        assert steps_seen(daemon).keys() == set(NAMES), page
        assert min(steps_seen(daemon).values()) > SAVED, page
        assert all(read_history(folder, name).past.table[-1, 3] == JOURNALLED for name in NAMES), page
        with closing(sqlite3.connect(folder / "journal.sqlite")) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)], page


@pytest.mark.parametrize("checked_bytes", [0, repair.CHECKED_BYTES])
def test_a_lost_page_costs_only_its_readings_and_the_original_is_kept(make_daemon, journal, monkeypatch, checked_bytes):
    monkeypatch.setattr(repair, "CHECKED_BYTES", checked_bytes)
    zero_page(journal, page_with(journal, b'"b":70.0'))
    damaged = journal.read_bytes()
    with make_daemon() as daemon:
        feed_all(daemon, [JOURNALLED])
        assert "entries were lost" in daemon.status()["problems"][0]
        assert daemon.count("journal_repairs") == 1
    assert JOURNALLED + 1 - 6 <= min(steps_seen(daemon).values()) <= JOURNALLED
    assert sorted(steps_seen(daemon).values())[1:] == [JOURNALLED + 1] * 2
    assert len(journal.with_name("journal.sqlite.damaged-1").read_bytes()) >= len(damaged)
    with make_daemon() as daemon:
        assert daemon.status()["healthy"]


def test_damage_that_is_met_later_stops_only_its_stream_until_a_restart(make_daemon, journal, monkeypatch):
    monkeypatch.setattr(repair, "CHECKED_BYTES", 0)
    monkeypatch.setattr(scheduler, "SNAPSHOT_ROWS", 5)
    with closing(sqlite3.connect(journal)) as db:
        [(rows,)] = db.execute("SELECT content FROM chunks WHERE stream = 1")
    zero_page(journal, page_with(journal, rows[:40]))
    daemon = make_daemon()
    daemon.config.capacity.stored_rows = 10  # so that saving deletes the old rows
    with daemon:
        feed_all(daemon, range(10), "n")
        wait_until(lambda: "damaged" in "".join(daemon.status()["problems"]))
        assert not daemon.responsive
        feed_all(daemon, [10], "n")
    assert steps_seen(daemon)["n"] == 11
    assert len(list((journal.parent / "snapshots").glob("*-*.snapshot"))) >= 4
    with make_daemon() as daemon:
        feed_all(daemon, [JOURNALLED], "nxyz")
        assert daemon.responsive
    assert len(steps_seen(daemon)) == 4


def test_without_its_journal_a_folder_goes_on_from_its_snapshots(make_daemon, journal):
    journal.unlink()
    (junk := journal.parent / "snapshots" / "9-9.snapshot").write_bytes(b"junk")
    with make_daemon() as daemon:
        feed_all(daemon, [JOURNALLED], "nxyz")
    assert steps_seen(daemon) == {"n": 1} | dict.fromkeys(NAMES, SAVED + 1)
    assert junk.with_name("9-9.snapshot.damaged-1").read_bytes() == b"junk"


def test_a_journal_from_an_older_backup_takes_up_the_newer_snapshots(make_daemon, journal):
    backup = journal.read_bytes()
    with make_daemon() as daemon:
        feed_all(daemon, range(JOURNALLED, 100))
    journal.write_bytes(backup)
    with make_daemon() as daemon:
        feed_all(daemon, [100])
    assert steps_seen(daemon) == dict.fromkeys(NAMES, 101)


def test_a_snapshot_is_not_given_up_for_lack_of_file_handles(make_daemon, journal, monkeypatch):
    def exhausted(path):
        raise OSError(errno.EMFILE, "Too many open files")

    daemon = make_daemon()
    monkeypatch.setattr(scheduler, "SUSPENDED_SECONDS", 0.1)
    with monkeypatch.context() as shortage:
        shortage.setattr(snapshots.archive, "load", exhausted)
        daemon.start()
        wait_until(lambda: "Too many open files" in str(daemon.status()["problems"]), 20)
    feed_all(daemon, [JOURNALLED])
    assert daemon.flush(30)
    assert daemon.count("rebuilt_snapshots") == 0
