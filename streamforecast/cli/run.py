"""`streamforecast run`: the daemon, until it is told to stop."""

import logging
import signal
import time
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from streamforecast.cli._errors import Mistake
from streamforecast.cli._options import fleet_options, missing_option, model_options
from streamforecast.daemon.systemd import notify

if TYPE_CHECKING:
    from streamforecast.daemon import Daemon

log = logging.getLogger(__name__)

DRAIN_SECONDS = 20
_POLL_SECONDS = 0.1
_WATCHDOG_SECONDS = 1


@click.command()
@click.argument("config", required=False, type=click.Path(path_type=Path))
@click.option("--broker", metavar="URL", help="Such as mqtt://HOST:1883 or mqtts://USER@HOST; also ws and wss.")
@click.option("--topic", "topics", metavar="FILTER", multiple=True, help="Such as 'plant/#'; may be repeated.")
@click.option("--state-dir", metavar="DIR", help="Where the journal and the models live.  [default: your state folder]")
@click.option("--prefix", metavar="TOPIC", help="Where to publish.  [default: streamforecast]")
@click.option("--timezone", metavar="ZONE", help="Zone of times that name none.  [default: this machine's]")
@model_options
@missing_option
@click.option("--home-assistant", is_flag=True, default=None, help="Announce forecasts and alerts to Home Assistant.")
@click.option("--port", type=click.IntRange(0, 65_535), metavar="N", help="Port of the live page.  [default: 8765]")
@click.option("--no-page", is_flag=True, help="Serve no live page, health check or metrics.")
@fleet_options
def run(config: Path | None, settings: dict[str, Any], port: int | None, no_page: bool, **keys: Any) -> None:
    """Forecast and monitor MQTT topics until stopped.

    CONFIG is a TOML file, which the options override. The broker's password comes from the environment variable
    STREAMFORECAST_MQTT_PASSWORD, or from a file that CONFIG names.
    """
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT):
        before = signal.signal(number, lambda received, _: _note_signal(signals, received))
        click.get_current_context().call_on_close(partial(signal.signal, number, before))

    from streamforecast.daemon.config import load_config

    web = ({} if port is None else {"port": port}) | ({"enabled": False} if no_page else {})
    given = {key: value for key, value in keys.items() if value not in (None, ())}
    loaded = load_config(config, **given, **settings, web=web)
    if not loaded.broker:
        raise Mistake("no broker is set: give --broker mqtt://HOST, or a config file that has one")
    if not loaded.filters:
        raise Mistake("no topics are set: give --topic 'plant/#', or a config file that has some")
    loaded.web.enabled = loaded.web.enabled is not False

    from streamforecast.daemon import Daemon
    from streamforecast.daemon.workers.cluster import tune_interpreter

    tune_interpreter()
    daemon = Daemon(loaded)
    daemon.start()
    try:
        log.info("keeping state in %s; publishing to %s/forecast/STREAM", loaded.state_dir, loaded.prefix)
        if daemon.page_url:
            log.info("the live page is at %s", daemon.page_url)
        notify("READY=1")
        _supervise(daemon, signals)
    finally:
        notify("STOPPING=1")
        daemon.stop(DRAIN_SECONDS)


def _note_signal(signals: list[int], number: int) -> None:
    signals.append(number)
    if number == signal.SIGINT:  # A second Ctrl-C ends it at once, which loses nothing either.
        signal.signal(number, signal.SIG_DFL)


def _supervise(daemon: "Daemon", signals: list[int]) -> None:
    from streamforecast_connectors.mqtt import BrokerError

    connected, checked = False, 0.0
    while not signals:
        try:
            connected = connected or daemon.wait_ready(0)
        except BrokerError as refusal:  # A wrong password at the start is a mistake; a later refusal is waited out.
            raise Mistake(str(refusal)) from None
        if time.monotonic() > checked + _WATCHDOG_SECONDS:
            checked = time.monotonic()
            if daemon.responsive:
                notify(f"WATCHDOG=1\nSTATUS={'; '.join(daemon.status()['problems'][:3]) or 'forecasting'}")
        time.sleep(_POLL_SECONDS)
