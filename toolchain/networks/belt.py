"""The belt-sized EffUNet: EfficientNetV2's fused bottlenecks along time, with bands as channels.

It keeps to what quantizes well and runs on XNNPACK: ReLU6, no squeeze-excite, and upsampling by
a pointwise convolution and a reshape instead of a transposed convolution. On so few channels a
plain convolution runs faster than a depthwise one, and trains three times as fast.
"""

from typing import Any

import keras
from keras import layers

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.signal.decimate import BODY_AUDIO
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec
from edge_runtime.signal.whitening import Whitening

Tensor = Any

# Windows then come every 10 s, as a heart's clips do, so that one commit logs both.
_WINDOW_FRAMES, _MARGIN_FRAMES = 1088, 44
SPEC = SpotterSpec(
    spectrum=SpectrumSpec(
        audio=BODY_AUDIO,
        frame_samples=96,
        hop_samples=40,
        fft_samples=64,
        bands=16,
        low_hz=0,
        high_hz=1950,
        whitening=Whitening(
            fit_frames=_WINDOW_FRAMES, step_frames=_WINDOW_FRAMES - 2 * _MARGIN_FRAMES
        ),
    ),
    # The offset is a third of the power that rounding to 18 bits leaves in the narrowest band.
    scaling=Scaling(log_offset=2e-11, reference="floor", divisor=4, floor_range_db=140),
    window_frames=_WINDOW_FRAMES,
    input_frames=_WINDOW_FRAMES,
    margin_frames=_MARGIN_FRAMES,
)


def build(frames: int = SPEC.input_frames, columns: int = SPEC.input_columns) -> keras.Model:
    """Map [frames, columns] to a probability in [frames, 1].

    `frames` may be any multiple of 32; the weights are the same for all.
    """
    features = keras.Input((frames, columns))
    x = _convolve(layers.Reshape((1, frames, columns))(features), 32, kernel=4, stride=2)
    at_20_ms = _convolve(x, 24, kernel=3)
    at_80_ms = _fused(_fused(at_20_ms, 32, kernel=4, stride=4), 32, kernel=5)
    x = _fused(_fused(at_80_ms, 48, kernel=4, stride=4), 48, kernel=5)
    x = _fused(_with_summary(x), 48, kernel=5)
    x = _fused(_join(x, at_80_ms), 32, kernel=3)
    x = _convolve(_join(x, at_20_ms), 16, kernel=3)
    return _with_probabilities(features, x)


def build_version_1(frames: int, columns: int) -> keras.Model:
    """The network whose float weights lie in bundles of format 1, for fine-tuning those."""
    features = keras.Input((frames, columns))
    at_10_ms = _convolve(layers.Reshape((1, frames, columns))(features), 32, kernel=3)
    x = _convolve(_convolve(at_10_ms, 48, kernel=4, stride=2), 24, linear=True)
    at_20_ms = _depthwise(x, 24, kernel=5)
    at_80_ms = _depthwise(_depthwise(at_20_ms, 40, kernel=8, stride=4), 40, kernel=9)
    x = _depthwise(_depthwise(at_80_ms, 48, kernel=8, stride=4), 48, kernel=9)
    x = _depthwise(_with_summary(x), 48, kernel=9)
    x = _depthwise(_join(x, at_80_ms), 40, kernel=5)
    x = _depthwise(_join(x, at_20_ms), 24, kernel=9)
    x = layers.ReLU(6.0)(_join(x, _convolve(at_10_ms, 16, linear=True)))
    return _with_probabilities(features, x)


def _convolve(
    x: Tensor, width: int, kernel: int = 1, stride: int = 1, *, linear: bool = False
) -> Tensor:
    x = layers.Conv2D(width, (1, kernel), (1, stride), "same", use_bias=False)(x)
    x = layers.BatchNormalization(momentum=0.95)(x)
    return x if linear else layers.ReLU(6.0)(x)


def _fused(x: Tensor, width: int, kernel: int, stride: int = 1) -> Tensor:
    return _narrowed(x, _convolve(x, 2 * width, kernel, stride), width)


def _depthwise(x: Tensor, width: int, kernel: int, stride: int = 1) -> Tensor:
    wide = _convolve(x, 3 * x.shape[-1])
    wide = layers.DepthwiseConv2D((1, kernel), stride, "same", use_bias=False)(wide)
    return _narrowed(x, layers.ReLU(6.0)(layers.BatchNormalization(momentum=0.95)(wide)), width)


def _narrowed(x: Tensor, wide: Tensor, width: int) -> Tensor:
    narrow = _convolve(wide, width, linear=True)
    return layers.Add()([x, narrow]) if narrow.shape == x.shape else narrow


def _with_summary(x: Tensor) -> Tensor:
    """Speech, rhythm and lasting noise show in the window as a whole."""
    summary = layers.GlobalAveragePooling2D(keepdims=True)(_convolve(x, 64))
    return layers.Add()([x, layers.Conv2D(x.shape[-1], 1)(summary)])


def _join(coarse: Tensor, skip: Tensor) -> Tensor:
    """Bring `coarse` up to the resolution of `skip`, and add them."""
    factor = skip.shape[2] // coarse.shape[2]
    fine = layers.Reshape(skip.shape[1:])(layers.Conv2D(factor * skip.shape[3], 1)(coarse))
    return layers.Add()([fine, skip])


def _with_probabilities(features: Tensor, x: Tensor) -> keras.Model:
    frames, rare = features.shape[1], keras.initializers.Constant(-3.0)
    logits = layers.Conv2D(frames // x.shape[2], (1, 3), padding="same", bias_initializer=rare)(x)
    probability = layers.Activation("sigmoid")(layers.Reshape((frames, 1))(logits))
    return keras.Model(features, probability, name="belt_effunet")
