"""Chooses the thresholds for clips and for people, from grades of people not trained on."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit

from edge_runtime.detectors.heart.finding import MIN_CLIPS, murmur_share
from toolchain.evaluation.heart import Clip, counts_by_person

# The promise is 95% of new people. A threshold that fits 95% of these would miss it half the time.
_FITTED_SPECIFICITY = 0.975
_BLUR_LOGITS = 0.4


def clip_thresholds(grades: np.ndarray, logits: np.ndarray) -> tuple[float, float]:
    """The murmur and loud logits with the best mean of the two- and three-class UAR.

    Decisions are blurred, so that a few clips at the edge cannot make a false peak.
    """
    candidates = np.linspace(-4, 4, 81)
    murmur, loud = expit((logits.T[:, None] - candidates[:, None]) / _BLUR_LOGITS)
    none, soft, strong = (grades == grade for grade in range(3))
    specificity = 1 - murmur[:, none].mean(axis=1, keepdims=True)
    two = (specificity + murmur[:, ~none].mean(axis=1, keepdims=True)) / 2
    soft_recall = murmur[:, soft] @ (1 - loud[:, soft]).T / soft.sum()
    loud_recall = murmur[:, strong] @ loud[:, strong].T / strong.sum()
    three = (specificity + soft_recall + loud_recall) / 3
    best = np.unravel_index(np.argmax(two + three), three.shape)
    return round(float(candidates[best[0]]), 1), round(float(candidates[best[1]]), 1)


def person_shares(clips: Iterable[Clip]) -> tuple[list[float], list[float]]:
    """The share of murmur clips for each person without a murmur, and for each with one."""
    shares: tuple[list[float], list[float]] = [], []
    for has_murmur, counts in counts_by_person(clips):
        share, clear = murmur_share(counts)
        if share is not None and clear >= MIN_CLIPS:
            shares[has_murmur].append(share)
    return shares


def person_threshold(murmur_free_shares: Sequence[float]) -> float:
    """A whole percentage that nearly all people without a murmur do not pass."""
    share = np.quantile(murmur_free_shares, _FITTED_SPECIFICITY, method="inverted_cdf")
    return float(np.ceil(round(100 * share, 6)) / 100)
