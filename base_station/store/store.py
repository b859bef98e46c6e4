"""The station's store: every record that belts sent, exactly once."""

import json
import shutil
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel

from base_station.store.losses import BELT_DAMAGE, PRUNED, Loss, add_loss, note_arrived
from base_station.store.runs import StoredRun, read_runs
from base_station.store.schema import LOG_IDS_OF_WEARER, SAME_LOG, SCHEMA
from edge_runtime.errors import SomasoundError
from edge_runtime.log.checksums import checksum, with_checksums
from edge_runtime.log.database import is_damage, open_database, transaction
from edge_runtime.log.records import (
    DETAIL,
    END,
    NUMBERED_COLUMNS,
    RUN,
    SEQ,
    TYPE,
    Anchor,
    Row,
    Run,
    anchor_in,
    first_seq_of,
    is_lost_row,
)
from edge_runtime.state_file import read_state, write_state

STORE_NAME = SCHEMA.file_name
_ANCHOR_SPACING_NS = 600 * 10**9
_MINUTE_NS = 60 * 10**9
INSERT_RECORD = (
    f"INSERT INTO records ({', '.join(NUMBERED_COLUMNS)}, checksum)"
    f" VALUES (?{', ?' * len(NUMBERED_COLUMNS)}) ON CONFLICT DO NOTHING"
)
# They would show when a deleted wearer wore the belt. Those of a log's last boot must stay,
# because the next wearer's runs of that boot may be still to come.
_DELETE_SPENT_ANCHORS = """DELETE FROM anchors
    WHERE boot_id NOT IN (SELECT boot_id FROM runs WHERE detail NOT NULL)
    AND boot_id IN (SELECT boot_id FROM runs AS erased WHERE detail IS NULL AND EXISTS
        (SELECT 1 FROM runs WHERE log = erased.log AND boot_id != erased.boot_id
            AND (generation, seq) > (erased.generation, erased.seq)))"""


class Belt(NamedTuple):
    """A belt as its last sync left it."""

    belt: str
    name: str
    synced_utc_s: float
    backlog: int  # records it held that the store did not
    status: dict[str, Any]


class Arrival(NamedTuple):
    """When a run first reached a store, and in which generation of its log's numbers."""

    received_utc_s: float
    generation: int


class _Forgotten(BaseModel):
    """Kept beside the store, so that a backup that takes its place brings nobody back."""

    version: Literal[1] = 1
    wearers: list[str]


def forgotten_list(path: Path) -> Path:
    return path.with_name(f"{path.name}.forgotten")


def corrupt_stores(path: Path) -> Path:
    """The folder in which damaged originals of a store are kept."""
    return path.with_name(f"{path.name}.corrupt")


def check_stamp(path: Path) -> Path:
    """An empty file, last changed when the store was last checked for damage."""
    return path.with_name(f"{path.name}.checked")


