"""Backtests of files, in this process or on Dask workers."""

import os
import tempfile
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streamforecast_connectors.files import FileOptions, Recording
from streamforecast_connectors.reading import Reading

from streamforecast.report.page import Charted
from streamforecast.report.run import Backtest
from streamforecast.report.trace import Trace
from streamforecast.streams.recordings import check_names, open_recording, stream_settings

Outcome = Charted | Exception

SENT_AHEAD = 2  # Files for each worker.


@dataclass(frozen=True)
class FileBacktest:
    """`charted` is how many files share a page, or 0 for no charts."""

    options: FileOptions
    settings: dict[str, Any]
    warm_up: int
    charted: int

    def run(self, path: str, read: Callable[[Recording], Iterable[Reading]] = iter) -> Outcome:
        """`read` may show progress."""
        try:
            with open_recording(path, self.options, self.settings) as recording:
                stream = stream_settings(recording, self.settings)
                label = recording.format_time if recording.dated else lambda seconds: round(seconds, 6)
                backtest, trace = Backtest(recording.name, stream, label, self.warm_up), Trace(self.charted or 1)
                backtest.run(read(recording), *[trace.add] * bool(self.charted))
                warnings = recording.warnings(backtest.glitch_counts)
                columns = () if recording.long else recording.value_columns
                summary = backtest.summary(warnings, columns, recording.sentinels())
                check_names(stream, [*summary["channels"], *summary["input_gains"]])
                return Charted(summary, trace.charts(stream) if self.charted else {})
        except (ValueError, OSError) as error:
            return error

    def run_copy(self, name: str, content: bytes) -> Outcome:
        """For a worker that does not share our disk."""
        with tempfile.TemporaryDirectory() as folder:
            (path := Path(folder, name)).write_bytes(content)
            return self.run(str(path))


def distinct_names(files: Sequence[str]) -> dict[str, str]:
    """For files whose names are alike, the part of each path that tells them apart."""
    paths = {file: Path(file).absolute() for file in files}
    stems = Counter(path.name.partition(".")[0] for path in paths.values())
    alike = {file: path for file, path in paths.items() if stems[path.name.partition(".")[0]] > 1}
    shared = os.path.commonpath([path.parent for path in alike.values()]) if alike else ""
    return {file: str(path.relative_to(shared)) for file, path in alike.items()}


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
