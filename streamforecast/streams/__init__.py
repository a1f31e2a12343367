"""Readings in, rows on a time grid out: the pipeline that replay and the daemon share."""
