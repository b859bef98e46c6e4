"""The station's store: every record that belts sent, exactly once."""

import json
import time
from collections.abc import Sequence
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from base_station.store.runs import StoredRun, read_runs
from base_station.store.schema import RECORD_COLUMNS, SAME_LOG, SCHEMA
from base_station.store.timing import Anchor
from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import open_database, transaction
from edge_runtime.log.records import Charge, Row, Run

STORE_NAME = "store.db"
_ANCHOR_SPACING_NS = 600 * 10**9
_END_SAMPLE = RECORD_COLUMNS.index("end_sample")
_INSERT = (
    f"INSERT INTO records ({', '.join(RECORD_COLUMNS)})"
    f" VALUES ({', '.join('?' * len(RECORD_COLUMNS))}) ON CONFLICT DO NOTHING"
)
# They would show when a deleted wearer wore the belt. Those of a log's last boot must stay,
# because the next wearer's runs of that boot may be still to come.
_DELETE_SPENT_ANCHORS = """DELETE FROM anchors
    WHERE boot_id NOT IN (SELECT boot_id FROM runs WHERE detail NOT NULL)
    AND boot_id IN (SELECT boot_id FROM runs AS erased WHERE detail IS NULL AND EXISTS
        (SELECT 1 FROM runs WHERE log = erased.log AND id > erased.id
            AND boot_id != erased.boot_id))"""


class Loss(NamedTuple):
    """Records that a belt pruned before this store had them."""

    belt: str
    log_id: str
    first_seq: int
    last_seq: int


class Belt(NamedTuple):
    """A belt as its last sync left it."""

    belt: str
    name: str
    synced_utc_s: float
    backlog: int  # records it held that the store did not
    status: dict[str, Any]


