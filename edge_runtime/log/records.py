"""What the log holds. Times are 48 kHz sample indices from the start of a run."""

import json
from collections.abc import Iterable
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict, TypeAdapter

USABLE = "usable"
LOST = "lost"  # the state of time whose records were damaged beyond repair
# The clocks that an anchor can be read from.
STATION = "station"
SYNCHRONISED = "synchronised"  # a station whose system says that its time is right
BATTERY = "battery"  # the belt's battery-backed clock, which counts from an unknown start


class ModelSummary(BaseModel):
    """The part of a model's card that travels with its events."""

    model_config = ConfigDict(frozen=True)

    name: str
    task: str
    kinds: tuple[str, ...]
    simulated: bool
    real_minutes: float = 0.0
    simulated_minutes: float = 0.0
    limits: tuple[str, ...] = ()
    figures: dict[str, float] = {}

    @property
    def trained_on(self) -> str:
        if self.simulated and self.real_minutes:
            return "simulated and real sound"
        return "simulated sound" if self.simulated else "real sound"

    @property
    def trained_on_with_amounts(self) -> str:
        amounts = {"simulated": self.simulated_minutes, "real": self.real_minutes}
        known = [f"{minutes:,.1f} minutes {sort}" for sort, minutes in amounts.items() if minutes]
        mixed = self.simulated and self.real_minutes
        return f"{self.trained_on} ({', '.join(known)})" if mixed else self.trained_on


class Run(BaseModel):
    """One capture, or one replayed file. Its sequence number is the run's id in the log."""

    model_config = ConfigDict(frozen=True)

    boot_id: str
    monotonic_start_ns: int
    wearer: str
    sites: tuple[str, ...]  # by channel; empty text where unknown
    tasks: tuple[tuple[str, ...], ...]  # by channel
    models: dict[str, ModelSummary]  # by model id
    recording: str | None = None  # the replayed file; None for live capture
    recording_sha256: str | None = None  # of that file's bytes, to know it under any name
    emulated: bool = False  # A file stood in for the microphones of a live capture.


class Event(NamedTuple):
    """A spotted sound. Channels count from 1."""

    channel: int
    kind: str
    start_sample: int
    end_sample: int
    score: float  # 0 to 1, in hundredths
    level_dbfs: int
    peak_hz: int
    model: str
    also_heard_on: int = 0  # channel mask
    rate_bpm: int | None = None
    prominence_db: int | None = None  # its peak over the channel's floor; a heart clip has none


class Coverage(NamedTuple):
    """Time on some channels that was analysed (`USABLE`), or the reason it was not."""

    channel_mask: int
    state: str
    start_sample: int
    end_sample: int


class Mark(NamedTuple):
    """A moment the wearer marked, such as a meal."""

    kind: str
    sample: int


class ClockPoint(NamedTuple):
    """A reading of both clocks, from which the station corrects the microphones' drift."""

    sample: int
    monotonic_sample: int  # monotonic time since the run's start, in 1/48000 s


class Charge(NamedTuple):
    """A reading of the battery."""

    percent: int
    state: str  # the kernel's word in lower case, such as "discharging", "charging" or "full"
    sample: int


class Anchor(NamedTuple):
    """One moment read from both the belt's monotonic clock and another clock."""

    boot_id: str
    monotonic_ns: int
    utc_ns: int  # the other clock's reading
    error_ns: int  # for a station, half the round trip
    source: str = STATION
    follows_boot_id: str = ""  # that of the log's newest run, which places a boot without runs


Record = Run | Event | Coverage | Mark | ClockPoint | Charge | Anchor
_ANCHOR = TypeAdapter(Anchor)


class Entry(NamedTuple):
    """A record with its place in a log."""

    seq: int
    run: int
    record: Record


def is_prominent(event: Event, min_prominence_db: float | None) -> bool:
    """An event with no prominence, such as a heart clip, always counts."""
    if min_prominence_db is None or event.prominence_db is None:
        return True
    return event.prominence_db >= min_prominence_db


def mask_of(channels: Iterable[int]) -> int:
    return sum(1 << (channel - 1) for channel in set(channels))


def channels_in(mask: int) -> list[int]:
    return [bit + 1 for bit in range(mask.bit_length()) if mask >> bit & 1]


