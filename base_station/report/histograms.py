"""How long bowel sounds last, how high they are, and how soon the next one follows."""

from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from base_station.report.hearing import Hearing
from base_station.report.timelines import Shape
from base_station.report.units import duration, hertz


class Histogram(NamedTuple):
    title: str
    summary: str
    shapes: list[Shape]
    ticks: list[tuple[float, str]]
    bars: list[tuple[str, int]]  # each one's range in words, and its count


def bowel_histograms(hearing: Hearing) -> list[Histogram]:
    events = hearing.by_task["bowel"].events
    intervals = np.concatenate([t.intervals_s for t in hearing.by_microphone["bowel"].values()])
    # Bins of a whole octave are no narrower than the 10 ms grid that onsets lie on.
    return [
        _histogram(
            "Duration", events["duration_s"], duration, lowest=0.0075, bins=10, ticks=(0.01, 0.1, 1)
        ),
        _histogram(
            "Peak frequency",
            events["peak_hz"],
            hertz,
            lowest=55,
            bins=16,
            per_octave=3,
            ticks=(100, 300, 1000),
        ),
        _histogram(
            "Time to the next", intervals, duration, lowest=0.075, bins=14, ticks=(0.1, 1, 10, 300)
        ),
    ]


def _histogram(
    title: str,
    values: np.ndarray,
    unit: Callable[[float], str],
    *,
    lowest: float,
    bins: int,
    ticks: tuple[float, ...],
    per_octave: int = 1,
) -> Histogram:
    """On a logarithmic axis. The outer bins also hold what lies beyond them."""

    def share(value: np.ndarray | float) -> np.ndarray:
        return np.log2(np.maximum(value, lowest) / lowest) * per_octave / bins

    counts, edges = np.histogram(np.minimum(share(values), 1), bins, (0, 1))
    limits = [unit(lowest * 2 ** (number / per_octave)) for number in range(1, bins)]
    between = (f"{low} to {high}" for low, high in pairwise(limits))
    ranges = [f"under {limits[0]}", *between, f"{limits[-1]} or more"]
    shapes, bars = [], []
    for left, words, count in zip(edges, ranges, counts.tolist(), strict=False):
        if count:
            hint = f"{words}: {count:,}"
            shapes.append(Shape(left, 0.92 / bins, 0, count / counts.max(), "bowel", hint))
            bars.append((words, count))
    summary = "none to measure"
    if len(values):
        low, median, high = map(unit, np.percentile(values, [25, 50, 75]))
        summary = f"median {median}, middle half {low} to {high}"
    named_ticks = [(float(share(at)), unit(at)) for at in ticks]
    return Histogram(title, summary, shapes, named_ticks, bars)
