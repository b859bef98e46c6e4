"""Putting a log's rows into the store, each exactly once. The caller holds a transaction."""

import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from base_station.store.anchors import add_anchor
from base_station.store.losses import BELT_DAMAGE, add_loss, note_arrived
from base_station.store.schema import SAME_LOG
from edge_runtime.errors import SomasoundError
from edge_runtime.log.checksums import checksum, with_checksums
from edge_runtime.log.records import (
    DETAIL,
    END,
    RUN,
    SEQ,
    TYPE,
    Row,
    Run,
    anchor_in,
    first_seq_of,
    is_lost_row,
)
from edge_runtime.log.schema import INSERT

INSERT_RECORD = f"{INSERT} ON CONFLICT DO NOTHING"


class Arrival(NamedTuple):
    """When a run first reached a store, and in which generation of its log's numbers."""

    received_utc_s: float
    generation: int


class _HeldRun(NamedTuple):
    id: int
    is_erased: bool  # Its wearer was deleted, so its records are turned away.


def add_rows(
    db: sqlite3.Connection, belt: str, log: int, rows: Sequence[Row], arrival: Arrival | None = None
) -> int:
    """Add rows of one run, which may begin with the run itself. Count the new records.

    `arrival` is given where they come from another store.
    """
    run_seq, added = rows[0][RUN], 0
    if rows[0][TYPE] == "run":
        detail, rows = rows[0][DETAIL], rows[1:]
        run = Run.model_validate_json(detail)
        if not (held := _find_run(db, log, run_seq, run.boot_id)):
            held = _add_run(db, log, run_seq, run, detail, arrival or _arrival(db, log, run_seq))
            added = 0 if held.is_erased else 1
    else:
        held = _find_run(db, log, run_seq, boot_id=None)
    records = [row for row in rows if row[DETAIL] is None]
    if records and not held:
        raise SomasoundError(f"the belt sent records of run {run_seq} but never the run")
    added += _add_records(db, held, records)

    # Anchors and losses count even if their run is gone.
    for note in (row for row in rows if row[DETAIL] is not None):
        if is_lost_row(note):
            is_news = add_loss(db, log, first_seq_of(note), note[SEQ], BELT_DAMAGE)
            if not (is_news or arrival):
                continue  # The store had them before the belt lost them.
        else:
            add_anchor(db, belt, anchor_in(note))
        _add_records(db, held, [note])
    if arrived := [row[SEQ] for row in rows if not is_lost_row(row)]:
        note_arrived(db, log, arrived)
    return added


def _find_run(db: sqlite3.Connection, log: int, seq: int, boot_id: str | None) -> _HeldRun | None:
    """Without `boot_id`, the newest run of that number."""
    row = db.execute(
        f"SELECT id, detail IS NULL FROM runs WHERE log IN ({SAME_LOG}) AND seq = :seq"
        " AND boot_id = coalesce(:boot, boot_id) ORDER BY log = :log DESC, id DESC",
        {"log": log, "seq": seq, "boot": boot_id},
    ).fetchone()
    return _HeldRun(*row) if row else None


def _arrival(db: sqlite3.Connection, log: int, run_seq: int) -> Arrival:
    """A new generation begins where a log's numbers go back, as on a restored card."""
    newest = db.execute(
        f"SELECT generation, seq FROM runs WHERE log IN ({SAME_LOG})"
        " ORDER BY generation DESC, seq DESC",
        {"log": log},
    ).fetchone()
    generation, newest_seq = newest or (0, 0)
    return Arrival(time.time(), generation if run_seq > newest_seq else generation + 1)


def _add_run(
    db: sqlite3.Connection, log: int, seq: int, run: Run, detail: str, arrival: Arrival
) -> _HeldRun:
    """Of a deleted wearer's run, only an empty row is stored."""
    query = "SELECT 1 FROM deleted_wearers WHERE wearer = ?"
    is_erased = db.execute(query, (run.wearer,)).fetchone() is not None
    wearer, text, received_utc_s = (
        (None, None, 0) if is_erased else (run.wearer, detail, arrival.received_utc_s)
    )
    values = log, seq, run.boot_id, arrival.generation, wearer, text, received_utc_s
    [(run_id,)] = db.execute(
        "INSERT INTO runs (log, seq, boot_id, generation, wearer, detail, received_utc_s, checksum)"
        " VALUES (?, ?, ?, ?, ?, ?, ?, ?) RETURNING id",
        (*values, checksum((text,))),
    )
    return _HeldRun(run_id, is_erased)


def _add_records(db: sqlite3.Connection, run: _HeldRun | None, rows: Sequence[Row]) -> int:
    if not rows or run is None or run.is_erased:
        return 0
    stored = with_checksums([(row[SEQ], run.id, *row[TYPE:]) for row in rows])
    added = db.executemany(INSERT_RECORD, stored).rowcount
    heard = (row[END] for row in rows if row[TYPE] not in ("clock", "charge"))
    db.execute(
        "UPDATE runs SET end_sample = max(end_sample, ?), records = records + ?,"
        " last_seq = max(last_seq, ?) WHERE id = ?",
        (max(heard, default=0), added, rows[-1][SEQ], run.id),
    )
    return added
