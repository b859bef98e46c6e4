"""Whether a second of a channel is worth analysing, judged from its words alone."""

from typing import NamedTuple

import numpy as np

from edge_runtime import i2s
from edge_runtime.log.records import USABLE

CHANNEL_FAULTS = ("dead", "stuck", "clipped", "off_skin", "too_noisy", "repeating")
# With these faults a microphone still hears the body, so the shirt is on.
WORN_STATES = frozenset({USABLE, "too_noisy", "clipped"})
# No sound at all, but no step away from the microphone's offset either, as in a file's digital
# silence. It is logged as dead.
SILENT = "silent"
STATIC = "static"  # events at a steady beat, which are logged as repeating

_STRIDE = 47  # Prime, so that mains hum and test tones are sampled at all phases.
_HELD_SAMPLES = 10  # strided, so 10 ms
_CLIPPED_SHARE = 0.01
_OFFSET_RANGE = (0.08 * i2s.MIN_SAMPLE, 0.02 * i2s.MIN_SAMPLE)
# The microphone distorts well before its rails, and this is also a replayed file's full scale.
_OVERLOAD_SWING, _OVERLOAD_SHARE = 0.47 * i2s.MAX_SAMPLE, 0.05
_COMPARED_SAMPLES = 64  # strided, so 63 ms
TAIL_FRAMES = _COMPARED_SAMPLES * _STRIDE
_MIX = 40_503  # Any large odd number folds a few samples into one that seldom recurs.


class Tick(NamedTuple):
    """A second of a stretch, or the shorter rest at its end."""

    start: int
    end: int
    states: list[str]  # by channel

    def mark(self, row: int, fault: str) -> None:
        """The first fault found stands."""
        if self.states[row] == USABLE:
            self.states[row] = fault


def logged_state(state: str) -> str:
    return {SILENT: "dead", STATIC: "repeating"}.get(state, state)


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


def repeating_rows(tail: i2s.Words, words: i2s.Words) -> set[int]:
    """The channels whose `tail`, the last `TAIL_FRAMES` before `words`, comes again in them.

    A microphone's noise never repeats bit for bit, so the card is replaying a buffer. Only every
    `_STRIDE`-th word is searched, for each of the ways in which that stride can fall on the tail.
    """
    needles = tail.reshape(_COMPARED_SAMPLES, _STRIDE, -1)  # [sample, phase, channel]
    samples = words[::_STRIDE].copy()
    places = len(samples) - _COMPARED_SAMPLES + 1
    if places < 1:
        return set()
    # Silence, or a sound that hardly changes, may well come again.
    changes = np.count_nonzero(needles[1:, 0] != needles[:-1, 0], axis=0)
    lively = changes >= _COMPARED_SAMPLES // 4
    needle_keys, keys = _keys(needles, 1)[0], _keys(samples, places)
    wanted = np.zeros(2**16, bool)
    wanted[needle_keys[:, lively]] = True
    starts, rows = np.divmod(np.flatnonzero(wanted.take(keys)), len(lively))
    phases, pairs = np.nonzero((needle_keys[:, rows] == keys[starts, rows]) & lively[rows])
    if not len(pairs):
        return set()
    starts, rows = starts[pairs], rows[pairs]
    found = samples[starts + np.arange(_COMPARED_SAMPLES)[:, None], rows]
    return set(rows[(found == needles[:, phases, rows]).all(axis=0)].tolist())


def _keys(words: i2s.Words, places: int) -> np.ndarray:
    """For each of the first places, 16 bits that depend on the three words from there on."""
    keys = (words[:places] * _MIX + words[1 : places + 1]) * _MIX + words[2 : places + 2]
    return (keys * _MIX).view(np.uint32) >> 16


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
