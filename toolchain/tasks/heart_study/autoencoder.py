"""A recurrent sequence-to-sequence autoencoder's summary of each spectrogram."""

from functools import cache, partial
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from toolchain.spotter.fit import fit
from toolchain.tasks.heart_study.clips import mel_db
from toolchain.tasks.heart_study.plan import Outcome, Plan
from toolchain.tasks.heart_study.svm import svm_trials

CLIPPING_DB = (-30, -45, -60, -75)
_LAYERS, _BATCH = 2, 16


def run(plan: Plan) -> Outcome:
    budget = plan.budget
    units, pooling = budget.autoencoder_units, budget.autoencoder_pooling

    @cache
    def levels_db() -> np.ndarray:
        return np.array([_pooled(mel_db(clip), pooling) for clip in plan.clips.audio()], np.float16)

    def summarise(floor_db: int) -> np.ndarray:
        return _summaries(plan, 1 - 2 * np.maximum(levels_db(), floor_db) / floor_db)

    key = (plan.clips.key, units, pooling, budget.autoencoder_steps, plan.seed)
    sets = {
        f"{db} dB": plan.cache.get("autoencoder", (key, db), partial(summarise, db))
        for db in CLIPPING_DB
    }
    sets["fused"] = np.hstack(list(sets.values()))
    return Outcome(
        f"{_LAYERS} GRU layers of {units}, frames pooled by {pooling},"
        f" {budget.autoencoder_steps} steps of {_BATCH} clips a level",
        [trial for name, features in sets.items() for trial in svm_trials(plan, name, features)],
    )


def _pooled(level_db: np.ndarray, pooling: int) -> np.ndarray:
    return np.maximum.reduceat(level_db, np.arange(0, len(level_db), pooling))


def _summaries(plan: Plan, sequences: np.ndarray) -> np.ndarray:
    """Train to write the training clips backwards, each frame from the summary and the last."""
    keras.utils.set_random_seed(plan.seed)
    units, shape = plan.budget.autoencoder_units, sequences.shape[1:]
    heard, written = keras.Input(shape), keras.Input(shape)
    x, states = heard, []
    for _ in range(_LAYERS):
        x, state = layers.GRU(units, return_sequences=True, return_state=True)(x)
        states.append(state)
    summary = layers.Dense(_LAYERS * units, "tanh")(layers.Concatenate()(states))
    x = written
    for state in ops.split(summary, _LAYERS, axis=1):
        x = layers.GRU(units, return_sequences=True)(x, initial_state=state)
    model = keras.Model([heard, written], layers.Dense(shape[-1], "tanh")(x))

    def batch(rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
        chosen = sequences[rng.choice(plan.clips.train, _BATCH)].astype(np.float32)
        backwards = chosen[:, ::-1]
        return [chosen, np.pad(backwards[:, :-1], ((0, 0), (1, 0), (0, 0)))], backwards

    checkpoints = plan.cache.folder / "checkpoints"
    fit(model, batch, plan.budget.autoencoder_steps, checkpoints, loss=_rmse, seed=plan.seed)
    return keras.Model(heard, summary).predict(sequences, batch_size=128, verbose=0)


def _rmse(wanted: Any, written: Any) -> Any:
    return ops.sqrt(ops.mean(ops.square(wanted - written)))
