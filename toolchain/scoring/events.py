"""Detected spans against labelled spans, in continuous time."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from edge_runtime.spans import EPSILON_S, Spans, contains, merged, overlap_s

ONSET_COLLAR_S = 0.05
TIMING_ERRORS = ("insertion", "deletion", "merge", "fragmentation", "overfill", "underfill")


@dataclass(frozen=True)
class Tally:
    """Seconds and counts that add up over recordings. A share of nothing is None."""

    hit_s: float = 0.0
    quiet_s: float = 0.0  # neither labelled nor detected
    insertion_s: float = 0.0
    merge_s: float = 0.0
    overfill_s: float = 0.0
    deletion_s: float = 0.0
    fragmentation_s: float = 0.0
    underfill_s: float = 0.0
    unusable_s: float = 0.0  # of all the above, time that the runtime declined to analyse
    labelled: int = 0
    detected: int = 0
    found: int = 0  # labels that any detection overlaps
    false_events: int = 0  # detections that overlap no label
    overlap_pairs: int = 0  # one label to one detection
    onset_pairs: int = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(**{key: value + vars(other)[key] for key, value in vars(self).items()})

    @property
    def false_s(self) -> float:
        return self.insertion_s + self.merge_s + self.overfill_s

    @property
    def missed_s(self) -> float:
        return self.deletion_s + self.fragmentation_s + self.underfill_s

    @property
    def scored_s(self) -> float:
        return self.hit_s + self.quiet_s + self.false_s + self.missed_s

    @property
    def precision(self) -> float | None:
        return share(self.hit_s, self.hit_s + self.false_s)

    @property
    def recall(self) -> float | None:
        return share(self.hit_s, self.hit_s + self.missed_s)

    @property
    def f1(self) -> float | None:
        return share(2 * self.hit_s, 2 * self.hit_s + self.false_s + self.missed_s)

    @property
    def kappa(self) -> float | None:
        hit, quiet, false, missed = self.hit_s, self.quiet_s, self.false_s, self.missed_s
        chance = (hit + false) * (false + quiet) + (hit + missed) * (missed + quiet)
        return share(2 * (hit * quiet - missed * false), chance)

    @property
    def false_per_hour(self) -> float | None:
        """Per usable hour. Labels in unusable time still count as missed."""
        return share(3600 * self.false_events, round(self.scored_s - self.unusable_s, 3))

    def figures(self) -> dict[str, float | None]:
        events = self.labelled + self.detected
        return {
            "precision": self.precision,
            "recall": self.recall,
            "f1": self.f1,
            "kappa": self.kappa,
            "event_precision": share(self.overlap_pairs, self.detected),
            "event_recall": share(self.overlap_pairs, self.labelled),
            "event_f1": share(2 * self.overlap_pairs, events),
            "onset_f1": share(2 * self.onset_pairs, events),
            "found_share": share(self.found, self.labelled),
            "false_per_hour": self.false_per_hour,
            "labelled": self.labelled,
            "detected": self.detected,
            "hours": self.scored_s / 3600,
            "unusable_hours": self.unusable_s / 3600,
            "event_ratio": share(self.hit_s + self.missed_s, self.scored_s),
            **{f"{error}_s": vars(self)[f"{error}_s"] for error in TIMING_ERRORS},
        }


def score_spans(
    labelled: ArrayLike,
    detected: ArrayLike,
    duration_s: float,
    unscored: ArrayLike = (),
    collar_s: float = ONSET_COLLAR_S,
) -> Tally:
    """Score one channel. Nothing inside `unscored` counts for or against the detector."""
    truth, guess, skipped = (_within(spans, duration_s) for spans in (labelled, detected, unscored))
    seconds = _seconds_by_outcome(truth, guess, skipped, duration_s)
    truth, guess = _counted(truth, guess, skipped)
    around_onsets = truth[:, :1] + [-collar_s - 2 * EPSILON_S, collar_s + 2 * EPSILON_S]
    return Tally(
        **seconds,
        labelled=len(truth),
        detected=len(guess),
        found=int(overlaps(truth, guess).sum()),
        false_events=int((~overlaps(guess, truth)).sum()),
        overlap_pairs=_pairs(truth, guess),
        onset_pairs=_pairs(around_onsets, guess[:, [0, 0]]),
    )


def missed_and_false(
    labelled: ArrayLike, detected: ArrayLike, duration_s: float, unscored: ArrayLike = ()
) -> tuple[Spans, Spans]:
    """The labels that `score_spans` does not count as found, and its false events."""
    truth, guess, skipped = (_within(spans, duration_s) for spans in (labelled, detected, unscored))
    truth, guess = _counted(truth, guess, skipped)
    return truth[~overlaps(truth, guess)], guess[~overlaps(guess, truth)]


def overlaps(spans: Spans, others: Spans) -> NDArray[np.bool_]:
    """Whether each of `spans` shares time with the merged `others`."""
    return overlap_s(spans, others) > EPSILON_S


def total(tallies: Iterable[Tally]) -> Tally:
    return sum(tallies, Tally())


def share(part: float, whole: float) -> float | None:
    return part / whole if whole > 0 else None


def _within(spans: ArrayLike, duration_s: float) -> Spans:
    return merged(merged(spans).clip(0, duration_s))


def _counted(truth: Spans, guess: Spans, skipped: Spans) -> tuple[Spans, Spans]:
    """Labels with scored time, and detections that touch one or have their middle in such time."""
    truth = truth[overlap_s(truth, skipped) < truth[:, 1] - truth[:, 0] - EPSILON_S]
    return truth, guess[overlaps(guess, truth) | ~contains(skipped, guess.mean(axis=1))]


def _seconds_by_outcome(
    truth: Spans, guess: Spans, skipped: Spans, duration_s: float
) -> dict[str, float]:
    """Ward's segments: an error is named by how many of its two neighbours are hits."""
    edges = np.unique(np.r_[0, duration_s, truth.ravel(), guess.ravel(), skipped.ravel()])
    edges = edges[np.r_[True, np.diff(edges) > EPSILON_S]]
    middles = (edges[:-1] + edges[1:]) / 2
    quiet, false, missed, hit, outside = range(5)
    labelled, detected = contains(truth, middles), contains(guess, middles)
    states = np.select(
        [contains(skipped, middles), labelled & detected, labelled, detected],
        [outside, hit, missed, false],
        default=quiet,
    )
    starts = np.flatnonzero(np.diff(states, prepend=-1))
    states, lengths = states[starts], np.diff(np.r_[edges[starts], edges[-1]])
    hits = np.r_[0, states == hit, 0]
    hit_neighbours = hits[:-2] + hits[2:]
    seconds = {"hit_s": lengths[states == hit].sum(), "quiet_s": lengths[states == quiet].sum()}
    for state, names in (
        (false, ("insertion_s", "overfill_s", "merge_s")),
        (missed, ("deletion_s", "underfill_s", "fragmentation_s")),
    ):
        for neighbours, name in enumerate(names):
            seconds[name] = lengths[(states == state) & (hit_neighbours == neighbours)].sum()
    return {name: float(value) for name, value in seconds.items()}


def _pairs(first: Spans, second: Spans) -> int:
    """The most one-to-one overlaps. Both are sorted, so pairing from the left finds them."""
    ones, others = first.tolist(), second.tolist()
    pairs = i = j = 0
    while i < len(ones) and j < len(others):
        (onset_s, offset_s), (other_onset_s, other_offset_s) = ones[i], others[j]
        if offset_s <= other_onset_s + EPSILON_S:
            i += 1
        elif other_offset_s <= onset_s + EPSILON_S:
            j += 1
        else:
            pairs, i, j = pairs + 1, i + 1, j + 1
    return pairs
