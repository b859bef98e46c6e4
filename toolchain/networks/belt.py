"""The belt-sized EffUNet: inverted bottlenecks along time, with the bands as channels.

It keeps to what quantizes well and runs on XNNPACK: ReLU6, no squeeze-excite, and upsampling by
a pointwise convolution and a reshape instead of a transposed convolution.
"""

from typing import Any

import keras
from keras import layers

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec

Tensor = Any

SPEC = SpotterSpec(
    spectrum=SpectrumSpec(
        audio=BELT_AUDIO,
        frame_samples=160,
        hop_samples=80,
        fft_samples=160,
        bands=24,
        low_hz=30,
        high_hz=2200,
    ),
    # The offset is near the power that rounding to 18 bits leaves in a band.
    scaling=Scaling(log_offset=3e-10, reference="floor", divisor=4, floor_columns=8),
    window_frames=1024,
    input_frames=1024,
    margin_frames=48,
)


def build(frames: int = SPEC.input_frames, columns: int = SPEC.input_columns) -> keras.Model:
    """Map [frames, columns] to a probability in [frames, 1].

    `frames` may be any multiple of 32; the weights are the same for all.
    """
    features = keras.Input((frames, columns))
    at_10_ms = _convolve(layers.Reshape((1, frames, columns))(features), 32, kernel=3)

    x = _convolve(_convolve(at_10_ms, 48, kernel=4, stride=2), 24, linear=True)
    at_20_ms = _bottleneck(x, 24, kernel=5)
    at_80_ms = _bottleneck(_bottleneck(at_20_ms, 40, kernel=8, stride=4), 40, kernel=9)
    x = _bottleneck(_bottleneck(at_80_ms, 48, kernel=8, stride=4), 48, kernel=9)

    # Speech, rhythm and lasting noise show in the window as a whole.
    summary = layers.GlobalAveragePooling2D(keepdims=True)(_convolve(x, 64))
    x = layers.Add()([x, layers.Conv2D(48, 1)(summary)])
    x = _bottleneck(x, 48, kernel=9)

    x = _bottleneck(_join(x, at_80_ms), 40, kernel=5)
    x = _bottleneck(_join(x, at_20_ms), 24, kernel=9)
    x = layers.ReLU(6.0)(_join(x, _convolve(at_10_ms, 16, linear=True)))
    rare = keras.initializers.Constant(-3.0)
    logit = layers.Conv2D(1, (1, 3), padding="same", bias_initializer=rare)(x)
    probability = layers.Activation("sigmoid")(layers.Reshape((frames, 1))(logit))
    return keras.Model(features, probability, name="belt_effunet")


def _convolve(
    x: Tensor, width: int, kernel: int = 1, stride: int = 1, *, linear: bool = False
) -> Tensor:
    x = layers.Conv2D(width, (1, kernel), (1, stride), "same", use_bias=False)(x)
    x = layers.BatchNormalization(momentum=0.95)(x)
    return x if linear else layers.ReLU(6.0)(x)


def _bottleneck(x: Tensor, width: int, kernel: int, stride: int = 1) -> Tensor:
    wide = _convolve(x, 3 * x.shape[-1])
    wide = layers.DepthwiseConv2D((1, kernel), stride, "same", use_bias=False)(wide)
    wide = layers.ReLU(6.0)(layers.BatchNormalization(momentum=0.95)(wide))
    narrow = _convolve(wide, width, linear=True)
    return layers.Add()([x, narrow]) if narrow.shape == x.shape else narrow


def _join(coarse: Tensor, skip: Tensor) -> Tensor:
    """Bring `coarse` up to the resolution of `skip`, and add them."""
    factor = skip.shape[2] // coarse.shape[2]
    fine = layers.Reshape(skip.shape[1:])(layers.Conv2D(factor * skip.shape[3], 1)(coarse))
    return layers.Add()([fine, skip])
