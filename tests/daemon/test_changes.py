"""A stream's past: imported, filled in late, and kept through changes of its settings."""

import numpy as np
import pytest
from click.testing import CliRunner

from streamforecast import Forecaster
from streamforecast.cli import main
from streamforecast.daemon.workers.history import read_history
from streamforecast.daemon.workers.scheduler import Scheduler
from streamforecast.daemon.workers.stream import Request
from tests.fixtures.daemons import START, crash_copy, feed, wave
from tests.fixtures.mosquitto import wait_until


@pytest.fixture
def import_file(tmp_path):
    def run(steps, *flags, header="time,a,b", status=0):
        lines = [f"{START + 60 * step},{wave(step)['a']},{step}" for step in steps]
        (tmp_path / "past.csv").write_text("\n".join([header, *lines]))
        arguments = ["import", tmp_path / "past.csv", "--stream", "s", "--state-dir", tmp_path / "state"]
        result = CliRunner().invoke(
            main, [*map(str, arguments), "--channel", header.split(",")[1], "--channel", header.split(",")[2], *flags]
        )
        assert result.exit_code == status, result.output
        return result.output

    return run


def stored(tmp_path, channel="b"):
    names, table, _, _ = read_history(tmp_path / "state", "s").past
    return table[:, 2 + names.index(channel)].tolist()


@pytest.mark.parametrize("running", [False, True])
@pytest.mark.parametrize("live", [0, 1, 50])
def test_an_import_is_the_past_of_a_new_stream_or_of_one_that_has_begun(
    make_daemon, import_file, tmp_path, running, live
):
    with make_daemon() as daemon:
        feed(daemon, range(900, 900 + live))
    with make_daemon(state_dir=tmp_path / ("state" if running else "other")) as daemon:
        assert ("is learning" if running else "will learn") in import_file(range(800))
    assert stored(tmp_path) == [*range(800), *range(900, 900 + live)]
    with make_daemon() as daemon:
        feed(daemon, [900 + live])
    (last,) = daemon.forecasts
    assert (last["row"], last["steps_seen"], last["mode"]) == (900 + live, 801 + live, "watching")
    assert stored(tmp_path) == [*range(800), *range(900, 901 + live)]


def test_a_stream_goes_over_from_the_period_of_its_import_to_that_of_a_slower_device(
    make_daemon, import_file, tmp_path
):
    import_file(range(800))
    with make_daemon() as daemon:
        feed(daemon, range(900, 1300, 10))
    rows = [message["row"] for message in daemon.forecasts]
    assert (daemon.forecasts[-1]["period_seconds"], set(np.diff(rows[-20:]))) == (600, {1})
    assert min(np.diff(rows)) > 0
    assert stored(tmp_path) == pytest.approx([*range(0, 801, 10), *range(900, 1300, 10)], abs=5)


def test_an_import_is_summed_up_on_round_times_when_the_stream_turns_out_to_have_longer_steps(
    make_daemon, import_file, tmp_path
):
    import_file(range(800))
    with make_daemon(period="1h", timezone="UTC") as daemon:
        feed(daemon, range(1000, 1200))
    assert {message["time"][14:19] for message in daemon.forecasts} == {"00:00"}
    assert daemon.forecasts[-1]["steps_seen"] == len(stored(tmp_path))


def test_an_import_fills_an_outage_and_leaves_the_streams_own_rows(make_daemon, import_file, tmp_path):
    with make_daemon() as daemon:
        for step in [*range(50), *range(70, 100)]:
            daemon.feed("s", {"a": 0, "b": -step}, START + 60 * step)
        import_file(range(40, 120))
        feed(daemon, [120])
        daemon.flush()
        crash_copy(daemon, tmp_path / "crashed")
        feed(daemon, [121])
    assert stored(tmp_path) == [*range(0, -50, -1), *range(50, 70), *range(-70, -100, -1), *range(100, 122)]
    assert (daemon.forecasts[-1]["row"], daemon.forecasts[-1]["steps_seen"]) == (121, 122)
    with make_daemon(state_dir=tmp_path / "crashed") as recovered:
        feed(recovered, [121])
    assert recovered.forecasts[-1] == daemon.forecasts[-1]


def test_an_import_whose_names_do_not_match_is_refused_with_the_nearest(make_daemon, import_file, tmp_path):
    with make_daemon() as daemon:
        feed(daemon, range(100, 120))
    assert "--rename 'A=a'" in import_file(range(100), header="time,A,B", status=2)
    import_file(range(100), "--rename", "A=a", "--rename", "B=b", header="time,A,B")
    assert stored(tmp_path) == list(range(120))


def test_a_name_that_only_an_import_has_is_a_problem_until_it_is_renamed(make_daemon, import_file):
    import_file(range(100), header="time,A,b")
    with make_daemon() as daemon:
        feed(daemon, range(100, 105))
        daemon.flush()
        (problem,) = daemon.status()["problems"]
        assert "'A'" in problem
        assert "did you mean 'a'" in problem
    with make_daemon(rename={"A": "a"}) as daemon:
        feed(daemon, [105])
        daemon.flush()
        assert daemon.status()["healthy"]
    assert (list(daemon.forecasts[0]["channels"]), daemon.forecasts[0]["steps_seen"]) == (["a", "b"], 106)


