"""A network's float weights as a bundle's arrays, so that it can be fine-tuned."""

from collections.abc import Mapping

import keras
import numpy as np


def as_arrays(model: keras.Model) -> dict[str, np.ndarray]:
    return {f"weights_{index:03}": array for index, array in enumerate(model.get_weights())}


def from_arrays(arrays: Mapping[str, np.ndarray]) -> list[np.ndarray]:
    """What `Model.set_weights` takes."""
    return [arrays[name] for name in sorted(arrays) if name.startswith("weights_")]
