"""Accounting for the numbers that damage has taken out of a log's records.

The commits on both sides of such a hole are dropped with it. Their coverage without its events
would pass for a quiet body, and their events without it for a busy one. One `lost_row` then stands
for all those numbers, and for their time.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import (
    END,
    ERASED,
    LOST,
    RUN,
    SEQ,
    START,
    TYPE,
    Coverage,
    Row,
    Run,
    first_seq_of,
    is_lost_row,
    lost_row,
    mask_of,
)

_LONGEST_COMMIT_SAMPLES = 120 * RATE_HZ  # ten times what the detectors trail by


@dataclass
class _LostTime:
    """The time that the next hole in a run would stand for, as far as its coverage tells."""

    run_id: int = 0
    start_sample: int | None = None  # where the last coverage that is kept ends
    end_sample: int = 0  # where the last coverage that is dropped ends

    def note(self, coverage: Row, *, is_kept: bool) -> None:
        if is_kept:
            self.start_sample = coverage[END]
            return
        if self.start_sample is None:
            self.start_sample = coverage[START]
        self.end_sample = coverage[END]

    def take_row(self, first_seq: int, last_seq: int, runs: Mapping[int, Run]) -> Row:
        """The row for a hole. The time of the next begins where this one's ends."""
        start = self.start_sample or 0
        run = runs.get(self.run_id)
        channels = range(1, len(run.sites) + 1) if run else ()
        time = Coverage(mask_of(channels), LOST, start, max(start, self.end_sample))
        if self.end_sample:
            self.start_sample, self.end_sample = self.end_sample, 0
        return lost_row(first_seq, last_seq, self.run_id if run else 0, time)


def account_for(
    rows: Iterable[Row], pruned_seq: int, last_seq: int, runs: Mapping[int, Run]
) -> Iterator[Row]:
    """The rows of whole commits, and lost rows for the other numbers above `pruned_seq`."""
    next_seq, lost = pruned_seq + 1, _LostTime()
    for row, is_kept in _judge_commits(rows, pruned_seq, last_seq):
        if is_kept and first_seq_of(row) > next_seq:
            yield lost.take_row(next_seq, first_seq_of(row) - 1, runs)
        if row[RUN] != lost.run_id and row[TYPE] != ERASED:
            is_seen_from_its_start = row[TYPE] == "run" and row[SEQ] > pruned_seq
            lost = _LostTime(row[RUN], start_sample=0 if is_seen_from_its_start else None)
        if row[TYPE] == "coverage":
            lost.note(row, is_kept=is_kept)
        if is_kept:
            yield row
            next_seq = max(next_seq, row[SEQ] + 1)
    if next_seq <= last_seq:
        yield lost.take_row(next_seq, last_seq, runs)


def _judge_commits(
    rows: Iterable[Row], after_seq: int, last_seq: int
) -> Iterator[tuple[Row, bool]]:
    """Each row, and whether it is kept. Only events and coverage share their commit's fate."""
    commit: list[Row] = []
    commit_follows_hole = False
    for row in rows:
        stands_alone = row[TYPE] not in ("event", "coverage") or is_lost_row(row)
        follows_hole = first_seq_of(row) > after_seq + 1
        if follows_hole or stands_alone or _starts_another_commit(row, commit):
            is_whole = not (commit_follows_hole or follows_hole)
            yield from ((each, is_whole) for each in commit)
            commit, commit_follows_hole = [], follows_hole and not stands_alone
        if stands_alone:
            yield row, True
        else:
            commit.append(row)
        after_seq = max(after_seq, row[SEQ])
    is_whole = not commit_follows_hole and after_seq >= last_seq
    yield from ((each, is_whole) for each in commit)


def _starts_another_commit(row: Row, commit: list[Row]) -> bool:
    """Events are followed by their coverage. Quiet time has only coverage, so it goes by length."""
    if not commit or commit[-1][TYPE] == "event":
        return False
    return row[TYPE] == "event" or row[START] > commit[0][START] + _LONGEST_COMMIT_SAMPLES
