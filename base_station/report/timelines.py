"""Charts over time, as shapes whose places are shares of the chart's width and height."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from itertools import groupby, pairwise
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from base_station.report.axis import Axis, wall_clock_s
from base_station.report.definitions import HOUR_S
from base_station.report.detections import Detections
from base_station.report.hearing import Undated
from base_station.report.units import brief_day, duration, number
from edge_runtime.detectors.heart.finding import CLIP_S
from edge_runtime.log.records import USABLE
from edge_runtime.spans import Cover, from_frames

_QUALITY_STRIDE = 3
# Time with less listening is hatched. A rate from it is drawn pale, and does not set the scale.
_WELL_HEARD_SHARE = 0.25


class Shape(NamedTuple):
    left: float
    width: float
    bottom: float
    height: float
    style: str
    hint: str = ""


class Lane(NamedTuple):
    title: str
    scale: str  # what the full height stands for
    shapes: list[Shape]


class Unheard(NamedTuple):
    """Time of which nobody can say that the belt was not listening."""

    unknown: Cover  # An undated run may lie there.
    outside: Cover  # of the range that was asked for


def round_up(value: float) -> float:
    """The next round number, for the top of a scale."""
    if value <= 0:
        return 1
    power = 10 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if n * power >= value * 0.999)


def rate_lanes(
    by_site: dict[str, Detections],
    axis: Axis,
    unheard: Unheard,
    style: str,
    partly: Cover | None = None,
) -> list[Lane]:
    """Events per usable hour, on one scale. `partly` is when any of a rate's sites was usable."""
    counts = np.array([detections.counts(axis.edges) for detections in by_site.values()])
    usable = np.array([detections.usable.between(axis.edges) for detections in by_site.values()])
    rates, heights, well_heard, scale = _scaled_rates(counts, usable, axis.lengths_s)
    lanes = []
    for row, (title, detections) in enumerate(by_site.items()):
        shapes = _not_listening(detections.usable, axis, unheard, partly)
        for i in np.flatnonzero(counts[row]):
            rate, heard = number(rates[row, i]), duration(usable[row, i])
            hint = f"{axis.names[i]}: {rate} an hour, from {counts[row, i]:,} in {heard}"
            bar_style = style if well_heard[row, i] else f"{style} pale"
            shapes.append(_column(axis, i, 0, heights[row, i], bar_style, hint))
        lanes.append(Lane(title, scale, shapes))
    return lanes


