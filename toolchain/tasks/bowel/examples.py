"""Simulated training windows, made in shards that a stopped run finds again."""

import warnings
from functools import partial
from pathlib import Path
from typing import NamedTuple

import joblib
import numpy as np
import soxr
from numpy.random import Generator

from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.files import replacing
from edge_runtime.i2s import Floats
from edge_runtime.progress import progress
from edge_runtime.signal.offline import hear
from edge_runtime.signal.spectrum import band_powers
from edge_runtime.sources.recording import ArrayRecording
from edge_runtime.spans import merged, overlap_s
from toolchain.jobs import Workers
from toolchain.simulate.interference import Interference
from toolchain.simulate.room import thumps
from toolchain.simulate.scene import Scene, bowel_scene, recorded, room_sound
from toolchain.simulate.shapes import butterworth, filtered, gain, log_uniform
from toolchain.spotter import IGNORED

_SHARD_WINDOWS = 250
_MAX_WORKERS = 8  # Each may hold several hundred MB of recordings.
_HARD_SHARE, _DROPOUT_SHARE = 0.55, 0.15


class Examples(NamedTuple):
    """In half precision, to save memory."""

    features: np.ndarray  # [windows, frames, columns]
    targets: np.ndarray  # [windows, frames, 1]

    def batch(self, size: int, rng: Generator) -> tuple[np.ndarray, Floats]:
        chosen = rng.integers(len(self.features), size=size)
        return self.features[chosen], self.targets[chosen].astype(np.float32)


def simulate_examples(
    spec: SpotterSpec, interference: Interference, windows: int, cache: Path, seed: int
) -> Examples:
    shards = [
        range(windows)[first : first + _SHARD_WINDOWS]
        for first in range(0, windows, _SHARD_WINDOWS)
    ]
    examples = Examples(
        np.empty((windows, spec.input_frames, spec.input_columns), np.float16),
        np.empty((windows, spec.input_frames, 1), np.float16),
    )
    workers = Workers(jobs=min(len(shards), joblib.cpu_count(), _MAX_WORKERS))
    # joblib takes a worker's cache of recordings for a leak, and replaces it without harm.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs")
    paths = workers.map(partial(_shard, spec, interference, cache, seed), shards)
    with progress("Simulating scenes", windows) as advance:
        for shard, path in zip(shards, paths, strict=True):
            with np.load(path) as saved:
                for whole, part in zip(examples, saved.values(), strict=True):
                    whole[shard] = part
            advance(shard.stop)
    return examples


def _shard(
    spec: SpotterSpec, interference: Interference, cache: Path, seed: int, indices: range
) -> Path:
    path = cache / f"scenes-{seed}-{indices.start}-{indices.stop}.npz"
    if not path.exists():
        made = [_example(np.random.default_rng([seed, i]), spec, interference) for i in indices]
        with replacing(path) as draft:
            np.savez(draft, *(np.array(part, np.float16) for part in zip(*made, strict=True)))
    return path


def any_scene(rng: Generator, duration_s: float, rate_hz: int, interference: Interference) -> Scene:
    if rng.random() < 0.2:  # A short clip leaves the rest of the window as padding.
        duration_s = rng.uniform(1, duration_s)
    if rng.random() < 0.33:  # The room drowns the body.
        samples = round(duration_s * rate_hz)
        room = room_sound(rng, samples, rate_hz, interference, echo_share=0.1)
        return Scene(recorded(rng, room), rate_hz, [])
    per_minute = 0 if rng.random() < 0.08 else log_uniform(rng, 8, 300)
    return bowel_scene(rng, duration_s, rate_hz, interference, per_minute)


def hard_scene(
    rng: Generator, duration_s: float, rate_hz: int, interference: Interference
) -> Scene:
    """More of what models get wrong: long events, faint clicks in short clips, and thumps."""
    choice = rng.random()
    if choice < 0.33:
        return bowel_scene(rng, duration_s, rate_hz, interference, rng.uniform(6, 15))
    if choice < 0.53:
        duration_s, per_minute = log_uniform(rng, 1.5, duration_s), log_uniform(rng, 30, 250)
        return bowel_scene(rng, duration_s, rate_hz, interference, per_minute, faint_clicks=True)
    if choice < 0.8:
        samples = round(min(duration_s, rng.uniform(4, 14)) * rate_hz)
        audio = room_sound(rng, samples, rate_hz, interference, echo_share=0)
        if rng.random() < 0.3:
            audio += thumps(rng, samples, rate_hz) * gain(rng.uniform(0, 24))
        return Scene(recorded(rng, audio), rate_hz, [])
    per_minute = 0 if rng.random() < 0.4 else log_uniform(rng, 8, 200)
    scene = bowel_scene(rng, duration_s, rate_hz, interference, per_minute)
    bumps = thumps(rng, len(scene.audio), rate_hz)
    audible = filtered(scene.audio, butterworth("highpass", 70, rate_hz))
    height = (
        np.median(np.abs(audible)) * gain(rng.uniform(12, 40)) / np.abs(bumps).max(initial=1e-9)
    )
    return scene._replace(audio=recorded(rng, scene.audio + bumps * np.float32(height)))


def _drop_out(rng: Generator, audio: Floats, rate_hz: int) -> list[tuple[float, float]]:
    """Cut the line or pad with zeros. Or silence would be a sure sign of a room's recording."""
    duration_s = audio.shape[1] / rate_hz
    length_s = rng.uniform(0.03, 0.8) * duration_s
    start_s = np.clip(rng.uniform(-0.2, 1.2), 0, 1) * (duration_s - length_s)
    lost = slice(round(start_s * rate_hz), round((start_s + length_s) * rate_hz))
    audio[:, lost] = np.median(audio) if rng.random() < 0.6 else 0
    return [(start_s, start_s + length_s)]


def _example(
    rng: Generator, spec: SpotterSpec, interference: Interference
) -> tuple[Floats, Floats]:
    draw_scene = hard_scene if rng.random() < _HARD_SHARE else any_scene
    hop_s, rate_hz = spec.spectrum.hop_s, spec.spectrum.audio.rate_hz
    scene = draw_scene(rng, spec.window_frames * hop_s, rate_hz, interference)
    recording = ArrayRecording(scene.audio, rate_hz)
    if rng.random() < 0.2:  # Electronic stethoscopes record at 4 kHz.
        recording = ArrayRecording(soxr.resample(scene.audio, rate_hz, 4000), 4000)
    audio = hear(recording, spec.spectrum.audio)
    lost_s = _drop_out(rng, audio, rate_hz) if rng.random() < _DROPOUT_SHARE else []
    power = band_powers(spec.spectrum, audio)[0, : spec.window_frames]
    cells = hop_s * (np.arange(spec.input_frames)[:, None] + np.array([0.0, 1.0]))
    firm, tentative = (
        overlap_s(cells, merged([label[:2] for label in scene.labels if label.tentative == which]))
        for which in (False, True)
    )
    target = np.where((tentative > 0) & (firm == 0), IGNORED, firm / hop_s)
    target[overlap_s(cells, merged(lost_s)) > 0] = 0
    target[len(power) :] = IGNORED
    return spec.network_input(power), target[:, None].astype(np.float32)
