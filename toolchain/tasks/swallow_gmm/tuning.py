"""Settles the wavelet detector's values, which the paper does not give, on training data."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pywt

from edge_runtime.detectors.lfcc_gmm.classifier import FALSE_ALARM
from edge_runtime.detectors.lfcc_gmm.wavelet import WaveletSpec
from edge_runtime.spans import overlap_s
from toolchain.evaluation.swallow.examples import Example, spans_of
from toolchain.evaluation.swallow.segments import detected_segments, seconds

_FALSE_ALARM_COST = 0.1  # A classifier can mend a false alarm, but not a miss.
_SHORTEST_LIMIT_S, _LONGEST_LIMIT_S = 1.8, 3.0


def symlet(order: int) -> tuple[float, ...]:
    return tuple(pywt.Wavelet(f"sym{order}").rec_lo)


_CHOICES: dict[str, Sequence[Any]] = {
    "range_db": (15, 18, 21, 25),
    "edge_floors": (6, 8, 12, 16),
    "hop_samples": (64, 128, 256),
    "alpha": (2, 4, 8, 16),
    "epsilon": (0.5, 1, 2, 4),
    "scaling_filter": [symlet(order) for order in (4, 6, 8)],
}


def tune_wavelet(examples: Sequence[Example], kinds: Collection[str]) -> WaveletSpec:
    """Try each value in turn, for segments that fit the swallows with few false alarms."""
    lengths_s = np.concatenate([np.diff(spans_of(each.labels, kinds, *kinds)) for each in examples])
    longest_s = np.clip(1.3 * np.quantile(lengths_s, 0.99), _SHORTEST_LIMIT_S, _LONGEST_LIMIT_S)
    spec = WaveletSpec(
        **{name: values[1] for name, values in _CHOICES.items()},
        merge_gap_s=0.4,  # Real swallows hold pauses of 0.25 s, and clicks come soon after them.
        whitened=True,
        max_swallow_s=round(longest_s, 2),
    )
    for name, values in _CHOICES.items():
        tries = [spec.model_copy(update={name: value}) for value in values]
        spec = max(tries, key=lambda each: sum(_fit(each, example, kinds) for example in examples))
    return spec


def _fit(spec: WaveletSpec, example: Example, kinds: Collection[str]) -> float:
    detected = [
        each for each in detected_segments(spec, example, kinds) if not each.segment.too_long
    ]
    found = seconds([each.segment for each in detected])
    fit = -_FALSE_ALARM_COST * sum(each.truth == FALSE_ALARM for each in detected)
    for swallow in spans_of(example.labels, kinds, *kinds):
        shared_s = overlap_s(found, swallow[None])
        either_s = np.diff(found)[:, 0] + np.diff(swallow) - shared_s
        fit += np.sqrt(shared_s / either_s).max(initial=0)
    return float(fit)
