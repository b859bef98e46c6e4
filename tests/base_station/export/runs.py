"""The runs that the exports' tests write."""

from datetime import UTC, datetime

from base_station.export import RunRecords
from base_station.store.selection import Wanted
from benchmarks.diary import describe
from edge_runtime.log.records import Coverage, Event

RATE = 48_000
# Ten minutes before the clocks go back, so that the hour from 02:00 comes twice.
START = datetime(2026, 10, 25, 0, 50, tzinfo=UTC)
IN_BERLIN = Wanted(zone="Europe/Berlin")


def onsets_s(truth):
    return [event.start_sample / RATE for event in truth.events]


def offsets_s(truth):
    return [event.end_sample / RATE for event in truth.events]


def seconds_in(times):
    return [(datetime.fromisoformat(time) - START).total_seconds() for time in times]


def replayed(file, channels=1, events=((1, 0.5, 0.75),), kind="bowel", **fields):
    fields |= {"recording": str(file), "tasks": (("bowel",),) * channels}
    run = describe("boot", "").model_copy(update={"sites": ("",) * channels} | fields)
    found = [
        Event(channel, kind, int(onset_s * RATE), int(offset_s * RATE), 0.9, -40, 250, "bowel-id")
        for channel, onset_s, offset_s in events
    ]
    return RunRecords(run, [found, [Coverage(2**channels - 1, "usable", 0, 2 * RATE)]])