class Store:
    def __init__(self, path: Path, *, create: bool = True) -> None:
        self.path = path
        self.db = open_database(path, SCHEMA, create=create)
        self._forgotten = forgotten_list(path)
        for wearer in self._listed_as_forgotten():
            if wearer not in self.deleted_wearers():
                self.delete_wearer(wearer)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, _kind: object, error: BaseException | None, _traceback: object) -> None:
        self.db.close()
        if error and is_damage(error):
            with suppress(OSError):
                check_stamp(self.path).unlink()  # so that the next sync mends it
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
            raise SCHEMA.damaged(self.path) from error

    def committed_seq(self, belt: str, log_id: str) -> int:
        """The store has dealt with every record of this log up to this one."""
        query = "SELECT coalesce(max(committed_seq), 0) FROM logs WHERE belt = ? AND log_id = ?"
        return self.db.execute(query, (belt, log_id)).fetchone()[0]

    def rewind_after_damage(self, belt: str, log_id: str, pruned_seq: int) -> None:
        """If the store was mended, lower its mark to the first lost record that the belt has."""
        self.db.execute(
            "UPDATE logs SET committed_seq = min(committed_seq, max(refetch_after_seq, ?)),"
            " refetch_after_seq = NULL"
            " WHERE belt = ? AND log_id = ? AND refetch_after_seq NOT NULL",
            (pruned_seq, belt, log_id),
        )

    def add(self, belt: str, log_id: str, rows: Sequence[Row], through_seq: int = 0) -> int:
        """Commit a log's rows of (seq, run, *row), all or none, and count the new records."""
        with transaction(self.db):
            log = self._log(belt, log_id)
            groups = groupby(rows, key=itemgetter(RUN))
            added = sum(self._add_rows(belt, log, list(group)) for _, group in groups)
            last_seq = max(through_seq, rows[-1][SEQ] if rows else 0)
            self.db.execute("UPDATE logs SET committed_seq = ? WHERE id = ?", (last_seq, log))
        return added

    def add_transferred(self, belt: str, log_id: str, rows: Sequence[Row], arrival: Arrival) -> int:
        """Like `add`, for a run and some of its records from another store, in any order."""
        with transaction(self.db):
            added = self._add_rows(belt, self._log(belt, log_id), rows, arrival)
            self._delete_spent_anchors()
        return added

    def add_anchor(self, belt: str, anchor: Anchor) -> None:
        """Keep the most precise anchor of each ten minutes, since a bedside station syncs often."""
        slot = anchor.monotonic_ns // _ANCHOR_SPACING_NS
        offset_minutes = (anchor.utc_ns - anchor.monotonic_ns) // _MINUTE_NS
        self.db.execute(
            """INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
                monotonic_ns =
                    iif(excluded.error_ns < error_ns, excluded.monotonic_ns, monotonic_ns),
                utc_ns = iif(excluded.error_ns < error_ns, excluded.utc_ns, utc_ns),
                error_ns = min(excluded.error_ns, error_ns),
                follows_boot_id = max(excluded.follows_boot_id, follows_boot_id)""",
            (belt, slot, offset_minutes, *anchor),
        )

    def add_anchors(self, belt: str, anchors: Iterable[Anchor]) -> None:
        with transaction(self.db):
            for anchor in anchors:
                self.add_anchor(belt, anchor)
            self._delete_spent_anchors()

    def anchors_missing_on(self, belt: str) -> list[Anchor]:
        """The first and the last of each boot that the belt, then of release 0.2.0, did not log."""
        rows = self.db.execute(
            f"""SELECT {", ".join(Anchor._fields)} FROM anchors JOIN (
                SELECT boot_id, min(monotonic_ns) AS first, max(monotonic_ns) AS last FROM anchors
                WHERE belt = :belt AND boot_id IN (SELECT boot_id FROM runs WHERE detail NOT NULL)
                GROUP BY boot_id HAVING max(follows_boot_id) = ''
            ) USING (boot_id) WHERE belt = :belt AND monotonic_ns IN (first, last)""",
            {"belt": belt},
        )
        return list(map(Anchor._make, rows))

    def add_losses(self, losses: Iterable[Loss]) -> bool:
        """True if any of these records were neither held nor known to be lost."""
        with transaction(self.db):
            are_new = [
                add_loss(self.db, self._log(belt, log_id), first_seq, last_seq, cause)
                for belt, log_id, first_seq, last_seq, cause in losses
            ]
        return any(are_new)

    def note_pruned(self, belt: str, log_id: str, pruned_seq: int) -> Loss | None:
        """Record, once, what the belt has pruned that this store never had."""
        loss = Loss(belt, log_id, self.committed_seq(belt, log_id) + 1, pruned_seq, PRUNED)
        return loss if loss.records > 0 and self.add_losses([loss]) else None

    def note_sync(self, belt: Belt) -> None:
        row = belt.belt, belt.name, belt.synced_utc_s, belt.backlog, json.dumps(belt.status)
        self.db.execute("INSERT OR REPLACE INTO belts VALUES (?, ?, ?, ?, ?)", row)

    def belts(self) -> list[Belt]:
        return list(map(_belt_from, self.db.execute("SELECT * FROM belts ORDER BY name, belt")))

    def belt(self, belt_id: str) -> Belt | None:
        row = self.db.execute("SELECT * FROM belts WHERE belt = ?", (belt_id,)).fetchone()
        return _belt_from(row) if row else None

    def losses(self) -> list[Loss]:
        rows = self.db.execute(
            "SELECT belt, log_id, first_seq, last_seq, cause FROM losses JOIN logs ON id = log"
            " ORDER BY log, first_seq"
        )
        return list(map(Loss._make, rows))

    def wearers(self) -> list[str]:
        query = "SELECT DISTINCT wearer FROM runs WHERE wearer NOT NULL ORDER BY wearer"
        return [wearer for (wearer,) in self.db.execute(query)]

    def deleted_wearers(self) -> list[str]:
        return [wearer for (wearer,) in self.db.execute("SELECT wearer FROM deleted_wearers")]

    def runs(self, wearer: str | None = None) -> list[StoredRun]:
        """Runs with their times, log by log, in the order in which each belt made them."""
        if not self.runs_are_sound(wearer):
            raise SCHEMA.damaged(self.path)
        return read_runs(self.db, wearer)

    def runs_are_sound(self, wearer: str | None = None) -> bool:
        """With `wearer`, only the logs that they are in: a clinic asks once for each wearer."""
        query = "SELECT CAST(detail AS BLOB), checksum FROM runs"
        if wearer is not None:
            query += f" WHERE log IN (SELECT id FROM logs WHERE log_id IN ({LOG_IDS_OF_WEARER}))"
        rows = self.db.execute(query, {"wearer": wearer})
        return all(
            checksum((detail and detail.decode(errors="replace"),)) == stated
            for detail, stated in rows
        )

    def delete_wearer(self, wearer: str) -> int:
        """Erase a wearer's runs, refuse any that come later, and return how many there were."""
        if wearer not in (listed := self._listed_as_forgotten()):
            write_state(self._forgotten, _Forgotten(wearers=[*listed, wearer]), private=True)
        with transaction(self.db):
            self.db.execute("INSERT OR IGNORE INTO deleted_wearers VALUES (?)", (wearer,))
            self.db.execute("DELETE FROM summaries WHERE wearer = ?", (wearer,))
            self.db.execute(
                "DELETE FROM records WHERE run IN (SELECT id FROM runs WHERE wearer = ?)", (wearer,)
            )
            erased = self.db.execute(
                "UPDATE runs SET (wearer, detail, end_sample, received_utc_s, records, last_seq,"
                " checksum) = (NULL, NULL, 0, 0, 0, 0, ?) WHERE wearer = ?",
                (checksum((None,)), wearer),
            ).rowcount
            self._delete_spent_anchors()
        # Page splits leave stale copies of rows that secure_delete never sees.
        self.db.execute("VACUUM")
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if corrupt_stores(self.path).exists():  # Nothing can be cut out of a damaged file.
            shutil.rmtree(corrupt_stores(self.path))
        return erased

    def _listed_as_forgotten(self) -> list[str]:
        listed = read_state(self._forgotten, _Forgotten)
        return listed.wearers if listed else []

    def _delete_spent_anchors(self) -> None:
        if self.deleted_wearers():
            self.db.execute(_DELETE_SPENT_ANCHORS)

    def _log(self, belt: str, log_id: str) -> int:
        self.db.execute("INSERT OR IGNORE INTO logs (belt, log_id) VALUES (?, ?)", (belt, log_id))
        query = "SELECT id FROM logs WHERE belt = ? AND log_id = ?"
        return self.db.execute(query, (belt, log_id)).fetchone()[0]

    def _add_rows(
        self, belt: str, log: int, rows: Sequence[Row], arrival: Arrival | None = None
    ) -> int:
        """Rows of one run, which may begin with the run itself."""
        run_seq, boot_id, added = rows[0][RUN], None, 0
        if rows[0][TYPE] == "run":
            detail, rows = rows[0][DETAIL], rows[1:]
            run = Run.model_validate_json(detail)
            boot_id = run.boot_id
            if not self._find_run(log, run_seq, boot_id):
                is_kept = self._add_run(log, run_seq, run, detail, arrival)
                added = 1 if is_kept else 0
        # Anchors and losses count even if their run is gone.
        notes = [row for row in rows if row[DETAIL] is not None]
        records = [row for row in rows if row[DETAIL] is None]
        run_id, is_kept = self._find_run(log, run_seq, boot_id) or (0, False)
        if records and not run_id:
            raise SomasoundError(f"the belt sent records of run {run_seq} but never the run")
        if is_kept:
            added += self._add_records(run_id, records)
        for note in notes:
            if is_lost_row(note):
                is_news = add_loss(self.db, log, first_seq_of(note), note[SEQ], BELT_DAMAGE)
                if not (is_news or arrival):
                    continue  # The store had them before the belt lost them.
            else:
                self.add_anchor(belt, anchor_in(note))
            if is_kept:
                self._add_records(run_id, [note])
        if arrived := [row[SEQ] for row in rows if not is_lost_row(row)]:
            note_arrived(self.db, log, arrived)
        return added

    def _find_run(self, log: int, seq: int, boot_id: str | None) -> Any:
        """Its id and whether it is kept. Without `boot_id`, the newest run of that number."""
        return self.db.execute(
            f"SELECT id, detail NOT NULL FROM runs WHERE log IN ({SAME_LOG}) AND seq = :seq"
            " AND boot_id = coalesce(:boot, boot_id) ORDER BY log = :log DESC, id DESC",
            {"log": log, "seq": seq, "boot": boot_id},
        ).fetchone()

    def _add_run(self, log: int, seq: int, run: Run, detail: str, arrival: Arrival | None) -> bool:
        """False for a deleted wearer's run, of which only an empty row is stored."""
        if arrival is None:
            newest = self.db.execute(
                f"SELECT generation, seq FROM runs WHERE log IN ({SAME_LOG})"
                " ORDER BY generation DESC, seq DESC",
                {"log": log},
            ).fetchone()
            generation, newest_seq = newest or (0, 0)
            arrival = Arrival(time.time(), generation if seq > newest_seq else generation + 1)
        is_kept = run.wearer not in self.deleted_wearers()
        wearer, text, received_utc_s = (
            (run.wearer, detail, arrival.received_utc_s) if is_kept else (None, None, 0)
        )
        self.db.execute(
            "INSERT INTO runs (log, seq, boot_id, generation, wearer, detail, received_utc_s,"
            " checksum) VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (
                log,
                seq,
                run.boot_id,
                arrival.generation,
                wearer,
                text,
                received_utc_s,
                checksum((text,)),
            ),
        )
        return is_kept

    def _add_records(self, run_id: int, rows: Sequence[Row]) -> int:
        if not rows:
            return 0
        stored = with_checksums([(row[SEQ], run_id, *row[TYPE:]) for row in rows])
        added = self.db.executemany(INSERT_RECORD, stored).rowcount
        heard = (row[END] for row in rows if row[TYPE] not in ("clock", "charge"))
        self.db.execute(
            "UPDATE runs SET end_sample = max(end_sample, ?), records = records + ?,"
            " last_seq = max(last_seq, ?) WHERE id = ?",
            (max(heard, default=0), added, rows[-1][SEQ], run_id),
        )
        return added


def _belt_from(row: Row) -> Belt:
    belt_id, name, synced_utc_s, backlog, status = row
    return Belt(belt_id, name, synced_utc_s, backlog, json.loads(status))
