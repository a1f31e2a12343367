"""Recordings: the tables that loggers export, read as they come, and the files that we write."""

from .options import FileError, FileOptions
from .recording import Recording

__all__ = ["FileError", "FileOptions", "Recording"]
