"""Training crops. They are varied as band powers, which costs far less than varying sound."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge_runtime.detectors.heart.clip import DIASTOLE, NO_BEAT, S2, SYSTOLE
from edge_runtime.i2s import Floats
from edge_runtime.progress import progress
from edge_runtime.signal.features import noise_floor, scale
from edge_runtime.sources.emulator import Emulation
from toolchain.simulate.interference import Interference
from toolchain.simulate.shapes import log_uniform
from toolchain.tasks.heart.network import SPEC
from toolchain.tasks.heart.sounds import RATE_HZ, heartless, simulated_heart
from toolchain.tasks.heart.takes import UNKNOWN, Take, phases_of, power_of

CROP_FRAMES = 256
_BANDS = np.arange(SPEC.spectrum.bands)
_HEARTLESS_MIX = ("speech", "noise", "noise", *["a loose microphone"] * 4, "silence")
_SIMULATED_SHARE = 0.07


class Crop(NamedTuple):
    features: Floats
    phases: np.ndarray
    take: Take


class Examples:
    """Crops of real `takes`, and of `simulated` clips that are made here."""

    def __init__(
        self, takes: Sequence[Take], interference: Interference, simulated: int, seed: int
    ) -> None:
        self._takes, self._hearts, self._others = takes, [], []
        with progress("Simulating clips", simulated) as advance:
            for index in range(simulated):
                rng = np.random.default_rng([seed, index])
                if index % 5 == 0:
                    audio, labels = simulated_heart(rng, interference)
                    power = power_of(audio)
                    self._hearts.append(Take(power, phases_of(labels, len(power)), grade=0))
                elif (
                    other := heartless(rng, rng.choice(_HEARTLESS_MIX), interference)
                ) is not None:
                    self._others.append(power_of(other))
                advance(index + 1)
        # The shirt microphone's noise and roll-off, measured on its emulator.
        self._hiss = power_of(np.zeros(60 * RATE_HZ, np.float32), Emulation(self_noise=True))
        white = np.random.default_rng(seed).normal(0, 0.1, 10 * RATE_HZ).astype(np.float32)
        self._roll_off = power_of(white, Emulation(roll_off=True)).sum(0) / power_of(white).sum(0)
        self._marked_odds = _cumulative([len(take.power) for take in takes])
        self._graded_odds = _cumulative(_evened(takes))

    def heart(self, rng: Generator, *, graded: bool = False) -> Crop:
        """With `graded`, only takes with a grade are drawn, and rare grades more often."""
        if rng.random() < _SIMULATED_SHARE:
            take = self._hearts[rng.integers(len(self._hearts))]
        else:
            odds = self._graded_odds if graded else self._marked_odds
            take = self._takes[int(np.searchsorted(odds, rng.random(), "right"))]
        frames = _retimed(rng, take.phases) if take.person and rng.random() < 0.2 else None
        if frames is None:
            frames = _crop(rng, len(take.power), log_uniform(rng, 0.8, 1.25))
        power = _transposed(take.power[frames], rng.lognormal(0, 0.08))
        floor = noise_floor(power, SPEC.scaling.log_offset)
        if rng.random() < 0.3:
            other = self._other(rng)
            power += other * (log_uniform(rng, 0.2, 5) / ((other / floor).mean() + 1e-20))
        if rng.random() < 0.4:
            power *= self._roll_off
            # The heart is turned down until its floor meets the microphone's own.
            power *= log_uniform(rng, 0.5, 30) / np.median(floor / self._hiss[:200].mean(axis=0))
            power += self._some_hiss(rng)
        return Crop(scale(power, SPEC.scaling), take.phases[frames], take)

    def no_heart(self, rng: Generator) -> Crop:
        power = self._other(rng) * np.exp(-_BANDS * rng.uniform(0, 0.3), dtype=np.float32)
        if rng.random() < 0.3:
            grain = self._some_hiss(rng) / self._hiss[:200].mean(axis=0)
            power = power[_repeating(rng, power)] * grain ** rng.uniform(0, 0.6)
        if rng.random() < 0.6:
            power += (
                self._some_hiss(rng)
                * (power.mean() / self._hiss[:20].mean())
                * log_uniform(rng, 3e-5, 1)
            )
        phases = np.full(CROP_FRAMES, NO_BEAT)
        return Crop(scale(power, SPEC.scaling), phases, Take(power, phases))

    def _other(self, rng: Generator) -> Floats:
        power = self._others[rng.integers(len(self._others))]
        frames = _crop(rng, len(power), log_uniform(rng, 0.75, 1.3))
        return _transposed(power[frames], rng.lognormal(0.1, 0.3))

    def _some_hiss(self, rng: Generator) -> Floats:
        return self._hiss[rng.integers(len(self._hiss) - CROP_FRAMES) :][:CROP_FRAMES]


def _crop(rng: Generator, frames: int, speed: float) -> np.ndarray:
    start = rng.uniform(0, max(1, frames - CROP_FRAMES * speed))
    return (start + speed * np.arange(CROP_FRAMES)).astype(int) % frames


def _repeating(rng: Generator, power: Floats) -> np.ndarray:
    """Frames that repeat a sound at a heart's pace, as a machine, a clock or a walker does."""
    period = log_uniform(rng, 10, 90)
    loudness = _cumulative(np.sqrt(power.sum(axis=1)) + 1e-12)
    first = np.searchsorted(loudness, rng.random()) - rng.uniform(0, period)
    return (first + (np.arange(CROP_FRAMES) + rng.uniform(0, period)) % period).astype(int) % len(
        power
    )


