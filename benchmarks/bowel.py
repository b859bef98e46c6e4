"""Tries bowel models on real stethoscope sound: python benchmarks/bowel.py DATA [MODEL]...

We have no labelled bowel recordings. As a stand-in for bursts that the simulator did not shape,
real second heart sounds and real clicks are sped up or slowed down to a burst's pitch.
Only the test split of DATA is used.
"""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import soxr
from scipy import signal

from edge_runtime.bundle import find_bundle
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.i2s import Floats
from edge_runtime.signal.decimate import BELT_AUDIO
from toolchain.datasets.manifest import Label
from toolchain.page import Table, as_text
from toolchain.simulate.body import stethoscope_floor
from toolchain.simulate.bowel import Sound
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.neck import real_clicks
from toolchain.simulate.scene import Scene, Stage
from toolchain.simulate.shapes import butterworth, filtered
from toolchain.tasks.bowel.trials import Trial, score

RATE_HZ, RECORDINGS, BURST_S = 8000, 60, 0.025
S1, S2 = 1, 3  # in CirCor's tables


def beats(path: Path, *states: int) -> list[Label]:
    rows = np.loadtxt(path.with_suffix(".tsv"), ndmin=2)
    return [Label(start_s, end_s, "beat") for start_s, end_s, state in rows if state in states]


def second_sounds(paths: Sequence[Path]) -> Iterator[Floats]:
    for path in paths:
        audio = filtered(read_clip(path, RATE_HZ), butterworth("highpass", 50, RATE_HZ, 2))
        for beat in beats(path, S2)[:5]:
            yield audio[int(beat.onset_s * RATE_HZ) : int(beat.offset_s * RATE_HZ)]


def at_pitch(sound: Floats, hz: float) -> Sound:
    own_hz = max(40, np.abs(np.fft.rfft(sound, RATE_HZ)).argmax())
    audio = soxr.resample(np.pad(sound, 20), hz / own_hz, 1)[:700]
    audio *= signal.windows.tukey(len(audio), 0.2) * np.exp(-np.arange(len(audio)) / 400)
    return Sound(audio / np.abs(audio).max(), BURST_S)


def with_bursts(path: Path, sounds: Sequence[Floats], rng: np.random.Generator) -> Scene:
    """A real recording's steady floor, with bursts 20 to 38 dB over it."""
    stage, at_s = Stage(stethoscope_floor(read_clip(path, RATE_HZ)), RATE_HZ), 0.3
    while at_s < len(stage.audio) / RATE_HZ - 0.3:
        hz = np.clip(rng.lognormal(np.log(270), 0.35), 170, 550)
        burst = at_pitch(sounds[rng.integers(len(sounds))], hz)
        stage.place("bowel", burst, at_s, rng.uniform(20, 38))
        at_s += 0.13 + rng.lognormal(np.log(0.25), 1.1)
    return Scene(stage.audio * (0.3 / np.abs(stage.audio).max()), RATE_HZ, stage.labels())


def heartbeat(path: Path, cutoff_hz: float, rng: np.random.Generator) -> Scene:
    audio = filtered(read_clip(path, RATE_HZ), butterworth("lowpass", cutoff_hz, RATE_HZ, 4))
    audio += 0.01 * audio.std() * rng.standard_normal(len(audio), np.float32)
    return Scene(audio, RATE_HZ, beats(path, S1, S2))


if __name__ == "__main__":
    real, models = Interference([Path(sys.argv[1])], "test"), sys.argv[2:] or ["bowel"]
    chests, rng = real.files["heart"][:RECORDINGS], np.random.default_rng(0)
    hearts = list(second_sounds(real.files["heart"][RECORDINGS:]))
    clicks = real_clicks(tuple(real.files["noise"]), RATE_HZ)
    scenes = {
        "Bursts made of second heart sounds": [with_bursts(path, hearts, rng) for path in chests],
        "Bursts made of clicks": [with_bursts(path, clicks, rng) for path in chests],
        "Heart sounds on the chest": [heartbeat(path, 2000, rng) for path in chests],
        "Heart sounds low-passed at 150 Hz": [heartbeat(path, 150, rng) for path in chests],
    }
    bundles, rows = [find_bundle(model) for model in models], []
    for name, each in scenes.items():
        trials = [Trial.of_scene(scene, BELT_AUDIO) for scene in each]
        tallies = [score(trials, b.settings(SpotterSpec), b.network) for b in bundles]
        rows.append((name, *(f"{t.found / t.labelled:.1%} of {t.labelled}" for t in tallies)))
    print(as_text([Table("Taken for bowel sounds", ("", *models), rows)]))
