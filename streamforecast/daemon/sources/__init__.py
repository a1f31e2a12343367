"""The daemon's sources."""
