"""The numbers of a log that the store should hold and does not. Their ranges never overlap."""

import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from base_station.store.schema import SAME_LOG

PRUNED, BELT_DAMAGE, STORE_DAMAGE = "pruned", "belt_damage", "store_damage"
_CAUSES = {
    PRUNED: "the belt pruned them after an earlier store took them; restore a newer backup",
    BELT_DAMAGE: "they were damaged on the belt's card; replace it if this happens again",
    STORE_DAMAGE: "they were damaged in the store; a sync brings back what the belt still has",
}


class Loss(NamedTuple):
    belt: str
    log_id: str
    first_seq: int
    last_seq: int
    cause: str = PRUNED

    @property
    def records(self) -> int:
        return self.last_seq - self.first_seq + 1


def describe_losses(losses: Sequence[Loss]) -> list[str]:
    """One line for each cause."""
    counts = {
        cause: sum(each.records for each in losses if each.cause == cause) for cause in _CAUSES
    }
    return [describe_loss(records, cause) for cause, records in counts.items() if records]


def describe_loss(records: int, cause: str) -> str:
    return f"{records:,} records lost: {_CAUSES[cause]}"


def add_loss(db: sqlite3.Connection, log: int, first_seq: int, last_seq: int, cause: str) -> bool:
    """Note those of the numbers that are neither held nor known to be lost. True if any were."""
    accounted_for = db.execute(
        f"""SELECT first_seq, last_seq FROM losses WHERE log IN ({SAME_LOG})
        UNION ALL SELECT seq, seq FROM records WHERE run IN
            (SELECT id FROM runs WHERE log IN ({SAME_LOG}) AND seq <= :last AND last_seq >= :first)
            AND seq BETWEEN :first AND :last AND NOT (type = 'coverage' AND detail NOT NULL)
        ORDER BY 1""",
        {"log": log, "first": first_seq, "last": last_seq},
    )
    new = [(log, *each, cause) for each in _without(first_seq, last_seq, accounted_for)]
    db.executemany("INSERT INTO losses VALUES (?, ?, ?, ?)", new)
    return bool(new)


def note_arrived(db: sqlite3.Connection, log: int, seqs: Sequence[int]) -> None:
    """Take rising numbers out of the losses."""
    overlapping = db.execute(
        f"DELETE FROM losses WHERE log IN ({SAME_LOG})"
        " AND first_seq <= :last AND last_seq >= :first RETURNING *",
        {"log": log, "first": seqs[0], "last": seqs[-1]},
    ).fetchall()
    for its_log, first_seq, last_seq, cause in overlapping:
        left = _without(first_seq, last_seq, zip(seqs, seqs, strict=True))
        db.executemany(
            "INSERT INTO losses VALUES (?, ?, ?, ?)", [(its_log, *each, cause) for each in left]
        )


def _without(first: int, last: int, taken: Iterable[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """What is left of a range once others, sorted by their start, are taken out."""
    for taken_first, taken_last in taken:
        if first < taken_first and first <= last:
            yield first, min(last, taken_first - 1)
        first = max(first, taken_last + 1)
    if first <= last:
        yield first, last
