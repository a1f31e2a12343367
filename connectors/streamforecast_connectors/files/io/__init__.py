"""Bytes in and out: files and pipes as lines and cells, and the files that we write."""
