"""One wearer's day as rows of a table. Every figure is that of the report on that day alone."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from base_station.report.days import measure_days
from base_station.report.definitions import HOUR_S, RUN_PAUSE_S
from base_station.report.hearing import ALL_TIME, Hearing
from base_station.report.meals import Meal, find_meals
from base_station.report.periods import period
from base_station.store.selection import Excerpt, Selection
from base_station.store.store import Store
from edge_runtime.tasks import task_named

Row = dict[str, Any]
MEAL_MARGIN_S = 3 * HOUR_S  # holds the rest of a meal near midnight, and the hours around it
_RUN_MARGIN_S = HOUR_S / 2  # holds the slowest run of swallows that makes a meal


class DayRows(NamedTuple):
    rows: dict[str, list[Row]]  # "day" and "meal", or "hour"
    margin_s: float  # how far beyond the day its meals had to look


def measure_day(store: Store, today: Selection, day: date) -> DayRows:
    """The day's row, and one for each meal that starts in it."""
    hearing = Hearing(store, today, counted=True)
    meals, margin_s = _whole_meals(store, today, hearing)
    counted = [each for each in today.excerpts if each.surely_in_range]
    row = _period_row(hearing, meals, ALL_TIME, counted)
    row["least_wear_h"] = row["most_wear_h"] = row["wear_h"]
    if len(counted) < len(today.excerpts):
        uncounted = Hearing(store, today, counted=False)
        if bounds := measure_days(hearing, uncounted, np.array([]), today).get(day):
            row["least_wear_h"] = _hours(bounds.least_wear_s)
            row["most_wear_h"] = _hours(bounds.most_wear_s)
    return DayRows({"day": [row], "meal": [_meal_row(meal, today) for meal in meals]}, margin_s)


def measure_hours(store: Store, today: Selection, midnight_s: float) -> DayRows:
    """Undated runs lie in no hour."""
    edges_s = np.arange(midnight_s, today.end_s + HOUR_S, HOUR_S)
    edges_s = np.unique(edges_s.clip(today.start_s, today.end_s)).tolist()
    hearing = Hearing(store, today, counted=True)
    meals, margin_s = _whole_meals(store, today, hearing)
    rows = [
        {"start": _iso(today.local(start_s))}
        | _period_row(hearing, meals, (start_s, end_s), today.dated_in(start_s, end_s).excerpts)
        for start_s, end_s in pairwise(edges_s)
    ]
    return DayRows({"hour": rows}, margin_s)


def _whole_meals(store: Store, today: Selection, hearing: Hearing) -> tuple[list[Meal], float]:
    """Midnight cuts no meal, and neither of the hours around it."""

    def meals_from(start_s: float, end_s: float) -> list[Meal]:
        return find_meals(Hearing(store, today.dated_in(start_s, end_s), counted=True))

    meals, neck, end_s = find_meals(hearing), hearing.by_task.get("swallow"), today.end_s
    if not any(meal.before.outside_range_s or meal.after.outside_range_s for meal in meals):
        if neck is None or not len(neck.during(end_s - RUN_PAUSE_S, end_s)):
            return meals, 0
        # The day's last swallows may be the first of a meal.
        if not meals_from(end_s - _RUN_MARGIN_S, end_s + _RUN_MARGIN_S):
            return meals, _RUN_MARGIN_S
    around = meals_from(today.start_s - MEAL_MARGIN_S, end_s + MEAL_MARGIN_S)
    dated = [meal for meal in around if today.start_s <= meal.start_s < end_s]
    return dated + [meal for meal in meals if meal.start.time is None], MEAL_MARGIN_S


def _period_row(
    hearing: Hearing,
    meals: Sequence[Meal],
    span_s: tuple[float, float],
    excerpts: Sequence[Excerpt],
) -> Row:
    figures = period(hearing, np.sort([meal.start_s for meal in meals]), [span_s], judged=False)
    row: Row = {"wear_h": _hours(figures.wear_s), "usable_h": _hours(figures.usable_s)}
    row["meals"] = figures.meals if figures.wear_s else None
    for task, rate in figures.tasks.items():
        if not rate.usable_s:
            continue  # No events is a finding only where something listened.
        row |= {f"{task}_events": rate.events, f"{task}_usable_h": _hours(rate.usable_s)}
        if not task_named(task).judges_clips:
            row[f"{task}_per_hour"] = rate.per_hour
            row[f"{task}_rate_events"] = rate.rate_events
            row[f"{task}_rate_h"] = _hours(rate.rate_s)
    if "bowel_events" in row:
        row |= _bowel_sites(hearing, span_s)
    if figures.heart and "heart_events" in row:
        row["heart_clear_clips"] = figures.heart.clear_clips
        row["heart_median_bpm"] = figures.heart.median_bpm
        row["murmur_share"] = figures.heart.murmur_share
    return row | _models(excerpts)


def _bowel_sites(hearing: Hearing, span_s: tuple[float, float]) -> Row:
    row: Row = defaultdict(int)
    sound_s = listened_s = 0.0
    microphones = hearing.by_microphone["bowel"]
    for microphone, heard in microphones.items():
        if usable_s := float(heard.usable.between([span_s]).sum()):
            events, site = heard.during(*span_s), microphone.site or f"ch{microphone.channel}"
            row[f"bowel_events_at_{site}"] += len(events)
            row[f"bowel_usable_h_at_{site}"] += _hours(usable_s)
            sound_s, listened_s = sound_s + events["duration_s"].sum(), listened_s + usable_s
    row["bowel_sites"] = len(microphones) - len(hearing.left_out_of_rate("bowel"))
    row["bowel_time_share"] = float(sound_s / listened_s)
    return row


def _meal_row(meal: Meal, today: Selection) -> Row:
    excerpts = [each for each in today.excerpts if each.surely_in_range and not each.dated]
    if meal.start.time:
        end_s = meal.start_s + meal.duration_s
        excerpts = today.dated_in(meal.start_s - HOUR_S, end_s + HOUR_S).excerpts
    return {
        "start": _iso(meal.start.time),
        "duration_min": meal.duration_s / 60,
        "by_button": meal.by_button,
        "by_swallows": meal.by_swallows,
        "swallows": meal.swallows,
        "swallows_per_minute": meal.swallows_per_minute,
        "coughs": meal.coughs,
        "coughs_after_swallow": meal.coughs_after_swallow,
        "bowel_sites": meal.microphones,
        "bowel_per_hour_before": meal.before.per_hour,
        "bowel_per_hour_after": meal.after.per_hour,
        "usable_h_before": _hours(meal.before.usable_s),
        "usable_h_after": _hours(meal.after.usable_s),
        "comparable": bool(meal.comparable),
        **_models(excerpts),
    }


def _models(excerpts: Sequence[Excerpt]) -> Row:
    """Where a task had several models, all are named, with + between them."""
    names: dict[str, set[str]] = defaultdict(set)
    for each in excerpts:
        for model_id, model in each.stored.run.models.items():
            names[f"{model.task}_model"].add(model_id)
            names[f"{model.task}_trained_on"].add(model.trained_on)
    emulated = any(each.stored.run.emulated for each in excerpts) if excerpts else None
    return {"emulated": emulated} | {name: "+".join(sorted(ids)) for name, ids in names.items()}


def _hours(seconds: float) -> float:
    return float(seconds) / HOUR_S


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None
