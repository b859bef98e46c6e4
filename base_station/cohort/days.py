"""A wearer's days. Each is kept in the store once measured, until its records or dates change."""

import hashlib
import json
import math
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache
from importlib.metadata import version
from itertools import compress
from typing import NamedTuple
from zoneinfo import ZoneInfo

from base_station.cohort.rows import MEAL_MARGIN_S, Row, measure_day, measure_hours
from base_station.report.axis import wall_clock_s
from base_station.report.days import days_spanned
from base_station.store.runs import StoredRun
from base_station.store.selection import Excerpt, Selection
from base_station.store.store import Store
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.database import transaction
from edge_runtime.spans import as_spans

_SUMMARY_VERSION = 1  # Raise it when a row changes within a release.
_DAY_S = 86_400
_LONGEST_WINDOW_S = 7 * _DAY_S
_LONG_RUN_SAMPLES = 2 * _DAY_S * RATE_HZ


class Summary(NamedTuple):
    day: date
    key: str
    fingerprint: str  # of all that the rows depend on
    rows: dict[str, list[Row]]  # "day" and "meal", or "hour"
    margin_s: float
    is_new: bool


def recorded_days(selection: Selection) -> list[date]:
    """From the first day with records to the last, with the empty days between."""
    times_s = [*selection.dated_times_s]
    for each in selection.excerpts:
        timing = each.stored.timing
        if each.dated or not (timing.earliest_utc_s and timing.latest_utc_s):
            continue
        if timing.latest_utc_s - timing.earliest_utc_s < _LONGEST_WINDOW_S:
            times_s += [timing.earliest_utc_s, timing.latest_utc_s + each.end_sample / RATE_HZ]
    return days_spanned(times_s, selection)


def summarise(
    store: Store, selection: Selection, days: Sequence[date], *, hourly: bool = False
) -> list[Summary]:
    """Only the part of each day that lies in the selection's range counts."""
    live = [run for run in selection.all_runs if run.run.recording is None]
    firsts_s, lasts_s = as_spans([_extent_s(run) for run in live]).T
    query = "SELECT key, fingerprint, content FROM summaries WHERE wearer = ?"
    kept = {
        key: (fingerprint, text)
        for key, fingerprint, text in store.db.execute(query, (selection.wearer,))
    }
    summaries = []
    for day in days:
        midnight_s, next_s = (wall_clock_s(day, hour, selection.zone) for hour in (0, 24))
        start_s, end_s = max(midnight_s, selection.start_s), min(next_s, selection.end_s)
        is_near = (lasts_s >= start_s - MEAL_MARGIN_S) & (firsts_s <= end_s + MEAL_MARGIN_S)
        today = replace(selection, all_runs=list(compress(live, is_near))).of_range(start_s, end_s)
        key = f"{day} {options_key(selection.zone, selection.min_prominence_db, hourly)}"
        if key in kept:
            fingerprint, text = kept[key]
            content = json.loads(text)
            if fingerprint == _fingerprint(store, today, content.get("margin_s", 0)):
                summaries.append(Summary(day, key, fingerprint, **content, is_new=False))
                continue
        rows = measure_hours(store, today, midnight_s) if hourly else measure_day(store, today, day)
        fingerprint = _fingerprint(store, today, rows.margin_s)
        summaries.append(Summary(day, key, fingerprint, *rows, is_new=True))
    return summaries


def keep(store: Store, wearer: str, summaries: Sequence[Summary]) -> None:
    """A store that cannot be written is only slower next time."""
    new = [
        (
            wearer,
            each.key,
            each.fingerprint,
            json.dumps({"rows": each.rows, "margin_s": each.margin_s}),
        )
        for each in summaries
        if each.is_new
    ]
    if new:
        with suppress(sqlite3.OperationalError), transaction(store.db):
            if wearer not in store.deleted_wearers():  # They may have been, meanwhile.
                store.db.executemany("REPLACE INTO summaries VALUES (?, ?, ?, ?)", new)


def options_key(zone: ZoneInfo, min_prominence_db: float | None, hourly: bool) -> str:
    return f"{zone} {min_prominence_db} {'hours' if hourly else 'day'}"


def has_summaries(store: Store, wearer: str, options: str) -> bool:
    query = (
        "SELECT 1 FROM summaries WHERE wearer = ? AND substr(key, length('2026-03-28 ') + 1) = ?"
    )
    return store.db.execute(query, (wearer, options)).fetchone() is not None


def _fingerprint(store: Store, today: Selection, margin_s: float) -> str:
    around = today.of_range(today.start_s - margin_s, today.end_s + margin_s) if margin_s else today
    facts: list[object] = [_release(), today.start_s, today.end_s]
    facts += [_facts(store, each) for each in around.excerpts]
    return hashlib.sha256(json.dumps(facts).encode()).hexdigest()


def _extent_s(run: StoredRun) -> tuple[float, float]:
    """All the time in which the run may lie."""
    timing = run.timing
    if timing.start_utc_s is not None:
        return timing.start_utc_s, float(timing.utc_s(run.end_sample))
    last_s = (timing.latest_utc_s or math.inf) + run.end_sample / RATE_HZ
    return timing.earliest_utc_s or -math.inf, last_s


def _facts(store: Store, excerpt: Excerpt) -> list[object]:
    run, timing = excerpt.stored, excerpt.stored.timing
    records = run.records
    if run.end_sample > _LONG_RUN_SAMPLES:  # It still grows, while most of its days stay the same.
        (records,) = store.db.execute(
            "SELECT count(*) FROM records WHERE run = :run"
            " AND type IN ('event', 'coverage', 'mark')"
            " AND start_sample >= :first AND start_sample < :end",
            excerpt.query_values,
        ).fetchone()
    samples = excerpt.first_sample, excerpt.end_sample
    times_s = [sample / RATE_HZ for sample in samples]
    if excerpt.dated:
        times_s += [float(timing.utc_s(sample)) for sample in samples]
    else:
        times_s += [timing.earliest_utc_s or 0, timing.latest_utc_s or 0]
    return [run.id, run.log_id, records, *(round(at_s, 1) for at_s in times_s)]


@cache
def _release() -> str:
    return f"{version('somasound')} {_SUMMARY_VERSION}"
