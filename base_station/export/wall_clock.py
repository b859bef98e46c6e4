"""The local time of a dated run's samples, quickly enough to ask for every event."""

from collections.abc import Callable
from datetime import datetime, tzinfo
from functools import cache, lru_cache
from typing import Any

import numpy as np

from base_station.store.columns import Coded, Integers
from edge_runtime.i2s import RATE_HZ

_MINUTE_SAMPLES = 60 * RATE_HZ


class WallClock:
    """Within a minute a run's time is a line. Zones change and differ by quarters of an hour."""

    def __init__(self, utc_s: Callable[[Any], Any], zone: tzinfo) -> None:
        self._utc_s, self._zone = utc_s, zone
        self._line = lru_cache(maxsize=4)(self._line_of)
        self._around_seconds = lru_cache(maxsize=4)(self._text_of)

    @property
    def start(self) -> datetime:
        return datetime.fromtimestamp(self.utc_ms(0) / 1000, self._zone)

    def utc_ms(self, sample: int) -> int:
        start_ms, ms_a_sample = self._line(sample // _MINUTE_SAMPLES)
        return round(start_ms + ms_a_sample * (sample % _MINUTE_SAMPLES))

    def iso(self, sample: int) -> str:
        """Such as 2026-03-29T03:10:00.250+02:00."""
        minute, ms = divmod(self.utc_ms(sample), 60_000)
        before, after = self._around_seconds(minute)
        return f"{before}{ms / 1000:06.3f}{after}"

    def all_utc_ms(self, samples: Integers) -> Integers:
        minutes, rest = np.divmod(samples, _MINUTE_SAMPLES)
        start_ms, end_ms = (1000 * self._utc_s((minutes + n) * _MINUTE_SAMPLES) for n in (0, 1))
        return np.rint(start_ms + (end_ms - start_ms) / _MINUTE_SAMPLES * rest).astype(np.int64)

    def iso_parts(self, samples: Integers) -> tuple[Coded, ...]:
        """The texts which, put end to end, give `iso` of each sample."""
        quarters, ms = np.divmod(self.all_utc_ms(samples), 15 * 60_000)
        distinct, codes = np.unique(quarters, return_inverse=True)
        before, after = zip(*map(self._text_of, (15 * distinct).tolist()), strict=True)
        hours = [text[:-3] for text in before]
        seconds = 60 * np.array([int(text[-3:-1]) for text in before])[codes] + ms // 1000
        within_hour = Coded(_minutes_and_seconds(), seconds), Coded(_milliseconds(), ms % 1000)
        return Coded(hours, codes), *within_hour, Coded(after, codes)

    def _line_of(self, run_minute: int) -> tuple[float, float]:
        edges = np.array([run_minute, run_minute + 1]) * _MINUTE_SAMPLES
        start_ms, end_ms = (1000 * self._utc_s(edges)).tolist()
        return start_ms, (end_ms - start_ms) / _MINUTE_SAMPLES

    def _text_of(self, utc_minute: int) -> tuple[str, str]:
        text = datetime.fromtimestamp(60 * utc_minute, self._zone).isoformat()
        return text[:17], text[19:]


@cache
def _minutes_and_seconds() -> list[str]:
    return [f"{second // 60:02}:{second % 60:02}." for second in range(3600)]


@cache
def _milliseconds() -> list[str]:
    return [f"{ms:03}" for ms in range(1000)]
