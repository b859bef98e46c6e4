"""Exporting from a station's store or an event log."""

from bisect import insort
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

from base_station.export.destination import FORMATS, Format, export, format_name
from base_station.export.run_records import RunRecords
from base_station.export.timeline import timeline_name
from base_station.export.wall_clock import WallClock
from base_station.output import files_behind
from base_station.store.reading import reading
from base_station.store.selection import Excerpt, Selection, Wanted, select
from base_station.store.store import Store
from edge_runtime.log.records import Coverage, Event, Mark

_BATCH_EVENTS = 1000
_IN_RANGE = "FROM records WHERE run = :run AND start_sample >= :first AND start_sample < :end"


def export_stored(
    source: Path, out: Path | None, format: str | None = None, wanted: Wanted | None = None
) -> None:
    form = FORMATS[format_name(out, format)]
    with reading(source) as store:
        selection = select(store, wanted or Wanted())
        # A file that was replayed twice, say for two tasks, is still one timeline.
        timelines: dict[Path, list[RunRecords]] = defaultdict(list)
        for excerpt in selection.excerpts:
            each = _run_records(store, selection, excerpt, form)
            timelines[Path(timeline_name(each))].append(each)
        runs = chain.from_iterable(timelines.values())
        export(runs, out, format, list(timelines), protected=files_behind(source))


def _run_records(store: Store, selection: Selection, excerpt: Excerpt, form: Format) -> RunRecords:
    run, timing = excerpt.stored.run, excerpt.stored.timing
    batches = chain(
        [_coverage(store, excerpt)] if form.has_coverage else (),
        _moments(store, excerpt) if form.has_events else (),
    )
    if run.recording is not None:
        return RunRecords(run, batches)
    if excerpt.dated:
        return RunRecords(run, batches, excerpt.name, WallClock(timing.utc_s, selection.zone))
    earliest, latest = map(selection.local, (timing.earliest_utc_s, timing.latest_utc_s))
    return RunRecords(run, batches, excerpt.name, None, earliest, latest)


def _moments(store: Store, excerpt: Excerpt) -> Iterator[list[Event | Mark]]:
    """Events, with the few marks in their places among them."""
    events = store.db.execute(
        f"SELECT {', '.join(Event._fields)} {_IN_RANGE} AND type = 'event' ORDER BY start_sample",
        excerpt.query_values,
    )
    marks = store.db.execute(
        f"SELECT kind, start_sample {_IN_RANGE} AND type = 'mark' ORDER BY start_sample",
        excerpt.query_values,
    )
    due = deque(map(Mark._make, marks))
    while rows := events.fetchmany(_BATCH_EVENTS):
        batch: list[Event | Mark] = list(map(Event._make, rows))
        while due and due[0].sample < _start_sample(batch[-1]):
            insort(batch, due.popleft(), key=_start_sample)
        yield batch
    yield list(due)


def _start_sample(record: Event | Mark) -> int:
    return record.start_sample if isinstance(record, Event) else record.sample


def _coverage(store: Store, excerpt: Excerpt) -> Iterator[Coverage]:
    rows = store.db.execute(
        "SELECT channel, kind, max(start_sample, :first), min(end_sample, :end) FROM records"
        " WHERE run = :run AND type = 'coverage' AND end_sample > :first AND start_sample < :end"
        " ORDER BY start_sample",
        excerpt.query_values,
    )
    yield from map(Coverage._make, rows)
