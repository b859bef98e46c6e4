"""Sample-wise precision and recall over signal-to-noise ratio, event duration and event ratio."""

from collections.abc import Sequence

import numpy as np

from edge_runtime.signal.high_pass import HighPass
from edge_runtime.spans import EPSILON_S, Spans, as_spans, complement, overlap_s, without
from toolchain.datasets.manifest import recording_of
from toolchain.evaluation.judging import Judged
from toolchain.scoring.events import Tally, share

Point = dict[str, float | None]
SEGMENT_S = 10
_MIN_SNRS_DB = (-20, -15, -10, -5, 0, 5, 10, 15, 20, 25, 30, 40)
_MIN_DURATIONS_S = (0, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.75, 1, 1.5, 2, 3)
_EVENT_RATIOS = (1e-5, 1e-4, 3e-4, 0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 0.6)
_RUMBLE_HZ = 60  # Movement below this would swamp every ratio.
_CELLS_PER_S = 250


def snr_segments(same_file: Sequence[Judged]) -> np.ndarray:
    """A row for each 10 s that has a label: SNR in dB, then hit, labelled and detected seconds."""
    labelled = [judged for judged in same_file if len(judged.labelled)]
    if not labelled:
        return np.empty((0, 4))
    edges_s, energies = _energies(labelled)
    return np.vstack(
        [_segments(one, edges_s, energy) for one, energy in zip(labelled, energies, strict=True)]
    )


def over_snr(segments: np.ndarray) -> list[Point]:
    points = []
    snr_db, hit_s, labelled_s, detected_s = segments.T
    for min_db in _MIN_SNRS_DB:
        if len(chosen := np.flatnonzero(snr_db >= min_db)):
            seconds = (float(each[chosen].sum()) for each in (hit_s, labelled_s, detected_s))
            figures = _retrieval(*seconds)
            points.append({"min_snr_db": min_db, "segments": len(chosen), **figures})
    return points


def over_duration(judged: Sequence[Judged]) -> list[Point]:
    """Shorter events are taken out of both the labels and the detections."""
    # Channels are laid end to end, a second apart, to be scored in one go.
    starts_s = np.cumsum([0, *(one.entry.duration_s + 1 for one in judged)])
    labelled, detected, unscored = (
        np.vstack([getattr(one, part) + at_s for one, at_s in zip(judged, starts_s, strict=False)])
        for part in ("labelled", "detected", "unscored")
    )
    scored = complement(unscored, starts_s[-1])
    # Each span's scored seconds do not depend on which others are left in.
    labelled_s, detected_s = overlap_s(labelled, scored), overlap_s(detected, scored)
    points = []
    for min_s in _MIN_DURATIONS_S:
        truth, guess = (np.diff(spans)[:, 0] >= min_s - EPSILON_S for spans in (labelled, detected))
        if count := int((labelled_s[truth] > EPSILON_S).sum()):
            heard = without(detected[guess], unscored, starts_s[-1])
            seconds = overlap_s(labelled[truth], heard), labelled_s[truth], detected_s[guess]
            figures = _retrieval(*(float(each.sum()) for each in seconds))
            points.append({"min_duration_s": min_s, "labelled": count, **figures})
    return points


def over_event_ratio(tally: Tally) -> list[Point]:
    """What resampling event and background time to each ratio gives on average."""
    recall, false_share = tally.recall, share(tally.false_s, tally.false_s + tally.quiet_s)
    if recall is None or false_share is None:
        return []
    return [
        {
            "event_ratio": ratio,
            **_retrieval(ratio * recall, ratio, ratio * recall + (1 - ratio) * false_share),
        }
        for ratio in _EVENT_RATIOS
    ]


def _retrieval(hit: float, labelled: float, detected: float) -> Point:
    return {
        "precision": share(hit, detected),
        "recall": share(hit, labelled),
        "f1": share(2 * hit, labelled + detected),
    }


def _energies(same_file: Sequence[Judged]) -> tuple[np.ndarray, np.ndarray]:
    """Every edge of a label or a segment, and for each channel the energy heard up to it."""
    recording = recording_of([judged.entry for judged in same_file])
    rate_hz, duration_s = recording.rate_hz, same_file[0].entry.duration_s
    marks = [*(_sounds(judged) for judged in same_file), _whole_segments(duration_s)]
    edges_s = np.unique(np.r_[np.vstack(marks).ravel(), duration_s])
    energies = np.zeros((recording.channels, len(edges_s)))
    high_pass = HighPass(_RUMBLE_HZ, rate_hz, order=4)
    heard: np.ndarray = np.zeros((recording.channels, 1))
    position = done = 0
    for block in recording.blocks():
        cuts = np.arange(0, len(block), rate_hz // _CELLS_PER_S)
        cells = np.add.reduceat(np.square(high_pass.feed(block.T)), cuts, axis=1)
        heard = np.hstack([heard[:, -1:], cells]).cumsum(axis=1)
        times_s = (position + np.append(cuts, len(block))) / rate_hz
        inside = slice(done, int(np.searchsorted(edges_s, times_s[-1])))
        energies[:, inside] = [np.interp(edges_s[inside], times_s, own) for own in heard]
        position, done = position + len(block), inside.stop
    energies[:, done:] = heard[:, -1:]
    return edges_s, energies


def _sounds(judged: Judged) -> Spans:
    """Other labelled sounds, tentative ones too, are no measure of the noise floor."""
    return np.vstack([as_spans([label.span for label in judged.entry.events]), judged.unscored])


def _whole_segments(duration_s: float) -> Spans:
    return np.arange(0, duration_s, SEGMENT_S)[:, None] + [0, SEGMENT_S]


def _segments(judged: Judged, edges_s: np.ndarray, energy: np.ndarray) -> np.ndarray:
    duration_s = judged.entry.duration_s
    labelled = without(judged.labelled, judged.unscored, duration_s)
    detected = without(judged.detected, judged.unscored, duration_s)
    hits = without(labelled, complement(detected, duration_s), duration_s)
    sounds, segments = _sounds(judged), _whole_segments(duration_s)

    def mean_power(spans: Spans) -> np.ndarray:
        # On an axis of energy heard so far, a span's length is its energy.
        heard = overlap_s(np.interp(segments, edges_s, energy), np.interp(spans, edges_s, energy))
        return heard / overlap_s(segments, spans)

    with np.errstate(divide="ignore", invalid="ignore"):
        snr_db = 10 * np.log10(mean_power(labelled) / mean_power(complement(sounds, duration_s)))
    hit_s, labelled_s, detected_s = (overlap_s(segments, s) for s in (hits, labelled, detected))
    rows = np.column_stack([snr_db, hit_s, labelled_s, detected_s])
    return rows[(labelled_s > EPSILON_S) & ~np.isnan(snr_db)]
