"""The daemon's storage."""
