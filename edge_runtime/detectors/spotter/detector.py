"""Spots events with a network that scores every frame of a window."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec, Window
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event, is_prominent
from edge_runtime.network import Runner
from edge_runtime.signal.features import prominence_db
from edge_runtime.signal.spectrum import Windows

_CLEARLY_OVER_FLOOR = 60  # 18 dB, which noise alone hardly reaches
_SHARED_SETTINGS = ("spectrum", "scaling", "window_frames", "margin_frames")

# Is given each window's new frame scores, as [channels, frames].
OnScores = Callable[[Floats], None]


class _Spans(NamedTuple):
    """Runs of event frames, as parallel arrays."""

    row: np.ndarray
    start: np.ndarray
    end: np.ndarray
    score: np.ndarray
    power: np.ndarray  # the highest in each band

    def after(self, earlier: "_Spans") -> "_Spans":
        both = _Spans(*map(np.concatenate, zip(earlier, self, strict=True)))
        return both.take(both.row.argsort(kind="stable"))

    def merged(self, min_gap_frames: int) -> "_Spans":
        """They must be in order of row, then of time."""
        opens = np.ones(len(self.row), bool)
        opens[1:] = (self.start[1:] - self.end[:-1] >= min_gap_frames) | (
            self.row[1:] != self.row[:-1]
        )
        (first,) = opens.nonzero()
        highest = (np.maximum.reduceat(part, first) for part in (self.end, self.score, self.power))
        return _Spans(self.row[first], self.start[first], *highest)

    def take(self, which: np.ndarray) -> "_Spans":
        return _Spans(*(part[which] for part in self))


class Spotter:
    """`network` may be any function from features to output, so float models run here too."""

    def __init__(
        self, spec: SpotterSpec, network: Runner, channels: Sequence[int], kind: str, model_id: str
    ) -> None:
        self.audio, self.channels = spec.spectrum.audio, tuple(channels)
        self._spec = spec
        self._models = [_Model(spec, network, channels, kind, model_id)]
        self._windows = Windows(spec.spectrum, len(channels))
        self._decided = 0  # frames

    @property
    def analysed_samples(self) -> int:
        return self._decided * self._spec.spectrum.hop_samples * self.audio.factor

    def show_scores(self, on_scores: OnScores | None) -> None:
        self._models[0].on_scores = on_scores

    def take_over(self, other: "Spotter") -> bool:
        """Run `other`'s network too, if it wants the same spectrum. Call this before any `feed`.

        `channels` then holds those of both.
        """
        same_spectrum = all(
            getattr(other._spec, setting) == getattr(self._spec, setting)
            for setting in _SHARED_SETTINGS
        )
        if same_spectrum:
            self._models += other._models
            self.channels = tuple(sorted({*self.channels, *other.channels}))
            self._windows = Windows(self._spec.spectrum, len(self.channels))
        return same_spectrum

    def feed(self, audio: Floats) -> list[Event]:
        self._windows.feed(audio)
        return self._due_events(ended=False)

    def finish(self) -> list[Event]:
        self._windows.end()
        return self._due_events(ended=True)

    def _due_events(self, *, ended: bool) -> list[Event]:
        spec, events = self._spec, []
        for window in spec.windows(self._decided, self._windows.frames, ended=ended):
            power = self._windows.at(window.start, spec.window_frames)
            floor = spec.scaling.floor_of(power)
            for model in self._models:
                rows = [self.channels.index(channel) for channel in model.channels]
                events += model.decide(window, power[rows], floor[rows])
            self._decided = window.start + window.fresh.stop
        return events


class _Model:
    """One network, and its rules for events."""

    def __init__(
        self, spec: SpotterSpec, network: Runner, channels: Sequence[int], kind: str, model_id: str
    ) -> None:
        self._spec, self._network, self.channels = spec, network, channels
        self.on_scores: OnScores | None = None
        self._kind, self._model_id = kind, model_id
        self._open: _Spans | None = None  # events that the next window may continue

    def decide(self, window: Window, power: Floats, floor: Floats) -> list[Event]:
        """All channels take each step together, since a NumPy call costs more than its sums."""
        spec, (start, fresh, last) = self._spec, window
        scores = spec.window_scores(self._network, power, floor)
        if self.on_scores:
            self.on_scores(scores[:, fresh])
        rows, frames = spec.event_frames(scores)[:, fresh].nonzero()
        frames += fresh.start
        if not len(rows) and self._open is None:
            return []

        # Frames overlap, so a click is often loudest in the frame before its first.
        loudest = np.maximum(power[rows, frames], power[rows, np.maximum(frames - 1, 0)])
        spans = _Spans(rows, frames + start, frames + (start + 1), scores[rows, frames], loudest)
        min_gap = spec.min_gap_frames
        spans = (spans.after(self._open) if self._open else spans).merged(min_gap)
        ended = last | (start + fresh.stop - spans.end >= min_gap)
        self._open = None if ended.all() else spans.take(~ended)
        logged = ended & spec.worth_logging(spans.end - spans.start, spans.score)
        return self._events(spans.take(logged), floor)

    def _events(self, spans: _Spans, floor: Floats) -> list[Event]:
        spectrum = self._spec.spectrum
        # Level and pitch come from the bands where the event stands out, not from the rumble.
        over_floor = spans.power / floor[spans.row]
        needed = np.minimum(over_floor.max(axis=1, keepdims=True) / 2, _CLEARLY_OVER_FLOOR)
        own_power = spans.power * (over_floor >= needed)
        columns = zip(
            spans.row.tolist(),
            spectrum.cell_start_sample(spans.start).tolist(),
            spectrum.cell_start_sample(spans.end).tolist(),
            spans.score.astype(float).clip(0, 1).round(2).tolist(),
            spectrum.level_dbfs(own_power).round().astype(int).tolist(),
            spectrum.peak_hz(own_power).round().astype(int).tolist(),
            prominence_db(over_floor).round().astype(int).tolist(),
            strict=True,
        )
        kind, model = self._kind, self._model_id
        events = [
            Event(self.channels[row], kind, start, end, score, level, hz, model, prominence_db=db)
            for row, start, end, score, level, hz, db in columns
        ]
        return [event for event in events if is_prominent(event, self._spec.min_prominence_db)]


def start(bundle: Bundle, channels: Sequence[int]) -> Spotter:
    spec = bundle.settings(SpotterSpec)
    spec.check_shapes(bundle.network.input_shape, bundle.network.output_shape)
    return Spotter(spec, bundle.network, channels, bundle.description.kinds[0], bundle.model_id)
