"""A broker inside this process, so that the demo needs none installed."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from amqtt.broker import Broker

HOST = "127.0.0.1"


@contextmanager
def embedded_broker() -> Iterator[str]:
    """Yields its URL. It speaks only MQTT 3.1.1."""
    # It complains, at times with an exception, of any visiting client that tries MQTT 5.
    log = logging.getLogger("amqtt")
    log.setLevel(logging.CRITICAL)
    with socket.create_server((HOST, 0)) as probe:
        address = f"{HOST}:{probe.getsockname()[1]}"
    config = {
        "listeners": {"default": {"type": "tcp", "bind": address}},
        "plugins": {"amqtt.plugins.authentication.AnonymousAuthPlugin": {"allow_anonymous": True}},
    }
    started, stopping = threading.Event(), threading.Event()

    async def serve() -> None:
        asyncio.get_running_loop().set_exception_handler(lambda _, failure: log.error("%s", failure))
        try:
            await (broker := Broker(config)).start()
        finally:
            started.set()
        while not stopping.is_set():
            await asyncio.sleep(0.1)
        await broker.shutdown()

    thread = threading.Thread(target=asyncio.run, args=[serve()], name="demo-broker", daemon=True)
    thread.start()
    try:
        started.wait()
        yield f"mqtt://{address}"
    finally:
        stopping.set()
        thread.join(5)
