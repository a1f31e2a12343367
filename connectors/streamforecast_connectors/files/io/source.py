"""The lines of a file or a pipe, which can be looked at first and then read."""

import codecs
import gzip
import io
import math
import os
import re
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, filterfalse, islice
from typing import IO, Any

from charset_normalizer import from_bytes

from ..options import FileError
from .pipe import CHUNK, Paused, Pipe

MAX_LINE = 1_000_000  # characters
_CHUNKS_SEARCHED = 4096
_STRAY = "\ufeff\0\x1a"  # at the ends of lines, from joined files and from padding
# In order of preference. A table has too few letters to tell code pages apart: one degree sign passes for Chinese.
_ENCODINGS = ["utf_8", "cp1252"]
_WIDE_ENCODINGS = ["utf_32", "utf_16", "utf_16_le", "utf_16_be"]
_WHOLE_CHARACTERS = re.compile(rb"(?s)(?:.{4})*(?<![\x80-\xff])")
_FOREIGN = {
    (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1"): "is a workbook or Parquet within gzip: unpack it",
    (b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is compressed, but not with gzip: unpack it",
    (b"ARROW1", b"\x89HDF", b"SQLite format", b"%PDF", b"\x89PNG"): "is not a text table: export it as CSV",
}


class TextSource:
    """Any number of passes that look ahead, one after the other, and then one that reads."""

    def __init__(self, path: str | os.PathLike[str], encoding: str | None = None) -> None:
        self.file: IO[bytes] = io.FileIO(sys.stdin.fileno(), closefd=False) if path == "-" else io.FileIO(path)
        self._given_encoding = encoding
        self.pipe = None if self.file.seekable() else Pipe(self.file.fileno())
        self.piped = self.pipe is not None
        self.status = os.fstat(self.file.fileno())
        self.format, self.encoding = "text", ""
        self.other_sheets: list[str] = []
        self.progress: Callable[[], float] = lambda: self.file.tell() / max(self._size, 1)
        self._size = self.status.st_size
        self.compressed = self.cut_off = False
        self.paused = False
        """Whether the last look ahead stopped short of the end."""

    def close(self) -> None:
        self.file.close()

    @property
    def share_read(self) -> float | None:
        return None if self.piped else self.progress()

    @contextmanager
    def converted(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        """Gives the file, and a temporary one to fill with UTF-8, which is then read in its place."""
        with self.file as original:
            original.seek(0)
            self.file = tempfile.TemporaryFile()  # noqa: SIM115, as `close` does
            yield original, self.file
        self._given_encoding, self._size = "utf-8", self.file.seek(0, os.SEEK_END)

    def identify(self) -> None:
        """Settle compression and encoding from the first bytes."""
        self.compressed = False
        self.compressed = self.head().startswith(b"\x1f\x8b")
        head = self.head()
        for signatures, problem in _FOREIGN.items():
            if head.startswith(signatures):
                raise FileError(f"the file {problem}")
        if head.isascii() and b"\0" not in head and not (self.piped or self._given_encoding):  # ASCII tells nothing
            head = next(filterfalse(bytes.isascii, islice(self._chunks(looking=True), _CHUNKS_SEARCHED)), head)
        try:
            self.encoding = io.TextIOWrapper(io.BytesIO(), self._given_encoding or _encoding_of(head)).encoding
        except LookupError:
            raise FileError(f"--encoding {self._given_encoding} is unknown: try cp1250 or shift_jis") from None

    def lines(self, *, looking: bool) -> Iterator[str]:
        """A look at a pipe shows only the lines that come without much waiting."""
        return chain.from_iterable(self._pages(looking))

    def head(self) -> bytes:
        chunks, head = self._chunks(looking=True), b""
        while len(head) < CHUNK and (more := next(chunks, None)):
            head += more
        return head

    def _chunks(self, looking: bool) -> Iterator[bytes]:
        raw: Any = self.pipe or self.file
        raw.seek(0)
        self.paused = False
        if self.pipe:
            self.pipe.looking = looking
        read = gzip.GzipFile(fileobj=raw).read1 if self.compressed else raw.read
        try:
            while data := read(CHUNK):
                yield data
        except Paused:
            self.paused = True
        except EOFError:
            self.cut_off = True
        except (zlib.error, gzip.BadGzipFile) as error:
            raise FileError(f"the gzip data is damaged ({error}): copy or export the file again") from None

    def _pages(self, looking: bool) -> Iterator[list[str]]:
        """The whole lines in each chunk, which is faster than reading a line at a time."""
        decoder, rest = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(self.encoding)(), translate=True), ""
        try:
            for data in self._chunks(looking):
                *lines, rest = (text := rest + decoder.decode(data)).split("\n")
                if len(lines[0] if lines else rest) >= MAX_LINE:
                    raise FileError(
                        f"a line is longer than {MAX_LINE:,} characters: a table needs one row for each time"
                    )
                yield [line.strip(_STRAY) for line in lines] if any(mark in text for mark in _STRAY) else lines
            if not (self.paused or self.cut_off) and (rest := rest + decoder.decode(b"", final=True)):
                yield [rest.strip(f"\n{_STRAY}")]
        except UnicodeError as error:
            raise FileError(
                f"the file is not {self.encoding} throughout ({getattr(error, 'reason', error)}): "
                "name its encoding, as in `--encoding cp1252`, or give `--encoding latin-1` to take any byte"
            ) from None


def _encoding_of(head: bytes) -> str:
    wide = head[:200].count(0) > len(head[:200]) / 4 or head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    choices = _WIDE_ENCODINGS if wide else _ENCODINGS
    matches = from_bytes(_WHOLE_CHARACTERS.findall(head)[0], cp_isolation=choices, threshold=math.inf)
    if not (valid := [name for match in matches for name in match.could_be_from_charset]):
        raise FileError("the file is not Unicode or Windows-1252 text: name its encoding with --encoding")
    return codecs.lookup(valid[0] if wide else min(valid, key=choices.index)).name
