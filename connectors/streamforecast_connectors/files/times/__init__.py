"""Which columns hold the time, and how each row gets its own."""
