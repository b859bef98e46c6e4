"""A meal at the neck: mouthfuls that are chewed and swallowed, sips, and now and then a cough.

What sets a chew apart from a swallow is above all its rhythm, so both are made of the same clicks.
"""

import numpy as np
from numpy.random import Generator

from edge_runtime.i2s import Floats
from toolchain.datasets.manifest import Label
from toolchain.simulate import neck_sounds
from toolchain.simulate.interference import Interference
from toolchain.simulate.neck import Neck
from toolchain.simulate.neck_sounds import Shares, Sound, any_of, real_clicks
from toolchain.simulate.scene import Scene
from toolchain.simulate.shapes import (
    add_at,
    band_noise,
    butterworth,
    filtered,
    gain,
    log_uniform,
    rms,
    wander,
)
from toolchain.simulate.swallow import click_maker

_CLEARLY_FAINTER_DB = 9
_BETWEEN_MOUTHFULS: Shares = {
    neck_sounds.cough: 0.45,
    neck_sounds.airway: 0.25,
    neck_sounds.talk: 0.2,
    neck_sounds.laugh: 0.1,
}


def meal_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """It may start in the middle of a mouthful."""
    meal = _Meal(rng, duration_s, rate_hz, real)
    sip_share = 0.9 if rng.random() < 0.22 else 0.05
    while meal.now_s < duration_s:
        if rng.random() < sip_share:
            meal.sip()
        else:
            meal.mouthful()
        if rng.random() < 0.15:
            meal.make(any_of(rng, rate_hz, real, _BETWEEN_MOUTHFULS))
        meal.now_s += log_uniform(rng, 0.5, 5)
    return meal.neck.scene()


