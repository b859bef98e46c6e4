"""A worn shirt: one body and one room, heard by several microphones at their true levels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from scipy import fft

from edge_runtime.i2s import Floats
from toolchain.datasets.manifest import Label
from toolchain.simulate import body, room
from toolchain.simulate.bowel import Sound, bowel_sounds
from toolchain.simulate.interference import Interference
from toolchain.simulate.scene import Stage, room_sound
from toolchain.simulate.shapes import add_at, butterworth, coloured_noise, filtered, gain, rms
from toolchain.simulate.swallow import swallow

_FLOOR_DB = -50  # of a full-scale file; most of it lies below 100 Hz
_FULL_SCALE_DB_SPL = 117  # of a file's RMS of 1, played through an SPH0645
_ROOM_EPISODE_S = 10
_LOSS_DB_PER_CM = (1.0, 1.8)
_INAUDIBLE_DB = 4
_THROAT = ("neck", "oesophagus")
# Centimetres from the navel, to the wearer's left and upwards.
_ABDOMEN_CM = {
    "upper_right": (-9, 10),
    "stomach": (2, 12),
    "upper_left": (10, 10),
    "middle_right": (-10, 0),
    "small_intestine": (0, 3),
    "abdomen": (0, 0),
    "middle_left": (10, 0),
    "lower_right": (-9, -9),
    "lower_middle": (0, -10),
    "large_intestine": (9, -9),
    "lower_left": (12, -7),
}


class Shirt(NamedTuple):
    audio: Floats  # [frames, channels]
    rate_hz: int
    labels: list[list[Label]]  # by channel: all that can be heard there
    origins: list[list[Label]]  # by channel: only the sounds made under it, so each stands once


def shirt_scene(
    rng: Generator,
    sites: Sequence[str],
    duration_s: float,
    rate_hz: int,
    interference: Interference,
    *,
    per_minute: float = 12,
    room_share: float = 0.3,
    knocks_per_minute: float = 2,
) -> Shirt:
    """`per_minute` bowel sounds start under each site, and the room is loud for `room_share`."""
    samples = round(duration_s * rate_hz)
    heart = body.heartbeat(rng, samples, rate_hz, rng.uniform(60, 95))
    shared = body.breathing(rng, samples, rate_hz) * gain(rng.uniform(-26, -16))
    shared += body.movement(rng, samples, rate_hz) * gain(rng.uniform(0, 8))
    outside = _outside(rng, samples, rate_hz, interference, room_share, knocks_per_minute)
    stages = []
    for site in sites:
        audio = coloured_noise(rng, samples, rate_hz, rng.uniform(-6, -4)) * gain(rng.normal(0, 1))
        audio += shared + outside * gain(rng.normal(0, 1.5))
        audio += heart * gain(24 if site == "chest" else rng.uniform(-4, 6))
        audio += body.cloth(rng, samples, rate_hz) * gain(rng.uniform(-30, -16))
        stages.append(Stage(audio, rate_hz))

    origins: list[list[Label]] = [[] for _ in sites]
    for index, site in enumerate(sites):
        if site in _THROAT:
            _add_swallows(rng, stages[index], duration_s)
            origins[index] = stages[index].labels()
        elif site in _ABDOMEN_CM and per_minute:
            for onset_s, sound in bowel_sounds(rng, duration_s, rate_hz, 1500, per_minute):
                origins[index] += _spread(rng, sound, onset_s, index, sites, stages)
    audio = np.stack([stage.audio + _tissue_rumble(rng, samples, rate_hz) for stage in stages], 1)
    audio *= np.float32(gain(_FLOOR_DB))
    return Shirt(audio.clip(-1, 1), rate_hz, [stage.labels() for stage in stages], origins)


def in_air(
    rng: Generator,
    channels: int,
    duration_s: float,
    rate_hz: int,
    *,
    floor_db_spl: float = 40,
    slope_db: float = -3,
    shared_floor: bool = True,
    sound: Floats | None = None,
    sound_db_spl: float = 60,
) -> Floats:
    """What microphones hear on a table, or hanging loose, as [frames, channels].

    The room's floor changes by `slope_db` an octave. It reaches each microphone with its own gain,
    delay and echoes, as `sound` does; or, without `shared_floor`, each has a floor of its own.
    """
    samples = round(duration_s * rate_hz)
    shape = np.maximum(fft.rfftfreq(samples, 1 / rate_hz), 5) ** (slope_db / 6.02)

    def floor() -> Floats:
        noise = fft.irfft(fft.rfft(rng.standard_normal(samples)) * shape, samples)
        return noise * (gain(floor_db_spl - _FULL_SCALE_DB_SPL) / rms(noise))

    shared = floor() if shared_floor else np.zeros(samples)
    if sound is not None:
        shared = shared + sound * (gain(sound_db_spl - _FULL_SCALE_DB_SPL) / rms(sound))
    heard = []
    for _ in range(channels):
        echoes = rate_hz // 100  # within 10 ms
        paths = rng.normal(0, 0.5 / math.sqrt(echoes), echoes) * np.linspace(1, 0, echoes)
        paths[rng.integers(1 + rate_hz // 1000)] = 1  # up to 34 cm further away
        own = np.convolve(shared, paths)[:samples] + (0 if shared_floor else floor())
        heard.append(own * gain(rng.normal(0, 1.5)))
    return np.stack(heard, axis=1).astype(np.float32)


def _tissue_rumble(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """Muscle and blood under one microphone. Real floors are tens of decibels higher down here."""
    low_pass = butterworth("lowpass", 30, rate_hz, order=4)
    rumble = filtered(rng.standard_normal(samples, np.float32), low_pass)
    return rumble * np.float32(gain(rng.uniform(2, 12)) / rms(rumble))


def _outside(
    rng: Generator,
    samples: int,
    rate_hz: int,
    interference: Interference,
    room_share: float,
    knocks_per_minute: float,
) -> Floats:
    """What reaches all microphones alike."""
    audio = np.zeros(samples, np.float32)
    episode = _ROOM_EPISODE_S * rate_hz
    fade = np.minimum(np.hanning(episode) * 100, 1)
    for start in range(0, samples, episode):
        if rng.random() < room_share:
            sound = room_sound(rng, episode, rate_hz, interference)
            add_at(audio, sound * fade * gain(rng.uniform(-12, 6)), start)
    for start in rng.integers(
        samples, size=rng.poisson(knocks_per_minute * samples / rate_hz / 60)
    ):
        knock = room.through_body(rng, room.knock(rng, rate_hz), rate_hz)
        add_at(audio, knock * (gain(rng.uniform(-3, 15)) / rms(knock[: rate_hz // 50])), start)
    return audio


def _spread(
    rng: Generator,
    sound: Sound,
    onset_s: float,
    origin: int,
    sites: Sequence[str],
    stages: Sequence[Stage],
) -> list[Label]:
    """Place a bowel sound at its origin, and more faintly at the other sites."""
    over_floor_db, loss_db_per_cm = rng.normal(30, 6), rng.uniform(*_LOSS_DB_PER_CM)
    heard, label = stages[origin].place("bowel", sound, onset_s, over_floor_db)
    for index, site in enumerate(sites):
        if index != origin and site in _ABDOMEN_CM:
            distance_cm = max(4, math.dist(_ABDOMEN_CM[site], _ABDOMEN_CM[sites[origin]]))
            loss_db = loss_db_per_cm * distance_cm
            if over_floor_db - loss_db > _INAUDIBLE_DB:
                stages[index].add("bowel", sound._replace(audio=heard * gain(-loss_db)), onset_s)
    return [label] if label else []


def _add_swallows(rng: Generator, stage: Stage, duration_s: float) -> None:
    at_s = rng.uniform(1, 8)
    while at_s < duration_s - 2:
        made = swallow(rng, stage.rate_hz)
        stage.place("swallow", Sound(made.sound, made.duration_s), at_s, rng.uniform(34, 48))
        at_s += 4 + rng.exponential(10)
