"""Trains the graders on the typical beats that a finished marker finds."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import layers, ops
from numpy.random import Generator

from edge_runtime.detectors.heart.clip import HeartSpec, Marks
from edge_runtime.detectors.heart.finding import LOUD, MURMUR, NO_MURMUR, SOFT
from edge_runtime.detectors.heart.grading import GRADER_UNITS, GRADERS, Graders, beat_profile
from edge_runtime.i2s import Floats
from edge_runtime.progress import progress
from edge_runtime.signal.features import scale
from toolchain.simulate.shapes import log_uniform
from toolchain.spotter.fit import cosine_adamw, fit
from toolchain.tasks.heart.examples import Examples

SIMULATED = "simulated murmur"
# How often each sort of clip is drawn, by its label and by whether that is only a diagnosis.
# Many a diagnosis cannot be heard, so those are kept rare.
_SHARES = {
    (NO_MURMUR, False): 0.5,
    (SOFT, False): 0.35,
    (LOUD, False): 0.15,
    (MURMUR, False): 0.5,
    (NO_MURMUR, True): 0.1,
    (MURMUR, True): 0.06,
    (SIMULATED, False): 0.06,
}
_NO_ANSWER = -1
_ANSWERS = {  # whether there is a murmur, and whether it is loud
    NO_MURMUR: (0, 0),
    SOFT: (1, 0),
    LOUD: (1, 1),
    MURMUR: (1, _NO_ANSWER),
    SIMULATED: (1, _NO_ANSWER),
}
_BATCH, _DROPOUT, _SMOOTHING = 96, 0.4, 0.02
_VARIANTS, _MAX_VARIANTS = 8, 30_000  # of each clip, and of all together


class MarkedClip(NamedTuple):
    power: Floats
    marks: Marks
    label: str | None
    person: str
    site: str
    fold: int  # the grader that never hears it
    weak: bool = False  # Its label is a diagnosis, and has no say in the thresholds.


class Profiles(NamedTuple):
    """A row for each example."""

    profiles: Floats
    answers: np.ndarray  # [examples, GRADERS, 2]
    odds: np.ndarray


def varied_profiles(
    clips: Sequence[MarkedClip], spec: HeartSpec, examples: Examples, seed: int, *, simulate: bool
) -> Profiles:
    """Each clip as it is, and through other sensors. With `simulate`, with added murmurs too."""
    variants = min(_VARIANTS, _MAX_VARIANTS // len(clips))
    profiles, rows = [], []
    with progress("Varying clips", len(clips)) as advance:
        for index, clip in enumerate(clips):
            rng = np.random.default_rng([seed, index, 2])
            profiles.append(beat_profile(clip.marks.features, clip.marks.phases))
            rows.append(clip)
            for variant in range(variants):
                frames = round(rng.uniform(0.6, 1) * len(clip.power))
                start = rng.integers(len(clip.power) - frames + 1)
                power = clip.power[start : start + frames]
                phases = clip.marks.phases[:, start : start + frames]
                if simulate and clip.label == NO_MURMUR and not variant:
                    peak = log_uniform(rng, 3, 100)
                    power = examples.with_murmur(rng, power, phases.argmax(axis=0), peak)
                    rows.append(clip._replace(label=SIMULATED, weak=False))
                else:
                    rows.append(clip)
                features = scale(examples.same_grade(rng, power), spec.scaling)
                profiles.append(beat_profile(features, phases))
            advance(index + 1)
    return Profiles(np.array(profiles), answers_of(rows), _drawing_odds(rows))


def answers_of(clips: Sequence[MarkedClip]) -> np.ndarray:
    """[clips, GRADERS, 2]. A grader gets none for its own fold, so it can be tested there."""
    own = np.array([clip.fold for clip in clips])[:, None] == np.arange(GRADERS)
    answers = np.array([_ANSWERS[str(clip.label)] for clip in clips])
    return np.where(own[..., None], _NO_ANSWER, answers[:, None])


def train_graders(
    data: Profiles, base: Graders | None, steps: int, checkpoints: Path, seed: int
) -> Graders:
    """From `base`, they learn slowly and without weight decay, so as to keep what they know."""
    if base:
        mean, spread = base.mean, base.spread
    else:
        mean, spread = data.profiles.mean(axis=0), data.profiles.std(axis=0) + np.float32(0.01)
    standard = (data.profiles - mean) / spread
    cumulative = np.cumsum(data.odds)

    def batch(rng: Generator) -> tuple[Floats, np.ndarray]:
        drawn = cumulative.searchsorted(rng.random(_BATCH) * cumulative[-1])
        kept = rng.random((_BATCH, len(mean)), np.float32) > _DROPOUT
        return np.where(kept, standard[drawn] / (1 - _DROPOUT), 0), data.answers[drawn]

    keras.utils.set_random_seed(seed)
    model = network(len(mean))
    optimizer = cosine_adamw(steps, peak_rate=3e-4 if base else 3e-3)
    optimizer.weight_decay = None if base else 0.7
    if base:
        model.set_weights(
            [base.hidden_weights, base.hidden_biases, base.output_weights, base.output_biases]
        )
    fit(model, batch, steps, checkpoints, loss=_loss, optimizer=optimizer, seed=seed)
    return Graders(mean, spread, *model.get_weights())


def network(profile_size: int) -> keras.Model:
    """What `Graders.logits` computes, as [clips, GRADERS, 2]."""
    small = keras.initializers.RandomNormal(stddev=0.05)
    return keras.Sequential(
        [
            keras.Input((profile_size,)),
            layers.Dense(GRADERS * GRADER_UNITS, "relu"),
            layers.Reshape((GRADERS, GRADER_UNITS)),
            layers.EinsumDense("bgu,guo->bgo", (GRADERS, 2), None, "go", kernel_initializer=small),
        ]
    )


def _drawing_odds(rows: Sequence[MarkedClip]) -> np.ndarray:
    """Each sort gets its share, and a long visit counts for less than its length."""
    of_person = Counter(row.person for row in rows)
    weights = np.array([of_person[row.person] ** -0.5 for row in rows])
    murmurs = np.array([row.label in (SOFT, LOUD, MURMUR) and not row.weak for row in rows])
    for (label, weak), share in _SHARES.items():
        own = np.array([(row.label, row.weak) == (label, weak) for row in rows])
        if own.any():
            weights[own] *= share / weights[own].sum()
    weights[murmurs] *= _SHARES[NO_MURMUR, False] / weights[murmurs].sum()  # whichever grades exist
    return weights


def _loss(answers: Any, logits: Any) -> Any:
    smoothed = answers * (1 - 2 * _SMOOTHING) + _SMOOTHING
    entropy = ops.binary_crossentropy(smoothed, logits, from_logits=True)
    return ops.mean(ops.cast(answers >= 0, logits.dtype) * entropy)
