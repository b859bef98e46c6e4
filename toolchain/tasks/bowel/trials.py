"""Held-out sound on which thresholds are chosen and a bowel model is measured."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple, Self

import numpy as np

from edge_runtime import i2s
from edge_runtime.detectors.spotter.detector import Spotter
from edge_runtime.detectors.spotter.spec import SpotterSpec
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.network import Runner
from edge_runtime.signal.decimate import AudioFormat
from edge_runtime.signal.offline import hear
from edge_runtime.sources.recording import ArrayRecording
from toolchain.scoring.events import Tally, score_spans, total
from toolchain.simulate.interference import Interference, Kind, read_clip
from toolchain.simulate.scene import Scene, bowel_scene
from toolchain.simulate.shapes import butterworth, filtered

SPARSE_PER_MINUTE = 2.6  # This gives the paper's 0.9% of event time.
_DENSE_PER_MINUTE = 100
_SCENE_S = 30
_RATE_HZ = 8000


class Trial(NamedTuple):
    heard: Floats
    duration_s: float
    firm: list[tuple[float, float]]  # Tentative sounds count as background, as in the paper.

    @classmethod
    def of_scene(cls, scene: Scene, audio: AudioFormat) -> Self:
        return cls(
            hear(ArrayRecording(scene.audio, scene.rate_hz), audio),
            len(scene.audio) / scene.rate_hz,
            [label[:2] for label in scene.labels if not label.tentative],
        )

    def spot(self, spec: SpotterSpec, run: Runner) -> list[Event]:
        spotter = Spotter(spec, run, [1], "bowel", "")
        return spotter.feed(self.heard) + spotter.finish()

    def score(self, events: Iterable[Event]) -> Tally:
        spans = [(event.start_sample, event.end_sample) for event in events]
        return score_spans(self.firm, np.array(spans) / i2s.RATE_HZ, self.duration_s)


def score(trials: Iterable[Trial], spec: SpotterSpec, run: Runner) -> Tally:
    return total(trial.score(trial.spot(spec, run)) for trial in trials)


def held_out(
    audio: AudioFormat, interference: Interference, minutes: float, seed: int
) -> dict[str, list[Trial]]:
    """Simulated scenes with rare and with many events, and real sound with none."""

    def scenes(count: float, per_minute: float, stream: int) -> Iterator[Scene]:
        for index in range(max(2, round(count))):
            rng = np.random.default_rng([seed, stream, index])
            yield bowel_scene(rng, _SCENE_S, _RATE_HZ, interference, per_minute)

    count = minutes * 60 / _SCENE_S
    sets = {
        "sparse": scenes(count, SPARSE_PER_MINUTE, 1),
        "dense": scenes(count / 6, _DENSE_PER_MINUTE, 2),
        "speech": _muffled(interference, "speech"),
        "noise": _muffled(interference, "noise"),
    }
    return {name: [Trial.of_scene(scene, audio) for scene in each] for name, each in sets.items()}


def remembering(run: Runner) -> Runner:
    """Spare the network from running again on a window for each threshold that is tried."""
    outputs: dict[int, Floats] = {}

    def remembered(features: Floats) -> Floats:
        key = hash(features.tobytes())
        if key not in outputs:
            outputs[key] = run(features)
        return outputs[key]

    return remembered


def _muffled(interference: Interference, kind: Kind) -> Iterator[Scene]:
    """Each real recording alone, low-passed at 1 kHz as through a body."""
    for path in interference.files[kind]:
        audio = filtered(read_clip(path, _RATE_HZ), butterworth("lowpass", 1000, _RATE_HZ, 4))
        yield Scene(audio, _RATE_HZ, [])
