"""The station's store: every record that belts sent, exactly once."""

import json
import shutil
from collections.abc import Iterable, Sequence
from contextlib import suppress
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self

from pydantic import BaseModel

from base_station.store.anchors import add_anchor, delete_anchors_of_erased_runs
from base_station.store.intake import Arrival, add_rows
from base_station.store.losses import PRUNED, Loss, add_loss
from base_station.store.runs import StoredRun, read_runs
from base_station.store.schema import LOG_IDS_OF_WEARER, SCHEMA
from edge_runtime.log.checksums import checksum
from edge_runtime.log.database import is_damage, open_database, transaction
from edge_runtime.log.records import RUN, SEQ, Anchor, Row
from edge_runtime.state_file import read_state, write_state

STORE_NAME = SCHEMA.file_name


class Belt(NamedTuple):
    """A belt as its last sync left it."""

    belt: str
    name: str
    synced_utc_s: float
    backlog: int  # records it held that the store did not
    status: dict[str, Any]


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
            added = sum(add_rows(self.db, belt, log, list(group)) for _, group in groups)
            last_seq = max(through_seq, rows[-1][SEQ] if rows else 0)
            self.db.execute("UPDATE logs SET committed_seq = ? WHERE id = ?", (last_seq, log))
        return added

    def add_transferred(self, belt: str, log_id: str, rows: Sequence[Row], arrival: Arrival) -> int:
        """Like `add`, for a run and some of its records from another store, in any order."""
        with transaction(self.db):
            added = add_rows(self.db, belt, self._log(belt, log_id), rows, arrival)
            delete_anchors_of_erased_runs(self.db)
        return added

    def add_anchor(self, belt: str, anchor: Anchor) -> None:
        add_anchor(self.db, belt, anchor)

    def add_anchors(self, belt: str, anchors: Iterable[Anchor]) -> None:
        with transaction(self.db):
            for anchor in anchors:
                self.add_anchor(belt, anchor)
            delete_anchors_of_erased_runs(self.db)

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
            if self.wearers() == [wearer]:  # As at most homes. SQLite then drops whole pages.
                self.db.execute("DELETE FROM records")
            query = "DELETE FROM records WHERE run IN (SELECT id FROM runs WHERE wearer = ?)"
            self.db.execute(query, (wearer,))
            erased = self.db.execute(
                "UPDATE runs SET (wearer, detail, end_sample, received_utc_s, records, last_seq,"
                " checksum) = (NULL, NULL, 0, 0, 0, 0, ?) WHERE wearer = ?",
                (checksum((None,)), wearer),
            ).rowcount
            delete_anchors_of_erased_runs(self.db)
        # Page splits leave stale copies of rows that secure_delete never sees.
        self.db.execute("VACUUM")
        self.db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
        if corrupt_stores(self.path).exists():  # Nothing can be cut out of a damaged file.
            shutil.rmtree(corrupt_stores(self.path))
        return erased

    def _listed_as_forgotten(self) -> list[str]:
        listed = read_state(self._forgotten, _Forgotten)
        return listed.wearers if listed else []

    def _log(self, belt: str, log_id: str) -> int:
        self.db.execute("INSERT OR IGNORE INTO logs (belt, log_id) VALUES (?, ?)", (belt, log_id))
        query = "SELECT id FROM logs WHERE belt = ? AND log_id = ?"
        return self.db.execute(query, (belt, log_id)).fetchone()[0]


def _belt_from(row: Row) -> Belt:
    belt_id, name, synced_utc_s, backlog, status = row
    return Belt(belt_id, name, synced_utc_s, backlog, json.loads(status))
