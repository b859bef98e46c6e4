"""Opening whatever holds records as a store, without migrating or mending it."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory

from base_station.store.schema import SCHEMA as STORE_SCHEMA
from base_station.store.store import STORE_NAME, Store, forgotten_list
from edge_runtime.belt.folder import BeltFolder
from edge_runtime.errors import SomasoundError
from edge_runtime.log.database import SQLITE_ERRORS, copy_database, holds, is_damage
from edge_runtime.log.log_file import DISK_ERRORS
from edge_runtime.log.reader import LogReader
from edge_runtime.log.records import MAX_NUMBER, ROW_COLUMNS, Row
from edge_runtime.log.salvage import salvage
from edge_runtime.log.schema import SCHEMA as LOG_SCHEMA
from edge_runtime.progress import say


def _database_at(source: Path) -> Path:
    for path in (source / STORE_NAME, BeltFolder(source).log, source):
        if path.is_file():
            return path
    raise SomasoundError(
        f"found no store or log at {source}; sync a belt first, or give a log from replay --log"
    )


@contextmanager
def reading(path: Path) -> Iterator[Store]:
    """Open a station's folder or store, or present a belt's folder or an event log as a store.

    It is read in place unless it is read-only, of an older version, or a damaged log.
    """
    original = path = _database_at(path)
    with TemporaryDirectory() as name:
        scratch = Path(name)
        # To read a database with a journal, SQLite has to write beside it.
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            path = copy_database(original, scratch)
        application_id, version = _header(path)
        schema = LOG_SCHEMA if _is_event_log(path, application_id) else STORE_SCHEMA
        if path == original and 0 < version < len(schema.migrations):
            path = copy_database(original, scratch)
        if path != original and forgotten_list(original).exists():
            shutil.copyfile(forgotten_list(original), forgotten_list(path))
        try:
            if schema is STORE_SCHEMA:
                with Store(path, create=False) as store:
                    yield store
            else:
                with _log_as_store(path, original, scratch / "as-store") as store:
                    yield store
        except SomasoundError as error:
            error.args = (str(error).replace(str(path), str(original)),)
            raise


def _header(path: Path) -> tuple[int, int]:
    try:
        with closing(sqlite3.connect(path)) as db:
            return db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
    except SQLITE_ERRORS:
        return 0, 0


def _is_event_log(path: Path, application_id: int) -> bool:
    if application_id in (LOG_SCHEMA.application_id, STORE_SCHEMA.application_id):
        return application_id == LOG_SCHEMA.application_id
    is_unknown_database = path.suffix == ".db" and not holds(path, STORE_SCHEMA)
    return holds(path, LOG_SCHEMA) or (is_unknown_database and not application_id)


@contextmanager
def _log_as_store(path: Path, original: Path, scratch: Path) -> Iterator[Store]:
    try:
        log_id, rare_rows = _checked_log(path)
    except DISK_ERRORS as error:
        if not is_damage(error.__cause__ or error):
            raise
        lost = salvage(path, rebuilt := scratch / "rebuilt.db", secrets.token_hex(16))
        log_id, rare_rows = _checked_log(path := rebuilt)
        if not rare_rows:
            raise SomasoundError(f"{original} is no event log, or nothing is left of it") from error
        say(f"Note: {original} is damaged. {lost:,} records are lost, and the rest are read.")
    with Store(scratch / STORE_NAME) as store:
        store.db.execute("PRAGMA synchronous = OFF")
        store.add(original.stem, log_id, rare_rows)
        _show_records_of(path, store.db)
        yield store


def _checked_log(path: Path) -> tuple[str, list[Row]]:
    """A log's id, and all but its events and coverage, once every record has proved sound."""
    with LogReader(path, create=False) as log:
        if not log.is_intact():
            raise LOG_SCHEMA.damaged(path)
        return log.log_id, log.checked_rare_rows()


def _show_records_of(log: Path, store: sqlite3.Connection) -> None:
    """Make `records` a view of the log. Copying it would take longer than the report on it.

    The table `main.records` holds all but the events and the coverage. A query for other records
    can name it, and so needs no scan of the log.
    """
    store.execute("ATTACH ? AS log", (str(log),))
    store.execute("CREATE INDEX runs_by_seq ON runs (seq)")
    store.execute("UPDATE runs SET records = 0")
    store.executemany(
        "UPDATE runs SET last_seq = max(last_seq, ?), end_sample = max(end_sample, ?),"
        " records = records + ? WHERE seq = ?",
        list(_run_extents(store)),
    )
    # Bounds on seq turn a query for one run into a scan of its own part of the log.
    store.execute(
        f"""CREATE TEMP VIEW records AS
        SELECT logged.seq, runs.id AS run, {", ".join(f"logged.{name}" for name in ROW_COLUMNS)},
            NULL AS checksum
        FROM runs CROSS JOIN log.records AS logged
        ON logged.seq BETWEEN runs.seq + 1 AND runs.last_seq AND logged.run = runs.seq"""
    )


def _run_extents(store: sqlite3.Connection) -> Iterator[Row]:
    """From each run's start to the next: the last number, last sample, count and run."""
    extent = "max(seq), max(iif(type IN ('clock', 'charge'), 0, end_sample)), count(*), run"
    between = "FROM log.records WHERE seq > ? AND seq < ?"
    starts = [seq for (seq,) in store.execute("SELECT seq FROM runs ORDER BY seq")]
    for bounds in pairwise([*starts, MAX_NUMBER]):
        query = f"SELECT min(run) = max(run), {extent} {between}"
        is_one_run, *found = store.execute(query, bounds).fetchone()
        if is_one_run:  # Nearly always, and grouping takes three times as long.
            yield tuple(found)
        else:
            yield from store.execute(f"SELECT {extent} {between} GROUP BY run", bounds)
