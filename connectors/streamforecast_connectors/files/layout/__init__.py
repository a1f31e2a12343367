"""Where the table is in a file, and how its cells are spelled."""
