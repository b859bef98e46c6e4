"""The one training loop, with checkpoints."""

import hashlib
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np

from edge_runtime.errors import SomasoundError
from edge_runtime.files import replacing
from edge_runtime.progress import say
from toolchain.spotter.losses import frame_loss

CHECKPOINT_EVERY_S = 30


def cosine_adamw(steps: int, peak_rate: float = 4e-3) -> keras.optimizers.Optimizer:
    warmup = max(1, steps // 30)
    rate = keras.optimizers.schedules.CosineDecay(
        0.0, max(1, steps - warmup), alpha=0.01, warmup_target=peak_rate, warmup_steps=warmup
    )
    return keras.optimizers.AdamW(rate, weight_decay=0.02, global_clipnorm=2.0)


def fit(
    model: keras.Model,
    draw_batch: Callable[[np.random.Generator], tuple[Any, Any]],
    steps: int,
    checkpoints: Path,
    *,
    loss: Any = frame_loss,
    optimizer: keras.optimizers.Optimizer | None = None,
    seed: int = 0,
    keep_last: bool = False,
) -> None:
    """Train in place. A run that was stopped resumes from the folder `checkpoints`.

    With `keep_last` a finished run resumes too, so a failure after it costs no training.
    """
    model.compile(optimizer or cosine_adamw(steps), loss)
    model.optimizer.build(model.trainable_variables)
    state = [*model.variables, *model.optimizer.variables]

    def batch(step: int) -> tuple[Any, Any]:
        return draw_batch(np.random.default_rng([seed, step]))

    # Named after the run, so that other weights or other data never resumes from it.
    rates = model.optimizer.get_config()["learning_rate"]
    identity = hashlib.sha256(repr((steps, rates)).encode())
    for part in (*model.get_weights(), *keras.tree.flatten(batch(0))):
        identity.update(np.asarray(part).tobytes())
    checkpoint = checkpoints / f"{identity.hexdigest()[:16]}.npz"
    if checkpoint.exists():
        with np.load(checkpoint) as saved:
            for variable, value in zip(state, saved.values(), strict=True):
                variable.assign(value)
        say(f"training: resuming at step {int(model.optimizer.iterations)} of {steps}")

    losses, durations_s, saved_s = [], [], time.monotonic()
    for step in range(int(model.optimizer.iterations) + 1, steps + 1):
        started_s = time.monotonic()
        losses.append(keras.tree.flatten(model.train_on_batch(*batch(step - 1)))[0])
        durations_s.append(time.monotonic() - started_s)
        if not np.isfinite(losses[-1]):
            raise SomasoundError(f"training diverged at step {step}; lower the learning rate")
        # The first steps also compile the network, and would spoil the estimate.
        if step == steps or (len(losses) > 2 and started_s - saved_s >= CHECKPOINT_EVERY_S):
            with replacing(checkpoint) as draft:
                np.savez(draft, *(variable.numpy() for variable in state))
            left_min = np.median(durations_s) * (steps - step) / 60
            loss_now = np.mean(losses)
            say(f"training: step {step} of {steps}, loss {loss_now:.4f}, {left_min:.0f} min left")
            losses, durations_s, saved_s = [], [], time.monotonic()
    if not keep_last:
        checkpoint.unlink()
