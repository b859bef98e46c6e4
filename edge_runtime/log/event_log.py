"""The belt's append-only log, which is also its outbox."""

import sqlite3
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from edge_runtime.errors import SomasoundError
from edge_runtime.log.checksums import (
    all_match,
    checksum,
    checksum_function,
    checksums,
    is_plausible,
    with_checksums,
)
from edge_runtime.log.database import is_damage, open_database, snapshot, transaction
from edge_runtime.log.records import (
    CHECKSUM,
    DETAIL,
    ERASED,
    NUMBERED_COLUMNS,
    ROW_COLUMNS,
    RUN,
    SEQ,
    TYPE,
    Anchor,
    Entry,
    Record,
    Row,
    Run,
    anchor_in,
    erased_row,
    first_seq_of,
    from_row,
    to_row,
)
from edge_runtime.log.schema import COLUMNS, INSERT, SCHEMA

_ROWS_A_READ = 2049  # a batch of the wire, and the row after it
_ANCHOR_SPACING_NS = 3600 * 10**9
_SAME_OFFSET_NS = 2 * 10**9
# A checksum must be of what SQLite will give back, and the wire carries scores in hundredths.
_AS_STORED: list[Any] = [
    {"INTEGER": int, "REAL": lambda score: round(100 * float(score)) / 100}.get(kind, str)
    for kind in ROW_COLUMNS.values()
]


class LogState(NamedTuple):
    """The one row of the table `log`."""

    log_id: str
    uploaded_seq: int
    pruned_seq: int


