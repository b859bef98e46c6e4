"""Every event and near miss, with the verdict that the labels give it."""

import hashlib
from enum import IntEnum

import numpy as np

from edge_runtime.spans import Spans, contains
from toolchain.review.labels import ChannelLabels
from toolchain.review.overview import CELL_S, Pyramid, as_db
from toolchain.review.sounds import Sound
from toolchain.review.target import Limits, Target
from toolchain.scoring.events import overlaps
from toolchain.spectrogram import floor_db

_PRINT_BANDS = 12
_FLOOR_CONTEXT_S = 5
_DB_PER_DOUBLED_LENGTH = 8  # how much length weighs in a fingerprint
CANDIDATE = np.dtype(
    [
        ("onset_s", "f8"),
        ("offset_s", "f8"),
        ("draw", "f8"),  # its place in the random order, from 0 to 1
        ("sound", "i4"),
        ("score", "f4"),
        ("prominence_db", "f4"),  # NaN where it has none
        ("channel", "u1"),
        ("kind", "u1"),
        ("loggable", "?"),  # False for a rise under the frame threshold, which no limits let pass
        ("verdict", "u1"),
        ("fingerprint", "i1", _PRINT_BANDS + 1),
    ],
    align=True,
)


class Verdict(IntEnum):
    OPEN = 0
    TRUE = 1
    FALSE = 2
    UNSURE = 3


class Candidates:
    """Recordings arrive one after the other, so each one's rows lie together."""

    def __init__(self) -> None:
        self._rows, self._count = np.zeros(1024, CANDIDATE), 0
        self._ranges: dict[int, slice] = {}

    @property
    def all(self) -> np.ndarray:
        return self._rows[: self._count]

    def of(self, sound: int) -> np.ndarray:
        return self._rows[self._ranges.get(sound, slice(0))]

    def append(self, sound: int, rows: np.ndarray) -> None:
        end = self._count + len(rows)
        if end > len(self._rows):
            grown = np.zeros(2 * end, CANDIDATE)
            grown[: self._count] = self.all
            self._rows = grown
        self._rows[self._count : end] = rows
        first = self._ranges[sound].start if sound in self._ranges else self._count
        self._ranges[sound], self._count = slice(first, end), end


def spans_of(rows: np.ndarray) -> Spans:
    return np.column_stack([rows["onset_s"], rows["offset_s"]])


def passing(rows: np.ndarray, limits: Limits) -> np.ndarray:
    """Which would be logged with these limits."""
    too_faint = rows["prominence_db"] < limits.min_prominence_db
    return rows["loggable"] & (rows["score"] >= limits.min_score) & ~too_faint


def judge(rows: np.ndarray, channel: int, labels: ChannelLabels, target: Target) -> None:
    """Set the verdicts of one recording's rows on a channel, by the rules that `evaluate` has."""
    (own,) = (rows["channel"] == channel).nonzero()
    spans = spans_of(rows)[own]
    reviewed = contains(labels.reviewed, (spans[:, 0] + spans[:, 1]) / 2)
    verdicts = np.where(reviewed, Verdict.FALSE, Verdict.OPEN)
    for index, kind in enumerate(target.kinds):
        of_kind, names = rows["kind"][own] == index, target.labels_for(kind)
        verdicts[of_kind & overlaps(spans, labels.truth(names, tentative=True))] = Verdict.UNSURE
        verdicts[of_kind & overlaps(spans, labels.truth(names))] = Verdict.TRUE
    rows["verdict"][own] = verdicts


def draws(sound: Sound, channels: np.ndarray, times_s: np.ndarray) -> np.ndarray:
    """Numbers from 0 to 1 that are as good as random, and the same whenever it is opened."""
    named = f"{sound.path.parent.name}/{sound.path.name}".encode()
    seed = np.frombuffer(hashlib.sha256(named).digest(), np.uint64)[0]
    keys = (times_s * 1000).round().astype(np.uint64) * np.uint64(16) + channels.astype(np.uint64)
    bits = keys * np.uint64(0x9E3779B97F4A7C15) + seed  # SplitMix64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        bits = (bits ^ (bits >> np.uint64(shift))) * np.uint64(factor)
    return (bits ^ (bits >> np.uint64(31))) / 2.0**64


def fingerprints(levels: Pyramid, rows: np.ndarray, spans: Spans) -> np.ndarray:
    """Each sound's peak over the floor in a dozen bands, and its length. `rows` are channels'."""
    prints = np.zeros((len(spans), _PRINT_BANDS + 1))
    cells, first = levels.cells(spans.min() - _FLOOR_CONTEXT_S, spans.max() + _FLOOR_CONTEXT_S)
    if len(cells):
        levels_db = as_db(cells.swapaxes(0, 1))
        over_floor = (levels_db - floor_db(levels_db)).reshape(
            *levels_db.shape[:2], _PRINT_BANDS, -1
        )
        over_floor = over_floor.mean(axis=-1)
        edges = ((spans / CELL_S).astype(int) - first).clip(0, len(cells) - 1)
        for index, (row, (start, last)) in enumerate(zip(rows, edges.tolist(), strict=True)):
            prints[index, :-1] = over_floor[row, start : last + 1].max(axis=0)
    prints[:, -1] = _DB_PER_DOUBLED_LENGTH * np.log2(np.maximum(spans[:, 1] - spans[:, 0], 0.01))
    return prints.clip(-127, 127).astype(np.int8)
