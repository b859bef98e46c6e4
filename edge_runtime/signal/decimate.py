"""Decodes I2S words and lowers their rate, as one matrix product."""

from typing import Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from edge_runtime import i2s
from edge_runtime.signal.resample import RateChange, Resampler

_STOPBAND_DB = 60


class AudioFormat(BaseModel):
    """The audio that a detector wants. Detectors with equal formats share one decimator."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    rate_hz: int = Field(ge=1000, le=i2s.RATE_HZ)
    # Flat and free of aliases up to here; the narrower, the cheaper. By default 45% of the rate.
    passband_hz: float | None = Field(default=None, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if i2s.RATE_HZ % self.rate_hz:
            raise ValueError(f"rate_hz must divide {i2s.RATE_HZ}, as 8000 and 16000 do")
        if (self.passband_hz or 0) > 0.48 * self.rate_hz:
            raise ValueError("passband_hz must be at most 48% of rate_hz")
        return self

    @property
    def factor(self) -> int:
        """I2S samples in one sample of this audio."""
        return i2s.RATE_HZ // self.rate_hz


BELT_AUDIO = AudioFormat(rate_hz=8000, passband_hz=2200)
# Cheap, for whitened spectra, which undo its droop. Sound of up to 2.85 kHz folds into its top.
BODY_AUDIO = AudioFormat(rate_hz=4000, passband_hz=1150)


class Decimator(Resampler):
    """Takes words. Output sample `i` lies at word `i * factor`."""

    def __init__(self, audio: AudioFormat, channels: int) -> None:
        passband_hz = audio.passband_hz or 0.45 * audio.rate_hz
        gain = 1 / i2s.WORDS_PER_UNIT
        change = RateChange(i2s.RATE_HZ, audio.rate_hz, passband_hz, _STOPBAND_DB, gain)
        super().__init__(change, channels)
