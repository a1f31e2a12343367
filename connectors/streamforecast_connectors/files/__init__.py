"""Recordings: the tables that loggers export, read as they come, and the files that we write."""

from streamforecast_connectors.files.options import FileError, FileOptions
from streamforecast_connectors.files.recording import Recording
from streamforecast_connectors.files.records import as_text

__all__ = ["FileError", "FileOptions", "Recording", "as_text"]
