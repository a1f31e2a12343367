"""What a source is, and its thread."""

import threading
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from streamforecast.daemon.sources.routing import Routed

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

RESTART_SECONDS = 1.0


class Delivery(NamedTuple):
    """What a sender hands over in one piece, such as an MQTT message. It is journalled whole or not at all."""

    readings: Sequence[Routed] = ()
    key: bytes | None = None  # the same if it is sent again, and different for any other delivery
    acknowledge: Callable[[], object] | None = None  # called once it is on the disk, also if it was of no use
    may_repeat: bool = True  # False if the sender says that this is the first try
    origin: str = "a source"  # for the log
    arrival: float | None = None  # None for now
    slot: int | None = None  # a 16-bit id that the sender uses again only after the acknowledgement
    entries: Sequence[tuple[str, str, Any]] = ()  # others than readings, for known streams: stream, kind and data
    plan: tuple[str, bytes] | None = None  # a message on a topic of plans
    offline: str | None = None  # a device that has gone, with all below its topic
    forget: str | None = None  # the name of a stream to delete, or a pattern
    error: Exception | None = None  # why it could not be read


class Source:
    def __init__(self, service: "Service") -> None:
        self.service = service
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"streamforecast-{type(self).__name__}", daemon=True)

    def batches(self) -> Iterator[list[Delivery]]:
        """Yield until `stopping` is set. Each batch costs one commit and one sync. If this raises, it starts again."""
        raise NotImplementedError

    def acknowledge(self, batch: list[Delivery]) -> None:
        for delivery in batch:
            if delivery.acknowledge:
                delivery.acknowledge()

    def start(self) -> None:
        self.thread.start()

    def stop(self) -> None:
        self.stopping.set()

    def _run(self) -> None:
        name, health, store = type(self).__name__, self.service.health, self.service.store
        while not store.giving_up.is_set():
            try:
                for batch in self.batches():
                    self._journal_batch(batch)
                    self.acknowledge(batch)
                    health.set_problem(name, None)
                self.stopping.wait()
            except Exception as error:
                if not self.stopping.is_set():
                    health.set_problem(name, f"{name} failed, and is tried again: {error!r}", exc_info=True)
            if self.stopping.wait(RESTART_SECONDS):
                return

    def _journal_batch(self, batch: list[Delivery]) -> None:
        ingest, store = self.service.ingest, self.service.store
        events = store.retry("readings", partial(ingest.admit, batch))
        store.retry("readings", partial(ingest.record, events))
        # A crash may have come between a first copy's commit and its sync.
        if events or any(delivery.key and delivery.may_repeat for delivery in batch):
            store.retry("readings", store.journal.sync)
        self.service.health.count("messages", len(batch))
