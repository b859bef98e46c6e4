"""The calendar: what each day surely holds, and how much more undated runs may add to it."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import date, datetime

import numpy as np

from base_station.report.axis import local_days, wall_clock_s
from base_station.report.hearing import Hearing, Undated
from base_station.report.periods import Period, period
from base_station.store.selection import Selection
from edge_runtime.spans import Cover, Seconds, Spans, as_spans, joined

_LONGEST_BREAK_S = 366 * 86_400


@dataclass(frozen=True)
class Day(Period):
    """Dated runs, and undated ones that can lie in no other day."""

    least_wear_s: float  # wherever within their bounds the other undated runs lie
    most_wear_s: float


@dataclass(frozen=True)
class Absence:
    """The undated runs between two dated ones, taken together."""

    after: datetime | None
    before: datetime | None
    runs: int
    figures: Period
    wear_s_a_day: float | None  # on average between the bounds, if those are two days apart


def measure_days(
    counted: Hearing, uncounted: Hearing, meal_starts_s: Seconds, selection: Selection
) -> dict[date, Day]:
    boots = [each for each in (*counted.undated, *uncounted.undated) if each.window]
    if not (dates := _possible_days(boots, selection)):
        return {}
    edges_s = np.array(
        [[wall_clock_s(day, hour, selection.zone) for hour in (0, 24)] for day in dates]
    ).clip(selection.start_s, selection.end_s)
    parts = [[(start_s, end_s)] for start_s, end_s in edges_s.tolist()]
    least_s, most_s, unplaced = np.zeros(len(dates)), np.zeros(len(dates)), []
    for each in boots:
        touched = np.flatnonzero((edges_s[:, 1] > each.earliest_s) & (edges_s[:, 0] < each.last_s))
        if each.counted and each.earliest_s and len(touched) == 1:
            parts[touched[0]].append(each.place)
            continue
        wear_s = _possible_wear_s(each, counted if each.counted else uncounted, edges_s[touched])
        least_s[touched] += wear_s.min(axis=1)
        most_s[touched] += wear_s.max(axis=1)
        unplaced.append(each)
    most_s[:] = np.minimum(
        most_s, windows(unplaced).between(edges_s)[:, 0]
    )  # Boots cannot overlap.
    days = {}
    for number, day in enumerate(dates):
        sure = period(counted, meal_starts_s, parts[number])
        days[day] = Day(
            **vars(sure),
            least_wear_s=round(float(sure.wear_s + min(least_s[number], most_s[number])), 4),
            most_wear_s=round(float(sure.wear_s + most_s[number]), 4),
        )
    return _without_doubtful_ends(days, selection)


def measure_absences(
    hearing: Hearing, meal_starts_s: Seconds, selection: Selection
) -> list[Absence]:
    boots, absences = [each for each in hearing.undated if each.window], []
    for first_s, last_s in windows(boots).spans.tolist():
        own = [each for each in boots if first_s < each.last_s <= last_s]
        figures = period(hearing, meal_starts_s, [each.place for each in own])
        days = (last_s - first_s) / 86_400
        absences.append(
            Absence(
                selection.local(first_s or None),
                selection.local(last_s),
                len(own),
                figures,
                figures.wear_s / days if first_s and days >= 2 else None,
            )
        )
    return absences


def days_spanned(times_s: Sequence[float], selection: Selection) -> list[date]:
    """The days in the range from the first span to the last. `times_s` has starts and ends in turn.

    Long breaks are left out, since a station whose clock was not set makes one of decades.
    """
    spans = as_spans(times_s).clip(selection.start_s, selection.end_s)
    spans[:, 1] += _LONGEST_BREAK_S  # This also keeps one that the range has cut to nothing.
    return [
        day
        for first_s, reach_s in joined(spans).tolist()
        for day in local_days(first_s, reach_s - _LONGEST_BREAK_S, selection.zone)
    ]


def windows(undated: Iterable[Undated]) -> Cover:
    """All the time in which these may lie. One with no earliest start reaches back to zero."""
    return Cover([each.window for each in undated if each.window]).union()


def _possible_wear_s(boot: Undated, hearing: Hearing, edges_s: Spans) -> Seconds:
    """For each day, the boot's wear in it at every start that could give the least or the most.

    Those are its bounds, and the starts at which a span of wear begins or ends at midnight.
    """
    worn = hearing.worn.spans
    own = worn[slice(*np.searchsorted(worn[:, 0], boot.place))] - boot.start_s
    corners_s = np.r_[-np.inf, own.ravel(), np.inf]  # The infinite ones are clipped to its bounds.
    starts_s = np.subtract.outer(edges_s, corners_s).clip(boot.earliest_s, boot.latest_s)
    starts_s = starts_s.reshape(len(edges_s), 2 * len(corners_s), 1)
    return Cover(own).between(edges_s[:, None] - starts_s)[..., 0]


def _possible_days(boots: Sequence[Undated], selection: Selection) -> list[date]:
    times_s = [*selection.dated_times_s]
    for each in boots:
        for start_s in (each.earliest_s or each.latest_s, each.latest_s):
            times_s += [start_s, start_s + (each.end_s - each.start_s)]
    return days_spanned(times_s, selection)


def _without_doubtful_ends(days: dict[date, Day], selection: Selection) -> dict[date, Day]:
    """A belt may lie in a drawer for months before or after. Keep those days only if asked."""
    dates = list(days)
    known = [day for day in dates if days[day].least_wear_s]
    if extent := selection.dated_extent:
        known += local_days(*extent, selection.zone)
    if math.isfinite(selection.start_s):
        known.append(dates[0])
    if math.isfinite(selection.end_s):
        known.append(dates[-1])
    first, last = min(known, default=date.max), max(known, default=date.min)
    return {day: figures for day, figures in days.items() if first <= day <= last}
