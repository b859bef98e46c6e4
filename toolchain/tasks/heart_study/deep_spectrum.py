"""Deep spectrum: a pretrained image network describes a picture of each spectrogram."""

from functools import cache, partial

import matplotlib
import numpy as np
from PIL import Image

from toolchain.tasks.heart_study.clips import Source, mel_db
from toolchain.tasks.heart_study.plan import Outcome, Plan
from toolchain.tasks.heart_study.resnet import load_resnet
from toolchain.tasks.heart_study.svm import svm_trials

_RANGE_DB = 80


def run(plan: Plan) -> Outcome:
    name, pixels = plan.image_network, plan.budget.picture_px
    network = cache(partial(load_resnet, name))  # A resumed study may not need it.

    def rows(source: Source) -> np.ndarray:
        pictures = np.array([picture(clip, pixels) for clip in source.clips()])
        return np.concatenate(
            [
                network().predict_on_batch(each)
                for each in np.split(pictures, range(16, len(pictures), 16))
            ]
        )

    features = plan.cache.by_recording("deep_spectrum", (name, pixels), plan.clips, rows)
    return Outcome(f"pictures of {pixels} pixels square", svm_trials(plan, name, features))


def picture(clip: np.ndarray, pixels: int) -> np.ndarray:
    """RGB from 0 to 1, with the low bands at the bottom."""
    shade = np.maximum(0, 1 + mel_db(clip).T[::-1] / _RANGE_DB)
    square = Image.fromarray(shade).resize((pixels, pixels), Image.Resampling.BILINEAR)
    return matplotlib.colormaps["viridis"](np.asarray(square))[..., :3].astype(np.float32)
