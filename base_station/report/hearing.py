"""What the selected runs heard, laid out on one axis of seconds.

Dated runs lie at their UTC time. Each undated boot and each replayed file gets a place of its own
beyond any real date, so far from the next that no meal or interval can reach across.
"""

import math
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from base_station.report.definitions import rate_sites, worn
from base_station.report.detections import ColumnReader, Detections, Events
from base_station.store.selection import Excerpt, Selection
from base_station.store.store import Store
from base_station.wording import in_words
from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import USABLE, ModelSummary, mask_of
from edge_runtime.spans import Cover, contains, joined
from edge_runtime.tasks import task_named

_UNDATED_FROM_S = 1e10
ALL_TIME = (0, 2 * _UNDATED_FROM_S)
_UNDATED_SPACING_S = 3 * 3600
_BELT = ""  # the key of all runs that are not replayed files

Parts = Sequence[tuple[float, float]]  # on the axis, and not overlapping
_Clock = Callable[[Any], Any]  # from a run's samples to the axis


class Microphone(NamedTuple):
    channel: int
    site: str

    @property
    def title(self) -> str:
        return f"ch{self.channel} {in_words(self.site)}" if self.site else f"channel {self.channel}"


class Undated(NamedTuple):
    """A replayed file, or the runs of one boot that was never anchored."""

    start_s: float  # on the axis
    end_s: float
    runs: Sequence[Excerpt]

    @property
    def first(self) -> Excerpt:
        return self.runs[0]

    @property
    def file(self) -> str | None:
        return self.first.stored.run.recording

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
        reader = ColumnReader(store, selection.min_prominence_db)
        self._spans: dict[Microphone, dict[str, list[Cover]]] = defaultdict(
            lambda: defaultdict(list)
        )
        # By task, by the file or the belt that heard it, and by microphone.
        self._parts: dict[str, dict[str, dict[Microphone, list[Detections]]]] = defaultdict(
            lambda: defaultdict(lambda: defaultdict(list))
        )
        excerpts = [each for each in selection.excerpts if each.surely_in_range == counted]
        for excerpt, clock, source in self._placed(excerpts):
            self._read(reader, excerpt, clock, source)

        self.labels = reader.models_and_kinds  # what each event's `label` stands for
        self.states = {
            microphone: {state: Cover.pooled(parts).union() for state, parts in states.items()}
            for microphone, states in sorted(self._spans.items())
        }
        self.worn = worn(self.states.values())
        self.usable = Cover.pooled(states[USABLE] for states in self.states.values()).union()
        self.by_microphone: dict[str, dict[Microphone, Detections]] = {}
        self.by_task: dict[str, Detections] = {}  # all events, and when any microphone listened
        self.overall: dict[str, Detections] = {}  # the part of that which gives rates that compare
        self._rate_sites: dict[tuple[str, str], list[Microphone]] = {}
        for task in list(self._parts):
            self._gather(task)

    def rate_sites_at(self, task: str, at_s: float) -> list[Microphone]:
        """The microphones that the task's overall rate counts at this moment."""
        file = self.file_at(at_s)
        return self._rate_sites.get((task, file.first.name if file else _BELT), [])

    def left_out_of_rate(self, task: str) -> set[Microphone]:
        counted = (sites for (own, _), sites in self._rate_sites.items() if own == task)
        return set(self.by_microphone[task]).difference(*counted)

    def range_around(self, at_s: float) -> tuple[float, float]:
        """The range that was asked for. It cuts no undated run."""
        if at_s < _UNDATED_FROM_S - _UNDATED_SPACING_S:
            return self._selection.start_s, self._selection.end_s
        return -math.inf, math.inf

    def file_at(self, at_s: float) -> Undated | None:
        """The replayed file that this moment lies in."""
        undated = self._undated_at(at_s) if at_s >= _UNDATED_FROM_S and self.undated else None
        return undated if undated and undated.file is not None else None

    @property
    def parts(self) -> list[tuple[float, float]]:
        """`ALL_TIME`, cut so that each replayed file is a part of its own."""
        return [(-_UNDATED_FROM_S, _UNDATED_FROM_S), *(each.place for each in self.undated)]

    def moment(self, at_s: float) -> Moment:
        if at_s < _UNDATED_FROM_S:
            return Moment(self._selection.local(round(at_s, 3)))
        undated = self._undated_at(at_s)
        return Moment(None, undated.first.title, round(at_s - undated.start_s, 3))

    def earliest_s(self, at_s: float) -> float:
        """For putting dated and undated moments in the order in which they happened."""
        return at_s if at_s < _UNDATED_FROM_S else self._undated_at(at_s).earliest_s

    def kinds_by_model(self, events: Events) -> dict[str, Counter[str]]:
        found: dict[str, Counter[str]] = defaultdict(Counter)
        for (model, kind), number in zip(self.labels, np.bincount(events["label"]), strict=False):
            if number:
                found[model][kind] = int(number)
        return found

    def _undated_at(self, at_s: float) -> Undated:
        return self.undated[bisect(self.undated, at_s, key=lambda each: each.start_s) - 1]

    def _gather(self, name: str) -> None:
        task, overall = task_named(name), []
        by_site: dict[Microphone, list[Detections]] = defaultdict(list)
        adds_up_sites = task.repeats != "count_once" and not task.judges_clips
        for source, parts in self._parts.pop(name).items():
            # Popping frees each part once it is copied.
            own = {
                microphone: Detections.pooled(parts.pop(microphone)) for microphone in list(parts)
            }
            for microphone, detections in own.items():
                by_site[microphone].append(detections)
            if adds_up_sites:
                self._rate_sites[name, source], detections = _heard_together(own)
                overall.append(detections)
        self.by_microphone[name] = {
            each: Detections.pooled(by_site[each]) for each in sorted(by_site)
        }
        whole = Detections.pooled(self.by_microphone[name].values())
        events = _once_each(whole.events) if task.repeats == "count_once" else whole.events
        self.by_task[name] = Detections(whole.usable.union(), events)
        self.overall[name] = Detections.pooled(overall) if adds_up_sites else self.by_task[name]

    def _placed(self, excerpts: Sequence[Excerpt]) -> Iterator[tuple[Excerpt, _Clock, str]]:
        """Each with its clock, and the key of its microphones. Each file has its own."""
        yield from ((each, each.stored.timing.utc_s, _BELT) for each in excerpts if each.dated)
        free_from_s = _UNDATED_FROM_S
        for runs in _on_one_clock([each for each in excerpts if not each.dated]):
            first, end_s = runs[0].stored.run, free_from_s
            for each in runs:
                later_s, source = 0.0, runs[0].name
                if first.recording is None:
                    later_ns = each.stored.run.monotonic_start_ns - first.monotonic_start_ns
                    later_s, source = later_ns / 1e9, _BELT
                clock = partial(_steady_clock, free_from_s + later_s)
                end_s = max(end_s, clock(each.stored.end_sample))
                yield each, clock, source
            self.undated.append(Undated(free_from_s, end_s, runs))
            free_from_s = end_s + _UNDATED_SPACING_S

    def _read(self, reader: ColumnReader, excerpt: Excerpt, clock: _Clock, source: str) -> None:
        run = excerpt.stored.run
        self.models |= run.models
        self.button_presses_s += clock(reader.meal_marks(excerpt)).tolist()
        events, coverage = reader.events(excerpt), reader.coverage(excerpt)
        events["onset_s"] = clock(events["onset_s"])
        events["duration_s"] /= RATE_HZ
        # An event of a model that its run does not describe belongs to no task.
        task_of = {model_id: model.task for model_id, model in run.models.items()}
        event_tasks = np.array(
            [task_of.get(model, "") for model, _ in reader.models_and_kinds], str
        )
        for channel, (site, tasks) in enumerate(zip(run.sites, run.tasks, strict=True), 1):
            if not tasks:
                continue
            microphone = Microphone(channel, site)
            for state, rows in coverage.items():
                own = rows["mask"] & mask_of([channel]) != 0
                samples = joined(np.column_stack([rows["start"][own], rows["end"][own]]))
                self._spans[microphone][state].append(Cover(clock(samples)))
            heard = events.compress(events["channel"] == channel)  # Faster than indexing.
            for task in tasks:
                usable = self._spans[microphone][USABLE][-1]
                its_events = heard.compress((event_tasks == task)[heard["label"]])
                self._parts[task][source][microphone].append(Detections(usable, its_events))


