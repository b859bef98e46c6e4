"""The tables of the station's store."""

import sqlite3

from edge_runtime.log.checksums import checksum
from edge_runtime.log.database import Schema
from edge_runtime.log.records import VERSION_1_COLUMNS

# One log can come by two ways, such as from its belt and from its card on the desk.
SAME_LOG = "SELECT id FROM logs WHERE log_id = (SELECT log_id FROM logs WHERE id = :log)"
LOG_IDS_OF_WEARER = (
    "SELECT log_id FROM logs WHERE id IN (SELECT log FROM runs WHERE wearer = :wearer)"
)
# These are kept twice: an index of all columns is a second copy that SQLite keeps in step.
# Its rows begin with the table's name, so they can be known without the schema.
COPIED_TABLES = {
    "logs": ("id", "belt", "log_id", "committed_seq", "refetch_after_seq"),
    "runs": (
        *("id", "log", "seq", "boot_id", "wearer", "detail", "end_sample", "received_utc_s"),
        *("generation", "records", "last_seq", "checksum"),
    ),
    "anchors": (
        *("belt", "slot", "offset_minutes"),
        *("boot_id", "monotonic_ns", "utc_ns", "error_ns", "source", "follows_boot_id"),
    ),
    "losses": ("log", "first_seq", "last_seq", "cause"),
    "deleted_wearers": ("wearer",),
}


def complete_version_1_runs(db: sqlite3.Connection) -> None:
    db.execute(
        """UPDATE runs SET generation = found.generation FROM (
            SELECT id, sum(went_back) OVER (PARTITION BY log ORDER BY id) AS generation FROM (
                SELECT id, log, seq <= lag(seq, 1, 0) OVER (PARTITION BY log ORDER BY id)
                AS went_back FROM runs)
        ) AS found WHERE runs.id = found.id AND checksum IS NULL"""
    )
    db.execute(
        "UPDATE runs SET (records, last_seq) ="
        " (SELECT count(*), coalesce(max(seq), 0) FROM records WHERE run = runs.id)"
        " WHERE checksum IS NULL"
    )
    runs = db.execute("SELECT id, detail FROM runs WHERE checksum IS NULL").fetchall()
    db.executemany(
        "UPDATE runs SET checksum = ? WHERE id = ?",
        [(checksum((detail,)), run_id) for run_id, detail in runs],
    )


SCHEMA = Schema(
    "station store",
    file_name="store.db",
    application_id=int.from_bytes(b"SOMS"),
    mend="run somasound sync, which saves what it can and asks the belts for the rest",
    migrations=[
        [
            """CREATE TABLE belts (belt TEXT PRIMARY KEY, name TEXT NOT NULL,
                synced_utc_s REAL NOT NULL, backlog INTEGER NOT NULL, status TEXT NOT NULL)""",
            """CREATE TABLE logs (id INTEGER PRIMARY KEY, belt TEXT NOT NULL, log_id TEXT NOT NULL,
                committed_seq INTEGER NOT NULL DEFAULT 0, UNIQUE (belt, log_id))""",
            # A card restored from an image uses numbers again, but under a new boot id.
            # A deleted wearer's run stays as an empty row, which turns its late records away.
            """CREATE TABLE runs (id INTEGER PRIMARY KEY, log INTEGER NOT NULL REFERENCES logs,
                seq INTEGER NOT NULL, boot_id TEXT NOT NULL, wearer TEXT, detail TEXT,
                end_sample INTEGER NOT NULL DEFAULT 0, received_utc_s REAL NOT NULL,
                UNIQUE (log, seq, boot_id))""",
            # Clustered so that one run's events, or its coverage, are read in time order.
            f"""CREATE TABLE records (
                seq INTEGER, run INTEGER REFERENCES runs, {VERSION_1_COLUMNS},
                PRIMARY KEY (run, type, start_sample, seq)) WITHOUT ROWID""",
            """CREATE TABLE anchors (belt TEXT, slot INTEGER, boot_id TEXT,
                monotonic_ns INTEGER NOT NULL, utc_ns INTEGER NOT NULL, error_ns INTEGER NOT NULL,
                PRIMARY KEY (belt, boot_id, slot))""",
            """CREATE TABLE losses (log INTEGER NOT NULL REFERENCES logs,
                first_seq INTEGER NOT NULL, last_seq INTEGER NOT NULL)""",
            "CREATE TABLE deleted_wearers (wearer TEXT PRIMARY KEY)",
        ],
        [
            "ALTER TABLE records ADD COLUMN prominence_db INTEGER",
            "ALTER TABLE records ADD COLUMN checksum INTEGER",
            "ALTER TABLE logs ADD COLUMN refetch_after_seq INTEGER",
            # It goes up each time a log's numbers go back, so with seq it gives the runs' order.
            "ALTER TABLE runs ADD COLUMN generation INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE runs ADD COLUMN records INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE runs ADD COLUMN last_seq INTEGER NOT NULL DEFAULT 0",
            "ALTER TABLE runs ADD COLUMN checksum INTEGER",
            complete_version_1_runs,
            "ALTER TABLE losses ADD COLUMN cause TEXT NOT NULL DEFAULT 'pruned'",
            # Anchors that disagree must not replace each other, hence the offset in the key.
            "ALTER TABLE anchors RENAME TO old_anchors",
            """CREATE TABLE anchors (belt TEXT NOT NULL, slot INTEGER NOT NULL,
                offset_minutes INTEGER NOT NULL DEFAULT 0, boot_id TEXT NOT NULL,
                monotonic_ns INTEGER NOT NULL, utc_ns INTEGER NOT NULL, error_ns INTEGER NOT NULL,
                source TEXT NOT NULL DEFAULT 'station', follows_boot_id TEXT NOT NULL DEFAULT '',
                PRIMARY KEY (belt, boot_id, source, slot, offset_minutes)) WITHOUT ROWID""",
            """INSERT INTO anchors (belt, slot, boot_id, monotonic_ns, utc_ns, error_ns)
                SELECT * FROM old_anchors""",
            "DROP TABLE old_anchors",
            # Results that were worked out from a wearer's records, and can be again.
            """CREATE TABLE summaries (wearer TEXT, key TEXT, fingerprint TEXT, content TEXT,
                PRIMARY KEY (wearer, key))""",
            *(
                f"CREATE INDEX {table}_copy ON {table} ('{table}' || '', {', '.join(columns)})"
                for table, columns in COPIED_TABLES.items()
            ),
        ],
    ],
)
