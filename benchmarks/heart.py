"""Heart models on real sound that they did not learn from, played through the runtime.

python benchmarks/heart.py DATA VALVES [BUNDLE...]

docs/heart.md describes the folders. Each bundle gets a column, after the shipped model's.
"""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from edge_runtime.bundle import Bundle, find_bundle
from edge_runtime.detectors.heart.finding import CLIP_S, UNCLEAR
from edge_runtime.detectors.methods import start_detector
from edge_runtime.signal.offline import hear
from edge_runtime.sources.recording import ArrayRecording
from somasound.api import Emulation, replay
from toolchain.datasets.circor import read_circor
from toolchain.datasets.manifest import Entry
from toolchain.datasets.splits import in_split, split_by_person
from toolchain.evaluation.heart import TITLES, class_tasks, task_section
from toolchain.evaluation.heart_clips import Clip
from toolchain.evaluation.replays import replay_entry
from toolchain.page import Table, as_text
from toolchain.simulate.interference import Interference, read_clip
from toolchain.simulate.shapes import gain
from toolchain.tasks.heart.adults import cinc_figures, valve_figures

RATE_HZ = 8000
SHIRT = Emulation(roll_off=True, self_noise=True)
Figures = dict[str, float | None]


def children(bundle: Bundle, test: list[Entry]) -> Figures:
    figures = task_section(bundle, [replay_entry(bundle, entry) for entry in test]).figures
    return {f"{TITLES[name]}, CirCor's test people": value for name, value in figures.items()}


def on_the_shirts_microphone(model: str, test: list[Entry]) -> Figures:
    graded = [entry for entry in test if entry.clip_label and entry.duration_s >= CLIP_S]
    figures = {}
    for gain_db in 0, -40:
        clips = []
        for entry in graded:
            sound = read_clip(entry.audio, RATE_HZ) * gain(gain_db)
            events = replay(sound, RATE_HZ, model=model, emulation=SHIRT).events
            clips += [Clip(entry.person, entry.clip_label, event.kind) for event in events]
        name = f"{TITLES['two_class_uar']}, the same on an emulated shirt microphone, {gain_db} dB"
        figures[name] = class_tasks(clips)["two_class"].uar()
    return figures


def without_a_heart(model: str, data: Path) -> Figures:
    figures: Figures = {}
    folders = [data / name for name in ("speech", "noise", "airway")]
    for kind, files in Interference(folders, "test").files.items():
        sounds = (read_clip(path, RATE_HZ) for path in files)
        looped = (np.resize(sound, max(len(sound), CLIP_S * RATE_HZ)) for sound in sounds)
        # Without the microphone's own noise, an exact loop is taken for a frozen buffer.
        hissing = Emulation(self_noise=True)
        replays = (replay(sound, RATE_HZ, model=model, emulation=hissing) for sound in looped)
        kinds = [event.kind for each in replays for event in each.events]
        name = f"Clips called unclear, of {len(kinds)} of {kind}, looped where short"
        figures[name] = kinds.count(UNCLEAR) / len(kinds)
    return figures


def relative_costs(bundles: list[Bundle], sound: np.ndarray) -> list[float]:
    """The detector alone: the belt decimates once for all its detectors."""
    runs = [_timed_run(bundle, sound) for bundle in bundles]
    cpu_s = np.min([[run() for run in runs] for _ in range(30)], axis=0)
    return (cpu_s / cpu_s[0]).tolist()


def _timed_run(bundle: Bundle, sound: np.ndarray) -> Callable[[], float]:
    audio_format = start_detector(bundle, [1]).audio
    audio = hear(ArrayRecording(np.resize(sound, 100 * RATE_HZ), RATE_HZ), audio_format)

    def run() -> float:
        detector, started_s = start_detector(bundle, [1]), time.process_time()
        for second in np.split(
            audio, range(audio_format.rate_hz, audio.shape[1], audio_format.rate_hz), axis=1
        ):
            detector.feed(second)
        return time.process_time() - started_s

    return run


if __name__ == "__main__":
    data, valves, models = Path(sys.argv[1]), Path(sys.argv[2]), ["heart", *sys.argv[3:]]
    test = in_split(split_by_person(read_circor(data / "heart" / "circor")), "test")
    bundles = [find_bundle(model) for model in models]
    columns = [
        {
            **valve_figures(bundle, valves),
            **cinc_figures(bundle, data / "adult-hearts" / "cinc2016"),
            **children(bundle, test),
            **on_the_shirts_microphone(model, test),
            **without_a_heart(model, data),
        }
        for model, bundle in zip(models, bundles, strict=True)
    ]
    rows = [[name, *(column.get(name) for column in columns)] for name in columns[0]]
    costs = relative_costs(bundles, read_clip(test[0].audio, RATE_HZ))
    rows.append(["The detector's CPU time, over the shipped model's", *costs])
    print(as_text([Table("Real sound", ["", *(Path(model).stem for model in models)], rows)]))
