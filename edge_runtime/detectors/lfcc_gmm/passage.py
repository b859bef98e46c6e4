"""A few seconds of one channel, and the segments of sound within them."""

from functools import cached_property

import numpy as np

from edge_runtime.detectors.lfcc_gmm.wavelet import (
    RATE_HZ,
    WaveletSpec,
    energy_floor,
    window_energy,
)
from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.features import noise_floor, prominence_db
from edge_runtime.signal.spectrum import SpectrumSpec, band_powers
from edge_runtime.signal.whitening import floor_predictors

BEFORE_S, AFTER_S = 2, 1  # what the belt has heard around a segment when it names it
OUTLINE_FEATURES = 6
_CONTEXT_SAMPLES = 320  # on each side of a segment, for its deltas
_RIVAL_S = (
    0.13  # A neighbour counts by the level that it holds this long, so a lone click does not.
)
_WHITENING_ORDER = 32
_EDGE_SAMPLES = 240
# The spotters' bands and frames, so that a prominence means the same from either method.
_PROMINENCE_SPECTRUM = SpectrumSpec(
    audio=BELT_AUDIO,
    frame_samples=192,
    hop_samples=80,
    fft_samples=128,
    bands=16,
    low_hz=0,
    high_hz=1950,
)
_SILENT_BAND = 1e-12


class Passage:
    """`first_sample` is its place in the stream, at 8 kHz."""

    def __init__(self, spec: WaveletSpec, audio: Floats, first_sample: int = 0) -> None:
        self.spec, self.audio, self.first_sample = spec, audio, first_sample
        self.analysed = self._whitened if spec.whitened else audio
        self.energy = window_energy(spec, self.analysed)

    @cached_property
    def log_energy(self) -> Floats:
        """Of each window, over the floor."""
        return np.log(np.maximum(self.energy / energy_floor(self.spec, self.energy), 1))

    @cached_property
    def over_floor(self) -> Floats:
        """[frames, bands] of `_PROMINENCE_SPECTRUM`."""
        power = band_powers(_PROMINENCE_SPECTRUM, self._whitened[None])[0]
        return power / noise_floor(power, _SILENT_BAND)

    @cached_property
    def _whitened(self) -> Floats:
        """The audio with a white floor, which leaves nothing of a sensor's fixed filter."""
        if len(self.audio) < 4 * _EDGE_SAMPLES:
            return self.audio
        taps = floor_predictors(self.audio[None], RATE_HZ, _WHITENING_ORDER)[0].astype(np.float32)
        white = np.convolve(self.audio, taps)[: len(self.audio)]
        # Where a rumble starts or stops is a click, once it is whitened.
        return np.pad(white[_EDGE_SAMPLES:-_EDGE_SAMPLES], _EDGE_SAMPLES, "reflect")


class Segment:
    """`start` and `end` are samples of the stream. Unbroken sound comes in `too_long` pieces."""

    def __init__(self, passage: Passage, start: int, end: int, too_long: bool = False) -> None:
        self.start, self.end = start, min(end, passage.first_sample + len(passage.audio))
        self.too_long = too_long
        self._passage = passage
        self._first, self._last = (at - passage.first_sample for at in (self.start, self.end))

    @classmethod
    def given(
        cls, spec: WaveletSpec, audio: Floats, start: int, end: int, too_long: bool
    ) -> "Segment":
        """One that a label gives, with as much around it as a detected one has."""
        first = max(0, start - 2 * BEFORE_S * RATE_HZ)
        passage = Passage(spec, audio[first : end + 2 * AFTER_S * RATE_HZ], first)
        return cls(passage, start, end, too_long)

    @property
    def audio(self) -> Floats:
        """As it was heard, with a little context."""
        return self._cut(self._passage.audio)

    @property
    def analysed(self) -> Floats:
        """The same stretch, whitened if the detector's sound is."""
        return self._cut(self._passage.analysed)

    def outline(self) -> Floats:
        """How long, high and full it is, and how much goes on around it.

        A mean over frames knows none of that, so it cannot tell a swallow from one knock of many.
        """
        levels, hop = self._passage.log_energy, self._passage.spec.hop_samples
        first = min(self._first // hop, len(levels) - 1)
        last = max(first + 1, self._last // hop)
        own, windows_per_s = levels[first:last], RATE_HZ // hop
        before = levels[max(0, first - BEFORE_S * windows_per_s) : max(0, first - 2)]
        around = np.concatenate([before, levels[last + 2 : last + AFTER_S * windows_per_s], [0]])
        peak, rival = own.max(), np.sort(around)[-round(_RIVAL_S * windows_per_s) :][0]
        return np.array(
            [
                np.log(len(own) / windows_per_s + 0.05),
                peak,
                own.mean() - peak,
                rival - peak,
                np.log(around.mean() + 0.1),
                np.log(np.abs(np.diff(around)).sum() / len(around) + 0.1),
            ],
            np.float32,
        )

    def prominence_db(self) -> float:
        frames, hop = self._passage.over_floor, _PROMINENCE_SPECTRUM.hop_samples
        own = frames[min(self._first // hop, len(frames) - 1) : self._last // hop + 1]
        return float(prominence_db(own.max(axis=0)))

    def _cut(self, audio: Floats) -> Floats:
        return audio[max(0, self._first - _CONTEXT_SAMPLES) : self._last + _CONTEXT_SAMPLES]
