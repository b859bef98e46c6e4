"""Bowel sounds: struck, heavily damped resonances, alone or in trains, and longer gurgles."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr
from numpy.random import Generator
from scipy import signal

from edge_runtime.i2s import Floats
from edge_runtime.signal.whitening import floor_predictors
from toolchain.simulate.shapes import (
    add_at,
    butterworth,
    filtered,
    gain,
    log_uniform,
    mixed,
    struck,
    wander,
)

MIN_LABEL_S = 0.018
_CRACKLE_STEPS_PER_S = 500
_SHAPES = 10  # of burst in one crackle


class Sound(NamedTuple):
    audio: Floats
    duration_s: float  # as it would be labelled, without the faint end of its decay


def typical_hz(rng: Generator, bandwidth_hz: float) -> float:
    """Mostly 170 to 550 Hz. A wide-band contact microphone also hears clicks up to 2 kHz."""
    if bandwidth_hz > 1800 and rng.random() < 0.35:
        return rng.uniform(700, 1900)
    return float(np.clip(rng.lognormal(np.log(290), 0.42), 130, 900))


def burst(rng: Generator, rate_hz: int, hz: float) -> Sound:
    if rng.random() < (0.6 if hz > 700 else 0.15):
        return _click(rng, rate_hz, hz)
    periods = log_uniform(rng, 0.4, 3) if rng.random() < 0.7 else log_uniform(rng, 2, 6)
    decay_s = min(max(periods / hz, 0.0007), 0.03)
    parts = [struck(rng, rate_hz, hz, decay_s, rng.normal(0, 0.15))]
    for _ in range(rng.integers(3)):
        other_hz = hz * log_uniform(rng, 0.5, 2.4)
        other = struck(rng, rate_hz, other_hz, decay_s * log_uniform(rng, 0.4, 1.2))
        parts.append(other * gain(rng.uniform(-20, -2)))
    if rng.random() < (0.5 if hz < 700 else 0.15):
        tail = struck(rng, rate_hz, rng.uniform(40, 120), rng.uniform(0.008, 0.035))
        parts.append(tail * gain(rng.uniform(-24, 4 if hz < 700 else -12)))
    audio = mixed(*parts)
    duration_s = np.log(10) * decay_s  # to 20 dB below the peak
    if rng.random() < 0.25:  # A second pop follows too closely to be told apart.
        delay_s = rng.uniform(0.003, 0.02)
        echo = struck(rng, rate_hz, hz * log_uniform(rng, 0.8, 1.25), decay_s)
        audio = mixed(audio, np.pad(echo * rng.uniform(0.3, 1.2), (int(delay_s * rate_hz), 0)))
        duration_s += delay_s
    return Sound(audio, max(duration_s, MIN_LABEL_S))


def _click(rng: Generator, rate_hz: int, hz: float) -> Sound:
    """So many modes, so damped, that no pitch is left."""
    decay_s = log_uniform(rng, 0.4, 2.5) / hz
    noise = rng.standard_normal(int(7 * decay_s * rate_hz) + rate_hz // 50)
    audio = filtered(
        noise * np.exp(-np.arange(len(noise)) / rate_hz / decay_s),
        butterworth("highpass", hz / rng.uniform(1.1, 2), rate_hz, rng.choice([1, 2])),
        butterworth("lowpass", hz * rng.uniform(1.1, 2), rate_hz, rng.choice([1, 2, 4])),
    )
    return Sound(audio / np.abs(audio).max(), max(np.log(10) * decay_s, MIN_LABEL_S))


def train(rng: Generator, rate_hz: int, hz: float, duration_s: float) -> Sound:
    """Bursts that follow so closely that they are one event; at their densest, a gurgle."""
    audio = np.zeros(int((duration_s + 0.3) * rate_hz), np.float32)
    gap_s, spread = log_uniform(rng, 0.012, 0.07), rng.uniform(0.05, 0.35)
    pops = [burst(rng, rate_hz, hz * rng.lognormal(0, spread)) for _ in range(6)]
    at_s = end_s = 0.0
    while at_s < duration_s:
        pop = pops[rng.integers(len(pops))]
        add_at(audio, pop.audio * gain(rng.uniform(-12, 0)), int(at_s * rate_hz))
        end_s = max(end_s, at_s + pop.duration_s)
        at_s += float(np.clip(gap_s * rng.lognormal(0, 0.6), 0.008, 0.1))
    return Sound(audio, end_s)


def moan(rng: Generator, rate_hz: int, hz: float, duration_s: float) -> Sound:
    """A gliding harmonic tone: one resonance struck at a changing, slightly uneven rate."""
    samples = int(duration_s * rate_hz)
    octaves = rng.normal(0, 0.5) * np.linspace(-0.5, 0.5, samples)
    octaves += rng.uniform(0.02, 0.2) * wander(rng, samples, duration_s * rng.uniform(5, 30))
    cycles = np.cumsum(log_uniform(rng, 40, 350) * 2**octaves) / rate_hz
    strikes = np.diff(np.floor(cycles), prepend=-1)
    strikes *= np.exp(0.4 * wander(rng, samples, duration_s * rng.uniform(8, 40)))
    ring = struck(rng, rate_hz, hz, log_uniform(rng, 1, 4) / hz)
    return Sound(np.convolve(strikes, ring).astype(np.float32), duration_s)


def crackle(rng: Generator, samples: int, rate_hz: int, real: Floats | None = None) -> Floats:
    """A busy gut as a stethoscope hears it: bursts in swarms, most of them faint.

    Its spectrum is how far it stands over the floor, which `Stage.place_over_floor` needs. Given
    a `real` recording, the bursts are cut from that, so that no model can go by sounding real.
    """
    steps = samples * _CRACKLE_STEPS_PER_S // rate_hz
    activity = wander(rng, steps, samples / rate_hz * log_uniform(rng, 1, 6))
    per_s = log_uniform(rng, 2, 30) * np.exp(rng.uniform(0.3, 1.6) * activity)
    (onsets,) = np.nonzero(rng.random(steps) * _CRACKLE_STEPS_PER_S < per_s)
    levels_db = rng.normal(rng.uniform(0, 4) * activity[onsets], rng.uniform(5, 11))
    hz = typical_hz(rng, 0)
    if real is None:
        shapes = [_pop(rng, rate_hz, hz * rng.lognormal(0, 0.4)) for _ in range(_SHAPES)]
    else:
        shapes = _transients(rng, real, rate_hz)
    audio = np.zeros(samples, np.float32)
    for onset, level_db in zip(onsets * rate_hz // _CRACKLE_STEPS_PER_S, levels_db, strict=True):
        add_at(audio, shapes[rng.integers(len(shapes))] * gain(level_db), onset)
    if rng.random() < 0.3:  # Where bursts run together, they are a rush.
        rush = np.exp(rng.uniform(0.8, 2) * activity).repeat(-(-samples // steps))[:samples]
        rush *= rng.standard_normal(samples, np.float32)
        audio += rush * np.float32(np.abs(audio).max() * gain(rng.uniform(-36, -14)) / rush.max())
    if rng.random() < 0.25:  # The stethoscope's bell rings.
        ring = struck(rng, rate_hz, log_uniform(rng, 200, 700), log_uniform(rng, 0.008, 0.04))
        audio += signal.oaconvolve(audio, ring)[:samples] * (
            log_uniform(rng, 1, 6) / np.abs(ring).sum()
        )
    top_hz = log_uniform(rng, 350, 1200)  # Tissue passes little above that.
    return filtered(
        audio,
        butterworth("highpass", log_uniform(rng, 20, 300), rate_hz, rng.choice([1, 2])),
        butterworth("lowpass", top_hz, rate_hz, rng.choice([4, 6, 8])),
    )


def _transients(rng: Generator, recording: Floats, rate_hz: int) -> list[Floats]:
    """Some of a recording's sharpest moments, sped up, against its own floor."""
    audio = soxr.resample(recording, log_uniform(rng, 1, 2.5), 1, "LQ")
    audio = np.convolve(audio, floor_predictors(audio[None], rate_hz, 16)[0], "valid")
    shapes = []
    for piece in np.array_split(audio, _SHAPES):
        before, after = rate_hz // 200, int(log_uniform(rng, 0.015, 0.12) * rate_hz)
        peak = np.abs(piece).argmax()
        taper = np.r_[np.hanning(2 * before)[:before], np.hanning(2 * after)[after:]]
        shape = np.pad(piece, (before, after))[peak : peak + before + after] * taper
        shapes.append((shape / (np.linalg.norm(shape) + 1e-20)).astype(np.float32))
    return shapes


