from streamforecast_connectors.mqtt.outbox import BACKLOG_BYTES, MAX_BYTES, Outbox, Outgoing

LARGE = bytes(100_000)


def test_a_slow_broker_gets_each_topics_newest_last():
    outbox = Outbox()
    for step in range(2000):
        outbox.add(Outgoing(f"forecast/{step % 2}", b"%d " % step + LARGE, replaceable=True), connected=True)
    assert outbox.size < BACKLOG_BYTES + 4 * len(LARGE)
    steps = [int(outbox.take().payload.split()[0]) for _ in range(len(outbox))]
    assert steps == sorted(steps)
    assert steps[-2:] == [1998, 1999]
    assert (outbox.size, outbox.dropped) == (0, 2000 - len(steps))


def test_forecasts_leave_room_for_alerts_and_the_total_is_bounded():
    outbox = Outbox()
    assert not all(outbox.add(Outgoing(str(n), LARGE, replaceable=True), connected=False) for n in range(1000))
    accepted = [outbox.add(Outgoing("alert", LARGE), connected=False) for _ in range(1000)]
    assert accepted[0] and not accepted[-1]
    assert outbox.size <= MAX_BYTES


def test_what_was_on_its_way_goes_first_but_a_forecast_only_once_more():
    outbox = Outbox()
    for topic in ("forecast", "alert", "later"):
        outbox.add(Outgoing(topic, b"", replaceable=topic != "alert"), connected=True)
    for _ in range(2):
        unconfirmed = [outbox.take(), outbox.take()]
        assert [message.topic for message in unconfirmed] == ["forecast", "alert"]
        outbox.put_back(unconfirmed)
    assert [outbox.take().topic for _ in range(len(outbox))] == ["alert", "later"]
