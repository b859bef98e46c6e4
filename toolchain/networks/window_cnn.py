"""A baseline that judges each 60 ms alone, like the small CNN that the paper compares with."""

import keras
from keras import layers

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.signal.decimate import AudioFormat
from edge_runtime.signal.features import Scaling
from edge_runtime.signal.spectrum import SpectrumSpec

SEGMENT_FRAMES = 12
SPEC = SpotterSpec(
    spectrum=SpectrumSpec(
        audio=AudioFormat(rate_hz=16000),
        high_pass_hz=80,
        frame_samples=800,
        hop_samples=80,
        fft_samples=800,
        bands=64,
        low_hz=0,
        high_hz=8000,
    ),
    scaling=Scaling(log_offset=1e-7, reference="standard"),
    window_frames=168 * SEGMENT_FRAMES,
    input_frames=168 * SEGMENT_FRAMES,
    margin_frames=0,
)


def build(frames: int = SPEC.input_frames, columns: int = SPEC.input_columns) -> keras.Model:
    """Map [frames, columns] to [frames, 1], where a segment's frames share one probability."""
    features = keras.Input((frames, columns))
    segments = layers.Reshape((frames // SEGMENT_FRAMES, SEGMENT_FRAMES, columns))(features)
    # The three 50 ms frames that span the segment become channels; kernels slide over bands.
    x = layers.Permute((1, 3, 2))(layers.Cropping2D(((0, 0), (4, 5)))(segments))
    for width in (16, 32, 64):
        x = layers.Conv2D(width, (1, 5), padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
        x = layers.MaxPooling2D((1, 2))(x)
    x = layers.Conv2D(96, (1, x.shape[2]), activation="relu")(x)
    probability = layers.Conv2D(1, 1, activation="sigmoid")(x)
    repeated = layers.Concatenate()([probability] * SEGMENT_FRAMES)
    return keras.Model(features, layers.Reshape((frames, 1))(repeated), name="window_cnn")