def _on_one_clock(undated: Sequence[Excerpt]) -> list[list[Excerpt]]:
    """The runs of each boot, and the replays of each file for different tasks."""
    groups: list[list[Excerpt]] = []
    latest: dict[object, list[Excerpt]] = {}
    for each in undated:
        run = each.stored.run
        key: object = run.boot_id
        if run.recording is not None:
            key = run.recording_sha256 or (run.recording, each.stored.end_sample)
            if any(_tasks_of(each) & _tasks_of(other) for other in latest.get(key, ())):
                del latest[key]  # An emulated belt played it again.
        if key not in latest:
            groups.append(latest.setdefault(key, []))
        latest[key].append(each)
    return groups


def _tasks_of(excerpt: Excerpt) -> set[str]:
    return {task for tasks in excerpt.stored.run.tasks for task in tasks}


def _heard_together(
    by_site: Mapping[Microphone, Detections],
) -> tuple[list[Microphone], Detections]:
    """The sites of an overall rate, and the onsets that they heard while all were usable."""
    sites, together = rate_sites({site: detections.usable for site, detections in by_site.items()})
    mask, parts = mask_of(site.channel for site in sites), []
    for site, detections in by_site.items():
        counts = contains(together.spans, detections.onsets_s)
        if site not in sites:  # The others would have logged these, had it been loose.
            counts &= detections.events["also_heard_on"] & mask != 0
        parts.append(detections.onsets_s[counts])
    onsets_s = np.sort(np.concatenate(parts))
    return sites, Detections(together, onsets_s.view([("onset_s", "f8")]))


def _steady_clock(start_s: float, samples: Any) -> Any:
    return start_s + samples / RATE_HZ


def _once_each(events: Events) -> Events:
    """Two microphones on the neck hear the same swallow."""
    ends = np.maximum.accumulate(events["onset_s"] + events["duration_s"])
    return events[events["onset_s"] > np.r_[-np.inf, ends[:-1] - 1e-3][: len(events)]]
