"""Filling the page's templates. Everything is in the one file, and nothing in it runs."""

from datetime import date
from functools import cache
from operator import itemgetter
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from base_station import wording
from base_station.report import definitions, timelines, units
from base_station.report.abdomen import spots
from base_station.report.axis import Axis, clock_axis, elapsed_axis
from base_station.report.days import Absence, Day
from base_station.report.figures import Figures
from base_station.report.hearing import Hearing
from base_station.report.histograms import bowel_histograms
from base_station.report.timelines import Lane
from base_station.store.selection import Selection
from edge_runtime.detectors.heart import finding
from edge_runtime.spans import Cover
from edge_runtime.tasks import task_named

_MOST_DAY_LANES, _MOST_MARKED_RUNS = 366, 200


class Timeline(NamedTuple):
    axis: Axis
    groups: list[tuple[str, list[Lane]]]  # each with the style of its lanes
    quality: list[Lane]
    has_unknown: bool


def render(figures: Figures, hearing: Hearing, unknown: Cover, selection: Selection) -> str:
    """`unknown` is the time in which undated runs may lie."""
    axes = []
    if extent := selection.dated_extent:
        axes.append(clock_axis(*extent, selection.zone))
    if hearing.undated:
        axes.append(elapsed_axis(hearing.undated))
    bowel, days = hearing.by_task.get("bowel"), list(figures.days)[-_MOST_DAY_LANES:]
    return (
        _environment()
        .get_template("report.html")
        .render(
            **vars(figures),
            replayed=all(each.stored.run.recording is not None for each in selection.excerpts),
            timelines=[_timeline(axis, figures, hearing, unknown) for axis in axes],
            calendar=_calendar(figures),
            spots=spots(figures.sites),
            histograms=bowel_histograms(hearing) if bowel else [],
            day_lanes=timelines.day_lanes(bowel, unknown, days, selection.zone)
            if bowel and len(days) > 1
            else [],
        )
    )


def _calendar(figures: Figures) -> list[tuple[date | None, Day | Absence]]:
    """The days, each followed by the absences that begin in it and outlast it."""
    rows: list[tuple[date, date | None, Day | Absence]] = [
        (day, day, its_figures) for day, its_figures in figures.days.items()
    ]
    for each in figures.absences:
        first = each.after.date() if each.after else date.min
        if each.before and each.before.date() > first:
            rows.append((first, None, each))
    return [row[1:] for row in sorted(rows, key=itemgetter(0))]


def _timeline(axis: Axis, figures: Figures, hearing: Hearing, unknown: Cover) -> Timeline:
    groups = []
    if not axis.dated and 1 < len(hearing.undated) <= _MOST_MARKED_RUNS:
        groups.append(("thin", [timelines.undated_lane(hearing.undated, axis)]))
    if figures.meals:
        spans = ((meal.start_s, meal.start_s + meal.duration_s) for meal in figures.meals)
        groups.append(("thin", [timelines.meal_lane(spans, axis)]))
    tasks = dict(hearing.by_task)
    if bowel := tasks.pop("bowel", None):
        groups.append(
            ("tall", timelines.rate_lanes({"Bowel sounds": bowel}, axis, unknown, "bowel"))
        )
        sites = {mic.title: track for mic, track in hearing.by_microphone["bowel"].items()}
        if len(sites) > 1:
            groups.append(("site", timelines.rate_lanes(sites, axis, unknown, "bowel")))
    heart = tasks.pop("heart", None)
    for task, track in tasks.items():
        title = task_named(task).title
        groups.append(("", timelines.rate_lanes({title: track}, axis, unknown, "swallow")))
    if heart:
        groups.append(("", [timelines.heart_rate_lane(heart, axis, unknown)]))
    quality = [
        timelines.quality_lane(microphone.title, states, axis, unknown)
        for microphone, states in hearing.states.items()
    ]
    return Timeline(axis, groups, quality, unknown.within(*axis.edges[[0, -1]]) > 0)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("base_station.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "number": units.number,
        "percent": units.percent,
        "duration": units.duration,
        "brief_duration": units.brief_duration,
        "hertz": units.hertz,
        "duration_range": units.duration_range,
        "moment": units.moment,
        "brief_moment": units.brief_moment,
        "in_words": wording.in_words,
        "trained_on": wording.trained_on,
        "along": lambda share: f"{share * 100:.2f}%",
    }
    environment.globals |= {
        "RESEARCH_ONLY": wording.RESEARCH_ONLY,
        "HEART_CAVEAT": finding.CAVEAT,
        "MISSING": units.MISSING,
        "rules": definitions,
    }
    return environment
