"""Whatever a device or its network does, rows keep their time, and stored rows replay as they were made."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from streamforecast_connectors.reading import Reading

from streamforecast.streams import Block, Pipeline, StreamSettings
from tests.fixtures.timing import EPOCH

BEAT = 60
INCIDENTS = st.lists(
    st.tuples(st.sampled_from(["pause", "stall", "resend", "late", "clock", "burst"]), st.integers(1, 90)), max_size=5
)
DEVICES = st.sampled_from(["steady", "jittery", "on change", "summed up"])
ERRORS = st.sampled_from([3600, -3600, 86400, -EPOCH, 2e9])


def messages(device, incidents, error, seed):
    """Each has its true time, its timestamp and its arrival time. Sixty calm ones lie between two incidents."""
    random, sent, now = np.random.default_rng(seed), [], 0.0

    def moments(count):
        nonlocal now
        pauses = random.exponential(BEAT, count) + 1 if device == "on change" else np.full(count, BEAT)
        times = now + pauses.cumsum()
        now = times[-1]
        return (times + (device == "jittery") * random.uniform(-0.25, 0.25, count) * BEAT).round(3).tolist()

    def timely(times, off=0):
        return [(time, time + off, time + 0.1) for time in times]

    def at_once(readings):
        after = max(sent[-1][2], *(time for time, _, _ in readings))
        return [(time, stamp, after + 0.1 + index / 1000) for index, (time, stamp, _) in enumerate(readings)]

    sent += timely(moments(80))
    for incident, size in incidents:
        if incident == "resend":
            sent += at_once([reading for reading in sent[-size:] if reading[0] == reading[1]])
        elif incident == "burst":
            sent += timely([sent[-1][0] + index / 100 for index in range(1, size + 1)])
        elif incident == "late":
            buffer, newer = timely(moments(size)), timely(moments(1 + size % 3))
            sent += newer
            sent += at_once(buffer)
        else:
            times = moments(size)
            sent += {"pause": [], "stall": at_once(timely(times)), "clock": timely(times, error)}[incident]
        sent += timely(moments(60))
    return sent


def run(pipeline, sent):
    """The steps, and what a daemon would store."""
    results = []
    for true, stamp, arrival in sent:
        while (deadline := pipeline.deadline) and deadline <= EPOCH + arrival:
            results.append(pipeline.tick(deadline))
        results.append(pipeline.take(Reading("s", {"true": EPOCH + true}, EPOCH + stamp), EPOCH + arrival))
    stored = []
    for steps, _, amended in results:
        stored += [Block(s.channels, np.array([[s.row, s.time, *s.values]]), s.era) for s in steps] + amended
    return [step for result in results for step in result.steps], stored


@settings(max_examples=40)
@given(DEVICES, INCIDENTS, ERRORS, st.integers(0, 1000))
def test_rows_keep_their_time_and_replay_as_they_were(device, incidents, error, seed):
    chosen = {"experts": ["last", "level"], "timezone": "UTC", "period": 5 * BEAT if device == "summed up" else None}
    live, sent = Pipeline("s", StreamSettings(**chosen)), messages(device, incidents, error, seed)
    steps, stored = run(live, sent)
    assert (np.diff([step.time for step in steps]) > 0).all()

    period, (_, table, _, _) = live.period, live.past(stored)
    numbers, times, values = table[table[:, 1] > EPOCH + sent[66][0]].T  # Before that, the period was a guess.
    assert np.abs(times - times[0] - period * (numbers - numbers[0])).max() < period
    readings = EPOCH + np.sort([true for true, _, _ in sent])
    if device != "on change":
        assert np.abs(values - times).max() <= period
        nearest = np.abs(readings[:-5, None] - table[:, 1] - period / 2 * (device == "summed up")).min(1)
        assert nearest[13:].max() <= period
    assert (values <= times + period).all()

    replay = Pipeline("s", StreamSettings(**chosen | {"period": period}), recorded=True)
    results = replay.replay(Reading("s", {"true": value}, time) for _, time, value in table.tolist())
    again = [step for result in results for step in result.steps]
    assert [step.row for step in again] == (table[:, 0] - table[0, 0]).tolist()
    assert again[-1].time == steps[-1].time
    if not steps[-1].era:  # Or else the period has changed.
        np.testing.assert_array_equal(again[-1].forecast.upper, steps[-1].forecast.upper)