class Store:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self.db = open_database(path, SCHEMA, create=create)
        self.db.execute("PRAGMA secure_delete = ON")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def committed_seq(self, belt: str, log_id: str) -> int:
        """The store has dealt with every record of this log up to this one."""
        query = "SELECT coalesce(max(committed_seq), 0) FROM logs WHERE belt = ? AND log_id = ?"
        return self.db.execute(query, (belt, log_id)).fetchone()[0]

    def add(self, belt: str, log_id: str, rows: Sequence[Row], through_seq: int = 0) -> int:
        """Commit rows of (seq, run, *row), all or none, and count the new ones."""
        added = 0
        with transaction(self.db):
            log = self._log(belt, log_id)
            for run_seq, group in groupby(rows, key=itemgetter(1)):
                records = list(group)
                if records[0][2] == "run":
                    added += self._add_run(log, run_seq, records.pop(0)[-1])
                added += self._add_records(log, run_seq, records)
            last_seq = max(through_seq, rows[-1][0] if rows else 0)
            self.db.execute("UPDATE logs SET committed_seq = ? WHERE id = ?", (last_seq, log))
        return added

    def note_pruned(self, belt: str, log_id: str, pruned_seq: int) -> Loss | None:
        """Record, once, what the belt has pruned that this store never had."""
        with transaction(self.db):
            log = self._log(belt, log_id)
            query = "SELECT coalesce(max(last_seq), 0) FROM losses WHERE log = ?"
            (reported,) = self.db.execute(query, (log,)).fetchone()
            first_seq = max(reported, self.committed_seq(belt, log_id)) + 1
            if first_seq > pruned_seq:
                return None
            self.db.execute("INSERT INTO losses VALUES (?, ?, ?)", (log, first_seq, pruned_seq))
        return Loss(belt, log_id, first_seq, pruned_seq)

    def add_anchor(self, belt: str, anchor: Anchor) -> None:
        """Keep the sharpest anchor of each ten minutes, since a bedside station syncs often."""
        self.db.execute(
            "INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE"
            " SET (monotonic_ns, utc_ns, error_ns)"
            " = (excluded.monotonic_ns, excluded.utc_ns, excluded.error_ns)"
            " WHERE excluded.error_ns < error_ns",
            (belt, anchor.monotonic_ns // _ANCHOR_SPACING_NS, *anchor),
        )

    def note_sync(self, belt: Belt) -> None:
        self.db.execute(
            "INSERT OR REPLACE INTO belts VALUES (?, ?, ?, ?, ?)",
            (*belt[:-1], json.dumps(belt.status)),
        )

    def belts(self) -> list[Belt]:
        rows = self.db.execute("SELECT * FROM belts ORDER BY name, belt")
        return [Belt._make((*row[:-1], json.loads(row[-1]))) for row in rows]

    def losses(self) -> list[Loss]:
        query = "SELECT belt, log_id, first_seq, last_seq FROM losses JOIN logs ON id = log"
        return [Loss(*row) for row in self.db.execute(query)]

    def wearers(self) -> list[str]:
        query = "SELECT DISTINCT wearer FROM runs WHERE wearer NOT NULL ORDER BY wearer"
        return [wearer for (wearer,) in self.db.execute(query)]

    def deleted_wearers(self) -> list[str]:
        return [wearer for (wearer,) in self.db.execute("SELECT wearer FROM deleted_wearers")]

    def runs(self, wearer: str | None = None) -> list[StoredRun]:
        """Runs with their times, log by log, in the order in which each belt made them."""
        return read_runs(self.db, wearer)

    def charges(self, run_id: int) -> list[Charge]:
        rows = self.db.execute(
            "SELECT channel, kind, start_sample FROM records"
            " WHERE run = ? AND type = 'charge' ORDER BY start_sample",
            (run_id,),
        )
        return list(map(Charge._make, rows))

    def delete_wearer(self, wearer: str) -> int:
        """Erase a wearer's runs, refuse any that come later, and return how many there were."""
        with transaction(self.db):
            self.db.execute("INSERT OR IGNORE INTO deleted_wearers VALUES (?)", (wearer,))
            self.db.execute(
                "DELETE FROM records WHERE run IN (SELECT id FROM runs WHERE wearer = ?)", (wearer,)
            )
            erased = self.db.execute(
                "UPDATE runs SET wearer = NULL, detail = NULL, end_sample = 0, received_utc_s = 0"
                " WHERE wearer = ?",
                (wearer,),
            ).rowcount
            self.db.execute(_DELETE_SPENT_ANCHORS)
        # Page splits leave stale copies of rows that secure_delete never sees.
        self.db.execute("VACUUM")
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        return erased

    def _log(self, belt: str, log_id: str) -> int:
        self.db.execute("INSERT OR IGNORE INTO logs (belt, log_id) VALUES (?, ?)", (belt, log_id))
        query = "SELECT id FROM logs WHERE belt = ? AND log_id = ?"
        return self.db.execute(query, (belt, log_id)).fetchone()[0]

    def _add_run(self, log: int, seq: int, detail: str) -> int:
        run = Run.model_validate_json(detail)
        known = f"SELECT 1 FROM runs WHERE log IN ({SAME_LOG}) AND seq = :seq AND boot_id = :boot"
        if self.db.execute(known, {"log": log, "seq": seq, "boot": run.boot_id}).fetchone():
            return 0
        kept = run.wearer not in self.deleted_wearers()
        content = (run.wearer, detail, time.time()) if kept else (None, None, 0)
        self.db.execute(
            "INSERT INTO runs (log, seq, boot_id, wearer, detail, received_utc_s)"
            " VALUES (?, ?, ?, ?, ?, ?)",
            (log, seq, run.boot_id, *content),
        )
        return kept

    def _add_records(self, log: int, run_seq: int, rows: Sequence[Row]) -> int:
        run = self.db.execute(
            f"SELECT id, detail NOT NULL FROM runs WHERE log IN ({SAME_LOG}) AND seq = :seq"
            " ORDER BY log = :log DESC, id DESC",
            {"log": log, "seq": run_seq},
        ).fetchone()
        if run is None:
            raise SomasoundError(f"the belt sent records of run {run_seq} but never the run")
        run_id, kept = run
        if not (rows and kept):
            return 0
        self.db.execute(
            "UPDATE runs SET end_sample = max(end_sample, ?) WHERE id = ?",
            (max((row[_END_SAMPLE] for row in rows if row[2] != "clock"), default=0), run_id),
        )
        return self.db.executemany(_INSERT, [(row[0], run_id, *row[2:]) for row in rows]).rowcount
