"""Speech and other sounds, for a tester's eyes. This is no detector, so nothing here is logged."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.lfcc_gmm.classifier import FALSE_ALARM, Classifier
from edge_runtime.detectors.lfcc_gmm.passage import Segment
from edge_runtime.detectors.lfcc_gmm.segmenter import Segmenter
from edge_runtime.detectors.lfcc_gmm.wavelet import WaveletSpec
from edge_runtime.i2s import Floats, Gap, Source, Words
from edge_runtime.log.records import Event
from edge_runtime.signal.decimate import BELT_AUDIO, Decimator


def other_segments(
    source: Source, channels: Sequence[int], bundle: Bundle, swallows: Iterable[Event] = ()
) -> Iterator[Event]:
    """Name, by the LFCC-GMM `bundle`, each sound on `channels` that is not among `swallows`."""
    classifier = Classifier(bundle)
    taken = np.array([(each.channel, each.start_sample, each.end_sample) for each in swallows])
    on, starts, ends = taken.reshape(-1, 3).T
    for offset, channel, segment in _segments(source, channels, classifier.spec.wavelet):
        event = classifier.event(segment, channel, *classifier.name(segment, may_be_swallow=False))
        start, end = offset + event.start_sample, offset + event.end_sample
        if event.kind != FALSE_ALARM and not np.any(
            (on == channel) & (starts < end) & (ends > start)
        ):
            yield event._replace(start_sample=start, end_sample=end)


def _segments(
    source: Source, channels: Sequence[int], spec: WaveletSpec
) -> Iterator[tuple[int, int, Segment]]:
    """Each segment, after the I2S sample at which its stretch began and its channel."""
    blocks: Iterator[Words | Gap] = chain(source, [Gap(0)])
    position = 0
    for block in blocks:
        offset, decimator = position, Decimator(BELT_AUDIO, source.channels)
        segmenters = {channel: Segmenter(spec) for channel in channels}
        for piece in chain([block], blocks):
            ended = isinstance(piece, Gap)
            audio: Floats = decimator.flush() if isinstance(piece, Gap) else decimator.feed(piece)
            position += piece.frames if isinstance(piece, Gap) else len(piece)
            for channel, segmenter in segmenters.items():
                found = segmenter.feed(audio[channel - 1]) + (segmenter.finish() if ended else [])
                yield from ((offset, channel, segment) for segment in found)
            if ended:
                break
