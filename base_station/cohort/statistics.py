"""Medians and their exact intervals. They assume nothing about the shape of the distribution."""

import math
from collections.abc import Sequence
from functools import cache
from itertools import accumulate
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    value: float
    low: float
    high: float
    confidence: float  # below `CONFIDENCE` where there are too few people to reach it


def median_of(values: ArrayLike) -> Estimate:
    """With the sign test's interval."""
    ordered = np.sort(values)
    return _estimate(ordered, [math.comb(len(ordered), k) for k in range(len(ordered) + 1)])


def shift_between(values: Sequence[float], reference: Sequence[float]) -> Estimate:
    """The Hodges-Lehmann difference, with the Mann-Whitney test's interval."""
    differences = np.sort(np.subtract.outer(values, reference), axis=None)
    return _estimate(differences, _rank_sum_counts(len(values), len(reference)))


def _estimate(ordered: np.ndarray, counts: Sequence[int]) -> Estimate:
    """`counts[k]` is the number of equally likely cases in which k values lie below the truth."""
    total = sum(counts)
    confidences = [1 - 2 * below / total for below in accumulate(counts)]
    dropped = max(sum(each >= CONFIDENCE for each in confidences) - 1, 0)
    low, high = ordered[[dropped, -1 - dropped]].tolist()
    return Estimate(float(np.median(ordered)), low, high, confidences[dropped])


@cache
def _rank_sum_counts(first: int, second: int) -> list[int]:
    """The coefficients of the Gaussian binomial, which count the orders with each value of U."""
    counts = [1] + [0] * (first * second)
    for n in range(1, first + 1):
        for u in range(len(counts) - 1, second + n - 1, -1):
            counts[u] -= counts[u - second - n]
        for u in range(n, len(counts)):
            counts[u] += counts[u - n]
    return counts
