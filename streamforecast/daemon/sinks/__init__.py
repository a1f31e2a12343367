"""The daemon's sinks."""
