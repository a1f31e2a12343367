import numpy as np
import pytest
from streamforecast_connectors.reading import Reading

from streamforecast.streams import Block, StreamSettings
from tests.fixtures.timing import EPOCH
from tests.streams.test_pipeline import cheap, restarted

ROWS = 60


def readings(fields=ROWS, rows=ROWS):
    """Field k starts in row k."""
    return [
        Reading("s", {f"f{k}": 1000.0 * k + row for k in range(min(row + 1, fields))}, EPOCH + 10 * row)
        for row in range(rows)
    ]


def live(pipeline, readings):
    return [step for reading in readings for step in pipeline.take(reading, reading.time).steps]


def table(readings):
    return np.array([[reading.values.get(name, np.nan) for name in readings[-1].values] for reading in readings])


def widths(steps):
    return [len(step.channels) for step in steps]


def test_fields_that_keep_coming_join_in_doubling_batches_and_lose_no_reading():
    pipeline = cheap()
    steps = live(pipeline, readings())
    assert sorted(set(widths(steps))) == [*range(1, 12), 13, 17, 25, 41]
    stored = [Block(step.columns, np.array([step.numbers()])) for step in steps]
    np.testing.assert_array_equal(pipeline.past(stored).table[:, 2:], table(readings()))
    pipeline.flush()
    np.testing.assert_array_equal(pipeline.model.rows(), table(readings()))


def test_the_last_batch_joins_soon_after_the_last_new_field():
    assert widths(live(cheap(), readings(44))).index(44) == 49


def test_a_field_that_comes_alone_joins_at_once():
    pipeline = cheap()
    for row in range(900):
        (step,) = live(pipeline, [Reading("s", {f"f{k}": 1.0 for k in range(row // 200 + 1)}, EPOCH + 10 * row)])
        assert len(step.channels) == row // 200 + 1


def test_a_field_with_a_limit_never_waits():
    pipeline = cheap(limits={"f30": (None, 5)})
    live(pipeline, readings(rows=31))
    assert [alert.channel for alert in pipeline.alerts] == ["f30"]


def test_a_replay_and_a_restart_make_the_batches_of_the_live_stream():
    unbroken = widths(live(cheap(), readings()))
    replayed = [step for result in cheap(recorded=True).replay(readings()) for step in result.steps]
    pipeline = cheap()
    live(pipeline, readings()[:30])
    assert (widths(replayed)[8:], widths(live(restarted(pipeline), readings()[30:]))) == (unbroken[8:], unbroken[30:])


@pytest.mark.parametrize("rename", [{}, {"f28": "renamed"}])
def test_waiting_readings_outlast_a_restart_and_a_new_name(rename):
    pipeline = cheap()
    live(pipeline, readings()[:30])
    pipeline = restarted(pipeline, StreamSettings(experts=["last"], rename=rename))
    live(pipeline, readings()[30:])
    pipeline.flush()
    assert pipeline.model.channels[28] == rename.get("f28", "f28")
    np.testing.assert_array_equal(pipeline.model.rows(), table(readings()))
