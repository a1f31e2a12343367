"""The lines of a file or a pipe, which can be looked at first and then read."""

import codecs
import gzip
import io
import math
import os
import queue
import sys
import threading
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import chain
from typing import Any

from charset_normalizer import from_bytes

from streamforecast_connectors.files.options import FileError

MAX_LINE = 1_000_000  # characters
PIPE_LOOK_AHEAD = 16_000_000  # bytes
PIPE_PATIENCE = 0.5  # seconds spent waiting, in all, for a pipe to show more
_CHUNK = 65_536
_STRAY = "\ufeff\0\x1a"  # at the ends of lines, from joined files and from padding
# In order of preference. A table has too few letters to tell code pages apart: one degree sign passes for Chinese.
_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"]
_FOREIGN = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0"): "is a workbook or a zip archive: save it as CSV, or unpack it",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed, but not with gzip: unpack it",
    (b"PAR1", b"\x89HDF", b"SQLite format", b"%PDF", b"\x89PNG"): "is not a text table: export it as CSV",
}


class _Paused(Exception):
    """A pipe has shown all that it will for now."""


class _Pipe:
    """Keeps what a pipe has sent while it is being looked at. A thread reads it, so that waiting can time out."""

    def __init__(self, descriptor: int) -> None:
        self._chunks: queue.Queue[bytes] = queue.Queue(maxsize=8)
        self._kept = bytearray()
        self._ended = False
        self._patience = PIPE_PATIENCE
        self._start = 0
        threading.Thread(target=self._pump, args=(os.dup(descriptor),), daemon=True).start()
        self.wait()

    def _pump(self, descriptor: int) -> None:
        with suppress(OSError), io.FileIO(descriptor) as pipe:  # an unplugged serial port ends with an error
            while chunk := pipe.read(_CHUNK):
                self._chunks.put(chunk)
        self._chunks.put(b"")

    def wait(self, timeout: float | None = None) -> None:
        if not self._ended:
            chunk = self._chunks.get(timeout=timeout)
            self._kept += chunk
            self._ended = not chunk

    def read(self, position: int, size: int, *, looking: bool) -> bytes:
        offset = position - self._start
        if offset == len(self._kept) and not self._ended:
            if looking:
                self._wait_briefly()
            else:
                self._start, offset = position, 0
                self._kept.clear()
                self.wait()
        return bytes(self._kept[offset : offset + size])

    def _wait_briefly(self) -> None:
        if len(self._kept) > PIPE_LOOK_AHEAD:
            raise _Paused
        began = time.monotonic()
        try:
            self.wait(max(self._patience, 0))
        except queue.Empty:
            raise _Paused from None
        finally:
            self._patience -= time.monotonic() - began


class _Pass(io.RawIOBase):
    """One pass over the bytes of a source, from their start."""

    def __init__(self, file: io.FileIO, pipe: _Pipe | None, looking: bool) -> None:
        self._file, self._pipe, self._looking = file, pipe, looking
        self.position = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if self._pipe:
            data = self._pipe.read(self.position, len(buffer), looking=self._looking)
        else:
            self._file.seek(self.position)
            data = self._file.read(len(buffer))
        buffer[: len(data)] = data
        self.position += len(data)
        return len(data)


class Source:
    """Any number of `look_ahead` passes, then one of `lines`."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self._file = io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
        self._pipe = None if self._file.seekable() else _Pipe(self._file.fileno())
        self._pass = _Pass(self._file, self._pipe, looking=True)
        self._given_encoding = encoding
        self.status = os.fstat(self._file.fileno())
        self.piped = self._pipe is not None
        self.encoding = ""
        self.compressed = False
        self.paused = False
        """Whether the last look ahead stopped short of the end."""
        self.cut_off = False

    def close(self) -> None:
        self._file.close()

    @property
    def share_read(self) -> float | None:
        return None if self.piped else self._pass.position / max(self.status.st_size, 1)

    def wait(self) -> None:
        """Wait until a paused pipe has sent more."""
        if self._pipe:
            self._pipe.wait()

    def identify(self) -> None:
        """Settle compression and encoding from the first bytes."""
        self.compressed = False
        self.compressed = self._head().startswith(b"\x1f\x8b")
        head = self._head()
        for signatures, problem in _FOREIGN.items():
            if head.startswith(signatures):
                raise FileError(f"the file {problem}")
        if self._given_encoding:
            try:
                self.encoding = io.TextIOWrapper(io.BytesIO(), self._given_encoding).encoding
            except LookupError:
                raise FileError(f"--encoding {self._given_encoding} is unknown: try cp1250 or shift_jis") from None
            return
        self.encoding = _encoding_of(head)

    def look_ahead(self) -> Iterator[str]:
        """All lines of a file; of a pipe, those that come without much waiting."""
        return self._lines(looking=True)

    def lines(self) -> Iterator[str]:
        return self._lines(looking=False)

    def _open(self, looking: bool) -> Any:
        self.paused = False
        self._pass = _Pass(self._file, self._pipe, looking)
        return gzip.GzipFile(fileobj=self._pass) if self.compressed else io.BufferedReader(self._pass, _CHUNK)

    def _head(self) -> bytes:
        stream, head = self._open(looking=True), b""
        with suppress(_Paused, EOFError), _gzip_checked():
            while len(head) < _CHUNK and (more := stream.read1(_CHUNK - len(head))):
                head += more
        return head

    def _lines(self, looking: bool) -> Iterator[str]:
        return chain.from_iterable(self._pages(looking))

    def _pages(self, looking: bool) -> Iterator[list[str]]:
        """The whole lines in each piece that is read, which is faster than reading a line at a time."""
        stream, rest = self._open(looking), ""
        decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)("replace"), translate=True)
        try:
            with _gzip_checked():
                while data := stream.read1(_CHUNK):
                    *lines, rest = (text := rest + decoder.decode(data)).split("\n")
                    if len(lines[0] if lines else rest) >= MAX_LINE:
                        raise FileError(f"a line is longer than {MAX_LINE:,} characters: is this a table?")
                    yield [line.strip(_STRAY) for line in lines] if any(mark in text for mark in _STRAY) else lines
            if rest := rest + decoder.decode(b"", final=True):
                yield [rest.strip(f"\n{_STRAY}")]
        except _Paused:
            self.paused = True
        except EOFError:
            self.cut_off = True


def _encoding_of(head: bytes) -> str:
    wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or head[:200].count(0) > len(head[:200]) / 4
    choices = _WIDE_ENCODINGS if wide else _ENCODINGS
    whole = head[: len(head) // 4 * 4] if wide else head[: head.rfind(b"\n") + 1] or head  # end on a whole character
    matches = from_bytes(whole, cp_isolation=choices, threshold=math.inf, preemptive_behaviour=False)
    valid = [name for match in matches for name in match.could_be_from_charset]
    if not valid:
        raise FileError("the file is not Unicode or Windows-1252 text: name its encoding with --encoding")
    return codecs.lookup(valid[0] if wide else min(valid, key=choices.index)).name


@contextmanager
def _gzip_checked() -> Iterator[None]:
    try:
        yield
    except (zlib.error, gzip.BadGzipFile) as error:
        raise FileError(f"the gzip data is damaged ({error}): copy or export the file again") from None
