"""Networks that learn from the waveform itself."""

from functools import partial

import keras
import numpy as np
from keras import layers

from toolchain.spotter.fit import fit
from toolchain.tasks.heart_study.cache import fingerprint
from toolchain.tasks.heart_study.clips import CLIP_SAMPLES, Task
from toolchain.tasks.heart_study.plan import Outcome, Plan, Trial

TOPOLOGIES = ("CNN", "LSTM", "GRU", "CNN+LSTM", "CNN+GRU")
_BATCH = 16
_SEQUENCE_STEPS = 50


def run(plan: Plan) -> Outcome:
    units, steps = plan.budget.end_to_end_units, plan.budget.end_to_end_steps
    trials = []
    for task in plan.clips.tasks:
        for topology in TOPOLOGIES:
            key = (plan.clips.key, fingerprint(task.truth), topology, units, steps, plan.seed)
            predicted = plan.cache.get(
                "end_to_end", key, partial(_predictions, plan, task, topology)
            )
            trials.append(Trial(task.name, topology, predicted))
    return Outcome(f"2 layers of {units} of each kind, {steps} steps of {_BATCH} clips", trials)


def build(topology: str, units: int, classes: int) -> keras.Model:
    x = waveform = keras.Input((CLIP_SAMPLES, 1))
    if topology.startswith("CNN"):
        for kernel, stride, pooling in (64, 20, 4), (8, 1, 10):
            x = layers.Conv1D(units, kernel, stride, "same", use_bias=False)(x)
            x = layers.MaxPooling1D(pooling)(x)
            x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    else:
        x = layers.Reshape((_SEQUENCE_STEPS, -1))(x)
    if topology != "CNN":
        cell = layers.LSTM if topology.endswith("LSTM") else layers.GRU
        for _ in range(2):
            x = cell(units, return_sequences=True)(x)
    return keras.Model(
        waveform, layers.Dense(classes, "softmax")(layers.GlobalAveragePooling1D()(x))
    )


def _predictions(plan: Plan, task: Task, topology: str) -> np.ndarray:
    keras.utils.set_random_seed(plan.seed)
    model = build(topology, plan.budget.end_to_end_units, len(task.classes))
    audio, train = plan.clips.audio(), plan.clips.train
    odds = 1 / np.bincount(task.truth[train])[task.truth[train]]  # This upsamples rare classes.

    def waveforms(which: np.ndarray) -> np.ndarray:
        chosen = np.array([audio[index] for index in which])[..., None]
        return chosen / (chosen.std(axis=1, keepdims=True) + 1e-9)

    def batch(rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        which = rng.choice(train, _BATCH, p=odds / odds.sum())
        return waveforms(which), task.truth[which]

    steps, checkpoints = plan.budget.end_to_end_steps, plan.cache.folder / "checkpoints" / topology
    fit(model, batch, steps, checkpoints, loss="sparse_categorical_crossentropy", seed=plan.seed)
    predicted = np.full(len(audio), -1)
    held_out = np.concatenate([plan.clips.validation, plan.clips.test])
    for which in np.split(held_out, range(64, len(held_out), 64)):
        predicted[which] = model.predict_on_batch(waveforms(which)).argmax(axis=1)
    return predicted
