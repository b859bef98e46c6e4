"""Training crops: real hearts as other sensors would hear them, and sounds without a heart."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge_runtime.detectors.heart.clip import NO_BEAT, HeartSpec
from edge_runtime.i2s import Floats
from edge_runtime.progress import progress
from edge_runtime.signal.spectrum import band_powers
from toolchain.simulate.interference import Interference
from toolchain.simulate.shapes import gain, log_uniform, rms
from toolchain.tasks.heart import variation
from toolchain.tasks.heart.sounds import RATE_HZ, heartless, simulated_heart
from toolchain.tasks.heart.takes import UNKNOWN, Take, phases_of

_HEARTLESS_MIX = {
    "silence": 0.08,
    "speech": 0.13,
    "noise": 0.17,
    "repeating noise": 0.17,
    "coughs and breath": 0.1,
    "a loose microphone": 0.35,
}
_SIMULATED_SHARE = 0.05


class Crop(NamedTuple):
    power: Floats
    phases: np.ndarray


class Examples:
    """Varies real clips with `simulated` clips of its own."""

    def __init__(
        self, spec: HeartSpec, interference: Interference, simulated: int, seed: int
    ) -> None:
        self._spec, self._bands = spec, spec.spectrum.bands
        self.simulated_hearts: list[Take] = []
        self._others: list[Floats] = []
        with progress("Simulating clips", simulated) as advance:
            for index in range(simulated):
                rng = np.random.default_rng([seed, index])
                if index % 10 == 0:
                    audio, labels = simulated_heart(rng, interference)
                    power = self._power(rng, audio)
                    phases = phases_of(labels, len(power), spec.spectrum.hop_s)
                    self.simulated_hearts.append(Take(power, phases))
                else:
                    kind = rng.choice([*_HEARTLESS_MIX], p=[*_HEARTLESS_MIX.values()])
                    other = heartless(rng, kind, interference)
                    if other is not None:
                        self._others.append(self.over_floor(self._power(rng, other)))
                advance(index + 1)
        rng = np.random.default_rng(seed)
        hiss = self._power(rng, rng.standard_normal(120 * RATE_HZ, np.float32))
        self._grain = hiss / hiss.mean(axis=0)

    def heart(self, rng: Generator, take: Take, frames: int) -> Crop:
        """Varied so widely that only the beat is sure to be left, and no murmur's grade."""
        chosen = variation.retimed(rng, take.phases, frames) if rng.random() < 0.25 else None
        if chosen is None:
            chosen = variation.cropped(rng, len(take.power), frames, log_uniform(rng, 0.8, 1.25))
        power, phases = self.over_floor(take.power[chosen]), take.phases[chosen]
        if rng.random() < 0.2:
            power = self.with_murmur(rng, power, phases, log_uniform(rng, 3, 1000))
        ratio = log_uniform(rng, 1, 3) if rng.random() < 0.12 else rng.lognormal(0, 0.15)
        power = variation.transposed(power, ratio)
        if rng.random() < 0.3:
            power = self._with_other_sound(rng, power)
        return Crop(self._through_a_sensor(rng, power), phases)

    def no_heart(self, rng: Generator, frames: int) -> Crop:
        power = self._other(rng, frames)
        if rng.random() < 0.2:
            power = variation.repeating(rng, power)
            power *= self._some_grain(rng, frames) ** rng.uniform(0, 0.6)
        return Crop(self._through_a_sensor(rng, power), np.full(frames, NO_BEAT))

    def same_grade(self, rng: Generator, power: Floats) -> Floats:
        """Varied mildly enough for a murmur to stay what it is."""
        power = variation.transposed(self.over_floor(power), rng.lognormal(0, 0.12))
        if rng.random() < 0.3:
            power = self._with_other_sound(rng, power)
        if rng.random() < 0.5:
            power = self._with_hiss(rng, power, loudest_db=5)
        if rng.random() < 0.08:
            power = variation.noise_suppressed(rng, self.over_floor(power))
        return power.astype(np.float32)

    def with_murmur(self, rng: Generator, power: Floats, phases: np.ndarray, peak: float) -> Floats:
        """`peak` is its power over the floor. Half are diastolic, which few data sets have."""
        shape = variation.murmur(rng, phases, self._bands, diastolic=rng.random() < 0.5)
        return self.over_floor(power) + peak * shape * self._some_grain(rng, len(power))

    def over_floor(self, power: Floats) -> Floats:
        return power / self._spec.scaling.floor_of(power)

    def _with_other_sound(self, rng: Generator, power: Floats) -> Floats:
        other = self._other(rng, len(power))
        return power + other * (log_uniform(rng, 0.2, 8) / (other.mean() + 1e-20))

    def _with_hiss(self, rng: Generator, power: Floats, loudest_db: float) -> Floats:
        levels = variation.hiss_levels(rng, self._bands, loudest_db)
        return power + self._some_grain(rng, len(power)) * levels

    def _through_a_sensor(self, rng: Generator, power: Floats) -> Floats:
        if rng.random() < 0.15:
            power = variation.broadened(rng, power, self._some_grain(rng, len(power)))
            suppressed = rng.random() < 0.7
        else:
            if rng.random() < 0.55:
                power = self._with_hiss(rng, power, loudest_db=14)
            suppressed = rng.random() < 0.06
        return variation.noise_suppressed(rng, self.over_floor(power)) if suppressed else power

    def _other(self, rng: Generator, frames: int) -> Floats:
        power = self._others[rng.integers(len(self._others))]
        chosen = variation.cropped(rng, len(power), frames, log_uniform(rng, 0.75, 1.3))
        return variation.transposed(power[chosen], rng.lognormal(0, 0.35))

    def _some_grain(self, rng: Generator, frames: int) -> Floats:
        """White noise's band powers, with a mean of 1."""
        return self._grain[rng.integers(len(self._grain) - frames) :][:frames]

    def _power(self, rng: Generator, audio: Floats) -> Floats:
        """No microphone is free of hiss, and without any the whitening would hear rounding."""
        hiss = (
            rng.standard_normal(len(audio), np.float32) * rms(audio) * gain(rng.uniform(-90, -30))
        )
        return band_powers(self._spec.spectrum, (audio + hiss)[None])[0]


def drawing_odds(takes: Sequence[Take], simulated: Sequence[Take]) -> np.ndarray:
    """For each of `takes` and then of `simulated`, the chance to be the next crop.

    A small source is drawn more often than its size says, and a take without marks less often.
    """
    frames: Counter[str] = Counter()
    for take in takes:
        frames[take.source] += len(take.power)
    weights = np.array(
        [
            len(take.power) * (0.5 + np.mean(take.phases != UNKNOWN)) / frames[take.source] ** 0.5
            for take in takes
        ]
    )
    real = (1 - _SIMULATED_SHARE) * weights / weights.sum()
    return np.append(real, np.full(len(simulated), _SIMULATED_SHARE / len(simulated)))
