"""Reading what can still be read of a damaged log."""

import shutil
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import islice
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from edge_runtime.belt.watchdog import notify_systemd
from edge_runtime.i2s import MAX_CHANNELS, RATE_HZ
from edge_runtime.log.event_log import SELECT_ROWS, SOUND_LOG_ID, EventLog
from edge_runtime.log.records import Charge, ClockPoint, Coverage, Event, Mark, Row, Run, from_row

_PAGE_BYTES = 4096
_PAGE_COUNT_BYTES = slice(28, 32)  # Zeros there make SQLite go by the file's size.
_ROWS_A_COMMIT = 5000
_MAX_FAILURES = 20_000  # in a row, by which the search has passed four million numbers
_MAX_NUMBER = 2**40  # what the wire carries
_LONGEST_COMMIT_SAMPLES = 120 * RATE_HZ  # ten times what the detectors trail by
_TYPES: dict[str, TypeAdapter[Any]] = {
    "event": TypeAdapter(Event),
    "coverage": TypeAdapter(Coverage),
    "mark": TypeAdapter(Mark),
    "clock": TypeAdapter(ClockPoint),
    "charge": TypeAdapter(Charge),
}
_UNREADABLE = (sqlite3.DatabaseError, ValueError, TypeError, MemoryError)


def salvage(damaged: Path, scratch: Path, log_id: str) -> Path:
    """Build a log in `scratch` with the unsent records of `damaged`, which is left as it is.

    It keeps the id and the numbers, so the station stores nothing twice. `log_id` stands in for an
    id that cannot be read.
    """
    rebuilt = scratch / "rebuilt.db"
    with closing(_open_copy(damaged, scratch)) as db, EventLog(rebuilt) as log:
        uploaded_seq = last_seq = 0
        with suppress(*_UNREADABLE):
            log_id, uploaded_seq = db.execute(
                f"SELECT log_id, uploaded_seq FROM log WHERE {SOUND_LOG_ID}"
                f" AND uploaded_seq BETWEEN 0 AND {_MAX_NUMBER}"
            ).fetchone()
        with suppress(*_UNREADABLE):
            (last_seq,) = db.execute(
                f"SELECT seq FROM sqlite_sequence WHERE seq BETWEEN 0 AND {_MAX_NUMBER}"
            ).fetchone()
        if not log_id:
            return rebuilt  # Under a new id, the station would store sent records again.
        log.take_over(log_id, uploaded_seq, last_seq)
        rows = _clear_of_damage(_sound_rows(db, uploaded_seq), uploaded_seq, last_seq)
        while some := list(islice(rows, _ROWS_A_COMMIT)):
            log.restore(some)
            notify_systemd("WATCHDOG=1")
    return rebuilt


def _open_copy(damaged: Path, scratch: Path) -> sqlite3.Connection:
    """The first page holds only the header and the schema, so an empty log's can replace it."""
    copy, empty = scratch / "copy.db", scratch / "empty.db"
    EventLog(empty).close()
    first_page = bytearray(empty.read_bytes()[:_PAGE_BYTES])
    first_page[_PAGE_COUNT_BYTES] = bytes(4)
    shutil.copy(damaged, copy)
    with suppress(FileNotFoundError):
        shutil.copy(f"{damaged}-wal", f"{copy}-wal")
    with copy.open("r+b") as file:
        file.write(first_page)
    db = sqlite3.connect(copy)
    db.execute("PRAGMA writable_schema = ON")  # It then reads a file that was cut short.
    return db


def _sound_rows(db: sqlite3.Connection, after_seq: int) -> Iterator[Row]:
    """Records that make sense, each after its run's. Damaged pages are stepped over."""
    runs: dict[int, Run | None] = {}
    failures = 0
    while failures < _MAX_FAILURES:
        try:
            for row in db.execute(SELECT_ROWS, (after_seq, -1)):
                seq, run_id = row[:2]
                if run_id not in runs:
                    runs[run_id] = None
                    with suppress(*_UNREADABLE):
                        run_row = db.execute(SELECT_ROWS, (run_id - 1, 1)).fetchone()
                        if run_row[:3] == (run_id, run_id, "run"):
                            runs[run_id] = Run.model_validate_json(run_row[-1])
                            yield run_row
                if (run := runs[run_id]) and max(after_seq, run_id) < seq and _fits(row, run):
                    after_seq, failures = seq, 0
                    yield row
            return
        except _UNREADABLE:
            failures += 1
            after_seq += 1 + failures // 50


def _clear_of_damage(rows: Iterable[Row], after_seq: int, last_seq: int) -> Iterator[Row]:
    """Leave out the commits on both sides of each missing number.

    Their coverage without its events would pass for a quiet body, their events without it for a
    busy one, and the record at the very edge may be altered. A run's record would not have parsed.
    """
    pending: list[Row] = []
    whole = True
    for row in rows:
        seq, _, kind = row[:3]
        if seq > after_seq + 1:
            pending, whole = [], False
        elif pending and (kind == "run" or _starts_a_commit(row, pending)):
            yield from pending if whole else ()
            pending, whole = [], True
        if kind == "run":
            whole = True
            yield row
        else:
            pending.append(row)
        after_seq = max(after_seq, seq)
    if whole and after_seq == last_seq:
        yield from pending


def _starts_a_commit(row: Row, before: list[Row]) -> bool:
    """Events are followed by their coverage. Quiet time has only coverage, so it goes by length."""
    kind, start_sample = row[2], row[5]
    if before[-1][2] == "event":
        return False
    return kind != "coverage" or start_sample > before[0][5] + _LONGEST_COMMIT_SAMPLES


def _fits(row: Row, run: Run) -> bool:
    """SQLite has no checksums, so it may read noise as a row."""
    try:
        record = from_row(row[2:])
        _TYPES[row[2]].validate_python(record, strict=True)
    except (ValueError, KeyError):
        return False
    if row[-1] is not None or any(isinstance(n, int) and abs(n) >= _MAX_NUMBER for n in row):
        return False
    match record:
        case Event(channel, _, start, end, score, model=model):
            known = model in run.models and 0 < channel <= len(run.sites)
            return known and 0 <= start <= end and 0 <= score <= 1
        case Coverage(mask, state, start, end):
            return 0 < mask < 2**MAX_CHANNELS and state.isidentifier() and 0 <= start <= end
    return True