def heart_rate_lane(detections: Detections, axis: Axis, unheard: Unheard) -> Lane:
    """The median of each bin, on a band from its 10th to its 90th percentile."""
    spreads = {}
    reach_s = max(CLIP_S - axis.step_s, 0)  # One clip may fill several short bins.
    # Two files may be of two people, so a bin ends where a file does.
    for start_s, end_s in pairwise(np.union1d(axis.edges, axis.moments).tolist()):
        rates = detections.during(start_s - reach_s, end_s)["rate_bpm"]
        left, right = axis.share_of(start_s), axis.share_of(end_s)
        if rates.any() and right > left:
            spreads[left, right - left] = np.percentile(rates[rates > 0], [10, 50, 90])
    levels = np.concatenate([[60, 90], *spreads.values()])
    bottom, top = 10 * (levels.min() // 10 - 1), 10 * (levels.max() // 10 + 1)
    shapes = _not_listening(detections.usable, axis, unheard)
    for (left, width), spread in spreads.items():
        low, median, high = (spread - bottom) / (top - bottom)
        _, median_bpm, _ = spread
        hint = f"{median_bpm:.0f} a minute"
        shapes.append(Shape(left, width, low, high - low, "heart pale", hint))
        shapes.append(Shape(left, width, median - 0.03, 0.06, "heart", hint))
    return Lane("Heart rate", f"{bottom:.0f} to {top:.0f} a minute", shapes)


def meal_lane(meals: Iterable[tuple[float, float]], axis: Axis) -> Lane:
    shapes = []
    for start_s, end_s in meals:
        if axis.edges[0] <= start_s <= axis.edges[-1]:
            left, right = axis.share_of(start_s), axis.share_of(end_s)
            shapes.append(Shape(min(left, 0.996), max(right - left, 0.004), 0, 1, "meal"))
    return Lane("Meals", "", shapes)


def undated_lane(undated: Sequence[Undated], axis: Axis) -> Lane:
    """Where each file or undated run begins and ends."""
    shapes = []
    for index, each in enumerate(undated):
        left, right = axis.share_of(each.start_s), axis.share_of(each.end_s)
        style = "plain pale" if index % 2 else "plain"
        shapes.append(Shape(left, right - left, 0, 1, style, each.first.title))
    return Lane("Files" if undated[0].file else "Runs", "", shapes)


def quality_lane(title: str, states: dict[str, Cover], axis: Axis, unheard: Unheard) -> Lane:
    """Each moment's time, stacked from the bottom: usable, faulty, off the skin, not recorded."""
    edges = axis.fine_edges[::_QUALITY_STRIDE]
    bins = len(edges) - 1
    no_faults = (USABLE, "off_skin", "paused")
    layers = {
        "usable": states[USABLE],
        "fault": Cover.pooled(each for state, each in states.items() if state not in no_faults),
        "plain": states.get("off_skin", Cover([])),
    }
    shares = np.array([each.between(edges) for each in layers.values()]).T / (axis.length_s / bins)
    shapes, left = _not_listening(Cover([]), axis, unheard), 0.0
    for heights, alike in groupby(np.minimum(shares, 1).round(2).tolist()):
        width, bottom = len(list(alike)) / bins, 0.0
        for style, height in zip(layers, heights, strict=True):
            if height:
                shapes.append(Shape(left, width, bottom, height, style))
            bottom += height
        left += width
    return Lane(title, "", shapes)


def day_lanes(
    detections: Detections,
    partly: Cover,
    unheard: Unheard,
    days: Sequence[date],
    zone: ZoneInfo,
    style: str,
) -> list[Lane]:
    """A lane for each day and a bar for each hour on the clock."""
    edges = np.array([[wall_clock_s(day, hour, zone) for hour in range(25)] for day in days])
    counts, usable, lengths = (
        detections.counts(edges),
        detections.usable.between(edges),
        np.diff(edges),
    )
    _, heights, well_heard, scale = _scaled_rates(counts, usable, lengths)
    backgrounds = _backgrounds(edges, lengths, detections.usable, unheard, partly)
    lanes = []
    for row, day in enumerate(days):
        shapes = [
            Shape(left, right - left, 0, 1, background)
            for background, hours in backgrounds.items()
            for left, right in from_frames(hours[row], 1 / 24)
        ]
        for hour in np.flatnonzero(counts[row]):
            bar_style = style if well_heard[row, hour] else f"{style} pale"
            shapes.append(Shape(hour / 24, 1 / 24, 0, heights[row, hour], bar_style))
        lanes.append(Lane(brief_day(day), scale, shapes))
    return lanes


def _scaled_rates(
    counts: np.ndarray, usable_s: np.ndarray, lengths_s: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, str]:
    """Each bar's rate and height, whether it is well founded, and the scale in words."""
    rates = np.divide(counts * HOUR_S, usable_s, out=np.zeros(counts.shape), where=usable_s > 0)
    well_heard = (usable_s >= _WELL_HEARD_SHARE * lengths_s) & (usable_s > 0)
    top = round_up((rates[well_heard] if well_heard.any() else rates).max())
    return rates, np.minimum(rates / top, 1), well_heard, f"0 to {top:,.10g} an hour"


def _column(axis: Axis, i: int, bottom: float, height: float, style: str, hint: str = "") -> Shape:
    return Shape(axis.shares[i], axis.shares[i + 1] - axis.shares[i], bottom, height, style, hint)


def _not_listening(
    usable: Cover, axis: Axis, unheard: Unheard, partly: Cover | None = None
) -> list[Shape]:
    bins = len(axis.fine_edges) - 1
    backgrounds = _backgrounds(axis.fine_edges, axis.length_s / bins, usable, unheard, partly)
    return [
        Shape(left, right - left, 0, 1, style)
        for style, chosen in backgrounds.items()
        for left, right in from_frames(chosen, 1 / bins)
    ]


def _backgrounds(
    edges: np.ndarray,
    lengths_s: np.ndarray | float,
    usable: Cover,
    unheard: Unheard,
    partly: Cover | None,
) -> dict[str, np.ndarray]:
    """For each style, the bins that it fills. A bin that was well heard gets none."""
    enough_s = _WELL_HEARD_SHARE * lengths_s
    unfilled = usable.between(edges) <= enough_s
    reasons = {
        # An hour that the clocks skip has no length, and so falls under the first.
        "outside": unheard.outside.between(edges) >= lengths_s / 2,
        "partly": (partly or usable).between(edges) > enough_s,
        "unknown": unheard.unknown.between(edges) > 0,
        "off": unfilled,
    }
    backgrounds = {}
    for style, applies in reasons.items():
        backgrounds[style] = unfilled & applies
        unfilled = unfilled & ~applies
    return backgrounds
