"""Simulated clips: what a chest microphone hears with a heart under it, and without."""

import numpy as np
from numpy.random import Generator

from edge_runtime.detectors.heart.finding import CLIP_S
from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import BODY_AUDIO
from edge_runtime.spans import from_frames, merged
from toolchain.datasets.manifest import Label
from toolchain.simulate import body, room
from toolchain.simulate.bowel import bowel_sounds
from toolchain.simulate.interference import Interference, Kind
from toolchain.simulate.scene import recorded, room_sound
from toolchain.simulate.sensor import Sensor
from toolchain.simulate.shapes import add_at, coloured_noise, gain, log_uniform, rms, struck

RATE_HZ = BODY_AUDIO.rate_hz
_SAMPLES = CLIP_S * RATE_HZ
HEARTLESS = (
    "silence",
    "speech",
    "noise",
    "repeating noise",
    "coughs and breath",
    "a loose microphone",
)
_RECORDED: dict[str, Kind] = {"speech": "speech", "noise": "noise", "coughs and breath": "airway"}


def simulated_heart(rng: Generator, interference: Interference) -> tuple[Floats, list[Label]]:
    """A heart with no murmur, at an adult's rates too, and its S1 and S2."""
    beats = body.heartbeat(rng, _SAMPLES, RATE_HZ, log_uniform(rng, 38, 130))
    sounds = merged(from_frames(beats != 0, 1 / RATE_HZ), gap_s=0.01)[1:-1]
    gaps_s = np.diff(sounds[:, 0])
    first = int(gaps_s[::2].mean() > gaps_s[1::2].mean())  # Systole is the shorter gap.
    labels = [
        Label(onset_s, offset_s, "s2" if (index - first) % 2 else "s1")
        for index, (onset_s, offset_s) in enumerate(sounds.tolist())
    ]
    audio = coloured_noise(rng, _SAMPLES, RATE_HZ, rng.uniform(-9, 0))
    audio += beats * gain(rng.uniform(12, 45))
    audio += _disturbance(rng, interference) * gain(rng.uniform(-20, 5))
    return recorded(rng, Sensor.random(rng, RATE_HZ)(audio)), labels


def heartless(rng: Generator, kind: str, interference: Interference) -> Floats | None:
    """A clip of one of `HEARTLESS`, or None where that takes recordings and there are none."""
    if kind in _RECORDED or kind == "repeating noise":
        if kind in _RECORDED:
            audio = interference.draw(rng, _RECORDED[kind], _SAMPLES, RATE_HZ)
        else:
            audio = _looped(rng, interference)
        if audio is None:
            return None
        return recorded(
            rng, room.through_body(rng, audio, RATE_HZ) if rng.random() < 0.5 else audio
        )
    audio = coloured_noise(rng, _SAMPLES, RATE_HZ, rng.uniform(-9, 0))
    if kind == "silence":
        audio += room.hum(rng, _SAMPLES, RATE_HZ) * gain(rng.uniform(-30, 15))
        return audio * np.float32(gain(rng.uniform(-110, -40)))
    for _ in range(rng.integers(1, 4)):
        audio += _disturbance(rng, interference) * gain(rng.uniform(-10, 30))
    return recorded(rng, Sensor.random(rng, RATE_HZ)(audio))


def _looped(rng: Generator, interference: Interference) -> Floats | None:
    """A noise's loudest part again and again at a heart's pace, as from a machine or a walker."""
    clip = interference.draw_clip(rng, "noise", RATE_HZ)
    if clip is None:
        return None
    period = round(log_uniform(rng, 0.15, 2) * RATE_HZ)
    start = max(0, int(np.abs(clip).argmax()) - int(rng.integers(period)))
    once = np.zeros(period if rng.random() < 0.5 else min(period, len(clip)), np.float32)
    add_at(once, clip, -start)
    return np.resize(once, _SAMPLES)


def _disturbance(rng: Generator, interference: Interference) -> Floats:
    if rng.random() < 0.15:
        return room_sound(rng, _SAMPLES, RATE_HZ, interference)
    makers = (body.cloth, body.movement, body.breathing, room.clatter, _taps, _taps, _gurgles)
    audio = makers[rng.integers(len(makers))](rng, _SAMPLES, RATE_HZ)
    return audio / np.float32(rms(audio))


def _taps(rng: Generator, samples: int, rate_hz: int) -> Floats:
    """A loose microphone meets the skin, at random or with each step. It is as low as a heart."""
    if rng.random() < 0.4:
        step_s = rng.uniform(0.33, 1.2)
        times_s = np.cumsum(step_s * rng.normal(1, rng.uniform(0, 0.06), 32)) - rng.random()
    else:
        times_s = rng.uniform(0, CLIP_S, 1 + rng.poisson(log_uniform(rng, 2, 40)))
    audio, hz = np.zeros(samples, np.float32), log_uniform(rng, 25, 250)
    for time_s in times_s:
        tap = struck(rng, rate_hz, hz * rng.lognormal(0, 0.2), rng.uniform(0.5, 2) / hz)
        add_at(audio, tap * rng.lognormal(0, 0.4), round(time_s * rate_hz))
    return audio


def _gurgles(rng: Generator, samples: int, rate_hz: int) -> Floats:
    audio = np.zeros(samples, np.float32)
    for onset_s, sound in bowel_sounds(rng, CLIP_S, rate_hz, 1500, log_uniform(rng, 20, 200)):
        add_at(audio, sound.audio, round(onset_s * rate_hz))
    return audio