def faint_meal_scene(rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> Scene:
    """The end of one mouthful, whose swallow is known by little but its place, as is common."""
    meal = _Meal(rng, duration_s, rate_hz, real)
    meal.faint_mouthful(swallow_at_s=rng.uniform(0.15, 0.88) * duration_s)
    return meal.neck.scene()


class _Meal:
    """Each method goes on from `now_s`. Levels are in decibels over the floor."""

    def __init__(self, rng: Generator, duration_s: float, rate_hz: int, real: Interference) -> None:
        self._rng, self._duration_s, self._rate_hz, self._real = rng, duration_s, rate_hz, real
        swallow_db, calm = rng.uniform(25, 44), rng.random() < 0.55
        self.neck = Neck(rng, duration_s, rate_hz, real, swallow_db=swallow_db, calm=calm)
        self.now_s = rng.uniform(-12, 0.5)
        self._click = click_maker(
            rng, rate_hz, log_uniform(rng, 900, 3000), real_clicks(real, rate_hz)
        )
        # Real eating stands highest over the floor from 500 Hz up.
        self._thinning = butterworth(
            "highpass", log_uniform(rng, 100, 1500), rate_hz, rng.choice([1, 2])
        )

    def mouthful(self) -> None:
        """Chewing that fades, with swallows in and after its faint end."""
        rng, swallow_db, started_s = self._rng, self.neck.swallow_db, self.now_s
        period_s, crunch = rng.uniform(0.48, 0.95), rng.choice([1, 1, 1, 0.3, 0.05])
        chews = round(rng.uniform(5, 14) / period_s)
        first_db = swallow_db + (rng.uniform(10, 30) if crunch == 1 else rng.uniform(-5, 10))
        levels_db = np.linspace(first_db, swallow_db + rng.uniform(-10, 8), chews)
        pause_at = rng.integers(2 * chews // 3, chews) if rng.random() < 0.2 else chews
        self._chew(levels_db[:pause_at], period_s, crunch)
        if pause_at < chews:
            self._swallow("food")
            self.now_s += rng.uniform(0.3, 0.9)
            self._chew(levels_db[pause_at:], period_s, crunch / 3)
        # Once chewing has stopped, nobody can tell loud crackle from a swallow.
        crackle_db = swallow_db - rng.uniform(-4, 12)
        for again in range(rng.choice([1, 2], p=(0.6, 0.4))):
            self._wait(rng.uniform(0.9 * again, 2.6), crackle_db)
            if rng.random() < 0.6:
                self._wet_swallow()
            else:
                self._swallow(str(rng.choice(["food", "water", "saliva"], p=(0.4, 0.5, 0.1))))
        self._wait(rng.uniform(0, 1.2), crackle_db)
        since_s, until_s = max(started_s, 0), min(self.now_s, self._duration_s)
        if until_s - since_s > 0.1:
            crackle = self._crackle(until_s - since_s, per_s=log_uniform(rng, 6, 70))
            self.neck.add(crackle, since_s, crackle_db)
        self._lone_clicks(rng.integers(4))
        self.now_s += rng.uniform(0.5, 3)

    def faint_mouthful(self, swallow_at_s: float) -> None:
        """Chewing gives way to uneven swarms of clicks. The last of them is surely a swallow."""
        rng, swallow_db = self._rng, self.neck.swallow_db - self._rng.uniform(0, 10)
        period_s, chews = rng.uniform(0.48, 0.95), 14
        chewed_s = swallow_at_s - log_uniform(rng, 0.4, 5)
        self.now_s = chewed_s - chews * period_s
        last_db = swallow_db + rng.uniform(-3, 18)
        self._chew(np.linspace(last_db + rng.uniform(8, 24), last_db, chews), period_s, crunch=1)
        doubt_from_s = min(self.now_s, swallow_at_s) - period_s
        self._swarms_until(swallow_at_s - 0.3, swallow_db - 3)
        self.now_s, length_s = swallow_at_s, rng.uniform(0.25, 0.7)
        audio = self._crackle(length_s, per_s=log_uniform(rng, 20, 120))
        self.make(Sound(audio, [Label(0, length_s, "swallow")]), rng.normal(swallow_db, 3))
        self._swarms_until(self.now_s + rng.uniform(0, 1.3), swallow_db - 9)
        self.neck.label(Label(doubt_from_s, self.now_s, "swallow", tentative=True))
        crackle = self._crackle(min(self.now_s, self._duration_s), log_uniform(rng, 6, 60))
        self.neck.add(crackle, 0, swallow_db - rng.uniform(-4, 12))
        self._lone_clicks(rng.integers(4))

    def sip(self) -> None:
        """Lone clicks come before and after its swallow."""
        self._lone_clicks(self._rng.integers(4))
        self._swallow("water")
        self._lone_clicks(self._rng.integers(1, 4))

    def make(self, sound: Sound, level_db: float | None = None) -> None:
        if self._is_heard(sound.length_s):
            self.neck.place(sound, self.now_s, level_db)
        self.now_s += sound.length_s

    def _swallow(self, texture: str) -> None:
        sound = neck_sounds.swallow(self._rng, self._rate_hz, self._real, texture)
        sound = sound._replace(audio=filtered(sound.audio, self._thinning))
        self.make(sound, self._rng.normal(self.neck.swallow_db, 3))

    def _chew(self, levels_db: np.ndarray, period_s: float, crunch: float) -> None:
        rng, rate_hz, started_s = self._rng, self._rate_hz, self.now_s
        share, clicks, stray_clicks = rng.uniform(0.25, 0.6), rng.uniform(2, 10), rng.uniform(1, 7)
        for index, level_db in enumerate(levels_db):
            if self._is_heard(period_s):
                softened = index / len(levels_db)
                length_s = period_s * share * (1 - 0.5 * softened) * rng.lognormal(0, 0.2)
                audio = self._clicks(period_s, rng.poisson(stray_clicks)) * gain(
                    rng.uniform(-22, -6)
                )
                audio += self._crunch(len(audio)) * crunch * gain(rng.uniform(-60, -34))
                bite = self._clicks(length_s, 1 + rng.poisson(clicks))
                bite += self._crunch(len(bite)) * crunch * gain(-14 * softened)
                add_at(audio, bite * _bite_shape(rng, len(bite), rate_hz), 0)
                self._add(audio, level_db + rng.normal(0, 3))
            self.now_s += period_s * rng.lognormal(0, 0.08)
        self.neck.label(Label(started_s, self.now_s - 0.3 * period_s, "other"))

    def _wet_swallow(self) -> None:
        """In real eating a swallow is often no more than a last, denser swarm of the crackle."""
        rng = self._rng
        length_s = rng.uniform(0.25, 0.8)
        audio = self._crackle(length_s, per_s=log_uniform(rng, 40, 200), unevenness=0.6)
        audio *= np.hanning(len(audio)).astype(np.float32) ** 0.4
        sound = Sound(audio, [Label(0, length_s, "swallow")])
        self.make(sound, rng.normal(self.neck.swallow_db, 3))

    def _swarms_until(self, until_s: float, level_db: float) -> None:
        rng = self._rng
        while self.now_s < until_s:
            length_s = rng.uniform(0.08, 0.45)
            if self._is_heard(length_s):
                audio = self._crackle(length_s, per_s=log_uniform(rng, 15, 120))
                self.neck.add(audio, self.now_s, rng.normal(level_db, 5))
            self.now_s += length_s + log_uniform(rng, 0.04, 0.6)

    def _wait(self, length_s: float, crackle_db: float) -> None:
        if crackle_db > self.neck.swallow_db - _CLEARLY_FAINTER_DB:
            self.neck.label(Label(self.now_s, self.now_s + length_s, "swallow", tentative=True))
        self.now_s += length_s

    def _crackle(self, length_s: float, per_s: float, unevenness: float = 1) -> Floats:
        """Until the mouth is empty, tongue and saliva click all the time, in uneven swarms."""
        rng, rate_hz = self._rng, self._rate_hz
        samples = int(length_s * rate_hz)
        audio = np.zeros(samples, np.float32)
        for _ in range(3):
            pulses = np.zeros(samples, np.float32)
            starts = rng.integers(samples, size=1 + int(per_s / 3 * length_s))
            pulses[starts] = np.exp(rng.normal(0, 0.9, len(starts)).clip(max=1.5))
            snap = rng.standard_normal(rate_hz // 50) * np.geomspace(1, 1e-3, rate_hz // 50)
            click = self._click()[: rate_hz // 25] if rng.random() < 0.3 else snap / 2
            audio += np.convolve(pulses, click.astype(np.float32))[:samples]
        audio += self._crunch(samples) * rms(audio) * gain(rng.uniform(-25, -3))
        swarms = wander(rng, samples, length_s * rng.uniform(4, 12))
        audio *= np.exp(unevenness * rng.uniform(0.8, 1.7) * swarms.clip(max=1.2))
        return filtered(audio, self._thinning)

    def _lone_clicks(self, count: int | np.integer) -> None:
        for _ in range(count):
            self.now_s += self._rng.uniform(0.25, 0.9)
            if self._is_heard(0.1):
                audio = self._clicks(0.08, self._rng.choice([1, 1, 2]))
                self._add(audio, self.neck.swallow_db - self._rng.uniform(3, 22))
        self.now_s += self._rng.uniform(0.3, 0.8)

    def _clicks(self, length_s: float, count: int | np.integer) -> Floats:
        samples = int(length_s * self._rate_hz)
        audio = np.zeros(samples + self._rate_hz // 20, np.float32)
        for start in self._rng.integers(samples, size=count):
            add_at(audio, self._click() * gain(self._rng.normal(-4, 6)), start)
        return audio

    def _crunch(self, samples: int) -> Floats:
        """Food that breaks: a dense, uneven crackle, of real noise where there is some."""
        rng, rate_hz = self._rng, self._rate_hz
        hiss = self._real.draw(rng, "noise", samples, rate_hz) if rng.random() < 0.2 else None
        if hiss is None or rms(hiss) < 1e-4:
            hiss = band_noise(rng, samples, rate_hz, 150, log_uniform(rng, 1200, 4000))
        grain = wander(rng, samples, samples / rate_hz * log_uniform(rng, 40, 400))
        crackle = hiss * np.exp(rng.uniform(0.3, 1) * grain)
        return crackle / np.float32(rms(crackle))

    def _add(self, audio: Floats, level_db: float) -> None:
        self.neck.add(filtered(audio, self._thinning), self.now_s, level_db)

    def _is_heard(self, length_s: float) -> bool:
        return -length_s < self.now_s < self._duration_s


def _bite_shape(rng: Generator, samples: int, rate_hz: int) -> np.ndarray:
    """The jaw closes quickly or slowly, and the sound dies away."""
    top = samples * rng.uniform(0.1, 0.55)
    edges_db = rng.uniform(-35, -8, 2)
    knots = [0, top, max(top, samples - rate_hz / 50), samples]
    return 10 ** (np.interp(np.arange(samples), knots, [edges_db[0], 0, edges_db[1], -60]) / 20)
