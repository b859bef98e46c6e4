"""The local time of a dated run's samples, for one sample or for many."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import cache
from typing import Any

import numpy as np

from base_station.store.columns import Coded, Integers
from edge_runtime.i2s import RATE_HZ

_MINUTE_SAMPLES = 60 * RATE_HZ
_QUARTER_S = 15 * 60
_OFFSET_IN_ISO = slice(len("2026-03-29T03:10:00"), None)


class WallClock:
    """Within a minute a run's time is a line. Zones change and differ by quarters of an hour."""

    def __init__(self, utc_s: Callable[[Any], Any], zone: tzinfo) -> None:
        self._utc_s, self._zone = utc_s, zone

    def utc_ms(self, samples: int | Integers) -> Any:
        minutes, rest = np.divmod(samples, _MINUTE_SAMPLES)
        start_ms, end_ms = 1000 * self._utc_s(np.array([minutes, minutes + 1]) * _MINUTE_SAMPLES)
        return np.rint(start_ms + (end_ms - start_ms) / _MINUTE_SAMPLES * rest).astype(np.int64)

    def local(self, sample: int) -> datetime:
        return datetime.fromtimestamp(self.utc_ms(sample) / 1000, self._zone)

    def iso(self, sample: int) -> str:
        """Such as 2026-03-29T03:10:00.250+02:00."""
        return self.local(sample).isoformat(timespec="milliseconds")

    def iso_parts(self, samples: Integers) -> tuple[Coded, ...]:
        """The texts which, put end to end, give `iso` of each sample."""
        quarters, ms = np.divmod(self.utc_ms(samples), 1000 * _QUARTER_S)
        distinct, codes = np.unique(quarters, return_inverse=True)
        starts = [datetime.fromtimestamp(n * _QUARTER_S, self._zone) for n in distinct.tolist()]
        second_of_hour = np.array([60 * start.minute for start in starts])[codes] + ms // 1000
        return (
            Coded([f"{start.date()}T{start.hour:02}:" for start in starts], codes),
            Coded(_minutes_and_seconds(), second_of_hour),
            Coded(_milliseconds(), ms % 1000),
            Coded([start.isoformat()[_OFFSET_IN_ISO] for start in starts], codes),
        )


@cache
def _minutes_and_seconds() -> list[str]:
    return [f"{second // 60:02}:{second % 60:02}." for second in range(3600)]


@cache
def _milliseconds() -> list[str]:
    return [f"{ms:03}" for ms in range(1000)]
