"""The store's runs, with the times that its anchors give them."""

import sqlite3
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from base_station.store.schema import SAME_LOG
from base_station.store.timing import Anchor, BootClock, Span, Timing, time_runs
from edge_runtime.log.records import Run


class StoredRun(NamedTuple):
    id: int  # the `run` column of the `records` table
    belt: str
    log_id: str
    seq: int
    run: Run
    end_sample: int
    timing: Timing


def read_runs(db: sqlite3.Connection, wearer: str | None) -> list[StoredRun]:
    """Other wearers' runs in the same log are read too, since they bound undated ones."""
    logs = db.execute(
        "SELECT id, belt, log_id FROM logs WHERE id IN"
        " (SELECT log FROM runs WHERE :wearer IS NULL OR wearer = :wearer) ORDER BY id",
        {"wearer": wearer},
    ).fetchall()
    found = (run for log in logs for run in _runs_of(db, *log))
    return [stored for stored in found if wearer in (None, stored.run.wearer)]


def _runs_of(db: sqlite3.Connection, log: int, belt: str, log_id: str) -> list[StoredRun]:
    runs, spans = [], {}
    for run_id, seq, detail, samples, received_utc_s in db.execute(
        "SELECT id, seq, detail, end_sample, received_utc_s FROM runs"
        " WHERE log = ? AND detail NOT NULL ORDER BY id",
        (log,),
    ):
        run = Run.model_validate_json(detail)
        runs.append(StoredRun(run_id, belt, log_id, seq, run, samples, Timing()))
        if run.recording is None:  # A replay's moment says nothing about its recording's.
            points = db.execute(
                "SELECT start_sample, end_sample FROM records"
                " WHERE run = ? AND type = 'clock' ORDER BY start_sample",
                (run_id,),
            ).fetchall()
            start_s = run.monotonic_start_ns / 1e9
            spans[run_id] = Span(run.boot_id, start_s, samples, received_utc_s, points)
    timings = dict(zip(spans, time_runs([*spans.values()], _clocks(db, log)), strict=True))
    return [run._replace(timing=timings.get(run.id, run.timing)) for run in runs]


def _clocks(db: sqlite3.Connection, log: int) -> dict[str, BootClock]:
    rows = db.execute(
        f"SELECT {', '.join(Anchor._fields)} FROM anchors WHERE belt IN"
        f" (SELECT belt FROM logs WHERE id IN ({SAME_LOG})) ORDER BY boot_id",
        {"log": log},
    )
    return {
        boot_id: BootClock([Anchor(*row) for row in anchors])
        for boot_id, anchors in groupby(rows, key=itemgetter(0))
    }
