"""Filling the page's templates. Everything is in the one file, and nothing in it runs."""

import re
from collections.abc import Iterable
from datetime import date
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from jinja2 import Environment
from markupsafe import Markup

from base_station.pages import html_environment
from base_station.report import definitions, timelines, units
from base_station.report.abdomen import spots
from base_station.report.axis import Axis, clock_axis, elapsed_axis
from base_station.report.days import Absence, Day
from base_station.report.figures import Figures
from base_station.report.hearing import Hearing
from base_station.report.hearts import Heart
from base_station.report.histograms import bowel_histograms
from base_station.report.listings import list_files
from base_station.report.slots import Slot, bars_of, hours_of
from base_station.report.timelines import Lane, Unheard
from base_station.store.selection import Selection
from base_station.wording import count_of
from edge_runtime.detectors.heart import finding
from edge_runtime.spans import Cover
from edge_runtime.tasks import TASKS, Task, task_named

_MOST_DAY_LANES, _MOST_OPENED_DAYS, _MOST_MARKED_RUNS = 366, 92, 200
_BEYOND_ANY_DATE_S = 9e9


class Timeline(NamedTuple):
    axis: Axis
    groups: list[tuple[str, list[Lane]]]  # each with the style of its lanes
    quality: list[Lane]
    bars: list[Slot]  # none where the days' hours give the same


class DayPanel(NamedTuple):
    day: date
    lane: Lane
    hours: list[Slot]


def render(figures: Figures, hearing: Hearing, unknown: Cover, selection: Selection) -> str:
    """`unknown` is the time in which undated runs may lie."""
    far_s = _BEYOND_ANY_DATE_S
    outside = [(-far_s, max(selection.start_s, -far_s)), (min(selection.end_s, far_s), far_s)]
    unheard, axes = Unheard(unknown, Cover(outside)), []
    if extent := selection.dated_extent:
        axes.append(clock_axis(*extent, selection.zone))
    if hearing.undated:
        axes.append(elapsed_axis(hearing.undated))
    counted = _counted_tasks(hearing)
    return (
        _environment()
        .get_template("report.html")
        .render(
            **vars(figures),
            replayed=all(each.stored.run.recording is not None for each in selection.excerpts),
            counted_tasks=counted,
            timelines=[_timeline(axis, figures, hearing, unheard) for axis in axes],
            calendar=_calendar(figures),
            spots=spots(figures.sites),
            histograms=bowel_histograms(hearing) if "bowel" in hearing.by_task else [],
            day_panels=_day_panels(list(figures.days), counted, hearing, unheard, selection),
            highest_bowel_rate=_highest_bowel_rate(figures),
            highest_meal_rate=_highest_meal_rate(figures),
            murmur_days=_murmur_days(figures),
            hearts_apart=_hearts_apart(figures),
            listings=list_files(hearing),
        )
    )


def _counted_tasks(hearing: Hearing) -> list[Task]:
    """Those whose events are single sounds: ours in their usual order, then the user's own."""
    names = dict.fromkeys([*TASKS, *hearing.by_task])
    tasks = (task_named(name) for name in names if name in hearing.by_task)
    return [task for task in tasks if not task.judges_clips]


def _calendar(figures: Figures) -> list[tuple[date | None, Day | Absence]]:
    """The days, each followed by the absences that begin in it and outlast it."""
    rows: list[tuple[date, date | None, Day | Absence]] = [
        (day, day, its_figures) for day, its_figures in figures.days.items()
    ]
    for each in figures.absences:
        first = each.after.date() if each.after else date.min
        if each.before and each.before.date() > first:
            rows.append((first, None, each))
    return [(day, row) for _sorted_by, day, row in sorted(rows, key=itemgetter(0))]


def _highest_bowel_rate(figures: Figures) -> float:
    """The top of the scale of the bars in the tables of days and of undated runs."""
    periods = [*figures.days.values(), *(run.figures or run.uncounted for run in figures.undated)]
    rates = (period.tasks.get("bowel") for period in periods if period)
    return max([1, *(rate.per_hour or 0 for rate in rates if rate)])


def _highest_meal_rate(figures: Figures) -> float:
    hours = (hour for meal in figures.meals for hour in (meal.before, meal.after))
    return max([1, *(hour.per_hour or 0 for hour in hours)])


def _murmur_days(figures: Figures) -> list[date]:
    """A report on one day has no need to name it."""
    days = [day for day, own in figures.days.items() if own.heart and own.heart.murmur_heard]
    return days if len(figures.days) > 1 else []


