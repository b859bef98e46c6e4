"""Each meal's swallows and coughs, and bowel activity around it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from pydantic import Field

from base_station.report.definitions import (
    AFTER_SWALLOW_S,
    HOUR_S,
    MIN_COMPARED_S,
    Eating,
    coughs_after_swallows,
    find_eating,
    per_hour,
)
from base_station.report.detections import spans_of
from base_station.report.hearing import Hearing, Moment
from edge_runtime.spans import as_spans


@dataclass(frozen=True)
class Activity:
    """The overall bowel rate in the hour before or after a meal."""

    events: int
    usable_s: float  # of the hour, with all the sites of that rate usable
    per_hour: float | None
    outside_range_s: float  # of the hour, before --from or after --to
    too_few_sites_s: float  # of the hour, with some sites usable but not all


@dataclass(frozen=True)
class Meal:
    start_s: Annotated[float, Field(exclude=True)]  # on the axis of `Hearing`, so not for users
    start: Moment
    duration_s: float
    cut: bool  # by --from or --to; its figures are of the part inside
    by_button: bool
    by_swallows: bool
    swallows: int | None  # None where no run of swallows was heard
    swallows_per_minute: float | None
    coughs: int | None  # None also where nothing listened for them
    coughs_after_swallow: int | None
    microphones: int  # that the bowel rates count
    before: Activity
    after: Activity
    near_another: bool  # so that one of its hours is not a fasting or a digesting one alone

    @property
    def comparable(self) -> bool:
        listened_s = min(self.before.usable_s, self.after.usable_s)
        return listened_s >= MIN_COMPARED_S and not self.near_another


@dataclass(frozen=True)
class AroundMeals:
    meals: int  # that can be compared
    before_per_hour: float
    after_per_hour: float
    rose: int


def around_meals(meals: Sequence[Meal]) -> AroundMeals | None:
    """Replayed files may differ in their number of sites. Only the most common is averaged."""
    comparable = [meal for meal in meals if meal.comparable]
    if not comparable:
        return None
    ((sites, _),) = Counter(meal.microphones for meal in comparable).most_common(1)
    alike = [meal for meal in comparable if meal.microphones == sites]
    before, after = np.array([(meal.before.per_hour, meal.after.per_hour) for meal in alike]).T
    return AroundMeals(len(alike), before.mean(), after.mean(), int(np.sum(after > before)))


def find_meals(hearing: Hearing, margins: Sequence[Hearing] = ()) -> list[Meal]:
    """`margins` hold the hours just outside the range, which show where it cuts a meal."""
    heard = [hearing, *margins]
    swallows = as_spans([])
    if necks := [each.by_task["swallow"] for each in heard if "swallow" in each.by_task]:
        swallows = np.vstack([spans_of(neck.events) for neck in necks])
    presses_s = np.array([press_s for each in heard for press_s in each.button_presses_s])
    found = find_eating(swallows[swallows[:, 0].argsort()], presses_s)
    meals = []
    for number, eating in enumerate(found):
        near_another = any(
            other.end_s > eating.start_s - HOUR_S and other.start_s < eating.end_s + HOUR_S
            for other in found[max(number - 1, 0) : number + 2]
            if other is not eating
        )
        first_s, last_s = hearing.range_around(eating.start_s)
        if eating.end_s >= first_s and eating.start_s < last_s:
            meals.append(_meal(hearing, eating, near_another))
    return meals


def _meal(hearing: Hearing, eating: Eating, near_another: bool) -> Meal:
    first_s, last_s = hearing.range_around(eating.start_s)
    start_s, end_s = max(eating.start_s, first_s), min(eating.end_s, last_s)
    swallows = pace = coughs = after_swallow = None
    if eating.swallows and (neck := hearing.by_task.get("swallow")):
        spans = spans_of(neck.during(start_s, end_s))
        swallows = len(spans)
        # From the first swallow, since the button may be pressed long before it.
        if swallows > 1 and (listened_s := neck.usable.within(spans[0, 0], spans[-1, 0])):
            pace = 60 * (swallows - 1) / listened_s
        cough_detections = hearing.by_task.get("cough")
        if cough_detections and cough_detections.usable.within(start_s, end_s):
            onsets_s = cough_detections.during(start_s, end_s + AFTER_SWALLOW_S)["onset_s"]
            coughs, after_swallow = len(onsets_s), coughs_after_swallows(onsets_s, spans)
    return Meal(
        start_s=start_s,
        start=hearing.moment(start_s),
        duration_s=round(end_s - start_s, 3),
        cut=(start_s, end_s) != (eating.start_s, eating.end_s),
        by_button=eating.presses > 0,
        by_swallows=eating.swallows > 0,
        swallows=swallows,
        swallows_per_minute=pace,
        coughs=coughs,
        coughs_after_swallow=after_swallow,
        microphones=len(hearing.rate_sites_at("bowel", start_s)),
        before=_activity(hearing, eating.start_s - HOUR_S),
        after=_activity(hearing, eating.end_s),
        near_another=near_another,
    )


def _activity(hearing: Hearing, start_s: float) -> Activity:
    end_s = start_s + HOUR_S
    first_s, last_s = hearing.range_around(start_s)
    inside_s = max(min(end_s, last_s) - max(start_s, first_s), 0)
    events, usable_s, any_usable_s = 0, 0.0, 0.0
    if overall := hearing.overall.get("bowel"):
        events, usable_s = (
            len(overall.during(start_s, end_s)),
            overall.usable.within(start_s, end_s),
        )
        any_usable_s = hearing.by_task["bowel"].usable.within(start_s, end_s)
    return Activity(
        events=events,
        usable_s=usable_s,
        per_hour=per_hour(events, usable_s),
        outside_range_s=round(HOUR_S - inside_s, 3),
        too_few_sites_s=round(any_usable_s - usable_s, 3),
    )
