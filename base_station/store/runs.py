"""The store's runs, with the times that its anchors give them."""

import sqlite3
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from base_station.store.anchors import anchors_by_boot
from base_station.store.dating import Boot, Dates, date_boots
from base_station.store.timing import RunClock, Timing, time_runs
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import Anchor, Run


class StoredRun(NamedTuple):
    id: int  # the `run` column of the `records` table
    belt: str
    log_id: str
    seq: int
    run: Run
    end_sample: int
    timing: Timing
    records: int = 0  # how many the store holds of it
    received_utc_s: float = 0


def read_runs(db: sqlite3.Connection, wearer: str | None) -> list[StoredRun]:
    """Other wearers' runs in the same log are read too, since they bound undated ones."""
    logs = db.execute(
        "SELECT log_id FROM logs WHERE id IN"
        " (SELECT log FROM runs WHERE :wearer IS NULL OR wearer = :wearer)"
        " GROUP BY log_id ORDER BY min(id)",
        {"wearer": wearer},
    ).fetchall()
    found = (run for (log_id,) in logs for run in _timed_runs(db, log_id))
    return _each_replay_once([each for each in found if wearer in (None, each.run.wearer)])


def dates_of(db: sqlite3.Connection, log_id: str) -> Dates:
    return date_boots(_boots(_untimed_runs(db, log_id), anchors_by_boot(db, log_id)))


def _untimed_runs(db: sqlite3.Connection, log_id: str) -> list[StoredRun]:
    rows = db.execute(
        "SELECT runs.id, belt, seq, detail, end_sample, records, received_utc_s"
        " FROM runs JOIN logs ON log = logs.id WHERE log_id = ? AND detail NOT NULL"
        " ORDER BY generation, seq",
        (log_id,),
    )
    return [
        StoredRun(
            id=run_id,
            belt=belt,
            log_id=log_id,
            seq=seq,
            run=Run.model_validate_json(detail),
            end_sample=end_sample,
            timing=Timing(),
            records=records,
            received_utc_s=received_utc_s,
        )
        for run_id, belt, seq, detail, end_sample, records, received_utc_s in rows
    ]


def _timed_runs(db: sqlite3.Connection, log_id: str) -> list[StoredRun]:
    runs = _untimed_runs(db, log_id)
    dates = date_boots(_boots(runs, anchors_by_boot(db, log_id)))
    clocks = {}
    for each in _live(runs):
        points = db.execute(
            "SELECT start_sample, end_sample FROM main.records"
            " WHERE run = ? AND type = 'clock' ORDER BY start_sample",
            (each.id,),
        ).fetchall()
        # A clock that is in doubt cannot say by when a run had arrived.
        arrived_by_s = time.time() if each.run.boot_id in dates.doubted else each.received_utc_s
        start_s = each.run.monotonic_start_ns / 1e9
        clocks[each.id] = RunClock(each.run.boot_id, start_s, each.end_sample, arrived_by_s, points)
    timings = dict(zip(clocks, time_runs([*clocks.values()], dates.clocks), strict=True))
    return [each._replace(timing=timings.get(each.id, each.timing)) for each in runs]


def _live(runs: Iterable[StoredRun]) -> list[StoredRun]:
    """The moment of a replay says nothing about that of its recording."""
    return [each for each in runs if each.run.recording is None]


def _boots(runs: Sequence[StoredRun], anchors: dict[str, list[Anchor]]) -> list[Boot]:
    """A log's boots in order, with those in which it only synced."""
    listened_until_s: dict[str, float] = {}
    for each in _live(runs):
        end_s = each.run.monotonic_start_ns / 1e9 + each.end_sample / RATE_HZ
        listened_until_s[each.run.boot_id] = max(end_s, listened_until_s.get(each.run.boot_id, 0))
    followers = defaultdict(list)
    for boot_id in sorted(anchors, key=lambda each: max(a.utc_ns for a in anchors[each])):
        if boot_id not in listened_until_s:
            followers[max(a.follows_boot_id for a in anchors[boot_id])].append(boot_id)

    def boot(boot_id: str) -> Boot:
        its = anchors.get(boot_id, [])
        last_anchor_s = its[-1].monotonic_ns / 1e9 if its else 0
        return Boot(boot_id, max(last_anchor_s, listened_until_s.get(boot_id, 0)), its)

    return [boot(each) for first in listened_until_s for each in (first, *followers[first])]


def _each_replay_once(runs: list[StoredRun]) -> list[StoredRun]:
    """Of a file's replays for the same task, the longest counts, and of those the last."""

    def by_name(each: StoredRun) -> tuple[object, ...]:
        return each.log_id, each.run.recording, each.end_sample

    # With a wearer, a belt played the file in place of its microphones.
    replays = [each for each in runs if each.run.recording is not None and not each.run.wearer]
    digests = {by_name(each): each.run.recording_sha256 for each in replays}
    counted: set[tuple[object, str]] = set()
    repeats = set()
    for each in sorted(replays, key=lambda each: (each.end_sample, each.id), reverse=True):
        # Version 1 kept no digest, so there it goes by name and length.
        recording = each.run.recording_sha256 or digests[by_name(each)] or by_name(each)
        heard = {(recording, task) for tasks in each.run.tasks for task in tasks}
        if heard & counted:
            repeats.add(each.id)
        else:
            counted |= heard
    return [each for each in runs if each.id not in repeats]
