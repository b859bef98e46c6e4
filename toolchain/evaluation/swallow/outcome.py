"""Detections against labelled swallows, and the threshold that keeps false ones in bounds."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from edge_runtime import i2s
from edge_runtime.detectors.lfcc_gmm.classifier import OTHER, SPEECH
from edge_runtime.log.records import Event
from edge_runtime.spans import Spans, as_spans, merged, overlap_s, total_s
from toolchain.datasets.manifest import Label
from toolchain.evaluation.swallow.examples import spans_of
from toolchain.scoring.events import share

FOUND, FALSE = "swallows_found", "false_detections"
FALSE_IN_SPEECH, FALSE_IN_OTHER = "false_per_hour_of_speech", "false_per_hour_of_other_sound"
_F1_BY_CHANCE = 0.004
_CARD_NAMES = {
    FOUND: "Share of swallows found in validation",
    FALSE: "Share of detections that were false in validation",
    FALSE_IN_SPEECH: "False swallows an hour of speech, where the threshold was chosen",
    FALSE_IN_OTHER: "False swallows an hour of other sound, where the threshold was chosen",
}


class Outcome(NamedTuple):
    """Scores of detections. A swallow makes one of them true, and a second on it is false."""

    swallows: int
    true: np.ndarray
    false: np.ndarray
    false_in_speech: np.ndarray
    false_in_other: np.ndarray
    speech_s: float
    other_s: float

    def figures(self, threshold: float = -np.inf) -> dict[str, float | None]:
        scores = self.true, self.false, self.false_in_speech, self.false_in_other
        true, false, in_speech, in_other = (int((each >= threshold).sum()) for each in scores)
        return {
            FOUND: share(true, self.swallows),
            FALSE: share(false, true + false),
            FALSE_IN_SPEECH: share(3600 * in_speech, self.speech_s),
            FALSE_IN_OTHER: share(3600 * in_other, self.other_s),
        }

    def f1(self, threshold: float) -> float:
        true, false = ((each >= threshold).sum() for each in (self.true, self.false))
        return float(2 * true / max(1, self.swallows + true + false))

    def card_figures(self, threshold: float) -> dict[str, float]:
        figures = self.figures(threshold).items()
        return {_CARD_NAMES[name]: round(value, 3) for name, value in figures if value is not None}

    def lowest_threshold(self, limits: dict[str, float], lowest: float, highest: float) -> float:
        """The first of 100 steps at which no figure is over its limit, or else the last."""
        for threshold in np.linspace(lowest, highest, 100):
            figures = self.figures(threshold)
            if all((figures[name] or 0) <= limit for name, limit in limits.items()):
                break
        return round(float(threshold), 3)

    def best_threshold(self, limits: dict[str, float], lowest: float, highest: float) -> float:
        """The lowest within the limits whose F1 is about the best.

        Real swallows score lower than those that a model learnt from, so a tie goes to the lower.
        """
        allowed = np.linspace(self.lowest_threshold(limits, lowest, highest), highest, 26).tolist()
        enough = max(map(self.f1, allowed)) - _F1_BY_CHANCE
        return round(next(each for each in allowed if self.f1(each) >= enough), 2)


def judge(
    labels: Sequence[Label],
    unscored: ArrayLike,
    swallow_kinds: Collection[str],
    detected: Spans,
    scores: ArrayLike,
) -> Outcome:
    swallows = as_spans(sorted(label.span for label in labels if label.kind in swallow_kinds))
    speech, other = (spans_of(labels, swallow_kinds, name) for name in (SPEECH, OTHER))
    scores = np.asarray(scores, float)
    true = np.zeros(len(detected), bool)
    for onset_s, offset_s in swallows:
        free = np.flatnonzero((detected[:, 0] < offset_s) & (detected[:, 1] > onset_s) & ~true)
        if len(free):
            true[free[scores[free].argmax()]] = True
    false = ~true & (overlap_s(detected, merged(unscored)) <= 0)
    in_speech, in_other = (false & (overlap_s(detected, zone) > 0) for zone in (speech, other))
    return Outcome(
        swallows=len(swallows),
        true=scores[true],
        false=scores[false],
        false_in_speech=scores[in_speech],
        false_in_other=scores[in_other],
        speech_s=total_s(speech),
        other_s=total_s(other),
    )


def judge_events(
    labels: Sequence[Label], unscored: ArrayLike, kinds: Collection[str], events: Sequence[Event]
) -> Outcome:
    detected = as_spans([(event.start_sample, event.end_sample) for event in events]) / i2s.RATE_HZ
    return judge(labels, unscored, kinds, detected, [event.score for event in events])


def overall(outcomes: Iterable[Outcome]) -> Outcome:
    return Outcome._make(
        np.concatenate(parts) if isinstance(parts[0], np.ndarray) else sum(parts)
        for parts in zip(*outcomes, strict=True)
    )
