"""What every detector does. A bundle's `method` names the folder whose `detector.py` runs it."""

import importlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Protocol

from edge_runtime.bundle import Bundle
from edge_runtime.detectors.spotter.detector import Spotter
from edge_runtime.errors import SomasoundError
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.signal.decimate import AudioFormat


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


def start_detectors(
    jobs: Iterable[tuple[Bundle, tuple[int, ...]]],
) -> list[tuple[Detector, tuple[int, ...]]]:
    """Each with its channels. Spotters that want the same spectrum of them become one."""
    started: list[tuple[Detector, tuple[int, ...]]] = []
    for bundle, channels in jobs:
        detector = start_detector(bundle, channels)
        spotters = (other for other, _ in started if isinstance(other, Spotter))
        if not (isinstance(detector, Spotter) and any(s.take_over(detector) for s in spotters)):
            started.append((detector, channels))
    return started
