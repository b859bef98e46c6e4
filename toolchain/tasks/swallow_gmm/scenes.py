"""Simulated and real sound for the LFCC-GMM."""

from collections.abc import Iterator

import numpy as np
from numpy.random import Generator

from edge_runtime.detectors.lfcc_gmm.classifier import OTHER, SPEECH
from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ
from toolchain.datasets.manifest import Label
from toolchain.evaluation.swallow.examples import Example
from toolchain.simulate import neck_sounds
from toolchain.simulate.interference import Interference, Kind, read_clip
from toolchain.simulate.meal import meal_scene
from toolchain.simulate.neck import chest_scene, clip_scene, crowded_scene, neck_scene
from toolchain.simulate.scene import Scene

SCENE_S, _STREAM_S = 10, 30
_CLIPS: neck_sounds.Shares = {
    neck_sounds.swallow: 0.45,
    neck_sounds.cough: 0.35,
    neck_sounds.yawn: 0.1,
    neck_sounds.airway: 0.1,
}


def simulated(real: Interference, minutes: float, seed: int) -> Iterator[Example]:
    """Mostly scenes at the neck, with coughs and yawns among their other sounds."""
    for index in range(round(minutes * 60 / SCENE_S)):
        yield Example.of_scene(_scene(np.random.default_rng([seed, index]), real))


def streams(real: Interference, minutes: float, seed: int) -> Iterator[Example]:
    """Longer scenes at the neck, and nothing else."""
    for index in range(round(minutes * 60 / _STREAM_S)):
        rng = np.random.default_rng([seed, index])
        yield Example.of_scene(neck_scene(rng, _STREAM_S, RATE_HZ, real))


def _scene(rng: Generator, real: Interference) -> Scene:
    shares = {"neck": 0.53, "take": 0.12, "clip": 0.15, "meal": 0.05, "chest": 0.04, "crowd": 0.11}
    match rng.choice(list(shares), p=list(shares.values())):
        case "neck":
            return neck_scene(rng, SCENE_S, RATE_HZ, real)
        case "take":
            return neck_scene(rng, rng.uniform(1.2, 4), RATE_HZ, real, swallow_share=0.9)
        case "clip":
            return clip_scene(rng, SCENE_S, RATE_HZ, real, _CLIPS)
        case "meal":
            return meal_scene(rng, SCENE_S, RATE_HZ, real)
        case "chest":
            return chest_scene(rng, SCENE_S, RATE_HZ, real)
    return crowded_scene(rng, SCENE_S, RATE_HZ, real, "speech" if rng.random() < 0.35 else "noise")


def as_recorded(real: Interference, kind: Kind) -> Iterator[Scene]:
    """Each real recording of one kind, untouched but for its rate."""
    for path in real.files[kind]:
        audio = read_clip(path, 2 * RATE_HZ)
        label = Label(0, len(audio) / (2 * RATE_HZ), SPEECH if kind == "speech" else OTHER)
        yield Scene(audio, 2 * RATE_HZ, [label])
