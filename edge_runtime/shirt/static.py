"""Finds periodic static: clicks that keep time like a clock, as no gut or throat does.

It goes by the sound and not by events, since the models ignore some rhythms and not others.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from edge_runtime.i2s import RATE_HZ, Floats
from edge_runtime.shirt.bands import FRAME_SAMPLES, SPEC

# From 420 Hz, where a heartbeat hardly reaches the neck or the abdomen.
_HIGH_BANDS = (np.arange(SPEC.bands) >= 2).astype(np.float32)
_OVER_FLOOR, _OF_LOUDEST, _OVER_OTHERS = 20, 0.2, 8  # power ratios that a click must exceed
_IN_A_ROW = 10
_TOLERANCE = 0.02 * RATE_HZ
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.2 * RATE_HZ, 1.6 * RATE_HZ
_HOLD = 10 * RATE_HZ  # A louder sound may hide a click, and the row then has to begin again.


class StaticFinder:
    """Times are samples."""

    def __init__(self) -> None:
        self._onsets: dict[int, list[int]] = defaultdict(list)
        self.spans: dict[int, tuple[int, int]] = {}  # by channel, its latest static

    def hear(self, power: Floats, start: int, channels: Iterable[int]) -> None:
        """Take a block of the shirt's [channels, frames, bands] that begins at `start`."""
        level = power @ _HIGH_BANDS
        floor = np.sort(level[:, ::8], axis=1)[:, level.shape[1] // 16]
        least = np.maximum(_OVER_FLOOR * floor, _OF_LOUDEST * level.max(axis=1))
        # A clock in the room ticks on every microphone, and is no fault of theirs.
        others = (level.sum(axis=0) - level) / max(1, len(level) - 1)
        loud = level > np.maximum(least[:, None], _OVER_OTHERS * others)
        rows, frames = (loud[:, 1:] & ~loud[:, :-1]).nonzero()
        onsets = start + (frames + 1) * FRAME_SAMPLES
        self.hear_onsets({channel: onsets[rows == channel - 1].tolist() for channel in channels})

    def hear_onsets(self, by_channel: Mapping[int, list[int]]) -> None:
        for channel, new in by_channel.items():
            if not new:
                continue
            oldest = min(new) - _IN_A_ROW * _LONGEST_PERIOD
            earlier = self._onsets[channel]
            onsets = self._onsets[channel] = sorted(earlier[bisect_left(earlier, oldest) :] + new)
            for index in range(bisect_left(onsets, min(new)), len(onsets)):
                if (start := _start_of_row(onsets, index)) is not None:
                    first, end = self.spans.get(channel, (start, start))
                    first = first if start <= end else start
                    self.spans[channel] = first, onsets[index] + _HOLD


def _start_of_row(onsets: Sequence[int], last: int) -> int | None:
    """The first of `_IN_A_ROW` evenly spaced onsets that end at `last`, with others between."""
    end = onsets[last]
    for before in range(last - 1, _IN_A_ROW - 3, -1):
        start = onsets[before]
        if end - start > _LONGEST_PERIOD:
            break
        if end - start < _SHORTEST_PERIOD:
            continue
        for periods in range(1, _IN_A_ROW - 1):
            due = start - (end - start) / periods
            start = onsets[bisect_left(onsets, due - _TOLERANCE)]
            if start > due + _TOLERANCE:
                break
        else:
            return start
    return None
