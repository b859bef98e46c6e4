"""How each size of spotter is trained."""

import importlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import keras

from edge_runtime.bundle import find_bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.files import BUNDLE, check_output
from edge_runtime.progress import say
from toolchain.networks import belt, effunet, window_cnn
from toolchain.spotter.batches import Augmentation, Sampling
from toolchain.spotter.fine_tuning import Base
from toolchain.spotter.fit import cosine_adamw
from toolchain.spotter.losses import balanced_loss, event_loss, frame_loss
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
    options: Options = field(default_factory=Options)  # what the user chose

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
        sampling=Sampling(
            batch=12,
            crop_frames=512,
            event_share=0.3,
            augmentation=Augmentation(masked_bands=2, noise=0.05, stretch_share=0.15),
            twins=True,
        ),
        optimizer=cosine_adamw,
        learning_rate=4e-3,
        epochs=36,
        step_limits=(1000, 30_000),
        loss=event_loss,
    ),
    "b2": Recipe(
        effunet.SPEC,
        effunet.build,
        frame_multiple=32,
        sampling=Sampling(
            batch=32,
            crop_frames=effunet.SPEC.input_frames,
            event_share=0.0,
            augmentation=Augmentation(
                masked_bands=24, masked_time_share=0.1, shift_frames=10, noise=0.1
            ),
        ),
        optimizer=paper_adam,
        learning_rate=1e-4,
        epochs=_PAPER_EPOCHS,
    ),
    "window-cnn": Recipe(
        window_cnn.SPEC,
        window_cnn.build,
        frame_multiple=window_cnn.SEGMENT_FRAMES,
        sampling=Sampling(batch=8, crop_frames=16 * window_cnn.SEGMENT_FRAMES, event_share=0.5),
        optimizer=_adadelta,
        learning_rate=1.0,
        epochs=30,
        step_limits=(200, 20_000),
        loss=balanced_loss,
    ),
}


def recipe_for(
    options: Options, out: Path, *, whole_windows: bool = False
) -> tuple[Recipe, Base | None]:
    """The size's recipe with the user's choices, and the model that fine-tuning starts from.

    `whole_windows` is for tracks that are one window each, with as many events as they should have.
    """
    check_output(out, BUNDLE)
    recipe, base = RECIPES[options.size], None
    if options.fine_tune:
        base = Base(find_bundle(options.fine_tune))
        recipe = replace(
            recipe, spec=base.spec, learning_rate=5e-4, epochs=20, step_limits=(200, 5000)
        )
    spec, sampling = recipe.spec.model_copy(update=dict(options.event_rules)), recipe.sampling
    if whole_windows and options.size == "belt":
        sampling = replace(sampling, crop_frames=spec.input_frames, event_share=0.0)
    batch, frames = options.batch or sampling.batch, sampling.crop_frames
    if options.size == "b2" and not (options.batch or options.trained or _has_gpu()):
        say("no GPU: using small batches of short crops; see --batch and --crop-s")
        batch, frames = _CPU_BATCH, _CPU_CROP_FRAMES
    if options.crop_s:
        multiples = round(options.crop_s / spec.spectrum.hop_s / recipe.frame_multiple)
        frames = min(max(1, multiples) * recipe.frame_multiple, spec.input_frames)
    if frames < sampling.crop_frames:  # Most short crops would hold no event.
        sampling = replace(sampling, event_share=0.5)
    sampling = replace(sampling, batch=batch, crop_frames=frames)
    rate = options.learning_rate or recipe.learning_rate
    return replace(recipe, spec=spec, sampling=sampling, learning_rate=rate, options=options), base


def _has_gpu() -> bool:
    backend = importlib.import_module(keras.backend.backend())
    match backend.__name__:
        case "jax":
            return backend.default_backend() != "cpu"
        case "torch":
            return backend.cuda.is_available() or backend.mps.is_available()
    return bool(backend.config.list_physical_devices("GPU"))
