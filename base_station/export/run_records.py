"""A run with its records and its place in time: what every export is written from."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import groupby
from typing import Any, NamedTuple

from base_station.export.cells import seconds
from base_station.export.wall_clock import WallClock
from base_station.store.columns import EventColumns
from edge_runtime.log.records import Coverage, Event, Record, Run

Place = Callable[[Any], Any]  # from a run's samples to seconds since its timeline's start


class RunRecords(NamedTuple):
    run: Run
    batches: Iterable[Iterable[Record] | EventColumns]
    name: str = ""  # tells a belt's runs apart; a replay is known by its file
    clock: WallClock | None = None  # where the run is dated
    earliest: datetime | None = None  # otherwise the run lies between these, as far as known
    latest: datetime | None = None

    @property
    def title(self) -> str:
        return self.run.recording or self.name

    @property
    def origin(self) -> str:
        """A sentence on where the run comes from, and when."""
        if self.clock:
            return f"{self.name} starts at {self.clock.iso(0)}"
        if self.run.recording:
            return f"Replay of {self.run.recording}"
        earliest, latest = (iso(bound) or "unknown" for bound in (self.earliest, self.latest))
        return f"{self.name} is undated: it starts not before {earliest}, not after {latest}"

    def columns(self) -> Iterator[EventColumns | Record]:
        """The records. Events that follow each other come together."""
        for batch in self._with_joined_coverage():
            if isinstance(batch, EventColumns):
                yield batch
                continue
            for _, alike in groupby(batch, type):
                records = list(alike)
                events = [each for each in records if isinstance(each, Event)]
                yield from [EventColumns.of(events)] if events else records

    def _with_joined_coverage(self) -> Iterator[list[Record] | EventColumns]:
        """A log notes coverage every few seconds; readers get each unbroken stretch once."""
        open_spans: dict[tuple[int, str], Coverage] = {}
        for batch in self.batches:
            if isinstance(batch, EventColumns):
                yield batch
                continue
            finished: list[Record] = []
            for record in batch:
                if not isinstance(record, Coverage):
                    finished.append(record)
                    continue
                key = (record.channel_mask, record.state)
                before = open_spans.get(key)
                if before and before.end_sample == record.start_sample:
                    record = Coverage(*key, before.start_sample, record.end_sample)
                elif before:
                    finished.append(before)
                open_spans[key] = record
            yield finished
        yield list(open_spans.values())


def iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="milliseconds") if moment else None


def timeline_name(each: RunRecords) -> str:
    """Dated runs share a timeline. A replayed file, or a run without a date, has its own."""
    return "dated" if each.clock else each.title


def timeline_start(first: RunRecords) -> datetime | None:
    return first.clock.local(0).replace(microsecond=0) if first.clock else None


def on_one_timeline(runs: Iterable[RunRecords]) -> Iterator[tuple[RunRecords, Place]]:
    """For formats that count seconds from a single start."""
    origin = None
    for each in runs:
        origin = origin or timeline_start(each)
        yield each, _since(origin, each.clock) if origin and each.clock else seconds


def _since(origin: datetime, clock: WallClock) -> Place:
    origin_ms = round(origin.timestamp() * 1000)
    return lambda samples: (clock.utc_ms(samples) - origin_ms) / 1000
