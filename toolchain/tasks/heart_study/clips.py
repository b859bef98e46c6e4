"""The study's clips and tasks."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import soxr

from edge_runtime.detectors.heart.finding import CLIP_S, GRADES
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import AudioFormat
from edge_runtime.signal.spectrum import SpectrumSpec, band_powers
from toolchain.datasets.manifest import Entry
from toolchain.datasets.splits import in_split
from toolchain.scoring.classes import confusion

RATE_HZ = 4000
CLIP_SAMPLES = CLIP_S * RATE_HZ
SPLITS = ("train", "validation", "test")
_MEL = SpectrumSpec(
    audio=AudioFormat(rate_hz=RATE_HZ),
    frame_samples=128,
    hop_samples=64,
    fft_samples=512,
    bands=128,
    low_hz=0,
    high_hz=RATE_HZ / 2,
)


class Source:
    """One recording and its clips, which overlap by half."""

    def __init__(self, entry: Entry) -> None:
        self.entry = entry
        self.starts_s = range(0, int(entry.duration_s) - CLIP_S + 1, CLIP_S // 2)
        file = entry.audio.stat()
        self.key = (str(entry.audio), file.st_size, file.st_mtime_ns, entry.channel, self.starts_s)

    @cached_property
    def audio(self) -> Floats:
        recording = self.entry.recording()
        audio = np.concatenate(list(recording.blocks()))[:, 0]
        audio = soxr.resample(audio - audio.mean(), recording.rate_hz, RATE_HZ)
        if len(audio) < self.starts_s[-1] * RATE_HZ + CLIP_SAMPLES:
            raise SomasoundError(
                f"{self.entry.audio} is shorter than its manifest says; import the data set again"
            )
        return audio

    def clips(self) -> list[Floats]:
        return [self.audio[start_s * RATE_HZ :][:CLIP_SAMPLES] for start_s in self.starts_s]


class Task(NamedTuple):
    name: str
    classes: tuple[str, ...]
    truth: np.ndarray  # each clip's index in `classes`

    def confusion(self, which: np.ndarray, predicted: np.ndarray) -> np.ndarray:
        """`predicted` holds a class for each of the clips `which`."""
        return confusion(self.truth[which], predicted, np.arange(len(self.classes)))


class Clips:
    """Every clip of the labelled recordings, in one fixed order."""

    def __init__(self, entries: Sequence[Entry], negative: str) -> None:
        labelled = [entry for entry in entries if entry.clip_label]
        self.sources = [Source(entry) for entry in labelled if entry.duration_s >= CLIP_S]
        self.too_short = len(labelled) - len(self.sources)
        owners = [source.entry for source in self.sources for _ in source.starts_s]
        self.tasks = _tasks(owners, negative)
        self.people = np.array([entry.person for entry in owners])
        self.train, self.validation, self.test = (
            np.flatnonzero([entry.split == split for entry in owners]) for split in SPLITS
        )
        self.key = [(source.key, source.entry.split) for source in self.sources]

    def __len__(self) -> int:
        return len(self.people)

    def audio(self) -> list[Floats]:
        return [clip for source in self.sources for clip in source.clips()]


def mel_db(clip: Floats) -> Floats:
    """[frames, 128 bands], in decibels under the clip's peak."""
    level_db = 10 * np.log10(band_powers(_MEL, clip[None])[0] + np.float32(1e-14))
    return level_db - level_db.max()


def _tasks(owners: Sequence[Entry], negative: str) -> list[Task]:
    """All the labels and, where that differs, `negative` against the rest."""
    labels = [str(entry.clip_label) for entry in owners]
    order = list(dict.fromkeys([negative, *GRADES, *sorted(labels)]))
    classes = tuple(label for label in order if label in labels)
    if len(classes) < 2:
        raise SomasoundError(
            f"the study needs recordings of {CLIP_S} s or more with at least two different clip"
            f" labels; these have: {', '.join(classes) or 'none'}"
        )
    for split in SPLITS:
        if missing := set(classes) - {entry.clip_label for entry in in_split(owners, split)}:
            raise SomasoundError(
                f"the {split} split has no clip labelled {min(missing)}; add people with that label"
            )
    if negative not in classes:
        raise SomasoundError(
            f"no clip is labelled {negative}; give --negative with one of {', '.join(classes)}"
        )
    truth = np.array([classes.index(label) for label in labels])
    every = Task(f"{len(classes)} classes", classes, truth)
    either = Task("2 classes", (negative, " or ".join(classes[1:])), np.minimum(truth, 1))
    return [every] if len(classes) == 2 else [either, every]
