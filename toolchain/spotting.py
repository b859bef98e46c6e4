"""A spotter's scores and events on whole tracks. Kept scores let many thresholds be tried."""

from collections.abc import Sequence

import numpy as np

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.i2s import Floats
from edge_runtime.network import Runner
from edge_runtime.progress import progress
from edge_runtime.spans import Spans, from_frames, merged
from toolchain.scoring.events import Tally, score_spans, total
from toolchain.tracks import Track


def frame_scores(spec: SpotterSpec, run: Runner, power: Floats) -> Floats:
    """The scores behind `Spotter`'s events, from the same windows."""
    scores = np.empty(len(power), np.float32)
    for start, fresh, _ in spec.windows(0, len(power), ended=True):
        heard = power[None, start : start + spec.window_frames]
        window_scores = spec.window_scores(run, heard, spec.scaling.floor_of(heard))
        scores[start:][fresh] = window_scores[0, fresh]
    return scores


def scores_of(spec: SpotterSpec, run: Runner, tracks: Sequence[Track]) -> list[Floats]:
    scores = []
    with progress("Running the network", len(tracks)) as advance:
        for track in tracks:
            scores.append(frame_scores(spec, run, track.power))
            advance(len(scores))
    return scores


def spotted(spec: SpotterSpec, scores: Floats) -> Spans:
    """The events that `Spotter` makes of these scores."""
    frames = merged(from_frames(spec.event_frames(scores), 1), spec.min_gap_frames)
    best = np.maximum.reduceat(scores, frames[:, 0].astype(int))
    return frames[spec.worth_logging(frames[:, 1] - frames[:, 0], best)] * spec.spectrum.hop_s


def tally(spec: SpotterSpec, tracks: Sequence[Track], scores: Sequence[Floats]) -> Tally:
    return total(
        score_spans(track.events, spotted(spec, each), track.duration_s, track.unscored)
        for track, each in zip(tracks, scores, strict=True)
    )
