"""What a microphone on the trunk hears besides the sounds we look for. Peaks are near 1."""

import numpy as np
from numpy.random import Generator
from scipy import fft

from edge_runtime.i2s import Floats
from toolchain.simulate.bowel import burst
from toolchain.simulate.shapes import (
    add_at,
    band_noise,
    butterworth,
    filtered,
    log_uniform,
    mixed,
    rms,
    wander,
)


def heartbeat(rng: Generator, samples: int, rate_hz: int, bpm: float | None = None) -> Floats:
    """First and second heart sounds: low, with a gradual rise, and nearly alike each beat."""
    period_s = 60 / (bpm or rng.uniform(48, 130))
    first = _heart_sound(rng, rate_hz, rng.uniform(30, 75), rng.uniform(0.08, 0.14))
    second = _heart_sound(rng, rate_hz, rng.uniform(45, 110), rng.uniform(0.05, 0.1))
    return _beating(rng, samples, rate_hz, period_s, first, second * log_uniform(rng, 0.4, 1.3))


def sharp_heartbeat(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Valves that click as bowel sounds do, as on the chest, and at times a murmur."""
    period_s, hz = 60 / rng.uniform(45, 140), log_uniform(rng, 60, 500)
    first, second = (
        mixed(
            burst(rng, rate_hz, hz * rng.lognormal(0, 0.25)).audio * log_uniform(rng, 0.2, 1),
            _heart_sound(rng, rate_hz, rng.uniform(30, 100), rng.uniform(0.05, 0.12))
            * log_uniform(rng, 0.05, 2),
        )
        for _ in range(2)
    )
    if rng.random() < 0.3:
        length = int(rng.uniform(0.15, 0.3) * rate_hz)
        murmur = band_noise(rng, length, rate_hz, 60, log_uniform(rng, 200, 900))
        first = mixed(first, murmur * np.hanning(length) * log_uniform(rng, 0.03, 0.5))
    return _beating(rng, samples, rate_hz, period_s, first, second)


def _beating(
    rng: Generator, samples: int, rate_hz: int, period_s: float, first: Floats, second: Floats
) -> Floats:
    systole_s = 0.33 * period_s**0.55
    audio = np.zeros(samples, np.float32)
    beat_s, breath = -rng.uniform(0, period_s), rng.uniform(0, 2 * np.pi)
    while beat_s * rate_hz < samples:
        for sound, at_s in (first, beat_s), (second, beat_s + systole_s):
            add_at(audio, sound * rng.lognormal(0, 0.15), round(at_s * rate_hz))
        beat_s += period_s * (1 + 0.04 * np.sin(1.5 * beat_s + breath) + rng.normal(0, 0.01))
    return audio


def _heart_sound(rng: Generator, rate_hz: int, hz: float, duration_s: float) -> Floats:
    phase = np.linspace(0, 1, int(duration_s * rate_hz))
    wave = sum(
        weight * np.sin(2 * np.pi * (hz * ratio * duration_s * phase + rng.random()))
        for ratio, weight in [(1, 1), (1.6, 0.5), (2.3, 0.2), (3.1, rng.uniform(0, 0.08))]
    )
    return (wave * np.sin(np.pi * phase**0.7) ** 3).astype(np.float32)


def breathing(rng: Generator, samples: int, rate_hz: int) -> Floats:
    hiss = band_noise(rng, samples, rate_hz, rng.uniform(60, 200), log_uniform(rng, 300, 1800))
    radians = 2 * np.pi / (rng.uniform(2.5, 6) * rate_hz) * np.arange(samples, dtype=np.float32)
    flow = np.sin(radians + rng.uniform(0, 7) + 0.4 * wander(rng, samples, samples / rate_hz / 2))
    return hiss * flow**2 * np.where(flow > 0, np.float32(1), np.float32(rng.uniform(0.1, 0.9)))


def cloth(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Rustles: uneven broadband noise that swells and fades."""
    audio = np.zeros(samples, np.float32)
    for _ in range(1 + rng.poisson(samples / rate_hz * log_uniform(rng, 0.05, 0.6))):
        length = int(log_uniform(rng, 0.15, 2) * rate_hz)
        noise = band_noise(
            rng, length, rate_hz, log_uniform(rng, 30, 500), log_uniform(rng, 700, 5000)
        )
        grain = wander(rng, length, length / rate_hz * log_uniform(rng, 8, 120))
        swell = np.hanning(length) * np.exp(rng.uniform(0.1, 0.6) * grain)
        rustle = noise * swell * log_uniform(rng, 0.1, 1)
        add_at(audio, rustle, int(rng.integers(-length // 2, samples)))
    return audio


def stethoscope_floor(recording: Floats) -> Floats:
    """A real recording's steady part: every beat, rub and bowel sound is cut down to it."""
    size = 256
    window = np.sqrt(np.hanning(size + 1)[:-1]).astype(np.float32)
    padded = np.pad(recording, (size, 2 * size), "reflect")
    spectra = fft.rfft(
        np.lib.stride_tricks.sliding_window_view(padded, size)[:: size // 2] * window
    )
    heights = np.abs(spectra) + 1e-20
    spectra *= np.minimum(1, 2.2 * np.median(heights[::4], axis=0) / heights)
    # Fresh phases spread what is left of a click over its frame.
    spectra *= np.random.default_rng(0).choice(np.array([1, -1, 1j, -1j], "F"), spectra.shape)
    halves = (fft.irfft(spectra) * window).reshape(-1, 2, size // 2)
    audio = (halves[1:, 0] + halves[:-1, 1]).ravel()[size // 2 :][: len(recording)]
    return audio / np.float32(rms(audio))


def movement(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Sway and thuds below 60 Hz."""
    low_pass = butterworth("lowpass", log_uniform(rng, 6, 50), rate_hz, rng.choice([2, 4]))
    sway = filtered(rng.standard_normal(samples, np.float32), low_pass)
    return sway / rms(sway) * np.exp(rng.uniform(0, 1) * wander(rng, samples, samples / rate_hz))
