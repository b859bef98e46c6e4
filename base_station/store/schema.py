"""The tables of the station's store."""

from edge_runtime.log.database import Schema
from edge_runtime.log.records import ROW_COLUMNS, VERSION_1_COLUMNS

RECORD_COLUMNS = ("seq", "run", *ROW_COLUMNS)
# One log can come by two ways, such as from its belt and from its card on the desk.
SAME_LOG = "SELECT id FROM logs WHERE log_id = (SELECT log_id FROM logs WHERE id = :log)"

SCHEMA = Schema(
    "station store",
    application_id=int.from_bytes(b"SOMS"),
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
        ["ALTER TABLE records ADD COLUMN prominence_db INTEGER"],
    ],
)
