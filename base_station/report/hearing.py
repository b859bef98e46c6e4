"""What the selected runs heard, laid out on one axis of seconds.

Dated runs lie at their UTC time. Each undated boot and each replayed file gets a place of its own
beyond any real date, so far from the next that no meal or interval can reach across.
"""

from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np

from base_station.report.columns import ColumnReader
from base_station.report.track import Events, Track
from base_station.store.selection import Excerpt, Selection
from base_station.store.store import Store
from base_station.wording import in_words
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import USABLE, ModelSummary, mask_of
from edge_runtime.spans import Cover, joined
from edge_runtime.tasks import task_named

_UNDATED_FROM_S = 1e10
ALL_TIME = (0, 2 * _UNDATED_FROM_S)
_UNDATED_SPACING_S = 3 * 3600
# With these faults a microphone still hears the body, so the shirt is on.
_WORN_STATES = {USABLE, "too_noisy", "clipped"}

_Clock = Callable[[Any], Any]  # from a run's samples to the axis


class Microphone(NamedTuple):
    channel: int
    site: str

    @property
    def title(self) -> str:
        return f"ch{self.channel} {in_words(self.site)}" if self.site else f"channel {self.channel}"


class Undated(NamedTuple):
    """A replayed file, or the runs of one boot that was never anchored."""

    first: Excerpt
    start_s: float  # on the axis
    end_s: float

    @property
    def place(self) -> tuple[float, float]:
        return self.start_s, self.end_s + 1  # A mark may sit on the last sample.

    @property
    def counted(self) -> bool:
        return self.first.surely_in_range

    @property
    def earliest_s(self) -> float:
        """Its earliest start in UTC, or zero where none is known."""
        return self.first.stored.timing.earliest_utc_s or 0

    @property
    def latest_s(self) -> float:
        return self.first.stored.timing.latest_utc_s or 0

    @property
    def last_s(self) -> float:
        """Its latest end."""
        return self.latest_s + (self.end_s - self.start_s)

    @property
    def window(self) -> tuple[float, float] | None:
        """A boot lies somewhere in this. A replayed file has no bounds."""
        return (self.earliest_s, self.last_s) if self.latest_s else None


@dataclass(frozen=True)
class Moment:
    """A time, or else a place in an undated run."""

    time: datetime | None = None
    run: str | None = None
    offset_s: float | None = None


class Hearing:
    """Either the runs that surely lie in the range, or the undated ones that only may."""

    def __init__(self, store: Store, selection: Selection, *, counted: bool) -> None:
        self._selection = selection
        self.models: dict[str, ModelSummary] = {}
        self.undated: list[Undated] = []
        self.button_presses_s: list[float] = []
        reader = ColumnReader(store)
        self._spans: dict[Microphone, dict[str, list[Cover]]] = defaultdict(
            lambda: defaultdict(list)
        )
        self._parts: dict[str, dict[Microphone, list[Track]]] = defaultdict(
            lambda: defaultdict(list)
        )
        excerpts = [each for each in selection.excerpts if each.surely_in_range == counted]
        for excerpt, clock in self._placed(excerpts):
            self._read(reader, excerpt, clock)

        self._labels = reader.models_and_kinds
        self.states = {
            microphone: {state: Cover.pooled(parts) for state, parts in states.items()}
            for microphone, states in sorted(self._spans.items())
        }
        self.by_microphone = {
            # Popping frees each part once it is copied.
            task: {each: Track.pooled(tracks.pop(each)) for each in sorted(tracks)}
            for task, tracks in self._parts.items()
        }
        # A task listens whenever any of its microphones does.
        self.by_task = {}
        for task, tracks in self.by_microphone.items():
            whole = Track.pooled(tracks.values())
            counts_once = task_named(task).repeats == "count_once"
            events = _once_each(whole.events) if counts_once else whole.events
            self.by_task[task] = Track(whole.usable.union(), events)
        self.worn = Cover.pooled(
            states[state]
            for states in self.states.values()
            for state in states.keys() & _WORN_STATES
        ).union()

    def moment(self, at_s: float) -> Moment:
        if at_s < _UNDATED_FROM_S:
            return Moment(self._selection.local(round(at_s, 3)))
        first, start_s, _ = self._undated_at(at_s)
        return Moment(None, first.title, round(at_s - start_s, 3))

    def earliest_s(self, at_s: float) -> float:
        """For putting dated and undated moments in the order in which they happened."""
        return at_s if at_s < _UNDATED_FROM_S else self._undated_at(at_s).earliest_s

    def kinds_by_model(self, events: Events) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for (model, kind), number in zip(self._labels, np.bincount(events["label"]), strict=False):
            if number:
                found[model][kind] = int(number)
        return found

    def _undated_at(self, at_s: float) -> Undated:
        return self.undated[bisect(self.undated, at_s, key=lambda each: each.start_s) - 1]

    def _placed(self, excerpts: Iterable[Excerpt]) -> Iterator[tuple[Excerpt, _Clock]]:
        free_from_s = _UNDATED_FROM_S
        for _, group in groupby(excerpts, _shared_clock):
            runs = list(group)
            if runs[0].dated:
                yield from ((each, each.stored.timing.utc_s) for each in runs)
                continue
            end_s = free_from_s
            for each in runs:
                later_ns = (
                    each.stored.run.monotonic_start_ns - runs[0].stored.run.monotonic_start_ns
                )
                clock = partial(_steady_clock, free_from_s + later_ns / 1e9)
                end_s = max(end_s, clock(each.stored.end_sample))
                yield each, clock
            self.undated.append(Undated(runs[0], free_from_s, end_s))
            free_from_s = end_s + _UNDATED_SPACING_S

    def _read(self, reader: ColumnReader, excerpt: Excerpt, clock: _Clock) -> None:
        run = excerpt.stored.run
        self.models |= run.models
        self.button_presses_s += clock(reader.meal_marks(excerpt)).tolist()
        events, coverage = reader.events(excerpt), reader.coverage(excerpt)
        events["onset_s"] = clock(events["onset_s"])
        events["duration_s"] /= RATE_HZ
        event_tasks = np.array(
            [self.models[model].task for model, _ in reader.models_and_kinds], str
        )
        for channel, (site, tasks) in enumerate(zip(run.sites, run.tasks, strict=True), 1):
            if not tasks:
                continue
            microphone = Microphone(channel, site)
            for state, rows in coverage.items():
                own = rows["mask"] & mask_of([channel]) != 0
                samples = joined(np.column_stack([rows["start"][own], rows["end"][own]]))
                self._spans[microphone][state].append(Cover(clock(samples)))
            heard = events[events["channel"] == channel]
            for task in tasks:
                usable = self._spans[microphone][USABLE][-1]
                its_events = heard[(event_tasks == task)[heard["label"]]]
                self._parts[task][microphone].append(Track(usable, its_events))


def _shared_clock(excerpt: Excerpt) -> tuple[bool, str]:
    run = excerpt.stored.run
    return excerpt.dated, excerpt.name if run.recording is not None else run.boot_id


def _steady_clock(start_s: float, samples: Any) -> Any:
    return start_s + samples / RATE_HZ


def _once_each(events: Events) -> Events:
    """Two microphones on the neck hear the same swallow."""
    ends = np.maximum.accumulate(events["onset_s"] + events["duration_s"])
    return events[events["onset_s"] > np.r_[-np.inf, ends[:-1] - 1e-3][: len(events)]]
