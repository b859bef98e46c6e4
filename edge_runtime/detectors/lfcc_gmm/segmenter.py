"""Cuts one channel's stream into segments of sound."""

import numpy as np

from edge_runtime.detectors.lfcc_gmm.passage import BEFORE_S, Passage, Segment
from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ, WaveletSpec, find_sounds
from edge_runtime.i2s import Floats

_STEP_S = 5  # Fixed steps keep block sizes out of the result.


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
            dropped = max(0, self._settled - BEFORE_S * RATE_HZ // self._hop - self._first)
            self._audio = self._audio[dropped * self._hop :]
            self._first += dropped
        return segments

    def finish(self) -> list[Segment]:
        return self._settle(self._audio, last=True) if len(self._audio) else []

    def _settle(self, audio: Floats, *, last: bool) -> list[Segment]:
        spec, hop, first = self._spec, self._hop, self._first
        passage = Passage(spec, audio, first_sample=first * hop)
        energy = passage.energy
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
                segments.append(
                    Segment(passage, (first + start) * hop, (first + end) * hop, too_long)
                )
        self._settled = first + known
        return segments
