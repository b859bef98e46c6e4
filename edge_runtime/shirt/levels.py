"""A microphone's level and floor, against its full-scale sine."""

from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.i2s import Floats
from edge_runtime.shirt.bands import SPEC

_FLOOR_STRIDE, _FLOOR_QUANTILE = 4, 0.2
_GLANCE_STRIDE = 16
_UNIT_BAND_POWER_DBFS = float(SPEC.level_dbfs(np.ones(1)))


class ChannelReading(NamedTuple):
    """How one microphone is doing now."""

    level_dbfs: float  # in the last second
    floor_dbfs: float
    on_skin: bool | None  # None before the first verdict, and where contact is not judged
    state: str  # `USABLE`, or one of `CHANNEL_FAULTS`


def level_dbfs(audio: Floats) -> list[float]:
    """Each channel's level without its offset."""
    centred = audio - audio.sum(axis=1, keepdims=True) / audio.shape[1]
    return mean_square_dbfs(np.vecdot(centred, centred) / audio.shape[1]).tolist()


def mean_square_dbfs(mean_square: np.ndarray) -> np.ndarray:
    return _decibels(mean_square * (2 * i2s.HEADROOM**2))


def floor_dbfs(power: Floats) -> list[float]:
    """The level, in the bands given, that each channel hardly ever falls under."""
    ranked = power[:, ::_FLOOR_STRIDE] @ np.ones(power.shape[2], np.float32)
    ranked.sort(axis=1)
    floors = ranked[:, int(ranked.shape[1] * _FLOOR_QUANTILE)]
    return (_decibels(floors) + _UNIT_BAND_POWER_DBFS).tolist()


def may_have_floor_over(limit_dbfs: float, power: Floats) -> bool:
    """A quick look at some seconds: such a floor would be in most frames of one of them."""
    sampled = power[:, ::_GLANCE_STRIDE].sum(axis=2)
    return np.count_nonzero(sampled > 10 ** ((limit_dbfs - _UNIT_BAND_POWER_DBFS) / 10)) > 1


def _decibels(power: np.ndarray) -> np.ndarray:
    return 10 * np.log10(power + 1e-15)