def _hearts_apart(figures: Figures) -> list[tuple[str, Heart]]:
    """Each named person, and each file that has none, where the total must not pool them."""
    total = figures.total.heart
    if not total or total.findings:
        return []
    periods = [(person.name, person.figures) for person in figures.people]
    periods += [
        (run.name, run.figures) for run in figures.undated if run.figures and not run.person
    ]
    return [(name, each.heart) for name, each in periods if each.heart and each.heart.clips]


def _day_panels(
    days: list[date], counted: list[Task], hearing: Hearing, unheard: Unheard, selection: Selection
) -> list[DayPanel]:
    days, extent_s = days[-_MOST_DAY_LANES:], selection.dated_extent
    if not (days and extent_s and hearing.by_task):
        return []
    task = counted[0].name if counted else next(iter(hearing.by_task))
    lanes = timelines.day_lanes(
        hearing.overall[task],
        hearing.by_task[task].usable,
        unheard,
        days,
        selection.zone,
        _style_of(task),
    )
    opened = set(days[-_MOST_OPENED_DAYS:])
    return [
        DayPanel(
            day,
            lane,
            hours_of(day, selection.zone, extent_s, hearing, unheard.unknown)
            if day in opened
            else [],
        )
        for day, lane in zip(days, lanes, strict=True)
    ]


def _timeline(axis: Axis, figures: Figures, hearing: Hearing, unheard: Unheard) -> Timeline:
    groups = []
    if not axis.dated and 1 < len(hearing.undated) <= _MOST_MARKED_RUNS:
        groups.append(("thin", [timelines.undated_lane(hearing.undated, axis)]))
    if figures.meals:
        spans = ((meal.start_s, meal.start_s + meal.duration_s) for meal in figures.meals)
        groups.append(("thin", [timelines.meal_lane(spans, axis)]))
    for task in _counted_tasks(hearing):
        style, partly = _style_of(task.name), hearing.by_task[task.name].usable
        overall = {task.title: hearing.overall[task.name]}
        lanes = timelines.rate_lanes(overall, axis, unheard, style, partly)
        groups.append(("tall" if task.name == "bowel" else "", lanes))
        sites = {
            mic.title: detections for mic, detections in hearing.by_microphone[task.name].items()
        }
        if task.name == "bowel" and len(sites) > 1:
            groups.append(("site", timelines.rate_lanes(sites, axis, unheard, style)))
    if heart := hearing.by_task.get("heart"):
        groups.append(("", [timelines.heart_rate_lane(heart, axis, unheard)]))
    quality = [
        timelines.quality_lane(microphone.title, states, axis, unheard)
        for microphone, states in hearing.states.items()
    ]
    hours_will_do = axis.dated and axis.step_s >= definitions.HOUR_S
    bars = [] if hours_will_do else bars_of(axis, hearing, unheard.unknown)
    return Timeline(axis, groups, quality, bars)


def _style_of(task: str) -> str:
    return task if task in TASKS else "swallow"


def _styles_in(lanes: Iterable[Lane]) -> set[str]:
    return {style for lane in lanes for shape in lane.shapes for style in shape.style.split()}


def _path(name: str) -> Markup:
    """A long path breaks after a slash, and within a name only if that is wider than the page."""
    parts = (Markup("<span>{}</span>").format(part) for part in re.findall(r"[^/]*/|[^/]+", name))
    return Markup("<bdi>{}</bdi>").format(Markup("").join(parts))


def _listed(words: Iterable[str]) -> str:
    *most, last = words
    return f"{', '.join(most)} and {last}" if most else last


@cache
def _environment() -> Environment:
    environment = html_environment("base_station.report")
    environment.filters |= {
        "number": units.number,
        "percent": units.percent,
        "duration": units.duration,
        "brief_duration": units.brief_duration,
        "hertz": units.hertz,
        "duration_range": units.duration_range,
        "offset": units.offset,
        "moment": units.moment,
        "brief_day": units.brief_day,
        "day_and_month": units.day_and_month,
        "count_of": count_of,
        "brief_moment": units.brief_moment,
        "path": _path,
        "listed": _listed,
        "styles": _styles_in,
        "along": lambda share: f"{share * 100:.2f}%",
    }
    environment.globals |= {
        "HEART_CAVEAT": finding.CAVEAT,
        "MISSING": units.MISSING,
        "MOST_OPENED_DAYS": _MOST_OPENED_DAYS,
        "time_range": units.time_range,
        "rules": definitions,
        "style_of": _style_of,
        "task_named": task_named,
    }
    return environment
