"""What to review next."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.spans import Spans, as_spans, overlap_s
from toolchain.review.candidates import Verdict, draws, passing
from toolchain.review.sounds import Sound
from toolchain.review.target import Limits

_COVERED_BUT_S = 0.002  # Label editors round times.


class Stretch(NamedTuple):
    sound: int
    channel: int
    onset_s: float
    offset_s: float


class Stretches:
    """Every channel, cut into stretches that are put in a random order."""

    def __init__(self, sounds: Sequence[Sound], length_s: float) -> None:
        parts = []
        for index, sound in enumerate(sounds):
            grid = np.meshgrid(sound.channels, np.arange(0, sound.duration_s - 0.01, length_s))
            channels, onsets_s = (each.ravel() for each in grid)
            offsets_s = np.minimum(onsets_s + length_s, sound.duration_s)
            # Their own numbers, since an event may start where a stretch does.
            order = draws(sound, channels + 8, onsets_s)
            columns = [np.full(len(order), index), channels, onsets_s, offsets_s, order]
            parts.append(np.column_stack(columns))
        rows = np.vstack(parts)
        self._rows = rows[rows[:, -1].argsort(), :-1]

    def in_order(
        self, analysed_s: np.ndarray, reviewed: Callable[[int, int], Spans]
    ) -> Iterator[tuple[Stretch, bool]]:
        """Those that the model has heard, and whether each was labelled whole."""
        heard = self._rows[:, 3] <= analysed_s[self._rows[:, 0].astype(int)]
        for sound, channel, onset_s, offset_s in self._rows[heard]:
            stretch = Stretch(int(sound), int(channel), float(onset_s), float(offset_s))
            marked = reviewed(stretch.sound, stretch.channel)
            covered_s = overlap_s(as_spans([onset_s, offset_s]), marked)[0]
            yield stretch, covered_s >= offset_s - onset_s - _COVERED_BUT_S


def at_random(rows: np.ndarray, limits: Limits, count: int) -> np.ndarray:
    return _lowest(rows, rows["draw"], passing(rows, limits), count)


def least_sure(rows: np.ndarray, limits: Limits, count: int) -> np.ndarray:
    """Scores on both sides of the least score. The draw keeps them from all being the same one."""

    def log_odds(score: np.ndarray) -> np.ndarray:
        score = score.clip(0.01, 0.99)
        return np.log(score / (1 - score))

    distance = np.abs(log_odds(rows["score"]) - log_odds(np.array(limits.min_score or 0.5)))
    too_faint = rows["prominence_db"] < limits.min_prominence_db
    return _lowest(rows, distance + rows["draw"], ~too_faint, count)


def most_like(rows: np.ndarray, fingerprint: np.ndarray, count: int) -> np.ndarray:
    """Near misses too, since those are where the sounds that the model misses are found."""
    differences = rows["fingerprint"] - fingerprint.astype(np.float32)
    distance = np.einsum("ij,ij->i", differences, differences)
    return _lowest(rows, distance, np.ones(len(rows), bool), count)


def in_time_order(
    rows: np.ndarray, limits: Limits, sound: int, time_s: float, count: int
) -> np.ndarray:
    """From this moment of this recording on."""
    later = (rows["sound"] > sound) | ((rows["sound"] == sound) & (rows["onset_s"] >= time_s))
    moments = rows["sound"] * 1e8 + rows["onset_s"]
    return _lowest(rows, moments, later & passing(rows, limits), count)


def _lowest(rows: np.ndarray, keys: np.ndarray, wanted: np.ndarray, count: int) -> np.ndarray:
    (undecided,) = (wanted & (rows["verdict"] == Verdict.OPEN)).nonzero()
    if len(undecided) > count:
        undecided = undecided[keys[undecided].argpartition(count)[:count]]
    return rows[undecided[keys[undecided].argsort()]]
