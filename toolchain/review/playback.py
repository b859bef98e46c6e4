"""Sound that a laptop's speaker can carry, and a waveform that is more than rumble."""

import math

import numpy as np

from edge_runtime.i2s import Floats
from toolchain.spectrogram import Excerpt

RATE_HZ = 16_000
_RUMBLE_HZ = 80
_BACKGROUND_RMS = 0.01  # So a sound is as loud as it is prominent.
_HIGHEST_PEAK = 0.8
_FFT_STEP = 4096  # Its multiples transform quickly.
_FADE_S, _FRAME_S, _EDGE_S = 0.01, 0.02, 0.1


def for_listening(excerpt: Excerpt, start_s: float, end_s: float, shift_hz: float) -> Floats:
    """The first channel with every frequency raised by `shift_hz`, which keeps its timing."""
    spectrum, length, edge = _spectrum_without_rumble(excerpt.audio[:1], excerpt.rate_hz)
    bins = min(round(shift_hz * length / excerpt.rate_hz), spectrum.shape[1])
    shifted = np.pad(spectrum[0], (bins, 0))[: spectrum.shape[1]]
    whole = np.fft.irfft(shifted, length)[edge : edge + excerpt.audio.shape[1]]
    audio = whole[excerpt.sample_at(start_s) : excerpt.sample_at(end_s)].copy()
    frame = round(_FRAME_S * excerpt.rate_hz)
    frames = np.resize(whole, (max(1, len(whole) // frame), frame))
    background = np.quantile(np.sqrt(np.square(frames).mean(axis=1)), 0.3)
    peak = np.abs(audio).max(initial=0)
    audio /= max(background / _BACKGROUND_RMS, peak / _HIGHEST_PEAK, 1e-12)
    ramp = np.arange(len(audio)) / (_FADE_S * excerpt.rate_hz)
    return (audio * np.minimum(np.minimum(ramp, ramp[::-1]), 1)).astype(np.float32)


def without_rumble(excerpt: Excerpt) -> Floats:
    spectrum, length, edge = _spectrum_without_rumble(excerpt.audio, excerpt.rate_hz)
    audio = np.fft.irfft(spectrum, length)[:, edge : edge + excerpt.audio.shape[1]]
    return audio.astype(np.float32, copy=False)


def _spectrum_without_rumble(audio: Floats, rate_hz: int) -> tuple[np.ndarray, int, int]:
    """With the transform's length, and where the sound starts in it."""
    edge = round(_EDGE_S * rate_hz)
    padded = np.pad(audio, ((0, 0), (edge, edge)), "reflect", reflect_type="odd")
    length = _FFT_STEP * math.ceil(padded.shape[1] / _FFT_STEP)
    hz = np.fft.rfftfreq(length, 1 / rate_hz).astype(np.float32)
    gain = 1 - 1 / (1 + (hz / _RUMBLE_HZ) ** 4)
    return np.fft.rfft(padded, length) * gain, length, edge
