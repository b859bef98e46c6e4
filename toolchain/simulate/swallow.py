"""Simulated swallows: clicks and bubbles over a rumble, muffled by the neck."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from edge_runtime.i2s import Floats
from toolchain.simulate.shapes import add_at, band_noise, gain, log_uniform

TEXTURES = ("water", "food", "saliva")
_CORNERS_HZ = {"water": (700, 1800), "food": (650, 1650), "saliva": (200, 1100)}
_LATE_CLICK_ROOM_S = 0.8


class Swallow(NamedTuple):
    sound: Floats  # peak 1; a faint click or a breath may follow the swallow's end
    duration_s: float
    texture: str


class _Phase(NamedTuple):
    """A cluster of clicks over a rumble."""

    start_s: float
    length_s: float
    clicks: int | np.integer
    level_db: float
    decay_db: float  # from its start to its end


def swallow(
    rng: Generator, rate_hz: int, texture: str | None = None, real_clicks: Sequence[Floats] = ()
) -> Swallow:
    """One swallow that starts at sample 0.

    Some are made of `real_clicks`, or a model could learn that what sounds real is no swallow.
    """
    texture = texture or str(rng.choice(TEXTURES, p=(0.36, 0.3, 0.34)))
    phases = {"water": _water, "food": _food, "saliva": _saliva}[texture](rng)
    duration_s = max(phase.start_s + phase.length_s for phase in phases)
    if rng.random() < 0.35:  # The airway opens again.
        late_s = duration_s + rng.uniform(0.2, 0.6)
        phases.append(_Phase(late_s, 0.03, rng.integers(1, 3), rng.uniform(-32, -12), 10))
    sound: np.ndarray = np.zeros(round((duration_s + _LATE_CLICK_ROOM_S) * rate_hz))
    corner_hz = log_uniform(rng, *_CORNERS_HZ[texture])
    rumble_db = rng.uniform(-30, -6)
    click = click_maker(rng, rate_hz, corner_hz, real_clicks)
    for phase in phases:
        room = sound[round(phase.start_s * rate_hz) :]
        _add_clicks(rng, room, rate_hz, phase, click)
        _add_rumble(rng, room, rate_hz, phase, corner_hz, rumble_db)
    sound = _muffled(rng, sound, rate_hz, corner_hz)
    if rng.random() < 0.25:  # An audible breath out.
        samples = round(rng.uniform(0.3, 0.65) * rate_hz)
        breath = band_noise(rng, samples, rate_hz, rng.uniform(80, 400), rng.uniform(600, 2000))
        breath *= np.hanning(samples) * np.abs(sound).max() * gain(rng.uniform(-48, -24))
        add_at(sound, breath, round((duration_s + rng.uniform(0, 0.15)) * rate_hz))
    sound += _larynx_movement(rng, sound, rate_hz, duration_s)
    return Swallow((sound / np.abs(sound).max()).astype(np.float32), duration_s, texture)


def click_maker(
    rng: Generator, rate_hz: int, corner_hz: float, real_clicks: Sequence[Floats] = ()
) -> Callable[[], np.ndarray]:
    """Makes wet clicks of one character, with peaks near 1."""
    if real_clicks and rng.random() < 0.35:
        return partial(_slowed_click, rng, real_clicks, rate_hz, corner_hz)
    return partial(_click, rng, rate_hz, corner_hz, rng.choice([0.05, 0.15, 0.15, 0.6]))


def _water(rng: Generator) -> list[_Phase]:
    phases, at_s = [], 0.0
    if rng.random() < 0.8:
        length_s = rng.uniform(0.03, 0.2)
        phases.append(_Phase(0, length_s, rng.integers(1, 5), rng.uniform(-18, 4), 8))
        at_s = length_s + rng.uniform(0.05, 0.32)
    length_s = rng.uniform(0.16, 0.5)
    phases.append(_Phase(at_s, length_s, rng.integers(5, 22), 0, rng.uniform(-6, 14)))
    if rng.random() < 0.45:
        at_s += length_s + rng.uniform(0, 0.2)
        length_s = rng.uniform(0.04, 0.25)
        phases.append(_Phase(at_s, length_s, rng.integers(1, 7), rng.uniform(-18, 0), 10))
    return phases


def _food(rng: Generator) -> list[_Phase]:
    lead_s = rng.uniform(0.04, 0.25) if rng.random() < 0.3 else 0.0
    tail_s = rng.uniform(0.12, 0.5)
    phases = [
        _Phase(lead_s, 0.03, rng.integers(1, 3), 0, 0),
        _Phase(lead_s + 0.01, tail_s, rng.integers(2, 17), rng.uniform(-14, 0), rng.uniform(5, 25)),
    ]
    if lead_s:
        phases.append(_Phase(0, lead_s, rng.integers(1, 4), rng.uniform(-22, -8), 0))
    return phases


def _saliva(rng: Generator) -> list[_Phase]:
    """Dry and dull: from a single knock to a few short clusters."""
    phases, at_s = [], 0.0
    for _ in range(rng.choice([1, 2, 3], p=(0.45, 0.35, 0.2))):
        length_s = log_uniform(rng, 0.04, 0.35)
        clicks = 1 + rng.poisson(length_s * log_uniform(rng, 8, 60))
        phases.append(_Phase(at_s, length_s, clicks, rng.uniform(-10, 0), rng.uniform(-4, 16)))
        at_s += length_s + rng.uniform(0.02, 0.25)
    return phases


def _add_clicks(
    rng: Generator, sound: np.ndarray, rate_hz: int, phase: _Phase, draw: Callable[[], np.ndarray]
) -> None:
    places = np.append(0, rng.uniform(0, 0.9, phase.clicks - 1))
    if rng.random() < 0.15:  # Tissue that sticks and slips clicks at an almost even pace.
        places = np.append(0, np.cumsum(rng.uniform(0.6, 1.2, phase.clicks - 1))) / (
            1.2 * phase.clicks
        )
    levels_db = phase.level_db - phase.decay_db * places
    levels_db[1:] += rng.normal(-3, rng.uniform(2, 7), phase.clicks - 1)
    for place, level_db in zip(places, levels_db, strict=True):
        room = sound[round(place * phase.length_s * rate_hz) :]
        click = draw()[: len(room)]
        fade = np.linspace(3, 0, len(click)).clip(max=1)
        room[: len(click)] += gain(level_db) * click * fade


def _add_rumble(
    rng: Generator,
    sound: np.ndarray,
    rate_hz: int,
    phase: _Phase,
    corner_hz: float,
    level_db: float,
) -> None:
    along = np.linspace(0, 1, round((phase.length_s + 0.02) * rate_hz))
    knots = 3 + round(phase.length_s * rng.uniform(15, 60))
    swell_db = np.interp(along, np.linspace(0, 1, knots), rng.normal(0, 4, knots))
    swell_db += phase.level_db + level_db - phase.decay_db * along
    fade = np.minimum(1, np.minimum(along / rng.uniform(0.02, 0.3), (1 - along) / 0.3))
    rumble = _muffled(
        rng, rng.standard_normal(len(along)), rate_hz, corner_hz * log_uniform(rng, 0.15, 1)
    )
    sound[: len(along)] += rumble / rumble.std() * 0.5 * fade * 10 ** (swell_db / 20)


def _click(rng: Generator, rate_hz: int, corner_hz: float, bubble_share: float) -> np.ndarray:
    """Struck modes with a snap of noise, or now and then a bubble that rings and glides."""
    time_s = np.arange(round(0.1 * rate_hz)) / rate_hz
    if rng.random() < bubble_share:
        pitch_hz = max(120, corner_hz * log_uniform(rng, 0.2, 0.9))
        ring_s = log_uniform(rng, 0.005, 0.025)
        glide = 1 + rng.uniform(-0.15, 0.35) * np.minimum(time_s / ring_s, 3)
        phase = 2 * np.pi * pitch_hz * np.cumsum(glide) / rate_hz
        envelope = np.exp(-time_s / ring_s) * -np.expm1(-time_s / log_uniform(rng, 0.0005, 0.008))
        return (np.sin(phase) + rng.uniform(0, 0.3) * np.sin(2 * phase)) * envelope
    click = rng.standard_normal(len(time_s)) * np.exp(-time_s / log_uniform(rng, 0.0004, 0.006))
    click *= log_uniform(rng, 0.1, 1)
    for _ in range(rng.integers(1, 4)):
        pitch_hz = min(max(80, corner_hz * log_uniform(rng, 0.18, 1.4)), 0.45 * rate_hz)
        decay = np.exp(-time_s * pitch_hz / log_uniform(rng, 0.5, 4))
        click += rng.uniform(-1, 1) * np.sin(2 * np.pi * pitch_hz * time_s) * decay
    return click / np.abs(click).max()


def _slowed_click(
    rng: Generator, clicks: Sequence[Floats], rate_hz: int, corner_hz: float
) -> np.ndarray:
    """A real click, played slowly enough to lie as low as a swallow's."""
    click = clicks[int(rng.integers(len(clicks)))]
    centre_hz = np.linalg.norm(np.diff(click)) / np.linalg.norm(click) * rate_hz / (2 * np.pi)
    speed = np.clip(corner_hz * log_uniform(rng, 0.3, 1) / centre_hz, 0.2, 1.3)
    slowed = np.interp(np.arange(0, len(click), speed), np.arange(len(click)), click)
    slowed = slowed[: rate_hz // 10]
    return slowed * np.exp(-np.arange(len(slowed)) / (rate_hz * log_uniform(rng, 0.008, 0.06)))


def _muffled(rng: Generator, sound: np.ndarray, rate_hz: int, corner_hz: float) -> np.ndarray:
    """Low-pass with a slope of 6 to 21 dB an octave, down to a faint broadband leak."""
    lead = rate_hz // 50  # Room for the filter's ringing, which would otherwise wrap around.
    size = 1 << (len(sound) + lead).bit_length()
    ratio = np.fft.rfftfreq(size, 1 / rate_hz) / corner_hz
    gain = (1 + ratio**2) ** -rng.uniform(0.5, 1.75) + log_uniform(rng, 0.002, 0.08)
    return np.fft.irfft(np.fft.rfft(sound, size) * gain, size)[: len(sound)]


def _larynx_movement(
    rng: Generator, sound: np.ndarray, rate_hz: int, duration_s: float
) -> np.ndarray:
    """What a contact microphone feels below 60 Hz: up to four times the sound's energy."""
    movement = np.zeros_like(sound)
    if rng.random() < 0.6:
        time_s = np.arange(round((duration_s + 0.3) * rate_hz)) / rate_hz
        waves = np.sin(2 * np.pi * (np.outer(rng.uniform(4, 50, 4), time_s) + rng.random((4, 1))))
        movement[: len(time_s)] = waves.sum(axis=0) * np.hanning(len(time_s))
        movement *= np.sqrt(log_uniform(rng, 0.2, 4) * np.sum(sound**2) / np.sum(movement**2))
    return movement
