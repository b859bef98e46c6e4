"""Finding damage in a store, and rebuilding it from what can still be read."""

import random
import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any, NamedTuple

from base_station.store.intake import INSERT_RECORD
from base_station.store.losses import STORE_DAMAGE, add_loss
from base_station.store.schema import COPIED_TABLES, complete_version_1_runs
from base_station.store.store import Store, check_stamp, corrupt_stores
from edge_runtime.log.checksums import IS_UNPROVEN, checksum, is_plausible, select_checking
from edge_runtime.log.database import (
    SQLITE_ERRORS,
    DamagedError,
    is_damage,
    replace_damaged,
    transaction,
)
from edge_runtime.log.holes import account_for
from edge_runtime.log.pages import rows_in
from edge_runtime.log.records import (
    CHECKSUM,
    RUN,
    SEQ,
    START,
    TYPE,
    Run,
    first_seq_of,
    is_lost_row,
)
from edge_runtime.log.salvage import FoundRow, found_row
from edge_runtime.log.schema import COLUMNS, STORED_COLUMNS, VERSION_1_FIELDS
from edge_runtime.progress import say

CHECK_INTERVAL_S = 24 * 3600
_RECORDS_A_CHECK = 200_000  # about four days of one belt
_KEY = ("run", "type", "start_sample", "seq")
# A table without rowids keeps its key in front.
_RECORD_FIELDS = (*_KEY, *(column for column in STORED_COLUMNS if column not in _KEY))


class _CopiedRow(NamedTuple):
    """A row of a small table, found in the index that holds its second copy."""

    table: str
    values: dict[str, Any]


def mend_if_due(path: Path) -> None:
    """A full check reads the whole store, so it is made once a day, or on a sign of damage."""
    stamp = check_stamp(path)
    is_recent = stamp.exists() and abs(time.time() - stamp.stat().st_mtime) < CHECK_INTERVAL_S
    if not (is_recent and path.exists() and is_sound(path, runs_only=True)):
        mend_if_damaged(path)


def mend_if_damaged(path: Path, forgetting: str | None = None) -> None:
    """The records of a wearer who is about to be forgotten need not match their checksums."""
    if not path.exists():
        return
    if not is_sound(path, forgetting=forgetting):
        _mend(path)
    with suppress(OSError):  # On a full disk it is only checked again.
        check_stamp(path).touch(0o600)


def _mend(path: Path) -> None:
    aside = replace_damaged(path, corrupt_stores(path), lambda rebuilt: _salvage(path, rebuilt))
    with Store(path) as store:
        lost = sum(loss.records for loss in store.losses() if loss.cause == STORE_DAMAGE)
    say(f"The store was damaged, and is mended. The original is in {aside}.")
    if lost:
        say(f"{lost:,} records are missing. Each belt sends those that it still has when it syncs.")


def is_sound(path: Path, *, runs_only: bool = False, forgetting: str | None = None) -> bool:
    """Check all of its structure, and the checksums of some runs."""
    try:
        with Store(path, create=False) as store:
            if runs_only:
                return store.runs_are_sound()
            (verdict,) = store.db.execute("PRAGMA integrity_check(1)").fetchone()
            is_whole = verdict == "ok" and store.runs_are_sound()
            return is_whole and _some_records_are_sound(store, forgetting)
    except (DamagedError, *SQLITE_ERRORS) as error:
        if is_damage(error):
            return False
        raise


def _some_records_are_sound(store: Store, left_out_wearer: str | None) -> bool:
    query = "SELECT id, records FROM runs WHERE wearer IS NULL OR wearer IS NOT ?"
    runs = store.db.execute(query, (left_out_wearer,)).fetchall()
    random.shuffle(runs)  # so that each has its turn over many syncs
    checked = 0
    for run_id, records in runs:
        if checked >= _RECORDS_A_CHECK:
            break
        # Version 1 wrote no checksum and no prominence. Reading its texts shows if they are UTF-8.
        columns = "DISTINCT checksum, prominence_db, type, kind, model, detail"
        unproven = select_checking(store.db, columns, f"run = :run AND {IS_UNPROVEN}", run=run_id)
        if any(stated is not None or prominence is not None for stated, prominence, *_ in unproven):
            return False
        checked += records
    return True


