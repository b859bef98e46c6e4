"""Time axes: the wearer's clock for dated runs, elapsed time for the rest."""

import math
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from typing import NamedTuple
from zoneinfo import ZoneInfo

import numpy as np

from base_station.report.definitions import HOUR_S
from base_station.report.hearing import Undated
from edge_runtime.spans import Seconds

_DAY_S = 24 * HOUR_S
_STEPS_S: tuple[int, ...] = (1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)
_STEPS_S += tuple(hours * HOUR_S for hours in (1, 2, 3, 4, 6, 12))
_STEPS_S += tuple(days * _DAY_S for days in (1, 2, 4, 7, 14, 28, 56, 112, 364, 3640))
_MIN_BIN_S = 10  # A heart clip is this long.
_MAX_BINS, _MAX_TICKS, _FINE_BINS = 100, 8, 720


class Axis(NamedTuple):
    """Edges are moments of `Hearing`; shares run from 0 at the left to 1 at the right."""

    dated: bool
    step_s: int
    edges: Seconds
    shares: Seconds
    names: list[str]  # of the bins
    fine_edges: Seconds  # evenly spaced, for drawing where nothing listened
    ticks: list[tuple[float, str]]
    moments: Seconds  # with `moment_shares`, the corners of the line from time to share
    moment_shares: Seconds

    @property
    def length_s(self) -> float:
        return float(np.diff(self.moments)[::2].sum())

    @property
    def lengths_s(self) -> Seconds:
        """Of the bins."""
        return np.diff(self.shares) * self.length_s

    def share_of(self, moment_s: float) -> float:
        return float(np.interp(moment_s, self.moments, self.moment_shares))


def local_days(start_s: float, end_s: float, zone: ZoneInfo) -> list[date]:
    first, last = (datetime.fromtimestamp(at, zone).date() for at in (start_s, end_s - 1e-3))
    return [first + timedelta(days) for days in range(max((last - first).days, 0) + 1)]


def wall_clock_s(day: date, hours: int, zone: ZoneInfo) -> float:
    """When the clock shows `hours` after the day's midnight, on days of 23 and 25 hours too."""
    return (datetime.combine(day, time(), zone) + timedelta(hours=hours)).timestamp()


def clock_axis(start_s: float, end_s: float, zone: ZoneInfo) -> Axis:
    step_s = _step_s(end_s - start_s, _MAX_BINS, _MIN_BIN_S)
    edges = _round_times(start_s, end_s, step_s, zone)
    left_s, right_s = edges[0], edges[-1]
    tick_s = _step_s(right_s - left_s, _MAX_TICKS, step_s)

    several_days = len(local_days(start_s, end_s, zone)) > 1

    def share(at_s: Seconds) -> Seconds:
        return (at_s - left_s) / (right_s - left_s)

    def tick_name(at: datetime) -> str:
        if at.time() == time():
            return f"{at.day} {at:%b}"
        return f"{at:%H:%M:%S}" if tick_s < 60 else f"{at:%H:%M}"

    def bin_name(at: datetime) -> str:
        day = f"{at.day} {at:%b} " if several_days else ""
        return day + (f"{at:%H:%M:%S}" if step_s < 60 else f"{at:%H:%M}")

    ticks = _round_times(left_s, right_s, tick_s, zone)
    ticks = ticks[(ticks >= left_s) & (ticks <= right_s)]
    return Axis(
        dated=True,
        step_s=step_s,
        edges=edges,
        shares=share(edges),
        names=[bin_name(datetime.fromtimestamp(at, zone)) for at in edges[:-1]],
        fine_edges=np.linspace(left_s, right_s, _FINE_BINS + 1),
        ticks=[(float(share(at)), tick_name(datetime.fromtimestamp(at, zone))) for at in ticks],
        moments=np.array([left_s, right_s]),
        moment_shares=np.array([0.0, 1.0]),
    )


def elapsed_axis(undated: Sequence[Undated]) -> Axis:
    """The undated stretches end to end, without the space that keeps them apart."""
    lengths = np.array([each.end_s - each.start_s for each in undated])
    offsets = np.r_[0, np.cumsum(lengths)]
    shifts = np.array([each.start_s for each in undated]) - offsets[:-1]
    total_s = float(offsets[-1])

    def moments(elapsed_s: np.ndarray) -> Seconds:
        return elapsed_s + shifts[np.searchsorted(offsets[1:-1], elapsed_s, side="right")]

    step_s = _step_s(total_s, _MAX_BINS, _MIN_BIN_S if total_s > 6 * _MIN_BIN_S else 1)
    elapsed = np.r_[np.arange(0, total_s, step_s), total_s]
    ticks = np.arange(0, total_s, _step_s(total_s, _MAX_TICKS, step_s))
    return Axis(
        dated=False,
        step_s=step_s,
        edges=moments(elapsed),
        shares=elapsed / total_s,
        names=[_elapsed(at, total_s) for at in elapsed[:-1]],
        fine_edges=moments(np.linspace(0, total_s, _FINE_BINS + 1)),
        ticks=[(at / total_s, _elapsed(at, total_s)) for at in ticks],
        moments=np.array([(each.start_s, each.end_s) for each in undated]).ravel(),
        moment_shares=np.repeat(offsets, 2)[1:-1] / total_s,
    )


def _step_s(length_s: float, most: int, shortest_s: int) -> int:
    fitting = (step for step in _STEPS_S if step >= shortest_s and length_s / step <= most)
    return next(fitting, _STEPS_S[-1])


def _round_times(start_s: float, end_s: float, step_s: int, zone: ZoneInfo) -> Seconds:
    """Round local times, from the last at or before the start to the first at or after the end."""
    day = datetime.fromtimestamp(start_s, zone).date()
    midnight_s = wall_clock_s(day, 0, zone)
    steps = np.arange(math.ceil((end_s - midnight_s) / step_s) + 3)
    if step_s <= HOUR_S:
        times = midnight_s + steps * float(step_s)
    else:
        times = np.unique([wall_clock_s(day, int(n) * step_s // HOUR_S, zone) for n in steps])
    return times[np.searchsorted(times, start_s, "right") - 1 : np.searchsorted(times, end_s) + 1]


def _elapsed(seconds: float, total_s: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    if total_s <= HOUR_S:
        return f"{minutes}:{rest:02}"
    return f"{minutes // 60} h" + (f" {minutes % 60:02}" if minutes % 60 else "")
