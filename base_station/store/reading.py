"""Opening whatever holds records as a store. An event log is read in place."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from base_station.store.store import STORE_NAME, Store
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from edge_runtime.log import event_log
from edge_runtime.log.records import ROW_COLUMNS, to_row


def _database_at(source: Path) -> Path:
    for path in (source / STORE_NAME, BeltFolder(source).log, source):
        if path.is_file():
            return path
    raise SomasoundError(
        f"found no store or log at {source}; sync a belt first, or give a log from replay --log"
    )


@contextmanager
def reading(path: Path) -> Iterator[Store]:
    """Open a station's folder or store, or present a belt's folder or an event log as a store."""
    path = _database_at(path)
    if not _is_event_log(path):
        with Store(path, create=False) as store:
            yield store
        return
    with (
        event_log.EventLog(path, create=False) as log,
        TemporaryDirectory() as folder,
        Store(Path(folder) / STORE_NAME) as store,
    ):
        store.db.execute("PRAGMA synchronous = OFF")
        runs = [(seq, seq, *to_row(run)) for seq, run in log.runs().items()]
        store.add(path.stem, log.log_id, runs)
        _show_records_of(path, store.db)
        yield store


def _is_event_log(path: Path) -> bool:
    try:
        with closing(sqlite3.connect(path)) as db:
            (kind,) = db.execute("PRAGMA application_id").fetchone()
    except sqlite3.DatabaseError:
        return False  # Opening it as a store says what is wrong.
    return kind == event_log.SCHEMA.application_id


def _show_records_of(log: Path, store: sqlite3.Connection) -> None:
    """Make the log's records the store's `records`, for reading. The store holds its runs already.

    Copying a month of records would take several times as long as the report on them.
    """
    store.execute("ATTACH ? AS log", (str(log),))
    store.executescript(
        f"""
        CREATE INDEX runs_by_seq ON runs (seq);
        CREATE TEMP TABLE extents (run INTEGER PRIMARY KEY, run_seq, last_seq, last_sample);
        INSERT INTO extents
            SELECT runs.id, found.* FROM (
                SELECT run, max(seq), max(iif(type = 'clock', 0, end_sample))
                FROM log.records GROUP BY run
            ) AS found JOIN runs ON runs.seq = found.run;
        UPDATE runs
            SET end_sample = coalesce((SELECT last_sample FROM extents WHERE run = id), 0);
        -- Bounds on seq turn a query for one run into a scan of its own part of the log.
        CREATE TEMP VIEW records AS
            SELECT seq, extents.run, {", ".join(ROW_COLUMNS)}
            FROM extents CROSS JOIN log.records AS logged
            ON seq BETWEEN run_seq AND last_seq AND logged.run = run_seq;
        """
    )
