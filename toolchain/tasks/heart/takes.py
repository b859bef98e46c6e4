"""Recordings as the heart detector hears them, with a phase of the beat for each frame."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from edge_runtime.detectors.heart.clip import DIASTOLE, NO_BEAT, S1, S2, SYSTOLE
from edge_runtime.detectors.heart.finding import GRADES
from edge_runtime.i2s import Floats
from edge_runtime.signal.offline import hear
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.sources.emulator import Emulation
from edge_runtime.sources.recording import ArrayRecording, Recording
from edge_runtime.spans import contains
from toolchain.datasets.manifest import Entry, Label
from toolchain.tasks.heart.network import SPEC
from toolchain.tasks.heart.sounds import RATE_HZ

UNKNOWN = -1  # as a phase or a grade


class Take(NamedTuple):
    power: Floats  # [frames, bands]
    phases: np.ndarray
    grade: int = UNKNOWN  # an index of `GRADES`
    person: str = ""

    def clips(self) -> Iterator[Floats]:
        frames = SPEC.clip_frames
        return (
            self.power[end - frames : end] for end in range(frames, len(self.power) + 1, frames)
        )


def take_of(entry: Entry) -> Take:
    power = power_of(entry.recording())
    phases = phases_of([label for label in entry.events if not label.tentative], len(power))
    phases[contains(entry.unannotated_spans, _times_s(len(power)))] = UNKNOWN
    grade = GRADES.index(entry.clip_label) if entry.clip_label else UNKNOWN
    return Take(power, phases, grade, entry.person)


def power_of(sound: Recording | Floats, emulation: Emulation | None = None) -> Floats:
    recording = ArrayRecording(sound, RATE_HZ) if isinstance(sound, np.ndarray) else sound
    return band_powers(SPEC.spectrum, hear(recording, SPEC.spectrum.audio, emulation))[0]


def phases_of(labels: Sequence[Label], frames: int) -> np.ndarray:
    """Systole lies between an S1 and the next S2, and diastole between that and the next S1."""
    times_s, phases = _times_s(frames), np.full(frames, UNKNOWN)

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
        fill(*sound[:2], *((S1, SYSTOLE) if sound.kind == "s1" else (S2, DIASTOLE)))
    return phases


def _times_s(frames: int) -> np.ndarray:
    return (np.arange(frames) + 0.5) * SPEC.spectrum.hop_s
