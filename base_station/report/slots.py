"""The numbers behind the charts: a row for each hour of a day, or for each bar."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime
from itertools import pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from base_station.report.axis import Axis, wall_clock_s
from base_station.report.definitions import HOUR_S, per_hour
from base_station.report.detections import Detections
from base_station.report.hearing import Hearing
from base_station.report.hearts import median_bpm
from base_station.report.periods import Rate
from edge_runtime.log.records import USABLE
from edge_runtime.spans import Cover, Seconds


class MicrophoneSlot(NamedTuple):
    title: str
    usable_s: float
    events: dict[str, int]  # by task
    faults_s: dict[str, float]  # by state


class Slot(NamedTuple):
    name: str
    wear_s: float
    may_hold_undated: bool
    tasks: dict[str, Rate]
    median_bpm: float | None
    microphones: list[MicrophoneSlot]  # those that recorded anything


def hours_of(
    day: date, zone: ZoneInfo, extent_s: tuple[float, float], hearing: Hearing, unknown: Cover
) -> list[Slot]:
    """The day's real hours within `extent_s`. When the clocks go back, a name comes twice."""
    start_s, end_s = (wall_clock_s(day, hours, zone) for hours in (0, 24))
    edges_s = np.r_[np.arange(start_s, end_s, HOUR_S), end_s]
    first = max(np.searchsorted(edges_s, extent_s[0], "right") - 1, 0)
    edges_s = edges_s[first : np.searchsorted(edges_s, extent_s[1]) + 1]
    form = "%H:%M" if end_s - start_s == 24 * HOUR_S else "%H:%M %Z"
    names = [datetime.fromtimestamp(at_s, zone).strftime(form) for at_s in edges_s[:-1]]
    return list(_slots(edges_s, names, hearing, unknown)) if names else []


def bars_of(axis: Axis, hearing: Hearing, unknown: Cover) -> list[Slot]:
    return list(_slots(axis.edges, axis.names, hearing, unknown))


def _slots(
    edges_s: Seconds, names: Sequence[str], hearing: Hearing, unknown: Cover
) -> Iterator[Slot]:
    wear_s, unknown_s = hearing.worn.between(edges_s).tolist(), unknown.between(edges_s).tolist()
    rates = {
        task: _rates(detections, hearing.overall[task], edges_s)
        for task, detections in hearing.by_task.items()
    }
    microphones = zip(*_microphones(hearing, edges_s), strict=True)
    for i, (start_s, end_s) in enumerate(pairwise(edges_s.tolist())):
        yield Slot(
            name=names[i],
            wear_s=wear_s[i],
            may_hold_undated=unknown_s[i] > 0,
            tasks={task: own[i] for task, own in rates.items()},
            median_bpm=_heart_rate(hearing, start_s, end_s),
            microphones=[each for each in next(microphones, ()) if each.usable_s or each.faults_s],
        )


def _rates(detections: Detections, overall: Detections, edges_s: Seconds) -> list[Rate]:
    columns = [
        column.tolist()
        for each in (detections, overall)
        for column in (each.counts(edges_s), each.usable.between(edges_s))
    ]
    return [
        Rate(events, usable_s, per_hour(rate_events, rate_s), rate_events, rate_s)
        for events, usable_s, rate_events, rate_s in zip(*columns, strict=True)
    ]


def _microphones(hearing: Hearing, edges_s: Seconds) -> Iterator[list[MicrophoneSlot]]:
    for microphone, states in hearing.states.items():
        seconds = {state: cover.between(edges_s).tolist() for state, cover in states.items()}
        usable_s = seconds.pop(USABLE)
        counts = {
            task: by_site[microphone].counts(edges_s).tolist()
            for task, by_site in hearing.by_microphone.items()
            if microphone in by_site
        }
        yield [
            MicrophoneSlot(
                microphone.title,
                usable_s[i],
                {task: own[i] for task, own in counts.items()},
                {state: own[i] for state, own in seconds.items() if own[i]},
            )
            for i in range(len(usable_s))
        ]


def _heart_rate(hearing: Hearing, start_s: float, end_s: float) -> float | None:
    """None across two files, which may be of two people."""
    heart = hearing.by_task.get("heart")
    if heart is None or not len(clips := heart.during(start_s, end_s)):
        return None
    first, last = map(hearing.file_at, clips["onset_s"][[0, -1]].tolist())
    return median_bpm(clips) if first is last else None
