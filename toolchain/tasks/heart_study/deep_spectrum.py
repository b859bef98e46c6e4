"""Deep spectrum: a pretrained image network describes a picture of each spectrogram."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import keras_hub
import matplotlib
import numpy as np
from PIL import Image

from edge_runtime.errors import SomasoundError
from edge_runtime.network import brief
from toolchain.tasks.heart_study.clips import Source, mel_db
from toolchain.tasks.heart_study.plan import Outcome, Plan
from toolchain.tasks.heart_study.svm import svm_trials

_RANGE_DB = 80
_BATCH = 16


def run(plan: Plan) -> Outcome:
    trials = [
        trial
        for name in plan.image_networks
        for trial in svm_trials(plan, name, _features(plan, name))
    ]
    return Outcome(f"pictures of {plan.budget.picture_px} pixels square", trials)


def load_network(name: str, pixels: int) -> Callable[[np.ndarray], np.ndarray]:
    """A function from RGB pictures of 0 to 255 to the mean of the network's last feature map."""
    preset = str(Path(name).resolve()) if Path(name).is_dir() else f"hf://{name}"
    try:
        backbone = keras_hub.models.Backbone.from_preset(preset)
        scaled = keras_hub.layers.ImageConverter.from_preset(preset)
    except Exception as error:  # The hub, its client and each converter have errors of their own.
        raise SomasoundError(
            f"cannot load the image network {name} ({brief(error)}); give --image-network a timm"
            " ResNet or VGG on Hugging Face, or a folder that holds one"
        ) from error
    scaled.image_size = (pixels, pixels)
    return lambda pictures: backbone.predict_on_batch(scaled(pictures)).mean(axis=(1, 2))


def _features(plan: Plan, name: str) -> np.ndarray:
    pixels = plan.budget.picture_px
    network = cache(partial(load_network, name, pixels))  # A resumed study may not need it.

    def rows(source: Source) -> np.ndarray:
        pictures = np.array([picture(clip, pixels) for clip in source.clips()])
        batches = np.split(pictures, range(_BATCH, len(pictures), _BATCH))
        return np.concatenate([network()(batch) for batch in batches])

    return plan.cache.by_recording("deep_spectrum", (name, pixels), plan.clips, rows)


def picture(clip: np.ndarray, pixels: int) -> np.ndarray:
    """RGB from 0 to 255, with the low bands at the bottom."""
    shade = np.maximum(0, 1 + mel_db(clip).T[::-1] / _RANGE_DB)
    square = Image.fromarray(shade).resize((pixels, pixels), Image.Resampling.BILINEAR)
    return 255 * matplotlib.colormaps["viridis"](np.asarray(square))[..., :3].astype(np.float32)
