"""The belt's append-only log, which is also its outbox."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

from edge_runtime.errors import SomasoundError
from edge_runtime.log.checksums import checksum, with_checksums
from edge_runtime.log.database import transaction
from edge_runtime.log.reader import LogReader, LogState
from edge_runtime.log.records import (
    DETAIL,
    RUN,
    SEQ,
    TYPE,
    Anchor,
    Record,
    Row,
    Run,
    anchor_in,
    erased_row,
    first_seq_of,
    to_row,
)
from edge_runtime.log.schema import INSERT

_ROWS_A_WRITE = 2048
_ANCHOR_SPACING_NS = 3600 * 10**9
_SAME_OFFSET_NS = 2 * 10**9


class EventLog(LogReader):
    """Numbered records. Several processes may hold the same log open."""

    @cached_property
    def _page_bytes(self) -> int:
        return self._scalar("PRAGMA page_size")

    @property
    def used_bytes(self) -> int:
        _, used_bytes = self.sizes()
        return used_bytes

    def sizes(self) -> tuple[int, int]:
        """Bytes in the file, and bytes in use. Pruned pages are filled again before it grows."""
        pages, free_pages = self._scalar("PRAGMA page_count"), self._scalar("PRAGMA freelist_count")
        return pages * self._page_bytes, (pages - free_pages) * self._page_bytes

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

    def delete_wearer(self, wearer: str, boot_id: str) -> int:
        """Erase a wearer's runs and all in them, sent or not. Return how many records went.

        Anchors show when a belt was worn, so they go too, unless they can still date another
        wearer's run. That includes those of `boot_id`, the present boot.
        """
        with transaction(self._db):
            runs = self.runs()
            theirs = {run_id for run_id, run in runs.items() if run.wearer == wearer}
            needed = {boot_id, *(run.boot_id for run in runs.values() if run.wearer != wearer)}
            unneeded = {runs[run_id].boot_id for run_id in theirs} - needed

            def is_erased(row: Row) -> bool:
                if row[TYPE] == "anchor":
                    return anchor_in(row).boot_id in unneeded
                return row[RUN] in theirs

            ranges = _number_ranges(filter(is_erased, self.all_rows())) if theirs else []
            query = "DELETE FROM records WHERE seq BETWEEN ? AND ?"
            deleted = self._db.executemany(query, ranges).rowcount
            pruned_seq = self.pruned_seq
            self._write(erased_row(first, last) for first, last in ranges if last > pruned_seq)
        self.compact()  # Page splits leave stale copies of rows that secure_delete never sees.
        return deleted

    def _insert(self, run_id: int, records: Iterable[Record]) -> None:
        numbered = enumerate(records, self.last_seq + 1)
        self._write((seq, run_id, *to_row(record)) for seq, record in numbered)

    def _write(self, rows: Iterable[Row]) -> None:
        rows = iter(rows)
        while some := list(islice(rows, _ROWS_A_WRITE)):
            self._db.executemany(INSERT, with_checksums(some))

    def _set_state(self, state: LogState) -> None:
        self._db.execute(
            "UPDATE log SET (log_id, uploaded_seq, pruned_seq, checksum) = (?, ?, ?, ?)",
            (*state, checksum(tuple(state))),
        )


def _number_ranges(rows: Iterable[Row]) -> list[tuple[int, int]]:
    """The first and the last number of each unbroken stretch of rows."""
    ranges: list[tuple[int, int]] = []
    last_seq = None
    for row in rows:
        first_seq = first_seq_of(row)
        if last_seq == first_seq - 1:
            first_seq, _ = ranges.pop()
        last_seq = row[SEQ]
        ranges.append((first_seq, last_seq))
    return ranges


def _says_the_same(new: Anchor, old: Anchor) -> bool:
    elapsed_ns = new.monotonic_ns - old.monotonic_ns
    return (
        (new.boot_id, new.source) == (old.boot_id, old.source)
        and elapsed_ns < _ANCHOR_SPACING_NS
        and abs(new.utc_ns - old.utc_ns - elapsed_ns) < _SAME_OFFSET_NS
    )
