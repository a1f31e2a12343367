"""A stream's state on disk.

The snapshot is a file. Its records (settings, counts, baselines, alerts) and the stream's rows also go into the
journal, so that a damaged file costs only what can be learned again.
"""

import errno
import io
import zipfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from streamforecast.core import archive
from streamforecast.core.state import State
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.rows import Chunk, PackedChunk, pack, stored_blocks
from streamforecast.streams import Block
from streamforecast.streams.past import by_step

_ROWS, _ROW_STEPS = "rows", "row_steps"  # where a Forecaster's state has its rows
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # They pass, and say nothing about the file.


class Snapshot(NamedTuple):
    content: bytes
    records: bytes
    chunks: list[PackedChunk]  # the rows since the last snapshot


def take_snapshot(state: State, chunks: list[Chunk]) -> Snapshot:
    return Snapshot(archive.dumps(state), archive.dumps(_records(state)), [pack(chunk.block()) for chunk in chunks])


def deflate(content: bytes) -> bytes:
    """The same archive in a little over half the bytes, for about 15 ms a channel."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as plain, zipfile.ZipFile(buffer, "w") as packed:
        for name in plain.namelist():
            packed.writestr(name, plain.read(name), zipfile.ZIP_DEFLATED, 1)
    return buffer.getvalue()


def load_state(folder: StateFolder, journal: Journal, stream: int, entry: int) -> tuple[State, bool]:
    """A pipeline's state, and whether its snapshot was damaged. Raises NewerFormat."""
    try:
        state = archive.load(folder.snapshot(stream, entry))
    except (archive.DamagedArchive, OSError) as error:
        if getattr(error, "errno", None) in _SHORTAGES:
            raise
        state = archive.loads(journal.records(stream))
        if model := find_model(state):
            _put_back_rows(state, model, stored_blocks(journal, stream))
    model = find_model(state)
    return state, model is not None and archive.LEARNED not in model


def read_model(path: Path) -> State:
    """The model in a file that `replay`, a Forecaster or a Monitor has saved."""
    try:
        if model := find_model(archive.load(path)):
            return model
    except (OSError, ValueError) as error:
        raise ValueError(f"model: cannot start a stream from {path}: {error}") from None
    raise ValueError(f"model: {path} holds no model")


def find_model(state: Any) -> State | None:
    """The Forecaster's state within that of a monitor or a pipeline."""
    if not isinstance(state, dict):
        return None
    return state if _is_model(state) else next(filter(None, map(find_model, state.values())), None)


def _is_model(state: State) -> bool:
    return {_ROWS, _ROW_STEPS, "settings", "steps_seen"} <= state.keys()


def _records(state: Any) -> Any:
    if not isinstance(state, dict):
        return state
    records = {key: _records(value) for key, value in state.items() if key != archive.LEARNED}
    # Of a model's rows, only their number is kept.
    return records | {_ROWS: len(state[_ROWS]), _ROW_STEPS: None} if _is_model(state) else records


def _put_back_rows(pipeline: State, model: State, blocks: list[Block]) -> None:
    eras = pipeline.get("eras", {})
    own = [block for block in blocks if block.era == eras.get("learned", 0)]
    channels = [*model["settings"]["channels"], *model["settings"].get("inputs", ())]
    rows = by_step([Block(channels, np.empty((0, 2 + len(channels)))), *own]).tail(model[_ROWS])
    if len(rows) < model[_ROWS] and eras.get("learned"):  # It had learned from an earlier era or an import too.
        eras["renames"].append(eras["renames"][-1])
    model[_ROW_STEPS], model[_ROWS] = rows.index.to_numpy(np.int64), rows[channels].to_numpy(float, copy=True)
