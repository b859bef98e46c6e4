"""Opening the project's SQLite files: private, durable, and of a known kind and version."""

import os
import secrets
import shutil
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from edge_runtime.errors import SomasoundError

Step = str | Callable[[sqlite3.Connection], None]
# SQLITE_ERROR is what a lost table or column gives.
_DAMAGE = ("SQLITE_CORRUPT", "SQLITE_NOTADB", "SQLITE_ERROR", "SQLITE_TOOBIG")
# Noise can read as a length of gigabytes, and SQLite quotes a damaged schema in its messages.
SQLITE_ERRORS = (sqlite3.Error, MemoryError, UnicodeDecodeError)
_APPLICATION_ID_IN_HEADER = slice(68, 72)
_MAX_SET_ASIDE = 3  # so that a failing disk is not filled with broken files


class Schema(NamedTuple):
    name: str  # for messages, such as "event log"
    file_name: str  # where the product itself keeps one
    application_id: int
    migrations: Sequence[Sequence[Step]]  # the steps that lead to version 1, 2, ...
    mend: str  # what a user does about damage

    def damaged(self, path: Path) -> "DamagedError":
        return DamagedError(f"{path}: the {self.name} is damaged; {self.mend}")


class DamagedError(SomasoundError):
    """A database does not hold what was written to it."""


def is_damage(error: BaseException) -> bool:
    if isinstance(error, sqlite3.DatabaseError):
        name = getattr(error, "sqlite_errorname", "")
        return name.startswith(_DAMAGE) or "decode to UTF-8" in str(error)
    return isinstance(error, DamagedError | UnicodeDecodeError | MemoryError)


@contextmanager
def transaction(db: sqlite3.Connection) -> Iterator[None]:
    """Take the write lock first, so that what is read inside stays true until the commit."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        yield


@contextmanager
def snapshot(db: sqlite3.Connection) -> Iterator[None]:
    """Make several reads see one state, whoever writes meanwhile."""
    db.execute("SAVEPOINT reading")
    try:
        yield
    finally:
        if db.in_transaction:
            db.execute("RELEASE reading")


def open_database(
    path: Path, schema: Schema, *, create: bool, disk_is_full: bool = False
) -> sqlite3.Connection:
    """Open `path` in autocommit mode and bring it to the schema's newest version.

    With `disk_is_full`, it is locked against all others and needs no file beside it.
    """
    if not path.exists():
        if not create:
            raise SomasoundError(f"{path}: no such {schema.name}")
        path.parent.mkdir(parents=True, exist_ok=True)
        os.close(os.open(path, os.O_CREAT, 0o600))
    try:
        with ExitStack() as on_failure:
            db = sqlite3.connect(path, isolation_level=None, timeout=1 if disk_is_full else 30)
            on_failure.callback(db.close)
            if disk_is_full:
                db.execute("PRAGMA locking_mode = EXCLUSIVE")
            if _version(db, path, schema) < len(schema.migrations):
                db.execute("PRAGMA journal_mode = WAL")
                with transaction(db):
                    _migrate(db, schema, _version(db, path, schema), len(schema.migrations))
            # Below FULL, a power cut can undo commits in WAL mode.
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA secure_delete = ON")
            on_failure.pop_all()
    except SQLITE_ERRORS as error:
        if is_damage(error) and holds(path, schema):
            raise schema.damaged(path) from error
        raise SomasoundError(f"{path}: cannot open the {schema.name}: {error}") from error
    return db


def holds(path: Path, schema: Schema) -> bool:
    """Whether a file that SQLite cannot read was once a database of this schema."""
    with path.open("rb") as file:
        first_page = file.read(4096)
    first_table = str(schema.migrations[0][0])[:40].encode()
    has_its_id = first_page[_APPLICATION_ID_IN_HEADER] == schema.application_id.to_bytes(4)
    return path.name == schema.file_name or has_its_id or first_table in first_page


def copy_database(path: Path, folder: Path) -> Path:
    """Copy a database with its journal, which may hold the newest commits."""
    copy = Path(shutil.copyfile(path, folder / path.name))
    with suppress(FileNotFoundError):
        shutil.copyfile(f"{path}-wal", f"{copy}-wal")
    return copy


def replace_damaged(path: Path, corrupt_folder: Path, rebuild: Callable[[Path], object]) -> Path:
    """Put what `rebuild` writes in the place of `path`, and return where the original is kept."""
    # Among the corrupt files, so that deleting a wearer finds what a power cut leaves of it.
    scratch, aside = corrupt_folder / "salvage", corrupt_folder / secrets.token_hex(4)
    shutil.rmtree(scratch, ignore_errors=True)
    corrupt_folder.mkdir(mode=0o700, exist_ok=True)
    try:
        rebuild(scratch / path.name)
        aside.mkdir()
        # The name never stands empty, or another process would start a new database there.
        shutil.copy(path, aside)
        # The journal goes first: SQLite would apply it to the new file.
        for suffix in "-wal", "-shm":
            with suppress(FileNotFoundError):
                Path(f"{path}{suffix}").rename(aside / f"{path.name}{suffix}")
        (scratch / path.name).replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    for old in oldest_first(corrupt_folder)[:-_MAX_SET_ASIDE]:
        shutil.rmtree(old)
    return aside


def oldest_first(corrupt_folder: Path) -> list[Path]:
    return sorted(corrupt_folder.glob("*/"), key=lambda aside: aside.stat().st_mtime_ns)


def _migrate(db: sqlite3.Connection, schema: Schema, version: int, to_version: int) -> None:
    for steps in schema.migrations[version:to_version]:
        for step in steps:
            if isinstance(step, str):
                db.execute(step)
            else:
                step(db)
    db.execute(f"PRAGMA application_id = {schema.application_id}")
    db.execute(f"PRAGMA user_version = {to_version}")


def _version(db: sqlite3.Connection, path: Path, schema: Schema) -> int:
    application_id, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_schema)"
        " FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    is_foreign = tables and application_id != schema.application_id
    if not is_foreign and 0 <= version <= len(schema.migrations):
        return version
    if _has_known_tables(db, schema):  # Then it is the header that is wrong.
        raise schema.damaged(path)
    if is_foreign:
        raise SomasoundError(f"{path} is not a somasound {schema.name}; choose another file")
    raise SomasoundError(
        f"{path} is a version {version} {schema.name}, newer than this program; upgrade somasound"
    )


def _has_known_tables(db: sqlite3.Connection, schema: Schema) -> bool:
    query = "SELECT sql FROM sqlite_schema ORDER BY name"
    with closing(sqlite3.connect(":memory:")) as known:
        for version in range(len(schema.migrations)):
            _migrate(known, schema, version, version + 1)
            if known.execute(query).fetchall() == db.execute(query).fetchall():
                return True
    return False
