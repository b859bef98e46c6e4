"""Exporting from stations' stores and event logs."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path

import numpy as np

from base_station.export.destination import FORMATS, Format, export, format_name
from base_station.export.run_records import RunRecords, timeline_name
from base_station.export.wall_clock import WallClock
from base_station.output import files_behind
from base_station.store.columns import EventColumns
from base_station.store.excerpts import read_coverage, read_events, read_marks
from base_station.store.selection import (
    Excerpt,
    NothingInRange,
    Selection,
    Wanted,
    asked_range,
    select,
)
from base_station.store.sources import Sources
from base_station.store.store import Store
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import Coverage, Mark

_BATCH_SAMPLES = 24 * 3600 * RATE_HZ


def export_stored(
    paths: Path | Sequence[Path],
    out: Path | None,
    format: str | None = None,
    wanted: Wanted | None = None,
) -> None:
    """Of all wearers, unless `wanted` names one."""
    name, wanted = format_name(out, format), wanted or Wanted()
    chosen, protected = FORMATS[name], files_behind(paths)
    with Sources(paths) as sources:
        wearers = sources.choose_all(wanted.wearer)
        if len(wearers) > 1:
            if not chosen.names_wearers:
                choices = ", ".join(map(repr, wearers))
                raise SomasoundError(f"{name} holds one wearer; choose with --wearer: {choices}")
            asked_range(wanted)
            export(_of_all(sources, wearers, wanted, chosen), out, format, protected=protected)
            return
        with sources.store_of(wearers[0]) as store:
            selection = select(store, wanted._replace(wearer=wearers[0]))
            # A file that was replayed twice, say for two tasks, is still one timeline.
            timelines: dict[Path, list[RunRecords]] = defaultdict(list)
            for excerpt in selection.excerpts:
                each = _run_records(store, selection, excerpt, chosen)
                timelines[Path(timeline_name(each))].append(each)
            export(chain(*timelines.values()), out, format, list(timelines), protected)


def _of_all(
    sources: Sources, wearers: list[str], wanted: Wanted, chosen: Format
) -> Iterator[RunRecords]:
    """Stores number their runs alike, so here a run's name begins with its wearer."""
    found_any = False
    for wearer in wearers:
        with sources.store_of(wearer) as store:
            try:
                selection = select(store, wanted._replace(wearer=wearer))
            except NothingInRange:
                continue
            found_any = True
            for excerpt in selection.excerpts:
                name = f"{wearer}/{excerpt.name}" if wearer else excerpt.name
                yield _run_records(store, selection, excerpt, chosen)._replace(name=name)
    if not found_any:
        raise SomasoundError("no wearer has a record in that range; change --from or --to")


def _run_records(
    store: Store, selection: Selection, excerpt: Excerpt, chosen: Format
) -> RunRecords:
    run, timing = excerpt.stored.run, excerpt.stored.timing
    batches = chain(
        _coverage(store, excerpt) if chosen.has_coverage else (),
        _moments(store, excerpt, selection.min_prominence_db) if chosen.has_events else (),
    )
    if run.recording is not None:
        return RunRecords(run, batches)
    if excerpt.dated:
        return RunRecords(run, batches, excerpt.name, WallClock(timing.utc_s, selection.zone))
    earliest, latest = map(selection.local, (timing.earliest_utc_s, timing.latest_utc_s))
    return RunRecords(run, batches, excerpt.name, None, earliest, latest)


def _coverage(store: Store, excerpt: Excerpt) -> Iterator[list[Coverage]]:
    yield read_coverage(store.db, excerpt)


def _moments(
    store: Store, excerpt: Excerpt, min_prominence_db: float | None
) -> Iterator[EventColumns | list[Mark]]:
    """Events, with the few marks in their places among them."""
    for first in range(excerpt.first_sample, excerpt.end_sample, _BATCH_SAMPLES):
        end = min(first + _BATCH_SAMPLES, excerpt.end_sample)
        part = excerpt._replace(first_sample=first, end_sample=end)
        events, done = EventColumns(**read_events(store.db, part, min_prominence_db)), 0
        for mark in read_marks(store.db, part):
            before = int(events.start_sample.searchsorted(mark.sample, "right"))
            if before > done:
                yield events.take(np.arange(done, before))
            yield [mark]
            done = before
        if done < len(events.channel):
            yield events.take(np.arange(done, len(events.channel)))