def test_a_saved_models_channel_that_no_reading_has_is_a_problem(make_daemon, tmp_path, caplog):
    Forecaster(["Flow"], experts=["last"]).save(tmp_path / "model")
    with make_daemon(streams=[{"name": "s", "model": tmp_path / "model"}]) as daemon:
        daemon.feed("s", {"flow": 1})
        wait_until(lambda: "did you mean 'flow'" in caplog.text)
        assert not daemon.status()["healthy"]


@pytest.mark.parametrize(
    "keys",
    [
        {"limits": {"Temp": [0, 9]}},
        {"kinds": {"Temp": "counter"}},
        {"bounds": {"Temp": [0, 9]}},
        {"rename": {"Temp": "t"}},
        {"channels": ["Temp"]},
        {"hold": ["Temp"]},
        {"missing": {"Temp": [85]}},
        {"aggregate": {"Temp": "max"}},
    ],
    ids=lambda keys: next(iter(keys)),
)
def test_a_misspelt_channel_is_reported_with_the_nearest_name(make_daemon, caplog, keys):
    with make_daemon(**keys) as daemon:
        daemon.feed("s", {"humidity": 50, "temp": 20})
        text = f"{next(iter(keys))} names 'Temp', but 's' has no such channel; did you mean 'temp'?"
        assert daemon.status()["problems"] == [text]
        assert text in caplog.text
        daemon.feed("s", {"Temp": 20})
        assert daemon.status()["healthy"]


def test_a_shared_setting_need_fit_only_one_stream(make_daemon):
    with make_daemon(limits={"temp1": [0, 9]}) as daemon:
        daemon.feed("one", {"temp1": 5})
        daemon.feed("two", {"temp2": 5})
        assert daemon.status()["healthy"]


@pytest.mark.parametrize(
    ("keys", "channels", "rows"),
    [
        ({"rename": {"a": "wave"}}, ["wave", "b"], 621),
        ({"rename": {"a": "b", "b": "a"}}, ["b", "a"], 621),
        ({"channels": ["b"]}, ["b"], 621),
        ({"kinds": {"b": "counter"}}, ["a", "b"], 621),
        ({"period": "2m"}, ["a", "b"], 310),
        ({"period": "30s"}, ["a", "b"], 1221),
    ],
    ids=str,
)
def test_a_stream_keeps_its_past_through_a_change_and_through_taking_it_back(
    make_daemon, tmp_path, keys, channels, rows
):
    with make_daemon() as daemon:
        feed(daemon, range(600))
    with make_daemon(**keys) as changed:
        feed(changed, range(600, 621))
    assert {tuple(message["channels"]) for message in changed.forecasts} == {tuple(channels)}
    assert changed.forecasts[-1]["steps_seen"] == pytest.approx(rows, abs=1)
    assert changed.forecasts[0]["row"] >= 600
    assert [alert for alert in changed.changes if alert["state"] == "open"] == []
    with make_daemon() as back:
        feed(back, range(621, 625))
    assert back.forecasts[-1]["period_seconds"] == 60
    assert stored(tmp_path)[:599] == list(range(599))
    assert stored(tmp_path, "a")[:599] == [wave(step)["a"] for step in range(599)]


def test_a_late_buffer_is_stored(make_daemon, tmp_path):
    with make_daemon() as daemon:
        feed(daemon, [*range(100), 130, *range(100, 130)])
    assert stored(tmp_path) == list(range(131))
    with make_daemon() as daemon:
        feed(daemon, [131])
    assert (stored(tmp_path), daemon.forecasts[-1]["steps_seen"]) == (list(range(132)), 132)


def test_a_value_that_is_declared_missing_is_no_reading(make_daemon, tmp_path):
    with make_daemon(missing={"b": [3, 5]}) as daemon:
        feed(daemon, range(7))
    np.testing.assert_array_equal(stored(tmp_path), [0, 1, 2, np.nan, 4, np.nan, 6])


@pytest.mark.parametrize("request_", [Request.CHECKPOINT, Request.UNLOAD])
def test_a_save_that_falls_due_as_an_import_begins_is_made(make_daemon, import_file, monkeypatch, request_):
    finish, asked = Scheduler.finish, []

    def ask_between_turns(self, ended):
        finish(self, ended)
        [(turn, outcome)] = ended
        if outcome.wants_past and not asked:
            asked.append(turn)
            self.request([turn.stream], request_)

    monkeypatch.setattr(Scheduler, "finish", ask_between_turns)
    with make_daemon() as daemon:
        feed(daemon, range(100, 130))
        daemon.flush()
        import_file(range(100))
        wait_until(lambda: daemon.count("snapshots"), 30)
        feed(daemon, [130, 131])
        assert daemon.flush(30)
    assert asked
    assert daemon.forecasts[-1]["steps_seen"] == 132


@pytest.mark.parametrize("period", [None, 60])
@pytest.mark.parametrize("rows", [2, 3, 20])
def test_a_young_stream_loses_no_reading_to_a_rename(make_daemon, tmp_path, period, rows):
    with make_daemon(period=period, rename={"b": "old"}) as daemon:
        feed(daemon, range(rows))
    with make_daemon(period=period, rename={"b": "new"}) as daemon:
        feed(daemon, range(rows, rows + 3))
    assert [(message["row"], message["channels"]["new"]["reading"]) for message in daemon.forecasts] == [
        (step, step) for step in range(rows, rows + 3)
    ]
    assert stored(tmp_path, "new") == list(range(rows + 3))
