"""Building a sound log from what can still be read of a damaged one."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from edge_runtime.belt.watchdog import notify_systemd
from edge_runtime.log.checksums import checksum, is_plausible, is_plausible_state
from edge_runtime.log.database import SQLITE_ERRORS
from edge_runtime.log.event_log import EventLog
from edge_runtime.log.holes import account_for
from edge_runtime.log.pages import rows_in
from edge_runtime.log.reader import LogState
from edge_runtime.log.records import (
    DETAIL,
    MAX_NUMBER,
    NUMBERED_COLUMNS,
    RUN,
    SEQ,
    TYPE,
    Row,
    Run,
    erased_row,
)
from edge_runtime.log.schema import STORED_COLUMNS, VERSION_1_FIELDS

_ROWS_A_HEARTBEAT = 5000
_as_numbered_row = itemgetter(*NUMBERED_COLUMNS)


class FoundRow(NamedTuple):
    row: Row
    has_checksum: bool


class _LastSeq(NamedTuple):
    """SQLite's own note of the highest number given out. It has no checksum."""

    seq: int


def salvage(damaged: Path, rebuilt: Path, spare_log_id: str) -> int:
    """Write a new log with the records of `damaged`, and return how many were lost.

    It keeps the id and the numbers, so the station stores nothing twice. `spare_log_id` stands in
    for an id that cannot be read.
    """
    # The records wait in a temporary table, which sorts more of them than a belt's memory holds.
    with closing(sqlite3.connect("")) as scratch, EventLog(rebuilt) as log:
        found_state, noted_last_seq = _collect(damaged, scratch)
        state = found_state or LogState(spare_log_id, uploaded_seq=0, pruned_seq=0)
        if not state.log_id:  # Under a new id the station would store sent records again.
            state = state._replace(log_id=log.log_id)
            scratch.execute("DELETE FROM found")

        # A number without a checksum may be the damaged part, so it counts only if none is noted.
        trusted = "has_checksum" if noted_last_seq else "true"
        query = f"SELECT coalesce(max(seq), 0) FROM found WHERE {trusted}"
        (newest_seq,) = scratch.execute(query).fetchone()
        last_seq = max(noted_last_seq, newest_seq, state.uploaded_seq, state.pruned_seq)

        query = "SELECT seq, detail FROM found WHERE type = 'run'"
        runs = {seq: Run.model_validate_json(detail) for seq, detail in scratch.execute(query)}
        rows = _rows_to_keep(scratch, runs, state.pruned_seq, last_seq)
        if state.pruned_seq < newest_seq < last_seq and _surely_ends_at(damaged, newest_seq):
            # Only the noted number was wrong. No record is lost, so those between count as erased.
            rows = chain(rows, [erased_row(newest_seq + 1, last_seq)])
        rows = account_for(rows, state.pruned_seq, last_seq, runs)
        log.take_over(state, last_seq, _with_heartbeat(rows))
        return log.lost_records()


def found_row(columns: Iterable[str], values: list[Any], repaired: bool) -> FoundRow | None:
    """A record from its values in the file, or None if its checksum does not match."""
    named = dict(zip_longest(columns, values))
    if isinstance(named["score"], int):  # SQLite stores a whole real number as an integer.
        named["score"] = float(named["score"])
    row = _as_numbered_row(named)
    if named["checksum"] is not None:
        return FoundRow(row, has_checksum=True) if checksum(row) == named["checksum"] else None
    # Version 1 wrote no prominence either. A flipped bit can shift a checksum into that column.
    is_of_version_1 = isinstance(row[SEQ], int) and named["prominence_db"] is None
    return FoundRow(row, has_checksum=False) if is_of_version_1 and not repaired else None


def _collect(damaged: Path, scratch: sqlite3.Connection) -> tuple[LogState | None, int]:
    """Fill the table `found` with the records, and return the log's state and its last number."""
    columns = ", ".join(NUMBERED_COLUMNS[RUN:])
    scratch.execute(f"CREATE TABLE found (seq INTEGER PRIMARY KEY, {columns}, has_checksum)")
    insert = f"INSERT OR IGNORE INTO found VALUES (?{', ?' * len(NUMBERED_COLUMNS)})"
    state, last_seq = None, 0
    for found in _with_heartbeat(rows_in(damaged, _recognise)):
        match found:
            case FoundRow(row, has_checksum):
                scratch.execute(insert, (*row, has_checksum))
            case LogState():
                state = found
            case _LastSeq(seq):
                last_seq = seq
    return state, last_seq


def _recognise(
    values: list[Any], rowid: int | None, repaired: bool
) -> FoundRow | LogState | _LastSeq | None:
    """A page does not say which table it belongs to, so a row is known by its shape."""
    if len(values) >= VERSION_1_FIELDS:
        if rowid is not None:  # The table keeps `seq` as the rowid, and its copy as a value.
            values[SEQ] = rowid
        found = found_row(STORED_COLUMNS, values[: len(STORED_COLUMNS)], repaired)
        is_bad_run = found and found.row[TYPE] == "run" and not is_plausible(found.row, {})
        return None if is_bad_run else found
    match values:
        case [str(log_id), int(uploaded_seq), int(pruned_seq), int(stated), *_]:
            state = LogState(log_id, uploaded_seq, pruned_seq)
            return state if checksum(tuple(state)) == stated else None
        case [str(log_id), int(uploaded_seq), int(pruned_seq)] if not repaired:  # version 1
            state = LogState(log_id, uploaded_seq, pruned_seq)
            return state if is_plausible_state(*state) else None
        case ["records", int(last_seq)] if 0 <= last_seq < MAX_NUMBER and not repaired:
            return _LastSeq(last_seq)
    return None


def _rows_to_keep(
    scratch: sqlite3.Connection, runs: Mapping[int, Run], pruned_seq: int, last_seq: int
) -> Iterator[Row]:
    """Free pages may still hold records that were pruned or erased, and those stay out."""
    found = scratch.execute("SELECT * FROM found WHERE seq <= ? ORDER BY seq", (last_seq,))
    for *values, has_checksum in found:
        row = tuple(values)
        is_current = row[DETAIL] is not None or (row[RUN] in runs and row[SEQ] > pruned_seq)
        if is_current and (has_checksum or is_plausible(row, runs)):
            yield row


def _surely_ends_at(damaged: Path, seq: int) -> bool:
    """Whether SQLite finds the file's structure sound, with `seq` as its last record."""
    with closing(sqlite3.connect(damaged)) as db, suppress(*SQLITE_ERRORS):
        query = "SELECT quick_check, (SELECT max(seq) FROM records) FROM pragma_quick_check"
        return db.execute(query).fetchall() == [("ok", seq)]
    return False


def _with_heartbeat(items: Iterable[Any]) -> Iterator[Any]:
    """A large log takes longer than the belt's watchdog waits."""
    for count, item in enumerate(items):
        if count % _ROWS_A_HEARTBEAT == 0:
            notify_systemd("WATCHDOG=1")
        yield item
