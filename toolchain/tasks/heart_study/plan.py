"""What every method is given, and what it gives back."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from toolchain.tasks.heart_study.cache import Cache
from toolchain.tasks.heart_study.clips import Clips


class Budget(NamedTuple):
    codebooks: tuple[int, ...]
    word_stride: int  # Every so many frames become words.
    picture_px: int
    autoencoder_units: int
    autoencoder_pooling: int  # frames in one step of its sequence
    autoencoder_steps: int
    end_to_end_units: int
    end_to_end_steps: int


_PAPERS_CODEBOOKS = (125, 250, 500, 1000, 2000)
BUDGETS = {
    "small": Budget(_PAPERS_CODEBOOKS, 8, 128, 32, 5, 200, 32, 250),
    "full": Budget(_PAPERS_CODEBOOKS, 1, 224, 128, 5, 2000, 64, 5000),
}


class Plan(NamedTuple):
    clips: Clips
    cache: Cache
    budget: Budget
    image_networks: Sequence[str]
    seed: int
    belt_model: str = "heart"


class Trial(NamedTuple):
    """One trained model's answer to one task."""

    task: str
    variant: str
    predicted: np.ndarray  # a class index for each clip
    # For a linear model of named features: the mean absolute SHAP value of the foremost ones.
    shap: tuple[tuple[str, float], ...] = ()


class Outcome(NamedTuple):
    budget: str  # in words
    trials: list[Trial]
