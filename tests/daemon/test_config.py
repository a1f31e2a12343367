import json
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamforecast.daemon import config
from streamforecast.daemon.config import Config, load_config
from streamforecast.daemon.sources.routing import Router
from streamforecast.streams import StreamSettings

SAMPLE = Path(__file__).parents[2] / "deploy" / "streamforecast.toml"
TABLES = [Config, config.StreamTable, config.Mqtt, config.Web, config.Capacity]
KEYS = sorted({key for table in TABLES for key in table.model_fields})


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("config") / "sf.toml"

    def load(content, **keys):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_config(path, **keys)

    load.folder = path.parent
    return load


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("horizn = 3", "unknown key 'horizn'; did you mean 'horizon'"),
        ("horizon = 0", "horizon: must be from 1"),
        ("horizon = true", "horizon: must be"),
        ("period = 'soon'", "period: 'soon' is not a span"),
        ("topics = ['a', 'b/#/c']", r"topics\[2\]: .*'#' the last"),
        ("prefix = 'a/#'", "prefix: write a plain topic"),
        ("timezone = 'Mars'", "timezone: 'Mars' is no time zone"),
        ("[web]\nport = 'http'", "web.port: "),
        ("[web]\nhorizon = 3", "web: unknown key 'horizon'"),
        ("[mqtt]\npassword = 'hunter2'", "mqtt: unknown key 'password'; did you mean 'password_file'"),
        ("[streams]\nname = 'a'", r"streams: write each as \[\[streams\]\]"),
        ("[[streams]]\nname = 'a'\n[[streams]]\nname = 'b'\nkinds = {x = 'dial'}", r"streams\[2\]: kinds: .*'dial'"),
        ("[[streams]]\nname = 'a'\n[[streams]]\nname = 'a'", r"streams\[2\]: name: 'a' has a table already"),
        ("[[streams]]\nname = 'a'\nlimits = {x = 5}", r"streams\[1\]: limits: 'x': must be \[low, high\]"),
        ("[[streams]]\nname = 'a'\nbounds = {x = [5, 1]}", r"streams\[1\]: bounds: the low end"),
        ("[[streams]]\nhorizon = 3", "a name, topics, or both"),
        ("[[streams]]\ntopics = 'p/{device}'", r"streams\[1\].topics\[1\]: .*knows only"),
        ("[[streams]]\ntopics = 'p/x-{stream}'", "whole level"),
        ("[[streams]]\ntopics = 'p/{channel}'", "no stream"),
        ("clock = 'sequence'\n[[streams]]\ntopics = '{stream}/{channel}'", r"streams\[1\]: clock: "),
        ("[[devices]]\nname = 'a'\nskipp = []", r"devices\[1\].skipp"),
        ('state_dir = "a\\u0000"', "state_dir: "),
        ("horizon = ", r"not valid TOML: .*(line 1|end of document)"),
        pytest.param("a = " + "[" * 5000, "nested too deeply", id="deep"),
        pytest.param("#" * (5 << 20), "4 MB at most", id="large"),
        ("horizon = 3".encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_an_error_names_the_file_and_the_key(load, text, message):
    with pytest.raises(ValueError, match=rf"sf\.toml.*{message}") as error:
        load(text)
    assert "hunter2" not in str(error.value)


def test_a_file_from_windows_reads_the_same(load):
    text = "horizon = 3\n[[streams]]\nname = 'Kühlraum'\n"
    assert load(text.replace("\n", "\r\n").encode("utf-8-sig")) == load(text)


def test_paths_are_beside_the_file_unless_given_in_code(load):
    loaded = load("state_dir = 'state'\n[mqtt]\nca_file = '~/ca.pem'", web={"token_file": "token"})
    assert (loaded.state_dir, loaded.mqtt.ca_file) == (load.folder / "state", Path.home() / "ca.pem")
    assert loaded.web.token_file == Path("token")


def test_keys_override_the_file_one_by_one(load):
    loaded = load("horizon = 3\nlevel = 0.5\nworkers = 2\n[web]\nhost = 'h'", horizon=4, web={"port": 1}, scheduler="s")
    assert (loaded.horizon, loaded.level, loaded.web.host, loaded.web.port) == (4, 0.5, "h", 1)
    assert (loaded.workers, loaded.scheduler) == (None, "s")


def test_an_open_end_has_three_spellings(load):
    assert set(StreamSettings(**load("limits = {a = [0, inf], b = {low = 0}}").stream_keys).limits.values()) == {
        (0, None)
    }
    assert load_config(limits={"a": (0, None)}).limits == {"a": (0, None)}


def test_the_sample_shows_every_key_and_is_valid_with_them_all(load):
    text = SAMPLE.read_text()
    assert load(text).filters
    assert [key for key in KEYS if not re.search(rf"^#?\[*{key}( =|\])", text, re.MULTILINE)] == []
    loaded = load(re.sub(r"^#(?=\S)(?!scheduler)", "", text, flags=re.MULTILINE))
    assert (loaded.capacity.model_dump(), loaded.web.port) == (Config().capacity.model_dump(), Config().web.port)


def as_toml(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{as_toml(key)} = {as_toml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(as_toml, value)) + "]"
    return repr(value) if isinstance(value, float) else json.dumps(value, ensure_ascii=False)


WORDS = ["10s", "1e999", "grid", "last", "counter", "#", "a/+", "{stream}", "a/{stream}/{channel}", "low", "~x", "UTC"]
scalars = st.one_of(
    st.booleans(), st.integers(), st.just(10**400), st.floats(), st.text(max_size=8), st.sampled_from(WORDS)
)
keys = st.sampled_from([*KEYS, "low", "high"])
values = st.recursive(
    scalars, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=3), max_leaves=5
)
tables = st.dictionaries(st.sampled_from(sorted(config.StreamTable.model_fields)), values, max_size=2)
documents = st.dictionaries(keys, values, max_size=2) | tables.map(lambda table: {"streams": [{"name": "n"} | table]})


@settings(max_examples=300)
@given(documents.map(lambda keys: "\n".join(f"{key} = {as_toml(value)}" for key, value in keys.items())) | st.binary())
def test_any_file_gives_a_working_config_or_a_plain_error(load, content):
    try:
        loaded = load(content)
    except ValueError as error:
        assert "sf.toml" in str(error)
    else:
        router = Router(loaded)
        router.route("a/b/c", b"1", False, 0.0)
        router.setup("n", None)
