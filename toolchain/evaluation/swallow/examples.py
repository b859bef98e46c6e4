"""Labelled sound as a detector hears it, from a data set or from the simulator."""

from collections.abc import Collection, Sequence
from typing import NamedTuple, Self

from edge_runtime.detectors.lfcc_gmm.classifier import OTHER, SPEECH
from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ
from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import BELT_AUDIO
from edge_runtime.signal.offline import hear
from edge_runtime.sources.recording import ArrayRecording
from edge_runtime.spans import Spans, merged
from toolchain.datasets.manifest import Entry, Label
from toolchain.simulate.scene import Scene

SWALLOW = "swallow"
# Only these count as swallows unasked: an unknown name, such as "talking", must not be logged.
SWALLOW_NAMES = frozenset({SWALLOW, "water", "food", "saliva", "compote"})


class Example(NamedTuple):
    heard: Floats  # one channel at 8 kHz
    labels: Sequence[Label]
    unscored: Sequence[tuple[float, float]] = ()

    @classmethod
    def of_entry(cls, entry: Entry) -> Self:
        firm, unscored = firm_labels(entry)
        return cls(hear(entry.recording(), BELT_AUDIO)[0], firm, unscored)

    @classmethod
    def of_scene(cls, scene: Scene) -> Self:
        heard = hear(ArrayRecording(scene.audio, scene.rate_hz), BELT_AUDIO)[0]
        doubtful = [label for label in scene.labels if label.tentative and label.kind == SWALLOW]
        labels = [label for label in scene.labels if label not in doubtful]
        return cls(heard, labels, [label.span for label in doubtful])

    @property
    def duration_s(self) -> float:
        return len(self.heard) / RATE_HZ


def firm_labels(entry: Entry) -> tuple[list[Label], list[tuple[float, float]]]:
    """An entry's firm labels, and the stretches that can count neither way."""
    unsure = [label.span for label in entry.events if label.tentative]
    return [label for label in entry.events if not label.tentative], [*entry.unannotated, *unsure]


def class_of(label: Label, swallow_kinds: Collection[str]) -> str:
    """A label that is neither a swallow nor speech, such as a cough, is another sound."""
    return label.kind if label.kind in swallow_kinds or label.kind == SPEECH else OTHER


def spans_of(labels: Sequence[Label], swallow_kinds: Collection[str], *classes: str) -> Spans:
    return merged([label.span for label in labels if class_of(label, swallow_kinds) in classes])
