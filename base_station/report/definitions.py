"""What "worn", "rate" and "meal" mean. Reports and cohort tables both take them from here.

Times are seconds on any one axis. Usable time is what the belt logged as `USABLE`.
"""

from collections.abc import Iterable, Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from edge_runtime.signal.quality import WORN_STATES
from edge_runtime.spans import Cover, Seconds, Spans, contains, joined

HOUR_S = 3600
MIN_TOGETHER_SHARE = 0.25
# At rest people swallow about once a minute, which almost never makes such a run by chance.
BOUT_GAP_S, BOUT_SWALLOWS, RUN_PAUSE_S, RUN_SWALLOWS = 40, 5, 120, 20
MEAL_PAUSE_S = 900  # between courses, or between the button and the first bite
MIN_COMPARED_S = 900  # of listening, on each side of a meal
AFTER_SWALLOW_S = 5

_Site = TypeVar("_Site")


class Eating(NamedTuple):
    """A meal, or a part of one, with the signs that it is known from."""

    start_s: float
    end_s: float
    presses: int = 0
    swallows: int = 0


def worn(microphones: Iterable[Mapping[str, Cover]]) -> Cover:
    """When any microphone heard the body. Each gives its time by state."""
    return Cover.pooled(
        states[state] for states in microphones for state in states.keys() & WORN_STATES
    ).union()


def per_hour(events: int, usable_s: float) -> float | None:
    """None where nothing listened; 0 is a quiet body."""
    return events * HOUR_S / usable_s if usable_s else None


def rate_sites(usable: Mapping[_Site, Cover]) -> tuple[list[_Site], Cover]:
    """The sites that an overall rate counts, and the time when all of them were usable.

    Fewer sites hear fewer sounds, so only that time gives rates that compare. One bad microphone
    must not cost all rates: the least usable sites are left out until the rest were usable
    together for `MIN_TOGETHER_SHARE` of the time when any was.
    """
    sites = sorted(usable, key=lambda site: usable[site].total_s, reverse=True)
    needed_s = MIN_TOGETHER_SHARE * Cover.pooled(usable.values()).union().total_s
    while True:
        together = _together([usable[site] for site in sites])
        if together.total_s >= needed_s or len(sites) == 1:
            return sites, together
        sites.pop()


def find_eating(swallows: Spans, presses_s: Seconds) -> list[Eating]:
    """The meals, from the swallows in order of onset and from presses of the button."""
    signs = [Eating(press_s, press_s, presses=1) for press_s in presses_s.tolist()]
    for run in _runs_of(swallows):
        announced = (presses_s >= run.start_s - MEAL_PAUSE_S) & (presses_s <= run.end_s)
        if run.swallows >= RUN_SWALLOWS or announced.any():
            signs.append(run)
    return _joined(signs, MEAL_PAUSE_S)


def meal_count(found: int, wear_s: float, neck_usable_s: float | None) -> int | None:
    """Finding no meal says nothing if the neck was usable for under half of the time worn.

    `neck_usable_s` is None for a shirt that does not listen for swallows.
    """
    mostly_unusable = neck_usable_s is not None and neck_usable_s < wear_s / 2
    return None if mostly_unusable and not found else found


def coughs_after_swallows(cough_onsets_s: Seconds, swallows: Spans) -> int:
    """The coughs that start during a swallow, or within `AFTER_SWALLOW_S` of its end."""
    windows = joined(swallows + np.array([0, AFTER_SWALLOW_S]))
    return int(contains(windows, cough_onsets_s).sum())


def _together(covers: Sequence[Cover]) -> Cover:
    spans = Cover.pooled(each.union() for each in covers).spans
    order = spans.argsort(axis=None, kind="stable")
    moments, is_onset = spans.take(order), order % 2 == 0
    starts = np.flatnonzero(np.cumsum(np.where(is_onset, 1, -1)) == len(covers))
    return Cover(joined(np.column_stack([moments[starts], moments[starts + 1]])))


def _runs_of(swallows: Spans) -> list[Eating]:
    onsets, ends = swallows.T
    edges = np.r_[0, np.flatnonzero(np.diff(onsets) > BOUT_GAP_S) + 1, len(onsets)]
    bouts = [
        Eating(float(onsets[first]), float(ends[end - 1]), swallows=int(end - first))
        for first, end in pairwise(edges)
        if end - first >= BOUT_SWALLOWS
    ]
    return _joined(bouts, RUN_PAUSE_S)


def _joined(parts: Sequence[Eating], pause_s: float) -> list[Eating]:
    wholes: list[Eating] = []
    for each in sorted(parts):
        if wholes and each.start_s - wholes[-1].end_s <= pause_s:
            last = wholes.pop()
            each = Eating(
                start_s=last.start_s,
                end_s=max(last.end_s, each.end_s),
                presses=last.presses + each.presses,
                swallows=last.swallows + each.swallows,
            )
        wholes.append(each)
    return wholes
