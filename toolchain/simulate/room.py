"""Sounds from outside the body."""

import numpy as np
from numpy.random import Generator
from scipy import signal

from edge_runtime.i2s import Floats
from toolchain.simulate.shapes import (
    add_at,
    butterworth,
    filtered,
    gain,
    log_uniform,
    mixed,
    rms,
    struck,
    wander,
)


def reverberate(rng: Generator, audio: Floats, rate_hz: int) -> Floats:
    reverberation_s = rng.uniform(0.25, 0.8)
    time_s = np.arange(int(reverberation_s * rate_hz)) / rate_hz
    response = rng.standard_normal(len(time_s)) * 10 ** (-3 * time_s / reverberation_s)
    response *= gain(rng.uniform(-8, 10)) / np.linalg.norm(response)
    response[0] = 1
    return signal.oaconvolve(audio, response.astype(np.float32))[: len(audio)]


def through_body(rng: Generator, audio: Floats, rate_hz: int) -> Floats:
    """Tissue and cloth pass the low part of a sound."""
    cutoff_hz = float(np.clip(rng.lognormal(np.log(1000), 0.45), 300, 3500))
    return filtered(audio, butterworth("lowpass", cutoff_hz, rate_hz, rng.choice([2, 4, 4, 6, 8])))


def knock(rng: Generator, rate_hz: int) -> Floats:
    """Something hard is hit: a click, and modes that ring."""
    ring_s = log_uniform(rng, 0.003, 0.08)
    modes = [
        rng.random()
        * struck(rng, rate_hz, log_uniform(rng, 90, 3500), ring_s * rng.uniform(0.4, 1))
        for _ in range(rng.integers(3, 8))
    ]
    click = rng.standard_normal(rate_hz // 100) * np.geomspace(1, 1e-3, rate_hz // 100)
    return mixed(click * log_uniform(rng, 0.3, 5), *modes)


def clatter(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Knocks in a room: at random as dishes are, or in step as a clock or a walker is."""
    audio = np.zeros(samples, np.float32)
    sounds = [knock(rng, rate_hz) for _ in range(6)]
    if rng.random() < 0.5:
        period = int(rng.uniform(0.2, 1.1) * rate_hz)
        for beat, start in enumerate(range(rng.integers(period), samples, period)):
            add_at(audio, sounds[beat % 2] * rng.lognormal(0, 0.1), start)
    else:
        count = 1 + rng.poisson(samples / rate_hz * log_uniform(rng, 0.1, 2.5))
        for start in rng.integers(samples, size=count):
            add_at(audio, sounds[rng.integers(6)] * rng.lognormal(0, 0.8), start)
    return reverberate(rng, audio, rate_hz)


def dry_clicks(rng: Generator, samples: int, rate_hz: int, per_s: float) -> Floats:
    """A fire, a wrapper or lips. Coming through air, they reach the top of the spectrum."""
    audio, spread_db = np.zeros(samples, np.float32), rng.uniform(4, 10)
    for start in rng.integers(samples, size=1 + rng.poisson(per_s * samples / rate_hz)):
        length = 2 + int(log_uniform(rng, 0.001, 0.03) * rate_hz)
        click = rng.standard_normal(length) * np.geomspace(1, 1e-3, length) / np.sqrt(length)
        add_at(audio, click * gain(rng.normal(0, spread_db)), start)
    thin = filtered(audio, butterworth("highpass", log_uniform(rng, 50, 1200), rate_hz, 1))
    return thin / (np.abs(thin).max() + np.float32(1e-20))


def thumps(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Bumps through the floor or a chair, lower in pitch than bowel sounds are."""
    audio, hz = np.zeros(samples, np.float32), rng.uniform(50, 130)
    period_s, unevenness = log_uniform(rng, 0.3, 3), rng.uniform(0, 0.7)
    at_s = rng.uniform(0, period_s)
    while at_s * rate_hz < samples:
        thump = struck(rng, rate_hz, hz * rng.lognormal(0, 0.08), log_uniform(rng, 0.6, 4) / hz)
        add_at(audio, thump * rng.lognormal(0, 0.5), int(at_s * rate_hz))
        at_s += period_s * rng.lognormal(0, unevenness)
    return filtered(audio, butterworth("lowpass", rng.uniform(150, 400), rate_hz))


def engine(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Strokes as dense as a gurgle's bursts, but evenly spaced and all alike."""
    octaves = log_uniform(rng, 0.01, 0.3) * wander(rng, samples, samples / rate_hz / 2)
    cycles = np.cumsum(log_uniform(rng, 6, 70) * 2**octaves, dtype=float) / rate_hz
    strokes = np.diff(np.floor(cycles), prepend=0)
    strokes *= np.exp(rng.uniform(0, 0.3) * wander(rng, samples, samples / rate_hz * 30))
    audio = signal.oaconvolve(strokes, knock(rng, rate_hz)[: rate_hz // 20])[:samples]
    running = wander(rng, samples, samples / rate_hz / 3) > rng.uniform(-2, 0)
    return (audio * running + 1e-3 * rms(audio) * rng.standard_normal(samples)).astype(np.float32)


def hum(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Mains and its harmonics, at unit RMS."""
    radians = 2 * np.pi * rng.choice([50, 60]) * np.arange(rate_hz // 10) / rate_hz
    cycle = sum(
        rng.random() ** 2 / k * np.sin(k * radians + rng.uniform(0, 7)) for k in range(1, 9)
    )
    return np.resize(cycle / rms(np.asarray(cycle)), samples).astype(np.float32)


def babble(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Voiced syllables without a pause. It loads a detector as speech does, but fools no ear."""
    audio, start = np.zeros(samples, np.float32), 0
    while start < samples:
        length = int(rng.uniform(0.12, 0.35) * rate_hz)
        first_hz, last_hz = rng.uniform(100, 180, 2)
        pitch_hz = np.linspace(first_hz, last_hz, length)
        pulses = np.diff(np.floor(np.cumsum(pitch_hz) / rate_hz), prepend=0) * np.hanning(length)
        formants_hz = rng.uniform(300, 800), rng.uniform(900, 2200)
        vowel = mixed(*(struck(rng, rate_hz, hz, 0.004) for hz in formants_hz))
        add_at(audio, np.convolve(pulses, vowel), start)
        start += length + int(rng.exponential(0.05) * rate_hz)
    return audio
