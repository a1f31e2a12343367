"""Recordings: the tables that loggers export, read as they come, and the files that we write."""

from streamforecast_connectors.files.options import FileError, FileOptions

__all__ = ["FileError", "FileOptions"]