# Every record fits one flat row, so the log, the wire and the store each need one table.
# For coverage, `channel` holds the mask and `kind` the state.
# For a clock point, `end_sample` holds the monotonic reading.
# For a charge, `channel` holds the percentage and `kind` the state.
# A run and an anchor are JSON in `detail`.
ROW_COLUMNS = {
    "type": "TEXT NOT NULL",
    "channel": "INTEGER",
    "kind": "TEXT",
    "start_sample": "INTEGER",
    "end_sample": "INTEGER",
    "score": "REAL",
    "level_dbfs": "INTEGER",
    "peak_hz": "INTEGER",
    "model": "TEXT",
    "also_heard_on": "INTEGER",
    "rate_bpm": "INTEGER",
    "prominence_db": "INTEGER",
    "detail": "TEXT",
}
Row = tuple[Any, ...]
# A log puts a record's number and its run's in front: (seq, run, *row).
NUMBERED_COLUMNS = ("seq", "run", *ROW_COLUMNS)
SEQ, RUN, TYPE, KIND, START, END, SCORE, DETAIL = map(
    NUMBERED_COLUMNS.index,
    ("seq", "run", "type", "kind", "start_sample", "end_sample", "score", "detail"),
)
CHECKSUM = len(NUMBERED_COLUMNS)  # In a file, a row's checksum comes after all these.
_NO_EVENT_FIELDS = (None,) * (DETAIL - SCORE)
MAX_NUMBER = 2**40  # what the wire carries
# For the migrations of the log and the store, which must never change.
VERSION_1_COLUMNS = (
    "type TEXT NOT NULL, channel INTEGER, kind TEXT, start_sample INTEGER, end_sample INTEGER,"
    " score REAL, level_dbfs INTEGER, peak_hz INTEGER, model TEXT, also_heard_on INTEGER,"
    " rate_bpm INTEGER, detail TEXT"
)


def to_row(record: Record) -> Row:
    """With the very values that SQLite and the wire give back, or its checksum would not match."""
    match record:
        case Event():
            return _event_row(record)
        case Coverage(mask, state, start, end):
            return _row("coverage", int(mask), str(state), int(start), int(end))
        case Mark(kind, sample):
            return _row("mark", kind=str(kind), start=int(sample), end=int(sample))
        case ClockPoint(sample, monotonic_sample):
            return _row("clock", start=int(sample), end=int(monotonic_sample))
        case Charge(percent, state, sample):
            return _row("charge", int(percent), str(state), start=int(sample), end=int(sample))
        case Anchor():
            return _row("anchor", start=0, end=0, detail=json.dumps(record._asdict()))
        case Run():
            return _row("run", detail=record.model_dump_json())


def from_row(row: Row) -> Record:
    record_type, channel, kind, start, end, *event_only, detail = row
    match record_type:
        case "event":
            return Event(channel, kind, start, end, *event_only)
        case "coverage":
            return Coverage(channel, kind, start, end)
        case "mark":
            return Mark(kind, start)
        case "clock":
            return ClockPoint(start, end)
        case "charge":
            return Charge(channel, kind, start)
        case "anchor":
            return _ANCHOR.validate_json(detail)
        case "run":
            return Run.model_validate_json(detail)
    raise ValueError(f"unknown record type {record_type!r}")


def anchor_in(row: Row) -> Anchor:
    """Of a numbered row."""
    return _ANCHOR.validate_json(row[DETAIL])


def run_row(seq: int, detail: str) -> Row:
    """A numbered row, for a run that is JSON already."""
    return (seq, seq, *_row("run", detail=detail))


def _event_row(event: Event) -> Row:
    channel, kind, start, end, score, level_dbfs, peak_hz, model, mask, rate_bpm, prominence = event
    return (
        "event",
        int(channel),
        str(kind),
        int(start),
        int(end),
        round(100 * float(score)) / 100,
        int(level_dbfs),
        int(peak_hz),
        str(model),
        int(mask),
        None if rate_bpm is None else int(rate_bpm),
        None if prominence is None else int(prominence),
        None,
    )


def _row(
    record_type: str,
    channel: int | None = None,
    kind: str | None = None,
    start: int | None = None,
    end: int | None = None,
    detail: str | None = None,
) -> Row:
    return (record_type, channel, kind, start, end, *_NO_EVENT_FIELDS, detail)


# A log's numbers have no holes. Where records are gone, one row takes the last of their numbers
# and names the first in `detail`: `LOST` coverage after damage, or this type after a deletion.
ERASED = "erased"


def lost_row(first_seq: int, last_seq: int, run_id: int, time: Coverage) -> Row:
    return (last_seq, run_id, *_row("coverage", *time, detail=str(first_seq)))


def erased_row(first_seq: int, last_seq: int) -> Row:
    return (last_seq, 0, *_row(ERASED, detail=str(first_seq)))


def is_lost_row(row: Row) -> bool:
    return row[TYPE] == "coverage" and row[DETAIL] is not None


def first_seq_of(row: Row) -> int:
    """The first number that a numbered row stands for."""
    stands_for_several = row[DETAIL] is not None and row[TYPE] in ("coverage", ERASED)
    return int(row[DETAIL]) if stands_for_several else row[SEQ]
