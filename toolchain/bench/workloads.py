"""The jobs that are timed, all on simulated sound that keeps every detector busy."""

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import soundfile
import soxr

from edge_runtime import i2s
from edge_runtime.bundle import shipped_bundle
from edge_runtime.config import load_config
from edge_runtime.i2s import Gap, Words
from edge_runtime.pipeline import Assignment
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import ArrayRecording, FileRecording
from toolchain.bench.loop import Loop, to_log
from toolchain.simulate import body
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.room import babble
from toolchain.simulate.scene import bowel_scene
from toolchain.simulate.shapes import coloured_noise
from toolchain.simulate.shirt import shirt_scene

LOOP_S = 30
_RATE_HZ = 8000
_ALL = tuple(range(1, i2s.MAX_CHANNELS + 1))


class Workload(NamedTuple):
    name: str
    channels: int  # that share the cost; 1 where the whole shirt is the unit
    seconds: float
    run: Callable[[], int]  # returns the number of events logged


def busy_bowel_audio(seed: int) -> np.ndarray:
    """Eight unrelated channels with 100 bowel sounds a minute each."""
    rngs = (np.random.default_rng([seed, channel]) for channel in _ALL)
    return np.stack([bowel_scene(r, LOOP_S, _RATE_HZ, Interference(), 100).audio for r in rngs], 1)


def words_of(audio: np.ndarray) -> Words:
    blocks = EmulatedSource(ArrayRecording(audio, _RATE_HZ))
    return np.concatenate([block for block in blocks if not isinstance(block, Gap)])


def workloads(folder: Path, loops: int, seed: int, speech: Path | None) -> Iterator[Workload]:
    rng, samples, log = np.random.default_rng(seed), LOOP_S * _RATE_HZ, folder / "timed.db"

    def from_words(name: str, audio: np.ndarray, model: str) -> Workload:
        source = Loop(words_of(audio), loops)
        jobs = [Assignment(shipped_bundle(model), _ALL[: source.channels])]
        return Workload(name, source.channels, loops * LOOP_S, lambda: to_log(source, jobs, log))

    def from_file(rate_hz: int, jobs: Sequence[Assignment]) -> Workload:
        path = folder / f"{rate_hz}.wav"
        soundfile.write(path, soxr.resample(bowel, _RATE_HZ, rate_hz).clip(-1, 1), rate_hz)
        return Workload(
            f"replay, 8 channels at {rate_hz / 1000:g} kHz",
            channels=len(_ALL),
            seconds=LOOP_S,
            run=lambda: to_log(EmulatedSource(FileRecording(path)), jobs, log),
        )

    bowel = busy_bowel_audio(seed)
    yield from_words("bowel, 8 channels", bowel, "bowel")

    floor = 1e-3 * coloured_noise(rng, samples, _RATE_HZ, -5)
    voice = read_clip(speech, _RATE_HZ) if speech else 0.1 * babble(rng, samples, _RATE_HZ)
    for name in ("swallow", "swallow-gmm"):
        yield from_words(f"{name}, 1 channel of speech", floor + np.resize(voice, samples), name)
    heart = floor + 0.03 * body.heartbeat(rng, samples, _RATE_HZ, 75)
    yield from_words("heart, 1 channel", heart, "heart")

    config = load_config("full-shirt")
    shirt = shirt_scene(rng, config.sites, LOOP_S, _RATE_HZ, Interference(), per_minute=40)
    source, jobs = Loop(words_of(shirt.audio), loops), config.assignments()
    yield Workload(
        "full shirt, all 8 channels together",
        channels=1,
        seconds=loops * LOOP_S,
        run=lambda: to_log(source, jobs, log, config.shirt_rules),
    )
    for rate_hz in (48_000, 44_100, 16_000):
        yield from_file(rate_hz, [Assignment(shipped_bundle("bowel"), _ALL)])
