"""One Apprise URL. It is a secret, so nothing that Apprise says or raises is passed on in its own words."""

import logging
import re
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar

from streamforecast.daemon.config import Config, Notify

try:
    import apprise
except ImportError:
    raise ValueError(
        "notifications need Apprise: pip install 'streamforecast[notify]', or pip install apprise"
    ) from None

# After Apprise's own 4 s, a slow server may still deliver the message, and would then get it again and again.
ANSWER_SECONDS = 20.0
MOST_UNFINISHED = 4  # Tries that were given up on. Their threads cannot be ended, and may never return.
_TYPES = {"info": "info", "warning": "warning", "critical": "failure", "closed": "success"}
_LIBRARIES = ("apprise", "urllib3", "requests", "requests_oauthlib", "oauthlib")
_withheld: ContextVar[list[str] | None] = ContextVar("withheld", default=None)


class Destination:
    def __init__(self, settings: Notify) -> None:
        """Raises ValueError if Apprise cannot use the URL."""
        self.settings, url, service = settings, settings.read_url(), None
        # With no timeout of its own, Apprise sends on our thread. A redirected POST would lose its body.
        asset = apprise.AppriseAsset(service_timeout=0, async_mode=False, interpret_emojis=False, http_redirects=False)
        with _withholding_logs(), suppress(Exception):
            service = apprise.Apprise.instantiate(url, asset)
        if service is None:
            raise ValueError("Apprise cannot use this URL; write one such as ntfys://HOST/TOPIC or jsons://HOST/PATH")
        if "rto=" not in url:
            service.socket_read_timeout = ANSWER_SECONDS
        if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # A service might refuse a long message for ever.
            service.overflow_mode = apprise.OverflowMode.TRUNCATE
        self.name = str(service.service_name)
        self.room = int(service.body_maxlen)  # in characters
        self._apprise = apprise.Apprise([service], asset)
        # Those timeouts are for each silence, so they never end an answer that trickles.
        self._patience = 2 * (service.socket_connect_timeout + service.socket_read_timeout) * max(len(service), 1)
        self._tries: list[Future[str | None]] = []

    def send(self, title: str, body: str, mood: str = "info") -> None:
        """`mood` is a severity, or "closed". Raises OSError unless the service took the message."""
        self._tries = [earlier for earlier in self._tries if not earlier.done()]
        if len(self._tries) < MOST_UNFINISHED:
            failure: Future[str | None] = Future()
            threading.Thread(target=lambda: failure.set_result(self._notify(title, body, mood)), daemon=True).start()
            self._tries.append(failure)
            if wait([failure], self._patience).done:
                if reason := failure.result():
                    raise OSError(reason)
                return
        raise OSError("the service does not finish its answer")

    def _notify(self, title: str, body: str, mood: str) -> str | None:
        """What went wrong, if anything."""
        with _withholding_logs() as said, suppress(Exception):
            if self._apprise.notify(body, title, _TYPES[mood], body_format=apprise.NotifyFormat.TEXT):
                return None
        if status := re.search(r"error=([1-5]\d\d)\b", " ".join(said)):
            return f"the service answered with status {status[1]}"
        return "the service could not be reached, did not answer, or turned us down"


def destinations(config: Config) -> list[Destination]:
    """Each is named for its service and not its URL, so what waits for a wrong URL goes to the mended one."""
    found, seen = [], Counter[str]()
    for number, settings in enumerate(config.notify, start=1):
        try:
            found.append(destination := Destination(settings))
        except ValueError as error:
            raise ValueError(f"notify[{number}]: {error}") from None
        seen[destination.name] += 1
        if (count := seen[destination.name]) > 1:
            destination.name += f" {count}"
    return found


@contextmanager
def _withholding_logs() -> Iterator[list[str]]:
    """The libraries log URLs. Collect what they log on this thread, and leave the program's other uses alone."""
    for name in list(logging.root.manager.loggerDict):
        if name.partition(".")[0] in _LIBRARIES:
            logging.getLogger(name).addFilter(_may_log)
    said: list[str] = []
    token = _withheld.set(said)
    try:
        yield said
    finally:
        _withheld.reset(token)


def _may_log(record: logging.LogRecord) -> bool:
    if (said := _withheld.get()) is not None and record.levelno >= logging.WARNING:
        said.append(record.getMessage())
    return said is None
