"""One wearer's day as rows of a table. Every figure is that of the report on that day alone."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import date, datetime
from itertools import pairwise
from typing import Any

import numpy as np

from base_station.report.definitions import HOUR_S
from base_station.report.figures import Measured, measure
from base_station.report.hearing import ALL_TIME, Parts
from base_station.report.meals import Meal
from base_station.report.periods import period
from base_station.store.selection import Excerpt, Selection
from base_station.store.store import Store
from base_station.wording import trained_on
from edge_runtime.tasks import task_named

Row = dict[str, Any]
MEAL_MARGIN_S = 3 * HOUR_S  # holds the rest of a meal near midnight, and the hours around it


def measure_day(store: Store, today: Selection, day: date) -> dict[str, list[Row]]:
    """The day's row, and one for each meal that starts in it."""
    if not today.excerpts:
        return {"day": [_nothing() | {"least_wear_h": 0.0, "most_wear_h": 0.0}], "meal": []}
    measured = measure(store, today)
    meals = _whole_meals(store, today, measured)
    counted = [each for each in today.excerpts if each.surely_in_range]
    row = _period_row(measured, meals, [ALL_TIME], counted)
    bounds = measured.figures.days.get(day)
    row["least_wear_h"] = _hours(bounds.least_wear_s) if bounds else row["wear_h"]
    row["most_wear_h"] = _hours(bounds.most_wear_s) if bounds else row["wear_h"]
    return {"day": [row], "meal": [_meal_row(meal, today) for meal in meals]}


def measure_hours(store: Store, today: Selection, midnight_s: float) -> dict[str, list[Row]]:
    """Undated runs lie in no hour."""
    edges_s = np.arange(midnight_s, today.end_s + HOUR_S, HOUR_S)
    edges_s = np.unique(edges_s.clip(today.start_s, today.end_s)).tolist()
    measured = measure(store, today) if today.excerpts else None
    meals = _whole_meals(store, today, measured) if measured else []
    rows = []
    for hour in pairwise(edges_s):
        dated = _dated_in(today, *hour)
        row = _period_row(measured, meals, [hour], dated) if measured and dated else _nothing()
        rows.append({"start": _iso(today.local(hour[0]))} | row)
    return {"hour": rows}


def _whole_meals(store: Store, today: Selection, measured: Measured) -> list[Meal]:
    """Midnight cuts no meal, and neither of the hours around it."""
    meals = measured.figures.meals
    if not any(
        meal.cut or meal.before.outside_range_s or meal.after.outside_range_s for meal in meals
    ):
        return meals
    wider = today.of_range(today.start_s - MEAL_MARGIN_S, today.end_s + MEAL_MARGIN_S)
    around = measure(store, wider).figures.meals
    dated = [meal for meal in around if today.start_s <= meal.start_s < today.end_s]
    return dated + [meal for meal in meals if meal.start.time is None]


def _nothing() -> Row:
    return {"wear_h": 0.0, "usable_h": 0.0}


def _period_row(
    measured: Measured, meals: Sequence[Meal], parts: Parts, excerpts: Sequence[Excerpt]
) -> Row:
    hearing = measured.hearing
    figures = period(hearing, np.sort([meal.start_s for meal in meals]), parts, judged=False)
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
        row |= _bowel_sites(measured, parts)
    if figures.heart and "heart_events" in row:
        row["heart_clear_clips"] = figures.heart.clear_clips
        row["heart_median_bpm"] = figures.heart.median_bpm
        row["murmur_share"] = figures.heart.murmur_share
    return row | _models(excerpts)


def _bowel_sites(measured: Measured, parts: Parts) -> Row:
    row: Row = defaultdict(int)
    sound_s = listened_s = 0.0
    for microphone, track in measured.hearing.by_microphone["bowel"].items():
        if usable_s := float(track.usable.between(parts).sum()):
            events, site = track.during(*parts[0]), microphone.site or f"ch{microphone.channel}"
            row[f"bowel_events_at_{site}"] += len(events)
            row[f"bowel_usable_h_at_{site}"] += _hours(usable_s)
            sound_s, listened_s = sound_s + events["duration_s"].sum(), listened_s + usable_s
    row["bowel_sites"] = sum(site.in_overall_rate for site in measured.figures.sites)
    row["bowel_time_share"] = float(sound_s / listened_s)
    return row


def _meal_row(meal: Meal, today: Selection) -> Row:
    excerpts = [each for each in today.excerpts if each.surely_in_range and not each.dated]
    if meal.start.time:
        end_s = meal.start_s + meal.duration_s
        excerpts = _dated_in(today, meal.start_s - HOUR_S, end_s + HOUR_S)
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


def _dated_in(selection: Selection, start_s: float, end_s: float) -> list[Excerpt]:
    return [each for each in selection.of_range(start_s, end_s).excerpts if each.dated]


def _models(excerpts: Sequence[Excerpt]) -> Row:
    """Where a task had several models, all are named, with + between them."""
    names: dict[str, set[str]] = defaultdict(set)
    for each in excerpts:
        for model_id, model in each.stored.run.models.items():
            names[f"{model.task}_model"].add(model_id)
            names[f"{model.task}_trained_on"].add(trained_on(model))
    return {column: "+".join(sorted(values)) for column, values in names.items()}


def _hours(seconds: float) -> float:
    return float(seconds) / HOUR_S


def _iso(moment: datetime | None) -> str | None:
    return moment.isoformat(timespec="seconds") if moment else None
