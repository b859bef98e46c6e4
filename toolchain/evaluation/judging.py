"""One channel's detections, set against its labels."""

from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np

from edge_runtime.spans import Spans, merged, without
from toolchain.datasets.manifest import Entry
from toolchain.scoring.events import ONSET_COLLAR_S, Tally, score_spans


class Judged(NamedTuple):
    entry: Entry
    labelled: Spans
    detected: Spans
    unscored: Spans
    tally: Tally
    scores: np.ndarray | None = None  # a model's, as rows of onset and score, in order

    def scores_of(self, detected: Spans) -> np.ndarray:
        """0 where the detections are another rater's labels."""
        if self.scores is None or not len(detected):
            return np.zeros(len(detected))
        return np.interp(detected[:, 0], *self.scores.T).round(2)


@dataclass(frozen=True)
class Judge:
    kinds: frozenset[str]  # Labels of these kinds are the events; the rest is background.
    tentative: Literal["background", "ignore", "event"] = "background"
    collar_s: float = ONSET_COLLAR_S
    with_snr: bool = True  # Its curve takes a second pass over the audio.
    min_prominence_db: float | None = None  # A model's fainter events are dropped.

    def truth(self, entry: Entry) -> tuple[Spans, Spans]:
        """The labelled spans, and those that are not scored."""
        labelled, unscored = entry.spans(self.kinds), entry.unannotated_spans
        doubtful = entry.spans(self.kinds, tentative=True)
        if self.tentative == "event":
            labelled = merged(np.vstack([labelled, doubtful]))
        elif self.tentative == "ignore":
            unscored = merged(np.vstack([unscored, without(doubtful, labelled, entry.duration_s)]))
        return labelled, unscored

    def __call__(self, entry: Entry, detected: Spans, unusable_s: float = 0.0) -> Judged:
        labelled, unscored = self.truth(entry)
        tally = score_spans(labelled, detected, entry.duration_s, unscored, self.collar_s)
        tally = replace(tally, unusable_s=min(unusable_s, tally.scored_s))
        return Judged(entry, labelled, merged(detected), unscored, tally)
