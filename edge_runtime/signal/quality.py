"""Whether a second of a channel is worth analysing, judged from its words alone."""

import numpy as np

from edge_runtime import i2s
from edge_runtime.log.records import USABLE

CHANNEL_FAULTS = ("dead", "stuck", "clipped", "off_skin", "too_noisy")
# No sound at all, but no step away from the microphone's offset either, as in a file's digital
# silence. It is logged as dead.
SILENT = "silent"

_STRIDE = 47  # Prime, so that mains hum and test tones are sampled at all phases.
_HELD_SAMPLES = 10  # strided, so 10 ms
_CLIPPED_SHARE = 0.01
_OFFSET_RANGE = (0.08 * i2s.MIN_SAMPLE, 0.02 * i2s.MIN_SAMPLE)
# The microphone distorts well before its rails, and this is also a replayed file's full scale.
_OVERLOAD_SWING, _OVERLOAD_SHARE = 0.47 * i2s.MAX_SAMPLE, 0.05


def channel_states(words: i2s.Words, *, judge_levels: bool = False) -> list[str]:
    """A state for each channel of [frames, channels]."""
    samples = np.ascontiguousarray(words[::_STRIDE].T)
    samples >>= i2s.UNUSED_BITS
    ranges = zip(samples.min(axis=1).tolist(), samples.max(axis=1).tolist(), strict=True)
    # Ordinary sound stays on one side of zero, around the offset, and needs no closer look.
    return [
        USABLE
        if -_OVERLOAD_SWING < low < high < -1
        else _state(samples[row], words[:, row], low, high, judge_levels)
        for row, (low, high) in enumerate(ranges)
    ]


def _state(samples: np.ndarray, words: np.ndarray, low: int, high: int, judge_levels: bool) -> str:
    if low == high and not np.ptp(words >> i2s.UNUSED_BITS):
        if _OFFSET_RANGE[0] < low < _OFFSET_RANGE[1]:
            return SILENT
        return "stuck" if low else "dead"
    # A data line that is cut rests low or high, even if only for a part of the second.
    for level, state in ((0, "dead"), (-1, "stuck")):
        if bytes([True]) * _HELD_SAMPLES in (samples == level).tobytes():
            return state
    if max(high, -low) >= i2s.MAX_SAMPLE and _share(samples, i2s.MAX_SAMPLE) >= _CLIPPED_SHARE:
        return "clipped"
    if judge_levels and high - low > _OVERLOAD_SWING:
        centred = samples - np.mean(_OFFSET_RANGE)
        if _share(centred, _OVERLOAD_SWING) >= _OVERLOAD_SHARE:
            return "clipped"
    return USABLE


def _share(samples: np.ndarray, magnitude: float) -> float:
    return np.count_nonzero(np.abs(samples) >= magnitude) / len(samples)
