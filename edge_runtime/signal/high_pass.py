"""A streaming Butterworth high-pass filter. It goes through the FFT, so a belt needs no SciPy."""

import math
from functools import lru_cache

import numpy as np

from edge_runtime.i2s import Floats

_FORGOTTEN = 1e-9  # what is left of the filter's slowest ringing at the end of its memory
_MIN_FFT_SAMPLES = 2**14


class HighPass:
    def __init__(self, cutoff_hz: float, rate_hz: int, order: int) -> None:
        self._cutoff = math.tan(math.pi * cutoff_hz / rate_hz)  # as the bilinear transform warps it
        self._order = order
        analog = self._cutoff * _unit_poles(order)
        slowest = np.abs((1 + analog) / (1 - analog)).max(initial=0.5)
        self._memory_samples = math.ceil(math.log(_FORGOTTEN) / math.log(slowest))
        self._history: np.ndarray | None = None

    def feed(self, audio: Floats) -> Floats:
        """Filter [channels, samples]."""
        if not audio.shape[1]:
            return audio
        memory = self._memory_samples
        if self._history is None:  # Start settled, or a DC offset would ring like a knock.
            self._history = audio[:, :1].repeat(memory, axis=1).astype(np.float64)
        known = np.concatenate([self._history, audio], axis=1)
        self._history = known[:, -memory:]
        size = max(_MIN_FFT_SAMPLES, 1 << (known.shape[1] - 1).bit_length())
        response = _response(self._cutoff, self._order, size)
        filtered = np.fft.irfft(np.fft.rfft(known, size) * response)
        return filtered[:, memory : known.shape[1]].astype(np.float32)


def _unit_poles(order: int) -> np.ndarray:
    return np.exp(1j * np.pi * (2 * np.arange(order) + order + 1) / (2 * order))


@lru_cache(maxsize=8)
def _response(cutoff: float, order: int, size: int) -> np.ndarray:
    s = 1j * np.tan(np.pi * np.fft.rfftfreq(size))[:, None]
    return np.prod(s / (s - cutoff * _unit_poles(order)), axis=1)
