import http.client
import json
from contextlib import closing
from urllib.parse import urlencode, urlsplit

import pytest


@pytest.fixture
def serve(make_daemon, tmp_path):
    """Starts a daemon with its page. `daemon.ask(path)` gives a status and a text, and `daemon.get` decoded JSON."""

    def serve(token=None, **keys):
        web = {"enabled": True, "port": 0}
        if token:
            (tmp_path / "token").write_text(token, "utf-8")
            web["token_file"] = tmp_path / "token"
        daemon = make_daemon(**{"web": web, "silent_after": "1000d"} | keys)
        daemon.start()

        def ask(path, method="GET", **headers):
            with closing(http.client.HTTPConnection(urlsplit(daemon.page_url).netloc, timeout=60)) as connection:
                connection.request(method, path, headers=headers)
                response = connection.getresponse()
                return response.status, response.read().decode()

        def get(path, **query):
            status, text = ask(f"/api/{path}?{urlencode(query)}")
            assert status == 200, text
            return json.loads(text)

        daemon.ask, daemon.get = ask, get
        return daemon

    return serve
