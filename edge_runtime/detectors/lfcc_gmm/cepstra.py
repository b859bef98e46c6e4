"""A segment's cepstral coefficients, with their deltas and delta-deltas."""

from functools import cache

import numpy as np

from edge_runtime.i2s import Floats

COEFFICIENTS = 14
FEATURES = 3 * COEFFICIENTS
_DEPTH = 1e-4  # Bands more than 40 dB under the peak tell of the recorder, not of the sound.
_SOUNDING = 1e-2  # Frames more than 20 dB under the peak are the pauses between bursts.


def cepstral_features(power: Floats) -> Floats:
    """[sounding frames, 42] from a segment's [frames, bands]. Gain drops out."""
    relative = power / max(power.max(), np.float32(1e-20))
    cepstra = np.log(relative + np.float32(_DEPTH)) @ _cosines(power.shape[1])
    deltas = _slope(cepstra)
    loudness = relative.sum(axis=1)
    return np.hstack([cepstra, deltas, _slope(deltas)])[loudness >= _SOUNDING * loudness.max()]


def _slope(frames: Floats) -> Floats:
    held = np.concatenate([frames[:1], frames, frames[-1:]])
    return (held[2:] - held[:-2]) * np.float32(0.5)


@cache
def _cosines(bands: int) -> Floats:
    angles = np.outer(np.arange(bands) + 0.5, np.arange(COEFFICIENTS)) * np.pi / bands
    return (np.cos(angles) * np.sqrt(2 / bands)).astype(np.float32)
