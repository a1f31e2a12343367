"""Opens a Dask client, on workers of our own or on somebody's cluster."""

import gc
import logging
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from streamforecast.extras import require_extra

CONNECT_SECONDS = 10
OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Messages hold no cycles, and a full collection walks every model.
# Mosquitto takes 20 messages before it must be heard again, so the connection's thread cannot wait long for the GIL.
SWITCH_SECONDS = 0.0005
_LOCAL = "127.0.0.1"
# By default Dask samples itself 150 times a second in each process, for a dashboard that we do not serve.
_UNWATCHED = {
    "distributed.worker.profile.enabled": False,
    "distributed.admin.tick.interval": "1s",
    "distributed.admin.system-monitor.interval": "10s",
}


def tune_interpreter() -> None:
    """For a process that is ours alone."""
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    sys.setswitchinterval(SWITCH_SECONDS)


def dask_setup(worker: object) -> None:
    """Dask calls this in each local worker. Ctrl-C reaches them too, but their streams must be saved first."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    tune_interpreter()


@contextmanager
def open_client(workers: int | None, scheduler: str | None) -> Iterator[Any]:
    """A `distributed.Client` of `scheduler`, or else of that many local processes, which end with it."""
    require_extra("fleet")
    from distributed import Client

    with ExitStack() as stack:
        address = scheduler or stack.enter_context(_local_cluster(workers))
        # Somebody else's workers may be reachable only through their scheduler.
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=not scheduler)
        yield stack.enter_context(client)


def _local_cluster(workers: int | None) -> Any:
    import dask
    from distributed import LocalCluster

    with dask.config.set(_UNWATCHED):
        return LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            processes=True,
            host=_LOCAL,
            # Dask runs whatever a peer sends. Throw-away TLS keys keep the machine's other users out.
            security=True,
            # Dask always listens for HTTP. It gets a free local port, and no dashboard to serve on it.
            dashboard_address=f"{_LOCAL}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Models cannot be spilled, so pausing a worker would only stall its streams.
            silence_logs=logging.CRITICAL,  # Dask logs tracebacks even when it closes in good order.
            preload=[__name__],
        )
