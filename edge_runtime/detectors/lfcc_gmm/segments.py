"""Speech and other sounds, for a tester's eyes. This is no detector, so nothing here is logged."""

from collections.abc import Iterable, Sequence

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.classifier import FALSE_ALARM, Classifier
from edge_runtime.detectors.lfcc_gmm.passage import Segment
from edge_runtime.detectors.lfcc_gmm.segmenter import Segmenter
from edge_runtime.i2s import Gap, Words
from edge_runtime.log.records import Event
from edge_runtime.signal.decimate import BELT_AUDIO, Decimator


class OtherSounds:
    """Names each sound on `channels` by the LFCC-GMM `bundle`. Feed it all of a source's blocks."""

    def __init__(self, bundle: Bundle, channels: Sequence[int]) -> None:
        self._classifier, self._channels = Classifier(bundle), channels
        self._events: list[Event] = []
        self._position = 0
        self._start_stretch()

    def feed(self, block: Words | Gap) -> None:
        if isinstance(block, Gap):
            self._end_stretch()
            self._position += block.frames
            self._start_stretch()
            return
        self._position += len(block)
        for channel, decimator in self._decimators.items():
            (audio,) = decimator.feed(block[:, channel - 1 : channel])
            self._name(self._segmenters[channel].feed(audio), channel)

    def finish(self, swallows: Iterable[Event]) -> list[Event]:
        """The sounds that overlap none of `swallows`."""
        self._end_stretch()
        spans = [(each.channel, each.start_sample, each.end_sample) for each in swallows]
        channels, starts, ends = np.reshape(spans, (-1, 3)).T

        def is_a_swallow(sound: Event) -> bool:
            overlaps = (starts < sound.end_sample) & (ends > sound.start_sample)
            return bool(np.any(overlaps & (channels == sound.channel)))

        return [sound for sound in self._events if not is_a_swallow(sound)]

    def _start_stretch(self) -> None:
        wavelet = self._classifier.spec.wavelet
        self._stretch_start = self._position
        self._decimators = {channel: Decimator(BELT_AUDIO, 1) for channel in self._channels}
        self._segmenters = {channel: Segmenter(wavelet) for channel in self._channels}

    def _end_stretch(self) -> None:
        for channel, segmenter in self._segmenters.items():
            (audio,) = self._decimators[channel].flush()
            self._name(segmenter.feed(audio) + segmenter.finish(), channel)

    def _name(self, segments: Iterable[Segment], channel: int) -> None:
        for segment in segments:
            kind, score = self._classifier.name(segment, may_be_swallow=False)
            if kind != FALSE_ALARM:
                event = self._classifier.event(segment, channel, kind, score)
                start = self._stretch_start + event.start_sample
                end = self._stretch_start + event.end_sample
                self._events.append(event._replace(start_sample=start, end_sample=end))
