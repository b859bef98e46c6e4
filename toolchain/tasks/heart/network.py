"""The heart network: a U-shaped marker of the beat's phases. It never sees a murmur label."""

from typing import Any

import keras
from keras import layers

from edge_runtime.detectors.heart.clip import MARKS, HeartSpec
from edge_runtime.signal.decimate import BODY_AUDIO
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec
from edge_runtime.signal.whitening import Whitening

Tensor = Any

SPEC = HeartSpec(
    spectrum=SpectrumSpec(
        audio=BODY_AUDIO,
        frame_samples=160,
        hop_samples=80,
        fft_samples=160,
        bands=24,
        low_hz=15,
        high_hz=850,  # Stethoscopes that record at 2 kHz hold nothing above this.
        whitening=Whitening(fit_frames=500, step_frames=500),
    ),
    # Levels are taken over each band's floor, so the sensor's gain and colour drop out.
    scaling=Scaling(log_offset=1e-12, reference="floor", floor_range_db=140, shift=-1, divisor=2),
    input_frames=512,
    heard_logit=1.5,  # On validation sound, between the most heart-like noise and the worst heart.
)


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


def for_the_belt(model: keras.Model) -> keras.Model:
    """With the input's length fixed."""
    features = keras.Input((1, SPEC.input_frames, SPEC.spectrum.bands))
    return keras.Model(features, model(features), name="heart")


def _convolve(x: Tensor, width: int, kernel: int, stride: int = 1) -> Tensor:
    x = layers.Conv2D(width, (1, kernel), (1, stride), "same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.95)(x))


def _residual(x: Tensor, kernel: int) -> Tensor:
    return layers.Add()([x, _convolve(x, x.shape[-1], kernel)])
