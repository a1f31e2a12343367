"""Keeps the workers going: one on this thread, or an actor on each worker of a Dask cluster."""

import pickle
import threading
from contextlib import closing
from typing import TYPE_CHECKING, Any, SupportsIndex

from streamforecast.daemon.health import log
from streamforecast.daemon.workers.cluster import open_client
from streamforecast.daemon.workers.dispatcher import Batching, Call, Dispatcher
from streamforecast.daemon.workers.jobs import Job, Outcome
from streamforecast.daemon.workers.paired import PairedWorker
from streamforecast.daemon.workers.worker import Worker
from streamforecast.extras import require_extra

if TYPE_CHECKING:
    from streamforecast.daemon.service import Service

LOCAL = Batching(streams=16, values=128)  # Few, so that results go out soon, but enough to keep the caches warm.
REMOTE = Batching(streams=512, values=4096, spacing=0.2)  # A call costs some milliseconds.
WATCH_SECONDS = 0.5
_IN_PROCESS = "the models"


class Batch(list[Any]):
    """It travels in one piece. Dask would send each item and each array apart, which takes several times as long."""

    def __reduce_ex__(self, protocol: SupportsIndex) -> tuple[Any, ...]:
        from distributed.protocol.pickle import dumps  # It also takes experts that a script has defined.

        whole = dumps(list(self))
        # A buffer saves copies, but what passes through a scheduler is held to protocol 4, which has none.
        return pickle.loads, (pickle.PickleBuffer(whole) if int(protocol) >= 5 else whole,)


class Actor(Worker):
    def run(self, jobs: list[Job]) -> list[Outcome]:
        return Batch(super().run(jobs))


class WorkerPool:
    def __init__(self, service: "Service") -> None:
        self._service, self._config = service, service.config
        self._scheduler, self._health = service.scheduler, service.health
        self._stopping, self._tried = threading.Event(), threading.Event()
        if on_cluster := self._config.workers or self._config.scheduler:
            require_extra("fleet")
        work = self._run_cluster if on_cluster else self._run_here
        self.thread = threading.Thread(target=work, name="streamforecast-workers", daemon=True)

    def start(self) -> None:
        """Return once our own workers are up. Somebody else's cluster is not waited for."""
        self.thread.start()
        if not self._config.scheduler:
            self._tried.wait()

    def stop(self) -> None:
        self._stopping.set()
        self._scheduler.dismiss(list(self._scheduler.workers))

    def _run_here(self) -> None:
        while not self._stopping.is_set():
            self._scheduler.join([_IN_PROCESS])
            self._tried.set()
            if not self._stopping.is_set():
                self._dispatch_here()
            self._stopping.wait(WATCH_SECONDS)

    def _dispatch_here(self) -> None:
        with closing(PairedWorker()) as worker:
            Dispatcher(self._service, _IN_PROCESS, worker.run, LOCAL).run()

    def _run_cluster(self) -> None:
        while not self._stopping.is_set():
            try:
                with open_client(self._config.workers, self._config.scheduler) as client:
                    try:
                        self._watch(client)
                    finally:
                        self._scheduler.dismiss(list(self._scheduler.workers))
                        self._scheduler.wait(lambda: not self._scheduler.workers, 4 * WATCH_SECONDS)
            except Exception as error:  # Dask has no one exception for a scheduler that is gone.
                text = f"no contact with the Dask scheduler, so readings wait in the journal: {error}"
                self._health.set_problem("workers", None if self._stopping.is_set() else text)
            self._tried.set()
            self._stopping.wait(WATCH_SECONDS)

    def _watch(self, client: Any) -> None:
        """Give each Dask worker an actor and a dispatcher."""
        present: set[str] = set()
        while not self._stopping.is_set():
            addresses, working = set(client.nthreads()), set(self._scheduler.workers)
            present.intersection_update(addresses)  # in place, and never empty in between: the dispatchers read it
            present.update(addresses)
            for address in working - addresses:
                log.warning("the worker at %s has gone", address)
                self._scheduler.dismiss([address])
            calls, trouble = {}, "the Dask cluster has no workers"
            for address in sorted(addresses - working):
                try:
                    calls[address] = self._start_actor(client, address, present)
                    log.info("the worker at %s has joined", address)
                except Exception as error:
                    trouble = f"the worker at {address} cannot run this release of streamforecast ({error!r})"
                    self._health.warn("lost_workers", trouble)
            if calls:
                self._scheduler.join(calls)
            for address, call in calls.items():
                dispatcher = Dispatcher(self._service, address, call, REMOTE)
                threading.Thread(target=dispatcher.run, name=f"streamforecast-{address}", daemon=True).start()
            text = f"{trouble}; readings wait in the journal"
            self._health.set_problem("workers", None if self._scheduler.workers else text)
            self._tried.set()
            self._stopping.wait(WATCH_SECONDS)

    def _start_actor(self, client: Any, address: str, present: set[str]) -> Call:
        # An actor finds its client by itself, and ours is not the default: that is the embedding program's to set.
        with client.as_current():
            actor = client.submit(Actor, actor=True, pure=False, workers=[address]).result(timeout=60)
            actor.run([]).result(timeout=60)

        def call(jobs: list[Job]) -> list[Outcome]:
            try:
                answer = actor.run(Batch(jobs))
                while address in present and client.status == "running" and not self._stopping.is_set():
                    try:
                        return list(answer.result(timeout=WATCH_SECONDS))
                    except TimeoutError:
                        if answer.done():
                            return list(answer.result())
            except Exception as error:
                raise ConnectionError(error) from None
            raise ConnectionError("no answer")

        return call
