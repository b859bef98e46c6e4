"""Finds stretches of sound from the energy in the wavelet details between 125 and 1000 Hz."""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import BaseModel, ConfigDict, Field

from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.features import noise_floor
from edge_runtime.signal.sliding import SlidingProduct

RATE_HZ = BELT_AUDIO.rate_hz
_LEVELS = (3, 4, 5)  # At 8 kHz: 500-1000, 250-500 and 125-250 Hz.
_RECENT_WINDOWS = 10
_SILENCE = 1e-11  # mean square; about the rounding noise of a 16-bit file in these bands
_WHITENED_SILENCE = 1e-14  # Whitening can bring a floor down to the rounding of I2S words.


class WaveletSpec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    scaling_filter: tuple[float, ...] = Field(min_length=4, max_length=40)  # the symlet's taps
    hop_samples: int = Field(ge=32, le=512, multiple_of=32)  # A window is two hops long.
    # A sound starts above epsilon * (mean of the last ten windows) + alpha * (noise floor).
    epsilon: float = Field(ge=0)
    alpha: float = Field(gt=0)
    # It reaches as far as windows stay this many floors high and within `range_db` of its peak.
    edge_floors: float = Field(gt=1)
    range_db: float = Field(gt=0, le=100)
    merge_gap_s: float = Field(ge=0.1, le=1)  # closer bursts are one sound
    max_swallow_s: float = Field(gt=0, le=3)
    whitened: bool = False  # The sound first passes the inverse of its own floor.

    @property
    def gap_windows(self) -> int:
        return round(self.merge_gap_s * RATE_HZ / self.hop_samples)


def window_energy(spec: WaveletSpec, audio: Floats) -> Floats:
    """The mean square of one channel's details, in half-overlapping windows around each hop."""
    matrix, lead = _detail_matrix(spec.scaling_filter, spec.hop_samples)
    product = SlidingProduct(matrix, spec.hop_samples, 1, lead)
    details = np.concatenate([product.feed(audio[None])[0], product.flush()[0]])
    # The transform is orthonormal, so this is the energy of the signal rebuilt from the details.
    halves = np.einsum("ij,ij->i", details, details) / (2 * spec.hop_samples)
    return halves + np.append(halves[1:], halves[-1:])


def energy_floor(spec: WaveletSpec, energy: Floats) -> float:
    return noise_floor(energy[:, None], _WHITENED_SILENCE if spec.whitened else _SILENCE)[0]


def find_sounds(spec: WaveletSpec, energy: Floats, first: int = 0) -> list[tuple[int, int, bool]]:
    """Each sound from window `first` on: its start, its end, and whether it rose suddenly."""
    floor = energy_floor(spec, energy)
    before = np.concatenate([np.full(_RECENT_WINDOWS, floor), energy[:-1]])
    recent = np.convolve(before, np.full(_RECENT_WINDOWS, 1 / _RECENT_WINDOWS), "valid")
    rises = energy > spec.epsilon * recent + spec.alpha * floor

    # The second pass. Its level follows the nearby peak, so that the pulse or a breath is not
    # joined to a swallow, and a faint click after one is not a sound of its own.
    gap = spec.gap_windows
    peak = sliding_window_view(np.pad(energy, gap), 2 * gap + 1).max(axis=1)
    sounding = energy > np.maximum(spec.edge_floors * floor, peak * 10 ** (-spec.range_db / 10))
    windows = np.flatnonzero(sounding[first:]) + first
    runs = np.split(windows, np.flatnonzero(np.diff(windows) > gap) + 1)
    return [(int(run[0]), int(run[-1]) + 1, bool(rises[run].any())) for run in runs if len(run)]


@cache
def _detail_matrix(scaling_filter: tuple[float, ...], hop: int) -> tuple[np.ndarray, int]:
    """One column for each detail coefficient in a hop, and how far they reach back."""
    low = np.array(scaling_filter)
    high = low[::-1] * (-1) ** np.arange(len(low))
    placed, approximation = [], np.ones(1)
    for level in range(1, max(_LEVELS) + 1):
        spacing = 2 ** (level - 1)
        if level in _LEVELS:
            wavelet = np.convolve(approximation, _spaced(high, spacing))
            centre = round(np.arange(len(wavelet)) @ wavelet**2)
            # These make up the first half of a window, which starts half a hop early.
            for at in range(spacing - hop // 2, spacing + hop - hop // 2, 2 * spacing):
                placed.append((at - centre, wavelet))
        approximation = np.convolve(approximation, _spaced(low, spacing))
    lead = -min(start for start, _ in placed)
    length = lead + max(hop + 1, *(start + len(wavelet) for start, wavelet in placed))
    matrix = np.zeros((length, len(placed)), np.float32)
    for column, (start, wavelet) in enumerate(placed):
        matrix[lead + start :][: len(wavelet), column] = wavelet
    return matrix, lead


def _spaced(taps: np.ndarray, spacing: int) -> np.ndarray:
    spaced = np.zeros((len(taps) - 1) * spacing + 1)
    spaced[::spacing] = taps
    return spaced
