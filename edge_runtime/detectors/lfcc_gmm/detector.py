"""Finds swallows: a wavelet detector cuts out sounds, and Gaussian mixtures name them."""

from collections.abc import Iterable, Sequence

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.classifier import NEVER_LOGGED, Classifier
from edge_runtime.detectors.lfcc_gmm.passage import Segment
from edge_runtime.detectors.lfcc_gmm.segmenter import Segmenter
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.signal.decimate import BELT_AUDIO


class SwallowDetector:
    """Emits swallows alone, whatever the bundle says, so no log can hold speech."""

    audio = BELT_AUDIO

    def __init__(self, classifier: Classifier, channels: Sequence[int]) -> None:
        self._classifier, self._channels = classifier, channels
        self._segmenters = [Segmenter(classifier.spec.wavelet) for _ in channels]

    @property
    def analysed_samples(self) -> int:
        return min(each.settled_samples for each in self._segmenters) * self.audio.factor

    def feed(self, audio: Floats) -> list[Event]:
        return self._swallows(map(Segmenter.feed, self._segmenters, audio))

    def finish(self) -> list[Event]:
        return self._swallows(each.finish() for each in self._segmenters)

    def _swallows(self, segments_by_channel: Iterable[list[Segment]]) -> list[Event]:
        events = []
        for channel, segments in zip(self._channels, segments_by_channel, strict=True):
            for segment in (each for each in segments if not each.too_long):
                kind, score = self._classifier.name(segment)
                if kind not in NEVER_LOGGED:
                    events.append(self._classifier.event(segment, channel, kind, score))
        return events


def start(bundle: Bundle, channels: Sequence[int]) -> SwallowDetector:
    return SwallowDetector(Classifier(bundle), channels)
