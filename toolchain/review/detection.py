"""One pass over each recording: its events, the model's scores, and its overview.

The events come from the belt's own pipeline, with the least score and prominence taken away, so
that raising them again gives exactly the events of `replay`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soxr
from numpy.lib.stride_tricks import sliding_window_view

from edge_runtime import i2s
from edge_runtime.bundle import Bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.pipeline import Assignment, listen
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import ChannelRecording, FileRecording
from edge_runtime.spans import from_frames, merged
from toolchain.review.background import Send
from toolchain.review.candidates import CANDIDATE
from toolchain.review.overview import CELL_S, as_bytes
from toolchain.review.target import Target
from toolchain.spectrogram import BANDS, HOP_S, band_levels_db, frame_samples, shown_rate_hz

_REPORT_EVERY_S = 30
_NEAR_MISS_SHARE = 0.2  # of the frame threshold
_KEPT_FRAMES = 1000  # behind those that were reported, for sounds that reach back
_ROUNDING = 0.0051  # of a logged score


class Found(NamedTuple):
    """What is new in one recording."""

    sound: int
    until_s: float  # infinite once it is done
    candidates: np.ndarray
    levels: np.ndarray  # [cells, channels, bands]
    scores: np.ndarray  # [frames, channels]


class Failed(NamedTuple):
    sound: int
    cause: str


class _Candidate(NamedTuple):
    """The fields of `CANDIDATE` that detection knows."""

    channel: int
    onset_s: float
    offset_s: float
    score: float
    prominence_db: float = math.nan
    kind: int = 0
    loggable: bool = False


def detect(model: str, files: Sequence[tuple[Path, tuple[int, ...]]], send: Send) -> None:
    target = Target.of(model)
    bundle = _without_limits(target)
    for sound, (path, channels) in enumerate(files):
        try:
            for found in _Pass(bundle, target.spec, FileRecording(path), channels).run(sound):
                send(found)
        except SomasoundError as error:
            send(Failed(sound, str(error)))


def _without_limits(target: Target) -> Bundle:
    if target.spec is None:
        return target.bundle
    about = target.bundle.description
    settings = about.settings | {"min_score": 0.0, "min_prominence_db": None}
    return replace(target.bundle, description=about.model_copy(update={"settings": settings}))


class _Scores:
    """The latest frame scores, as [channels, frames] from frame `first`."""

    def __init__(self, spec: SpotterSpec, channels: int) -> None:
        self._spec = spec
        self._held: Floats = np.empty((channels, 0), np.float32)
        self._first = 0
        self._lead_s = float(spec.spectrum.cell_start_sample(0)) / i2s.RATE_HZ
        self._reported = self._searched = 0

    @property
    def frames(self) -> int:
        return self._first + self._held.shape[1]

    @property
    def until_s(self) -> float:
        return self._lead_s + self.frames * self._spec.spectrum.hop_s

    def add(self, scores: Floats) -> None:
        self._held = np.hstack([self._held, scores])

    def take_new(self) -> Floats:
        forgotten = max(0, self._reported - self._first - _KEPT_FRAMES)
        self._held, self._first = self._held[:, forgotten:], self._first + forgotten
        new, self._reported = self._held[:, self._reported - self._first :], self.frames
        return new

    def exact(self, event: Event) -> float:
        """A logged score is rounded, and could land on the wrong side of a least score."""
        start, end = (
            round((sample / i2s.RATE_HZ - self._lead_s) / self._spec.spectrum.hop_s) - self._first
            for sample in (event.start_sample, event.end_sample)
        )
        best = float(self._held[event.channel - 1, max(0, start) : max(0, end)].max(initial=0))
        return best if abs(best - event.score) < _ROUNDING else event.score

    def near_misses(self, *, ended: bool) -> Iterator[tuple[int, float, float, float]]:
        """Row, onset, offset and score of each new rise that stays under the frame threshold."""
        spec, hop_s = self._spec, self._spec.spectrum.hop_s
        since, until = self._searched, self.frames - (0 if ended else _KEPT_FRAMES // 2)
        self._searched = max(since, until)
        for row, scores in enumerate(self._held):
            rises = from_frames(scores >= _NEAR_MISS_SHARE * spec.threshold, 1)
            for start, end in merged(rises, spec.min_gap_frames).astype(int).tolist():
                best = float(scores[start:end].max())
                if since <= self._first + start < until and best < np.float32(spec.threshold):
                    onset_s = self._lead_s + (self._first + start) * hop_s
                    yield row, onset_s, onset_s + (end - start) * hop_s, best


class _Overviewed:
    """A recording that works out its band levels while it is being played."""

    def __init__(self, whole: FileRecording, channels: Sequence[int]) -> None:
        self._recording = ChannelRecording(whole, channels)
        self.rate_hz, self.channels = whole.rate_hz, len(channels)
        self.holds_i2s_words = whole.holds_i2s_words
        self._shown_hz = shown_rate_hz(whole)
        self._resampler = soxr.ResampleStream(self.rate_hz, self._shown_hz, self.channels)
        self._pieces: list[Floats] = []
        self._offsets: Floats | None = None

    def blocks(self) -> Iterator[Floats]:
        for block in self._recording.blocks():
            if self._offsets is None:
                self._offsets = block[:1].copy()
                lead = (frame_samples(self._shown_hz) - round(HOP_S * self._shown_hz)) // 2
                self._pieces.append(np.zeros((lead, self.channels), np.float32))
            self._pieces.append(self._resampler.resample_chunk(block - self._offsets))
            yield block

    def take_levels(self, *, ended: bool) -> np.ndarray:
        length, hop = frame_samples(self._shown_hz), round(HOP_S * self._shown_hz)
        per_cell = round(CELL_S / HOP_S)
        if ended:
            self._pieces.append(self._resampler.resample_chunk(self._pieces[0][:0], last=True))
        audio = np.concatenate(self._pieces)
        if ended:
            audio = np.pad(audio, ((0, length + per_cell * hop), (0, 0)), "edge")
        cells = max(0, len(audio) - length) // (per_cell * hop)
        self._pieces = [audio[cells * per_cell * hop :]]
        levels = np.empty((cells, self.channels, BANDS), np.uint8)
        for row in range(self.channels if cells else 0):
            frames = sliding_window_view(np.diff(audio[:, row]), length)[::hop][: cells * per_cell]
            levels_db = band_levels_db(frames, self._shown_hz).reshape(cells, per_cell, BANDS)
            levels[:, row] = as_bytes(levels_db.max(axis=1))
        return levels


class _Pass:
    def __init__(
        self,
        bundle: Bundle,
        spec: SpotterSpec | None,
        recording: FileRecording,
        channels: tuple[int, ...],
    ) -> None:
        self._bundle, self._channels, self._duration_s = bundle, channels, recording.duration_s
        self._recording = _Overviewed(recording, channels)
        self._scores = _Scores(spec, len(channels)) if spec else None
        self._events: list[Event] = []

    def run(self, sound: int) -> Iterator[Found]:
        channels = tuple(range(1, len(self._channels) + 1))
        job = Assignment(self._bundle, channels, self._scores.add if self._scores else None)
        heard_s = reported_s = 0.0
        for batch in listen(EmulatedSource(self._recording), [job]):
            for record in batch:
                if isinstance(record, Event):
                    self._events.append(record)
                else:
                    heard_s = record.end_sample / i2s.RATE_HZ
            if heard_s >= reported_s + _REPORT_EVERY_S:
                yield self._found(sound, reported_s := heard_s)
        yield self._found(sound, math.inf)

    def _found(self, sound: int, until_s: float) -> Found:
        ended, scores = math.isinf(until_s), self._scores
        frames: Floats = np.empty((len(self._channels), 0), np.float32)
        if scores:
            frames = scores.take_new()
            until_s = until_s if ended else min(until_s, scores.until_s)
        due = [event for event in self._events if event.end_sample <= until_s * i2s.RATE_HZ]
        self._events = [event for event in self._events if event.end_sample > until_s * i2s.RATE_HZ]
        kinds = self._bundle.description.kinds
        rows = [
            _Candidate(
                channel=self._channels[event.channel - 1],
                onset_s=event.start_sample / i2s.RATE_HZ,
                offset_s=event.end_sample / i2s.RATE_HZ,
                score=scores.exact(event) if scores else event.score,
                prominence_db=math.nan if event.prominence_db is None else event.prominence_db,
                kind=kinds.index(event.kind),
                loggable=True,
            )
            for event in due
            if event.kind in kinds
        ]
        rows += [
            _Candidate(self._channels[row], onset_s, min(offset_s, self._duration_s), best)
            for row, onset_s, offset_s, best in (scores.near_misses(ended=ended) if scores else ())
        ]
        candidates = np.zeros(len(rows), CANDIDATE)
        candidates[list(_Candidate._fields)] = rows
        candidates["sound"] = sound
        levels = self._recording.take_levels(ended=ended)
        return Found(
            sound, until_s, candidates, levels, (frames.T.clip(0, 1) * 255).astype(np.uint8)
        )
