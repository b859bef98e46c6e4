"""The figures of any part of a report's time: a day, an undated run, or all of it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from base_station.report.hearing import Hearing
from base_station.report.meals import HOUR_S
from base_station.report.track import Track
from edge_runtime.detectors.heart.finding import murmur_finding, murmur_share
from edge_runtime.spans import Cover, Seconds

Parts = Sequence[tuple[float, float]]  # on the axis of `Hearing`, and not overlapping


@dataclass(frozen=True)
class Rate:
    events: int
    usable_s: float
    per_hour: float | None  # None where nothing listened; 0 is a quiet body


@dataclass(frozen=True)
class Heart:
    clips: int
    clear_clips: int
    murmur_share: float | None
    median_bpm: float | None
    findings: dict[str, dict[str, Any]]  # a `Finding` for each model's id


@dataclass(frozen=True)
class Period:
    wear_s: float
    tasks: dict[str, Rate]
    bowel_microphones: float | None  # how many were usable, on average, while any was
    meals: int
    heart: Heart | None


def period(
    hearing: Hearing, meal_starts_s: Seconds, parts: Parts, one_person: bool = True
) -> Period:
    tasks = {task: rate(track, parts) for task, track in hearing.by_task.items()}
    microphones = None
    if "bowel" in tasks and tasks["bowel"].usable_s:
        usable_s = sum(_seconds(t.usable, parts) for t in hearing.by_microphone["bowel"].values())
        microphones = usable_s / tasks["bowel"].usable_s
    eaten = int(np.diff(meal_starts_s.searchsorted(np.asarray(parts))).sum())
    heart = _heart(hearing, parts, one_person) if "heart" in tasks else None
    return Period(_seconds(hearing.worn, parts), tasks, microphones, eaten, heart)


def rate(track: Track, parts: Parts) -> Rate:
    events, usable_s = int(track.counts(parts).sum()), _seconds(track.usable, parts)
    return Rate(events, usable_s, events * HOUR_S / usable_s if usable_s else None)


def median(values: np.ndarray) -> float | None:
    return float(np.median(values)) if len(values) else None


def _seconds(cover: Cover, parts: Parts) -> float:
    return float(cover.between(parts).sum())


def _heart(hearing: Hearing, parts: Parts, one_person: bool) -> Heart:
    clips = np.concatenate([hearing.by_task["heart"].during(*part) for part in parts])
    kinds = hearing.kinds_by_model(clips)
    share, clear = murmur_share(sum(kinds.values(), Counter()))
    findings = {
        model: murmur_finding(counts, hearing.models[model])._asdict()
        for model, counts in kinds.items()
        if one_person
    }
    rates = clips["rate_bpm"]
    return Heart(len(clips), clear, share, median(rates[rates > 0]), findings)
