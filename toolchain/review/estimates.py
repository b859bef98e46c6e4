"""Precision and recall with intervals, from the random samples alone.

Events and stretches each have one fixed random order. The sample is the start of that order, up
to the first that nobody has judged. Whatever was reviewed for another reason stays out of it, so
a reviewer's choices cannot bias a figure.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.spans import EPSILON_S, Spans, contains
from toolchain.review.candidates import Verdict, passing
from toolchain.review.queues import Stretch
from toolchain.review.target import Limits

_Z = 1.96  # for 95%
_MIN_EVENTS, _MIN_STRETCHES = 10, 5  # Fewer give no figure.
_LARGEST_SAMPLE = 20_000


class Estimate(NamedTuple):
    hits: int
    total: int
    share: float | None = None
    low: float | None = None
    high: float | None = None


class EventSample:
    def __init__(self, rows: np.ndarray) -> None:
        (first,) = rows["loggable"].nonzero()
        if len(first) > _LARGEST_SAMPLE:
            first = first[rows["draw"][first].argpartition(_LARGEST_SAMPLE)[:_LARGEST_SAMPLE]]
        self._rows = rows[first[rows["draw"][first].argsort()]]

    def verdicts(self, limits: Limits) -> np.ndarray:
        verdicts = self._rows["verdict"][passing(self._rows, limits)]
        (still_open,) = (verdicts == Verdict.OPEN).nonzero()
        return verdicts[: still_open[0]] if len(still_open) else verdicts

    def precision(self, limits: Limits) -> Estimate:
        """Of the events that someone was sure about, the share that is true."""
        counts = np.bincount(self.verdicts(limits), minlength=len(Verdict)).tolist()
        hits, total = counts[Verdict.TRUE], counts[Verdict.TRUE] + counts[Verdict.FALSE]
        if total < _MIN_EVENTS:
            return Estimate(hits, total)
        return _wilson(hits, total, effective_size=total)


class StretchSample:
    """A label belongs to the stretch that holds its middle."""

    def __init__(
        self, stretches: Sequence[Stretch], truth: Callable[[int, int], Spans], rows: np.ndarray
    ) -> None:
        self.count = len(stretches)
        true = rows[rows["verdict"] == Verdict.TRUE]
        by_channel = defaultdict(list)
        for stretch in stretches:
            by_channel[stretch.sound, stretch.channel].append((stretch.onset_s, stretch.offset_s))
        self._stretch_of_label: list[int] = []
        pairs: list[tuple[int, int]] = []  # of a label, and a row of `true` that overlaps it
        done = 0
        for (sound, channel), own in by_channel.items():
            spans, labels = np.array(sorted(own)), truth(sound, channel)
            labels = labels[contains(spans, labels.mean(axis=1))]
            (near,) = ((true["sound"] == sound) & (true["channel"] == channel)).nonzero()
            firsts = np.searchsorted(labels[:, 1], true["onset_s"][near] + EPSILON_S)
            ends = np.searchsorted(labels[:, 0], true["offset_s"][near] - EPSILON_S)
            pairs += [
                (len(self._stretch_of_label) + label, row)
                for row, first, end in zip(near, firsts, ends, strict=True)
                for label in range(first, end)
            ]
            owners = np.searchsorted(spans[:, 0], labels.mean(axis=1), "right") - 1
            self._stretch_of_label += (done + owners).tolist()
            done += len(spans)
        self._paired_labels, paired_rows = np.array(pairs, int).reshape(-1, 2).T
        self._paired_rows = true[paired_rows]

    def recall(self, limits: Limits) -> Estimate:
        """The share of labels that an event overlaps."""
        owners = np.array(self._stretch_of_label, int)
        found_labels = np.unique(self._paired_labels[passing(self._paired_rows, limits)])
        labelled = np.bincount(owners, minlength=self.count)
        found = np.bincount(owners[found_labels], minlength=self.count)
        hits, total = len(found_labels), len(owners)
        with_labels = np.count_nonzero(labelled)
        if with_labels < _MIN_STRETCHES:
            return Estimate(hits, total)
        # Sounds of one stretch are found or missed together, which makes the sample count for less.
        share = hits / total
        variance = np.square(found - share * labelled).sum() / total**2
        variance *= with_labels / (with_labels - 1)
        if variance <= 1e-12:
            return _wilson(hits, total, effective_size=with_labels)
        return _wilson(hits, total, effective_size=min(total, share * (1 - share) / variance))


def _wilson(hits: int, total: int, effective_size: float) -> Estimate:
    """Wilson's score interval."""
    share, shrinkage = hits / total, _Z**2 / effective_size
    middle = (share + shrinkage / 2) / (1 + shrinkage)
    half = math.sqrt(shrinkage * share * (1 - share) + shrinkage**2 / 4) / (1 + shrinkage)
    return Estimate(hits, total, share, low=max(0.0, middle - half), high=min(1.0, middle + half))
