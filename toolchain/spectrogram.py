"""A piece of a recording as people look at it: each band's level over its own floor.

Body sounds are faint, and a sensor's floor can fall by 80 dB across the picture, so plain levels
would show the sensor alone.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from edge_runtime.i2s import Floats
from edge_runtime.sources.recording import FileRecording

BANDS = 48
FRAME_S, HOP_S = 0.032, 0.0125
SHOWN_DB = (3.0, 45.0)  # over the floor, from the darkest colour to the brightest
_RATES_HZ = (2000, 4000, 8000)
_LOW_HZ, _KNEE_HZ = 50, 250  # Bands are even below the knee, and logarithmic above it.
_CONTEXT_S = 1.0  # on each side, from which the floor is taken
_FLOOR_QUANTILE = 0.3
_SILENCE = 1e-16


class Excerpt(NamedTuple):
    """It reaches past the time that was asked for."""

    audio: Floats  # [channels, samples]
    rate_hz: int
    start_s: int

    def sample_at(self, time_s: float) -> int:
        return min(max(round((time_s - self.start_s) * self.rate_hz), 0), self.audio.shape[1])


def shown_rate_hz(recording: FileRecording) -> int:
    return next((rate for rate in _RATES_HZ if rate >= recording.rate_hz), _RATES_HZ[-1])


def read_excerpt(
    recording: FileRecording,
    channels: Sequence[int],
    start_s: float,
    end_s: float,
    rate_hz: int | None = None,
) -> Excerpt:
    first_s = max(0, math.floor(start_s - _CONTEXT_S))
    missing = (math.ceil(end_s + _CONTEXT_S) - first_s) * recording.rate_hz
    columns, blocks = [channel - 1 for channel in channels], []
    for block in recording.blocks(first_s):
        blocks.append(block[:missing].take(columns, axis=1))
        if (missing := missing - len(block)) <= 0:
            break
    audio = np.concatenate(blocks or [np.zeros((1, len(columns)), np.float32)])
    audio -= audio.mean(axis=0)  # The resampler would turn a microphone's offset into a click.
    rate_hz = rate_hz or shown_rate_hz(recording)
    if rate_hz != recording.rate_hz:
        audio = soxr.resample(audio, recording.rate_hz, rate_hz)
    return Excerpt(np.ascontiguousarray(audio.T), rate_hz, first_s)


def spectrogram_db(excerpt: Excerpt, start_s: float, end_s: float, columns: int) -> Floats:
    """[channels, columns, bands] over the floor. A column shows the loudest of its frames."""
    length = frame_samples(excerpt.rate_hz)
    padded = np.pad(excerpt.audio, ((0, 0), (length // 2, length // 2 + 1)), "edge")
    frames = sliding_window_view(np.diff(padded), length, axis=1)
    floor = floor_db(band_levels_db(frames[:, ::length], excerpt.rate_hz))
    per_column = math.ceil((end_s - start_s) / columns / HOP_S)
    count = columns * per_column
    times_s = start_s - excerpt.start_s + (np.arange(count) + 0.5) * (end_s - start_s) / count
    chosen = (times_s * excerpt.rate_hz).astype(int).clip(0, frames.shape[1] - 1)
    levels = band_levels_db(frames[:, chosen], excerpt.rate_hz)
    return levels.reshape(len(levels), columns, per_column, BANDS).max(axis=2) - floor


def band_levels_db(frames: Floats, rate_hz: int) -> Floats:
    """From [..., samples] of the sound's differences, whose rumble leaks less than its own."""
    window, bank = _window_and_bank(rate_hz)
    spectrum = np.fft.rfft(frames * window)
    power = np.square(spectrum.real) + np.square(spectrum.imag)
    return 10 * np.log10(power @ bank + np.float32(_SILENCE))


def floor_db(levels_db: np.ndarray) -> np.ndarray:
    """Of [channels, columns, bands], for each channel and band."""
    rank = int(_FLOOR_QUANTILE * levels_db.shape[1])
    return np.partition(levels_db, rank, axis=1)[:, rank : rank + 1]


def brightness(over_floor_db: np.ndarray) -> np.ndarray:
    darkest, brightest = SHOWN_DB
    return ((over_floor_db - darkest) * (255 / (brightest - darkest))).clip(0, 255).astype(np.uint8)


def frame_samples(rate_hz: int) -> int:
    return round(FRAME_S * rate_hz)


def band_centres_hz(rate_hz: int) -> np.ndarray:
    return np.geomspace(_LOW_HZ + _KNEE_HZ, 0.47 * rate_hz + _KNEE_HZ, BANDS) - _KNEE_HZ


@cache
def _window_and_bank(rate_hz: int) -> tuple[Floats, Floats]:
    length, centres_hz = frame_samples(rate_hz), band_centres_hz(rate_hz)
    bins_hz = np.fft.rfftfreq(length, 1 / rate_hz)[:, None]
    widths_hz = np.maximum(np.gradient(centres_hz), 1 / FRAME_S)
    bank = (1 - np.abs(bins_hz - centres_hz) / widths_hz).clip(0)
    # Each band gets back what taking differences cost it.
    bank /= bank.sum(axis=0) * np.square(2 * np.sin(np.pi * centres_hz / rate_hz))
    window = np.hanning(length + 1)[:-1]
    return (window / window.sum()).astype(np.float32), bank.astype(np.float32)
