import pytest
from streamforecast_connectors.mqtt import PASSWORD_VARIABLE, Broker


@pytest.mark.parametrize(
    ("url", "meant"),
    [
        ("broker.example", "mqtt://broker.example:1883"),
        (" MQTT://me@broker.example:1884/ ", "mqtt://broker.example:1884"),
        ("ssl://broker.example", "mqtts://broker.example:8883"),
        ("wss://broker.example/mqtt", "wss://broker.example:443/mqtt"),
        ("mqtt://[::1]:1884", "mqtt://[::1]:1884"),
    ],
)
def test_urls(url, meant):
    assert str(Broker.from_url(url)) == meant


@pytest.mark.parametrize(
    "url",
    [
        *("mqtt://me:hunter2@host", "me:hunter2@host", "mqtt://me:hunter2/#@host", "mqtt://me:hunter2"),
        *(
            "ws://host/?token=hunter2",
            "http://host:80",
            "mqtt://",
            "mqtt://host:99999",
            "mqtt://host/a/#",
            "mqtt://a..b",
        ),
    ],
)
def test_bad_urls_are_refused_without_being_quoted(url):
    with pytest.raises(ValueError, match="URL") as error:
        Broker.from_url(url)
    assert "hunter2" not in str(error.value)


@pytest.mark.parametrize("content", [b"pass word", b"pass word\n", b"\xef\xbb\xbfpass word\r\n\r\n"])
def test_a_password_file_as_editors_save_it(tmp_path, monkeypatch, content):
    monkeypatch.setenv(PASSWORD_VARIABLE, "the file comes first")
    (tmp_path / "password").write_bytes(content)
    broker = Broker.from_url("mqtt://me%40site@host", password_file=tmp_path / "password")
    assert (broker.username, broker.password) == ("me@site", b"pass word")


@pytest.mark.parametrize(
    ("url", "option", "cause"),
    [
        ("mqtt://host", "password_file", "needs a user name"),
        ("mqtt://host", "ca_file", "use mqtts://"),
        ("mqtts://host", "ca_file", "cannot read PEM"),
        ("mqtts://host", "cert_file", "cannot use the client certificate"),
        ("mqtts://host", "key_file", "without its certificate"),
    ],
)
def test_files_that_do_not_fit_are_explained(tmp_path, url, option, cause):
    (tmp_path / "file").write_text("words")
    with pytest.raises(ValueError, match=cause):
        Broker.from_url(url, **{option: tmp_path / "file"})