def _retimed(rng: Generator, phases: np.ndarray) -> np.ndarray | None:
    """Frames that give a child's beats a slower, faster or uneven pace, mostly by their pauses."""
    marked = np.flatnonzero(phases != UNKNOWN)
    phase = phases[marked]
    pause = phase >= DIASTOLE
    if pause.sum() < 50:
        return None
    beat = np.cumsum(np.diff(phase == S2, prepend=False)) // 2
    pauses = log_uniform(rng, 0.45, 4.5) * rng.lognormal(0, rng.uniform(0, 0.35), beat[-1] + 1)
    pace = pauses.mean() ** 0.25
    systole = (phase >= SYSTOLE) & (phase < S2)
    sounds = np.where(systole, pace * rng.uniform(0.85, 1.3), min(pace, 1) * rng.uniform(0.8, 1.2))
    ends = np.cumsum(np.where(pause, pauses[beat], sounds))
    times = rng.uniform(0, max(1, ends[-1] - CROP_FRAMES)) + np.arange(CROP_FRAMES)
    chosen = np.searchsorted(ends, times % ends[-1])
    frames = marked[chosen]
    # A repeated frame would make the pause smoother than noise is.
    repeated = (np.diff(chosen, prepend=-1) == 0) & pause[chosen]
    for own in range(DIASTOLE, NO_BEAT):
        if (swap := repeated & (phase[chosen] == own)).any():
            frames[swap] = rng.choice(marked[phase == own], swap.sum())
    return frames


def _transposed(power: Floats, ratio: float) -> Floats:
    source = np.minimum(_BANDS * ratio, _BANDS[-1])
    return power @ np.maximum(0, 1 - np.abs(source - _BANDS[:, None])).astype(np.float32)


def _evened(takes: Sequence[Take]) -> list[float]:
    """Weights that keep long visits from ruling, and give no murmur as much as both grades."""
    frames: Counter[str] = Counter()
    for take in takes:
        frames[take.person] += len(take.power) * (take.grade != UNKNOWN)
    weights = np.array([len(take.power) / np.sqrt(frames[take.person] + 1) for take in takes])
    grades = np.array([take.grade for take in takes])
    weights[grades == UNKNOWN] = 0
    for grade, share in enumerate([0.5, 0.35, 0.15]):
        weights[grades == grade] *= share / weights[grades == grade].sum()
    return weights.tolist()


def _cumulative(weights: Sequence[float] | np.ndarray) -> np.ndarray:
    sums = np.cumsum(weights)
    return sums / sums[-1]
