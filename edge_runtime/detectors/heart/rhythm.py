"""Beats and their rate, from each frame's probability of being S1 or S2."""

from typing import NamedTuple

import numpy as np

from edge_runtime.i2s import Floats

MIN_BPM, MAX_BPM = 28, 250
_SOUND_FROM = 0.4
_MAX_HOLE_FRAMES = 1
_TOLERANCE = 0.35  # of the usual interval; further off, a beat was missed or invented


class Rhythm(NamedTuple):
    beats: int
    rate_bpm: float


def find_rhythm(s1: Floats, s2: Floats, hop_s: float) -> Rhythm | None:
    """None if no sound comes twice at a heart's pace."""
    sounds = [_middles(s1), _middles(s2)]
    intervals_s = np.concatenate([np.diff(each) for each in sounds]) * hop_s
    intervals_s = intervals_s[(intervals_s >= 60 / MAX_BPM) & (intervals_s <= 60 / MIN_BPM)]
    if not len(intervals_s):
        return None
    usual_s = np.sort(intervals_s)[len(intervals_s) // 2]
    regular = intervals_s[np.abs(intervals_s / usual_s - 1) <= _TOLERANCE]
    return Rhythm(min(map(len, sounds)), float(60 / regular.mean()))


def _middles(probability: Floats) -> np.ndarray:
    """Each sound's centre of weight, which is finer than a frame."""
    inside = np.flatnonzero(probability > _SOUND_FROM)
    if not len(inside):
        return np.empty(0)
    firsts = np.flatnonzero(np.diff(inside, prepend=-np.inf) > _MAX_HOLE_FRAMES + 1)
    weight = probability[inside] - _SOUND_FROM
    return np.add.reduceat(weight * inside, firsts) / np.add.reduceat(weight, firsts)
