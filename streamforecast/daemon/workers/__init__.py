"""The daemon's workers."""
