"""Draws augmented crops of tracks, through the runtime's own feature code."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.random import Generator

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.spans import Spans, as_spans, complement, contains, overlap_s
from toolchain.spotter import IGNORED, TWIN_ROLL_FRAMES
from toolchain.tracks import Track

_ROOM_SHARE = 1 / 3


@dataclass(frozen=True)
class Augmentation:
    """The most of each change; a crop gets a random amount."""

    masked_bands: int = 0
    masked_time_share: float = 0.0
    shift_frames: int = 0
    noise: float = 0.0
    stretch_share: float = 0.0


@dataclass(frozen=True)
class Sampling:
    batch: int
    crop_frames: int
    event_share: float  # of crops that are placed on an event
    augmentation: Augmentation = field(default_factory=Augmentation)
    # Whether a batch's second half is its first again, as each track's twin hears it, rolled.
    twins: bool = False


class Batches:
    """With `rooms`, which hold no events, a third of the crops are theirs."""

    def __init__(
        self,
        tracks: Sequence[Track],
        spec: SpotterSpec,
        sampling: Sampling,
        rooms: Sequence[Track] = (),
    ) -> None:
        self._spec, self._sampling = spec, sampling
        crop_s = sampling.crop_frames * spec.spectrum.hop_s
        self._events = _Moments(tracks, lambda track: track.events)
        self._anywhere = _Moments(tracks, _scored, crop_s)
        self._rooms = _Moments(rooms, _scored, crop_s)
        if not (self._events.total_s and self._anywhere.total_s):
            raise SomasoundError("no event is left to train on; give more recordings with events")
        self.frames = round(self._anywhere.total_s / spec.spectrum.hop_s)

    def __call__(self, rng: Generator) -> tuple[Floats, Floats]:
        crops = [self._crop(rng) for _ in range(self._sampling.batch)]
        features, targets = (np.stack(part, axis=1) for part in zip(*crops, strict=True))
        for part in features, targets:
            part[1:] = np.roll(part[1:], TWIN_ROLL_FRAMES, axis=2)
        features, targets = np.concatenate(features), np.concatenate(targets)
        if self._spec.input_order == "bands_frames":
            features = features.swapaxes(1, 2)
        return features, targets[..., None]

    def _crop(self, rng: Generator) -> tuple[Floats, Floats]:
        """Features and targets, for the crop and for any twin."""
        spec, sampling = self._spec, self._sampling
        if self._rooms.total_s and rng.random() < _ROOM_SHARE:
            moments = self._rooms
        else:
            moments = self._events if rng.random() < sampling.event_share else self._anywhere
        track, time_s = moments.draw(rng)
        pace = 1 + sampling.augmentation.stretch_share * rng.uniform(-1, 1)
        length, anchor = max(1, int(len(track.power) / pace)), int(time_s / track.hop_s / pace)
        start = _start(rng, anchor, spec.window_frames, length)
        paced = np.arange(start, min(length, start + spec.window_frames))
        frames = ((paced + 0.5) * pace).astype(int).clip(max=len(track.power) - 1)

        copies = [track.power]
        if sampling.twins:
            copies.append(track.power if track.twin is None else track.twin)
        features = spec.network_input(np.stack([power[frames] for power in copies]))
        features = features.mT if spec.input_order == "bands_frames" else features
        targets = np.full(features.shape[:2], IGNORED, np.float32)
        targets[:, : len(frames)] = _targets(track, frames)
        first = _start(rng, anchor - start, sampling.crop_frames, len(frames))
        crop = slice(first, first + sampling.crop_frames)
        return self._augmented(rng, features[:, crop], targets[:, crop])

    def _augmented(
        self, rng: Generator, features: Floats, targets: Floats
    ) -> tuple[Floats, Floats]:
        most, frames = self._sampling.augmentation, targets.shape[1]
        for copy in features:
            copy[:, _stretch(rng, most.masked_bands, self._spec.spectrum.bands)] = 0
            copy[_stretch(rng, int(most.masked_time_share * frames), frames)] = 0
            if most.noise:  # Uniform, so bounded as in the paper.
                copy += rng.uniform(0, 2 * most.noise) * (rng.random(copy.shape, np.float32) - 0.5)
        shift = rng.integers(-most.shift_frames, most.shift_frames + 1)
        return np.roll(features, shift, axis=1), np.roll(targets, shift, axis=1)


class _Moments:
    """Draws a track and a time, evenly from each track's spans.

    A track shorter than `least_s` is drawn as often as one of that length.
    """

    def __init__(
        self, tracks: Sequence[Track], spans_of: Callable[[Track], Spans], least_s: float = 0
    ) -> None:
        self._tracks, spans = tracks, [spans_of(track) for track in tracks]
        self._owners = [index for index, own in enumerate(spans) for _ in own]
        self._spans = np.concatenate([as_spans([]), *spans])
        lengths_s = self._spans[:, 1] - self._spans[:, 0]
        weights = [max(1, least_s / tracks[owner].duration_s) for owner in self._owners]
        self._weight_ends = np.cumsum(lengths_s * weights)
        self.total_s = float(lengths_s.sum())

    def draw(self, rng: Generator) -> tuple[Track, float]:
        row = np.searchsorted(self._weight_ends, rng.uniform(0, self._weight_ends[-1]))
        return self._tracks[self._owners[row]], rng.uniform(*self._spans[row])


def _scored(track: Track) -> Spans:
    return complement(track.unscored, track.duration_s)


def _targets(track: Track, frames: np.ndarray) -> np.ndarray:
    """The share of each frame's cell that events cover."""
    if track.target is not None:
        return track.target[frames]
    cells = (frames[:, None] + np.array([0.0, 1.0])) * track.hop_s
    shares = (overlap_s(cells, track.events) / track.hop_s).clip(0, 1)
    return np.where(contains(track.unscored, cells.mean(axis=1)), IGNORED, shares)


def _start(rng: Generator, anchor: int, size: int, length: int) -> int:
    """Where a stretch of `size` starts that holds `anchor` and, if it can, fits in `length`."""
    return max(0, min(anchor - int(rng.integers(size)), length - size))


def _stretch(rng: Generator, most: int, length: int) -> slice:
    size = rng.integers(most + 1)
    start = rng.integers(length - size + 1)
    return slice(start, start + size)