def _pop(rng: Generator, rate_hz: int, hz: float) -> Floats:
    """From a bare click, which fills every band, to a short ring."""
    decay_s = log_uniform(rng, 0.0005, 0.006)
    ticks = np.arange(int(6 * decay_s * rate_hz) + 2)
    click = rng.standard_normal(len(ticks)) * np.exp(-ticks / rate_hz / decay_s)
    ring = struck(rng, rate_hz, hz, log_uniform(rng, 0.4, 4) / hz) * log_uniform(rng, 0.05, 3)
    pop = mixed(click, ring)
    return pop / np.linalg.norm(pop)


def bowel_sounds(
    rng: Generator,
    duration_s: float,
    rate_hz: int,
    bandwidth_hz: float,
    per_minute: float,
    home_hz: float | None = None,
) -> Iterator[tuple[float, Sound]]:
    """Onsets and sounds. They bunch together, and those of one gut and sensor are akin."""
    home_hz, spread = home_hz or typical_hz(rng, bandwidth_hz), rng.uniform(0.08, 0.35)
    # Labels of single bursts run to hundreds a minute; where events are rare, many are long.
    long_share = 0.45 if per_minute < 15 else rng.uniform(0.05, 0.3)
    at_s = rng.exponential(60 / per_minute) - 0.05
    while at_s < duration_s:
        hz = home_hz * rng.lognormal(0, spread)
        if rng.random() < 0.2:
            hz = typical_hz(rng, bandwidth_hz)
        hz = float(np.clip(hz, 120, 2000))
        if rng.random() < long_share:
            length_s = min(rng.lognormal(np.log(0.3 if per_minute < 15 else 0.12), 0.9), 6)
            shape = moan if hz < 900 and rng.random() < 0.2 else train
            sound = shape(rng, rate_hz, hz, max(length_s, 0.04))
        else:
            sound = burst(rng, rate_hz, hz)
        yield at_s, sound
        soon = rng.random() < 0.3
        at_s += sound.duration_s + rng.exponential(0.15 if soon else 60 / per_minute / 0.7)
