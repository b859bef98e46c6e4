"""The belt's append-only log, which is also its outbox."""

import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, Self

from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import Schema, open_database, transaction
from edge_runtime.log.records import (
    ROW_COLUMNS,
    VERSION_1_COLUMNS,
    Charge,
    Entry,
    Record,
    Row,
    Run,
    from_row,
    to_row,
)

_COLUMNS = ", ".join(ROW_COLUMNS)
_RESTORE = f"INSERT INTO records (seq, run, {_COLUMNS}) VALUES (?, ?{', ?' * len(ROW_COLUMNS)})"
_INSERT = f"INSERT INTO records (run, {_COLUMNS}) VALUES (?{', ?' * len(ROW_COLUMNS)})"
SELECT_ROWS = f"SELECT seq, run, {_COLUMNS} FROM records WHERE seq > ? ORDER BY seq LIMIT ?"
SOUND_LOG_ID = "length(log_id) = 32 AND log_id NOT GLOB '*[^0-9a-f]*'"

SCHEMA = Schema(
    "event log",
    application_id=int.from_bytes(b"SOML"),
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
        ["ALTER TABLE records ADD COLUMN prominence_db INTEGER"],
    ],
)


class EventLog:
    """Numbered records. Several processes may hold the same log open."""

    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self._db = open_database(path, SCHEMA, create=create)
        try:
            self._db.execute("PRAGMA secure_delete = ON")
            self.log_id: str = self._scalar(f"SELECT max(log_id) FROM log WHERE {SOUND_LOG_ID}")
            self._page_bytes: int = self._scalar("PRAGMA page_size")
            if not self.log_id:
                raise SomasoundError(f"{path} is damaged; a belt mends its log when it starts")
        except (sqlite3.Error, SomasoundError):
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @property
    def last_seq(self) -> int:
        return self._scalar(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'records'"
        )

    @property
    def uploaded_seq(self) -> int:
        """The station has committed every record up to this one."""
        return self._scalar("SELECT uploaded_seq FROM log")

    @property
    def pruned_seq(self) -> int:
        """Up to this one only the records of runs are left."""
        return self._scalar("SELECT pruned_seq FROM log")

    @property
    def backlog(self) -> int:
        """How many records the station still lacks."""
        return self._scalar(
            "SELECT count(*) FROM records WHERE seq > (SELECT uploaded_seq FROM log)"
        )

    @property
    def used_bytes(self) -> int:
        return self.sizes()[1]

    def sizes(self) -> tuple[int, int]:
        """Bytes in the file, and bytes in use. Pruned pages are filled again before it grows."""
        pages, free_pages = self._scalar("PRAGMA page_count"), self._scalar("PRAGMA freelist_count")
        return pages * self._page_bytes, (pages - free_pages) * self._page_bytes

    def runs(self) -> dict[int, Run]:
        rows = self._db.execute(
            "SELECT seq, CAST(detail AS BLOB) FROM records WHERE type = 'run' ORDER BY seq"
        )
        return {seq: Run.model_validate_json(detail) for seq, detail in rows}

    def start_run(self, run: Run) -> int:
        """Log a run and return the id that its records carry."""
        with transaction(self._db):
            run_id = self.last_seq + 1
            self._db.execute(_INSERT, (run_id, *to_row(run)))
        return run_id

    def append(self, run_id: int, records: Iterable[Record]) -> None:
        """Commit all of `records` or none. Those of a deleted wearer's run are dropped."""
        with transaction(self._db):
            if not self._scalar("SELECT count(*) FROM records WHERE seq = ?", run_id):
                return
            self._db.executemany(_INSERT, [(run_id, *to_row(record)) for record in records])

    def rows(self, after_seq: int, limit: int) -> list[Row]:
        """Records as they are stored: `(seq, run, *row)`."""
        return self._db.execute(SELECT_ROWS, (after_seq, limit)).fetchall()

    def entries(self, after_seq: int = 0, limit: int = -1) -> Iterator[Entry]:
        rows = self._db.execute(SELECT_ROWS, (after_seq, limit))
        return (Entry(row[0], row[1], from_row(row[2:])) for row in rows)

    def charges(self, after_seq: int) -> list[tuple[int, Charge]]:
        """The battery's readings, each with its run."""
        rows = self._db.execute(
            "SELECT run, channel, kind, start_sample FROM records"
            " WHERE seq > ? AND type = 'charge' ORDER BY seq",
            (after_seq,),
        )
        return [(run_id, Charge(*fields)) for run_id, *fields in rows]

    def mark_uploaded(self, seq: int) -> None:
        """A station that has lost records lowers this, so that they are kept for it."""
        if seq > self.last_seq:
            raise SomasoundError(f"the station acknowledged record {seq}, which {self.path} lacks")
        self._db.execute("UPDATE log SET uploaded_seq = ?", (seq,))

    def prune(self, records: int) -> bool:
        """Delete about so many of the oldest uploaded records. False if none are left."""
        with transaction(self._db):
            after = self.pruned_seq
            until = min(self.uploaded_seq, after + records)
            if until <= after:
                return False
            self._db.execute(
                "DELETE FROM records WHERE seq > ? AND seq <= ? AND type != 'run'", (after, until)
            )
            self._db.execute("UPDATE log SET pruned_seq = ?", (until,))
        return True

    def keep_within(self, database_bytes: int, journal_bytes: int) -> None:
        """Make SQLite itself refuse to grow the file past a size, and keep its journal small."""
        self._db.execute(f"PRAGMA max_page_count = {max(1, database_bytes // self._page_bytes)}")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {journal_bytes // 2 // self._page_bytes}")
        self._db.execute(f"PRAGMA journal_size_limit = {journal_bytes}")

    def compact(self) -> None:
        self._db.execute("VACUUM")
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    def take_over(self, log_id: str, uploaded_seq: int, last_seq: int) -> None:
        """Make this empty log the continuation of a damaged one, less what that had uploaded."""
        with transaction(self._db):
            self._db.execute(
                "UPDATE log SET log_id = :id, uploaded_seq = :seq, pruned_seq = :seq",
                {"id": log_id, "seq": uploaded_seq},
            )
            self._db.execute(
                "INSERT INTO sqlite_sequence VALUES ('records', ?)", (max(uploaded_seq, last_seq),)
            )
        self.log_id = log_id

    def restore(self, rows: Iterable[Row]) -> None:
        """Add records as `rows` gives them, under their own numbers."""
        with transaction(self._db):
            self._db.executemany(_RESTORE, rows)

    def is_intact(self) -> bool:
        """SQLite checks the pages' structure. Damage can also fit inside a run's long record."""
        try:
            self.runs()
            return self._scalar("PRAGMA quick_check(1)") == "ok"
        except (ValueError, MemoryError):  # Noise can read as a length of gigabytes.
            return False

    def delete_wearer(self, wearer: str) -> int:
        """Erase a wearer's runs and all in them, sent or not. Return how many records went."""
        deleted = self._db.execute(
            "DELETE FROM records WHERE run IN"
            " (SELECT seq FROM records WHERE type = 'run'"
            " AND json_extract(detail, '$.wearer') = ?)",
            (wearer,),
        ).rowcount
        self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")  # The journal holds old pages.
        return deleted

    def _scalar(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]
