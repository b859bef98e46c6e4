"""Reading a log. No damaged record is handed out, and none goes missing unnoticed.

Damage raises an error for which `is_damage` is true.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple, Self

from edge_runtime.log.checksums import (
    IS_UNPROVEN,
    IS_USUAL_IN_VERSION_1,
    checksum,
    checksum_function,
    is_plausible,
    select_checking,
    usual_sources,
)
from edge_runtime.log.database import is_damage, open_database, snapshot
from edge_runtime.log.records import (
    CHECKSUM,
    DETAIL,
    ERASED,
    RUN,
    SEQ,
    TYPE,
    Entry,
    Row,
    Run,
    first_seq_of,
    from_row,
)
from edge_runtime.log.schema import COLUMNS, SCHEMA

_ROWS_A_READ = 2049  # a batch of the wire, and the row after it


class LogState(NamedTuple):
    """The one row of the table `log`."""

    log_id: str
    uploaded_seq: int
    pruned_seq: int


class LogReader:
    def __init__(self, path: Path, *, create: bool = True, disk_is_full: bool = False) -> None:
        self.path = path
        self._db = open_database(path, SCHEMA, create=create, disk_is_full=disk_is_full)
        try:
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

    def runs(self) -> dict[int, Run]:
        with snapshot(self._db):
            rows = self._copies("run")
            for row in rows:  # The station is sent the original, so that must be sound too.
                query = f"SELECT {COLUMNS} FROM records NOT INDEXED WHERE seq = ?"
                originals = self._db.execute(query, (row[SEQ],)).fetchall()
                self._require(list(self._checked(originals, runs={})) == [row])
        return {row[SEQ]: Run.model_validate_json(row[DETAIL]) for row in rows}

    def rows(self, after_seq: int, limit: int) -> list[Row]:
        """Records as they are stored: `(seq, run, *row)`. A limit of -1 is none."""
        return list(islice(self.all_rows(after_seq), None if limit < 0 else limit))

    def all_rows(self, after_seq: int = 0) -> Iterator[Row]:
        while rows := self._next_rows(after_seq):
            yield from (row for row in rows if row[TYPE] != ERASED)
            after_seq = rows[-1][SEQ]

    def entries(self, after_seq: int = 0) -> Iterator[Entry]:
        return (Entry(row[SEQ], row[RUN], from_row(row[TYPE:])) for row in self.all_rows(after_seq))

    def checked_rare_rows(self) -> list[Row]:
        """Check all that `all_rows` checks, but return no events and no ordinary coverage."""
        where = (
            "detail NOT NULL OR type NOT IN ('event', 'coverage')"
            f" OR ({IS_UNPROVEN} AND {IS_USUAL_IN_VERSION_1} IS NOT true)"
        )
        with snapshot(self._db):
            sources = usual_sources(self.runs())
            with closing(select_checking(self._db, COLUMNS, where, sources=sources)) as stored:
                rows = [row for row in self._checked(stored) if _is_rare(row)]
            pruned_seq = self.pruned_seq
            held = self._scalar("SELECT count(*) FROM records WHERE seq > ?", pruned_seq)
            gone = sum(max(0, row[SEQ] - max(first_seq_of(row), pruned_seq + 1)) for row in rows)
            self._require(held + gone == self.last_seq - pruned_seq)
        return sorted((row for row in rows if row[TYPE] != ERASED), key=itemgetter(SEQ))

    def lost_records(self) -> int:
        """How many were damaged beyond repair."""
        return sum(row[SEQ] - first_seq_of(row) + 1 for row in self._copies("coverage"))

    def is_intact(self) -> bool:
        """Check the file's structure and its runs. Other records are checked as they are read."""
        try:
            self.runs()
            return self._scalar("PRAGMA quick_check(1)") == "ok"
        except Exception as error:
            if is_damage(error):
                return False
            raise

    def _next_rows(self, after_seq: int) -> list[Row]:
        """Above the pruned ones, each number must be there or be accounted for."""
        query = f"SELECT {COLUMNS} FROM records WHERE seq > ? ORDER BY seq LIMIT {_ROWS_A_READ}"
        with snapshot(self._db):
            rows = list(self._checked(self._db.execute(query, (after_seq,)).fetchall()))
            pruned_seq, last_seq = self.pruned_seq, self.last_seq
        for row in rows:
            if row[SEQ] != after_seq + 1:
                self._require(after_seq < row[SEQ])
                self._require(first_seq_of(row) <= max(after_seq, pruned_seq) + 1)
            after_seq = row[SEQ]
        self._require(len(rows) == _ROWS_A_READ or max(after_seq, pruned_seq) >= last_seq)
        return rows

    def _copies(self, record_type: str, newest: int = -1) -> list[Row]:
        """Rows with a detail, oldest first, from the index that holds a second copy of them."""
        query = (
            f"SELECT {COLUMNS} FROM records INDEXED BY copies WHERE detail NOT NULL AND type = ?"
            " ORDER BY seq DESC LIMIT ?"
        )
        stored = self._db.execute(query, (record_type, newest)).fetchall()
        return list(self._checked(reversed(stored), runs={}))

    def _checked(
        self, stored: Iterable[Row], runs: Mapping[int, Run] | None = None
    ) -> Iterator[Row]:
        """The rows without their checksums. Those of version 1 must fit the log's runs."""
        checksum_of = checksum_function()
        for each in stored:
            row, stated = each[:CHECKSUM], each[CHECKSUM]
            if stated is None:
                runs = self.runs() if runs is None else runs
                self._require(is_plausible(row, runs))
            else:
                self._require(checksum_of(*row) == stated)
            yield row

    def _state(self) -> LogState:
        rows = self._db.execute("SELECT * FROM log NOT INDEXED").fetchall()
        self._require(len(rows) == 1)
        *state, stated_checksum = rows[0]
        self._require(checksum(tuple(state)) == stated_checksum)
        return LogState(*state)

    def _require(self, is_sound: bool) -> None:
        if not is_sound:
            raise SCHEMA.damaged(self.path)

    def _scalar(self, query: str, *parameters: object) -> Any:
        return self._db.execute(query, parameters).fetchone()[0]


def _is_rare(row: Row) -> bool:
    return row[DETAIL] is not None or row[TYPE] not in ("event", "coverage")
