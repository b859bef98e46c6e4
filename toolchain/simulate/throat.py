"""The throat's other sounds, which a swallow model must leave alone."""

import numpy as np
from numpy.random import Generator

from edge_runtime.i2s import Floats
from toolchain.simulate.shapes import add_at, band_noise, gain, log_uniform, rms, struck, wander


def cough(rng: Generator, rate_hz: int) -> Floats:
    """One to three blasts of air, each of which usually ends voiced."""
    audio = np.zeros(2 * rate_hz, np.float32)
    start, pitch_hz = 0, log_uniform(rng, 130, 450)
    for _ in range(rng.integers(1, 4)):
        samples = int(rng.uniform(0.25, 0.55) * rate_hz)
        along = np.linspace(0, 1, samples)
        air = band_noise(rng, samples, rate_hz, rng.uniform(200, 600), rng.uniform(1800, 3800))
        air *= np.minimum(along / 0.04, 1) * np.exp(-rng.uniform(1, 3.5) * along) * (1 - along**4)
        voiced = _voice(rng, int(samples * rng.uniform(0.25, 0.6)), rate_hz, pitch_hz)
        add_at(audio, air, start)
        add_at(audio, voiced * gain(rng.uniform(-16, 2)), start + samples - len(voiced))
        end = start + samples
        start = end + int(rng.uniform(0.02, 0.15) * rate_hz)
    return audio[:end]


def yawn(rng: Generator, rate_hz: int) -> Floats:
    """A breath that swells and fades, often with a falling voice; short ones are sighs and hums."""
    samples = int(log_uniform(rng, 0.4, 3.5) * rate_hz)
    air = band_noise(rng, samples, rate_hz, rng.uniform(80, 500), log_uniform(rng, 700, 3000))
    air *= np.hanning(samples) ** rng.uniform(0.7, 2)
    if rng.random() < 0.6:
        voiced = _voice(rng, samples // 2, rate_hz, log_uniform(rng, 90, 350))
        add_at(air, voiced * gain(rng.uniform(0, 25)), samples // 2)
    return air


def snore(rng: Generator, rate_hz: int) -> Floats:
    """A flutter of the palate, which swells and fades with one breath."""
    samples = int(rng.uniform(0.5, 2) * rate_hz)
    pace_hz = log_uniform(rng, 25, 110) * 2 ** (0.15 * wander(rng, samples, 8))
    flaps = np.diff(np.floor(np.cumsum(pace_hz) / rate_hz), prepend=0)
    flap = struck(rng, rate_hz, log_uniform(rng, 90, 900), log_uniform(rng, 0.002, 0.01))
    flutter = np.convolve(flaps, flap)[:samples]
    air = band_noise(rng, samples, rate_hz, 150, 2000) * rms(flutter) * gain(rng.uniform(-25, 0))
    return ((flutter + air) * np.hanning(samples) ** rng.uniform(0.4, 1.5)).astype(np.float32)


def tuts(rng: Generator, rate_hz: int) -> Floats:
    """The tongue, lips or teeth make much the same click again and again."""
    hz, ring_s = log_uniform(rng, 250, 2200), log_uniform(rng, 0.001, 0.015)
    period_s, count = log_uniform(rng, 0.09, 0.7), rng.integers(4, 14)
    starts_s = np.cumsum(period_s * rng.lognormal(0, rng.uniform(0.02, 0.25), count))
    audio = np.zeros(int((starts_s[-1] + 0.15) * rate_hz), np.float32)
    for start_s in starts_s:
        click = struck(rng, rate_hz, hz * rng.lognormal(0, 0.08), ring_s)
        add_at(audio, click * rng.lognormal(0, 0.3), int(start_s * rate_hz))
    return audio


def mouth_clicks(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Ticks of the tongue, lips and jaw, with peaks up to 1."""
    audio = np.zeros(samples, np.float32)
    for start in rng.integers(samples, size=rng.poisson(samples / rate_hz * rng.uniform(0.2, 2))):
        click = struck(rng, rate_hz, log_uniform(rng, 150, 3000), log_uniform(rng, 0.001, 0.008))
        add_at(audio, click * gain(rng.uniform(-15, 0)), start)
    return audio


def _voice(rng: Generator, samples: int, rate_hz: int, pitch_hz: float) -> Floats:
    octaves = np.linspace(0, rng.uniform(-0.6, 0.15), samples) + 0.03 * wander(rng, samples, 12)
    radians = (2 * np.pi * pitch_hz / rate_hz * np.cumsum(2**octaves)).astype(np.float32)
    harmonics = np.arange(1, int(2500 / pitch_hz), dtype=np.float32)
    heights = harmonics ** -rng.uniform(0.5, 2.5) * rng.lognormal(0, 0.7, len(harmonics))
    voice = heights @ np.sin(np.outer(harmonics, radians)) * np.sqrt(np.hanning(samples))
    return (voice / rms(voice)).astype(np.float32)
