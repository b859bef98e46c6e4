"""The heart network: a U-shaped marker of the beat's phases, and shallow murmur graders.

Marks are plentiful, so the marker can be deep. People with a murmur are few, and a deep grader
learns them by heart: a grader sees 60 ms at a time, and the marker never sees a murmur label.
"""

from typing import Any

import keras
import numpy as np
from keras import layers

from edge_runtime.detectors.heart.clip import MARKS, VOTES, HeartSpec
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec

Tensor = Any

SPEC = HeartSpec(
    spectrum=SpectrumSpec(
        audio=BELT_AUDIO,
        frame_samples=320,
        hop_samples=160,
        fft_samples=320,
        bands=24,
        low_hz=15,
        high_hz=1000,
    ),
    # Levels are taken over each band's floor, so the sensor's gain and colour drop out.
    scaling=Scaling(log_offset=3e-10, reference="floor", shift=-1, divisor=2),
    input_frames=512,
    heard_logit=1.5,  # On validation sound, between the most heart-like noise and the worst heart.
)
GRADERS = 5
_GRADER_WIDTH = 24


def marker() -> keras.Model:
    """Map [1, frames, bands] to [1, frames, MARKS], for any multiple of 16 frames."""
    features = keras.Input((1, None, SPEC.spectrum.bands))
    x = _residual(_convolve(features, 32, 3), 3)
    skips = []
    for width, kernel in (32, 3), (48, 3), (48, 5), (48, 7):
        skips.append(x)
        x = _residual(_convolve(x, width, 4, stride=2), kernel)
    for skip in reversed(skips):
        width = skip.shape[-1]
        doubled = layers.Conv2DTranspose(width, (1, 2), (1, 2))(x)
        x = _convolve(layers.Add()([skip, doubled]), width, 3)
    return keras.Model(features, layers.Conv2D(MARKS, 1)(x), name="marker")


def graders() -> keras.Model:
    """Map [1, frames, bands] to the `VOTES` of each of `GRADERS` independent graders."""
    features = keras.Input((1, None, SPEC.spectrum.bands))
    hidden = _hidden(name="hidden")(features)
    small = keras.initializers.RandomNormal(stddev=0.02)
    votes = [
        layers.Conv2D(VOTES, 1, kernel_initializer=small, name=f"votes_{index}")(own)
        for index, own in enumerate(keras.ops.split(hidden, GRADERS, axis=-1))
    ]
    return keras.Model(features, layers.Concatenate()(votes), name="graders")


def joined(marking: keras.Model, grading: keras.Model) -> keras.Model:
    """The belt's network: the marks, then the graders' mean votes."""
    features = keras.Input((1, SPEC.input_frames, SPEC.spectrum.bands))
    hidden, mean_votes = _hidden(), layers.Conv2D(VOTES, 1)
    output = layers.Concatenate()([marking(features), mean_votes(hidden(features))])
    hidden.set_weights(grading.get_layer("hidden").get_weights())
    each = (grading.get_layer(f"votes_{index}").get_weights() for index in range(GRADERS))
    kernels, biases = zip(*each, strict=True)
    mean_votes.set_weights([np.concatenate(kernels, axis=2) / GRADERS, np.mean(biases, axis=0)])
    return keras.Model(features, output, name="heart")


def _hidden(name: str | None = None) -> layers.Layer:
    return layers.Conv2D(
        GRADERS * _GRADER_WIDTH, (1, 3), padding="same", activation="relu", name=name
    )


def _convolve(x: Tensor, width: int, kernel: int, stride: int = 1) -> Tensor:
    x = layers.Conv2D(width, (1, kernel), (1, stride), "same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x))


def _residual(x: Tensor, kernel: int) -> Tensor:
    return layers.Add()([x, _convolve(x, x.shape[-1], kernel)])
