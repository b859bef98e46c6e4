"""When runs happened: from a belt's boots and samples to UTC."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import SYNCHRONISED, Anchor

MAX_DRIFT = 200e-6  # several times what a Pi's crystal is specified for
_MIN_SPAN_PER_ERROR = 2 / 20e-6  # Drift is only carried forward once it is known to 20 ppm.


class RunClock(NamedTuple):
    """A live run on its boot's monotonic clock."""

    boot_id: str
    start_s: float
    samples: int
    received_utc_s: float
    clock_points: Sequence[tuple[int, int]] = ()  # (sample, monotonic sample), rising

    def monotonic_s(self, samples: ArrayLike) -> Any:
        at_samples, monotonic_samples = np.array([(0, 0), *self.clock_points], float).T
        return self.start_s + _interpolate(
            samples, at_samples, monotonic_samples / RATE_HZ, 1 / RATE_HZ
        )

    @property
    def end_s(self) -> float:
        return float(self.monotonic_s(self.samples))


class Timing(NamedTuple):
    """An undated run has no start; it began between the two bounds, where those are known."""

    start_utc_s: float | None = None
    seconds_per_sample: float = 1 / RATE_HZ  # on average
    error_s: float | None = None
    earliest_utc_s: float | None = None
    latest_utc_s: float | None = None
    # Samples, and their seconds from the start, between which time runs evenly.
    knots: tuple[ArrayLike, ArrayLike] = ((0,), (0,))

    def utc_s(self, samples: ArrayLike) -> Any:
        assert self.start_utc_s is not None, "an undated run has no times"
        return self.start_utc_s + _interpolate(samples, *self.knots, self.seconds_per_sample)

    def sample_at(self, utc_s: ArrayLike) -> Any:
        assert self.start_utc_s is not None, "an undated run has no times"
        elapsed_s = np.subtract(utc_s, self.start_utc_s)
        knot_samples, knots_s = self.knots
        return _interpolate(elapsed_s, knots_s, knot_samples, 1 / self.seconds_per_sample)


def _interpolate(x: Any, xs: Any, ys: Any, slope: float) -> Any:
    """Interpolate between the points, and go on at `slope` beyond them."""
    return np.interp(x, xs, ys) + slope * (x - np.clip(x, xs[0], xs[-1]))


class BootClock:
    """One boot's monotonic clock, as anchors that roughly agree describe it."""

    def __init__(self, anchors: Sequence[Anchor]) -> None:
        ordered = sorted(anchors, key=lambda anchor: anchor.monotonic_ns)
        times, offsets, errors = (
            np.array(
                [(a.monotonic_ns, a.utc_ns - a.monotonic_ns, a.error_ns) for a in ordered], float
            ).T
            / 1e9
        )
        # Those that are seconds out are left out: a synchronised clock decides, or else the median.
        is_synchronised = np.array([anchor.source == SYNCHRONISED for anchor in ordered])
        ranked = np.argsort(offsets)
        if is_synchronised.any():
            ranked = ranked[is_synchronised[ranked]]
        middle = max(ranked[(len(ranked) - 1) // 2], ranked[len(ranked) // 2])
        allowed = MAX_DRIFT * np.abs(times - times[middle]) + errors + errors[middle] + 1
        sound = np.abs(offsets - offsets[middle]) <= allowed
        self._times, self._offsets, self._errors = times[sound], offsets[sound], errors[sound]
        self.last_anchor_s = float(self._times[-1])
        covered_s = self._times[-1] - self._times[0]
        self._drift = 0.0
        if covered_s > _MIN_SPAN_PER_ERROR * max(self._errors[0], self._errors[-1], 1e-3):
            drift = (self._offsets[-1] - self._offsets[0]) / covered_s
            self._drift = float(np.clip(drift, -MAX_DRIFT, MAX_DRIFT))

    def utc_s(self, monotonic_s: ArrayLike) -> Any:
        return monotonic_s + _interpolate(monotonic_s, self._times, self._offsets, self._drift)

    def timing(self, run: RunClock) -> Timing:
        last = max(run.samples, RATE_HZ)
        hourly = np.linspace(0, last, 2 + min(last // (3600 * RATE_HZ), 10_000))
        samples = np.union1d(hourly, [sample for sample, _ in run.clock_points])
        times = self.utc_s(run.monotonic_s(samples))
        start, elapsed_s = float(times[0]), times - times[0]
        error = max(map(self._error_s, run.monotonic_s(hourly)))
        step = float(elapsed_s[-1] / samples[-1])
        return Timing(
            start_utc_s=start,
            seconds_per_sample=step,
            error_s=error,
            earliest_utc_s=start - error,
            latest_utc_s=start + error,
            knots=(samples, elapsed_s),
        )

    def _error_s(self, monotonic_s: float) -> float:
        return float(np.min(self._errors + MAX_DRIFT * np.abs(self._times - monotonic_s)))


def time_runs(log_runs: Sequence[RunClock], clocks: Mapping[str, BootClock]) -> list[Timing]:
    """Date one log's runs, given in the log's order.

    Boots do not overlap, so one without anchors lies between its neighbours.
    """
    boots = [list(runs) for _, runs in groupby(log_runs, key=lambda run: run.boot_id)]
    known = [clocks.get(runs[0].boot_id) for runs in boots]
    uptimes = [max(run.end_s for run in runs) for runs in boots]

    earliest: list[float | None] = []  # when each boot began, at the earliest
    free_from: float | None = None
    for clock, uptime_s in zip(known, uptimes, strict=True):
        earliest.append(free_from)
        if clock:
            free_from = float(clock.utc_s(max(uptime_s, clock.last_anchor_s)))
        elif free_from is not None:
            free_from += uptime_s

    timings: list[Timing] = []
    next_boot = np.inf  # when the following boot began, at the latest
    for runs, clock, uptime_s, first in reversed(
        list(zip(boots, known, uptimes, earliest, strict=True))
    ):
        if clock:
            next_boot = float(clock.utc_s(0))
            timings += [clock.timing(run) for run in reversed(runs)]
            continue
        received = min(run.received_utc_s - run.start_s for run in runs)
        next_boot = min(next_boot - uptime_s, received if first is None else max(first, received))
        timings += [
            Timing(
                earliest_utc_s=None if first is None else min(first, next_boot) + run.start_s,
                latest_utc_s=next_boot + run.start_s,
            )
            for run in reversed(runs)
        ]
    return timings[::-1]