def _salvage(damaged: Path, rebuilt: Path) -> None:
    with Store(rebuilt) as store, transaction(store.db):
        db = store.db
        copies: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for found in rows_in(damaged, _recognise):
            if isinstance(found, FoundRow):
                stated = checksum(found.row) if found.has_checksum else None
                with suppress(sqlite3.IntegrityError):
                    db.execute(INSERT_RECORD, (*found.row, stated))
            else:
                copies[found.table].append(found.values)
        for table in (*COPIED_TABLES, "belts"):
            rows = [*_readable_rows(damaged, table), *copies[table]]
            for row in {tuple(row.values()): row for row in rows}.values():
                if table != "runs" or _is_sound_run(row):
                    columns, values = ", ".join(row), ", ".join("?" * len(row))
                    query = f"INSERT OR IGNORE INTO {table} ({columns}) VALUES ({values})"
                    with suppress(sqlite3.DatabaseError):
                        db.execute(query, [*row.values()])
        _drop_orphans(db)
        # Version 1 kept no count of records, so nothing tells whether a run's last are gone.
        for log, seq in db.execute("SELECT log, seq FROM runs WHERE checksum IS NULL").fetchall():
            _refetch(db, log, seq)
        complete_version_1_runs(db)
        for run in db.execute(
            "SELECT id, log, seq, detail, records, last_seq FROM runs WHERE detail NOT NULL"
        ).fetchall():
            _account_for_run(db, *run)


def _recognise(
    values: list[Any], rowid: int | None, repaired: bool
) -> FoundRow | _CopiedRow | None:
    if rowid is not None:
        return None
    first, *rest = values  # A copy starts with its table's name, and a record with its run.
    if (columns := COPIED_TABLES.get(first)) and len(rest) >= len(columns) and not repaired:
        return _CopiedRow(first, dict(zip(columns, rest, strict=False)))
    is_record = len(values) >= VERSION_1_FIELDS and isinstance(first, int)
    return found_row(_RECORD_FIELDS, values, repaired) if is_record else None


def _readable_rows(damaged: Path, table: str) -> Iterator[dict[str, Any]]:
    with closing(sqlite3.connect(damaged)) as db, suppress(*SQLITE_ERRORS):
        db.row_factory = sqlite3.Row
        yield from map(dict, db.execute(f"SELECT * FROM {table} NOT INDEXED"))


def _is_sound_run(row: dict[str, Any]) -> bool:
    try:
        if row["detail"] is not None:
            Run.model_validate_json(row["detail"])
    except (ValueError, KeyError):
        return False
    return row.get("checksum") in (None, checksum((row["detail"],)))


def _drop_orphans(db: sqlite3.Connection) -> None:
    """Records whose run or log is gone can only be placed by fetching everything again."""
    orphans = db.execute("DELETE FROM runs WHERE log NOT IN (SELECT id FROM logs)").rowcount
    query = "DELETE FROM records WHERE run NOT IN (SELECT id FROM runs WHERE detail NOT NULL)"
    if orphans + db.execute(query).rowcount:
        db.execute("UPDATE logs SET committed_seq = 0")


def _account_for_run(
    db: sqlite3.Connection,
    run_id: int,
    log: int,
    seq: int,
    detail: str,
    records: int,
    last_seq: int,
) -> None:
    """Note a run's missing records as lost, with the rest of the commits that they were in."""
    run = Run.model_validate_json(detail)
    query = f"SELECT {COLUMNS} FROM records WHERE run = ? ORDER BY seq"
    stored = db.execute(query, (run_id,)).fetchall()
    rows = [
        (row[SEQ], seq, *row[TYPE:CHECKSUM])
        for row in stored
        if row[CHECKSUM] is not None
        or is_plausible((row[SEQ], seq, *row[TYPE:CHECKSUM]), {seq: run})
    ]
    was_counted_before = any(row[CHECKSUM] is not None for row in stored)
    if len(rows) == records and (was_counted_before or records in (0, last_seq - seq)):
        return
    held = set(rows)
    kept = list(account_for(rows, seq, last_seq, {seq: run}))
    numbers = {row[SEQ] for row in kept if row in held}
    db.executemany(
        "DELETE FROM records WHERE (run, type, start_sample, seq) = (?, ?, ?, ?)",
        [(row[RUN], row[TYPE], row[START], row[SEQ]) for row in stored if row[SEQ] not in numbers],
    )
    db.execute("UPDATE runs SET records = ? WHERE id = ?", (len(numbers), run_id))
    for row in kept:
        if is_lost_row(row) and row not in held:
            add_loss(db, log, first_seq_of(row), row[SEQ], STORE_DAMAGE)
            _refetch(db, log, first_seq_of(row) - 1)


def _refetch(db: sqlite3.Connection, log: int, after_seq: int) -> None:
    db.execute(
        "UPDATE logs SET refetch_after_seq = min(coalesce(refetch_after_seq, :seq), :seq)"
        " WHERE id = :log",
        {"log": log, "seq": after_seq},
    )
