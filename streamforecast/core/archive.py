"""States as bytes and files, without pickle.

An archive is a zip file. `state.json` holds the format version and the state, with each array replaced by its place
in `records.bin` or, if it is anywhere under a key named `learned`, in `learned.bin`. What was learned is only a cache
of the records, so if that member alone is damaged, the state is returned without it.
"""

import io
import json
import math
import os
import tempfile
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from streamforecast.core.state import State

FORMAT = 1
LEARNED, _RECORDS = "learned", "records"
_ARRAY = "\0array"  # No channel name can be mistaken for this key.


class DamagedArchive(ValueError):
    """The bytes are not a whole archive."""


class NewerFormat(ValueError):
    """A later release wrote the archive."""


def dumps(state: State) -> bytes:
    members = {_RECORDS: bytearray(), LEARNED: bytearray()}
    index = json.dumps({"format": FORMAT, "state": _pack(state, members, _RECORDS)})
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("state.json"), index)
        for name, content in members.items():
            archive.writestr(zipfile.ZipInfo(f"{name}.bin"), content)
    return buffer.getvalue()


def _pack(value: Any, members: dict[str, bytearray], member: str) -> Any:
    """Not a closure: one that calls itself is a cycle, and would keep the members until the next collection."""
    if isinstance(value, dict):
        return {key: _pack(item, members, LEARNED if key == LEARNED else member) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_pack(item, members, member) for item in value]
    if isinstance(value, np.ndarray):
        start = len(members[member])
        members[member] += value.tobytes()
        return {_ARRAY: [member, start, value.dtype.str, value.shape]}
    return value.item() if isinstance(value, np.generic) else value


def loads(data: bytes) -> State:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            index = json.loads(archive.read("state.json"))
            if index["format"] <= FORMAT:
                members = {_RECORDS: archive.read(f"{_RECORDS}.bin")}
                with suppress(zipfile.BadZipFile):
                    members[LEARNED] = archive.read(f"{LEARNED}.bin")
                return _unpack(index["state"], members)
    except MemoryError:
        raise
    except Exception as error:  # Damage can surface as nearly any exception of zipfile, json or NumPy.
        raise DamagedArchive(f"not a whole streamforecast file ({error})") from error
    raise NewerFormat(f"the file has format {index['format']} and this release reads {FORMAT}: upgrade streamforecast")


def _unpack(value: Any, members: dict[str, bytes]) -> Any:
    if isinstance(value, list):
        return [_unpack(item, members) for item in value]
    if not isinstance(value, dict):
        return value
    if _ARRAY in value:
        member, start, dtype, shape = value[_ARRAY]
        return np.frombuffer(members[member], dtype, math.prod(shape), start).reshape(shape).copy()
    return {key: _unpack(item, members) for key, item in value.items() if key != LEARNED or LEARNED in members}


def save(state: State, path: str | os.PathLike[str]) -> None:
    """Replace `path` atomically, with a file that only its owner can read."""
    if not Path(path).parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {Path(path).parent}")
    data = dumps(state)
    descriptor, temporary = tempfile.mkstemp(dir=Path(path).parent, suffix=".partial")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def load(path: str | os.PathLike[str]) -> State:
    return loads(Path(path).read_bytes())
