"""Building a sound log from what can still be read of a damaged one."""

import sqlite3
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing, suppress
from itertools import chain, zip_longest
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from edge_runtime.belt.watchdog import notify_systemd
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.checksums import (
    checksum,
    is_plausible,
    is_plausible_state,
    may_be_of_version_1,
)
from edge_runtime.log.database import SQLITE_ERRORS
from edge_runtime.log.event_log import EventLog, LogState
from edge_runtime.log.pages import rows_in
from edge_runtime.log.records import (
    DETAIL,
    END,
    ERASED,
    LOST,
    MAX_NUMBER,
    NUMBERED_COLUMNS,
    RUN,
    SCORE,
    SEQ,
    START,
    TYPE,
    Coverage,
    Row,
    Run,
    erased_row,
    first_seq_of,
    is_lost_row,
    lost_row,
    mask_of,
)
from edge_runtime.log.schema import STORED_COLUMNS, VERSION_1_FIELDS

_LONGEST_COMMIT_SAMPLES = 120 * RATE_HZ  # ten times what the detectors trail by
_ROWS_A_HEARTBEAT = 5000


class FoundRow(NamedTuple):
    row: Row
    has_checksum: bool


class _LastSeq(NamedTuple):
    seq: int


def salvage(damaged: Path, rebuilt: Path, log_id: str) -> int:
    """Write a new log with the records of `damaged`, and return how many were lost.

    It keeps the id and the numbers, so the station stores nothing twice. `log_id` stands in for an
    id that cannot be read.
    """
    with closing(sqlite3.connect("")) as scratch, EventLog(rebuilt) as log:
        # A temporary table sorts more rows than a belt's memory holds.
        columns = ", ".join(NUMBERED_COLUMNS[1:])
        scratch.execute(f"CREATE TABLE found (seq INTEGER PRIMARY KEY, {columns}, has_checksum)")
        state, last_seq = _collect(damaged, scratch, log_id)
        if not state.log_id:  # Under a new id the station would store sent records again.
            state = LogState(log.log_id, 0, 0)
            scratch.execute("DELETE FROM found")
        runs = {
            row[SEQ]: Run.model_validate_json(row[DETAIL])
            for row in scratch.execute("SELECT * FROM found WHERE type = 'run'")
        }
        (newest_seq,) = scratch.execute(
            "SELECT coalesce(max(seq), 0) FROM found WHERE has_checksum OR ? = 0", (last_seq,)
        ).fetchone()
        last_seq = max(last_seq, newest_seq, state.uploaded_seq, state.pruned_seq)
        found = scratch.execute("SELECT * FROM found WHERE seq <= ? ORDER BY seq", (last_seq,))
        rows: Iterable[Row] = (
            tuple(row)
            for *row, has_checksum in found
            if _belongs(tuple(row), has_checksum, runs, state.pruned_seq)
        )
        if state.pruned_seq < newest_seq < last_seq and _surely_ends_at(damaged, newest_seq):
            rows = chain(rows, [erased_row(newest_seq + 1, last_seq)])  # Only `last_seq` was wrong.
        lost_records = 0

        def counted(rows: Iterable[Row]) -> Iterator[Row]:
            nonlocal lost_records
            for row in _with_heartbeat(rows):
                if is_lost_row(row):
                    lost_records += row[SEQ] - first_seq_of(row) + 1
                yield row

        log.take_over(state, last_seq, counted(account_for(rows, state.pruned_seq, last_seq, runs)))
    return lost_records


def account_for(
    rows: Iterable[Row], pruned_seq: int, last_seq: int, runs: Mapping[int, Run]
) -> Iterator[Row]:
    """The rows of whole commits, with a `lost_row` for each range of numbers that is not."""
    run_id, after_seq = 0, pruned_seq
    lost_from: int | None = None  # the end of the last coverage that is kept
    lost_until: int | None = None  # and of the last that is not

    def lost(until_seq: int) -> Row:
        channels = range(1, len(runs[run_id].sites) + 1) if run_id in runs else ()
        start = lost_from or 0
        time = Coverage(mask_of(channels), LOST, start, max(start, lost_until or 0))
        return lost_row(after_seq + 1, until_seq, run_id if run_id in runs else 0, time)

    for row, is_whole in _by_commit(rows, after_seq, last_seq):
        if is_whole and first_seq_of(row) > after_seq + 1:
            yield lost(first_seq_of(row) - 1)
            lost_from, lost_until = lost_until or lost_from, None
        if row[RUN] != run_id and row[TYPE] != ERASED:
            is_from_its_start = row[TYPE] == "run" and row[SEQ] > pruned_seq
            run_id, lost_from, lost_until = row[RUN], 0 if is_from_its_start else None, None
        if is_whole:
            yield row
            after_seq = max(after_seq, row[SEQ])
        if row[TYPE] == "coverage" and is_whole:
            lost_from = row[END]
        elif row[TYPE] == "coverage":
            lost_from, lost_until = row[START] if lost_from is None else lost_from, row[END]
    if after_seq < last_seq:
        yield lost(last_seq)


