"""The figures of many channels: pooled, by person, group and site, and as curves."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from toolchain.evaluation.curves import over_duration, over_event_ratio, over_snr
from toolchain.evaluation.judging import Judged
from toolchain.evaluation.mistakes import worst_mistakes
from toolchain.scoring.events import total

Figures = dict[str, float | None]


def measure(judged: Sequence[Judged], snr_segments: np.ndarray) -> dict[str, Any]:
    pooled = total(one.tally for one in judged)
    return {
        "overall": pooled.figures(),
        "over_people": _over_people(judged),
        "groups": _parts(judged, lambda one: one.entry.group),
        "sites": _parts(judged, lambda one: one.entry.site),
        "people": _by_person(judged),
        "channels": [
            {"file": str(one.entry.audio), "channel": one.entry.channel, **one.tally.figures()}
            for one in judged
        ],
        "mistakes": worst_mistakes(judged),
        "curves": {
            "snr": over_snr(snr_segments),
            "duration": over_duration(judged),
            "event_ratio": over_event_ratio(pooled),
        },
    }


def _parts(judged: Sequence[Judged], name: Callable[[Judged], str]) -> dict[str, Any]:
    if not any(map(name, judged)):
        return {}
    return {
        key or "not given": {
            "people": len({one.entry.person for one in part}),
            "overall": total(one.tally for one in part).figures(),
            "over_people": _over_people(part),
        }
        for key, part in _grouped(judged, name)
    }


def _by_person(judged: Sequence[Judged]) -> dict[str, Figures]:
    people = _grouped(judged, lambda one: one.entry.person)
    return {person: total(one.tally for one in own).figures() for person, own in people}


def _over_people(judged: Sequence[Judged]) -> dict[str, Figures]:
    """Each figure's median and quartiles, over the people for whom it is defined."""
    people = list(_by_person(judged).values())
    spread: dict[str, Figures] = {}
    for name in people[0]:
        if values := [value for person in people if (value := person[name]) is not None]:
            q1, median, q3 = np.percentile(values, [25, 50, 75]).tolist()
            spread[name] = {"median": median, "iqr": q3 - q1, "q1": q1, "q3": q3}
    return spread


def _grouped(
    judged: Iterable[Judged], name: Callable[[Judged], str]
) -> list[tuple[str, list[Judged]]]:
    parts = defaultdict(list)
    for one in judged:
        parts[name(one)].append(one)
    return sorted(parts.items())
