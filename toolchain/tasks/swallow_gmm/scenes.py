"""Simulated and real sound for the swallow models."""

from collections.abc import Iterator

import numpy as np

from edge_runtime.detectors.lfcc_gmm.classifier import OTHER, SPEECH
from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ
from toolchain.datasets.manifest import Label
from toolchain.evaluation.swallow.examples import Example
from toolchain.simulate.interference import Interference, Kind, read_clip
from toolchain.simulate.neck import crowded_scene, neck_scene
from toolchain.simulate.scene import Scene

SCENE_S = 10
_CROWDED: tuple[Kind | None, ...] = (None, "speech", None, "noise", None, "noise", None, None)


def simulated(real: Interference, minutes: float, seed: int) -> Iterator[Example]:
    """Five scenes at the neck for every three of nothing but talk or noise."""
    for index in range(round(minutes * 60 / SCENE_S)):
        rng = np.random.default_rng([seed, index])
        if kind := _CROWDED[index % len(_CROWDED)]:
            yield Example.of_scene(crowded_scene(rng, SCENE_S, RATE_HZ, real, kind))
        else:
            yield Example.of_scene(neck_scene(rng, SCENE_S, RATE_HZ, real))


def as_recorded(real: Interference, kind: Kind) -> Iterator[Scene]:
    """Each real recording of speech or of noise, untouched but for its rate."""
    for path in real.files[kind]:
        audio = read_clip(path, 2 * RATE_HZ)
        label = Label(0, len(audio) / (2 * RATE_HZ), SPEECH if kind == "speech" else OTHER)
        yield Scene(audio, 2 * RATE_HZ, [label])
