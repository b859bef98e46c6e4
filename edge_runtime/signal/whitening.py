"""Undoes a sensor's colour before the spectrum is taken.

Dividing each band by its floor is not enough. A stethoscope's rumble can stand 90 dB over the
floor at 1 kHz, and leaks into every band of a short frame. Its resonances also ring on after each
click. So each stretch of sound first passes the inverse of its own floor: a linear predictor
fitted to that floor, which is of minimum phase as a physical sensor is. The predictor is folded
into the DFT matrix, so it costs little more than the spectrum alone.
"""

import math
from functools import cache
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_runtime.i2s import Floats
from edge_runtime.signal.features import noise_floor

_FIT_FRAME_S = 0.064
_FIT_FRAMES = 32  # spread over the stretch
_KAISER_BETA = 14  # Side lobes at -106 dB keep the rumble where it is.
_FLOOR_RANGE_DB = 100
_SILENCE = 3e-11  # far under the power that rounding to 18 bits leaves in a bin


class Whitening(BaseModel):
    """Filter `k` is fitted to `fit_frames` from frame `k * step_frames`.

    It serves those that no earlier filter served. Set both to a detector's window and the step
    between its windows, and the detector waits no longer for its frames. At a stream's end, less
    than half of `fit_frames` gets no filter of its own, and keeps the last one.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    fit_frames: int = Field(ge=1, le=2000)
    step_frames: int = Field(ge=1)
    order: int = Field(default=24, ge=1, le=64)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.step_frames > self.fit_frames:
            raise ValueError("step_frames <= fit_frames must hold")
        return self


def floor_predictors(audio: Floats, rate_hz: int, order: int) -> np.ndarray:
    """For [channels, samples], the [channels, order + 1] taps that make each floor white."""
    size = max(round(_FIT_FRAME_S * rate_hz), 4 * order)
    if audio.shape[1] < size:
        return np.eye(1, order + 1).repeat(len(audio), axis=0)
    hop = max(size // 4, math.ceil(audio.shape[1] / _FIT_FRAMES))
    frames = sliding_window_view(audio, size, axis=1)[:, ::hop]
    window = _fit_window(size)
    # Taking out the weighted mean leaves nothing of the microphone's offset.
    spectra = np.fft.rfft((frames - (frames @ window)[..., None] / window.sum()) * window)
    power = np.square(spectra.real) + np.square(spectra.imag)
    floor = noise_floor(power, _SILENCE, _FLOOR_RANGE_DB, stride=1)
    floor[:, 0] = floor[:, 1]
    correlation = np.fft.irfft(floor.astype(np.float64))
    lags = np.arange(order)
    normal_equations = correlation[:, np.abs(lags[:, None] - lags)]
    prediction = np.linalg.solve(normal_equations, correlation[:, 1 : order + 1, None])[..., 0]
    return np.hstack([np.ones((len(audio), 1)), -prediction])


@cache
def _fit_window(size: int) -> Floats:
    return np.kaiser(size, _KAISER_BETA).astype(np.float32)
