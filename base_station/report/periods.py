"""The figures of any part of a report's time: a day, an undated run, or all of it."""

from dataclasses import dataclass

import numpy as np

from base_station.report.definitions import meal_count, per_hour
from base_station.report.detections import Detections
from base_station.report.hearing import Hearing, Parts
from base_station.report.hearts import Heart, measure_heart
from edge_runtime.spans import Cover, Seconds


@dataclass(frozen=True)
class Rate:
    events: int
    usable_s: float
    per_hour: float | None  # None where nothing listened; 0 is a quiet body
    # What `per_hour` comes from. For a sum over sites, only the time when all were usable.
    rate_events: int
    rate_s: float


@dataclass(frozen=True)
class Period:
    wear_s: float
    usable_s: float  # of any microphone
    tasks: dict[str, Rate]
    bowel_microphones: float | None  # how many were usable, on average over the time worn
    meals: int | None  # None where the neck was heard too little to say that there was none
    heart: Heart | None


def period(
    hearing: Hearing,
    meal_starts_s: Seconds,
    parts: Parts,
    *,
    one_person: bool = True,
    judged: bool = True,
) -> Period:
    """Hearts are pooled only for `one_person`, and get their findings only if `judged`."""
    tasks = {
        task: rate(detections, parts, hearing.overall[task])
        for task, detections in hearing.by_task.items()
    }
    wear_s, microphones = _seconds(hearing.worn, parts), None
    if "bowel" in tasks and wear_s:
        sites = hearing.by_microphone["bowel"].values()
        microphones = sum(_seconds(detections.usable, parts) for detections in sites) / wear_s
    found = int(np.diff(meal_starts_s.searchsorted(np.asarray(parts))).sum())
    neck_usable_s = tasks["swallow"].usable_s if "swallow" in tasks else None
    heart = None
    if "heart" in tasks:
        heart = measure_heart(hearing, parts, one_person=one_person, judged=judged)
    return Period(
        wear_s=wear_s,
        usable_s=_seconds(hearing.usable, parts),
        tasks=tasks,
        bowel_microphones=microphones,
        meals=meal_count(found, wear_s, neck_usable_s),
        heart=heart,
    )


def rate(detections: Detections, parts: Parts, overall: Detections | None = None) -> Rate:
    """`overall` is the part of the detections that the rate comes from, if not all of it."""
    events, usable_s = int(detections.counts(parts).sum()), _seconds(detections.usable, parts)
    rate_events, rate_s = events, usable_s
    if overall and overall is not detections:
        rate_events, rate_s = int(overall.counts(parts).sum()), _seconds(overall.usable, parts)
    return Rate(events, usable_s, per_hour(rate_events, rate_s), rate_events, rate_s)


def _seconds(cover: Cover, parts: Parts) -> float:
    return float(cover.between(parts).sum())
