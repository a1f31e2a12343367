"""The worker in the daemon's own process, which clears a backlog on two cores.

Kernels release the GIL, so a second thread helps where streams load or take many rows each, as after a crash. It gains
nothing on one row for each stream, which is mostly Python.
"""

import threading
from concurrent.futures import Future
from queue import SimpleQueue

from streamforecast.daemon.workers.jobs import Job, Outcome
from streamforecast.daemon.workers.worker import Worker

LEAST_BEHIND = 4  # streams in a call


class PairedWorker(Worker):
    """Close it, to end its thread. An executor would refuse work once the program's main thread has ended."""

    def __init__(self) -> None:
        super().__init__()
        self._has_own_experts = False  # They need not be safe for threads.
        self._shared: SimpleQueue[tuple[list[Job], Future[list[Outcome]]] | None] = SimpleQueue()
        threading.Thread(target=self._help, name="streamforecast-backlog", daemon=True).start()

    def run(self, jobs: list[Job]) -> list[Outcome]:
        behind = [job for job in jobs if job.start or len(job.entries) > 1]
        experts = (expert for job in behind if job.start for expert in job.start.settings.experts or ())
        self._has_own_experts |= not all(isinstance(expert, str) for expert in experts)
        if self._has_own_experts or len(behind) < LEAST_BEHIND:
            return super().run(jobs)
        half, later = len(jobs) // 2, Future[list[Outcome]]()
        self._shared.put((jobs[half:], later))
        return super().run(jobs[:half]) + later.result()

    def close(self) -> None:
        self._shared.put(None)

    def _help(self) -> None:
        for jobs, outcomes in iter(self._shared.get, None):
            try:
                outcomes.set_result(super().run(jobs))
            except BaseException as error:  # The dispatcher raises it.
                outcomes.set_exception(error)
