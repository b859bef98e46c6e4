"""An example's segments with their true classes: as labelled, and as the detector cuts them."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from edge_runtime.detectors.lfcc_gmm.classifier import FALSE_ALARM
from edge_runtime.detectors.lfcc_gmm.passage import Segment
from edge_runtime.detectors.lfcc_gmm.segmenter import Segmenter
from edge_runtime.detectors.lfcc_gmm.wavelet import RATE_HZ, WaveletSpec
from edge_runtime.spans import Spans, as_spans, merged, overlap_s
from toolchain.datasets.labels import Labels
from toolchain.evaluation.swallow.examples import Example, class_of

FULL_SHARE = 0.8  # The paper calls a detection full when it holds this much of a reference.
_PIECE_S = 5


class LabelledSegment(NamedTuple):
    segment: Segment
    truth: str  # FALSE_ALARM where nothing is labelled
    share: float  # how much of its label it holds


def given_segments(
    spec: WaveletSpec, example: Example, kinds: Collection[str]
) -> Iterator[LabelledSegment]:
    """Each label as a segment; a long one comes in pieces, as it would on the belt."""
    for label in example.labels:
        length_s = label.offset_s - label.onset_s
        edges = np.linspace(label.onset_s, label.offset_s, 2 + int(length_s / _PIECE_S))
        starts, ends = (np.round(part * RATE_HZ).astype(int) for part in (edges[:-1], edges[1:]))
        for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
            segment = Segment.given(spec, example.heard, start, end, length_s > spec.max_swallow_s)
            yield LabelledSegment(segment, class_of(label, kinds), 1.0)


def detected_segments(
    spec: WaveletSpec, example: Example, kinds: Collection[str]
) -> Iterator[LabelledSegment]:
    segments = segments_of(spec, example)
    labelled = Labels.of(example.labels).spans
    unscored = merged(example.unscored)
    for segment, span in zip(segments, seconds(segments), strict=True):
        shared_s = overlap_s(labelled, span[None])
        if shared_s.any():
            label = example.labels[int(shared_s.argmax())]
            share = shared_s.max() / (label.offset_s - label.onset_s)
            yield LabelledSegment(segment, class_of(label, kinds), share)
        elif not overlap_s(span[None], unscored).any():
            yield LabelledSegment(segment, FALSE_ALARM, 0.0)


def segments_of(spec: WaveletSpec, example: Example) -> list[Segment]:
    segmenter = Segmenter(spec)
    return segmenter.feed(example.heard) + segmenter.finish()


def seconds(segments: list[Segment]) -> Spans:
    return as_spans([(segment.start, segment.end) for segment in segments]) / RATE_HZ
