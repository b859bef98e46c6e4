"""What every detector does. A bundle's `method` names the folder whose `detector.py` runs it."""

import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.spotter.detector import OnScores, Spotter
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.signal.decimate import AudioFormat


class Assignment(NamedTuple):
    bundle: Bundle
    channels: tuple[int, ...]  # from 1
    on_scores: OnScores | None = None  # Only a spotter calls it.


class Detector(Protocol):
    """Analyses one unbroken stretch. Its times are I2S samples from the stretch's start."""

    @property
    def audio(self) -> AudioFormat: ...

    @property
    def analysed_samples(self) -> int:
        """How far it has decided. This must trail the input by at most 11 s."""

    def feed(self, audio: Floats) -> list[Event]:
        """Take [channels, samples], a few seconds at a time."""

    def finish(self) -> list[Event]: ...


def start_detector(bundle: Bundle, channels: Sequence[int]) -> Detector:
    """Call the method's `start`. Row `i` of the audio will be `channels[i]`."""
    method = bundle.description.method
    if (Path(__file__).parent / method / "detector.py").is_file():
        return importlib.import_module(f"{__package__}.{method}.detector").start(bundle, channels)
    raise SomasoundError(
        f"model {bundle.description.name} needs the detector {method!r}; upgrade somasound"
    )


def start_detectors(assignments: Iterable[Assignment]) -> list[tuple[Detector, tuple[int, ...]]]:
    """Each with its channels. Spotters that want the same spectrum become one."""
    spotters: list[Spotter] = []
    others = []
    for job in assignments:
        detector = start_detector(job.bundle, job.channels)
        if not isinstance(detector, Spotter):
            others.append((detector, job.channels))
            continue
        detector.show_scores(job.on_scores)
        if not any(spotter.take_over(detector) for spotter in spotters):
            spotters.append(detector)
    return [*((spotter, spotter.channels) for spotter in spotters), *others]
