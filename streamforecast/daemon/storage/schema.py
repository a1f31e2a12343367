"""The journal's tables, as the steps from each format to the next. A new journal takes them all."""

# Small pages, since a commit writes whole ones and most commits hold one reading.
SETUP = "PRAGMA page_size = 512; PRAGMA journal_mode = WAL;"

_FORMAT_1 = """
CREATE TABLE facts (key TEXT PRIMARY KEY, value TEXT NOT NULL);
-- `saved` is the last entry in the stream's checkpoint. `records` is its state then, less what `chunks` can rebuild.
CREATE TABLE streams (
    id INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT UNIQUE NOT NULL, about TEXT NOT NULL,
    saved INTEGER NOT NULL DEFAULT 0, deadline REAL
);
CREATE TABLE records (stream INTEGER PRIMARY KEY, content BLOB NOT NULL);
-- `told` is the stream's last entry whose results had gone out when this one came. `receipt` hashes the duplicate key.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, kind TEXT NOT NULL, time REAL NOT NULL, data TEXT NOT NULL,
    told INTEGER NOT NULL, receipt INTEGER
);
CREATE INDEX entries_by_stream ON entries (stream);
-- The rows between two snapshots. `total` counts the stream's rows up to the end of the chunk.
CREATE TABLE chunks (stream INTEGER NOT NULL, total INTEGER NOT NULL, content BLOB NOT NULL, UNIQUE (stream, total));
-- `alert` is a number within the stream. `closes` is 0 for its opening, -1 for its escalation and 1 for its closing.
CREATE TABLE alerts (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL, alert INTEGER NOT NULL, closes INTEGER NOT NULL,
    entry INTEGER NOT NULL, message TEXT NOT NULL, published INTEGER NOT NULL, UNIQUE (stream, alert, closes)
);
CREATE TABLE uncalled (id INTEGER PRIMARY KEY, message TEXT NOT NULL);
-- Left here by the `control` command, for the daemon to turn into entries.
CREATE TABLE commands (id INTEGER PRIMARY KEY AUTOINCREMENT, stream TEXT NOT NULL, action TEXT NOT NULL, seconds REAL);
"""


def alert_log_table(kind: str = "") -> str:
    """It is filled from the messages of format 1. `kind` is TEMP to look at such a journal without changing it."""
    return f"""
-- A row for each alert, with its last message. `present` holds the fields that have changed since.
CREATE {kind} TABLE alert_log (
    stream INTEGER NOT NULL, alert INTEGER NOT NULL, opened REAL NOT NULL, closed REAL, message TEXT NOT NULL,
    present TEXT NOT NULL DEFAULT '{{}}', acknowledged REAL, note TEXT, UNIQUE (stream, alert)
);
CREATE INDEX alert_log_by_end ON alert_log (closed);
CREATE INDEX alert_log_by_stream ON alert_log (stream, closed);
INSERT INTO alert_log (stream, alert, opened, closed, message)
    SELECT stream, alert, time, CASE closes WHEN 1 THEN time END, message FROM (
        SELECT *, (julianday(ifnull(json_extract(message, '$.time'), 'now')) - 2440587.5) * 86400 AS time
        FROM alerts WHERE json_valid(message)
    ) WHERE true ORDER BY id
    ON CONFLICT (stream, alert) DO UPDATE SET closed = excluded.closed, message = excluded.message;
"""


_FORMAT_2 = """
-- The last alert that each sink has had.
-- It replaces `uncalled`, and `published`, which SQLite before 3.35 cannot drop.
CREATE TABLE cursors (sink TEXT PRIMARY KEY, position INTEGER NOT NULL);
INSERT INTO cursors SELECT 'MqttSink', id - 1 FROM alerts WHERE NOT published ORDER BY id LIMIT 1;
INSERT INTO cursors SELECT 'AlertCallbackSink', id - 1 FROM uncalled ORDER BY id LIMIT 1;
INSERT OR IGNORE INTO alerts
    SELECT uncalled.id, streams.id, json_extract(message, '$.id'), json_extract(message, '$.state') = 'closed', 0,
        message, 1
    FROM uncalled JOIN streams ON name = json_extract(message, '$.stream');
DROP TABLE uncalled;
-- The entry of the stream's snapshot file, if that is older than its `records`.
ALTER TABLE streams ADD COLUMN snapshot INTEGER;
-- What the page shows of a stream whose model is not loaded, as of its snapshot.
CREATE TABLE last_known (
    stream INTEGER PRIMARY KEY, forecast BLOB, time REAL, muted_until REAL, renames TEXT NOT NULL
);
"""


def history_tables(kind: str = "") -> str:
    """Format 1 lacks them. `kind` is TEMP to look at such a journal without changing it."""
    return f"""
-- Rows from the `import` command. `total` counts the stream's own rows before it; `entry` is set once it is taken.
CREATE {kind} TABLE imports (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL, total INTEGER NOT NULL, entry INTEGER,
    content BLOB NOT NULL
);
-- Entries of many streams, from the id `first` on. It is null once they are unpacked, and the slot is used again.
CREATE {kind} TABLE batches (slot INTEGER PRIMARY KEY, first INTEGER, size INTEGER NOT NULL);
CREATE INDEX batches_in_order ON batches (first, size);
-- Zeros, and then the columns of `entries` as JSON, compressed with zlib.
CREATE {kind} TABLE slots (id INTEGER PRIMARY KEY, content BLOB NOT NULL);
"""


MIGRATIONS = (_FORMAT_1, _FORMAT_2 + history_tables() + alert_log_table())
JOURNAL_FORMAT = len(MIGRATIONS)