def _by_commit(rows: Iterable[Row], after_seq: int, last_seq: int) -> Iterator[tuple[Row, bool]]:
    """Each row, and whether it is clear of the commits on both sides of a missing number.

    Their coverage without its events would pass for a quiet body, and their events without it for
    a busy one. Other records stand alone.
    """
    commit: list[Row] = []
    is_whole = True
    for row in rows:
        stands_alone = row[TYPE] not in ("event", "coverage") or is_lost_row(row)
        follows_hole = first_seq_of(row) > after_seq + 1
        if follows_hole or stands_alone or (commit and _starts_a_commit(row, commit)):
            yield from ((each, is_whole and not follows_hole) for each in commit)
            commit, is_whole = [], stands_alone or not follows_hole
        if stands_alone:
            yield row, True
        else:
            commit.append(row)
        after_seq = max(after_seq, row[SEQ])
    yield from ((each, is_whole and after_seq >= last_seq) for each in commit)


def _starts_a_commit(row: Row, before: list[Row]) -> bool:
    """Events are followed by their coverage. Quiet time has only coverage, so it goes by length."""
    if before[-1][TYPE] == "event":
        return False
    return row[TYPE] == "event" or row[START] > before[0][START] + _LONGEST_COMMIT_SAMPLES


def _collect(damaged: Path, scratch: sqlite3.Connection, log_id: str) -> tuple[LogState, int]:
    state, last_seq = LogState(log_id, 0, 0), 0
    insert = f"INSERT OR IGNORE INTO found VALUES (?{', ?' * len(NUMBERED_COLUMNS)})"
    for found in _with_heartbeat(rows_in(damaged, _recognise)):
        if isinstance(found, FoundRow):
            scratch.execute(insert, (*found.row, found.has_checksum))
        elif isinstance(found, LogState):
            state = found
        else:
            last_seq = found.seq
    return state, last_seq


def _surely_ends_at(damaged: Path, seq: int) -> bool:
    with closing(sqlite3.connect(damaged)) as db, suppress(*SQLITE_ERRORS):
        query = "SELECT quick_check, (SELECT max(seq) FROM records) FROM pragma_quick_check"
        return db.execute(query).fetchall() == [("ok", seq)]
    return False


def _belongs(row: Row, has_checksum: bool, runs: Mapping[int, Run], pruned_seq: int) -> bool:
    if not (has_checksum or is_plausible(row, runs)):
        return False
    return row[DETAIL] is not None or (row[RUN] in runs and row[SEQ] > pruned_seq)


def _recognise(
    values: list[Any], rowid: int | None, repaired: bool
) -> FoundRow | LogState | _LastSeq | None:
    if len(values) >= VERSION_1_FIELDS:
        if rowid is not None:
            values[0] = rowid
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


_numbered = itemgetter(*NUMBERED_COLUMNS)


def found_row(columns: Iterable[str], values: list[Any], repaired: bool) -> FoundRow | None:
    """A record from its values in the file, or None if its checksum does not match."""
    named = dict(zip_longest(columns, values))
    row = _numbered(named)
    if isinstance(row[SCORE], int):  # SQLite stores a whole real number as an integer.
        row = (*row[:SCORE], float(row[SCORE]), *row[SCORE + 1 :])
    if named["checksum"] is None:
        is_of_version_1 = isinstance(row[SEQ], int) and may_be_of_version_1(row)
        return FoundRow(row, False) if is_of_version_1 and not repaired else None
    return FoundRow(row, True) if checksum(row) == named["checksum"] else None


def _with_heartbeat(items: Iterable[Any]) -> Iterator[Any]:
    """A large log takes longer than the belt's watchdog waits."""
    for count, item in enumerate(items):
        if count % _ROWS_A_HEARTBEAT == 0:
            notify_systemd("WATCHDOG=1")
        yield item
