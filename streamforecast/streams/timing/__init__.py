"""The rules that turn readings into rows. Nothing here reads a clock."""
