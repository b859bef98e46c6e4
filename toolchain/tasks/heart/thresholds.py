"""Chooses the thresholds for clips and for people, from grades of people not trained on."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy.special import expit

from edge_runtime.detectors.heart.finding import LOUD, NO_MURMUR, SOFT, site_score
from toolchain.evaluation.heart import sites_by_person
from toolchain.evaluation.heart_clips import Clip

_CANDIDATES = np.linspace(-4, 4, 81)
_BLUR_LOGITS = 0.3  # Decisions are blurred, so that a few clips at the edge make no false peak.
_UAR_SLACK = 0.005
# The promise is 95% of new people. A threshold that fits 95% of these would miss it half the time.
_FITTED_SPECIFICITY = 0.96


def murmur_threshold(labels: np.ndarray, logits: np.ndarray) -> float:
    """The lowest that is about as good as the best, as a false clip alone flags nobody."""
    uars = _blurred_uars(logits[labels == NO_MURMUR], logits[labels != NO_MURMUR])
    good = np.flatnonzero(uars >= uars.max() - _UAR_SLACK)
    return round(float(_CANDIDATES[good[0]]), 1)


def loud_threshold(labels: np.ndarray, logits: np.ndarray) -> float:
    uars = _blurred_uars(logits[labels == SOFT], logits[labels == LOUD])
    return round(float(_CANDIDATES[uars.argmax()]), 1)


def murmur_free_scores(clips: Iterable[Clip]) -> list[float]:
    """The score of the worst site of each person who has no murmur."""
    people = sites_by_person(clips)
    return [max(map(site_score, sites.values())) for has_murmur, sites in people if not has_murmur]


def site_threshold(murmur_free: Sequence[float]) -> float:
    """A score in hundredths that nearly all people without a murmur do not pass."""
    score = max(0.5, float(np.quantile(murmur_free, _FITTED_SPECIFICITY, method="inverted_cdf")))
    return float(np.ceil(round(100 * score, 6)) / 100)


def _blurred_uars(below: np.ndarray, above: np.ndarray) -> np.ndarray:
    false, found = (expit((each - _CANDIDATES[:, None]) / _BLUR_LOGITS) for each in (below, above))
    return (1 - false.mean(axis=1) + found.mean(axis=1)) / 2
