"""Trains the marker on the marks there are, and then also on those that it makes itself."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator

from edge_runtime.detectors.heart.clip import HEARD, NO_BEAT, phase_probabilities
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.progress import say
from edge_runtime.signal.features import scale
from toolchain.convert.gate import Conversion, check_convertible, convert, spread
from toolchain.spotter.fit import cosine_adamw, fit
from toolchain.tasks.heart import network
from toolchain.tasks.heart.examples import Examples, drawing_odds
from toolchain.tasks.heart.network import SPEC
from toolchain.tasks.heart.takes import UNKNOWN, Take, regular_phases

_HEARTS, _HEARTLESS, _CROP_FRAMES = 24, 8, 256
_ROUNDS = (0.25, 0.25, 0.5)  # shares of the steps. After each, it marks the unmarked takes anew.
_CALIBRATION_CLIPS, _CHECKED_CLIPS = 100, 300
_SMOOTHING = 0.01


def int8_marker(
    examples: Examples, takes: Sequence[Take], steps: int, checkpoints: Path, seed: int
) -> Conversion:
    keras.utils.set_random_seed(seed)
    model = network.marker()
    check_convertible(network.for_the_belt(model))
    marked = takes
    for number, share in enumerate(_ROUNDS):
        if number:
            marked = [
                _marked(take, model) if (take.phases == UNKNOWN).all() else take for take in takes
            ]
        _fit(model, examples, marked, max(1, round(share * steps)), checkpoints, seed + number)
    say("converting to int8")
    return _converted(model, examples, marked, seed)


def _fit(
    model: keras.Model,
    examples: Examples,
    takes: Sequence[Take],
    steps: int,
    checkpoints: Path,
    seed: int,
) -> None:
    odds = drawing_odds(takes, examples.simulated_hearts)
    hearts = [*takes, *examples.simulated_hearts]

    def batch(rng: Generator) -> tuple[Floats, np.ndarray]:
        drawn = rng.choice(len(hearts), _HEARTS, p=odds)
        crops = [examples.heart(rng, hearts[index], _CROP_FRAMES) for index in drawn]
        crops += [examples.no_heart(rng, _CROP_FRAMES) for _ in range(_HEARTLESS)]
        powers = np.array([[crop.power] for crop in crops], np.float32)
        return scale(powers, SPEC.scaling), np.array([[crop.phases] for crop in crops])

    optimizer = cosine_adamw(steps)
    fit(
        model, batch, steps, checkpoints, loss=_loss, optimizer=optimizer, seed=seed, keep_last=True
    )


def _marked(take: Take, model: keras.Model) -> Take:
    starts = range(0, len(take.power), SPEC.clip_frames)
    clips = [SPEC.network_input(take.power[start : start + SPEC.clip_frames]) for start in starts]
    marks = [model.predict_on_batch(clip[None, None])[0, 0, : SPEC.clip_frames] for clip in clips]
    probabilities = phase_probabilities(np.concatenate(marks)[: len(take.power)].T)
    return take._replace(phases=regular_phases(probabilities, SPEC.spectrum.hop_s))


def _converted(
    model: keras.Model, examples: Examples, takes: Sequence[Take], seed: int
) -> Conversion:
    rng, frames = np.random.default_rng(seed), SPEC.clip_frames
    marked = [take for take in takes if (take.phases[:frames] != UNKNOWN).any()] or takes
    checks = spread(marked, _CHECKED_CLIPS)
    crops = [examples.heart(rng, take, frames) for take in spread(takes, _CALIBRATION_CLIPS)]
    crops += [examples.no_heart(rng, frames) for _ in range(len(crops) // 4)]

    def phases_right(run: Runner) -> float:
        found = [SPEC.mark(take.power[:frames], run).phases.argmax(axis=0) for take in checks]
        truth = np.concatenate([take.phases[:frames] for take in checks])
        return float(np.sum(np.concatenate(found) == truth) / max(1, np.sum(truth != UNKNOWN)))

    return convert(
        network.for_the_belt(model),
        [SPEC.network_input(crop.power.astype(np.float32)) for crop in crops],
        [SPEC.network_input(take.power[:frames]) for take in checks[:4]],
        phases_right,
        "Frames given their phase",
        allow_16_bit=False,
    )


def _loss(phases: Any, marks: Any) -> Any:
    phases = ops.cast(phases, "int32")
    targets = ops.one_hot(phases, HEARD)  # An unknown phase has no one.
    log_chances = ops.log_softmax(marks[..., :HEARD])
    marking = -ops.sum(targets * log_chances) / (ops.sum(targets) + 1)
    # A heart's unmarked frame is in some phase, whichever it is.
    some_phase = ops.logsumexp(log_chances[..., :NO_BEAT], axis=-1)
    marking -= 0.5 * ops.mean(ops.where(phases == UNKNOWN, some_phase, 0))
    has_heart = ops.cast(phases[:, :, 0] != NO_BEAT, marks.dtype)
    smoothed = has_heart * (1 - 2 * _SMOOTHING) + _SMOOTHING
    heard = ops.mean(marks[..., HEARD], axis=2)
    return marking + 0.5 * ops.mean(ops.binary_crossentropy(smoothed, heard, from_logits=True))
