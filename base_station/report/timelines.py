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
from base_station.report.hearing import Undated
from base_station.report.track import Track
from edge_runtime.detectors.heart.finding import CLIP_S
from edge_runtime.log.records import USABLE
from edge_runtime.spans import Cover, from_frames

_QUALITY_STRIDE = 3
_WELL_HEARD_SHARE = 0.25  # A rate from less of its bin is drawn pale, and does not set the scale.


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


def round_up(value: float) -> float:
    """The next round number, for the top of a scale."""
    if value <= 0:
        return 1
    power = 10 ** math.floor(math.log10(value))
    return next(n * power for n in (1, 1.5, 2, 3, 4, 5, 6, 8, 10) if n * power >= value * 0.999)


def rate_lanes(tracks: dict[str, Track], axis: Axis, unknown: Cover, style: str) -> list[Lane]:
    """Events per usable hour, on one scale for all the tracks."""
    counts = np.array([track.counts(axis.edges) for track in tracks.values()])
    usable = np.array([track.usable.between(axis.edges) for track in tracks.values()])
    heights, well_heard, scale = _scaled_rates(counts, usable, axis.step_s)
    lanes = []
    for row, (title, track) in enumerate(tracks.items()):
        bars = [
            _column(
                *(axis, i, 0, heights[row, i]),
                style if well_heard[row, i] else f"{style} pale",
                f"{axis.names[i]}: {counts[row, i]:,} in {usable[row, i] / 60:.3g} usable minutes",
            )
            for i in np.flatnonzero(counts[row])
        ]
        lanes.append(Lane(title, scale, bars + _not_listening(track.usable, axis, unknown)))
    return lanes


def heart_rate_lane(track: Track, axis: Axis, unknown: Cover) -> Lane:
    """The median of each bin, on a band from its 10th to its 90th percentile."""
    spreads = {}
    reach_s = max(CLIP_S - axis.step_s, 0)  # One clip may fill several short bins.
    for i, (start_s, end_s) in enumerate(pairwise(axis.edges)):
        rates = track.during(start_s - reach_s, end_s)["rate_bpm"]
        if rates.any():
            spreads[i] = np.percentile(rates[rates > 0], [10, 50, 90])
    levels = np.concatenate([[60, 90], *spreads.values()])
    bottom, top = 10 * (levels.min() // 10 - 1), 10 * (levels.max() // 10 + 1)
    shapes = []
    for i, spread in spreads.items():
        low, median, high = (spread - bottom) / (top - bottom)
        hint = f"{axis.names[i]}: {spread[1]:.0f} a minute"
        shapes.append(_column(axis, i, low, high - low, "heart pale", hint))
        shapes.append(_column(axis, i, median - 0.03, 0.06, "heart", hint))
    scale = f"{bottom:.0f} to {top:.0f} a minute"
    return Lane("Heart rate", scale, shapes + _not_listening(track.usable, axis, unknown))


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
    for number, (first, start_s, end_s) in enumerate(undated):
        left, right = axis.share_of(start_s), axis.share_of(end_s)
        style = "plain pale" if number % 2 else "plain"
        shapes.append(Shape(left, right - left, 0, 1, style, first.title))
    return Lane("Files" if undated[0].first.stored.run.recording else "Runs", "", shapes)


def quality_lane(title: str, states: dict[str, Cover], axis: Axis, unknown: Cover) -> Lane:
    """Each moment's time, stacked from the bottom: usable, unusable, and not recorded at all."""
    edges = axis.fine_edges[::_QUALITY_STRIDE]
    bins = len(edges) - 1
    bin_s = np.diff(axis.moments)[::2].sum() / bins
    faulty = Cover.pooled(each for state, each in states.items() if state not in (USABLE, "paused"))
    shares = np.array([spans.between(edges) for spans in (states[USABLE], faulty)]).T / bin_s
    shapes, left = _not_listening(Cover([]), axis, unknown), 0.0
    for (usable, unusable), alike in groupby(np.minimum(shares, 1).round(2).tolist()):
        width = len(list(alike)) / bins
        shapes.append(Shape(left, width, 0, usable, "usable"))
        shapes.append(Shape(left, width, usable, unusable, "fault"))
        left += width
    return Lane(title, "", shapes)


def day_lanes(track: Track, unknown: Cover, days: Sequence[date], zone: ZoneInfo) -> list[Lane]:
    """A lane for each day and a bar for each hour on the clock."""
    edges = [wall_clock_s(day, hour, zone) for day in days for hour in range(24)]
    edges.append(wall_clock_s(days[-1], 24, zone))
    counts, usable = track.counts(edges), track.usable.between(edges)
    heights, well_heard, scale = _scaled_rates(counts, usable, HOUR_S)
    unknown_s = unknown.between(edges)

    def shape(i: int) -> Shape:
        if not usable[i]:
            return Shape(i % 24 / 24, 1 / 24, 0, 1, "unknown" if unknown_s[i] else "off")
        style = "bowel" if well_heard[i] else "bowel pale"
        return Shape(i % 24 / 24, 1 / 24, 0, heights[i], style)

    return [
        Lane(
            f"{day:%a} {day.day} {day:%b}",
            scale,
            [shape(i) for i in range(24 * number, 24 * number + 24)],
        )
        for number, day in enumerate(days)
    ]


def _scaled_rates(
    counts: np.ndarray, usable_s: np.ndarray, bin_s: int
) -> tuple[np.ndarray, np.ndarray, str]:
    """The height of each bar, whether it is well founded, and the scale in words."""
    rates = np.divide(counts * HOUR_S, usable_s, out=np.zeros(counts.shape), where=usable_s > 0)
    well_heard = usable_s >= _WELL_HEARD_SHARE * min(bin_s, usable_s.max())
    top = round_up(rates[well_heard].max())
    return np.minimum(rates / top, 1), well_heard, f"0 to {top:,.10g} an hour"


def _column(axis: Axis, i: int, bottom: float, height: float, style: str, hint: str = "") -> Shape:
    return Shape(axis.shares[i], axis.shares[i + 1] - axis.shares[i], bottom, height, style, hint)


def _not_listening(usable: Cover, axis: Axis, unknown: Cover) -> list[Shape]:
    """Where an undated run may lie, nobody can say that the belt was not listening."""
    deaf, in_doubt = usable.between(axis.fine_edges) == 0, unknown.between(axis.fine_edges) > 0
    return [
        Shape(left, right - left, 0, 1, style)
        for style, bins in (("off", deaf & ~in_doubt), ("unknown", deaf & in_doubt))
        for left, right in from_frames(bins, 1 / len(bins))
    ]
