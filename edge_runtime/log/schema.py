"""The tables of a belt's log."""

import sqlite3

from edge_runtime.log.checksums import checksum, is_plausible_state
from edge_runtime.log.database import Schema
from edge_runtime.log.records import NUMBERED_COLUMNS, VERSION_1_COLUMNS, erased_row

COLUMNS = ", ".join((*NUMBERED_COLUMNS, "checksum"))
INSERT = f"INSERT INTO records ({COLUMNS}) VALUES (?{', ?' * len(NUMBERED_COLUMNS)})"
# As they lie in the file, where a migration can only add to the end.
STORED_COLUMNS = (
    *("seq", "run", *(column.split()[0] for column in VERSION_1_COLUMNS.split(","))),
    *("prominence_db", "checksum"),
)
VERSION_1_FIELDS = STORED_COLUMNS.index("detail") + 1


def _account_for_version_1(db: sqlite3.Connection) -> None:
    """Version 1 left no trace of a deleted wearer but a hole, before a run or at the end."""
    state = db.execute("SELECT log_id, uploaded_seq, pruned_seq FROM log").fetchone()
    if not (state and is_plausible_state(*state)):
        return  # Without a checksum, the log counts as damaged.
    db.execute("UPDATE log SET checksum = ?", (checksum(state),))
    _, _, pruned_seq = state
    holes = db.execute(
        "SELECT max(:pruned, (SELECT coalesce(max(seq), 0) FROM records WHERE seq < next)) + 1,"
        " next - 1 FROM (SELECT seq AS next FROM records WHERE type = 'run'"
        " UNION SELECT seq + 1 FROM sqlite_sequence)",
        {"pruned": pruned_seq},
    ).fetchall()
    for row in (erased_row(first, last) for first, last in holes if first <= last):
        db.execute(INSERT, (*row, checksum(row)))


SCHEMA = Schema(
    "event log",
    file_name="events.db",
    application_id=int.from_bytes(b"SOML"),
    mend="a belt mends its own when it starts or syncs, and report and export read past it",
    migrations=[
        [
            "CREATE TABLE log (log_id TEXT NOT NULL, uploaded_seq INTEGER NOT NULL,"
            " pruned_seq INTEGER NOT NULL)",
            "INSERT INTO log VALUES (lower(hex(randomblob(16))), 0, 0)",
            # AUTOINCREMENT keeps a number from being used again after pruning.
            "CREATE TABLE records (seq INTEGER PRIMARY KEY AUTOINCREMENT,"
            f" run INTEGER NOT NULL, {VERSION_1_COLUMNS})",
            "CREATE INDEX runs ON records (seq) WHERE type = 'run'",
        ],
        [
            "ALTER TABLE records ADD COLUMN prominence_db INTEGER",
            "ALTER TABLE records ADD COLUMN checksum INTEGER",
            "ALTER TABLE log ADD COLUMN checksum INTEGER",
            _account_for_version_1,
            # An index of all columns is a second copy, on other pages, that SQLite keeps in step.
            # The rows with a detail are those that others depend on. They are never pruned.
            f"CREATE INDEX copies ON records ({', '.join(STORED_COLUMNS)}) WHERE detail NOT NULL",
            "CREATE INDEX log_copy ON log (log_id, uploaded_seq, pruned_seq, checksum)",
            "DROP INDEX runs",
        ],
    ],
)
