"""The state folder: the journal with its outbox of alerts and its stored rows, and the snapshots."""
