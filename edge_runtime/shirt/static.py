"""Finds periodic static: events that keep time like a clock, as no gut or throat does."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence

from edge_runtime.i2s import RATE_HZ
from edge_runtime.log.records import Event

_IN_A_ROW = 10
_TOLERANCE = 0.02 * RATE_HZ
_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.2 * RATE_HZ, 1.6 * RATE_HZ
_HOLD = 10 * RATE_HZ  # A model may miss a click, and the row then has to begin again.


class StaticFinder:
    """Times are samples."""

    def __init__(self) -> None:
        self._onsets: dict[int, list[int]] = defaultdict(list)
        self.spans: dict[int, tuple[int, int]] = {}  # by channel, its latest static

    def hear(self, events: Iterable[Event]) -> None:
        fresh = defaultdict(list)
        for event in events:
            fresh[event.channel].append(event.start_sample)
        for channel, new in fresh.items():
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
