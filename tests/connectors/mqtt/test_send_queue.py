from streamforecast_connectors.mqtt.send_queue import BACKLOG_BYTES, MAX_BYTES, Outgoing, SendQueue

LARGE = bytes(100_000)


def test_a_slow_broker_gets_each_topics_newest_last():
    queue = SendQueue()
    for step in range(2000):
        queue.add(Outgoing(f"forecast/{step % 2}", b"%d " % step + LARGE, replaceable=True), connected=True)
    assert queue.size < BACKLOG_BYTES + 4 * len(LARGE)
    steps = [int(queue.take().payload.split()[0]) for _ in range(len(queue))]
    assert steps == sorted(steps)
    assert steps[-2:] == [1998, 1999]
    assert (queue.size, queue.dropped) == (0, 2000 - len(steps))


def test_forecasts_leave_room_for_alerts_and_the_total_is_bounded():
    queue = SendQueue()
    assert not all(queue.add(Outgoing(str(n), LARGE, replaceable=True), connected=False) for n in range(1000))
    accepted = [queue.add(Outgoing("alert", LARGE), connected=False) for _ in range(1000)]
    assert accepted[0] and not accepted[-1]
    assert queue.size <= MAX_BYTES


def test_what_was_on_its_way_or_set_aside_goes_first():
    queue = SendQueue()
    for topic in ("held", "forecast", "alert", "later"):
        queue.add(Outgoing(topic, b"", replaceable=topic == "forecast"), connected=True)
    queue.set_aside()
    queue.put_back([queue.take(), queue.take()])
    queue.bring_back("held")
    assert [queue.take().topic for _ in range(len(queue))] == ["held", "forecast", "alert", "later"]
    assert queue.size == 0