class EventLog:
    """Numbered records. Several processes may hold the same log open.

    No damaged record is handed out, and none goes missing unnoticed: see `is_damage`.
    """

    def __init__(self, path: Path, *, create: bool = True, disk_is_full: bool = False) -> None:
        self.path = path
        self._db = open_database(path, SCHEMA, create=create, disk_is_full=disk_is_full)
        try:
            self._page_bytes: int = self._scalar("PRAGMA page_size")
            with snapshot(self._db):
                self.log_id, _, pruned_seq = self._state()
                newest_seq = self._scalar("SELECT coalesce(max(seq), 0) FROM records")
                self._require(self.last_seq == max(newest_seq, pruned_seq))
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._db.close()

    @property
    def last_seq(self) -> int:
        return self._scalar(
            "SELECT coalesce(max(seq), 0) FROM sqlite_sequence WHERE name = 'records'"
        )

    @property
    def uploaded_seq(self) -> int:
        """The station has committed every record up to this one."""
        return self._state().uploaded_seq

    @property
    def pruned_seq(self) -> int:
        """Up to this one only runs, anchors and notes of losses are left."""
        return self._state().pruned_seq

    @property
    def backlog(self) -> int:
        """How many records the station still lacks."""
        return self._scalar("SELECT count(*) FROM records WHERE seq > ?", self.uploaded_seq)

    @property
    def used_bytes(self) -> int:
        _, used_bytes = self.sizes()
        return used_bytes

    def sizes(self) -> tuple[int, int]:
        """Bytes in the file, and bytes in use. Pruned pages are filled again before it grows."""
        pages, free_pages = self._scalar("PRAGMA page_count"), self._scalar("PRAGMA freelist_count")
        return pages * self._page_bytes, (pages - free_pages) * self._page_bytes

    def runs(self) -> dict[int, Run]:
        with snapshot(self._db):
            rows = self._copies("run")
            for row in rows:  # The station is sent the original.
                query = f"SELECT {COLUMNS} FROM records NOT INDEXED WHERE seq = ?"
                originals = self._db.execute(query, (row[SEQ],)).fetchall()
                self._require(
                    all_match(originals) and [each[:CHECKSUM] for each in originals] == [row]
                )
        return {row[SEQ]: Run.model_validate_json(row[DETAIL]) for row in rows}

    def start_run(self, run: Run) -> int:
        """Log a run and return the id that its records carry."""
        with transaction(self._db):
            run_id = self.last_seq + 1
            self._insert(run_id, [run])
        return run_id

    def append(self, run_id: int, records: Iterable[Record]) -> None:
        """Commit all of `records` or none. Those of a deleted wearer's run are dropped."""
        with transaction(self._db):
            if self._scalar("SELECT count(*) FROM records WHERE seq = ? AND type = 'run'", run_id):
                self._insert(run_id, records)
            else:
                self._require(all(row[SEQ] != run_id for row in self._copies("run")))

    def add_anchors(self, anchors: Iterable[Anchor]) -> None:
        """Log them under the newest run, less those that one of the last hour has said already."""
        with transaction(self._db):
            recent = list(map(anchor_in, self._copies("anchor", newest=4)))
            news = [new for new in anchors if not any(_says_the_same(new, old) for old in recent)]
            run_id, boot_id = 0, ""
            for row in self._copies("run", newest=1):
                run_id, boot_id = row[SEQ], Run.model_validate_json(row[DETAIL]).boot_id
            self._insert(run_id, [anchor._replace(follows_boot_id=boot_id) for anchor in news])

    def rows(self, after_seq: int, limit: int) -> list[Row]:
        """Records as they are stored: `(seq, run, *row)`. A limit of -1 is none."""
        return list(islice(self.all_rows(after_seq), None if limit < 0 else limit))

    def all_rows(self, after_seq: int = 0) -> Iterator[Row]:
        while rows := self._next_rows(after_seq):
            yield from (row for row in rows if row[TYPE] != ERASED)
            after_seq = rows[-1][SEQ]

    def checked_details(self) -> list[Row]:
        """The runs, anchors and losses, once every record has proved sound.

        It checks what `all_rows` checks, in half the time: sound records stay inside SQLite.
        """
        with snapshot(self._db):
            details = [row for row in self._details_and_suspects() if row[DETAIL] is not None]
            pruned_seq = self.pruned_seq
            held = self._scalar("SELECT count(*) FROM records WHERE seq > ?", pruned_seq)
            gone = sum(max(0, row[SEQ] - max(first_seq_of(row), pruned_seq + 1)) for row in details)
            self._require(held + gone == self.last_seq - pruned_seq)
        return [row for row in details if row[TYPE] != ERASED]

    def entries(self, after_seq: int = 0) -> Iterator[Entry]:
        return (Entry(row[SEQ], row[RUN], from_row(row[TYPE:])) for row in self.all_rows(after_seq))

    def mark_uploaded(self, seq: int) -> None:
        """A station that has lost records lowers this, so that they are kept for it."""
        if seq > self.last_seq:
            raise SomasoundError(f"the station acknowledged record {seq}, which {self.path} lacks")
        with transaction(self._db):
            self._set_state(self._state()._replace(uploaded_seq=seq))

    def prune(self, records: int) -> bool:
        """Delete about so many of the oldest uploaded records. False if none are left."""
        with transaction(self._db):
            state = self._state()
            until = min(state.uploaded_seq, state.pruned_seq + records)
            if until <= state.pruned_seq:
                return False
            self._db.execute(
                "DELETE FROM records WHERE seq > ? AND seq <= ? AND detail IS NULL",
                (state.pruned_seq, until),
            )
            self._set_state(state._replace(pruned_seq=until))
        return True

    def keep_within(self, database_bytes: int, journal_bytes: int) -> None:
        """Make SQLite itself refuse to grow the file past a size, and keep its journal small."""
        self._db.execute("PRAGMA journal_mode = WAL")
        self._db.execute(f"PRAGMA max_page_count = {max(1, database_bytes // self._page_bytes)}")
        self._db.execute(f"PRAGMA wal_autocheckpoint = {journal_bytes // 2 // self._page_bytes}")
        self._db.execute(f"PRAGMA journal_size_limit = {journal_bytes}")
        self._db.execute("PRAGMA cache_size = -128")  # KiB. Appending touches only the last pages.

    def write_in_place(self) -> None:
        """Change the file with no journal on the disk, until `keep_within` is next called.

        A power cut during a write then damages it, so this is only for a disk with no room.
        """
        self._db.execute("PRAGMA journal_mode = MEMORY")
        self._db.execute("PRAGMA temp_store = MEMORY")

    def compact(self) -> None:
        """Rewrite the file, which gives back its free pages and leaves no old bytes."""
        self._db.execute("VACUUM")
        if self._scalar("PRAGMA wal_checkpoint(TRUNCATE)"):
            raise SomasoundError(f"another program is reading {self.path}; try again")

    def take_over(self, state: LogState, last_seq: int, rows: Iterable[Row]) -> None:
        """Make this empty log the continuation of a damaged one, with rows under their numbers."""
        with transaction(self._db):
            self._set_state(state)
            self._db.execute("INSERT INTO sqlite_sequence VALUES ('records', ?)", (last_seq,))
            self._write(rows)
        self.log_id = state.log_id

    def is_intact(self) -> bool:
        """Check the file's structure and its runs. Other records are checked as they are read."""
        try:
            self.runs()
            return self._scalar("PRAGMA quick_check(1)") == "ok"
        except Exception as error:
            if is_damage(error):
                return False
            raise

    def delete_wearer(self, wearer: str, boot_id: str) -> int:
        """Erase a wearer's runs and all in them, sent or not. Return how many records went.

        Anchors show when a belt was worn, so they go too, unless they can still date another
        wearer's run. That includes those of `boot_id`, the present boot.
        """
        with transaction(self._db):
            runs = self.runs()
            theirs = {run_id for run_id, run in runs.items() if run.wearer == wearer}
            needed = {boot_id, *(run.boot_id for run in runs.values() if run.wearer != wearer)}
            spent = {runs[run_id].boot_id for run_id in theirs} - needed

            def is_erased(row: Row) -> bool:
                if row[TYPE] == "anchor":
                    return anchor_in(row).boot_id in spent
                return row[RUN] in theirs

            ranges: list[tuple[int, int]] = []  # the first and the last number of each
            last_seq = None
            for row in filter(is_erased, self.all_rows() if theirs else ()):
                first_seq = first_seq_of(row)
                if last_seq == first_seq - 1:
                    first_seq, _ = ranges.pop()
                last_seq = row[SEQ]
                ranges.append((first_seq, last_seq))
            query = "DELETE FROM records WHERE seq BETWEEN ? AND ?"
            deleted = self._db.executemany(query, ranges).rowcount
            pruned_seq = self.pruned_seq
            self._write(erased_row(first, last) for first, last in ranges if last > pruned_seq)
        self.compact()  # Page splits leave stale copies of rows that secure_delete never sees.
        return deleted

    def _insert(self, run_id: int, records: Iterable[Record]) -> None:
        self._write(
            (seq, run_id, *_as_stored(to_row(record)))
            for seq, record in enumerate(records, self.last_seq + 1)
        )

    def _write(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        while some := list(islice(rows, _ROWS_A_READ)):
            self._db.executemany(INSERT, with_checksums(some))

    def _next_rows(self, after_seq: int) -> list[Row]:
        """Above the pruned ones, each number must be there or be accounted for."""
        query = f"SELECT {COLUMNS} FROM records WHERE seq > ? ORDER BY seq LIMIT {_ROWS_A_READ}"
        with snapshot(self._db):
            rows = self._checked(self._db.execute(query, (after_seq,)).fetchall())
            pruned_seq, last_seq = self.pruned_seq, self.last_seq
        for row in rows:
            if row[SEQ] != after_seq + 1:
                self._require(after_seq < row[SEQ])
                self._require(first_seq_of(row) <= max(after_seq, pruned_seq) + 1)
            after_seq = row[SEQ]
        self._require(len(rows) == _ROWS_A_READ or max(after_seq, pruned_seq) >= last_seq)
        return rows

    def _details_and_suspects(self) -> Iterator[Row]:
        """Check and yield the rows that have a detail, or no matching checksum."""
        self._db.create_function("checksum_of", -1, checksum_function())
        query = (
            f"SELECT {COLUMNS} FROM records WHERE detail NOT NULL OR checksum IS NULL"
            f" OR checksum != checksum_of({', '.join(NUMBERED_COLUMNS)}) ORDER BY seq"
        )
        try:
            cursor = self._db.execute(query)
            while stored := cursor.fetchmany(_ROWS_A_READ):
                yield from self._checked(stored)
        except sqlite3.OperationalError as error:
            if "user-defined function" not in str(error):
                raise
            # SQLite hides the cause. If plain reading finds no damaged text, it was Ctrl-C.
            deque(self.all_rows(), maxlen=0)
            raise KeyboardInterrupt from error

    def _copies(self, record_type: str, newest: int = -1) -> list[Row]:
        """Runs or anchors, oldest first, from the index that holds a second copy of them."""
        query = (
            f"SELECT {COLUMNS} FROM records INDEXED BY copies WHERE detail NOT NULL AND type = ?"
            " ORDER BY seq DESC LIMIT ?"
        )
        stored = self._db.execute(query, (record_type, newest)).fetchall()
        return self._checked(stored[::-1], runs={})

    def _checked(self, stored: list[Row], runs: Mapping[int, Run] | None = None) -> list[Row]:
        """Rows without their checksums."""
        rows = [row[:CHECKSUM] for row in stored]
        stated = [row[CHECKSUM] for row in stored]
        if (found := checksums(rows)) != stated:
            runs = self.runs() if runs is None else runs  # Rows of version 1 must fit theirs.
            for row, its, expected in zip(rows, found, stated, strict=True):
                self._require(is_plausible(row, runs) if expected is None else its == expected)
        return rows

    def _state(self) -> LogState:
        rows = self._db.execute("SELECT * FROM log NOT INDEXED").fetchall()
        self._require(len(rows) == 1)
        *state, stated_checksum = rows[0]
        self._require(checksum(tuple(state)) == stated_checksum)
        return LogState(*state)

    def _set_state(self, state: LogState) -> None:
        self._db.execute(
            "UPDATE log SET (log_id, uploaded_seq, pruned_seq, checksum) = (?, ?, ?, ?)",
            (*state, checksum(tuple(state))),
        )

    def _require(self, is_sound: bool) -> None:
        if not is_sound:
            raise SCHEMA.damaged(self.path)

    def _scalar(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]


def _as_stored(row: Row) -> list[Any]:
    pairs = zip(_AS_STORED, row, strict=True)
    return [None if value is None else convert(value) for convert, value in pairs]


def _says_the_same(new: Anchor, old: Anchor) -> bool:
    elapsed_ns = new.monotonic_ns - old.monotonic_ns
    return (
        (new.boot_id, new.source) == (old.boot_id, old.source)
        and elapsed_ns < _ANCHOR_SPACING_NS
        and abs(new.utc_ns - old.utc_ns - elapsed_ns) < _SAME_OFFSET_NS
    )
