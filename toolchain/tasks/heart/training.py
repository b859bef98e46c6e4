"""Trains the marker, and then the graders on the phases that it finds."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import keras
import numpy as np
from keras import ops
from numpy.random import Generator

from edge_runtime.detectors.heart.clip import (
    HEARD,
    NO_BEAT,
    PHASES,
    phase_probabilities,
    vote_weights,
)
from edge_runtime.i2s import Floats
from toolchain.spotter import IGNORED
from toolchain.spotter.fit import cosine_adamw, fit
from toolchain.tasks.heart import network
from toolchain.tasks.heart.examples import Examples
from toolchain.tasks.heart.network import GRADERS

_BATCH, _HEARTLESS = 32, 8
_SMOOTHING = 0.01


def train_marker(examples: Examples, steps: int, checkpoints: Path, seed: int) -> keras.Model:
    def batch(rng: Generator) -> tuple[Floats, np.ndarray]:
        crops = [examples.no_heart(rng) for _ in range(_HEARTLESS)]
        crops += [examples.heart(rng) for _ in range(_BATCH - _HEARTLESS)]
        return np.array([[c.features] for c in crops]), np.array([[c.phases] for c in crops])

    model = network.marker()
    fit(model, batch, steps, checkpoints, loss=_marker_loss, seed=seed, keep_last=True)
    return model


def train_graders(
    examples: Examples,
    marker: keras.Model,
    fold_of: Mapping[str, int],
    steps: int,
    checkpoints: Path,
    seed: int,
) -> keras.Model:
    """Grader `i` never hears the people of fold `i`, so its grades of them are held-out ones."""

    def batch(rng: Generator) -> tuple[list[Floats], np.ndarray]:
        crops = [examples.heart(rng, graded=True) for _ in range(_BATCH)]
        features = np.array([[crop.features] for crop in crops])
        marks = marker.predict_on_batch(features)[:, 0].transpose(0, 2, 1)
        takes = [crop.take for crop in crops]
        answers = hidden_from_own_fold(
            [take.grade for take in takes], [fold_of.get(take.person) for take in takes]
        )
        return [features, vote_weights(phase_probabilities(marks))], answers

    model = network.graders()
    weights = keras.Input((PHASES, None))
    pooled = keras.Model([model.input, weights], PooledVotes()(model.output, weights))
    optimizer = cosine_adamw(steps, peak_rate=6e-3)
    optimizer.weight_decay = 0.1
    fit(
        pooled,
        batch,
        steps,
        checkpoints,
        loss=_grader_loss,
        optimizer=optimizer,
        seed=seed,
        keep_last=True,
    )
    return model


def hidden_from_own_fold(grades: Sequence[int], folds: Sequence[int | None]) -> np.ndarray:
    """[crops, GRADERS, 2]: whether there is a murmur, and whether it is loud."""
    own = np.array([[[fold == grader] for grader in range(GRADERS)] for fold in folds])
    return np.where(own, IGNORED, np.reshape(grades, (-1, 1, 1)) > np.arange(2))


class PooledVotes(keras.Layer):
    """Sums the votes as `HeartSpec.read` does, into [GRADERS, 2]."""

    def call(self, votes: Any, weights: Any) -> Any:
        every = ops.reshape(ops.matmul(weights, votes[:, 0]), (-1, PHASES, GRADERS, 2, PHASES))
        return ops.sum(every * np.eye(PHASES, dtype=np.float32)[:, None, None], axis=(1, 4))


def _marker_loss(phases: Any, marks: Any) -> Any:
    phases = ops.cast(phases, "int32")
    targets = ops.one_hot(phases, HEARD)  # An unknown phase has no one.
    marking = -ops.sum(targets * ops.log_softmax(marks[..., :HEARD])) / (ops.sum(targets) + 1)
    has_heart = ops.cast(phases[:, :, 0] != NO_BEAT, marks.dtype)
    heard = ops.mean(marks[..., HEARD], axis=2)
    return marking + 0.5 * ops.mean(_entropy(has_heart, heard))


def _grader_loss(answers: Any, logits: Any) -> Any:
    return ops.mean(ops.cast(answers >= 0, logits.dtype) * _entropy(answers, logits))


def _entropy(truth: Any, logits: Any) -> Any:
    smoothed = truth * (1 - 2 * _SMOOTHING) + _SMOOTHING
    return ops.binary_crossentropy(smoothed, logits, from_logits=True)
