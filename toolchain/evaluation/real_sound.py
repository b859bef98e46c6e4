"""The parts of a shipped model's table of figures on real sound.

Each figure is a ratio of sums over people, or over sources where there are no people. Its interval
comes from drawing them again.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, Self, TypeVar

import numpy as np
from scipy import signal

from edge_runtime import i2s
from edge_runtime.bundle import Bundle
from edge_runtime.i2s import Floats
from edge_runtime.log.records import Event
from edge_runtime.pipeline import Assignment, listen
from edge_runtime.sources.emulator import EmulatedSource
from edge_runtime.sources.recording import ArrayRecording, FileRecording
from edge_runtime.spans import Spans, as_spans
from toolchain.page import Table
from toolchain.scoring.events import score_spans
from toolchain.simulate.interference import Interference, source_of

Item = TypeVar("Item")
_RESAMPLES = 1000
_LATER_START_S = 3.005  # a few seconds and half a frame


class Clip(NamedTuple):
    audio: Floats
    rate_hz: int
    person: str

    @classmethod
    def read(cls, path: Path, person: str | None = None) -> Self:
        recording = FileRecording(path)
        audio = np.concatenate([block[:, 0].copy() for block in recording.blocks()])
        return cls(audio, recording.rate_hz, person or source_of(path))

    @property
    def duration_s(self) -> float:
        return len(self.audio) / self.rate_hz

    def through(self, sections: np.ndarray) -> Self:
        """Through a fixed linear filter, at the same peak level."""
        audio = signal.sosfilt(
            sections, self.audio, zi=signal.sosfilt_zi(sections) * self.audio[0]
        )[0]
        audio *= np.abs(self.audio).max() / (np.abs(audio).max() + 1e-20)
        return self._replace(audio=audio.astype(np.float32))


Detect = Callable[[Clip], list[Event]]


class Figure(NamedTuple):
    name: str
    value: float
    low: float
    high: float
    of: str


def detector(bundle: Bundle) -> Detect:
    """Replays a clip as `somasound replay` does."""

    def detect(clip: Clip) -> list[Event]:
        source = EmulatedSource(ArrayRecording(clip.audio, clip.rate_hz))
        batches = listen(source, [Assignment(bundle, (1,))])
        return [record for batch in batches for record in batch if isinstance(record, Event)]

    return detect


def spans_of(events: Iterable[Event]) -> Spans:
    return as_spans([(event.start_sample, event.end_sample) for event in events]) / i2s.RATE_HZ


def resampled(
    name: str, by_person: Sequence[Item], measure: Callable[[list[Item]], float], of: str
) -> Figure:
    """`measure` of everyone, with its 95% interval."""
    draws = np.random.default_rng(0).integers(len(by_person), size=(_RESAMPLES, len(by_person)))
    low, high = np.nanquantile(
        [measure([by_person[i] for i in draw]) for draw in draws], [0.025, 0.975]
    )
    return Figure(name, measure(list(by_person)), float(low), float(high), of)


def ratio(name: str, parts: Iterable[tuple[str, float, float]], unit: str = "people") -> Figure:
    """From rows of a person, a count and what it is a count of."""
    sums: dict[str, np.ndarray] = {}
    for person, count, whole in parts:
        sums[person] = sums.get(person, 0) + np.array([count, whole], float)

    def pooled(people: list[np.ndarray]) -> float:
        count, whole = np.sum(people, axis=0)
        return float(count / whole) if whole else float("nan")

    return resampled(name, list(sums.values()), pooled, f"{len(sums)} {unit}")


def events_per_hour(
    name: str, detect: Detect, clips: Iterable[Clip], unit: str = "people"
) -> Figure:
    return ratio(name, ((c.person, len(detect(c)), c.duration_s / 3600) for c in clips), unit)


def false_events(detect: Detect, data: Path, checks: Path) -> Iterator[Figure]:
    """On sound that holds no task's events: speech, home noise and chests."""
    held_out = Interference([data], "test").files
    speech, noise = (map(Clip.read, held_out[kind]) for kind in ("speech", "noise"))
    yield events_per_hour("False events an hour, speech", detect, speech)
    yield events_per_hour("False events an hour, home noise", detect, noise, "sources")
    adults = sorted((checks / "adult-valves").glob("*.flac"))
    chests = (Clip.read(path, path.stem.partition("_")[0]) for path in adults)
    yield events_per_hour("Events an hour, adults' chests", detect, chests)
    children = (Clip.read(path) for path in held_out["heart"] if "circor" in path.parts)
    yield events_per_hour("Events an hour, children's chests", detect, children)


def clips_with_an_event(name: str, detect: Detect, clips: Iterable[Clip]) -> Figure:
    return ratio(name, ((clip.person, bool(detect(clip)), 1) for clip in clips))


def sensor_filters(rate_hz: int) -> Mapping[str, np.ndarray]:
    """Ways in which another sensor may differ, as second-order sections."""
    peak, poles = signal.iirpeak(300, 5, fs=rate_hz)
    return {
        "high-pass at 80 Hz": signal.butter(4, 80, "highpass", fs=rate_hz, output="sos"),
        "high-pass at 150 Hz": signal.butter(4, 150, "highpass", fs=rate_hz, output="sos"),
        "low-pass at 700 Hz": signal.butter(4, 700, fs=rate_hz, output="sos"),
        "6 dB an octave up": np.array([[1.0, -1, 0, 1, 0, 0]]),
        "6 dB an octave down": signal.butter(1, 100, fs=rate_hz, output="sos"),
        "resonance of 16 dB at 300 Hz": signal.tf2sos(poles + 5.3 * peak, poles),
    }


def agreement(detect: Detect, clips: Sequence[Clip]) -> Iterator[Figure]:
    """Events that pair off one to one between a recording and a copy, as a share of all in both."""
    originals = [spans_of(detect(clip)) for clip in clips]

    def shared(name: str, copies: Iterable[Clip], skipped_s: float = 0) -> Figure:
        parts = []
        for original, copy in zip(originals, copies, strict=True):
            found = spans_of(detect(copy))
            tally = score_spans(original - skipped_s, found, copy.duration_s)
            parts.append((copy.person, 2 * tally.overlap_pairs, tally.labelled + tally.detected))
        return ratio(f"Events shared with a copy, {name}", parts)

    for name in sensor_filters(clips[0].rate_hz):
        yield shared(name, (clip.through(sensor_filters(clip.rate_hz)[name]) for clip in clips))
    later = (c._replace(audio=c.audio[round(_LATER_START_S * c.rate_hz) :]) for c in clips)
    yield shared(f"started {_LATER_START_S} s later", later, _LATER_START_S)


def figures_table(title: str, figures: Iterable[Figure]) -> Table:
    return Table(title, ("Measure", "Value", "95% from", "to", "Of"), list(figures))


def card_figures(figures: Iterable[Figure]) -> dict[str, float]:
    return {f"{figure.name} (real sound)": round(figure.value, 3) for figure in figures}
