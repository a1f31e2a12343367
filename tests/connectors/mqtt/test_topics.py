import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub
from streamforecast_connectors.mqtt import Broker, Connection, check_filter, escape, filter_pattern, unescape
from streamforecast_connectors.mqtt.topics import shorten, without_covered, without_overlaps

TOPICS = [f"{a}{b}{c}" for a in ("a", "b", "$s", "") for b in ("", "/a", "/b") for c in ("", "/a", "/b") if a or b]
filters = st.builds(
    lambda levels, rest: "/".join(levels + rest) or "#",
    st.lists(st.sampled_from(["a", "b", "+", "$s"]), max_size=3),
    st.sampled_from([[], ["#"]]),
)


@given(st.text(st.sampled_from("%+#/2Bf\0\ud800\uffff") | st.characters()))
def test_escaping_is_reversible(name):
    assert unescape(escape(name)) == name
    assert not set(escape(name)) & set("+#\0")


def test_ordinary_names_stay_as_they_are():
    assert escape("Utility room/Küche 50 %") == "Utility room/Küche 50 %"
    assert escape("a+b/#1/%2B") == "a%2Bb/%231/%252B"


def test_a_broker_takes_any_escaped_name(mosquitto):
    names = ["+/#", "tab\t\0\x85", "\ufdd0\U0001ffff\ud800", "/" * 300]
    listener = mosquitto.client("out/#")
    with Connection(Broker.from_url(mosquitto.url)) as connection:
        for name in names:
            connection.publish(f"out/{escape(name)}", "1")
        listener.wait_for(count=len(names))
    assert [unescape(message.topic.removeprefix("out/")) for message in listener.messages] == names


@given(st.lists(filters, min_size=1, max_size=4))
def test_filters_match_as_pahos_do_and_merging_them_loses_no_topic(wanted):
    kept, apart = without_covered(wanted), without_overlaps(wanted)
    for topic in TOPICS:
        expected = [topic_matches_sub(text, topic) for text in wanted]
        assert [bool(filter_pattern(text).match(topic)) for text in wanted] == expected
        copies = sum(topic_matches_sub(text, topic) for text in kept)
        assert bool(copies) == any(expected)
        assert any(expected) <= sum(topic_matches_sub(text, topic) for text in apart) <= 1


@given(st.sets(st.text("é/", min_size=1, max_size=300).map("site/alert/{}".format), max_size=5))
def test_shortened_topics_fit_every_broker_and_stay_apart(topics):
    short = set(map(shorten, topics))
    assert len(short) == len(topics)
    assert all(
        topic.startswith("site/alert/") and topic.count("/") <= 7 and len(topic.encode()) <= 256 for topic in short
    )


@pytest.mark.parametrize("text", ["", "a/#/b", "a#", "a/b+", "a\0", "$share/group/a"])
def test_bad_filters_are_refused(text):
    with pytest.raises(ValueError, match="filter"):
        check_filter(text)
