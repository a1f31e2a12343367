"""Backtests of files, in this process or on Dask workers."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamforecast_connectors.files import FileOptions, Recording
from streamforecast_connectors.reading import Reading

from streamforecast.report.run import Backtest, Summary
from streamforecast.streams.recordings import check_names, open_recording, stream_settings

Outcome = tuple[Summary, dict[str, Any]] | Exception  # A summary and its charts, or what is wrong with the file.

SENT_AHEAD = 2  # Files for each worker.


@dataclass(frozen=True)
class FileBacktest:
    options: FileOptions
    settings: dict[str, Any]
    warm_up: int
    charts: bool

    def run(self, path: str, read: Callable[[Recording], Iterable[Reading]] = iter) -> Outcome:
        """`read` may show progress."""
        try:
            with open_recording(path, self.options, self.settings) as recording:
                stream = stream_settings(recording, self.settings)
                label = recording.format_time if recording.dated else lambda seconds: round(seconds, 6)
                backtest = Backtest(recording.name, stream, label, self.warm_up, self.charts)
                backtest.run(read(recording))
                summary = backtest.summary(recording.warnings())
                check_names(stream, summary["channels"])
                return summary, backtest.charts() if self.charts else {}
        except (ValueError, OSError) as error:
            return error

    def run_copy(self, name: str, content: bytes) -> Outcome:
        """For a worker that does not share our disk."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(content)
            return self.run(str(path))


def run_on_workers(
    job: FileBacktest, files: Sequence[str], workers: int | None, scheduler: str | None
) -> Iterator[Outcome]:
    """In the order of `files`."""
    from streamforecast.daemon.workers.cluster import open_client

    if "-" in files:
        raise ValueError("workers cannot read standard input: save it to a file, or leave out --workers or --scheduler")
    with open_client(workers and min(workers, len(files)), scheduler) as client:
        if not scheduler:
            for future in client.map(job.run, files, pure=False):
                yield future.result()
            return
        sent: deque[Any] = deque()
        for file in map(Path, files):
            try:
                content = client.scatter(file.read_bytes(), hash=False)
                sent.append(client.submit(job.run_copy, file.name, content, pure=False))
            except OSError as error:
                sent.append(error)
            if len(sent) > SENT_AHEAD * len(client.nthreads()):
                yield _outcome(sent.popleft())
        yield from map(_outcome, sent)


def _outcome(sent: Any) -> Outcome:
    return sent if isinstance(sent, Exception) else sent.result()
