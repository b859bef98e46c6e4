"""A coarse spectrum of every microphone, for comparing them."""

from edge_runtime.signal.decimate import BODY_AUDIO
from edge_runtime.signal.spectrum import Spectrum, SpectrumSpec

AUDIO = BODY_AUDIO  # The detectors want it anyway.
SPEC = SpectrumSpec(
    audio=AUDIO,
    frame_samples=64,
    hop_samples=40,
    fft_samples=64,
    bands=6,
    low_hz=100,
    high_hz=1900,
    # Every other bin will do for bands this wide, at half the cost. No model may ask for that.
).model_copy(update={"fft_samples": 32})
FRAME_SAMPLES = SPEC.hop_samples * SPEC.audio.factor  # I2S samples


class Bands(Spectrum):
    """Takes [channels, samples] of `AUDIO`, and gives powers as [channels, frames, bands]."""

    def __init__(self, channels: int) -> None:
        super().__init__(SPEC, channels)
