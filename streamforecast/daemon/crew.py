"""Keeps the hosts going: one in this process, or one on each worker of a Dask cluster."""

import threading
import time
from collections.abc import Callable
from typing import Any

from streamforecast.daemon.config import Config
from streamforecast.daemon.host import Host, Job, Outcome
from streamforecast.daemon.lane import Batching, Lane
from streamforecast.daemon.outputs import Outputs
from streamforecast.daemon.storage.store import Store
from streamforecast.daemon.vitals import Vitals, log
from streamforecast.daemon.workers.cluster import open_client
from streamforecast.extras import require_extra

LOCAL = Batching(streams=16, values=128)  # Few, so that results go out soon, but enough to keep the caches warm.
REMOTE = Batching(streams=256, values=4096, spacing=0.2)  # A call costs some milliseconds.
WATCH_SECONDS = 0.5
STUCK_SECONDS = 900  # more than it takes to rebuild the widest stream

Call = Callable[[list[Job]], list[Outcome]]


class Crew:
    def __init__(self, config: Config, store: Store, outputs: Outputs, vitals: Vitals) -> None:
        self._config, self._store, self._outputs, self._vitals = config, store, outputs, vitals
        self._lanes: dict[str, Lane] = {}
        self._stopping, self._tried = threading.Event(), threading.Event()
        fleet = config.workers or config.scheduler
        if fleet:
            require_extra("fleet")
        work = self._keep_fleet if fleet else self._keep_local
        self.thread = threading.Thread(target=work, name="streamforecast-crew", daemon=True)

    def start(self) -> None:
        """Return once our own hosts are up. Somebody else's cluster is not waited for."""
        self.thread.start()
        if not self._config.scheduler:
            self._tried.wait()

    def stop(self, timeout: float) -> None:
        self._stopping.set()
        self.thread.join(timeout)

    @property
    def stuck(self) -> bool:
        began = [lane.busy_since for lane in list(self._lanes.values())]
        return any(time.monotonic() - since > STUCK_SECONDS for since in began if since)

    def _keep_local(self) -> None:
        while not self._stopping.is_set():
            if not self._working():
                self._add({"the models": Host().run}, LOCAL)
            self._tried.set()
            self._stopping.wait(WATCH_SECONDS)
        self._dismiss_all()

    def _keep_fleet(self) -> None:
        while not self._stopping.is_set():
            try:
                with open_client(self._config.workers, self._config.scheduler) as client:
                    try:
                        self._watch(client)
                    finally:
                        self._dismiss_all()
            except Exception as error:  # Dask has no one exception for a scheduler that is gone.
                text = f"no contact with the Dask scheduler, so readings wait in the journal: {error}"
                self._vitals.set_problem("workers", None if self._stopping.is_set() else text)
            self._tried.set()
            self._stopping.wait(WATCH_SECONDS)

    def _watch(self, client: Any) -> None:
        """Give each worker a host. One that died is gone from the list, and its lane ends by itself."""
        present: set[str] = set()
        while not self._stopping.is_set():
            addresses = set(client.nthreads())
            present.intersection_update(addresses)  # in place, and never empty in between: the lanes read it
            present.update(addresses)
            for address in self._working() - addresses:
                log.warning("the worker at %s has gone", address)
                self._lanes[address].dismiss()
            hosts, trouble = {}, "the Dask cluster has no workers"
            for address in sorted(addresses - self._working()):
                try:
                    hosts[address] = self._start_actor(client, address, present)
                    log.info("the worker at %s has joined", address)
                except Exception as error:
                    trouble = f"the worker at {address} cannot run this release of streamforecast ({error!r})"
                    self._vitals.complain("lost_workers", trouble)
            self._add(hosts, REMOTE)
            self._vitals.set_problem("workers", None if self._lanes else f"{trouble}; readings wait in the journal")
            self._tried.set()
            self._stopping.wait(WATCH_SECONDS)

    def _start_actor(self, client: Any, address: str, present: set[str]) -> Call:
        # An actor finds its client by itself, and ours is not the default: that is the embedding program's to set.
        with client.as_current():
            actor = client.submit(Host, actor=True, pure=False, workers=[address]).result(timeout=60)
            actor.run([]).result(timeout=60)

        def call(jobs: list[Job]) -> list[Outcome]:
            try:
                answer = actor.run(jobs)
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

    def _working(self) -> set[str]:
        self._lanes = {name: lane for name, lane in self._lanes.items() if lane.thread.is_alive()}
        return set(self._lanes)

    def _add(self, hosts: dict[str, Call], batching: Batching) -> None:
        shares = self._store.schedule.join(len(hosts)) if hosts else []
        for (name, call), share in zip(hosts.items(), shares, strict=True):
            self._lanes[name] = Lane(name, call, batching, share, self._store, self._outputs, self._vitals)

    def _dismiss_all(self) -> None:
        for lane in self._lanes.values():
            lane.dismiss()
        for lane in self._lanes.values():
            lane.thread.join(2 * WATCH_SECONDS)
