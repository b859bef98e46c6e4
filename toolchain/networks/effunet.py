"""The paper's EffUNet: an EfficientNet-B2 encoder under a U-Net decoder.

Encoder layers carry timm's names with underscores for dots, so that weights load by name.
"""

from typing import Any

import keras
from keras import layers

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.signal.decimate import AudioFormat
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec

Tensor = Any

SPEC = SpotterSpec(
    spectrum=SpectrumSpec(
        audio=AudioFormat(rate_hz=16000),
        high_pass_hz=60,
        frame_samples=400,
        hop_samples=160,
        fft_samples=1024,
        centred=False,
        bands=128,
        low_hz=0,
        high_hz=8000,
    ),
    scaling=Scaling(log_offset=1e-7, reference="standard"),
    window_frames=998,
    input_frames=1056,
    input_order="bands_frames",
    event_class=1,
)
# Width, blocks, kernel and stride of each stage.
STAGES = (
    (16, 2, 3, 1),
    (24, 3, 3, 2),
    (48, 3, 5, 2),
    (88, 4, 3, 2),
    (120, 4, 5, 1),
    (208, 5, 5, 2),
    (352, 2, 3, 1),
)
_DECODER_WIDTHS = (512, 256, 128, 64, 32)  # The paper gives none; these give its 18.1 M weights.
_HE = "he_normal"


def build(frames: int = SPEC.input_frames, columns: int = SPEC.input_columns) -> keras.Model:
    """Map [columns, frames] to [frames, 2]: background, then event. Both are multiples of 32."""
    features = keras.Input((columns, frames))
    image = layers.Reshape((columns, frames, 1))(features)
    x, skips = encode(image)
    for width, skip in zip(_DECODER_WIDTHS, reversed([image, *skips]), strict=True):
        x = layers.Conv2DTranspose(width, 2, 2, kernel_initializer=_HE)(x)
        x = layers.Concatenate()([x, skip])
        for _ in range(2):
            x = layers.Conv2D(width, 3, padding="same", use_bias=False, kernel_initializer=_HE)(x)
            x = layers.ReLU()(_normalize(x))
    logits = keras.ops.mean(layers.Conv2D(2, 1, kernel_initializer=_HE)(x), axis=1)
    return keras.Model(features, layers.Softmax()(logits), name="effunet_b2")


def encode(image: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The deepest features, and those at strides 2, 4, 8 and 16."""
    x, skips = _swish(_convolve(image, 32, "conv_stem", "bn1", kernel=3, stride=2)), []
    for stage, (width, blocks, kernel, stride) in enumerate(STAGES):
        for block in range(blocks):
            name = f"blocks_{stage}_{block}"
            x = _bottleneck(x, width, kernel, 1 if block else stride, name, expand=stage > 0)
        skips.append(x)
    return _swish(_convolve(x, 1408, "conv_head", "bn2")), skips[:4]


def _bottleneck(
    narrow: Tensor, width: int, kernel: int, stride: int, name: str, *, expand: bool
) -> Tensor:
    norms = (f"{name}_bn{number}" for number in (1, 2, 3))
    x = narrow
    if expand:
        x = _swish(_convolve(x, 6 * x.shape[-1], f"{name}_conv_pw", next(norms)))
    x = layers.DepthwiseConv2D(kernel, stride, "same", use_bias=False, name=f"{name}_conv_dw")(x)
    x = _swish(_normalize(x, next(norms)))

    gate = layers.GlobalAveragePooling2D(keepdims=True)(x)
    gate = _swish(layers.Conv2D(narrow.shape[-1] // 4, 1, name=f"{name}_se_conv_reduce")(gate))
    gate = layers.Conv2D(x.shape[-1], 1, activation="sigmoid", name=f"{name}_se_conv_expand")(gate)
    x = layers.Multiply()([x, gate])

    x = _convolve(x, width, f"{name}_conv_pwl" if expand else f"{name}_conv_pw", next(norms))
    return layers.Add()([narrow, x]) if x.shape == narrow.shape else x


def _convolve(
    x: Tensor, width: int, name: str, norm_name: str, kernel: int = 1, stride: int = 1
) -> Tensor:
    x = layers.Conv2D(width, kernel, stride, "same", use_bias=False, name=name)(x)
    return _normalize(x, norm_name)


def _normalize(x: Tensor, name: str | None = None) -> Tensor:
    return layers.BatchNormalization(momentum=0.9, name=name)(x)


def _swish(x: Tensor) -> Tensor:
    return layers.Activation("swish")(x)
