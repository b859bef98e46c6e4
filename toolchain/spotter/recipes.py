"""How each size of spotter is trained."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import keras
import tensorflow as tf

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.progress import say
from toolchain.networks import belt, effunet, window_cnn
from toolchain.spotter.batches import Augmentation, Sampling
from toolchain.spotter.fit import balanced_loss, cosine_adamw, frame_loss
from toolchain.spotter.options import Options

_PAPER_EPOCHS, _STEADY_EPOCHS, _DECAY = 25, 5, 0.85
_CPU_BATCH, _CPU_CROP_FRAMES = 4, 128


@dataclass(frozen=True)
class Recipe:
    spec: SpotterSpec
    build: Callable[[int, int], keras.Model]  # from frames and columns
    frame_multiple: int
    sampling: Sampling
    optimizer: Callable[[int, float], keras.optimizers.Optimizer]  # from steps and rate
    learning_rate: float
    epochs: int
    step_limits: tuple[int, int] = (200, 10**9)
    loss: Any = frame_loss

    def steps_for(self, frames: int) -> int:
        steps = self.epochs * frames // (self.sampling.batch * self.sampling.crop_frames)
        return min(max(steps, self.step_limits[0]), self.step_limits[1])


def paper_adam(steps: int, rate: float) -> keras.optimizers.Optimizer:
    """The rate falls by 15% in each epoch from the sixth, where an epoch is a 25th of the run."""
    epochs = range(_STEADY_EPOCHS, _PAPER_EPOCHS)
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay(
        [-(-epoch * steps // _PAPER_EPOCHS) - 1 for epoch in epochs],
        [rate * _DECAY**falls for falls in range(len(epochs) + 1)],
    )
    return keras.optimizers.Adam(schedule, beta_1=0.95, beta_2=0.999, weight_decay=5e-7)


def _adadelta(_steps: int, rate: float) -> keras.optimizers.Optimizer:
    return keras.optimizers.Adadelta(rate, rho=0.95, weight_decay=1e-7)


RECIPES = {
    "belt": Recipe(
        belt.SPEC,
        belt.build,
        frame_multiple=32,
        sampling=Sampling(16, 512, 0.3, Augmentation(4, 0.02, 0, 0.05, 0.2)),
        optimizer=cosine_adamw,
        learning_rate=4e-3,
        epochs=36,
        step_limits=(1000, 30_000),
    ),
    "b2": Recipe(
        effunet.SPEC,
        effunet.build,
        frame_multiple=32,
        sampling=Sampling(32, effunet.SPEC.input_frames, 0.0, Augmentation(24, 0.1, 10, 0.1)),
        optimizer=paper_adam,
        learning_rate=1e-4,
        epochs=_PAPER_EPOCHS,
    ),
    "window-cnn": Recipe(
        window_cnn.SPEC,
        window_cnn.build,
        frame_multiple=window_cnn.SEGMENT_FRAMES,
        sampling=Sampling(8, 16 * window_cnn.SEGMENT_FRAMES, 0.5, Augmentation()),
        optimizer=_adadelta,
        learning_rate=1.0,
        epochs=30,
        step_limits=(200, 20_000),
        loss=balanced_loss,
    ),
}


def recipe_for(options: Options) -> Recipe:
    recipe = RECIPES[options.size]
    if options.fine_tune:
        recipe = replace(recipe, learning_rate=5e-4, epochs=20, step_limits=(200, 5000))
    batch, frames = recipe.sampling.batch, recipe.sampling.crop_frames
    if options.size == "b2" and not options.batch and not tf.config.list_physical_devices("GPU"):
        say("no GPU: using small batches of short crops; see --batch and --crop-s")
        batch, frames = _CPU_BATCH, _CPU_CROP_FRAMES
    if options.crop_s:
        multiples = round(options.crop_s / recipe.spec.spectrum.hop_s / recipe.frame_multiple)
        frames = min(max(1, multiples) * recipe.frame_multiple, recipe.spec.input_frames)
    sampling = replace(recipe.sampling, batch=options.batch or batch, crop_frames=frames)
    if frames < recipe.sampling.crop_frames:  # Most short crops would hold no event.
        sampling = replace(sampling, event_share=0.5)
    return replace(
        recipe, sampling=sampling, learning_rate=options.learning_rate or recipe.learning_rate
    )
