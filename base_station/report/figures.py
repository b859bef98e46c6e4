"""The numbers of a report. The page and `--json` both show these."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import NamedTuple

import numpy as np

from base_station.report.days import Absence, Day, measure_absences, measure_days
from base_station.report.detections import Detections, median
from base_station.report.hearing import ALL_TIME, Hearing, Microphone, Undated
from base_station.report.meals import AroundMeals, Meal, around_meals, find_meals
from base_station.report.periods import Period, Rate, period, rate
from base_station.store.selection import Selection
from base_station.store.store import Store
from edge_runtime.log.records import ModelSummary
from edge_runtime.spans import Seconds

_MARGIN_S = 2 * 3600


@dataclass(frozen=True)
class UndatedRun:
    name: str
    person: str | None  # of a replayed file, where known
    duration_s: float
    not_before: datetime | None
    not_after: datetime | None
    figures: Period | None  # None where it may lie outside the range, and so is not in the totals
    uncounted: Period | None  # its figures in that case


@dataclass(frozen=True)
class Person:
    """Replayed files that are known to be of one person."""

    name: str
    files: list[str]
    figures: Period


@dataclass(frozen=True)
class Site:
    microphone: str
    channel: int
    site: str
    rate: Rate
    in_overall_rate: bool
    median_duration_s: float | None
    median_peak_hz: float | None
    median_interval_s: float | None


@dataclass(frozen=True)
class Model:
    summary: ModelSummary
    events: dict[str, int]  # by kind


@dataclass(frozen=True)
class Figures:
    wearer: str
    zone: str
    min_prominence_db: float | None
    start: datetime | None  # of the dated runs
    end: datetime | None
    clock_error_s: float | None
    emulated: bool  # A recording stood in for the microphones of a dated run.
    lost_records: int  # pruned before this store had them, or damaged
    total: Period
    sites: list[Site]
    meals: list[Meal]
    around_meals: AroundMeals | None
    days: dict[date, Day]
    absences: list[Absence]
    undated: list[UndatedRun]
    people: list[Person]
    quality: dict[str, dict[str, float]]  # seconds by microphone and state
    models: dict[str, Model]


class Measured(NamedTuple):
    """A selection's figures, and what they came from."""

    figures: Figures
    hearing: Hearing
    uncounted: Hearing  # the undated runs that may lie outside the range


def measure(
    store: Store, selection: Selection, people: Mapping[str, str] | None = None
) -> Measured:
    """`people` says whose each replayed file is. A file that it leaves out stands alone."""
    people = people or {}
    hearing, uncounted = (Hearing(store, selection, counted=each) for each in (True, False))
    meals = find_meals(hearing, list(_margins(store, selection)))
    meal_starts_s = _starts_s(meals)
    start, end = map(selection.local, selection.dated_extent or (None, None))
    kinds = {
        task: hearing.kinds_by_model(detections.events)
        for task, detections in hearing.by_task.items()
    }
    files_of: dict[str, list[Undated]] = defaultdict(list)
    for each in hearing.undated:
        if each.file and each.file in people:
            files_of[people[each.file]].append(each)
    # Each is a named person, a file that stands alone, or None for whoever wore the belt.
    files = (each.stored.run.recording for each in selection.excerpts)
    one_person = (
        bool(selection.wearer) or len({people.get(file or "", file) for file in files}) == 1
    )
    errors = [each.stored.timing.error_s or 0 for each in selection.excerpts if each.dated]
    undated = [
        *_undated_runs(hearing, meal_starts_s, selection, people),
        *_undated_runs(uncounted, _starts_s(find_meals(uncounted)), selection, people),
    ]
    left_out = hearing.left_out_of_rate("bowel") if "bowel" in hearing.by_task else set()
    figures = Figures(
        wearer=selection.wearer,
        zone=str(selection.zone),
        min_prominence_db=selection.min_prominence_db,
        start=start,
        end=end,
        clock_error_s=max(errors, default=None),
        emulated=any(each.stored.run.emulated for each in selection.excerpts),
        lost_records=_lost_records(store, selection),
        total=period(hearing, meal_starts_s, hearing.parts, one_person=one_person),
        sites=[
            _site(microphone, detections, in_overall_rate=microphone not in left_out)
            for microphone, detections in hearing.by_microphone.get("bowel", {}).items()
        ],
        meals=sorted(meals, key=lambda meal: hearing.earliest_s(meal.start_s)),
        around_meals=around_meals(meals),
        days=measure_days(hearing, uncounted, meal_starts_s, selection),
        absences=measure_absences(hearing, meal_starts_s, selection),
        undated=sorted(undated, key=lambda run: run.not_after.timestamp() if run.not_after else 0),
        people=[
            Person(
                name,
                [str(each.file) for each in own],
                period(hearing, meal_starts_s, [each.place for each in own]),
            )
            for name, own in files_of.items()
        ],
        quality={
            microphone.title: {
                state: seconds
                for state, spans in states.items()
                if (seconds := round(spans.total_s, 3))
            }
            for microphone, states in hearing.states.items()
        },
        models={
            model_id: Model(model, dict(kinds.get(model.task, {}).get(model_id, {})))
            for model_id, model in hearing.models.items()
        },
    )
    return Measured(figures, hearing, uncounted)


def _margins(store: Store, selection: Selection) -> Iterator[Hearing]:
    """What was heard just before the range, and just after it."""
    start_s, end_s = selection.start_s, selection.end_s
    if math.isfinite(start_s):
        yield Hearing(store, selection.dated_in(start_s - _MARGIN_S, start_s), counted=True)
    if math.isfinite(end_s):
        yield Hearing(store, selection.dated_in(end_s, end_s + _MARGIN_S), counted=True)


def _lost_records(store: Store, selection: Selection) -> int:
    logs = {(each.stored.belt, each.stored.log_id) for each in selection.excerpts}
    losses = [loss for loss in store.losses() if (loss.belt, loss.log_id) in logs]
    return sum(loss.records for loss in losses)


def _starts_s(meals: Sequence[Meal]) -> Seconds:
    return np.array([meal.start_s for meal in meals], float)


def _undated_runs(
    hearing: Hearing, meal_starts_s: Seconds, selection: Selection, people: Mapping[str, str]
) -> Iterator[UndatedRun]:
    for each in hearing.undated:
        timing, figures = each.first.stored.timing, period(hearing, meal_starts_s, [each.place])
        yield UndatedRun(
            name=each.first.title,
            person=people.get(each.file or ""),
            duration_s=each.end_s - each.start_s,
            not_before=selection.local(timing.earliest_utc_s),
            not_after=selection.local(timing.latest_utc_s),
            figures=figures if each.counted else None,
            uncounted=None if each.counted else figures,
        )


def _site(microphone: Microphone, detections: Detections, *, in_overall_rate: bool) -> Site:
    return Site(
        microphone=microphone.title,
        channel=microphone.channel,
        site=microphone.site,
        rate=rate(detections, [ALL_TIME]),
        in_overall_rate=in_overall_rate,
        median_duration_s=median(detections.events["duration_s"]),
        median_peak_hz=median(detections.events["peak_hz"]),
        median_interval_s=median(detections.intervals_s),
    )
