"""Opening the project's SQLite files: private, durable, and of a known kind and version."""

import os
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from edge_runtime.errors import SomasoundError


class Schema(NamedTuple):
    name: str  # for messages, such as "event log"
    application_id: int
    migrations: Sequence[Sequence[str]]  # statements that lead to version 1, 2, ...


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock first, so that what is read inside stays true until the commit."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


def open_database(path: Path, schema: Schema, *, create: bool) -> sqlite3.Connection:
    """Open `path` in autocommit mode and bring it to the schema's newest version."""
    if not path.exists():
        if not create:
            raise SomasoundError(f"{path}: no such {schema.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))
    try:
        with ExitStack() as on_failure:
            db = sqlite3.connect(path, isolation_level=None, timeout=30)
            on_failure.callback(db.close)
            if _version(db, path, schema) < len(schema.migrations):
                db.execute("PRAGMA journal_mode = WAL")
                with transaction(db):
                    for statements in schema.migrations[_version(db, path, schema) :]:
                        for statement in statements:
                            db.execute(statement)
                    db.execute(f"PRAGMA application_id = {schema.application_id}")
                    db.execute(f"PRAGMA user_version = {len(schema.migrations)}")
            # Below FULL, a power cut can undo commits in WAL mode.
            db.execute("PRAGMA synchronous = FULL")
            on_failure.pop_all()
    except sqlite3.DatabaseError as error:
        raise SomasoundError(f"{path}: cannot open the {schema.name}: {error}") from error
    return db


def _version(db: sqlite3.Connection, path: Path, schema: Schema) -> int:
    application_id, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if tables and application_id != schema.application_id:
        raise SomasoundError(f"{path} is not a somasound {schema.name}; choose another file")
    if version > len(schema.migrations):
        raise SomasoundError(
            f"{path} is a version {version} {schema.name}, newer than this program;"
            " upgrade somasound"
        )
    return version
