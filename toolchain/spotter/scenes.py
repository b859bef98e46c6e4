"""Simulated scenes as tracks, each with a twin: the same scene through another sensor."""

import hashlib
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import joblib
import numpy as np
from numpy.random import Generator

from edge_runtime import i2s
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.files import replacing
from edge_runtime.i2s import Floats
from edge_runtime.progress import progress
from edge_runtime.signal.features import prominence_db, rises
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.spans import from_frames, merged, overlap_s
from toolchain.jobs import Workers
from toolchain.simulate.interference import Interference
from toolchain.simulate.scene import Scene
from toolchain.simulate.sensor import recoloured
from toolchain.spotter import IGNORED
from toolchain.tracks import Track

# From a random generator, the longest duration in seconds, the rate and the real recordings.
DrawScene = Callable[[Generator, float, int, Interference], Scene]

_SHARD_SCENES = 250
_MAX_WORKERS = 8  # Each may hold several hundred MB of recordings.
_DROPOUT_SHARE = 0.1
# A sound's prominence. Noise alone reaches the first, and in between the network may say either.
_INAUDIBLE_DB, _AUDIBLE_DB = 10, 13


@dataclass(frozen=True)
class Mixture:
    """A `DrawScene` that picks one of several by their shares."""

    shares: Mapping[DrawScene, float]

    def __call__(
        self, rng: Generator, duration_s: float, rate_hz: int, real: Interference
    ) -> Scene:
        draw = list(self.shares)[rng.choice(len(self.shares), p=list(self.shares.values()))]
        return draw(rng, duration_s, rate_hz, real)


@dataclass(frozen=True)
class Simulator:
    """Labels of `kind` are the events. Tentative ones count neither way."""

    draw_scene: DrawScene
    kind: str
    spec: SpotterSpec
    interference: Interference

    def tracks(self, scenes: int, seed: int, cache: Path) -> list[Track]:
        """Their powers lie in files in `cache`, which a stopped run finds again."""
        shards = [range(scenes)[at : at + _SHARD_SCENES] for at in range(0, scenes, _SHARD_SCENES)]
        workers = Workers(jobs=min(len(shards), joblib.cpu_count(), _MAX_WORKERS))
        # joblib takes a worker's cache of recordings for a leak, and replaces it without harm.
        warnings.filterwarnings("ignore", "A worker stopped while some jobs")
        tracks: list[Track] = []
        with progress("Simulating scenes", scenes) as advance:
            for path in workers.map(partial(self._shard, cache, seed), shards):
                tracks += map(self._track, np.asarray(np.load(path, mmap_mode="r")))
                advance(len(tracks))
        return tracks

    def _shard(self, cache: Path, seed: int, indices: range) -> Path:
        files = sorted(file for files in self.interference.files.values() for file in files)
        identity = repr(
            (self.kind, self.spec.spectrum, self.spec.window_frames, files, seed, indices)
        )
        path = cache / f"scenes-{hashlib.sha256(identity.encode()).hexdigest()[:16]}.npy"
        if not path.exists():
            frames, bands = self.spec.window_frames, self.spec.spectrum.bands
            columns = [
                ("frames", "i4"),
                ("powers", "f4", (2, frames, bands)),
                ("target", "f4", frames),
            ]
            rows = np.zeros(len(indices), columns)
            for row, index in zip(rows, indices, strict=True):
                powers, target = self._example(np.random.default_rng([seed, index, 1]))
                row["frames"] = len(target)
                row["powers"][:, : len(target)], row["target"][: len(target)] = powers, target
            with replacing(path) as draft, draft.open("wb") as file:
                np.save(file, rows)
        return path

    def _track(self, row: np.void) -> Track:
        power, twin = row["powers"][:, : row["frames"]]
        target, hop_s = row["target"][: row["frames"]], self.spec.spectrum.hop_s
        events = merged(from_frames(target > 0.3, hop_s), self.spec.merge_gap_s)
        unscored = from_frames(target < 0, hop_s)
        return Track(power, hop_s, events=events, unscored=unscored, target=target, twin=twin)

    def _example(self, rng: Generator) -> tuple[Floats, Floats]:
        """The band powers of both copies, and the target of each frame."""
        spectrum, frames = self.spec.spectrum, self.spec.window_frames
        rate_hz, hop_s = spectrum.audio.rate_hz, spectrum.hop_s
        scene = self.draw_scene(rng, frames * hop_s, rate_hz, self.interference)
        audio = scene.audio[: frames * spectrum.hop_samples]
        delay = int(rng.integers(spectrum.hop_samples // 2 + 1))
        delayed = np.pad(audio, (delay, 0), "reflect")[: len(audio)]
        copies = np.stack([recoloured(rng, audio, rate_hz), recoloured(rng, delayed, rate_hz)])
        if rng.random() < _DROPOUT_SHARE:  # Or digital silence would be a sure sign of a room.
            length = round(rng.uniform(0.03, 0.8) * len(audio))
            start = round(np.clip(rng.uniform(-0.2, 1.2), 0, 1) * (len(audio) - length))
            copies[:, start : start + length] = 0
        powers = band_powers(spectrum, copies)[:, :frames]
        floors = self.spec.scaling.floor_of(powers)
        target = self._target(scene, prominence_db(powers / floors[:, None]))
        if self.spec.min_rise_db:  # The rule decides what is too faint, so the network need not.
            risen = rises(powers, floors, self.spec.min_rise_db).any(axis=0)
            target = np.where(target > 0, np.where(risen, 1, IGNORED), target)
        return powers, target

    def _target(self, scene: Scene, heights_db: Floats) -> Floats:
        """The share of each frame that events cover, of those that both copies can hear."""
        spectrum = self.spec.spectrum
        lead_s = float(spectrum.cell_start_sample(0)) / i2s.RATE_HZ
        cells = lead_s + spectrum.hop_s * (np.arange(heights_db.shape[1])[:, None] + [0.0, 1.0])
        firm: list[tuple[float, float]] = []
        doubtful: list[tuple[float, float]] = []
        for label in scene.labels:
            first, last = (int(at_s / spectrum.hop_s) for at_s in (label.onset_s, label.offset_s))
            peaks_db = heights_db[:, first : last + 1].max(axis=1, initial=0)
            if label.kind != self.kind or peaks_db.max() < _INAUDIBLE_DB:
                continue
            clear = peaks_db.min() >= _AUDIBLE_DB and not label.tentative
            (firm if clear else doubtful).append((label.onset_s, label.offset_s))
        share = overlap_s(cells, merged(firm)) / spectrum.hop_s
        # Frames overlap, so a sound also shows in those beside it.
        in_doubt = overlap_s(cells + np.array([-1, 1]) * spectrum.hop_s, merged(doubtful)) > 0
        return np.where(in_doubt & (share == 0), IGNORED, share.clip(0, 1)).astype(np.float32)
