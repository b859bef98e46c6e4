"""A random sensor, from a stethoscope to a phone, so that no model depends on one."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator

from edge_runtime.i2s import Floats
from toolchain.simulate.shapes import butterworth, filtered, gain, log_uniform

_16_BIT_STEP = 2**-15
_I2S_STEP = 2**-16 / 3  # Most of the rounding noise of 48 kHz words lies above the audio's band.


@dataclass(frozen=True)
class Sensor:
    sections: np.ndarray
    bandwidth_hz: float

    @classmethod
    def random(cls, rng: Generator, rate_hz: int, min_bandwidth_hz: float = 600) -> Self:
        bandwidth_hz = log_uniform(rng, min_bandwidth_hz, 8000)
        sections = [
            butterworth("highpass", log_uniform(rng, 10, 160), rate_hz, rng.choice([1, 2, 4])),
            butterworth("lowpass", bandwidth_hz, rate_hz, rng.choice([1, 2, 4, 8])),
        ]
        for _ in range(rng.integers(4)):
            hz = log_uniform(rng, 80, min(3000, 0.4 * rate_hz))
            sections.append(_hump(hz / rate_hz, log_uniform(rng, 0.6, 4), rng.uniform(-10, 12)))
        return cls(np.vstack(sections), bandwidth_hz)

    def __call__(self, audio: np.ndarray) -> Floats:
        return filtered(audio, self.sections)


def recoloured(rng: Generator, audio: Floats, rate_hz: int) -> Floats:
    """`audio` through a random fixed filter, at a random level, with the hiss of its rounding.

    A stethoscope's floor falls by 90 dB from 25 Hz to 1 kHz, and the steepest here do as much.
    """
    sections = [butterworth("highpass", log_uniform(rng, 5, 200), rate_hz, rng.choice([1, 2, 4]))]
    if rng.random() < 0.5:
        sections.append(
            butterworth("lowpass", log_uniform(rng, 400, 2000), rate_hz, rng.choice([1, 2, 4]))
        )
    if steep := rng.random() < 0.3:
        sections.append(
            butterworth("lowpass", log_uniform(rng, 30, 150), rate_hz, rng.choice([1, 2]))
        )
    for _ in range(rng.integers(3)):
        hz = log_uniform(rng, 100, 1200)
        sections.append(_hump(hz / rate_hz, log_uniform(rng, 0.7, 8), rng.uniform(-10, 20)))
    # The lead-in lets the filters settle, as they have in a real recording.
    lead = min(rate_hz // 4, len(audio) - 1)
    audio = filtered(np.pad(audio, (lead, 0), "reflect", reflect_type="odd"), *sections)[lead:]
    audio *= np.float32(gain(rng.uniform(-6 if steep else -30, -1)) / (np.abs(audio).max() + 1e-20))
    step = _I2S_STEP if rng.random() < 0.5 else _16_BIT_STEP
    return audio + np.float32(step) * (rng.random(len(audio), np.float32) - np.float32(0.5))


def _hump(cycles_per_sample: float, quality: float, height_db: float) -> np.ndarray:
    """A peaking biquad."""
    angle, height = 2 * np.pi * cycles_per_sample, 10 ** (height_db / 40)
    width, middle = np.sin(angle) / (2 * quality), -2 * np.cos(angle)
    zeros = [1 + width * height, middle, 1 - width * height]
    poles = [1 + width / height, middle, 1 - width / height]
    return np.array([zeros + poles]) / poles[0]
