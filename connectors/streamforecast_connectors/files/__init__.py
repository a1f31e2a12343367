"""Recordings: the tables that loggers export, read as they come, and the files that we write."""

from .io.records import as_text
from .options import FileError, FileOptions
from .recording import Recording

__all__ = ["FileError", "FileOptions", "Recording", "as_text"]
