"""One time axis for formats that count seconds from a single start."""

from collections.abc import Callable, Iterable, Iterator
from datetime import datetime

from base_station.export.cells import seconds
from base_station.export.run_records import RunRecords
from base_station.export.wall_clock import WallClock

Place = Callable[[int], float]  # from a run's samples to seconds since the timeline's start


def timeline_name(each: RunRecords) -> str:
    """Dated runs share a timeline. A replayed file, or a run without a date, has its own."""
    return "dated" if each.clock else each.title


def timeline_start(first: RunRecords) -> datetime | None:
    return first.clock.start.replace(microsecond=0) if first.clock else None


def on_one_timeline(runs: Iterable[RunRecords]) -> Iterator[tuple[RunRecords, Place]]:
    origin = None
    for each in runs:
        origin = origin or timeline_start(each)
        yield each, _since(origin, each.clock) if origin and each.clock else seconds


def _since(origin: datetime, clock: WallClock) -> Place:
    origin_ms = round(origin.timestamp() * 1000)
    return lambda sample: (clock.utc_ms(sample) - origin_ms) / 1000
