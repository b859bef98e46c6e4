"""Scales a window of band powers into a network's input."""

from collections.abc import Sequence
from functools import cache
from typing import Literal, Self

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_runtime.i2s import Floats

_FLOOR_QUANTILE = 0.3
_MIN_SOUNDING_FRAMES = 25  # of those that are looked at
_OVER_FLOOR_LIMITS = (-2.5, 13.5)  # natural-log units; a bounded input quantizes finely
_OVER_LEVEL_LIMITS = (-6.0, 14.0)


class Scaling(BaseModel):
    """`(ln(power + log_offset) - reference + shift) / divisor`."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    log_offset: float = Field(gt=0)
    # "floor": each band's noise floor in the window. With whitening, sensor colour drops out.
    # "standard": the window's mean, also dividing by its standard deviation.
    # "level": the floor's mean over the bands, so gain drops out but spectral tilt stays.
    reference: Literal["none", "floor", "level", "standard"] = "none"
    shift: float = 0.0
    divisor: float = Field(default=1.0, gt=0)
    # Extra columns that hold the outline of the floor, which "floor" takes out of the bands.
    # With them a network can tell a resonance from a click that a muffled sensor has shaped.
    floor_columns: int = Field(default=0, ge=0, le=64)
    # No band's floor lies further under the highest. Under a real stethoscope's rumble, which is
    # heard only through `SpectrumSpec.whitening`, it lies up to 100 dB lower.
    floor_range_db: float = Field(default=60, gt=0, le=200)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.floor_columns and self.reference != "floor":
            raise ValueError('floor_columns needs reference = "floor"')
        return self

    def floor_of(self, power: Floats) -> Floats:
        return noise_floor(power, self.log_offset, self.floor_range_db)


def scale(power: Floats, scaling: Scaling, floor: Floats | None = None) -> Floats:
    """Turn [..., frames, bands] into [..., frames, bands + floor_columns].

    A caller that has the floor already may pass it.
    """
    features = power + np.float32(scaling.log_offset)
    np.log(features, out=features)
    if scaling.reference == "standard":
        features -= features.mean(axis=(-2, -1), keepdims=True)
        features /= np.maximum(features.std(axis=(-2, -1), keepdims=True), 1e-3)
    elif scaling.reference != "none":
        floor = scaling.floor_of(power) if floor is None else floor
        log_floor = np.log(floor)[..., None, :]
        level = log_floor.sum(axis=-1, keepdims=True) / power.shape[-1]
        if scaling.reference == "level":
            features -= level
            features.clip(*_OVER_LEVEL_LIMITS, out=features)
        else:
            features = _over_floor(features, log_floor, level, scaling.floor_columns)
    if scaling.shift:
        features += scaling.shift
    features *= 1 / scaling.divisor
    return features


def _over_floor(log_power: Floats, log_floor: Floats, level: Floats, columns: int) -> Floats:
    """Followed by the floor's shape without its level, placed within the same limits."""
    if not columns:
        log_power -= log_floor
        return log_power.clip(*_OVER_FLOOR_LIMITS, out=log_power)
    bands = log_power.shape[-1]
    features = np.empty((*log_power.shape[:-1], bands + columns), np.float32)
    np.subtract(log_power, log_floor, out=features[..., :bands])
    picked = [(2 * column + 1) * bands // (2 * columns) for column in range(columns)]
    features[..., bands:] = (log_floor[..., picked] - level) / 2 + 2
    return features.clip(*_OVER_FLOOR_LIMITS, out=features)


def prominence_db(over_floor: Floats) -> Floats:
    """From [..., bands] of power over the floor, the mean of the best fifth of neighbouring bands.

    That is about an octave. One band alone would follow the chance of its floor.
    """
    return 10 * np.log10(np.maximum((over_floor @ _octave_means(over_floor.shape[-1])).max(-1), 1))


def rises(power: Floats, floor: Floats, least_db: Sequence[float]) -> np.ndarray:
    """Which of [..., frames, bands] stand over the floor by each band's `least_db`, in some octave.

    A frame is summed with its two neighbours, so it hardly matters where the frames fall.
    """
    needed = floor * 10 ** (np.array(least_db, np.float32) / 10)
    octaves = (_octave_means(len(least_db)).T / needed[..., None, :]) @ power.mT
    summed = octaves.copy()
    summed[..., 1:] += octaves[..., :-1]
    summed[..., :-1] += octaves[..., 1:]
    return summed.max(axis=-2) >= 1


@cache
def _octave_means(bands: int) -> Floats:
    width = max(1, round(bands / 5))
    offsets = np.arange(bands)[:, None] - np.arange(bands - width + 1)
    return (((offsets >= 0) & (offsets < width)) / width).astype(np.float32)


def noise_floor(power: Floats, silence: float, range_db: float = 60, stride: int = 4) -> Floats:
    """The steady power in each band of [..., frames, bands], judged on every `stride`th frame."""
    ranked = power[..., ::stride, :].mT.copy()
    ranked.sort()
    count = ranked.shape[-1]
    floor = ranked[..., int(count * _FLOOR_QUANTILE)]
    # Digital silence is not the background, unless there is hardly anything else.
    if ranked[..., 0].max(axis=-1).min() < silence:
        silent = np.count_nonzero(ranked.max(axis=-2, keepdims=True) < silence, -1, keepdims=True)
        min_sounding = min(_MIN_SOUNDING_FRAMES, count / 5)
        silent[count - silent < min_sounding] = 0
        rank = silent + ((count - silent) * _FLOOR_QUANTILE).astype(int)
        floor = np.take_along_axis(ranked, rank, axis=-1)[..., 0]
    lowest = floor.max(axis=-1, keepdims=True) * np.float32(10 ** (-range_db / 10))
    return np.maximum(floor, lowest) + np.float32(silence)
