"""A stream's state on disk.

A checkpoint puts its records (settings, counts, baselines, alerts) and its new rows into the journal. A snapshot is a
checkpoint that also writes the whole state to a file. So a damaged file costs only what can be learned again.
"""

import errno
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamforecast.core import archive
from streamforecast.core.state import State
from streamforecast.daemon.storage.folder import StateFolder
from streamforecast.daemon.storage.journal import Journal
from streamforecast.daemon.storage.rows import Chunk, PackedChunk, deflate, newest_blocks, pack, stored_blocks
from streamforecast.model.rows import STORED_ROWS
from streamforecast.streams import Block
from streamforecast.streams.past import by_step

_ROWS, _ROW_STEPS = "rows", "row_steps"  # where a Forecaster's state has its rows
_SHORTAGES = (errno.EMFILE, errno.ENFILE, errno.ENOMEM)  # They pass, and say nothing about the file.


class Snapshot(NamedTuple):
    content: bytes | None  # None for a checkpoint alone
    records: bytes
    chunks: list[PackedChunk]  # the rows since the last checkpoint


class Missed(NamedTuple):
    """What came between a model's snapshot and its stream's checkpoint."""

    steps: NDArray[np.int64]
    rows: NDArray[np.float64]
    all_steps: int  # the model's counts after them
    steps_seen: int


class StoredState(NamedTuple):
    state: State  # of a pipeline
    damaged: bool = False  # whether its snapshot was
    missed: Missed | None = None  # by the model in it


def take_snapshot(state: State, chunks: list[Chunk], whole: bool = True) -> Snapshot:
    records = deflate(archive.dumps(_records(state)))
    return Snapshot(archive.dumps(state) if whole else None, records, [pack(chunk.block()) for chunk in chunks])


def load_state(folder: StateFolder, journal: Journal, stream: int, saved: int, snapshot: int) -> StoredState:
    """As of the checkpoint `saved`. Raises NewerFormat."""
    missed = None
    try:
        state = archive.load(folder.snapshot(stream, snapshot))
    except (archive.DamagedArchive, OSError) as error:
        if getattr(error, "errno", None) in _SHORTAGES:
            raise
        state = archive.loads(journal.records(stream))
        if model := find_model(state):
            _put_back_rows(state, model, stored_blocks(journal, stream))
    else:
        with suppress(archive.DamagedArchive):  # Then it goes on from the snapshot, after a gap.
            if snapshot < saved:
                earlier, state = state, archive.loads(journal.records(stream))
                missed = _put_back_learned(state, earlier, newest_blocks(journal, stream, STORED_ROWS))
    model = find_model(state)
    return StoredState(state, model is not None and archive.LEARNED not in model, missed)


def array_bytes(state: Any) -> int:
    if isinstance(state, dict):
        return sum(map(array_bytes, state.values()))
    return state.nbytes if isinstance(state, np.ndarray) else 0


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
    if not _is_model(state):
        return {key: _records(value) for key, value in state.items()}
    # Of a model's rows, only their number is kept.
    records = {key: value for key, value in state.items() if key != archive.LEARNED}
    return records | {_ROWS: len(state[_ROWS]), _ROW_STEPS: None}


def _put_back_learned(pipeline: State, earlier: State, blocks: list[Block]) -> Missed | None:
    """Give the model of a checkpoint the rows and the learned arrays of an earlier snapshot."""
    model, older = find_model(pipeline), find_model(earlier)
    if not (model and older):
        return None
    channels = [*model["settings"]["channels"], *model["settings"]["inputs"]]
    own = [block.select(channels).table for block in blocks if block.era == pipeline["eras"]["learned"]]
    table = np.concatenate([np.empty((0, 2 + len(channels))), *own])
    table = table[table[:, 0] >= older["steps"]]
    missed = Missed(table[:, 0].astype(np.int64), table[:, 2:], model["steps"], model["steps_seen"])
    model |= {key: older[key] for key in (_ROWS, _ROW_STEPS, "steps", "steps_seen", archive.LEARNED) if key in older}
    return missed


def _put_back_rows(pipeline: State, model: State, blocks: list[Block]) -> None:
    eras = pipeline.get("eras", {})
    own = [block for block in blocks if block.era == eras.get("learned", 0)]
    channels = [*model["settings"]["channels"], *model["settings"].get("inputs", ())]
    rows = by_step([Block(channels, np.empty((0, 2 + len(channels)))), *own]).tail(model[_ROWS])
    if len(rows) < model[_ROWS] and eras.get("learned"):  # It had learned from an earlier era or an import too.
        eras["renames"].append(eras["renames"][-1])
    model[_ROW_STEPS], model[_ROWS] = rows.index.to_numpy(np.int64), rows[channels].to_numpy(float, copy=True)
