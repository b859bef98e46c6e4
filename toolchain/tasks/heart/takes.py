"""Recordings as the heart detector hears them, with a phase of the beat for each frame."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edge_runtime.detectors.heart.clip import DIASTOLE, NO_BEAT, S1, S2, SYSTOLE, HeartSpec
from edge_runtime.i2s import Floats
from edge_runtime.signal.offline import hear
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.spans import contains, from_frames, merged
from toolchain.datasets.manifest import Entry, Label
from toolchain.evaluation.heart_clips import clip_labels

UNKNOWN = -1  # as a phase
_BEAT_TOLERANCE = 0.3  # of a recording's usual systole, and of its usual beat
_MIN_REGULAR_SHARE = 0.4


class Take(NamedTuple):
    power: Floats  # [frames, bands]
    phases: np.ndarray
    person: str = ""
    source: str = ""  # the data set, which stands for its stethoscope
    labels: Sequence[str | None] = ()  # of each clip

    def clips(self, frames: int) -> Iterator[tuple[Floats, str | None]]:
        for index, label in enumerate(self.labels):
            yield self.power[index * frames :][:frames], label


def take_of(entry: Entry, spec: HeartSpec) -> Take:
    spectrum = spec.spectrum
    power = band_powers(spectrum, hear(entry.recording(), spectrum.audio))[0]
    firm = [label for label in entry.events if not label.tentative]
    phases = phases_of(firm, len(power), spectrum.hop_s)
    phases[contains(entry.unannotated_spans, _times_s(len(power), spectrum.hop_s))] = UNKNOWN
    return Take(power, phases, entry.person, entry.credit, clip_labels(entry))


def phases_of(labels: Sequence[Label], frames: int, hop_s: float) -> np.ndarray:
    """Systole lies between an S1 and the next S2, and diastole between that and the next S1."""
    times_s, phases = _times_s(frames, hop_s), np.full(frames, UNKNOWN)

    def fill(start_s: float, end_s: float, first: int, after_last: int) -> None:
        inside = slice(*np.searchsorted(times_s, [start_s, end_s]))
        share = (times_s[inside] - start_s) / max(end_s - start_s, 1e-9)
        phases[inside] = first + (share * (after_last - first)).astype(int)

    sounds = sorted(label for label in labels if label.kind in ("s1", "s2"))
    for sound, following in pairwise(sounds):
        if sound.kind != following.kind:
            between = (SYSTOLE, S2) if sound.kind == "s1" else (DIASTOLE, NO_BEAT)
            fill(sound.offset_s, following.onset_s, *between)
    for sound in sounds:
        first, after_last = (S1, SYSTOLE) if sound.kind == "s1" else (S2, DIASTOLE)
        fill(sound.onset_s, sound.offset_s, first, after_last)
    return phases


def regular_phases(probabilities: Floats, hop_s: float) -> np.ndarray:
    """Labels from a marker's own [PHASES, frames]: only the beats that keep the usual pace."""
    likeliest = probabilities.argmax(axis=0)
    sounds = sorted(
        Label(onset_s, offset_s, kind)
        for kind, phase in (("s1", S1), ("s2", S2))
        for onset_s, offset_s in merged(from_frames(likeliest == phase, hop_s), 1.5 * hop_s)
    )
    triples = zip(sounds, sounds[1:], sounds[2:], strict=False)
    beats = [beat for beat in triples if [sound.kind for sound in beat] == ["s1", "s2", "s1"]]
    unknown = np.full(len(likeliest), UNKNOWN)
    if not beats:
        return unknown
    onsets_s = np.array([[sound.onset_s for sound in beat] for beat in beats])
    lengths_s = onsets_s[:, 1:] - onsets_s[:, :1]
    regular = (np.abs(lengths_s / np.median(lengths_s, axis=0) - 1) <= _BEAT_TOLERANCE).all(axis=1)
    kept = contains(merged(onsets_s[regular][:, [0, 2]]), _times_s(len(likeliest), hop_s))
    if kept.mean() < _MIN_REGULAR_SHARE:
        return unknown
    return np.where(kept, phases_of(sounds, len(likeliest), hop_s), UNKNOWN)


def _times_s(frames: int, hop_s: float) -> np.ndarray:
    return (np.arange(frames) + 0.5) * hop_s
