"""Cuts one channel's stream into segments of sound."""

from typing import NamedTuple

import numpy as np

from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ, WaveletSpec, find_sounds, window_energy
from edge_runtime.i2s import Floats

_STEP_S = 5  # Fixed steps keep block sizes out of the result.
_HISTORY_S = 2  # for the noise floor
_CONTEXT_SAMPLES = 320  # on each side of a segment, for its deltas


class Segment(NamedTuple):
    start: int  # samples at 8 kHz
    end: int
    audio: Floats  # with a little context
    too_long: bool  # to be a swallow; unbroken sound comes in such pieces

    @classmethod
    def cut(cls, audio: Floats, start: int, end: int, too_long: bool = False) -> "Segment":
        piece = audio[max(0, start - _CONTEXT_SAMPLES) : end + _CONTEXT_SAMPLES]
        return cls(start, min(end, len(audio)), piece, too_long)


class Segmenter:
    def __init__(self, spec: WaveletSpec) -> None:
        self._spec, self._hop = spec, spec.hop_samples
        self._step = _STEP_S * RATE_HZ // self._hop
        self._audio: Floats = np.empty(0, np.float32)
        # All in windows: where the audio starts, what is settled, and where the next step ends.
        self._first, self._settled, self._due = 0, 0, self._step
        self._long_sound_end = -np.inf

    @property
    def settled_samples(self) -> int:
        return self._settled * self._hop

    def feed(self, audio: Floats) -> list[Segment]:
        self._audio = np.concatenate([self._audio, audio])
        segments = []
        while len(self._audio) >= (samples := (self._due - self._first) * self._hop):
            segments += self._settle(self._audio[:samples], last=False)
            self._due += self._step
            dropped = max(0, self._settled - _HISTORY_S * RATE_HZ // self._hop - self._first)
            self._audio = self._audio[dropped * self._hop :]
            self._first += dropped
        return segments

    def finish(self) -> list[Segment]:
        return self._settle(self._audio, last=True) if len(self._audio) else []

    def _settle(self, audio: Floats, *, last: bool) -> list[Segment]:
        spec, hop, first = self._spec, self._hop, self._first
        energy = window_energy(spec, audio)
        # Whether a window is part of a sound depends on the peaks up to a gap later.
        known = len(energy) - (0 if last else spec.gap_windows)
        segments = []
        for start, end, sudden in find_sounds(spec, energy, self._settled - first):
            continues = first + start - self._long_sound_end < spec.gap_windows
            end = min(end, known)
            too_long = continues or (end - start) * hop > spec.max_swallow_s * RATE_HZ
            may_go_on = not last and end + spec.gap_windows > known
            if start >= known or (may_go_on and not too_long):
                known = min(start, known)
                break
            if too_long:
                self._long_sound_end = first + end
            if sudden:
                segment = Segment.cut(audio, start * hop, end * hop, too_long)
                shift = first * hop
                segments.append(
                    segment._replace(start=segment.start + shift, end=segment.end + shift)
                )
        self._settled = first + known
        return segments
