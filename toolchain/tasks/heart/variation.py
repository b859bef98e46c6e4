"""Other hearts, sensors and rooms, made from a recording's band powers.

That costs far less than varying its sound. Powers here are [frames, bands], over each band's floor.
"""

import numpy as np
from numpy.random import Generator

from edge_runtime.detectors.heart.clip import DIASTOLE, NO_BEAT, S2, SYSTOLE
from edge_runtime.i2s import Floats
from toolchain.simulate.shapes import log_uniform
from toolchain.tasks.heart.takes import UNKNOWN


def cropped(rng: Generator, frames: int, wanted: int, speed: float) -> np.ndarray:
    """Which of `frames` to play, in order."""
    start = rng.uniform(0, max(1, frames - wanted * speed))
    return (start + speed * np.arange(wanted)).astype(int) % frames


def repeating(rng: Generator, power: Floats) -> Floats:
    """One sound again and again at a heart's pace, as from a machine, a clock or a walker."""
    period = log_uniform(rng, 10, 90)
    loudness = np.cumsum(np.sqrt(power.sum(axis=1)) + 1e-12)
    first = np.searchsorted(loudness, rng.random() * loudness[-1]) - rng.uniform(0, period)
    frames = first + (np.arange(len(power)) + rng.uniform(0, period)) % period
    return power[frames.astype(int) % len(power)]


def retimed(rng: Generator, phases: np.ndarray, wanted: int) -> np.ndarray | None:
    """Frames that give marked beats a slower, faster or uneven pace, mostly by their pauses."""
    marked = np.flatnonzero(phases != UNKNOWN)
    phase = phases[marked]
    pause = phase >= DIASTOLE
    if pause.sum() < 50:
        return None
    beat = np.cumsum(np.diff(phase == S2, prepend=False)) // 2
    usual = log_uniform(rng, 6, 50) * (beat[-1] + 1) / pause.sum()  # from 0.12 to 1 s
    pauses = usual * rng.lognormal(0, rng.uniform(0, 0.45), beat[-1] + 1)
    pace = usual**0.25
    systole = (phase >= SYSTOLE) & (phase < S2)
    sounds = np.where(systole, pace * rng.uniform(0.85, 1.3), min(pace, 1) * rng.uniform(0.8, 1.2))
    ends = np.cumsum(np.where(pause, pauses[beat], sounds))
    times = rng.uniform(0, max(1, ends[-1] - wanted)) + np.arange(wanted)
    chosen = np.searchsorted(ends, times % ends[-1])
    frames = marked[chosen]
    # A repeated frame would make the pause smoother than noise is.
    repeated = (np.diff(chosen, prepend=-1) == 0) & pause[chosen]
    for own in range(DIASTOLE, NO_BEAT):
        if (swap := repeated & (phase[chosen] == own)).any():
            frames[swap] = rng.choice(marked[phase == own], swap.sum())
    return frames


def transposed(power: Floats, ratio: float) -> Floats:
    """Higher in pitch by about `ratio`."""
    bands = np.arange(power.shape[1], dtype=np.float32)
    source = np.minimum(bands / np.float32(ratio), bands[-1])
    return power @ np.maximum(0, 1 - np.abs(source - bands[:, None]))


def hiss_levels(rng: Generator, bands: int, loudest_db: float) -> Floats:
    """A sensor's own noise over the floor. Where it is loud, the sensor is deaf to the chest."""
    position = np.linspace(0, 1, bands, dtype=np.float32)
    above = np.maximum(0, position - rng.uniform(0.1, 1)) * rng.uniform(0, 80)
    below = np.maximum(0, rng.uniform(-0.15, 0.2) - position) * rng.uniform(0, 150)
    return 10 ** ((rng.uniform(-10, loudest_db) + above + below) / 10)


def broadened(rng: Generator, power: Floats, grain: Floats) -> Floats:
    """A sensor that distorts spreads each low sound over all its bands."""
    low = np.maximum(power[:, : power.shape[1] // 3].mean(axis=1, keepdims=True) - 2, 0)
    slope_db = rng.uniform(-15, 5) * np.linspace(0, 1, power.shape[1], dtype=np.float32)
    return power + low * grain ** rng.uniform(0.2, 1) * 10 ** (slope_db / 10)


def noise_suppressed(rng: Generator, power: Floats) -> Floats:
    """Some electronic stethoscopes turn down whatever is near the floor, and smear the rest."""
    smeared = power + rng.uniform(0, 0.6) * (np.roll(power, 1, axis=0) + np.roll(power, -1, axis=0))
    return np.minimum(smeared, 1e6) ** rng.uniform(1.2, 2.4)


def murmur(rng: Generator, phases: np.ndarray, bands: int, *, diastolic: bool) -> Floats:
    """The mean power of a murmur in each marked systole or diastole. It peaks at 1."""
    first, after_last = (DIASTOLE, NO_BEAT) if diastolic else (SYSTOLE, S2)
    inside = (phases >= first) & (phases < after_last)
    through = np.zeros(len(phases), np.float32)
    for start, end in np.flatnonzero(np.diff(inside, prepend=False, append=False)).reshape(-1, 2):
        through[start:end] = (np.arange(end - start) + 0.5) / (end - start)
    # A leaking aortic valve fades from S2 on. A narrow mitral valve rumbles later, and lower.
    rumble = diastolic and rng.random() < 0.5
    peak = rng.uniform(0, 0.2) if diastolic and not rumble else rng.uniform(0.2, 0.9)
    swell = inside * np.exp(-np.square((through - peak) / log_uniform(rng, 0.25, 0.9)))
    centre = rng.uniform(0.05, 0.2) if rumble else rng.uniform(0.1, 0.6)
    width = rng.uniform(0.06, 0.15) if rumble else rng.uniform(0.1, 0.3)
    colour = np.exp(-np.square((np.linspace(0, 1, bands) - centre) / width))
    return np.outer(np.convolve(swell, [0.15, 0.7, 0.15], "same"), colour).astype(np.float32)
